//! A server's settings as its archive.

use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use veilsum_common::Error;
use veilsum_engine::archive::{Archive, Driver};
use veilsum_folder::{ArchiveSettings, ExecutorKind, Folder};
use veilsum_party::file;

/// Less than an analyst waits for.
const DEFAULT_TIMEOUT: &str = "50m";

/// Why writing the archive last failed, and why reading it did, each until it succeeds.
#[derive(Default)]
pub(crate) struct Faults(Mutex<[Option<String>; 2]>);

pub(crate) enum Access {
    Writing,
    Reading,
}

impl Faults {
    /// Logs a new one.
    pub(crate) fn set(&self, access: Access, error: Option<&Error>) {
        let fault = error.map(Error::to_line);
        let last = &mut self.0.lock().unwrap_or_else(PoisonError::into_inner)[access as usize];
        if fault.is_some() && fault != *last {
            tracing::error!(fault, "the archive has failed");
        }
        *last = fault;
    }

    pub(crate) fn first(&self) -> Option<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().flatten().next().cloned()
    }
}

/// Its archive, if it has one, with any Spark driver started.
pub(crate) fn open(folder: &Folder) -> Result<Option<Archive>, Error> {
    let in_settings = |problem: Error| problem.at(format_args!("{}, [archive]", file::SETTINGS));
    folder.settings().archive.as_ref().map(|settings| from(folder, settings).map_err(in_settings)).transpose()
}

fn from(folder: &Folder, settings: &ArchiveSettings) -> Result<Archive, Error> {
    let ArchiveSettings { path, after, rounds_per_file, streams_per_file, python, timeout, spark, .. } = settings;
    if path.is_empty() || path.contains("://") {
        return Err(Error::new("the path is empty or a URL", "name a folder; mount a bucket to use one"));
    }
    let mut archive = Archive::new(&folder.directory().file(path), folder.directory().read_text(file::TASK)?.expose())?;
    archive.after = after.as_deref().map_or(Ok(archive.after), veilsum_common::time::duration)?;
    archive.rounds_per_file = rounds_per_file.map_or(archive.rounds_per_file, u32::from);
    archive.streams_per_file = streams_per_file.map_or(archive.streams_per_file, |streams| streams.get() as usize);
    if settings.executor != ExecutorKind::Spark {
        return Ok(archive);
    }
    if !spark.contains_key("spark.master") {
        return Err(Error::new("no cluster is named", "set \"spark.master\" under [archive.spark]"));
    }
    let mut command = Command::new(python.as_deref().unwrap_or("python3"));
    // Any user can read a process's arguments, and a property may be Spark's secret.
    command.args(["-m", "veilsum.spark"]).env("VEILSUM_SPARK_CONF", serde_json::json!(spark).to_string());
    let timeout = veilsum_common::time::duration(timeout.as_deref().unwrap_or(DEFAULT_TIMEOUT))?;
    let driver =
        Driver::new(command, Duration::from_micros(timeout.unsigned_abs()), |line| tracing::info!(spark = line));
    driver.start().map_err(|error| error.with_fix("set `python` to one that has veilsum[spark]"))?;
    archive.executor = Some(Box::new(driver));
    Ok(archive)
}

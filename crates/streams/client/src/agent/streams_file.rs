//! The file of streams, which may change while an agent runs.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use veilsum_common::Error;
use veilsum_ingest::EventReader;
use veilsum_tabular::Source;

/// A file is read only once it has been left alone for this long, as half of one can be a valid table.
const QUIET: Duration = Duration::from_secs(1);

/// How many times that is waited for.
const WAITS: usize = 30;

pub(super) struct StreamsFile {
    path: PathBuf,
    encoding: Option<String>,
    /// The file's time and size when it was last tried.
    seen: Option<(SystemTime, u64)>,
    /// The last contents that could be read, for a reader of the task's next version.
    pub(super) good: Source,
}

impl StreamsFile {
    pub(super) fn open(path: PathBuf, encoding: Option<String>) -> Result<StreamsFile, Error> {
        let (seen, good) = (settled(&path)?, read(&path, encoding.as_deref())?);
        Ok(StreamsFile { path, encoding, seen, good })
    }

    /// Gives `reader` the file if it has changed, and returns whether it has. A fault is returned once.
    pub(super) fn refresh(&mut self, reader: &mut EventReader) -> Result<bool, Error> {
        if stamp(&self.path) == self.seen {
            return Ok(false);
        }
        self.seen = settled(&self.path)?;
        let source = read(&self.path, self.encoding.as_deref())?;
        reader.set_streams(&source)?;
        self.good = source;
        Ok(true)
    }
}

/// The file's stamp, once nothing is writing to it.
fn settled(path: &Path) -> Result<Option<(SystemTime, u64)>, Error> {
    for _ in 0..WAITS {
        let before = stamp(path);
        let age = before.map_or(QUIET, |(time, _)| time.elapsed().unwrap_or_default());
        std::thread::sleep(QUIET.saturating_sub(age));
        if stamp(path) == before {
            return Ok(before);
        }
    }
    Err(Error::new(format!("{} keeps changing", path.display()), "write it under another name, and then rename it"))
}

fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
    let metadata = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn read(path: &Path, encoding: Option<&str>) -> Result<Source, Error> {
    let name = path.to_string_lossy();
    let bytes = std::fs::read(path)
        .map_err(|error| Error::new(format!("cannot read {name}: {error}"), "check the path and its permissions"))?;
    Source::from_bytes(&name, bytes).or_encoding(encoding)
}

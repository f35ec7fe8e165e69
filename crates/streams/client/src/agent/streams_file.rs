//! The file of streams, which may change while an agent runs.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use veilsum_common::Error;
use veilsum_ingest::EventReader;
use veilsum_tabular::Source;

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
        let (seen, good) = (stamp(&path), read(&path, encoding.as_deref())?);
        Ok(StreamsFile { path, encoding, seen, good })
    }

    /// Gives `reader` the file if it has changed, and returns whether it has. A fault is returned once.
    pub(super) fn refresh(&mut self, reader: &mut EventReader) -> Result<bool, Error> {
        let now = stamp(&self.path);
        if std::mem::replace(&mut self.seen, now) == now {
            return Ok(false);
        }
        let source = read(&self.path, self.encoding.as_deref())?;
        reader.set_streams(&source)?;
        self.good = source;
        Ok(true)
    }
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

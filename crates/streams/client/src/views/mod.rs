//! Views: saved queries that are asked once for each new bucket of time, and whose rows are kept in the analyst's folder.

mod add;
mod cells;
mod file;
mod read;
mod refresh;
mod schedule;
mod starvation;

use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use file::ViewFile;
pub use read::View;
pub use refresh::Refreshed;
use veilsum_common::text::{quote, quote_list};
use veilsum_common::{Error, Transport};
use veilsum_folder::Folder;
use veilsum_party::failed;
use veilsum_sql::Inquiry;
use veilsum_store::files;
use veilsum_task::Round;

use crate::Analyst;

const FOLDER: &str = "views";
const EXTENSION: &str = ".view";
const MAX_NAME_BYTES: usize = 64;

/// An analyst's views. Any number of threads and processes may use the same ones at once.
#[derive(Debug)]
pub struct Views {
    analyst: Analyst,
    path: PathBuf,
}

impl Views {
    /// The views in an analyst's folder.
    pub fn open(folder: &Folder) -> Result<Views, Error> {
        Ok(Views::new(Analyst::open(folder)?, &folder.directory().file(FOLDER)))
    }

    /// The views that `analyst` keeps in the directory at `path`, which is made when the first is added.
    pub fn new(analyst: Analyst, path: &Path) -> Views {
        Views { analyst, path: path.into() }
    }

    /// The views' names, in order.
    pub fn names(&self) -> Result<Vec<String>, Error> {
        let entries = match self.path.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries.map_err(|error| failed("read", &self.path, &error))?,
        };
        let name = |entry: &std::fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(EXTENSION)?.to_owned());
        let mut names: Vec<String> = entries.iter().filter_map(name).filter(|name| is_name(name)).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Deletes a view and its rows. It refunds nothing.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let (path, _lock) = (self.existing(name)?, self.lock()?);
        let removed = std::fs::remove_file(&path).and_then(|()| files::sync_folder_of(&path));
        removed.map_err(|error| failed("remove", &path, &error))
    }

    fn path_of(&self, name: &str) -> Result<PathBuf, Error> {
        if !is_name(name) {
            let fix = format!("use up to {MAX_NAME_BYTES} of a to z, 0 to 9, _ and -, and start with a letter");
            return Err(Error::new(format!("{} cannot be a view's name", quote(name)), fix));
        }
        Ok(self.path.join(format!("{name}{EXTENSION}")))
    }

    fn existing(&self, name: &str) -> Result<PathBuf, Error> {
        let names = self.names()?;
        if names.iter().any(|known| known == name) {
            return self.path_of(name);
        }
        let fix = match &names[..] {
            [] => "add one with `veilsum view add`".into(),
            _ => format!("use one of {}", quote_list(&names)),
        };
        Err(Error::new(format!("there is no view {}", quote(name)), fix))
    }

    fn file(&self, name: &str) -> Result<ViewFile, Error> {
        ViewFile::read(&self.existing(name)?, self.analyst.task())
    }

    /// Waits until nothing else is changing a view. The lock lasts until it is dropped, or its process ends.
    fn lock(&self) -> Result<File, Error> {
        let lock = files::create_folder(&self.path).and_then(|()| files::lock_file(&self.path.join(FOLDER)));
        lock.and_then(|file| file.lock().map(|()| file)).map_err(|error| failed("lock", &self.path, &error))
    }

    /// The rounds that are past grace and not purged, by the leader's clock. This also fetches any amendments.
    fn available(&self, leader: &dyn Transport, request: Option<&str>) -> Result<Range<Round>, Error> {
        // It selects nothing, so no budget can refuse it. An amendment may have lowered the budget since it was last seen.
        let least = self.analyst.task().budget().and_then(|_| "0.000000001".parse().ok());
        let nothing = Inquiry::from("SELECT COUNT(*) FROM readings WHERE false");
        Ok(self.analyst.preview(leader, nothing.with_epsilon(least).with_request(request))?.available())
    }
}

/// A name is a file's too, so it has nothing that any file system treats specially, or folds.
fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
}

fn in_view(name: &str, problem: Error) -> Error {
    problem.at(format_args!("view {}", quote(name)))
}

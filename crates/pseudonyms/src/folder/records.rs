//! What a client's folder remembers between runs: unfinished work, the cache, and its use of material.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use veilsum_common::Error;
use veilsum_core::codec::{Decode, Encode};
use veilsum_party::{binary_file, failed};
use veilsum_store::{Sqlite, Store, files};

use super::ClientFolder;
use crate::Journal;
use crate::cache::Cache;
use crate::usage::Usage;

/// The cache is on if this file exists, so that no setting can say that it is off while it still holds something.
const CACHE: &str = "cache.db";

/// It is apart from the database, so that a status need not wait for a long run.
const USAGE: &str = "usage.bin";

/// A client's databases, which no other run has open.
pub(crate) struct Records {
    pub(crate) journal: Journal,
    pub(crate) cache: Option<Cache>,
    /// It is dropped last, so that whoever waits for it finds the databases free.
    _lock: File,
}

impl ClientFolder {
    /// Whether the folder keeps the pseudonyms that it gets.
    pub fn has_cache(&self) -> bool {
        self.directory.has(CACHE)
    }

    /// Has the folder keep every pseudonym from now on, so that an id that comes again needs no material and no server.
    /// Whoever takes the folder can then test guesses at those ids offline. Returns false if the cache was on already.
    pub fn turn_cache_on(&self) -> Result<bool, Error> {
        let (_, _lock) = self.wait_for_database()?;
        let is_new = !self.has_cache();
        if is_new {
            self.restart_usage()?;
        }
        self.open_cache().map(|_| is_new)
    }

    /// Erases the cache, even a damaged one, and the pseudonyms of unfinished work. Returns false if it was off already.
    pub fn turn_cache_off(&self) -> Result<bool, Error> {
        let (database, _lock) = self.wait_for_database()?;
        let was_on = self.has_cache();
        if was_on {
            self.restart_usage()?;
        }
        // The database goes last, so that a cache that is half erased still shows as on.
        for suffix in ["-wal", "-shm", "-journal", ".lock", ""] {
            let path = files::beside(&self.directory.file(CACHE), suffix);
            shred(&path).map_err(|error| failed("erase", &path, &error))?;
        }
        self.open_journal(&database)?.erase_all().map(|()| was_on)
    }

    /// Erases `values` from the cache and from unfinished work, and returns how many of them the cache had.
    /// [Tidy](veilsum_common::text::tidy) them first to match `veilsum pseudonymize`.
    pub fn forget_cached(&self, values: &[&str]) -> Result<usize, Error> {
        let records = &mut self.records()?;
        records.journal.erase(values)?;
        records.cache.as_mut().map_or(Ok(0), |cache| cache.forget(values))
    }

    /// Waits until no other run uses the folder.
    pub(crate) fn records(&self) -> Result<Records, Error> {
        let (database, lock) = self.wait_for_database()?;
        let journal = self.open_journal(&database)?;
        let cache = self.has_cache().then(|| self.open_cache()).transpose()?;
        Ok(Records { journal, cache, _lock: lock })
    }

    /// Call it with the lock of [`ClientFolder::wait_for_database`].
    pub(crate) fn open_journal(&self, database: &Path) -> Result<Journal, Error> {
        Journal::open(&self.identity()?, Box::new(Sqlite::open(database)?))
    }

    fn open_cache(&self) -> Result<Cache, Error> {
        let identity = self.identity()?;
        Cache::open(&identity, Sqlite::open(&self.directory.file(CACHE)).map(|store| Box::new(store) as Box<dyn Store>))
    }

    /// Only forecasts rest on it, so a record that cannot be read starts again and stops no work.
    pub(crate) fn usage(&self) -> Usage {
        let bytes = binary_file::read(&self.directory.file(USAGE)).ok();
        bytes.and_then(|bytes| Usage::decode(bytes.expose()).ok()).unwrap_or_default()
    }

    /// Call it with the folder's [`Records`] open.
    pub(crate) fn save_usage(&self, usage: &Usage) -> Result<(), Error> {
        binary_file::replace(&self.directory.file(USAGE), &usage.encode())
    }

    /// Use with the cache says nothing of use without it, nor the other way round.
    fn restart_usage(&self) -> Result<(), Error> {
        self.save_usage(&Usage::default())
    }
}

/// Overwrites a file with zeros and removes it, if there is one.
fn shred(path: &Path) -> io::Result<()> {
    let mut file = match File::options().write(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    io::copy(&mut io::repeat(0).take(file.metadata()?.len()), &mut file)?;
    file.sync_all()?;
    drop(file);
    std::fs::remove_file(path)?;
    files::sync_folder_of(path)
}

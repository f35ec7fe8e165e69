//! The store on disk: one SQLite database, which one process at a time may write.
//!
//! SQLite does not notice a flipped bit, and one can change a value or hide a row. So each row has a checksum, each block
//! of rows has a tally, and the tallies have one of their own. A transaction updates all three, and a read checks them.

mod backup;
mod blocks;
mod draft;
mod fault;
mod inventory;
mod row;
mod schema;
mod tally;

use std::cell::RefCell;
use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};
use veilsum_common::Error;

use crate::files::{self, beside};
use crate::{ALL, Change, Durability, Store, TABLES, Table, Value};
use draft::Draft;
use fault::{Fault, unusable};
use inventory::Inventory;

/// The suffixes of SQLite's files beside a database. One that is left from another database would be applied to this one.
const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// A database in write-ahead mode, with mode 0600.
pub struct Sqlite {
    path: PathBuf,
    connection: Connection,
    inventory: RefCell<Inventory>,
    durability: Durability,
    /// Held for as long as the database is open. The system frees it if the process dies.
    _lock: Option<File>,
}

veilsum_core::opaque_debug!(Sqlite);

impl Sqlite {
    /// Opens or creates the database, and migrates it to this build's schema.
    ///
    /// It is refused if a table of up to 10,000 rows has lost or gained one. In a larger table that may show only when
    /// keys near the row are read.
    pub fn open(path: &Path) -> Result<Sqlite, Error> {
        let lock = lock(path)?;
        if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            create(path)?;
        }
        // A process that was killed before its fsync leaves a commit that is visible and not durable.
        if let Ok(log) = File::options().write(true).open(beside(path, "-wal")) {
            log.sync_all().map_err(|error| unusable(path, error))?;
        }
        let open = || -> Result<Sqlite, Fault> {
            let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            let version = schema::check(&connection)?;
            // Outside a transaction, each of these many reads would lock and unlock the file.
            let reading = connection.transaction()?;
            let mut inventory = schema::inventory(&reading, version)?;
            inventory.spot_check(&reading)?;
            drop(reading);
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                 PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 33554432; PRAGMA wal_autocheckpoint = 4000",
            )?;
            schema::migrate(&mut connection, version, &mut inventory)?;
            let inventory = RefCell::new(inventory);
            Ok(Sqlite { path: path.into(), connection, inventory, durability: Durability::Now, _lock: Some(lock) })
        };
        open().map_err(|fault| fault.at(path))
    }

    fn write(&mut self, changes: &[Change], durability: Durability) -> Result<(), Fault> {
        if durability != self.durability {
            let level = if durability == Durability::Now { "FULL" } else { "NORMAL" };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.durability = durability;
        }
        self.inventory.get_mut().transact(&mut self.connection, |inventory, connection| {
            changes.iter().try_for_each(|change| match change {
                Change::Put(table, key, value) => inventory.put(connection, *table, ALL.end.min(*key), value.expose()),
                Change::Remove(table, keys) => inventory.remove(connection, *table, storable(keys)),
            })
        })
    }

    fn read(&self, table: Table, keys: Range<u64>) -> Result<Option<(u64, Value)>, Fault> {
        let row = self.inventory.borrow_mut().first(&self.connection, table, storable(&keys))?;
        row.map(|row| Ok((row.key, row::value(&self.connection, table.name(), row)?))).transpose()
    }
}

impl Store for Sqlite {
    type Location = PathBuf;

    fn back_up(database: &PathBuf, copy: &PathBuf) -> Result<(), Error> {
        backup::back_up(database, copy)
    }

    fn restore(backup: &PathBuf, database: &PathBuf, owner: &[[u8; 32]]) -> Result<Option<PathBuf>, Error> {
        backup::restore(backup, database, owner)
    }

    fn commit(&mut self, changes: &[Change], durability: Durability) -> Result<(), Error> {
        self.write(changes, durability).map_err(|fault| fault.at(&self.path))
    }

    fn first(&self, table: Table, keys: Range<u64>) -> Result<Option<(u64, Value)>, Error> {
        self.read(table, keys).map_err(|fault| fault.at(&self.path))
    }

    fn shrink(&mut self) -> Result<(), Error> {
        // The vacuum frees one page for each row that is fetched.
        let shrunk: rusqlite::Result<()> =
            ["incremental_vacuum", "wal_checkpoint(TRUNCATE)"].into_iter().try_for_each(|pragma| {
                self.connection.prepare(&format!("PRAGMA {pragma}"))?.query_map([], |_| Ok(()))?.collect()
            });
        shrunk.map_err(|error| Fault::from(error).at(&self.path))
    }

    /// Moving rows between pages leaves copies that `secure_delete` never reaches. The new database is built in memory,
    /// as a temporary file would hold keys outside the party's folder.
    fn scrub(&mut self) -> Result<(), Error> {
        // The log is emptied first too, so that tries during a backup do not each add a copy of the database to it.
        for step in ["", "PRAGMA temp_store = MEMORY; VACUUM"] {
            let is_log_in_use = self
                .connection
                .execute_batch(step)
                .and_then(|()| self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)));
            if is_log_in_use.map_err(|error| Fault::from(error).at(&self.path))? {
                return Err(Error::storage(
                    "a reader keeps erased data in the database's log",
                    "let the backup finish",
                ));
            }
        }
        Ok(())
    }
}

/// A database gets its name only once it has its tables, so a file without them has been damaged.
fn create(path: &Path) -> Result<(), Error> {
    let draft = Draft::beside(path)?;
    let fill = || {
        let mut connection = connect(draft.path(), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.execute_batch(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF",
        )?;
        schema::migrate(&mut connection, 0, &mut Inventory::default())
    };
    fill().map_err(|fault| fault.at(path))?;
    for suffix in SIDE_FILES {
        files::remove_if_present(&beside(path, suffix)).map_err(|error| unusable(path, error))?;
    }
    draft.rename_to(path)
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::from_secs(2))?;
    connection.set_prepared_statement_cache_capacity(5 * (TABLES.len() + 1));
    Ok(connection)
}

impl Table {
    fn all() -> impl Iterator<Item = Table> {
        (0..TABLES.len() as u8).map(Table)
    }

    fn name(self) -> &'static str {
        TABLES[usize::from(self.0)]
    }
}

/// The part of `keys` that SQLite's signed integers can hold.
fn storable(keys: &Range<u64>) -> Range<u64> {
    let end = keys.end.min(ALL.end);
    keys.start.min(end)..end
}

fn lock(path: &Path) -> Result<File, Error> {
    let file = files::lock_file(path).map_err(|error| unusable(path, error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            Err(Error::storage(format!("another process is using {}", path.display()), "wait for it, or stop it"))
        }
        Err(TryLockError::Error(error)) => Err(unusable(path, error)),
    }
}

#[cfg(test)]
mod tests;

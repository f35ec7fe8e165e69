//! Durable state: numbered values on a few tables, changed in transactions.
//!
//! Devices and servers keep their own structures in memory and store versioned, encoded values, so
//! this is all that they ask of a database.

#[doc(hidden)]
pub mod files;
mod memory;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::ops::Range;

pub use memory::Memory;
#[cfg(feature = "sqlite")]
pub use sqlite::Sqlite;
use veilsum_common::Error;
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::message;

/// Every key that a table can have.
pub const ALL: Range<u64> = 0..i64::MAX as u64;

/// The tables that every database has. The tallies store their positions, so a new one goes last, with a migration.
const TABLES: [&str; 10] =
    ["owner", "state", "inbox", "log", "archive", "devices", "spent", "outbox", "lost", "totals"];

/// A table of numbered values. Each product declares those that it uses, under names that say what they hold there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Table(u8);

impl Table {
    /// Holds whom the database belongs to.
    const OWNER: Table = Table::stored_as("owner");

    /// The table with this name in the schema. A constant with any other name does not compile.
    pub const fn stored_as(name: &str) -> Table {
        let mut position = 0;
        while !TABLES[position].as_bytes().eq_ignore_ascii_case(name.as_bytes()) {
            position += 1;
        }
        Table(position as u8)
    }
}

/// A stored value. Many hold keys.
pub type Value = Secret<Vec<u8>>;

/// One step of a transaction.
#[derive(Debug)]
pub enum Change {
    /// Adds or replaces a value.
    Put(Table, u64, Value),
    /// Removes any values with these keys.
    Remove(Table, Range<u64>),
}

impl Change {
    /// Adds or replaces a value, encoding it.
    pub fn put(table: Table, key: u64, value: &impl Encode) -> Change {
        Change::Put(table, key, value.encode_secret())
    }

    /// Removes the value at `key`.
    pub fn remove(table: Table, key: u64) -> Change {
        Change::Remove(table, key..key + 1)
    }
}

/// Decodes a stored value. One that does not decode is damaged, unless a newer version wrote it.
pub fn decode<'a, T: Decode<'a>>(value: &'a Value) -> Result<T, Error> {
    T::decode(value.expose()).map_err(Error::unreadable)
}

struct Owner(Vec<[u8; 32]>);

message!(Owner = Owner { 0 });

/// When a transaction must be on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The transaction is on the disk before `commit` returns.
    Now,
    /// With the next durable one at the latest. A power cut may undo it, whole.
    Later,
}

/// A database.
pub trait Store: Send {
    /// Makes all of `changes` in order, or none.
    fn commit(&mut self, changes: &[Change], durability: Durability) -> Result<(), Error>;

    /// The value with the lowest of `keys`.
    fn first(&self, table: Table, keys: Range<u64>) -> Result<Option<(u64, Value)>, Error>;

    /// Gives the room of removed values back, so that their bytes leave the files.
    fn shrink(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Like [`Store::shrink`], but leaves no trace of a removed value, at the cost of writing the whole database anew.
    fn scrub(&mut self) -> Result<(), Error> {
        self.shrink()
    }

    /// Where a database or a backup of this kind is, whether or not it is open.
    type Location
    where
        Self: Sized;

    /// Copies `database` as of one moment, while it may be in use. It makes no copy of a damaged database.
    fn back_up(database: &Self::Location, copy: &Self::Location) -> Result<(), Error>
    where
        Self: Sized;

    /// Replaces `database` with a `backup` that `owner` has claimed. Returns where the replaced one now is, if there was one.
    fn restore(
        backup: &Self::Location,
        database: &Self::Location,
        owner: &[[u8; 32]],
    ) -> Result<Option<Self::Location>, Error>
    where
        Self: Sized;
}

impl dyn Store + '_ {
    /// The value at `key`.
    pub fn get(&self, table: Table, key: u64) -> Result<Option<Value>, Error> {
        Ok(self.first(table, key..key.saturating_add(1))?.map(|(_, value)| value))
    }

    /// The value at `key`, decoded.
    pub fn load<T: for<'a> Decode<'a>>(&self, table: Table, key: u64) -> Result<Option<T>, Error> {
        self.get(table, key)?.as_ref().map(decode).transpose()
    }

    /// The values with `keys`, in order.
    pub fn scan(&self, table: Table, mut keys: Range<u64>) -> impl Iterator<Item = Result<(u64, Value), Error>> {
        std::iter::from_fn(move || {
            let next = self.first(table, keys.clone()).transpose()?;
            keys.start = next.as_ref().map_or(keys.end, |(key, _)| key + 1);
            Some(next)
        })
    }

    /// Marks a new database as `owner`'s, and refuses another's. `owner` lists the task's digest and
    /// the keys of the parties that the contents depend on.
    pub fn claim(&mut self, owner: &[[u8; 32]]) -> Result<(), Error> {
        if self.get(Table::OWNER, 0)?.is_some() {
            return self.check_owner(owner);
        }
        self.commit(&[Change::put(Table::OWNER, 0, &Owner(owner.into()))], Durability::Now)
    }

    /// Checks that `owner` has claimed the database.
    fn check_owner(&self, owner: &[[u8; 32]]) -> Result<(), Error> {
        let Owner(stored) = self.load(Table::OWNER, 0)?.ok_or_else(|| Error::damaged("it names no owner"))?;
        if stored == owner {
            return Ok(());
        }
        let cause = "the database belongs to another task, party or pair of servers".to_owned();
        Err(Error::storage(cause, "use it with the folder that made it"))
    }
}

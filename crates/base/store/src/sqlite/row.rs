//! The rows of a table: a key, a checksum and a value.

use std::ops::{Range, RangeInclusive};

use rusqlite::{Connection, OptionalExtension};
use sha2::{Digest, Sha256};
use veilsum_core::Secret;

use super::fault::Fault;
use crate::Value;

/// Takes in the negative keys too, which only damage makes.
pub(super) const EVERY_KEY: RangeInclusive<i64> = i64::MIN..=i64::MAX;

/// A row without its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Row {
    pub(super) key: u64,
    /// The first 8 bytes of the SHA-256 of the key and the value.
    pub(super) checksum: u64,
}

/// How much of each row is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// Its key and checksum, which leaves most pages of a long value untouched.
    Keys,
    /// Each row's value is read too, and must match its checksum.
    Values,
}

impl Row {
    pub(super) fn new(key: u64, value: &[u8]) -> Row {
        let digest = Sha256::new().chain_update(key.to_le_bytes()).chain_update(value).finalize();
        Row { key, checksum: u64::from_le_bytes(std::array::from_fn(|byte| digest[byte])) }
    }

    fn verify(self, table: &str, value: &[u8]) -> Result<(), Fault> {
        if Row::new(self.key, value) == self {
            return Ok(());
        }
        Err(Fault::Damaged(format!("row {} of `{table}` fails its checksum", self.key)))
    }
}

/// Calls `visit` with each row that has one of `keys`, in order.
pub(super) fn visit(
    connection: &Connection,
    table: &str,
    keys: RangeInclusive<i64>,
    depth: Depth,
    mut visit: impl FnMut(Row),
) -> Result<(), Fault> {
    let columns = if depth == Depth::Values { "key, checksum, value" } else { "key, checksum" };
    let sql = format!("SELECT {columns} FROM {table} WHERE key BETWEEN ? AND ? ORDER BY key");
    let mut select = connection.prepare_cached(&sql)?;
    let (mut rows, mut previous) = (select.query(keys.into_inner())?, -1);
    while let Some(found) = rows.next()? {
        let key: i64 = found.get(0)?;
        if key <= previous {
            return Err(Fault::Damaged(format!("row {key} of `{table}` is out of order")));
        }
        let row = Row { key: key as u64, checksum: found.get::<_, i64>(1)? as u64 };
        if depth == Depth::Values {
            row.verify(table, found.get_ref(2)?.as_blob().map_err(rusqlite::Error::from)?)?;
        }
        visit(row);
        previous = key;
    }
    Ok(())
}

pub(super) fn list(
    connection: &Connection,
    table: &str,
    keys: RangeInclusive<i64>,
    depth: Depth,
) -> Result<Vec<Row>, Fault> {
    let mut rows = Vec::new();
    visit(connection, table, keys, depth, |row| rows.push(row))?;
    Ok(rows)
}

/// The value of a row that must be there.
pub(super) fn value(connection: &Connection, table: &str, row: Row) -> Result<Value, Fault> {
    let mut select = connection.prepare_cached(&format!("SELECT value FROM {table} WHERE key = ?"))?;
    let value: Option<Value> = select.query_row([row.key as i64], |found| found.get(0).map(Secret::new)).optional()?;
    let value = value.ok_or_else(|| Fault::Damaged(format!("row {} of `{table}` is missing", row.key)))?;
    row.verify(table, value.expose())?;
    Ok(value)
}

pub(super) fn put(connection: &Connection, table: &str, key: u64, value: &[u8]) -> rusqlite::Result<Row> {
    let row = Row::new(key, value);
    let mut insert = connection.prepare_cached(&format!("INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)"))?;
    insert.execute((key as i64, row.checksum as i64, value))?;
    Ok(row)
}

pub(super) fn remove(connection: &Connection, table: &str, keys: Range<u64>) -> rusqlite::Result<()> {
    let mut delete = connection.prepare_cached(&format!("DELETE FROM {table} WHERE key >= ? AND key < ?"))?;
    delete.execute([keys.start as i64, keys.end as i64]).map(drop)
}

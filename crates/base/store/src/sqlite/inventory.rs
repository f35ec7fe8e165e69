//! Which rows a database has.
//!
//! A read first lists the keys and checksums of its block and compares them with the block's tally. That list then says
//! which rows exist, and the file only supplies their values. So no read believes an extra row or misses a lost one, and
//! none pays for the rest of the table.
//!
//! A write adjusts the tally, and never works it out anew from the file. So damage stays visible whatever is committed
//! afterwards.

use std::collections::BTreeMap;
use std::ops::Range;

use rusqlite::Connection;

use super::blocks::{BlockId, Blocks};
use super::fault::Fault;
use super::row::{self, Depth, EVERY_KEY, Row};
use super::tally::Tally;
use crate::Table;

/// A block with more rows is halved. It is small, as a repeated upload reads a block of each device's history.
pub(super) const MAX_BLOCK_ROWS: u64 = 64;

/// How much of each table is checked on opening. A gateway's history has no bound, and each upload opens it.
pub(super) const SPOT_CHECK_ROWS: u64 = 10_000;

/// Bounds the memory of the lists, at 16 bytes for a row.
const MAX_LISTS: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Inventory {
    blocks: Blocks,
    /// The rows, in order, of blocks that have matched their tallies.
    lists: BTreeMap<BlockId, Vec<Row>>,
}

impl Inventory {
    pub(super) fn load(connection: &Connection) -> Result<Inventory, Fault> {
        Ok(Inventory { blocks: Blocks::load(connection)?, ..Inventory::default() })
    }

    /// Tallies a database that has no tallies yet, for the next transaction to store. Only its value shows that a row
    /// has the right key, so each is read.
    pub(super) fn take(connection: &Connection) -> Result<Inventory, Fault> {
        let mut inventory = Inventory::default();
        for table in Table::all() {
            let (mut id, mut tally) = (BlockId { table, start: 0 }, Tally::default());
            row::visit(connection, table.name(), EVERY_KEY, Depth::Values, |row| {
                if tally.count == MAX_BLOCK_ROWS / 2 {
                    inventory.blocks.set(id, std::mem::take(&mut tally));
                    id.start = row.key;
                }
                tally.add(row);
            })?;
            inventory.blocks.set(id, tally);
        }
        Ok(inventory)
    }

    /// Checks each small table whole, and another part of each large one every time that the database has changed.
    pub(super) fn spot_check(&mut self, connection: &Connection) -> Result<(), Fault> {
        for table in Table::all() {
            let mut ids = self.blocks.of_table(table);
            let first = self.blocks.fingerprint() % ids.len() as u64;
            ids.rotate_left(first as usize);
            let mut checked = 0;
            for id in ids {
                checked += self.list(connection, id)?.len() as u64;
                if checked > SPOT_CHECK_ROWS {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Checks every row and every value.
    pub(super) fn check_all(&self, connection: &Connection) -> Result<(), Fault> {
        let mut ids = Table::all().flat_map(|table| self.blocks.of_table(table));
        ids.try_for_each(|id| self.check(connection, id, Depth::Values).map(drop))
    }

    /// The row with the lowest of `keys`.
    pub(super) fn first(
        &mut self,
        connection: &Connection,
        table: Table,
        keys: Range<u64>,
    ) -> Result<Option<Row>, Fault> {
        let mut next = Some(self.blocks.containing(table, keys.start));
        while let Some(id) = next.filter(|id| id.start < keys.end) {
            let rows = self.list(connection, id)?;
            if let Some(&row) = rows.get(position(rows, keys.start)) {
                return Ok((row.key < keys.end).then_some(row));
            }
            next = self.blocks.after(id);
        }
        Ok(None)
    }

    /// Does `work` and stores the tallies in one transaction, or changes nothing.
    pub(super) fn transact(
        &mut self,
        connection: &mut Connection,
        work: impl FnOnce(&mut Inventory, &Connection) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let transaction = connection.transaction()?;
        let done = work(self, &transaction).and_then(|()| Ok(self.blocks.commit(transaction)?));
        if done.is_err() {
            self.blocks.roll_back();
            self.lists.clear();
        }
        done
    }

    /// Does not list the block, as an upload adds a row to nearly every block of a gateway's history.
    pub(super) fn put(&mut self, connection: &Connection, table: Table, key: u64, value: &[u8]) -> Result<(), Fault> {
        let id = self.blocks.containing(table, key);
        let mut tally = self.blocks.tally(id);
        if !self.lists.contains_key(&id) {
            row::visit(connection, table.name(), key as i64..=key as i64, Depth::Keys, |old| tally.subtract(old))?;
        }
        let row = row::put(connection, table.name(), key, value)?;
        if let Some(rows) = self.lists.get_mut(&id) {
            match rows.binary_search_by_key(&key, |row| row.key) {
                Ok(index) => tally.subtract(std::mem::replace(&mut rows[index], row)),
                Err(index) => rows.insert(index, row),
            }
        }
        tally.add(row);
        self.blocks.set(id, tally);
        if tally.count > MAX_BLOCK_ROWS { self.split(connection, id) } else { Ok(()) }
    }

    pub(super) fn remove(&mut self, connection: &Connection, table: Table, keys: Range<u64>) -> Result<(), Fault> {
        let mut next = Some(self.blocks.containing(table, keys.start));
        while let Some(id) = next.filter(|id| id.start < keys.end) {
            let mut tally = self.blocks.tally(id);
            let rows = self.list(connection, id)?;
            for row in rows.drain(position(rows, keys.start)..position(rows, keys.end)) {
                tally.subtract(row);
            }
            if rows.is_empty() {
                self.lists.remove(&id);
            }
            self.blocks.set(id, tally);
            next = self.blocks.after(id);
        }
        Ok(row::remove(connection, table.name(), keys)?)
    }

    fn split(&mut self, connection: &Connection, id: BlockId) -> Result<(), Fault> {
        let lower = self.list(connection, id)?;
        let upper = lower.split_off(lower.len() / 2);
        lower.shrink_to_fit();
        let (lower_tally, upper_id) = (Tally::of(lower), BlockId { start: upper[0].key, ..id });
        self.blocks.set(id, lower_tally);
        self.blocks.set(upper_id, Tally::of(&upper));
        self.lists.insert(upper_id, upper);
        Ok(())
    }

    fn list(&mut self, connection: &Connection, id: BlockId) -> Result<&mut Vec<Row>, Fault> {
        if self.lists.len() > MAX_LISTS {
            self.lists.clear();
        }
        if !self.lists.contains_key(&id) {
            self.lists.insert(id, self.check(connection, id, Depth::Keys)?);
        }
        Ok(self.lists.entry(id).or_default())
    }

    /// Reads a block's rows, which must match its tally.
    fn check(&self, connection: &Connection, id: BlockId, depth: Depth) -> Result<Vec<Row>, Fault> {
        let first = if id.start == 0 { *EVERY_KEY.start() } else { id.start as i64 };
        let last = self.blocks.after(id).map_or(*EVERY_KEY.end(), |next| next.start as i64 - 1);
        let rows = row::list(connection, id.table.name(), first..=last, depth)?;
        self.blocks.tally(id).check(id.table.name(), &rows)?;
        Ok(rows)
    }

    #[cfg(test)]
    pub(super) fn listed_rows(&self) -> u64 {
        self.lists.values().map(|rows| rows.len() as u64).sum()
    }
}

/// How many of `rows` come before `key`.
fn position(rows: &[Row], key: u64) -> usize {
    rows.partition_point(|row| row.key < key)
}

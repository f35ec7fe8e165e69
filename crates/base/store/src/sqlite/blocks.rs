//! Each table's keys, cut into blocks, and the table `tally`, which stores a [`Tally`] for each block.
//!
//! Row 0 of `tally` is the tally of its other rows. Each of those is a block: its table's number as a `u8`, its first
//! key as a `u64`, and its tally. An empty block has no row, and its keys belong to the block before it.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, Transaction};

use super::fault::Fault;
use super::row::{self, Depth, EVERY_KEY, Row};
use super::tally::Tally;
use crate::Table;

const TABLE: &str = "tally";
const ROOT_KEY: u64 = 0;

/// A block reaches from its `start` to that of the next. Every table has one that starts at 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BlockId {
    pub(super) table: Table,
    pub(super) start: u64,
}

#[derive(Clone, Copy)]
struct Stored {
    tally: Tally,
    /// The block's row in the table `tally`.
    row: Row,
}

#[derive(Default)]
pub(super) struct Blocks {
    /// The tallies of the blocks that have rows.
    tallies: BTreeMap<BlockId, Tally>,
    /// The same blocks as of the last commit.
    stored: BTreeMap<BlockId, Stored>,
    changed: BTreeSet<BlockId>,
    root: Tally,
    last_key: u64,
}

impl Blocks {
    pub(super) fn load(connection: &Connection) -> Result<Blocks, Fault> {
        let malformed = || Fault::Damaged(format!("a row of `{TABLE}` is malformed"));
        let rows = row::list(connection, TABLE, EVERY_KEY, Depth::Keys)?;
        let Some((&root, rows)) = rows.split_first().filter(|(root, _)| root.key == ROOT_KEY) else {
            return Err(Fault::Damaged(format!("row {ROOT_KEY} of `{TABLE}` is missing")));
        };
        let root = Tally::from_bytes(row::value(connection, TABLE, root)?.expose()).ok_or_else(malformed)?;
        root.check(TABLE, rows)?;
        let mut blocks = Blocks { root, ..Blocks::default() };
        for &row in rows {
            let (id, tally) = decode(row::value(connection, TABLE, row)?.expose()).ok_or_else(malformed)?;
            blocks.tallies.insert(id, tally);
            blocks.stored.insert(id, Stored { tally, row });
            blocks.last_key = row.key;
        }
        Ok(blocks)
    }

    /// The block that `key` belongs to.
    pub(super) fn containing(&self, table: Table, key: u64) -> BlockId {
        let first = BlockId { table, start: 0 };
        self.tallies.range(first..=BlockId { table, start: key }).next_back().map_or(first, |(&id, _)| id)
    }

    /// The next block of the same table.
    pub(super) fn after(&self, id: BlockId) -> Option<BlockId> {
        let later = BlockId { start: id.start + 1, ..id }..BlockId { start: u64::MAX, ..id };
        self.tallies.range(later).next().map(|(&id, _)| id)
    }

    pub(super) fn of_table(&self, table: Table) -> Vec<BlockId> {
        std::iter::successors(Some(BlockId { table, start: 0 }), |&id| self.after(id)).collect()
    }

    pub(super) fn tally(&self, id: BlockId) -> Tally {
        self.tallies.get(&id).copied().unwrap_or_default()
    }

    /// A number that is as good as random, and changes with the rows.
    pub(super) fn fingerprint(&self) -> u64 {
        self.root.sum as u64
    }

    pub(super) fn set(&mut self, id: BlockId, tally: Tally) {
        self.changed.insert(id);
        if tally == Tally::default() {
            self.tallies.remove(&id);
        } else {
            self.tallies.insert(id, tally);
        }
    }

    /// Adds the changed tallies to `transaction`, and commits it.
    pub(super) fn commit(&mut self, transaction: Transaction<'_>) -> rusqlite::Result<()> {
        let (mut root, mut written) = (self.root, Vec::new());
        for id in &self.changed {
            let old = self.stored.get(id).map(|stored| stored.row);
            if let Some(old) = old {
                root.subtract(old);
            }
            if let Some(&tally) = self.tallies.get(id) {
                self.last_key += u64::from(old.is_none());
                let row = row::put(&transaction, TABLE, old.map_or(self.last_key, |old| old.key), &encode(*id, tally))?;
                root.add(row);
                written.push((*id, Stored { tally, row }));
            } else if let Some(old) = old {
                row::remove(&transaction, TABLE, old.key..old.key + 1)?;
            }
        }
        row::put(&transaction, TABLE, ROOT_KEY, &root.to_bytes())?;
        transaction.commit()?;
        for id in std::mem::take(&mut self.changed) {
            self.stored.remove(&id);
        }
        self.stored.extend(written);
        self.root = root;
        Ok(())
    }

    /// Forgets the changes since the last commit.
    pub(super) fn roll_back(&mut self) {
        for id in std::mem::take(&mut self.changed) {
            match self.stored.get(&id) {
                Some(stored) => self.tallies.insert(id, stored.tally),
                None => self.tallies.remove(&id),
            };
        }
    }
}

fn encode(id: BlockId, tally: Tally) -> Vec<u8> {
    [&[id.table.0][..], &id.start.to_le_bytes(), &tally.to_bytes()].concat()
}

fn decode(bytes: &[u8]) -> Option<(BlockId, Tally)> {
    let (&table, rest) = bytes.split_first()?;
    let (start, tally) = rest.split_first_chunk()?;
    let start = u64::try_from(i64::from_le_bytes(*start)).ok()?;
    Some((BlockId { table: Table::all().nth(table.into())?, start }, Tally::from_bytes(tally)?))
}

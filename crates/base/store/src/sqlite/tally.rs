//! A digest of a set of rows, which is kept up to date one row at a time.

use super::fault::Fault;
use super::row::Row;

/// How many rows there are, and the wrapping sum of `(key + 1) * checksum` over them.
///
/// A checksum is as good as random, so any other set of rows has another sum. The factor ties a checksum to its key
/// without reading the value. This finds accidents, and is no defence against whoever can write the file.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) count: u64,
    pub(super) sum: u128,
}

fn term(row: Row) -> u128 {
    (u128::from(row.key) + 1) * u128::from(row.checksum)
}

impl Tally {
    pub(super) fn of(rows: &[Row]) -> Tally {
        Tally { count: rows.len() as u64, sum: rows.iter().copied().map(term).fold(0, u128::wrapping_add) }
    }

    pub(super) fn add(&mut self, row: Row) {
        *self = Tally { count: self.count.wrapping_add(1), sum: self.sum.wrapping_add(term(row)) };
    }

    pub(super) fn subtract(&mut self, row: Row) {
        *self = Tally { count: self.count.wrapping_sub(1), sum: self.sum.wrapping_sub(term(row)) };
    }

    /// Checks that `rows`, which were found in `table`, are the ones that were tallied.
    pub(super) fn check(self, table: &str, rows: &[Row]) -> Result<(), Fault> {
        let found = Tally::of(rows);
        if found == self {
            Ok(())
        } else if found.count < self.count {
            Err(Fault::Damaged(format!("a row of `{table}` is missing")))
        } else if found.count > self.count {
            Err(Fault::Damaged(format!("`{table}` has an extra row")))
        } else {
            Err(Fault::Damaged(format!("a row of `{table}` is not the one that was last written")))
        }
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        [&self.count.to_le_bytes()[..], &self.sum.to_le_bytes()].concat()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Tally> {
        let (count, sum) = bytes.split_first_chunk()?;
        Some(Tally { count: u64::from_le_bytes(*count), sum: u128::from_le_bytes(sum.try_into().ok()?) })
    }
}

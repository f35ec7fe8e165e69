//! How far files may expand.
//!
//! Parquet can spell a billion rows in a kilobyte, while a real table of that many takes gigabytes.
//! So no limit on a table is absolute: each is a fixed amount, and more for each byte of the files.
//! A CSV file that is not compressed spends a byte on every cell, and never reaches one.

use std::io::{self, Read};

use veilsum_common::Error;
use veilsum_common::text::{counted, thousands};

/// The most that files may expand to: a fixed amount, and more for each of their bytes.
#[derive(Debug)]
pub struct Limit {
    /// What is counted, in the plural.
    what: &'static str,
    base: u64,
    per_byte: u64,
}

/// For readers that keep a few bytes of each row.
pub(crate) const CELLS: Limit = Limit { what: "cells", base: 1 << 25, per_byte: 1024 };

/// The limit for readers that keep the cells themselves.
pub(crate) const KEPT_CELLS: Limit = Limit { what: "cells", base: 1 << 22, per_byte: 8 };

/// This much text counts as a further cell.
pub(crate) const CELL_BYTES: u64 = 32;

/// Against a column's size before compression. Some column of a real table changes from row to row.
pub(crate) const ROWS_IN_RUNS: Limit = Limit { what: "rows that hardly differ", base: 1 << 22, per_byte: 64 };

/// What the pages that are open together take, decompressed.
pub(crate) const PAGE_BYTES: Limit = Limit { what: "bytes of pages at once", base: 1 << 28, per_byte: 32 };

pub(crate) const UNPACKED_BYTES: Limit = Limit { what: "bytes", base: 1 << 26, per_byte: 256 };

impl Limit {
    /// `what` names the things that are counted, in the plural.
    pub const fn new(what: &'static str, base: u64, per_byte: u64) -> Limit {
        Limit { what, base, per_byte }
    }

    /// Refuses `count` if it is too many to come out of `bytes`.
    #[inline]
    pub fn check(&self, count: u64, bytes: u64) -> Result<(), Error> {
        let most = self.per_byte.saturating_mul(bytes).saturating_add(self.base);
        if count <= most { Ok(()) } else { Err(self.passed(most, bytes)) }
    }

    #[cold]
    fn passed(&self, most: u64, bytes: u64) -> Error {
        Error::new(
            format!("{} expand to more than the limit of {} {}", counted(bytes, "byte"), thousands(most), self.what),
            "check that this is the right file; if it is, write it without compression, as CSV or as Parquet with \
             plain encoding",
        )
    }
}

/// A reader that fails once it has given more than a file of some size may expand to.
pub(crate) struct Bounded<R> {
    unpacked: R,
    given: u64,
    packed_size: u64,
}

impl<R> Bounded<R> {
    pub(crate) fn new(unpacked: R, packed_size: u64) -> Bounded<R> {
        Bounded { unpacked, given: 0, packed_size }
    }
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.unpacked.read(buffer)?;
        self.given += read as u64;
        UNPACKED_BYTES.check(self.given, self.packed_size).map(|()| read).map_err(io::Error::other)
    }
}

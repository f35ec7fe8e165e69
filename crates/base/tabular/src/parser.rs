//! Text to batches of CSV records, each with the line that it starts on.

use std::ops::Range;

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};
use veilsum_common::Error;
use veilsum_common::text::thousands;

use crate::lines::{Lines, MAX_ROW_BYTES};
use crate::source::{Format, Source, unreadable};

/// The most cells in a record: as many as there is room to give different headers.
const MAX_RECORD_CELLS: usize = 1 << 23;

const QUOTE_FIX: &str = "close the quote; a cell that holds a quote goes in quotes, with the inner one doubled";

/// Records that are not blank, with their cells trimmed.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) text: Vec<u8>,
    pub(crate) cells: Vec<Range<u32>>,
    /// Each record's line, and the number of cells up to its end.
    pub(crate) records: Vec<(u64, usize)>,
    pub(crate) consumed: u64,
    /// Why none follow, if none do.
    pub(crate) end: Option<Result<(), Error>>,
    /// Whether that is a record with too many cells.
    pub(crate) is_too_wide: bool,
}

impl Batch {
    fn push(&mut self, record: &ByteRecord, line: u64) {
        let (first, start) = (self.cells.len(), self.text.len());
        let (text, mut is_blank) = (record.as_slice(), true);
        self.cells.extend(record.iter().map(trimmed).map(|cell| {
            is_blank &= cell.is_empty();
            let offset = start + cell.as_ptr().addr() - text.as_ptr().addr();
            offset as u32..(offset + cell.len()) as u32
        }));
        if is_blank {
            return self.cells.truncate(first);
        }
        self.text.extend_from_slice(text);
        self.records.push((line, self.cells.len()));
    }
}

/// A cell without its outer ASCII spaces.
#[inline]
fn trimmed(cell: &[u8]) -> &[u8] {
    match (cell, cell.trim_ascii()) {
        // After a space, as in `a, "b"`, quotes are not CSV's own and are still there.
        ([b' ', ..], [b'"', inner @ .., b'"']) => inner.trim_ascii(),
        (_, trimmed) => trimmed,
    }
}

pub(crate) struct Parser {
    source: Source,
    delimiter: u8,
    reader: Reader<Lines>,
    record: ByteRecord,
    line: u64,
}

impl Parser {
    pub(crate) fn open(source: &Source, delimiter: u8) -> Result<Parser, Error> {
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .terminator(Terminator::Any(b'\n'))
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(1 << 16)
            .from_reader(Lines::new(source.text(Format::Csv)?));
        Ok(Parser { source: source.clone(), delimiter, reader, record: ByteRecord::new(), line: 0 })
    }

    /// The next records, up to about `size` bytes and cells.
    pub(crate) fn batch(&mut self, size: usize) -> Batch {
        let mut batch = Batch::default();
        while batch.end.is_none() && batch.text.len() + batch.cells.len() < size {
            match self.read() {
                Ok(true) => batch.push(&self.record, self.line),
                ended => batch.end = Some(ended.map(drop)),
            }
        }
        Batch { consumed: self.reader.get_ref().consumed, is_too_wide: self.is_too_wide(), ..batch }
    }

    fn is_too_wide(&self) -> bool {
        self.record.len() >= MAX_RECORD_CELLS
    }

    fn read(&mut self) -> Result<bool, Error> {
        let (first_line, lines) = (self.reader.position().line(), self.reader.get_mut());
        lines.limit = lines.consumed + MAX_ROW_BYTES;
        let read = self.reader.read_byte_record(&mut self.record);
        let has_record = read.map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => unreadable(self.source.name(), &error),
            _ => Error::new("the file is not CSV", "check the path").at(self.source.name()),
        })?;
        let lines = self.reader.get_ref();
        if !has_record && lines.consumed < lines.limit {
            return Ok(false);
        }
        // The text ends with a line end, so only an open quote or the limit leaves a record unfinished.
        let is_unfinished = lines.has_ended;
        self.line = self.reader.position().line() - u64::from(!is_unfinished);
        let spans_lines = self.line > first_line;
        if spans_lines {
            self.line -= line_ends(self.record.as_slice());
        }
        if self.is_too_wide() {
            return Err(self.too_wide());
        } else if is_unfinished {
            return Err(self.open_quote());
        } else if spans_lines {
            self.check_swallowed_rows()?;
        }
        Ok(true)
    }

    /// Two stray quotes on different lines make valid CSV in which the rows between them are text.
    fn check_swallowed_rows(&self) -> Result<(), Error> {
        let delimiters = |text: &[u8]| memchr::memchr_iter(self.delimiter, text).count();
        let holds_rows = |cell: &[u8]| {
            self.record.len() > 2
                && line_ends(cell) > 0
                && delimiters(cell) as u64 == line_ends(cell) * (self.record.len() as u64 - 1)
        };
        match self.record.iter().position(holds_rows) {
            Some(column) => Err(Error::new("a quote opens here, and takes in the rows that follow", QUOTE_FIX)
                .at(format_args!("{}, line {}, column {}", self.source.name(), self.line, column + 1))),
            None => Ok(()),
        }
    }

    fn too_wide(&self) -> Error {
        let cause = format!("the row is past the limit of {} cells", thousands(MAX_RECORD_CELLS as u64));
        Error::new(cause, "check that the file is CSV, and that each row has a line of its own").at(format_args!(
            "{}, line {}",
            self.source.name(),
            self.line
        ))
    }

    fn open_quote(&self) -> Error {
        let place = format_args!("{}, line {}, column {}", self.source.name(), self.line, self.record.len());
        Error::new("a quote is never closed, or the row does not end within 64 MiB", QUOTE_FIX).at(place)
    }
}

fn line_ends(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

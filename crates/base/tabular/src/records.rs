//! Text to CSV records, each with the line that it starts on.

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};
use veilsum_common::Error;
use veilsum_common::text::thousands;

use crate::source::{Source, Text};

/// The longest record, so that a quote left open does not swallow all memory.
const MAX_RECORD_BYTES: usize = 1 << 26;

/// The most cells in a record: as many as there is room to give different headers.
const MAX_RECORD_CELLS: usize = 1 << 23;

const QUOTE_FIX: &str = "close the quote; a cell that holds a quote goes in quotes, with the inner one doubled";

pub(crate) struct Records {
    source: Source,
    delimiter: u8,
    text: Text,
    /// The unread part of the text's block starts here.
    position: usize,
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    len: usize,
    line: u64,
}

impl Records {
    pub(crate) fn open(source: &Source, delimiter: u8) -> Result<Records, Error> {
        Ok(Records {
            source: source.clone(),
            delimiter,
            text: source.text()?,
            position: 0,
            parser: ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build(),
            bytes: vec![0; 1024],
            ends: vec![0; 64],
            len: 0,
            line: 0,
        })
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    pub(crate) fn delimiter(&self) -> u8 {
        self.delimiter
    }

    pub(crate) fn consumed(&self) -> u64 {
        self.text.consumed()
    }

    /// The line, counted from 1, that the current record starts on.
    pub(crate) fn line(&self) -> u64 {
        self.line
    }

    /// The number of cells in the current record.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Whether reading stopped at a record with too many cells.
    pub(crate) fn is_too_wide(&self) -> bool {
        self.len >= MAX_RECORD_CELLS
    }

    /// A cell without its outer ASCII spaces.
    #[inline]
    pub(crate) fn cell(&self, column: usize) -> &[u8] {
        match self.untrimmed(column) {
            // After a space, as in `a, "b"`, quotes are not CSV's own and are still there.
            spaced @ [b' ', ..] => match spaced.trim_ascii() {
                [b'"', inner @ .., b'"'] => inner.trim_ascii(),
                trimmed => trimmed,
            },
            cell => cell.trim_ascii(),
        }
    }

    #[inline]
    fn untrimmed(&self, column: usize) -> &[u8] {
        &self.bytes[column.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[column]]
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len).map(|column| self.cell(column))
    }

    /// Moves to the next record that is not blank. Returns false at the end.
    pub(crate) fn advance(&mut self) -> Result<bool, Error> {
        while self.read()? {
            if self.cells().any(|cell| !cell.is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read(&mut self) -> Result<bool, Error> {
        let (first_line, mut written) = (self.parser.line(), 0);
        self.len = 0;
        loop {
            if self.position == self.text.block().len() {
                self.position = 0;
                if self.text.advance()? {
                    continue;
                }
                // The text ends with a line end, so only an open quote leaves a record unfinished.
                return if written == 0 && self.len == 0 { Ok(false) } else { Err(self.open_quote(written)) };
            }
            let input = &self.text.block()[self.position..];
            let (result, read, bytes, cells) =
                self.parser.read_record(input, &mut self.bytes[written..], &mut self.ends[self.len..]);
            self.position += read;
            written += bytes;
            self.len += cells;
            match result {
                ReadRecordResult::Record => break,
                _ if self.is_too_wide() => return Err(self.too_wide(written)),
                _ if written + self.len >= MAX_RECORD_BYTES => return Err(self.open_quote(written)),
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => {}
            }
        }
        self.line = self.parser.line() - 1;
        if self.line > first_line {
            self.line -= line_ends(&self.bytes[..written]);
            self.check_swallowed_rows()?;
        }
        Ok(true)
    }

    /// Two stray quotes on different lines make valid CSV in which the rows between them are text.
    fn check_swallowed_rows(&self) -> Result<(), Error> {
        let delimiters = |text: &[u8]| memchr::memchr_iter(self.delimiter, text).count();
        let holds_rows = |cell: &[u8]| {
            self.len > 2 && line_ends(cell) > 0 && delimiters(cell) as u64 == line_ends(cell) * (self.len as u64 - 1)
        };
        match (0..self.len).map(|column| self.untrimmed(column)).position(holds_rows) {
            Some(column) => Err(Error::new("a quote opens here, and takes in the rows that follow", QUOTE_FIX)
                .at(format_args!("{}, line {}, column {}", self.source.name(), self.line, column + 1))),
            None => Ok(()),
        }
    }

    fn too_wide(&self, written: usize) -> Error {
        let line = self.parser.line() - line_ends(&self.bytes[..written]);
        let cause = format!("the row is past the limit of {} cells", thousands(MAX_RECORD_CELLS as u64));
        Error::new(cause, "check that the file is CSV, and that each row has a line of its own")
            .at(format_args!("{}, line {line}", self.source.name()))
    }

    fn open_quote(&self, written: usize) -> Error {
        let line = self.parser.line() - line_ends(&self.bytes[..written]);
        let place = format_args!("{}, line {line}, column {}", self.source.name(), self.len + 1);
        Error::new("a quote is never closed, or the row does not end within 64 MiB", QUOTE_FIX).at(place)
    }
}

fn line_ends(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

//! A CSV file's delimiter and header, and rows that fit the header.

use std::cmp::Reverse;

use foldhash::HashSet;
use veilsum_common::Error;
use veilsum_common::text::counted;

use super::decode;
use super::header::{self, Candidate};
use crate::Source;
use crate::records::Records;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// The rows above the header are kept, so the search for it also ends after this many cells, or bytes.
const HEADER_SEARCH_CELLS: usize = 1 << 22;
const HEADER_SEARCH_BYTES: u64 = 1 << 26;

#[derive(Clone, Copy)]
enum LastRow {
    /// It had no more cells than the header.
    Fitting,
    /// It is on this line, had more, and may hold a number that a comma split.
    Suspect(u64),
}

pub(super) struct Csv {
    pub(super) records: Records,
    pub(super) header: Vec<String>,
    pub(super) header_line: u64,
    /// The rows above the header, with their lines.
    pub(super) titles: Vec<(u64, Vec<String>)>,
    pub(super) repeated_headers: u64,
    last_row: Option<LastRow>,
}

impl Csv {
    /// Opens a file at its header, under the delimiter that gives the best one.
    pub(super) fn open(source: &Source, expected: &HashSet<String>) -> Result<Csv, Error> {
        let (mut best, mut failure): (Option<(header::Score, u8)>, _) = (None, None);
        for delimiter in DELIMITERS {
            let mut records = Records::open(source, delimiter)?;
            let (mut rows, mut cells) = (Vec::new(), 0);
            while rows.len() < header::SEARCH_ROWS
                && cells < HEADER_SEARCH_CELLS
                && records.consumed() < HEADER_SEARCH_BYTES
            {
                match records.advance() {
                    Ok(true) => rows.push(Candidate::of(records.cells().map(decode), expected)),
                    Err(problem) if records.is_too_wide() => return Err(problem),
                    // Under the wrong delimiter, good quoting can look broken.
                    ended => {
                        failure = failure.or(ended.err());
                        break;
                    }
                }
                cells += records.len();
            }
            let score = header::best(&rows);
            if score > best.map(|(best, _)| best) {
                best = score.zip(Some(delimiter));
            }
        }
        let empty = || Error::new("the file is empty", "give a CSV file with a header row").at(source.name());
        let ((_, _, Reverse(titles)), delimiter) = best.ok_or_else(|| failure.unwrap_or_else(empty))?;
        Csv::open_at(source, delimiter, titles)
    }

    fn open_at(source: &Source, delimiter: u8, titles: usize) -> Result<Csv, Error> {
        let mut records = Records::open(source, delimiter)?;
        let mut rows = Vec::new();
        while rows.len() <= titles && records.advance()? {
            rows.push((records.line(), records.cells().map(decode).collect()));
        }
        let (header_line, header) = rows.pop().unwrap_or_default();
        Ok(Csv { records, header, header_line, titles: rows, repeated_headers: 0, last_row: None })
    }

    pub(super) fn rewound(&self) -> Result<Csv, Error> {
        Csv::open_at(self.records.source(), self.records.delimiter(), self.titles.len())
    }

    /// Moves to the next row. Returns false at the end.
    #[inline]
    pub(super) fn advance(&mut self) -> Result<bool, Error> {
        while self.records.advance()? {
            if self.records.len() != self.header.len() {
                self.check_width()?;
            }
            self.check_split_number()?;
            if !self.is_header_again() {
                return Ok(true);
            }
            self.repeated_headers += 1;
        }
        Ok(false)
    }

    /// Files that were joined end to end repeat their header.
    #[inline]
    fn is_header_again(&self) -> bool {
        let mut cells = self.records.cells().zip(&self.header);
        cells.all(|(cell, header)| cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell) == header.as_bytes())
    }

    /// Cells that are too many or too few have slipped sideways, unless the difference is blank.
    #[cold]
    fn check_width(&self) -> Result<(), Error> {
        let (cells, columns) = (self.records.len(), self.header.len());
        if self.records.cells().skip(columns).all(<[u8]>::is_empty)
            && self.header.iter().skip(cells).all(String::is_empty)
        {
            return Ok(());
        }
        let cause = format!("the row has {}, but the header has {columns}", counted(cells as u64, "cell"));
        let fix = match cells > columns {
            true => "put any cell that holds the delimiter, such as a number with a comma, in double quotes",
            false => "give the row a cell for each column, or remove it if it is a note or was cut short",
        };
        Err(Error::new(cause, fix).at(format_args!(
            "{}, line {}, column {}",
            self.records.source().name(),
            self.records.line(),
            cells.min(columns) + 1
        )))
    }

    /// In `1,234.5,` an empty last cell hides that the number was split. It shows as a row that is
    /// longer than the one before, or as digits under a blank last header.
    #[inline]
    fn check_split_number(&mut self) -> Result<(), Error> {
        let is_split_at = |column: usize| {
            let (whole, rest) = (self.bytes(column - 1), self.bytes(column));
            let whole = whole.strip_prefix(b"-").unwrap_or(whole);
            let is_digits = |cell: &[u8]| {
                cell.first().is_some_and(u8::is_ascii_digit)
                    && cell.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.')
            };
            self.records.delimiter() == b',' && is_digits(whole) && !whole.contains(&b'.') && is_digits(rest)
        };
        let (columns, is_wider) = (self.header.len(), self.records.len() > self.header.len());
        let is_suspect = is_wider && (1..columns).any(is_split_at);
        let line = match self.last_row {
            Some(LastRow::Fitting) if is_suspect => Some(self.records.line()),
            Some(LastRow::Suspect(line)) if !is_wider => Some(line),
            _ if columns > 1 && self.header[columns - 1].is_empty() && is_split_at(columns - 1) => {
                Some(self.records.line())
            }
            _ => None,
        };
        if let Some(line) = line {
            let fix = "put a number that holds a comma in double quotes, or remove the spare cell";
            return Err(Error::new("the row has more cells than there are headers", fix)
                .at(format_args!("{}, line {line}", self.records.source().name())));
        }
        self.last_row = if is_suspect {
            Some(LastRow::Suspect(self.records.line()))
        } else {
            (!is_wider).then_some(LastRow::Fitting)
        };
        Ok(())
    }

    /// A cell of the current row, undecoded.
    #[inline]
    pub(super) fn bytes(&self, column: usize) -> &[u8] {
        if column < self.records.len() { self.records.cell(column) } else { &[] }
    }
}

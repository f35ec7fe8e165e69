//! A file of either format as a table: its header, and its rows one by one.

mod csv;

use std::cell::{Cell, OnceCell};
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use veilsum_common::Error;
use veilsum_common::text::{counted, fold, quote, quote_list, tidy};

use crate::limits;
use crate::parquet::Rows;
use crate::source::{Source, windows_1252};
use csv::Csv;

enum Table {
    Csv(Box<Csv>),
    Parquet(Box<Rows>),
}

/// A CSV or Parquet table, read row by row.
pub struct Sheet {
    table: Table,
    /// Whether the cells beyond ASCII have so far been UTF-8.
    is_utf8: Cell<Option<bool>>,
    /// The hash of each folded header, with its column, sorted. There may be millions.
    hashes: OnceCell<Vec<(u64, usize)>>,
}

impl std::fmt::Debug for Sheet {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Sheet {
    /// A CSV file's header is the row that has the most of the `expected` ones.
    pub fn open(source: &Source, expected: &[&str]) -> Result<Sheet, Error> {
        Ok(Sheet::of(match source.is_parquet()? {
            true => Table::Parquet(Box::new(Rows::open(source)?)),
            false => Table::Csv(Box::new(Csv::open(source, expected)?)),
        }))
    }

    fn of(table: Table) -> Sheet {
        Sheet { table, is_utf8: Cell::new(None), hashes: OnceCell::new() }
    }

    /// The same table again, before its first row.
    pub fn rewound(&self) -> Result<Sheet, Error> {
        match &self.table {
            Table::Csv(csv) => Ok(Sheet::of(Table::Csv(Box::new(csv.rewound()?)))),
            Table::Parquet(rows) => Ok(Sheet::of(Table::Parquet(Box::new(rows.rewound()?)))),
        }
    }

    fn csv(&self) -> Option<&Csv> {
        if let Table::Csv(csv) = &self.table { Some(csv) } else { None }
    }

    /// The file's name, for messages.
    pub fn name(&self) -> &str {
        match &self.table {
            Table::Csv(csv) => csv.records.source().name(),
            Table::Parquet(rows) => rows.source().name(),
        }
    }

    /// What separates the cells of a CSV file.
    pub fn delimiter(&self) -> u8 {
        self.csv().map_or(b',', |csv| csv.records.delimiter())
    }

    /// The columns' names.
    pub fn header(&self) -> &[String] {
        match &self.table {
            Table::Csv(csv) => &csv.header,
            Table::Parquet(rows) => rows.header(),
        }
    }

    /// The rows above the header, with their lines.
    pub fn titles(&self) -> &[(u64, Vec<String>)] {
        self.csv().map_or(&[], |csv| &csv.titles)
    }

    /// How many rows so far were skipped because they repeat the header.
    pub fn repeated_headers(&self) -> u64 {
        self.csv().map_or(0, |csv| csv.repeated_headers)
    }

    /// How many of the file's bytes have been read.
    pub fn consumed(&self) -> u64 {
        match &self.table {
            Table::Csv(csv) => csv.records.consumed(),
            Table::Parquet(rows) => rows.consumed(),
        }
    }

    /// The current row's line, or in Parquet its number; before the first row, the header's.
    pub fn line(&self) -> u64 {
        match &self.table {
            Table::Csv(csv) => csv.records.line(),
            Table::Parquet(rows) => rows.number(),
        }
    }

    /// What messages call that.
    pub fn unit(&self) -> &'static str {
        if self.csv().is_some() { "line" } else { "row" }
    }

    /// Whether the file itself says that a column holds numbers.
    #[inline]
    pub fn is_numeric(&self, column: usize) -> bool {
        matches!(&self.table, Table::Parquet(rows) if rows.is_numeric(column))
    }

    /// Whether the file declares that a column holds dates or timestamps.
    pub fn is_temporal(&self, column: usize) -> bool {
        matches!(&self.table, Table::Parquet(rows) if rows.is_temporal(column))
    }

    /// Whether a cell of the current row is a typed number that may have lost digits.
    pub fn is_lossy(&self, column: usize) -> bool {
        matches!(&self.table, Table::Parquet(rows) if rows.is_lossy(column))
    }

    /// Says, before the first row, that no other columns will be read.
    pub fn keep_only(&mut self, columns: impl IntoIterator<Item = usize>) {
        if let Table::Parquet(rows) = &mut self.table {
            rows.keep_only(columns);
        }
    }

    /// Says, before the first row, that cells will not be kept, so the file may expand further.
    pub fn allow_streaming(&mut self) {
        if let Table::Parquet(rows) = &mut self.table {
            rows.cell_limit = &limits::CELLS;
        }
    }

    /// Moves to the next row. Returns false at the end.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Error> {
        match &mut self.table {
            Table::Csv(csv) => csv.advance(),
            Table::Parquet(rows) => rows.advance(),
        }
    }

    /// A cell of the current row, undecoded.
    #[inline]
    pub fn bytes(&self, column: usize) -> &[u8] {
        match &self.table {
            Table::Csv(csv) => csv.bytes(column),
            Table::Parquet(rows) => rows.cell(column),
        }
    }

    /// The first column under `header`, and any second.
    pub fn columns_under(&self, header: &str) -> Option<(usize, Option<usize>)> {
        let (hasher, wanted) = (FixedState::default(), fold(header));
        let hashes = self.hashes.get_or_init(|| {
            let mut hashes: Vec<(u64, usize)> =
                self.header().iter().map(|header| hasher.hash_one(fold(header))).zip(0..).collect();
            hashes.sort_unstable();
            hashes
        });
        let hash = hasher.hash_one(&wanted);
        let alike =
            hashes[hashes.partition_point(|&(other, _)| other < hash)..].iter().take_while(|(other, _)| *other == hash);
        let mut columns = alike.map(|&(_, column)| column).filter(|&column| fold(&self.header()[column]) == wanted);
        Some((columns.next()?, columns.next()))
    }

    /// The column under `header`, if there is one.
    pub fn find(&self, header: &str) -> Result<Option<usize>, Error> {
        match self.columns_under(header) {
            Some((first, Some(second))) => {
                let cause = format!("columns {} and {} are both headed {}", first + 1, second + 1, quote(header));
                Err(self.at_header(Error::new(cause, "rename or remove one of them")))
            }
            Some((column, _)) if matches!(&self.table, Table::Parquet(rows) if !rows.is_readable(column)) => {
                let cause = format!("the column {} is nested, or of a type that is not read", quote(header));
                Err(self.at_header(Error::new(cause, "cast it to text, numbers, dates or timestamps")))
            }
            found => Ok(found.map(|(column, _)| column)),
        }
    }

    /// The column under `header`, which the task names with `key`.
    pub fn require(&self, header: &str, key: &str) -> Result<usize, Error> {
        self.find(header)?.ok_or_else(|| {
            let cause = format!("there is no column {}; the headers are {}", quote(header), quote_list(self.header()));
            self.at_header(Error::new(cause, format!("name the right header with {key}")))
        })
    }

    /// Puts the file and the header's line before an error's cause.
    pub fn at_header(&self, problem: Error) -> Error {
        match self.csv() {
            Some(csv) => problem.at(format_args!("{}, line {}", self.name(), csv.header_line)),
            None => problem.at(self.name()),
        }
    }

    /// Says that a problem is in `column` of the current row.
    pub fn at(&self, column: usize, problem: Error) -> Error {
        problem.at(self.place(column))
    }

    /// Where `column` of the current row is, for a message.
    /// Where a cell is, for a message. `unit` is the word for a line.
    pub fn place(&self, column: usize) -> String {
        place(self.name(), self.unit(), self.line(), &self.header()[column])
    }

    /// A cell of the current row, without outer spaces.
    pub fn text(&self, column: usize) -> Result<String, Error> {
        let bytes = self.bytes(column);
        let text = decode(bytes);
        if !bytes.is_ascii() {
            let is_utf8 = str::from_utf8(bytes).is_ok();
            if self.is_utf8.replace(Some(is_utf8)) == Some(!is_utf8) || text.contains(char::REPLACEMENT_CHARACTER) {
                let cause = format!("{} is damaged, or not in the encoding of the cells before it", quote(&text));
                return Err(self.at(column, Error::new(cause, "correct it, and save the file as UTF-8")));
            }
        }
        Ok(text)
    }

    /// What was skipped so far, blank rows aside.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let skipped = [
            (self.titles().len() as u64, "row", " above the header"),
            (self.repeated_headers(), "repeated header", ""),
        ];
        let skipped = skipped.into_iter().filter(|(count, ..)| *count > 0);
        skipped.map(|(count, noun, rest)| format!("{}: skipped {}{rest}", self.name(), counted(count, noun)))
    }
}

/// Where a cell is, for a message. `unit` is the word for a line.
pub fn place(file: &str, unit: &str, line: u64, header: &str) -> String {
    format!("{file}, {unit} {line}, column {}", quote(header))
}

/// Windows-1252 text beyond ASCII is almost never valid UTF-8, so validity tells them apart.
fn decode(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| tidy(&windows_1252(bytes)), tidy)
}

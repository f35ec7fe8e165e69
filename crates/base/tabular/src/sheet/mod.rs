//! A file of any format as a table: its header, and its rows one by one.

mod csv;
mod header;
mod json_lines;
mod object;
mod typed;
mod workbook;

use std::cell::OnceCell;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use veilsum_common::Error;
use veilsum_common::text::{counted, fold, quote, quote_list, tidy};

use crate::limits;
use crate::parquet::Rows;
use crate::source::{ENCODING_FIX, Format, Source};
use csv::Csv;
use json_lines::JsonLines;
use object::Object;
pub use object::{ObjectRules, text_lines};
use typed::{Heading, Kind, TypedRows};
use workbook::Workbook;

enum Table {
    Csv(Box<Csv>),
    Parquet(Box<Rows>),
    Typed(Box<dyn TypedRows>),
}

/// A table, read row by row.
pub struct Sheet {
    table: Table,
    /// The hash of each folded header, with its column, sorted. There may be millions.
    hashes: OnceCell<Vec<(u64, usize)>>,
}

impl std::fmt::Debug for Sheet {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Sheet {
    /// In CSV or a workbook, the header is the row that has the most of the `expected` ones.
    pub fn open(source: &Source, expected: &[&str]) -> Result<Sheet, Error> {
        if let Some((bytes, rules)) = source.object() {
            return Ok(Sheet::of(Table::Typed(Box::new(Object::open(source, bytes, rules)?))));
        }
        let expected = expected.iter().map(|header| fold(header)).collect();
        Ok(Sheet::of(match source.format()? {
            Format::Csv => Table::Csv(Box::new(Csv::open(source, &expected)?)),
            Format::Parquet => Table::Parquet(Box::new(Rows::open(source)?)),
            Format::JsonLines => Table::Typed(Box::new(JsonLines::open(source)?)),
            Format::Workbook => Table::Typed(Box::new(Workbook::open(source, &expected)?)),
        }))
    }

    fn of(table: Table) -> Sheet {
        Sheet { table, hashes: OnceCell::new() }
    }

    /// The same table again, before its first row.
    pub fn rewound(&self) -> Result<Sheet, Error> {
        match &self.table {
            Table::Csv(csv) => Ok(Sheet::of(Table::Csv(Box::new(csv.rewound()?)))),
            Table::Parquet(rows) => Ok(Sheet::of(Table::Parquet(Box::new(rows.rewound()?)))),
            Table::Typed(rows) => Ok(Sheet::of(Table::Typed(rows.rewound()?))),
        }
    }

    fn csv(&self) -> Option<&Csv> {
        if let Table::Csv(csv) = &self.table { Some(csv) } else { None }
    }

    fn heading(&self) -> Option<&Heading> {
        if let Table::Typed(rows) = &self.table { Some(rows.heading()) } else { None }
    }

    /// The type of a cell of the current row, where cells have their own.
    #[inline]
    fn kind(&self, column: usize) -> Kind {
        if let Table::Typed(rows) = &self.table { rows.cell(column).kind } else { Kind::Text }
    }

    /// In JSON Lines, the current line and where a cell is in it.
    pub(crate) fn spelling(&self, column: usize) -> Option<(&str, Range<usize>)> {
        if let Table::Typed(rows) = &self.table { rows.spelling(column) } else { None }
    }

    fn source(&self) -> &Source {
        match &self.table {
            Table::Csv(csv) => csv.records.source(),
            Table::Parquet(rows) => rows.source(),
            Table::Typed(rows) => &rows.heading().source,
        }
    }

    /// The file's name, for messages.
    pub fn name(&self) -> &str {
        self.source().name()
    }

    /// Whether it is [one JSON object](Source::from_object).
    pub(crate) fn is_object(&self) -> bool {
        self.source().object().is_some()
    }

    /// Whether messages must [leave out its cells](Source::concealed).
    #[doc(hidden)]
    pub fn is_concealed(&self) -> bool {
        self.source().is_concealed
    }

    /// What a message calls a cell that has this `text`.
    #[doc(hidden)]
    pub fn quote(&self, text: &str) -> String {
        if self.is_concealed() { "the value".to_owned() } else { quote(text) }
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
            Table::Typed(rows) => &rows.heading().header,
        }
    }

    /// The rows above the header, with their lines.
    pub fn titles(&self) -> &[(u64, Vec<String>)] {
        self.csv().map(|csv| &csv.titles).or(self.heading().map(|heading| &heading.titles)).map_or(&[], Vec::as_slice)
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
            Table::Typed(rows) => rows.consumed(),
        }
    }

    /// The current row's line, or in Parquet and workbooks its number; before the first row, the header's.
    pub fn line(&self) -> u64 {
        match &self.table {
            Table::Csv(csv) => csv.records.line(),
            Table::Parquet(rows) => rows.number(),
            Table::Typed(rows) => rows.line(),
        }
    }

    /// What messages call that.
    pub fn unit(&self) -> &'static str {
        match &self.table {
            Table::Csv(_) => "line",
            Table::Parquet(_) => "row",
            Table::Typed(rows) => rows.unit(),
        }
    }

    /// Whether the file itself says that a cell of the current row is a number.
    #[inline]
    pub fn is_numeric(&self, column: usize) -> bool {
        matches!(&self.table, Table::Parquet(rows) if rows.is_numeric(column))
            || matches!(self.kind(column), Kind::Number | Kind::LongNumber)
    }

    /// Whether the file says that it is a date or a timestamp.
    pub fn is_temporal(&self, column: usize) -> bool {
        matches!(&self.table, Table::Parquet(rows) if rows.is_temporal(column)) || self.kind(column) == Kind::Time
    }

    /// Whether a cell of the current row is a typed number that may have lost digits.
    pub fn is_lossy(&self, column: usize) -> bool {
        matches!(&self.table, Table::Parquet(rows) if rows.is_lossy(column)) || self.kind(column) == Kind::LongNumber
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
            Table::Typed(rows) => rows.advance(),
        }
    }

    /// A cell of the current row, undecoded.
    #[inline]
    pub fn bytes(&self, column: usize) -> &[u8] {
        match &self.table {
            Table::Csv(csv) => csv.bytes(column),
            Table::Parquet(rows) => rows.cell(column),
            Table::Typed(rows) => rows.cell(column).text.as_bytes(),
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
            Some((column, _)) if !self.is_readable(column) => {
                let cause = format!(
                    "the column {} is nested, of mixed types, or of a type or size that is not read",
                    quote(header)
                );
                Err(self.at_header(Error::new(cause, "cast it to text, numbers, dates or timestamps")))
            }
            found => Ok(found.map(|(column, _)| column)),
        }
    }

    /// Whether a column's cells have a type that is read.
    pub fn is_readable(&self, column: usize) -> bool {
        !matches!(&self.table, Table::Parquet(rows) if !rows.is_readable(column))
    }

    /// Whether a cell of the current row has no one value, as a list has not.
    pub fn is_unreadable(&self, column: usize) -> bool {
        self.kind(column) == Kind::Unreadable
    }

    /// Refuses a header that does not decode. UTF-16 that is taken for UTF-8 shows by its zeros.
    pub fn check_header(&self) -> Result<(), Error> {
        let garbled = self.header().iter().find(|header| header.contains([char::REPLACEMENT_CHARACTER, '\0']));
        garbled.map_or(Ok(()), |header| Err(self.at_header(undecoded(&self.quote(header)))))
    }

    /// The column under `header`, which the task names with `key`.
    pub fn require(&self, header: &str, key: &str) -> Result<usize, Error> {
        self.find(header)?.ok_or_else(|| {
            if let Err(problem) = self.check_header() {
                return problem;
            }
            let mut cause = format!("there is no column {}", quote(header));
            // A file that lacks its header has a row of cells in that place.
            if self.is_object() || !self.is_concealed() {
                cause += &format!("; the headers are {}", quote_list(self.header()));
            }
            self.at_header(Error::new(cause, format!("name the right header with {key}")))
        })
    }

    /// Puts the file and the header's line before an error's cause.
    pub fn at_header(&self, problem: Error) -> Error {
        match self.csv().map(|csv| csv.header_line).or(self.heading().map(|heading| heading.line)) {
            Some(line) => problem.at(format_args!("{}, {} {line}", self.name(), self.unit())),
            None => problem.at(self.name()),
        }
    }

    /// Says that a problem is in `column` of the current row.
    pub fn at(&self, column: usize, problem: Error) -> Error {
        problem.at(self.place(column))
    }

    /// Where `column` of the current row is, for a message.
    pub fn place(&self, column: usize) -> String {
        place(self.name(), self.unit(), self.line(), &self.header()[column])
    }

    /// A cell of the current row, without outer spaces.
    pub fn text(&self, column: usize) -> Result<String, Error> {
        let text = decode(self.bytes(column));
        if self.is_unreadable(column) {
            return Err(self.at(column, Error::new(text, "give the cell one plain value")));
        }
        if text.contains(char::REPLACEMENT_CHARACTER) {
            Err(self.at(column, undecoded(&self.quote(&text))))
        } else {
            Ok(text)
        }
    }

    /// What was skipped so far, blank rows aside.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let skipped = [
            (self.titles().len() as u64, "row", " above the header"),
            (self.repeated_headers(), "repeated header", ""),
        ];
        let skipped = skipped.into_iter().filter(|(count, ..)| *count > 0);
        let skipped =
            skipped.map(|(count, noun, rest)| format!("{}: skipped {}{rest}", self.name(), counted(count, noun)));
        skipped.chain(self.note_on_sheets())
    }

    /// Which of a workbook's sheets is read, if it has several.
    pub(crate) fn note_on_sheets(&self) -> Option<String> {
        self.heading()?.note.clone()
    }
}

/// Where a cell is, for a message. `unit` is the word for a line.
pub fn place(file: &str, unit: &str, line: u64, header: &str) -> String {
    format!("{file}, {unit} {line}, column {}", quote(header))
}

fn decode(bytes: &[u8]) -> String {
    tidy(&String::from_utf8_lossy(bytes))
}

fn undecoded(what: &str) -> Error {
    Error::new(format!("{what} is damaged, or in another encoding"), ENCODING_FIX)
}

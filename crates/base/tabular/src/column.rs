//! One column of a file, whose values are to be replaced.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, Write};

use veilsum_common::Error;
use veilsum_common::text::{counted, fold, quote};
use veilsum_common::{Progress, Stage};

use crate::guard::unless_it_panics;
use crate::sheet::Sheet;
use crate::source::{Format, unreadable};
use crate::splice::{Fault, Splicer};
use crate::{Source, evidence_with_unit, is_missing, parquet};

/// The distinct values in a column. They are read as stream ids are: without outer spaces, and with accents composed.
pub struct Column {
    source: Source,
    format: Format,
    sheet: Sheet,
    place: usize,
    /// Each value's number, in the order in which they first come.
    numbers: HashMap<String, usize>,
    cells: u64,
    empty_cells: u64,
    /// The first row that spans lines.
    long_row: Option<u64>,
}

impl std::fmt::Debug for Column {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Column").field(&self.source).field(&self.place).finish()
    }
}

impl Column {
    /// Reads and checks the whole file. An error says that the header is named with `option`.
    pub fn read(source: &Source, header: &str, option: &str, progress: &dyn Progress) -> Result<Column, Error> {
        let (format, mut sheet) = (source.format()?, Sheet::open(source, &[header])?);
        let place = sheet.require(header, option)?;
        sheet.allow_streaming();
        // Rows above the header are copied as they are, so they must not be rows of the table.
        let is_header = |row: &[String]| row.iter().any(|cell| fold(cell) == fold(header));
        if let Some((line, _)) = sheet.titles().iter().find(|(_, row)| is_header(row)) {
            let cause = format!("line {line} could be the header too, as it also has {}", quote(header));
            return Err(sheet.at_header(Error::new(cause, "give every column a header, and remove any title")));
        }
        let mut column = Column {
            source: source.clone(),
            format,
            sheet,
            place,
            numbers: HashMap::new(),
            cells: 0,
            empty_cells: 0,
            long_row: None,
        };
        while column.sheet.advance()? {
            let (value, next) = (column.sheet.text(place)?, column.numbers.len());
            column.check_row()?;
            if value.is_empty() {
                column.empty_cells += 1;
                continue;
            }
            column.cells += 1;
            column.numbers.entry(value).or_insert(next);
            if column.cells.is_multiple_of(1 << 14) {
                progress.report(Stage::Reading, column.sheet.consumed(), source.size());
            }
        }
        Ok(column)
    }

    /// Looks for what would leave ids in other columns.
    fn check_row(&mut self) -> Result<(), Error> {
        let (sheet, header) = (&self.sheet, self.sheet.header());
        if sheet.is_lossy(self.place) {
            let cause = "the id is a number that may have lost digits";
            return Err(sheet.at(self.place, Error::new(cause, "read the ids as text from their source")));
        }
        if matches!(self.format, Format::Parquet | Format::JsonLines) {
            return Ok(());
        }
        let cells = || (0..header.len()).map(|column| sheet.bytes(column));
        if self.format == Format::Csv && cells().any(|cell| cell.contains(&b'\n')) {
            self.long_row.get_or_insert(sheet.line());
        }
        let is_in_row = |name: &String| cells().any(|cell| cell.eq_ignore_ascii_case(name.as_bytes()));
        if header.iter().all(is_in_row) && !sheet.bytes(self.place).eq_ignore_ascii_case(header[self.place].as_bytes())
        {
            let fix = "give all parts of the file one order of columns, or keep them apart";
            return Err(sheet.at(self.place, Error::new("the header comes again, in another order", fix)));
        }
        Ok(())
    }

    /// Where values of the column could be left as they are, outside it.
    pub fn warnings(&self) -> Vec<String> {
        let titles = self.sheet.titles().first().map(|(line, _)| (*line, "comes before the header"));
        let places = titles.into_iter().chain(self.long_row.map(|line| (line, "has a quoted cell of several lines")));
        places
            .map(|(line, what)| format!("{}, line {line} {what}; check that no id is left there", self.source.name()))
            .collect()
    }

    /// The column's values, in the order in which they first come. An empty cell has none.
    pub fn values(&self) -> Vec<&str> {
        let mut values = vec![""; self.numbers.len()];
        for (value, &number) in &self.numbers {
            values[number] = value;
        }
        values
    }

    /// The cells that have a value.
    pub fn cells(&self) -> u64 {
        self.cells
    }

    /// What is left as it is, blank rows aside.
    pub fn notes(&self) -> Vec<String> {
        let left = [
            (self.sheet.titles().len() as u64, "row", " above the header"),
            (self.sheet.repeated_headers(), "repeated header", ""),
            (self.empty_cells, "empty cell", ""),
        ];
        let note =
            |(count, noun, rest)| format!("{}: left {}{rest} unchanged", self.source.name(), counted(count, noun));
        left.into_iter().filter(|(count, ..)| *count > 0).map(note).chain(self.sheet.note_on_sheets()).collect()
    }

    /// Whether [`Column::replace`] writes it as CSV, which it does for a workbook.
    pub fn becomes_csv(&self) -> bool {
        self.format == Format::Workbook
    }

    /// Writes the file, unpacked, with each of [`Column::values`] replaced and every other cell as it was. A replacement is
    /// ASCII letters and digits. The inner error is that of `out`.
    pub fn replace(
        &self,
        replacements: &[impl Display],
        out: &mut (dyn Write + Send),
        progress: &dyn Progress,
    ) -> Result<io::Result<()>, Error> {
        let mut rows = Replaced { column: self, sheet: self.sheet.rewound()?, replacements, cells: 0, progress };
        let written = match self.format {
            Format::Csv => rows.splice(out),
            Format::JsonLines => rows.write_objects(out),
            Format::Workbook => rows.write_csv(out),
            Format::Parquet => rows.write_parquet(out),
        };
        match written {
            Ok(()) if rows.cells != self.cells => Err(self.changed()),
            Ok(()) => Ok(Ok(())),
            Err(Fault::Input(problem)) => Err(problem),
            Err(Fault::Read(error)) => Err(unreadable(self.source.name(), &error)),
            Err(Fault::Write(error)) => Ok(Err(error)),
        }
    }

    fn changed(&self) -> Error {
        Error::new("the file changed meanwhile", "run the command again").at(self.source.name())
    }
}

/// A second pass over a column's rows.
struct Replaced<'a, T> {
    column: &'a Column,
    sheet: Sheet,
    replacements: &'a [T],
    cells: u64,
    progress: &'a dyn Progress,
}

impl<T: Display> Replaced<'_, T> {
    /// Moves to the next row, if there is one, and gives its replacement unless its cell is empty.
    fn advance(&mut self) -> Result<Option<Option<String>>, Fault> {
        if !self.sheet.advance().map_err(Fault::Input)? {
            return Ok(None);
        }
        let value = self.sheet.text(self.column.place).map_err(Fault::Input)?;
        if value.is_empty() {
            return Ok(Some(None));
        }
        self.cells += 1;
        if self.cells.is_multiple_of(1 << 14) {
            self.progress.report(Stage::Writing, self.sheet.consumed(), self.column.source.size());
        }
        let replacement = self.column.numbers.get(&value).and_then(|&number| self.replacements.get(number));
        Ok(Some(Some(replacement.ok_or_else(|| Fault::Input(self.column.changed()))?.to_string())))
    }

    fn splice(&mut self, out: &mut dyn Write) -> Result<(), Fault> {
        let mut splicer = Splicer::new(self.column.source.raw().map_err(Fault::Input)?, out)?;
        while let Some(text) = self.advance()? {
            text.map_or(Ok(()), |text| {
                splicer.replace(self.sheet.line(), self.column.place, self.sheet.delimiter(), &text)
            })?;
        }
        splicer.finish()
    }

    fn write_objects(&mut self, out: &mut dyn Write) -> Result<(), Fault> {
        while let Some(text) = self.advance()? {
            let (line, cell) = self.sheet.spelling(self.column.place).unwrap_or_default();
            match text {
                Some(text) => write!(out, "{}\"{text}\"{}", &line[..cell.start], &line[cell.end..]),
                None => out.write_all(line.as_bytes()),
            }
            .map_err(Fault::Write)?;
        }
        Ok(())
    }

    fn write_csv(&mut self, out: &mut dyn Write) -> Result<(), Fault> {
        let mut writer = csv::Writer::from_writer(out);
        let mut write = |cells: &[String]| writer.write_record(cells).map_err(|error| Fault::Write(error.into()));
        for row in self.sheet.titles().iter().map(|(_, title)| &title[..]).chain([self.sheet.header()]) {
            write(&Vec::from_iter(row.iter().cloned().map(inert)))?;
        }
        while let Some(text) = self.advance()? {
            let cells = (0..self.sheet.header().len()).map(|column| self.sheet.text(column).map(inert));
            let mut cells = cells.collect::<Result<Vec<String>, Error>>().map_err(Fault::Input)?;
            cells[self.column.place] = text.unwrap_or_default();
            write(&cells)?;
        }
        writer.flush().map_err(Fault::Write)
    }

    fn write_parquet(&mut self, out: &mut (dyn Write + Send)) -> Result<(), Fault> {
        let (Column { source, place, .. }, mut fault) = (self.column, None);
        let mut cells = std::iter::from_fn(|| self.advance().map_err(|error| fault = Some(error)).ok()?);
        let written = unless_it_panics(|| parquet::replace(source, *place, &mut cells, out).map_err(io::Error::from));
        let written = written.unwrap_or_else(|| Err(io::Error::other("the Parquet file is damaged")));
        fault.map_or(written.map_err(Fault::Write), Err)
    }
}

/// Text that was no formula in a workbook must not become one when a spreadsheet opens the CSV.
fn inert(cell: String) -> String {
    let is_formula =
        cell.starts_with(['=', '+', '-', '@']) && !is_missing(cell.as_bytes()) && evidence_with_unit(&cell).is_none();
    if is_formula { format!("'{cell}") } else { cell }
}

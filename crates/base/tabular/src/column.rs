//! One column of a file, whose values are to be replaced.

use std::collections::HashMap;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use veilsum_common::Error;
use veilsum_common::text::{counted, fold, quote};
use veilsum_common::{Progress, Stage};

use crate::Source;
use crate::sheet::Sheet;
use crate::source::unreadable;
use crate::splice::{Fault, Splicer};

/// The distinct values in a column. They are read as stream ids are: without outer spaces, and with accents composed.
pub struct Column {
    source: Source,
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
        // Only text can be spliced.
        source.raw()?;
        let sheet = Sheet::open(source, &[header])?;
        let place = sheet.require(header, option)?;
        // Rows above the header are copied as they are, so they must not be rows of the table.
        let is_header = |row: &[String]| row.iter().any(|cell| fold(cell) == fold(header));
        if let Some((line, _)) = sheet.titles().iter().find(|(_, row)| is_header(row)) {
            let cause = format!("line {line} could be the header too, as it also has {}", quote(header));
            return Err(sheet.at_header(Error::new(cause, "give every column a header, and remove any title")));
        }
        let mut column = Column {
            source: source.clone(),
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
        let cells = || (0..header.len()).map(|column| sheet.bytes(column));
        if cells().any(|cell| cell.contains(&b'\n')) {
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
        left.into_iter().filter(|(count, ..)| *count > 0).map(note).collect()
    }

    /// Writes the file with each of [`Column::values`] replaced, and every other byte as it was. A replacement is
    /// ASCII letters and digits. The inner error is that of `out`.
    pub fn replace(
        &self,
        replacements: &[impl Display],
        out: &mut dyn Write,
        progress: &dyn Progress,
    ) -> Result<io::Result<()>, Error> {
        let settle = |fault: Fault| match fault {
            Fault::Read(error) => Err(unreadable(self.source.name(), &error)),
            Fault::Write(error) => Ok(Err(error)),
        };
        let changed = || Error::new("the file changed meanwhile", "run the command again").at(self.source.name());
        let mut splicer = match Splicer::new(self.source.raw()?, out) {
            Ok(splicer) => splicer,
            Err(fault) => return settle(fault),
        };
        let (mut sheet, mut text, mut cells) = (self.sheet.rewound()?, String::new(), 0);
        while sheet.advance()? {
            let value = sheet.text(self.place)?;
            if value.is_empty() {
                continue;
            }
            let replacement = self.numbers.get(&value).and_then(|&number| replacements.get(number));
            text.clear();
            write!(text, "{}", replacement.ok_or_else(changed)?).map_err(|_| changed())?;
            if let Err(fault) = splicer.replace(sheet.line(), self.place, sheet.delimiter(), &text) {
                return settle(fault);
            }
            cells += 1;
            if cells % (1 << 14) == 0 {
                progress.report(Stage::Writing, sheet.consumed(), self.source.size());
            }
        }
        if cells != self.cells {
            return Err(changed());
        }
        splicer.finish().map_or_else(settle, |()| Ok(Ok(())))
    }
}

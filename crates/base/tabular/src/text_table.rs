//! A table whose cells all stay text.

use std::borrow::Cow;

use veilsum_common::Error;
use veilsum_common::fixed_point::DecimalMark;
use veilsum_common::text::quote;

use crate::Source;
use crate::number::{self, Evidence};
use crate::numbers::{evidence_of, usual_mark};
use crate::sheet::{Sheet, place};

const NAME_THE_MARK: &str = "say which the file uses, with --decimal-mark . or --decimal-mark ,";

/// A table's cells, without their outer spaces.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TextTable {
    /// The columns' names.
    pub header: Vec<String>,
    /// A cell for each column. Blank rows are left out.
    pub rows: Vec<Vec<String>>,
    /// Where each of the required columns is.
    pub required: Vec<usize>,
    /// What was skipped.
    pub notes: Vec<String>,
    origin: Origin,
}

/// What the file says beyond its cells.
#[derive(Clone, Debug)]
struct Origin {
    name: String,
    unit: &'static str,
    /// Each row's line.
    lines: Vec<u64>,
    usual_mark: DecimalMark,
    is_comma_separated: bool,
    /// Whether each column is typed as numbers, which then have a decimal point.
    is_typed: Vec<bool>,
}

impl TextTable {
    /// Reads a file that has the `required` headers. An error says that they are named with `option`.
    pub fn read(source: &Source, required: &[&str], option: &str) -> Result<TextTable, Error> {
        let mut sheet = Sheet::open(source, required)?;
        sheet.check_header()?;
        let required = required.iter().map(|header| sheet.require(header, option)).collect::<Result<_, _>>()?;
        let (mut header, mut rows) = (sheet.header().to_vec(), Vec::<Vec<String>>::new());
        let (mut lines, mut is_typed) = (Vec::new(), vec![true; header.len()]);
        while sheet.advance()? {
            lines.push(sheet.line());
            for (column, is_typed) in is_typed.iter_mut().enumerate() {
                *is_typed &= sheet.is_numeric(column) || sheet.bytes(column).is_empty();
            }
            rows.push((0..header.len()).map(|column| sheet.text(column)).collect::<Result<_, _>>()?);
        }
        // Spreadsheets end every line with a delimiter for each empty column that was once touched.
        let is_used = |&column: &usize| !header[column].is_empty() || rows.iter().any(|row| !row[column].is_empty());
        let width = (0..header.len()).rfind(is_used).map_or(0, |last| last + 1);
        for row in rows.iter_mut().chain([&mut header]) {
            row.truncate(width);
        }
        let origin = Origin {
            name: sheet.name().into(),
            unit: sheet.unit(),
            lines,
            usual_mark: usual_mark(&sheet),
            is_comma_separated: sheet.delimiter() == b',',
            is_typed,
        };
        Ok(TextTable { header, rows, required, notes: sheet.notes().collect(), origin })
    }

    /// The rows, for code that takes a point in a required column of numbers for a decimal point. Where such a column
    /// has a number like `1.200` and the decimal mark is a comma, its cells are spelled plainly, as `1200`. The mark
    /// is `declared`, or else the one that the file shows. Where it shows none, the number is refused.
    pub fn plain_rows(&self, declared: Option<DecimalMark>) -> Result<Cow<'_, [Vec<String>]>, Error> {
        let mut rows = Cow::Borrowed(&self.rows[..]);
        for &column in &self.required {
            let evidence = self.evidence(column);
            let ambiguous = evidence.iter().position(|&cell| cell == Evidence::Either(DecimalMark::Point));
            let mark = match ambiguous {
                Some(row) if declared.is_none() => {
                    let fault = "may have decimals or thousands, and the other numbers in the file do not settle which";
                    Some(self.mark_of(column).ok_or_else(|| self.refuse(row, column, fault, NAME_THE_MARK))?)
                }
                _ => declared,
            };
            if mark == Some(DecimalMark::Comma) && evidence.iter().any(|&cell| cell != Evidence::None) {
                for (row, cells) in rows.to_mut().iter_mut().enumerate() {
                    cells[column] = self.without_decimal_comma(row, column)?;
                }
            }
        }
        Ok(rows)
    }

    /// That of each row's cell, if the column holds numbers as text and nothing else; otherwise none.
    fn evidence(&self, column: usize) -> Vec<Evidence> {
        let of_cell =
            |cell: &str| if number::is_missing(cell.as_bytes()) { Some(Evidence::None) } else { evidence_of(cell) };
        let cells = self.rows.iter().filter(|_| !self.origin.is_typed[column]);
        cells.map(|row| of_cell(&row[column])).collect::<Option<_>>().unwrap_or_default()
    }

    /// The one mark that the column's numbers show, or else the delimiter's if the other columns bear that out.
    fn mark_of(&self, column: usize) -> Option<DecimalMark> {
        let Origin { usual_mark, is_comma_separated, .. } = self.origin;
        let shows = |column: usize, mark: DecimalMark| self.evidence(column).contains(&Evidence::Shows(mark));
        let any_shows = |mark: DecimalMark| (0..self.header.len()).any(|other| shows(other, mark));
        match (shows(column, DecimalMark::Point), shows(column, DecimalMark::Comma)) {
            (true, false) => Some(DecimalMark::Point),
            (true, true) => None,
            // One slip of the keyboard must not multiply the rest of an ordinary file by a thousand.
            (false, true) => (!is_comma_separated).then_some(DecimalMark::Comma),
            (false, false) if is_comma_separated => Some(DecimalMark::Point),
            // Another column may hold rooms or versions, such as 2.14, so it cannot overrule the delimiter.
            (false, false) if any_shows(number::other(usual_mark)) => None,
            (false, false) => any_shows(usual_mark).then_some(usual_mark),
        }
    }

    fn without_decimal_comma(&self, row: usize, column: usize) -> Result<String, Error> {
        let cell = &self.rows[row][column];
        if number::is_missing(cell.as_bytes()) {
            return Ok(cell.clone());
        }
        let plain = number::to_plain(number::to_ascii(cell).as_bytes(), DecimalMark::Comma);
        let (fault, fix) = ("does not fit the decimal mark \",\"", "use one decimal mark in the whole file");
        plain.and_then(|plain| String::from_utf8(plain).ok()).ok_or_else(|| self.refuse(row, column, fault, fix))
    }

    fn refuse(&self, row: usize, column: usize, fault: &str, fix: &str) -> Error {
        let Origin { name, unit, lines, .. } = &self.origin;
        let problem = Error::new(format!("{} {fault}", quote(&self.rows[row][column])), fix);
        problem.at(place(name, unit, lines[row], &self.header[column]))
    }
}

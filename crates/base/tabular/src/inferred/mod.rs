//! A table that no task describes, so that each column's type must come from its cells.
//!
//! A first pass surveys the cells, and a second reads each column as the type that most of them have. A cell
//! that does not fit is then an error, and never a missing value.

mod exact;
mod survey;
mod times;

use veilsum_common::text::{counted, fold, quote, thousands};
use veilsum_common::time::{Instant, Wall};
use veilsum_common::{Error, Progress, Stage};

use crate::numbers::Advice;
use crate::source::ENCODING_FIX;
use crate::{Numbers, Sheet, Source, Unit, date, is_missing};
use survey::{Kind, Survey};
use times::Times;

const MAX_COLUMNS: usize = 4096;
const MAX_TEXT_BYTES: u64 = 256 << 20;

const CORRECT_IT: &str = "correct or empty that cell, or remove its row if that holds units, totals or a remark";

const ADVICE: Advice = Advice {
    not_a_number: CORRECT_IT,
    stray_comma: "use one decimal mark in the whole file",
    name_the_mark: "save the numbers with a decimal point and no thousands separator, in a file with commas between its cells",
};

/// A column's cells, of which `None` is a missing one.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Without outer spaces. Only an empty cell is missing, so `NA` can be a name.
    Text(Vec<Option<String>>),
    /// `true` and `false`, or `yes` and `no`.
    Booleans(Vec<Option<bool>>),
    /// In units of their last decimal, with how many decimals they have. With any, they have at most 18 digits.
    Numbers(Vec<Option<i64>>, u32),
    /// Numbers that need more digits than that.
    Floats(Vec<Option<f64>>),
    /// Their midnights.
    Dates(Vec<Option<Wall>>),
    /// Microseconds from midnight.
    TimesOfDay(Vec<Option<i64>>),
    /// Times without an offset.
    WallTimes(Vec<Option<Wall>>),
    /// Times with an offset.
    Instants(Vec<Option<Instant>>),
}

/// A whole table in memory, with a type for each column.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InferredTable {
    /// Each column's name and cells. No two names differ only in letter case.
    pub columns: Vec<(String, Values)>,
    /// What was skipped or assumed.
    pub notes: Vec<String>,
}

impl InferredTable {
    /// The most cells that a table may have.
    pub const MAX_CELLS: u64 = 10_000_000;

    /// Reads all of a file.
    pub fn read(source: &Source, progress: &dyn Progress) -> Result<InferredTable, Error> {
        read(source, progress).map_err(|problem| match problem.fix() {
            ENCODING_FIX => problem.with_fix("save it as UTF-8, or read it into a frame with its encoding named"),
            _ => problem,
        })
    }
}

fn read(source: &Source, progress: &dyn Progress) -> Result<InferredTable, Error> {
    let mut sheet = Sheet::open(source, &[])?;
    sheet.check_header()?;
    let surveys = survey(&mut sheet, source.size(), progress)?;
    survey::check_header(&sheet, &surveys)?;
    let mut notes: Vec<String> = sheet.notes().collect();
    notes.extend(surveys.iter().filter_map(|survey| survey.note(&sheet)));

    // Spreadsheets save a delimiter for each empty column that was once touched.
    let used = surveys.iter().filter(|survey| !survey.is_blank() || !sheet.header()[survey.column].is_empty());
    let mut columns: Vec<Reader> = used.map(|survey| Reader::new(survey.column, survey.kind())).collect();
    let names = names(&sheet, &columns)?;
    let numeric = columns.iter().filter(|reader| matches!(reader.cells, Cells::Numbers(..)));
    let mut numbers = Numbers::new(numeric.map(|reader| reader.column).collect(), None);
    numbers.advice = ADVICE;
    let mut times = Times::new(surveys.iter().filter(|survey| survey.kind() == Kind::Moments));

    let mut sheet = sheet.rewound()?;
    let (mut is_first, mut valueless_rows) = (true, 0);
    while sheet.advance()? {
        progress.report(Stage::Reading, source.size() + sheet.consumed(), 2 * source.size());
        if columns.iter().all(|reader| reader.lacks_value(&sheet)) {
            valueless_rows += 1;
            continue;
        }
        if std::mem::take(&mut is_first) {
            survey::check_first_row(&sheet, &surveys)?;
        }
        for reader in &mut columns {
            reader.read(&sheet, &mut numbers, &mut times)?;
        }
    }
    // The widest row is taken for the header, so one cell too many in the last row would make titles of all the others.
    if is_first && sheet.titles().iter().any(|(_, cells)| cells.len() > 1) {
        let fix = "give every row as many cells as the header, and quote any cell that holds the separator";
        return Err(sheet.at_header(Error::new("the last row has more cells than those above it", fix)));
    }
    if valueless_rows > 0 {
        notes.push(format!("{}: skipped {} with no value", sheet.name(), counted(valueless_rows, "row")));
    }
    notes.extend(numbers.note(&sheet).into_iter().chain(times.note(&sheet)));
    let values = columns.into_iter().map(|reader| reader.finish(&sheet, &mut notes));
    let columns = names.into_iter().zip(values.collect::<Result<Vec<Values>, Error>>()?).collect();
    Ok(InferredTable { columns, notes })
}

fn survey(sheet: &mut Sheet, size: u64, progress: &dyn Progress) -> Result<Vec<Survey>, Error> {
    let past_limit = |sheet: &Sheet, limit: u64, what: &str| {
        let cause = format!("the table is past the limit of {} {what}", thousands(limit));
        Error::new(cause, "keep only the rows and columns that the query needs").at(sheet.name())
    };
    if sheet.header().len() > MAX_COLUMNS {
        return Err(past_limit(sheet, MAX_COLUMNS as u64, "columns"));
    }
    let mut surveys: Vec<Survey> = sheet.header().iter().enumerate().map(Survey::new).collect();
    let (mut cells, mut bytes) = (0, 0);
    while sheet.advance()? {
        progress.report(Stage::Reading, sheet.consumed(), 2 * size);
        for survey in &mut surveys {
            let text = sheet.text(survey.column)?;
            (cells, bytes) = (cells + 1, bytes + text.len() as u64);
            survey.see(sheet, &text);
        }
        if cells > InferredTable::MAX_CELLS {
            return Err(past_limit(sheet, InferredTable::MAX_CELLS, "cells"));
        }
        if bytes > MAX_TEXT_BYTES {
            return Err(past_limit(sheet, MAX_TEXT_BYTES, "bytes of text"));
        }
    }
    Ok(surveys)
}

/// A column without a header, such as a frame's row numbers, is called `column1` if it is the first.
fn names(sheet: &Sheet, columns: &[Reader]) -> Result<Vec<String>, Error> {
    let name = |&Reader { column, .. }: &Reader| match &sheet.header()[column] {
        header if header.is_empty() => {
            let name = format!("column{}", column + 1);
            let taken = Error::new(format!("column {} has no header", column + 1), "give it one");
            sheet.columns_under(&name).map_or(Ok(name), |_| Err(sheet.at_header(taken)))
        }
        header => sheet.find(header).map(|_| header.clone()),
    };
    columns.iter().map(name).collect()
}

/// One column, as far as it has been read.
struct Reader {
    column: usize,
    cells: Cells,
}

enum Cells {
    Text(Vec<Option<String>>),
    Booleans(Vec<Option<bool>>),
    /// Plainly spelled, since their decimals are known only at the end.
    Numbers(Vec<Option<String>>, Unit),
    TimesOfDay(Vec<Option<i64>>),
    Moments(times::Moments),
}

impl Reader {
    fn new(column: usize, kind: Kind) -> Reader {
        let cells = match kind {
            Kind::Text => Cells::Text(Vec::new()),
            Kind::Booleans => Cells::Booleans(Vec::new()),
            Kind::Numbers => Cells::Numbers(Vec::new(), Unit::default()),
            Kind::TimesOfDay => Cells::TimesOfDay(Vec::new()),
            Kind::Moments => Cells::Moments(times::Moments::default()),
        };
        Reader { column, cells }
    }

    fn lacks_value(&self, sheet: &Sheet) -> bool {
        let cell = sheet.bytes(self.column);
        if matches!(self.cells, Cells::Text(_)) { cell.is_empty() } else { is_missing(cell) }
    }

    fn read(&mut self, sheet: &Sheet, numbers: &mut Numbers, times: &mut Times) -> Result<(), Error> {
        let (column, text) = (self.column, sheet.text(self.column)?);
        let present = Some(&*text).filter(|text| !is_missing(text.as_bytes()));
        match &mut self.cells {
            Cells::Text(cells) => cells.push(Some(text).filter(|text| !text.is_empty())),
            Cells::Booleans(cells) => cells.push(present.and_then(truth)),
            Cells::TimesOfDay(cells) => cells.push(present.and_then(date::parse_time_of_day)),
            Cells::Moments(cells) => times.read(sheet, column, present, cells)?,
            Cells::Numbers(cells, unit) => {
                // With three decimals and any size allowed, nothing but the file itself can settle `1,234`.
                let number = numbers.read(sheet, column, (3, &(i64::MIN..=i64::MAX)), Some(unit))?;
                let unread = || sheet.at(column, Error::new(format!("{} is not a number", quote(&text)), CORRECT_IT));
                cells.push(number.map(|_| numbers.plain(sheet, column, &text).ok_or_else(unread)).transpose()?);
            }
        }
        Ok(())
    }

    fn finish(self, sheet: &Sheet, notes: &mut Vec<String>) -> Result<Values, Error> {
        Ok(match self.cells {
            Cells::Text(cells) => Values::Text(cells),
            Cells::Booleans(cells) => Values::Booleans(cells),
            Cells::TimesOfDay(cells) => Values::TimesOfDay(cells),
            Cells::Moments(cells) => cells.finish(),
            Cells::Numbers(cells, unit) => {
                let place = format!("{}, column {}", sheet.name(), quote(&sheet.header()[self.column]));
                notes.extend(unit.sign().map(|sign| format!("{place}: read the numbers without {}", quote(sign))));
                let (values, note) = exact::narrowest(&cells).map_err(|problem| problem.at(&place))?;
                notes.extend(note.map(|note| format!("{place}: {note}")));
                values
            }
        })
    }
}

fn truth(text: &str) -> Option<bool> {
    match &*fold(text) {
        "true" | "yes" => Some(true),
        "false" | "no" => Some(false),
        _ => None,
    }
}

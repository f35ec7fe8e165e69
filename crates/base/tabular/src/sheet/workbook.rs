//! The one sheet of an .xlsx workbook that holds the table.

use std::cmp::Reverse;
use std::io::{self, BufReader};
use std::rc::Rc;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, Xlsx};
use foldhash::HashSet;
use veilsum_common::Error;
use veilsum_common::text::{printable, quote, quote_list, tidy};

use super::header::{self, Candidate};
use super::typed::{Cell, EMPTY, Heading, Kind, TypedRows};
use crate::guard::unless_it_panics;
use crate::limits::{self, Bounded};
use crate::source::{Source, unreadable};

/// A spreadsheet keeps fifteen digits.
const LONG_NUMBER: f64 = 1e15;

const MAX_COLUMNS: usize = 1 << 14;

/// A row's number, and the cells that are not blank, by column.
type Row = (u64, Vec<(usize, Cell)>);

struct Worksheet {
    name: String,
    rows: Vec<Row>,
    width: usize,
}

impl Worksheet {
    fn texts(&self, row: usize) -> Vec<String> {
        (0..self.width).map(|column| tidy(&cell_in(&self.rows[row], column).text)).collect()
    }
}

fn cell_in((_, cells): &Row, column: usize) -> &Cell {
    cells.binary_search_by_key(&column, |(own, _)| *own).map_or(&EMPTY, |position| &cells[position].1)
}

#[derive(Clone)]
pub(super) struct Workbook {
    heading: Rc<Heading>,
    sheet: Rc<Worksheet>,
    row: usize,
}

impl Workbook {
    /// Opens the sheet that has the most of the `expected` headers, or else the longest.
    pub(super) fn open(source: &Source, expected: &HashSet<String>) -> Result<Workbook, Error> {
        let mut sheets = unless_it_panics(|| read(source)).unwrap_or_else(|| Err(damaged(source, "it is damaged")))?;
        let score = |sheet: &Worksheet| {
            let rows = 0..sheet.rows.len().min(header::SEARCH_ROWS);
            header::best(&Vec::from_iter(rows.map(|row| Candidate::of(sheet.texts(row).iter(), expected))))
        };
        let scores: Vec<header::Score> = sheets.iter().filter_map(score).collect();
        let best = (0..sheets.len()).max_by_key(|&sheet| (scores[sheet].0, sheets[sheet].rows.len(), Reverse(sheet)));
        let best = best.ok_or_else(|| Error::new("the workbook is empty", "check the path").at(source.name()))?;
        let (matches, _, Reverse(row)) = scores[best];
        let header = sheets[best].texts(row);
        let is_rival = |&other: &usize| {
            other != best
                && scores[other].0 == matches
                && (matches > 0 || sheets[other].texts(scores[other].2.0) == header)
        };
        if let Some(rival) = (0..sheets.len()).find(is_rival) {
            let cause = format!(
                "the sheets {} both have the table's columns",
                quote_list([&sheets[best].name, &sheets[rival].name])
            );
            return Err(Error::new(cause, "save each sheet that is to be read as a file of its own").at(source.name()));
        }
        let sheet = sheets.remove(best);
        let note = (!sheets.is_empty()).then(|| {
            let others = quote_list(sheets.iter().map(|other| &other.name));
            format!("{}: read the sheet {}, and not {others}", source.name(), quote(&sheet.name))
        });
        let titles = (0..row).map(|title| (sheet.rows[title].0, sheet.texts(title))).collect();
        let heading = Heading { source: source.clone(), header, line: sheet.rows[row].0, titles, note };
        Ok(Workbook { heading: Rc::new(heading), sheet: Rc::new(sheet), row })
    }
}

fn damaged(source: &Source, cause: impl ToString) -> Error {
    let cause =
        format!("the file is a zip archive, but no workbook that can be read: {}", printable(&cause.to_string()));
    Error::new(cause, "unpack it, or save it as .xlsx or as CSV").at(source.name())
}

/// The sheets that have any cell.
fn read(source: &Source) -> Result<Vec<Worksheet>, Error> {
    let bytes = || source.bytes().map(BufReader::new).map_err(|error| unreadable(source.name(), &error));
    // The library holds all the workbook's text in memory, and a zip archive can understate its size.
    let mut archive = zip::ZipArchive::new(bytes()?).map_err(|error| damaged(source, error))?;
    let mut unpacked = 0;
    for part in 0..archive.len() {
        let part = archive.by_index(part).map_err(|error| damaged(source, error))?;
        let size = io::copy(&mut Bounded::new(part, source.size()), &mut io::sink());
        unpacked += size.map_err(|error| unreadable(source.name(), &error))?;
        limits::UNPACKED_BYTES.check(unpacked, source.size()).map_err(|problem| problem.at(source.name()))?;
    }

    let mut book = Xlsx::new(bytes()?).map_err(|error| damaged(source, error))?;
    let names = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let (mut sheets, mut counted) = (Vec::new(), 0);
    for name in names.map(|sheet| sheet.name.clone()).collect::<Vec<String>>() {
        let mut reader = book.worksheet_cells_reader(&name).map_err(|error| damaged(source, error))?;
        let (mut rows, mut width, mut last) = (Vec::<Row>::new(), 0, None);
        while let Some(record) = reader.next_cell_with_formula_metadata().map_err(|error| damaged(source, error))? {
            let (line, column) = (u64::from(record.pos.0) + 1, record.pos.1 as usize);
            if last.replace(record.pos) >= Some(record.pos) || column >= MAX_COLUMNS {
                return Err(damaged(source, "its cells are out of order"));
            }
            let cell = cell_of(record.value, record.formula.is_some());
            counted += 1 + cell.text.len() as u64 / limits::CELL_BYTES;
            limits::KEPT_CELLS.check(counted, source.size()).map_err(|problem| problem.at(source.name()))?;
            match rows.last_mut() {
                _ if cell.text.is_empty() => continue,
                Some((own, cells)) if *own == line => cells.push((column, cell)),
                _ => rows.push((line, vec![(column, cell)])),
            }
            width = width.max(column + 1);
        }
        // One cell far to the right widens every row.
        counted += (rows.len() * width) as u64 / 8;
        limits::KEPT_CELLS.check(counted, source.size()).map_err(|problem| problem.at(source.name()))?;
        sheets.extend((!rows.is_empty()).then_some(Worksheet { name, rows, width }));
    }
    Ok(sheets)
}

fn cell_of(value: DataRef<'_>, has_formula: bool) -> Cell {
    match value {
        DataRef::Empty if has_formula => {
            Cell::new(Kind::Unreadable, "the formula was saved without its value, which a spreadsheet adds on saving")
        }
        DataRef::Empty => Cell::default(),
        DataRef::Int(number) => Cell::new(Kind::Number, number),
        DataRef::Float(number) if number.abs() >= LONG_NUMBER => Cell::new(Kind::LongNumber, number),
        DataRef::Float(number) => Cell::new(Kind::Number, number),
        DataRef::String(text) | DataRef::DurationIso(text) => Cell::new(Kind::Text, text.trim()),
        DataRef::SharedString(text) => Cell::new(Kind::Text, text.trim()),
        DataRef::Bool(truth) => Cell::new(Kind::Text, truth),
        DataRef::DateTime(time) => Cell::new(Kind::Time, spell(time)),
        DataRef::DateTimeIso(text) => Cell::new(Kind::Time, text),
        DataRef::Error(error) => Cell::new(Kind::Text, error),
    }
}

/// A time is a number of days, so up to 1 it is a time of day. Filling a column by adding hours leaves errors of a few
/// milliseconds, which would move a reading into the round before.
fn spell(time: ExcelDateTime) -> String {
    let seconds = (time.as_f64() * 86_400.0).round();
    if time.is_duration() || (0.0..=86_400.0).contains(&seconds) {
        let seconds = seconds as i64;
        return format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, millisecond) = time.to_ymd_hms_milli();
    let civil = jiff::civil::DateTime::new(
        year as i16,
        month as i8,
        day as i8,
        hour as i8,
        minute as i8,
        second as i8,
        i32::from(millisecond) * 1_000_000,
    );
    let rounded = civil
        .and_then(|civil| if (10..990).contains(&millisecond) { Ok(civil) } else { civil.round(jiff::Unit::Second) });
    match rounded {
        Ok(civil) if civil.time() == jiff::civil::Time::midnight() => civil.date().to_string(),
        Ok(civil) => civil.to_string(),
        Err(_) => time.as_f64().to_string(),
    }
}

impl TypedRows for Workbook {
    fn heading(&self) -> &Heading {
        &self.heading
    }

    fn unit(&self) -> &'static str {
        "row"
    }

    fn line(&self) -> u64 {
        self.sheet.rows[self.row].0
    }

    fn consumed(&self) -> u64 {
        self.heading.source.size() * (self.row as u64 >> 12 << 12) / self.sheet.rows.len() as u64
    }

    fn cell(&self, column: usize) -> &Cell {
        cell_in(&self.sheet.rows[self.row], column)
    }

    fn advance(&mut self) -> Result<bool, Error> {
        let has_more = self.row + 1 < self.sheet.rows.len();
        self.row += usize::from(has_more);
        Ok(has_more)
    }

    fn rewound(&self) -> Result<Box<dyn TypedRows>, Error> {
        Ok(Box::new(Workbook { row: self.heading.titles.len(), ..self.clone() }))
    }
}

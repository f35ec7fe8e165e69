//! What each column of some files looks like.

use foldhash::HashSet;
use veilsum_common::Error;
use veilsum_common::fixed_point::DecimalMark;
use veilsum_common::text::{fold, quote, quote_list, thousands};
use veilsum_tabular::{Evidence, Sheet, Source, evidence_with_unit, is_missing, usual_mark};

use super::DraftOptions;
use super::column::{Column, is_time};
use super::consent::Policies;
use super::options::is_in;
use crate::consent::{CONSENT_HEADER, mentions_consent};
use crate::slots;

/// The most columns, and the most that are not headed by a time. A task has up to 4,096 measures.
const MAX_COLUMNS: usize = 1 << 20;
const MAX_PLAIN_COLUMNS: usize = 8192;

/// The size of the rows that are kept for telling which columns identify a stream.
const SAMPLE_BYTES: usize = 32 << 20;

/// The rows in which the first reading is looked for.
const PREAMBLE_ROWS: usize = 100;

/// A cell of the current row. One that has no single value is an error only if the draft reads it.
pub(super) fn text(sheet: &Sheet, column: Option<usize>) -> Result<String, Error> {
    column.filter(|&column| !sheet.is_unreadable(column)).map_or(Ok(String::new()), |column| sheet.text(column))
}

/// The row of words just above the first reading, if rows as wide as the table come before it, as annotations do.
fn header_after_preamble(source: &Source, time_format: Option<&str>) -> Result<Vec<String>, Error> {
    let (mut sheet, mut previous) = (Sheet::open(source, &[])?, Vec::<String>::new());
    let is_number = |cell: &String| evidence_with_unit(cell).is_some();
    for _ in 0..PREAMBLE_ROWS {
        if sheet.header().len() > MAX_PLAIN_COLUMNS || sheet.advance() != Ok(true) {
            break;
        }
        let cells = (0..sheet.header().len()).filter_map(|column| sheet.text(column).ok());
        let row: Vec<String> = cells.filter(|cell| !cell.is_empty()).collect();
        let time = row.iter().position(|cell| is_time(cell, time_format));
        if time.is_some_and(|time| row.iter().enumerate().any(|(column, cell)| column != time && is_number(cell))) {
            let is_word =
                |cell: &String| !is_number(cell) && !is_time(cell, time_format) && !is_missing(cell.as_bytes());
            return Ok(if previous.len() >= row.len() && previous.iter().all(is_word) { previous } else { Vec::new() });
        }
        previous = row;
    }
    Ok(Vec::new())
}

fn check_width(sheet: &Sheet, time_format: Option<&str>) -> Result<(), Error> {
    let is_plain = |header: &&String| !header.is_empty() && !is_time(header, time_format);
    if sheet.header().len() <= MAX_COLUMNS && sheet.header().iter().filter(is_plain).count() <= MAX_PLAIN_COLUMNS {
        return Ok(());
    }
    let [plain, all] = [MAX_PLAIN_COLUMNS, MAX_COLUMNS].map(|limit| thousands(limit as u64));
    let cause = format!("a draft has a limit of {plain} columns, or of {all} that are headed by times");
    Err(sheet.at_header(Error::new(cause, "remove the columns that the task does not need, or write it by hand")))
}

#[derive(Default)]
pub(super) struct Survey<'a> {
    pub(super) sources: &'a [Source],
    /// For each of them, the headers to look for.
    expected: Vec<Vec<String>>,
    /// Whether the columns that are headed by times are a day's slots.
    pub(super) has_slots: bool,
    /// The first file's columns that every file has, and any that are headed by a time.
    pub(super) columns: Vec<Column>,
    /// Headers that only some of the files have.
    pub(super) partial: Vec<String>,
    /// Headers that no task could name.
    pub(super) unreadable: Vec<String>,
    /// Headers that are to be ignored, or that speak of consent and are not the policies'.
    unread: Vec<String>,
    /// The first rows, with a cell for each column.
    pub(super) sample: Vec<Vec<String>>,
    /// The file of each of those rows.
    pub(super) sample_files: Vec<usize>,
    sample_bytes: usize,
    /// The mark to assume, if some file's numbers do not show theirs.
    pub(super) assumed_mark: Option<DecimalMark>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(sources: &'a [Source], options: &DraftOptions) -> Result<Self, Error> {
        let time_format = options.time_format.as_deref();
        let expected =
            sources.iter().map(|source| header_after_preamble(source, time_format)).collect::<Result<_, _>>()?;
        let (mut survey, mut seen) = (Survey { sources, expected, ..Survey::default() }, HashSet::default());
        for file in 0..sources.len() {
            let (sheet, _) = survey.open(file)?;
            sheet.check_header()?;
            check_width(&sheet, time_format)?;
            let is_absent =
                |column: &mut Column| !column.is_headed_by_time && sheet.columns_under(&column.header).is_none();
            survey.partial.extend(survey.columns.extract_if(.., is_absent).map(|column| column.header));
            let mut slots: HashSet<usize> =
                slots::of_headers(sheet.header(), false).into_iter().map(|(column, _)| column).collect();
            if slots.len() < 2 {
                slots.clear();
            }
            survey.has_slots |= !slots.is_empty();
            for (column, header) in sheet.header().iter().enumerate() {
                let is_timed = slots.contains(&column) || is_time(header, time_format);
                if header.is_empty() || !seen.insert(fold(header)) {
                    continue;
                } else if file > 0 {
                    survey.partial.extend((!is_timed).then(|| header.clone()));
                } else if !is_timed && sheet.find(header).is_err() {
                    survey.unreadable.push(header.clone());
                } else {
                    survey.add_column(header, is_timed, options);
                }
            }
        }
        for file in 0..sources.len() {
            survey.include(file, options)?;
        }
        Ok(survey)
    }

    fn add_column(&mut self, header: &str, is_timed: bool, options: &DraftOptions) {
        let has_policies = fold(header) == fold(options.consent.as_deref().unwrap_or(CONSENT_HEADER));
        let has_role = has_policies || is_in(&options.id, header) || is_in(&options.time, header);
        // As an attribute, consent could be read by queries.
        if is_in(&options.ignore, header) || (mentions_consent(header) && !has_role) {
            return self.unread.push(header.to_owned());
        }
        self.columns.push(Column::new(header, is_timed, has_policies.then(Policies::default)));
    }

    /// The headers of all its files.
    pub(super) fn headers(&self) -> impl Iterator<Item = &String> {
        self.columns
            .iter()
            .map(|column| &column.header)
            .chain(&self.partial)
            .chain(&self.unread)
            .chain(&self.unreadable)
    }

    /// The positions of the columns that are not headed by a time, and do not hold consent.
    pub(super) fn plain_columns(&self) -> impl Iterator<Item = usize> {
        let is_plain = |column: &Column| !column.is_headed_by_time && column.policies.is_none();
        (0..self.columns.len()).filter(move |&position| is_plain(&self.columns[position]))
    }

    pub(super) fn find(&self, header: &str) -> Option<usize> {
        let header = fold(header);
        self.plain_columns().find(|&position| fold(&self.columns[position].header) == header)
    }

    /// The positions of `headers`, which `flag` names.
    pub(super) fn require(&self, headers: &[String], flag: &str) -> Result<Vec<usize>, Error> {
        let absent = |header: &str| {
            self.stop(&format!("there is no column {} for {flag}", quote(header)), "name one that every file has")
        };
        headers.iter().map(|header| self.find(header).ok_or_else(|| absent(header))).collect()
    }

    /// Why no task can be drafted from these columns.
    pub(super) fn stop(&self, cause: &str, fix: &str) -> Error {
        let cause = format!("{cause}; the headers are {}", quote_list(self.headers()));
        let problem = match self.partial.is_empty() {
            true => Error::new(cause, fix),
            false => Error::new(
                format!("{cause}, but only some files have {}", quote_list(&self.partial)),
                format!("give a file with one row for each stream as --streams; otherwise, {fix}"),
            ),
        };
        problem.at(self.sources.first().map_or("", Source::name))
    }

    /// Opens one of the files, with the position in it of each of the survey's columns.
    pub(super) fn open(&self, file: usize) -> Result<(Sheet, Vec<Option<usize>>), Error> {
        let mut sheet =
            Sheet::open(&self.sources[file], &Vec::from_iter(self.expected[file].iter().map(String::as_str)))?;
        sheet.allow_streaming();
        let positions = self.columns.iter().map(|column| Some(sheet.columns_under(&column.header)?.0)).collect();
        Ok((sheet, positions))
    }

    fn include(&mut self, file: usize, options: &DraftOptions) -> Result<(), Error> {
        let (mut sheet, positions) = self.open(file)?;
        sheet.keep_only(positions.iter().flatten().copied());
        let (mut is_shown, mut is_unclear) = (false, false);
        while sheet.advance()? {
            let mut row = Vec::new();
            for (column, position) in self.columns.iter_mut().zip(&positions) {
                let text = text(&sheet, *position)?;
                match column.see(&text, options) {
                    _ if position.is_some_and(|position| sheet.is_numeric(position)) => {}
                    Some(Evidence::Shows(_)) => is_shown = true,
                    Some(Evidence::Either(mark)) => {
                        is_unclear |= mark == DecimalMark::Comma || sheet.delimiter() != b','
                    }
                    _ => {}
                }
                row.push(text);
            }
            if self.sample_bytes < SAMPLE_BYTES {
                self.sample_bytes += row.iter().map(|cell| size_of::<String>() + cell.len()).sum::<usize>();
                self.sample.push(row);
                self.sample_files.push(file);
            }
        }
        if is_unclear && !is_shown {
            self.assumed_mark = Some(usual_mark(&sheet));
        }
        Ok(())
    }
}

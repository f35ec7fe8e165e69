//! Cells of attributes and of consent to codes, from a readings file or from the file of streams.

use std::ops::Range;

use foldhash::HashMap;
use veilsum_common::Error;
use veilsum_common::text::{counted, fold, printable, quote, quote_list};
use veilsum_tabular::{Numbers, Sheet, Source};
use veilsum_task::{Attribute, Code, Consent, Domain, Round, Task, Version, show_stream, truth};

use crate::consent;
use crate::stream_id::Ids;

/// What a gateway remembers of a stream, by its id: its codes, and the version of the task that they were given for.
pub type Memory<'a> = &'a dyn Fn(&str) -> Result<Option<(Vec<Code>, Version)>, Error>;

/// Something secret that is fixed at enrolment.
#[derive(Clone, Copy)]
pub(crate) enum Fixed<'a> {
    Attribute(&'a Attribute),
    Consent(&'a Consent),
}

impl<'a> Fixed<'a> {
    /// All of a task's, in the order of their codes.
    pub(crate) fn all(task: &'a Task) -> impl Iterator<Item = Fixed<'a>> {
        task.attributes().iter().map(Fixed::Attribute).chain(task.consent().map(Fixed::Consent))
    }

    pub(crate) fn header(self) -> &'a str {
        match self {
            Fixed::Attribute(attribute) => &attribute.column,
            Fixed::Consent(consent) => consent.column(),
        }
    }

    /// The version of `task` that brought it.
    pub(crate) fn first_version(self, task: &Task) -> &Task {
        let Fixed::Attribute(attribute) = self else { return task.as_of(0) };
        task.versions().find(|version| version.attribute_named(&attribute.name).is_some()).unwrap_or(task)
    }

    /// The section of the task file that declares the attribute or the consent.
    pub(crate) fn section(self) -> String {
        match self {
            Fixed::Attribute(attribute) => format!("[attributes.{}]", printable(&attribute.name)),
            Fixed::Consent(_) => "[consent]".into(),
        }
    }
}

/// An attribute, or consent, for which a readings file has no column, and the file of streams has none either.
pub(crate) struct Absent<'a> {
    pub(crate) position: usize,
    pub(crate) fixed: Fixed<'a>,
    /// What to say if a stream needs it.
    pub(crate) problem: Error,
}

/// A stream's problem, if it has readings from this round on.
pub(crate) type Lack = Option<(Round, Box<Error>)>;

/// The places of an attribute or of consent among a stream's codes. `position` is that of `fixed` in [`Fixed::all`].
pub(crate) fn code_range(fixed: Fixed<'_>, position: usize) -> Range<usize> {
    position..position + if let Fixed::Consent(consent) = fixed { consent.code_count() } else { 1 }
}

/// The column of one attribute, or of consent, in one file.
pub(crate) struct AttributeColumn<'a> {
    /// The column's place among a stream's codes.
    codes: Range<usize>,
    pub(crate) column: usize,
    fixed: Fixed<'a>,
    /// Each category's code, by its value in folded case.
    categories: HashMap<String, Code>,
}

impl<'a> AttributeColumn<'a> {
    /// `position` is that of `fixed` in [`Fixed::all`].
    pub(crate) fn new(fixed: Fixed<'a>, position: usize, column: usize) -> Self {
        let categories = match fixed {
            Fixed::Attribute(Attribute { domain: Domain::Categories(values), .. }) => {
                values.iter().map(|value| fold(value)).zip(0..).collect()
            }
            _ => HashMap::default(),
        };
        AttributeColumn { codes: code_range(fixed, position), column, fixed, categories }
    }

    /// The column, if it holds an attribute's numbers.
    pub(crate) fn numeric_column(&self) -> Option<usize> {
        matches!(self.fixed, Fixed::Attribute(Attribute { domain: Domain::Integers(_), .. })).then_some(self.column)
    }

    /// Puts the current row's cell into its place among `codes`.
    pub(crate) fn read(&self, sheet: &Sheet, numbers: &mut Numbers, codes: &mut [Code]) -> Result<(), Error> {
        match self.fixed {
            Fixed::Attribute(attribute) => codes[self.codes.start] = self.code(attribute, sheet, numbers)?,
            Fixed::Consent(consent) => {
                let policy = consent.codes(&sheet.text(self.column)?).map_err(|problem| {
                    sheet.at(self.column, if sheet.is_concealed() { consent::not_a_policy() } else { problem })
                })?;
                codes[self.codes.clone()].copy_from_slice(&policy);
            }
        }
        Ok(())
    }

    pub(crate) fn differs(&self, one: &[Code], other: &[Code]) -> bool {
        one[self.codes.clone()] != other[self.codes.clone()]
    }

    fn code(&self, attribute: &Attribute, sheet: &Sheet, numbers: &mut Numbers) -> Result<Code, Error> {
        let text = sheet.text(self.column)?;
        if text.is_empty() {
            return Ok(attribute.null_code());
        }
        let code = match &attribute.domain {
            _ if attribute.is_boolean() => truth(&text).map(Code::from),
            Domain::Categories(_) => self.categories.get(&fold(&text)).copied(),
            Domain::Integers(range) => numbers
                .read(sheet, self.column, (0, range), None)?
                .filter(|scaled| scaled.exact && scaled.units.abs() < i64::MAX && range.contains(&scaled.units))
                .map(|scaled| scaled.units.abs_diff(*range.start())),
        };
        code.ok_or_else(|| {
            let (allowed, key) = match &attribute.domain {
                _ if attribute.is_boolean() => ("true or false, yes or no, or 1 or 0".into(), "values"),
                Domain::Categories(values) => (format!("one of {}", quote_list(values)), "values"),
                Domain::Integers(range) => {
                    (format!("a whole number from {} to {}", range.start(), range.end()), "range")
                }
            };
            sheet.at(self.column, undeclared(&sheet.quote(&text), &allowed, key, &self.fixed.section()))
        })
    }

    /// The problem of a stream whose attribute differs from that at `earlier`.
    pub(crate) fn changed(&self, sheet: &Sheet, stream: &str, earlier: &str) -> Error {
        let name = if let Fixed::Attribute(attribute) = self.fixed { quote(&attribute.name) } else { "consent".into() };
        let stream = show_stream(stream);
        let cause = format!("stream {stream} has another {name} here than at {earlier}");
        let fix = match self.fixed {
            Fixed::Attribute(_) => {
                "give a stream the same attributes in every row, and a change in a later upload with --re-enrol-from; or, if it is a category of each reading, list its values under [dimensions] and not [attributes]"
            }
            Fixed::Consent(_) => {
                "give a stream the same consent in every row; a later upload can change it, with --re-enrol-from"
            }
        };
        sheet.at(self.column, Error::new(cause, fix))
    }
}

/// The problem of a cell that is not what the task's `key` under `section` allows.
pub(crate) fn undeclared(cell: &str, allowed: &str, key: &str, section: &str) -> Error {
    let fix = format!(
        "correct the cell, leave it empty for NULL, or extend `{key}` under {section}, \
         which in a deployment takes `veilsum amend`"
    );
    Error::new(format!("{cell} is not {allowed}"), fix)
}

/// The file of streams.
pub(crate) struct Roster {
    pub(crate) name: String,
    /// For each of [`Fixed::all`], whether this file has it.
    pub(crate) has: Vec<bool>,
    /// For each stream, its line, and its codes or what is wrong with its row. Codes that the file lacks are 0.
    streams: HashMap<String, (u64, Result<Vec<Code>, Error>)>,
    /// The first row without a usable id, and the number of such rows.
    nameless: Option<(Error, u64)>,
}

impl Roster {
    pub(crate) fn read(task: &Task, source: &Source, notes: &mut Vec<String>) -> Result<Roster, Error> {
        let headers = task.columns().stream.iter().map(String::as_str).chain(Fixed::all(task).map(Fixed::header));
        let source = &source.clone().or_encoding(task.columns().encoding.as_deref())?;
        let mut sheet = Sheet::open(source, &headers.collect::<Vec<_>>())?;
        consent::check_heeded(task, &sheet)?;
        let ids = Ids::of_streams(task, &sheet)?;
        let (mut columns, mut has) = (Vec::new(), Vec::new());
        for (position, fixed) in Fixed::all(task).enumerate() {
            let column = sheet.find(fixed.header())?;
            has.push(column.is_some());
            columns.extend(column.map(|column| AttributeColumn::new(fixed, position, column)));
        }
        sheet.keep_only(columns.iter().map(|column| column.column).chain(ids.columns().iter().copied()));
        let numeric = columns.iter().filter_map(AttributeColumn::numeric_column).collect();
        let mut numbers = Numbers::new(numeric, task.columns().decimal_mark);

        let mut roster = Roster { name: source.name().to_owned(), has, streams: HashMap::default(), nameless: None };
        while sheet.advance()? {
            let id = match ids.read(&sheet) {
                Ok(id) => id,
                Err(problem) => {
                    roster.nameless.get_or_insert((problem, 0)).1 += 1;
                    continue;
                }
            };
            let mut codes = vec![0; task.code_count()];
            let codes =
                columns.iter().try_for_each(|column| column.read(&sheet, &mut numbers, &mut codes)).map(|()| codes);
            let (line, known) = roster.streams.entry(id.clone()).or_insert_with(|| (sheet.line(), codes.clone()));
            if let Ok(first) = known {
                let first = std::mem::take(first);
                *known = codes.and_then(|codes| match columns.iter().find(|column| column.differs(&first, &codes)) {
                    Some(column) => Err(column.changed(&sheet, &id, &format!("{} {line}", sheet.unit()))),
                    None => Ok(first),
                });
            }
        }
        notes.extend(sheet.notes().chain(numbers.note(&sheet)));
        Ok(roster)
    }

    /// A stream's codes, if the file has a row for it. A bad row is a problem only here, for a stream that is needed.
    pub(crate) fn codes(&self, stream: &str) -> Result<Option<&[Code]>, Error> {
        self.streams.get(stream).map(|(_, codes)| codes.as_deref().map_err(Error::clone)).transpose()
    }

    /// The streams whose rows are good.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &String> {
        self.streams.iter().filter(|(_, (_, codes))| codes.is_ok()).map(|(id, _)| id)
    }

    /// A note on the bad rows, once no stream has needed one.
    pub(crate) fn note(&self) -> Option<String> {
        let bad = self.streams.values().filter_map(|(line, codes)| Some((line, codes.as_ref().err()?)));
        let count = bad.clone().count() as u64 + self.nameless.as_ref().map_or(0, |(_, count)| *count);
        let example = bad
            .min_by_key(|(line, _)| **line)
            .map(|(_, problem)| problem)
            .or(self.nameless.as_ref().map(|(first, _)| first))?;
        Some(format!(
            "skipped {} of streams that have no readings here, such as {}",
            counted(count, "bad row"),
            example.cause()
        ))
    }

    /// Puts what the file has among a stream's `codes`, from its row.
    pub(crate) fn fill(&self, task: &Task, row: &[Code], codes: &mut [Code]) {
        for (position, fixed) in Fixed::all(task).enumerate().filter(|(position, _)| self.has[*position]) {
            codes[code_range(fixed, position)].copy_from_slice(&row[code_range(fixed, position)]);
        }
    }
}

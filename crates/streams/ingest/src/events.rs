//! JSON lines that arrive one by one. Each is read as a file of its own, so a bad one affects no other.
//!
//! Errors and notes go to a log, so they show no value of a line or of the file of streams, apart from ids and times.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use veilsum_common::Error;
use veilsum_common::text::{quote, quote_list};
use veilsum_common::time::Instant;
use veilsum_tabular::{ObjectRules, Sheet, Source};
use veilsum_task::{Code, Layout, Task, outside_calendar};

use crate::attributes::{Memory, Roster};
use crate::dataset::Dataset;
use crate::notes::Notes;
use crate::reader::{self, Known};

/// The most notes on how lines are read that one reader gives.
const MAX_NOTES: usize = 100;

/// One line, and what is known of its arrival.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// Where it came from, for messages.
    pub source: &'a str,
    /// Its number there.
    pub number: u64,
    /// One JSON object.
    pub bytes: &'a [u8],
    /// The stream that it is of, where lines have no key for that.
    pub stream: Option<&'a str>,
    /// The time that it takes if it has none.
    pub arrival: Option<Instant>,
}

/// What one line says.
#[non_exhaustive]
pub struct Events {
    /// The stream's id.
    pub stream: String,
    /// A code for each of the task's attributes, and then those of its consent.
    pub attributes: Vec<Code>,
    /// For each time, the positions of measures with their values in billionths of a unit. The long layout has one time.
    pub values: BTreeMap<Instant, Vec<(u16, i128)>>,
}

/// Reads lines by the rules of a task's files.
pub struct EventReader {
    task: Task,
    roster: Option<Roster>,
    /// The headers that a line may leave out.
    optional: Arc<[String]>,
    known: Known,
    notes: Notes,
    /// The notes so far, each of which is given once.
    noted: BTreeSet<String>,
    new_notes: Vec<String>,
}

veilsum_core::opaque_debug!(Line<'_>, Events, EventReader);

impl EventReader {
    /// Attributes and consent come from `streams` where it has them.
    pub fn new(task: &Task, streams: Option<&Source>) -> Result<EventReader, Error> {
        let filters = task.declared_measures().flat_map(|(_, measure)| measure.filter.iter().map(|(header, _)| header));
        let dimensions = task.dimensions().iter().map(|dimension| &dimension.column);
        let optional = value_headers(task).chain(filters).chain(dimensions);
        let mut reader = EventReader {
            task: task.clone(),
            roster: None,
            optional: optional.cloned().collect(),
            known: Known::default(),
            notes: Notes::new(task),
            noted: BTreeSet::new(),
            new_notes: Vec::new(),
        };
        if let Some(streams) = streams {
            reader.set_streams(streams)?;
        }
        Ok(reader)
    }

    /// Replaces the file of streams. After an error the earlier one stays.
    pub fn set_streams(&mut self, streams: &Source) -> Result<(), Error> {
        let roster = Roster::read(&self.task, &streams.clone().concealed(), &mut self.new_notes)?;
        self.new_notes.extend(roster.note());
        self.roster = Some(roster);
        Ok(())
    }

    /// Gives nothing for a line whose values are all missing, or that no measure's `where` picks. What neither the line
    /// nor the file of streams says of attributes may come from `memory`. Times from `future` on are refused.
    pub fn read(&mut self, line: Line<'_>, memory: Memory<'_>, future: Instant) -> Result<Option<Events>, Error> {
        // A refused line must not set the unit that all later ones are held to.
        let units = self.notes.units.clone();
        self.read_events(line, memory, future).inspect_err(|_| self.notes.units = units)
    }

    fn read_events(&mut self, line: Line<'_>, memory: Memory<'_>, future: Instant) -> Result<Option<Events>, Error> {
        let task = &self.task;
        let time = match (&task.columns().layout, line.arrival) {
            (Layout::Long { time, time_of_day: None }, Some(arrival)) => {
                jiff::Timestamp::from_microsecond(arrival).ok().map(|arrival| (time.clone(), arrival.to_string()))
            }
            _ => None,
        };
        let rules = ObjectRules { line: line.number, optional: Arc::clone(&self.optional), time };
        let source = Source::from_object(line.source, line.bytes, rules).of_stream(line.stream).concealed();
        self.known.streams.clear();
        // The notes carry each measure's unit from line to line.
        let mut dataset = Dataset::with_notes(task, std::mem::take(&mut self.notes));
        let read = reader::read(&mut dataset, &mut self.known, (self.roster.as_ref(), Some(memory)), &source, &|_| {});
        let notes = std::mem::take(&mut dataset.notes.about_files);
        self.notes = dataset.notes;
        read.map_err(|problem| explain(task, line, problem))?;
        let Some(stream) = dataset.streams.pop_front().filter(|stream| stream.log.rows() > 0) else {
            return check_has_value(task, line).map(|()| None);
        };

        let mut values = BTreeMap::<Instant, Vec<(u16, i128)>>::new();
        for (entries, position) in stream.log.entries(task).into_iter().zip(0..) {
            for entry in entries {
                values.entry(entry.time).or_default().push((position, entry.amount.in_billionths()));
            }
        }
        for (&time, own) in &values {
            let is_register = |&(position, _): &(u16, i128)| task.measures()[usize::from(position)].register.is_some();
            let latest = if own.iter().any(is_register) { time + task.columns().lead() } else { time };
            let (calendar, round) = (task.calendar(), task.calendar().round_of(time));
            if !calendar.span().contains(&round) {
                return Err(line.at(outside_calendar(round)));
            }
            if latest >= future {
                let cause = format!("the round at {} has not begun", calendar.format(calendar.round_of(latest)));
                return Err(
                    line.at(Error::new(cause, "correct the line's time, this machine's clock, or the task's timezone"))
                );
            }
            if let Some((_, problem)) = stream.lack.as_ref().filter(|(start, _)| round >= *start) {
                return Err(Error::clone(problem));
            }
        }
        for note in notes.into_iter().chain(self.notes.about_units(task)) {
            if self.noted.len() < MAX_NOTES && self.noted.insert(note.clone()) {
                self.new_notes.push(note);
            }
        }
        Ok(Some(Events { stream: stream.id, attributes: stream.attributes, values }))
    }

    /// What was assumed about lines since the last call.
    pub fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.new_notes)
    }

    /// Notes on the values that were rounded, or taken as missing, since the last call.
    pub fn take_counts(&mut self) -> Vec<String> {
        let mut notes = std::mem::replace(&mut self.notes, Notes::new(&self.task));
        std::mem::swap(&mut notes.units, &mut self.notes.units);
        // Rows that are combined are not rounded. Their rounds' values are, later.
        for (position, _) in self.task.declared_measures().filter(|(_, measure)| measure.combines_rows()) {
            notes.rounding[usize::from(position)] = Default::default();
        }
        notes.lines(&self.task)
    }
}

impl Line<'_> {
    /// Says that a problem is with this line.
    pub fn at(&self, problem: Error) -> Error {
        problem.at(format_args!("{}, line {}", self.source, self.number))
    }

    /// The line with its own keys alone.
    fn sheet(&self) -> Result<Sheet, Error> {
        let rules = ObjectRules { line: self.number, ..ObjectRules::default() };
        Sheet::open(&Source::from_object(self.source, self.bytes, rules), &[])
    }
}

/// The keys that hold measures' values.
fn value_headers(task: &Task) -> impl Iterator<Item = &String> {
    let is_long = matches!(task.columns().layout, Layout::Long { .. });
    task.declared_measures().map(|(_, measure)| &measure.column).filter(move |column| is_long && !column.is_empty())
}

/// Refuses a line that has no measure's key at all, as that is more likely misspelled than missing.
fn check_has_value(task: &Task, line: Line<'_>) -> Result<(), Error> {
    let (sheet, headers) = (line.sheet()?, BTreeSet::from_iter(value_headers(task)));
    let counts_lines = task.declared_measures().any(|(_, measure)| measure.column.is_empty());
    if headers.is_empty() || counts_lines || headers.iter().any(|header| sheet.columns_under(header).is_some()) {
        return Ok(());
    }
    let cause = format!("no key is a measure's; the keys are {}", quote_list(sheet.header()));
    Err(line.at(Error::new(
        cause,
        format!("give a value under {}, or set the measure's `column` in the task", quote_list(headers)),
    )))
}

/// Words the lack of an id or a time for a line, and not for a file.
fn explain(task: &Task, line: Line<'_>, problem: Error) -> Error {
    let Ok(sheet) = line.sheet() else { return problem };
    let lacks = |header: &&String| sheet.columns_under(header).is_none();
    let id = task.columns().stream.iter().find(lacks).filter(|_| line.stream.is_none());
    let (header, key, option) = match (id, &task.columns().layout) {
        (Some(header), _) => (header, "stream", "name the one stream with --stream"),
        (_, Layout::Long { time, time_of_day: None }) if line.arrival.is_none() && lacks(&time) => {
            (time, "time", "use the time of arrival with --time-on-arrival")
        }
        _ => return problem,
    };
    let keys = if sheet.header().is_empty() { "none".to_owned() } else { quote_list(sheet.header()) };
    let cause = format!("there is no key {}; the keys are {keys}", quote(header));
    line.at(Error::new(cause, format!("add it, or name another with `{key}` under [columns] in the task, or {option}")))
}

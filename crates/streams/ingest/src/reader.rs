//! One readings file, row by row, in any layout.

use foldhash::HashMap;
use veilsum_common::Error;
use veilsum_common::text::counted;
use veilsum_common::time::{DAY, Instant};
use veilsum_tabular::{Sheet, Source, Unit};
use veilsum_task::Layout;

use crate::attributes::{AttributeColumn, Memory, Roster};
use crate::cells::Cells;
use crate::clock::{Clock, Signs, Time};
use crate::dataset::{Dataset, FileOutline};
use crate::dimensions::Dimensions;
use crate::layout::{Feed, Values, long_columns, slot_columns, wide_columns};
use crate::picker::Picker;
use crate::repeated_hour::{RepeatedHours, Target, Waiting};
use crate::row_log::{Amount, Origin};
use crate::slots::Slot;
use crate::streams::Streams;
use crate::{consent, limits};

/// What earlier files have shown.
#[derive(Default)]
pub(crate) struct Known {
    /// Each stream's position in the dataset.
    pub(crate) streams: HashMap<String, usize>,
    repeated_hours: RepeatedHours,
    /// Their size, with that of the file being read.
    pub(crate) bytes: u64,
}

pub(crate) fn read(
    dataset: &mut Dataset<'_>,
    known: &mut Known,
    elsewhere: (Option<&Roster>, Option<Memory<'_>>),
    source: &Source,
    progress: &dyn Fn(u64),
) -> Result<(), Error> {
    let (task, notes) = (dataset.task, &mut dataset.notes.about_files);
    let source = &source.clone().or_encoding(task.columns().encoding.as_deref())?;
    let mut sheet = Sheet::open(source, &task.headers().collect::<Vec<_>>())?;
    consent::check_heeded(task, &sheet)?;
    known.bytes += source.size();
    let streams = Streams::new(task, (source, &sheet), elsewhere, notes)?;
    let (mut clock, picker) = (Clock::new(task), Picker::new(task, &sheet)?);
    let dimensions = Dimensions::new(task, &sheet)?;
    let mut outline = FileOutline {
        name: source.name().to_owned(),
        unit: sheet.unit(),
        time_headers: HashMap::default(),
        signs: Signs::default(),
    };
    let mut used = [&streams.columns[..], &picker.columns, &dimensions.columns].concat();
    let (values, mut numeric) = match &task.columns().layout {
        Layout::Long { time, time_of_day } => {
            long_columns(task, &sheet, time, time_of_day.as_deref(), &mut clock, notes)?
        }
        Layout::Wide => wide_columns(&sheet, &used, &mut clock, &mut outline, notes)?,
        Layout::Slots { date } => slot_columns(task, &sheet, (date, &used), &mut clock, notes)?,
    };
    used.extend(values.columns().into_iter().chain(clock.time_of_day));
    sheet.keep_only(used);
    sheet.allow_streaming();
    numeric.extend(streams.attributes.iter().filter_map(AttributeColumn::numeric_column));
    dataset.notes.units.iter_mut().for_each(Unit::begin_file);
    let file = dataset.files.len();
    dataset.files.push(outline);

    let positions: Vec<usize> = task.declared_measures().map(|(position, _)| position.into()).collect();
    let (cells, row) = (Cells::new(task, numeric), vec![None; positions.len()]);
    let mut reader = Reader { dataset, known, file, streams, picker, dimensions, clock, cells, positions, row };
    let (mut rows, mut empty_rows, mut first_empty_line, mut reported) = (0u64, 0, 0, 0);
    while sheet.advance()? {
        rows += 1;
        if reader.picker.pick(&sheet)? && !reader.row(&sheet, &values)? {
            first_empty_line = if empty_rows == 0 { sheet.line() } else { first_empty_line };
            empty_rows += 1;
        }
        if sheet.consumed() != reported {
            reported = sheet.consumed();
            progress(reported);
        }
    }

    let Reader { dataset, known, picker, clock, cells, .. } = reader;
    known.repeated_hours.place(dataset, |id| known.streams.get(id).copied())?;
    let notes = &mut dataset.notes.about_files;
    notes.extend(sheet.notes().chain(clock.note(&sheet)).chain(cells.numbers.note(&sheet)).chain(picker.note(&sheet)));
    dataset.files[file].signs = clock.signs;
    if rows == 0 {
        notes.push(format!("{}: has a header and no rows", sheet.name()));
    } else if empty_rows > 0 {
        let rows = counted(empty_rows, "row");
        notes.push(format!(
            "{}: skipped {rows} with every value missing, first at {} {first_empty_line}",
            sheet.name(),
            sheet.unit()
        ));
    }
    Ok(())
}

struct Reader<'r, 'e, 'a> {
    dataset: &'r mut Dataset<'a>,
    known: &'r mut Known,
    file: usize,
    streams: Streams<'e, 'a>,
    picker: Picker,
    dimensions: Dimensions<'a>,
    clock: Clock<'a>,
    cells: Cells<'a>,
    /// Each declared measure's first position in the task, under which the notes on all its values are kept.
    positions: Vec<usize>,
    /// Each declared measure's value at one time.
    row: Vec<Option<Amount>>,
}

impl Reader<'_, '_, '_> {
    /// Returns whether the row has any value.
    #[inline]
    fn row(&mut self, sheet: &Sheet, values: &Values) -> Result<bool, Error> {
        match values {
            Values::Long { time, measures } => self.long_row(sheet, *time, measures),
            Values::Slots { date, slots } => self.day_row(sheet, *date, slots),
            Values::Wide(times) => {
                let mut found = None;
                for &(column, time) in times {
                    if self.fill(sheet, |_| Feed::Column(column))? {
                        let stream = found.map_or_else(|| self.stream(sheet), Ok)?;
                        self.push(sheet, *found.insert(stream), time)?;
                    }
                }
                Ok(found.is_some())
            }
        }
    }

    #[inline]
    fn long_row(&mut self, sheet: &Sheet, column: usize, measures: &[Feed]) -> Result<bool, Error> {
        if !self.fill(sheet, |measure| measures[measure])? {
            // A row without values conflicts with nothing, but it can be its stream's first pass through a repeated hour.
            if let Ok(Time::Twice(earlier, later)) = self.clock.read(sheet, column) {
                self.wait(sheet, (earlier, later))?;
            }
            return Ok(false);
        }
        let (time, stream) = (self.clock.read(sheet, column)?, self.stream(sheet)?);
        match time {
            Time::Twice(earlier, later) => self.wait(sheet, (earlier, later))?,
            Time::Once(time)
                if self.dataset.streams[stream].log.next_time() == Some(time + DAY) && self.clock.ends_a_day(time) =>
            {
                let cause =
                    "this midnight follows the evening of the same date, so it may be the one that ends the day";
                return Err(sheet.at(column, Error::new(cause, "write it as 24:00, or with the next day's date")));
            }
            Time::Once(time) => self.push(sheet, stream, time)?,
        }
        Ok(true)
    }

    fn day_row(&mut self, sheet: &Sheet, date: usize, slots: &[(usize, Slot)]) -> Result<bool, Error> {
        let (mut found, mut passed) = (None, Vec::new());
        for &(column, slot) in slots {
            if !self.fill(sheet, |_| Feed::Column(column))? {
                continue;
            }
            let known =
                found.map_or_else(|| Ok::<_, Error>((self.clock.read_day(sheet, date)?, self.stream(sheet)?)), Ok)?;
            let (day, stream) = *found.insert(known);
            let time = match self.clock.place_slot(day, slot) {
                Ok(Time::Once(time)) => time,
                Ok(Time::Twice(earlier, later)) => {
                    let time = if passed.contains(&earlier) { later } else { earlier };
                    passed.push(time);
                    time
                }
                // Exports fill the slots that a day lacks with zeros.
                Err(_)
                    if self.clock.lacks(day, slot)
                        && self.row.iter().flatten().all(|&value| value == Amount::whole(0)) =>
                {
                    continue;
                }
                Err(problem) => return Err(sheet.at(column, problem)),
            };
            self.push(sheet, stream, time)?;
        }
        Ok(found.is_some())
    }

    /// Reads a value for each measure that the row is for. Returns whether there is any.
    #[inline]
    fn fill(&mut self, sheet: &Sheet, feed_of: impl Fn(usize) -> Feed) -> Result<bool, Error> {
        let mut has_any = false;
        for (measure, (value, &is_picked)) in self.row.iter_mut().zip(&self.picker.picked).enumerate() {
            *value = match feed_of(measure) {
                Feed::Column(column) if is_picked => {
                    self.cells.read(sheet, column, self.positions[measure], &mut self.dataset.notes)?
                }
                Feed::Constant(amount) if is_picked => Some(amount),
                _ => None,
            };
            has_any |= value.is_some();
        }
        Ok(has_any)
    }

    #[inline]
    fn stream(&mut self, sheet: &Sheet) -> Result<usize, Error> {
        self.streams.of_row(sheet, &mut self.cells.numbers, self.dataset, self.known)
    }

    #[inline]
    fn push(&mut self, sheet: &Sheet, stream: usize, time: Instant) -> Result<(), Error> {
        let (log, origin) = (&mut self.dataset.streams[stream].log, Origin::new(self.file, sheet.line()));
        log.push(time, origin, self.dimensions.cell(sheet)?, &self.row);
        let checked = limits::STREAM_VALUES.check(log.rows() as u64 * self.row.len() as u64, self.known.bytes);
        checked.map_err(|problem| problem.at(self.dataset.line_of(origin)))
    }

    #[cold]
    fn wait(&mut self, sheet: &Sheet, times: (Instant, Instant)) -> Result<(), Error> {
        let (origin, values) = (Origin::new(self.file, sheet.line()), self.row.clone());
        let target = Target { cell: self.dimensions.cell(sheet)?, picked: self.picker.picked.clone() };
        self.known.repeated_hours.push(self.streams.ids.read(sheet)?, Waiting { times, origin, target, values });
        Ok(())
    }
}

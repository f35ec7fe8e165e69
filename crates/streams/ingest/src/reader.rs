//! One readings file, row by row, in the long or the wide layout.

use foldhash::{HashMap, HashSet};
use veilsum_common::Error;
use veilsum_common::fixed_point::OutOfRange;
use veilsum_common::text::{counted, quote};
use veilsum_common::time::Instant;
use veilsum_tabular::{Numbers, Sheet, Source};
use veilsum_task::{Code, Combine, Layout, show_stream};

use crate::attributes::{Absent, AttributeColumn, Fixed, Lack, Memory, Roster};
use crate::clock::{Clock, Offsets, Time};
use crate::dataset::{Dataset, FileOutline, Gathered};
use crate::layout::{Values, attribute_columns, long_columns, wide_columns};
use crate::row_log::{Origin, RowLog};
use crate::{consent, limits, settle, stream_id};

/// What earlier files have shown.
#[derive(Default)]
pub(crate) struct Known {
    /// Each stream's position in the dataset.
    streams: HashMap<String, usize>,
    /// Streams that have had a row at the first pass through a repeated time.
    first_passes: HashSet<(String, Instant)>,
    /// Their size, with that of the file being read.
    bytes: u64,
}

pub(crate) fn read(
    dataset: &mut Dataset<'_>,
    known: &mut Known,
    (roster, memory): (Option<&Roster>, Option<Memory<'_>>),
    source: &Source,
    progress: &dyn Fn(u64),
) -> Result<(), Error> {
    let task = dataset.task;
    let mut sheet = Sheet::open(source, &task.headers().collect::<Vec<_>>())?;
    consent::check_heeded(task, &sheet)?;
    known.bytes += source.size();
    let id_columns = stream_id::columns(task, &sheet)?;
    let (attributes, absent) = attribute_columns(task, &sheet, roster)?;
    if let Some(Absent { problem, .. }) = absent.first().filter(|_| memory.is_none()) {
        return Err(problem.clone());
    }
    if let Some(roster) = roster {
        let note = |absent: &Absent<'_>| {
            format!(
                "neither {} nor {} has a column {}, so streams keep what they had",
                roster.name,
                sheet.name(),
                quote(absent.fixed.header())
            )
        };
        dataset.notes.about_files.extend(absent.iter().map(note));
    }
    let mut clock = Clock::new(task);
    let mut outline = FileOutline {
        name: source.name().to_owned(),
        unit: sheet.unit(),
        time_headers: HashMap::default(),
        offsets: Offsets::default(),
    };
    let (values, mut numeric) = match &task.columns().layout {
        Layout::Long { time, time_of_day } => {
            long_columns(task, &sheet, time, time_of_day.as_deref(), &mut clock, &mut dataset.notes.about_files)?
        }
        Layout::Wide => {
            let named: Vec<usize> =
                id_columns.iter().copied().chain(attributes.iter().map(|attribute| attribute.column)).collect();
            wide_columns(&sheet, &named, &mut clock, &mut outline, &mut dataset.notes.about_files)?
        }
    };
    let mut used: Vec<usize> = attributes.iter().map(|attribute| attribute.column).collect();
    used.extend(id_columns.iter().chain(&numeric).chain(&clock.time_of_day));
    used.extend(if let Values::Long { time, .. } = values { Some(time) } else { None });
    sheet.keep_only(used);
    sheet.allow_streaming();
    numeric.extend(attributes.iter().filter_map(AttributeColumn::numeric_column));
    let numbers = Numbers::new(numeric, task.columns().decimal_mark);
    let file = dataset.files.len();
    dataset.files.push(outline);

    let (spelled, last_stream) = (HashMap::default(), (Vec::new(), 0));
    let mut reader = Reader {
        dataset,
        known,
        roster,
        memory,
        absent,
        file,
        id_columns,
        attributes,
        clock,
        numbers,
        spelled,
        counted_streams: 0,
        last_stream,
        spelling: Vec::new(),
    };
    let (mut row, mut reported) = (vec![None; task.measures().len()], 0);
    let (mut rows, mut empty_rows, mut first_empty_line) = (0u64, 0, 0);
    while sheet.advance()? {
        rows += 1;
        if !reader.row(&sheet, &values, &mut row)? {
            first_empty_line = if empty_rows == 0 { sheet.line() } else { first_empty_line };
            empty_rows += 1;
        }
        if sheet.consumed() != reported {
            reported = sheet.consumed();
            progress(reported);
        }
    }

    let Reader { dataset, clock, numbers, .. } = reader;
    let notes = &mut dataset.notes.about_files;
    notes.extend(sheet.notes().chain(clock.note(&sheet)).chain(numbers.note(&sheet)));
    dataset.files[file].offsets = clock.offsets;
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

struct Reader<'r, 'a> {
    dataset: &'r mut Dataset<'a>,
    known: &'r mut Known,
    roster: Option<&'r Roster>,
    memory: Option<Memory<'r>>,
    absent: Vec<Absent<'a>>,
    file: usize,
    id_columns: Vec<usize>,
    attributes: Vec<AttributeColumn<'a>>,
    clock: Clock<'a>,
    numbers: Numbers,
    /// Streams by their *spelling*: the bytes of a row's id and attribute cells, once checked.
    spelled: HashMap<Vec<u8>, usize>,
    /// The spellings, as [`limits::STREAMS`] counts them.
    counted_streams: u64,
    last_stream: (Vec<u8>, usize),
    spelling: Vec<u8>,
}

impl Reader<'_, '_> {
    /// Returns whether the row has any value. `row` is room for one value of each measure.
    #[inline]
    fn row(&mut self, sheet: &Sheet, values: &Values, row: &mut [Option<i64>]) -> Result<bool, Error> {
        let origin = Origin::new(self.file, sheet.line());
        match values {
            Values::Long { time, measures } => {
                for (measure, (value, &column)) in row.iter_mut().zip(measures).enumerate() {
                    *value = column.map_or(Ok(None), |column| self.value(sheet, column, measure))?;
                }
                if row.iter().all(Option::is_none) {
                    return self.pass_over(sheet, *time).map(|()| false);
                }
                let (column, time) = (*time, self.clock.read(sheet, *time)?);
                let stream = self.stream(sheet)?;
                let time = match time {
                    Time::Once(time) => time,
                    Time::Twice(_, later) if self.dataset.streams[stream].log.last_time() > Some(later) => {
                        let cause =
                            "the time comes twice as clocks go back, and the stream's rows are not oldest first";
                        return Err(sheet.at(
                            column,
                            Error::new(cause, "put them in that order, or write times with their offsets"),
                        ));
                    }
                    Time::Twice(earlier, later) => {
                        let id = self.dataset.streams[stream].id.clone();
                        if self.known.first_passes.insert((id, earlier)) { earlier } else { later }
                    }
                };
                self.push(stream, time, origin, row).map(|()| true)
            }
            Values::Wide(times) => {
                let mut found = None;
                for &(column, time) in times {
                    let Some(units) = self.value(sheet, column, 0)? else { continue };
                    let stream = found.map_or_else(|| self.stream(sheet), Ok)?;
                    self.push(stream, time, origin, &[Some(units)])?;
                    found = Some(stream);
                }
                Ok(found.is_some())
            }
        }
    }

    #[inline]
    fn push(&mut self, stream: usize, time: Instant, origin: Origin, row: &[Option<i64>]) -> Result<(), Error> {
        let log = &mut self.dataset.streams[stream].log;
        log.push(time, origin, row);
        let checked = limits::STREAM_VALUES.check(log.rows() as u64 * row.len() as u64, self.known.bytes);
        checked.map_err(|problem| problem.at(self.dataset.line_of(origin)))
    }

    /// A row without values conflicts with nothing, but it can be its stream's first pass through
    /// a repeated hour.
    #[cold]
    fn pass_over(&mut self, sheet: &Sheet, time: usize) -> Result<(), Error> {
        if let Ok(Time::Twice(earlier, _)) = self.clock.read(sheet, time) {
            self.known.first_passes.insert((stream_id::read(sheet, &self.id_columns)?, earlier));
        }
        Ok(())
    }

    #[inline]
    fn value(&mut self, sheet: &Sheet, column: usize, position: usize) -> Result<Option<i64>, Error> {
        let measure = &self.dataset.task.measures()[position];
        let Some(scaled) = self.numbers.read(sheet, column, measure.decimals, &measure.range)? else { return Ok(None) };
        self.dataset.notes.rounding[position].add(scaled);
        // Clamping and sums wait for the round's total. A value too large to hold cannot be summed.
        let is_final = measure.combine == Combine::Error || scaled.units.abs() == i64::MAX;
        let is_clamped = measure.out_of_range == OutOfRange::Clamp && measure.combine == Combine::Error;
        if !measure.range.contains(&scaled.units) && is_final && !is_clamped {
            return Err(sheet.at(column, settle::out_of_range(measure, &quote(&sheet.text(column)?))));
        }
        Ok(Some(scaled.units))
    }

    /// The position of the current row's stream in the dataset.
    #[inline]
    fn stream(&mut self, sheet: &Sheet) -> Result<usize, Error> {
        self.spelling.clear();
        for &column in self.id_columns.iter().chain(self.attributes.iter().map(|attribute| &attribute.column)) {
            let cell = sheet.bytes(column);
            self.spelling.extend_from_slice(&(cell.len() as u32).to_le_bytes());
            self.spelling.extend_from_slice(cell);
        }
        if self.spelling != self.last_stream.0 {
            self.last_stream.1 = match self.spelled.get(&self.spelling) {
                Some(&stream) => stream,
                None => self.newly_spelled_stream(sheet)?,
            };
            std::mem::swap(&mut self.spelling, &mut self.last_stream.0);
        }
        Ok(self.last_stream.1)
    }

    /// A stream's codes as the file of streams gives them, or else as the gateway remembers them.
    fn codes_from_elsewhere(&self, sheet: &Sheet, id: &str) -> Result<(Vec<Code>, Lack), Error> {
        let (task, row) = (self.dataset.task, self.roster.map(|roster| roster.codes(id)).transpose()?.flatten());
        let unlisted = self.roster.filter(|_| row.is_none());
        let remembered = match self.memory {
            Some(memory) if unlisted.is_some() || !self.absent.is_empty() => memory(id)?,
            _ => None,
        };
        let not_listed = |roster: &Roster| {
            let cause = format!("stream {} is not in {}", show_stream(id), roster.name);
            let fix = "add it there, with empty cells for unknown attributes; ids are text, so 007 is not 7";
            sheet.at(self.id_columns[0], Error::new(cause, fix))
        };
        if let Some(roster) = unlisted.filter(|_| remembered.is_none()) {
            return Err(not_listed(roster));
        }
        let (mut codes, version) =
            remembered.map_or((vec![0; task.code_count()], None), |(codes, version)| (codes, Some(version)));
        self.roster.zip(row).into_iter().for_each(|(roster, row)| roster.fill(task, row, &mut codes));

        // An attribute that an amendment has added is needed only for the rounds from then on.
        let mut lack: Lack = None;
        for (position, fixed) in Fixed::all(task).enumerate() {
            let (absent, first) =
                (self.absent.iter().find(|absent| absent.position == position), fixed.first_version(task));
            let problem = match (absent, unlisted) {
                _ if version >= Some(first.version()) => continue,
                (Some(absent), _) => absent.problem.clone().at(format_args!("stream {}", show_stream(id))),
                (None, Some(roster)) if roster.has[position] => not_listed(roster),
                _ => continue,
            };
            match fixed {
                Fixed::Attribute(attribute) if first.version() > 0 => codes[position] = attribute.null_code(),
                _ => return Err(problem),
            }
            if lack.as_ref().is_none_or(|(start, _)| first.start() < *start) {
                lack = Some((first.start(), Box::new(problem)));
            }
        }
        Ok((codes, lack))
    }

    fn newly_spelled_stream(&mut self, sheet: &Sheet) -> Result<usize, Error> {
        self.counted_streams += limits::counted_streams(self.spelling.len());
        limits::STREAMS.check(self.counted_streams, self.known.bytes).map_err(|problem| problem.at(sheet.name()))?;
        let id = stream_id::read(sheet, &self.id_columns)?;
        let (mut codes, lack) = self.codes_from_elsewhere(sheet, &id)?;
        for attribute in &self.attributes {
            attribute.read(sheet, &mut self.numbers, &mut codes)?;
        }
        let streams = &mut self.dataset.streams;
        let position = *self.known.streams.entry(id.clone()).or_insert_with(|| {
            let first_row = Origin::new(self.file, sheet.line());
            streams.push_back(Gathered {
                id: id.clone(),
                attributes: codes.clone(),
                first_row,
                lack,
                log: RowLog::default(),
            });
            streams.len() - 1
        });
        let stream = &self.dataset.streams[position];
        if let Some(attribute) = self.attributes.iter().find(|attribute| attribute.differs(&stream.attributes, &codes))
        {
            return Err(attribute.changed(sheet, &id, &self.dataset.line_of(stream.first_row)));
        }
        self.spelled.insert(self.spelling.clone(), position);
        Ok(position)
    }
}

//! All the files' rows, by stream.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_common::time::Instant;
use veilsum_common::{Progress, Stage};
use veilsum_tabular::{Source, place};
use veilsum_task::{Code, Combine, Layout, Round, Task, show_stream};

use crate::attributes::{Lack, Memory, Roster};
use crate::clock::Signs;
use crate::notes::{Adjustments, Notes};
use crate::reader;
use crate::register::{Remembered, Sequel, Upload};
use crate::row_log::{Entry, Origin, RowLog};
use crate::settle::{self, Conflict};

/// About how many rows a batch holds: enough for every core, and few enough to stay in the cache.
const BATCH_ROWS: usize = 1 << 18;

/// Everything that one device would know.
#[non_exhaustive]
pub struct Stream {
    /// The stream's id. The parts of a composite id are joined by U+001F.
    pub id: String,
    /// A code for each of the task's attributes, and then those of its consent.
    pub attributes: Vec<Code>,
    /// For each of the task's measures, rising rounds with their values in units.
    pub readings: Vec<Vec<(Round, i64)>>,
    /// After [`Dataset::keep_rows`], the times and values that each measure's readings were made from, in order of time.
    /// The values are in billionths of a unit.
    pub rows: Vec<Vec<(Instant, i128)>>,
    /// After [`Dataset::go_on_from`], what to remember of each measure's register, if the task has any.
    pub registers: Vec<Remembered>,
    /// With those, the times whose rises each register's rows give in full.
    pub spans: Vec<Range<Instant>>,
    /// Empty unless it would differ from `readings`.
    unclamped: Vec<Vec<(Round, i64)>>,
}

impl Stream {
    /// After [`Dataset::keep_unclamped`], the readings as they were before any was clamped to its range.
    pub fn unclamped(&self) -> &[Vec<(Round, i64)>] {
        if self.unclamped.is_empty() { &self.readings } else { &self.unclamped }
    }
}

veilsum_core::opaque_debug!(Stream, Dataset<'_>);

/// A stream while its rows are being gathered.
#[derive(Default)]
pub(crate) struct Gathered {
    pub(crate) id: String,
    pub(crate) attributes: Vec<Code>,
    /// The row that gave it its attributes.
    pub(crate) first_row: Origin,
    pub(crate) lack: Lack,
    pub(crate) log: RowLog,
    pub(crate) registers: Vec<Remembered>,
}

/// A file, as far as messages need it after it is closed.
pub(crate) struct FileOutline {
    pub(crate) name: String,
    /// What its rows are counted in.
    pub(crate) unit: &'static str,
    /// In the wide layout, the header above each time.
    pub(crate) time_headers: HashMap<Instant, String>,
    pub(crate) signs: Signs,
}

/// The rows of some files, ready to be handed out stream by stream.
pub struct Dataset<'a> {
    pub(crate) task: &'a Task,
    pub(crate) files: Vec<FileOutline>,
    /// In order of id, once all files are read.
    pub(crate) streams: VecDeque<Gathered>,
    pub(crate) notes: Notes,
    keeps_rows: bool,
    keeps_unclamped: bool,
    upload: Option<Upload>,
    roster: Option<Roster>,
}

impl<'a> Dataset<'a> {
    /// Reads every row of `readings`, taking attributes from `streams` where it has them.
    pub fn read(
        task: &'a Task,
        readings: &[Source],
        streams: Option<&Source>,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        Dataset::read_with(task, readings, streams, None, progress)
    }

    /// Like [`Dataset::read`], but what no file says of a stream's attributes or consent may come from `memory`.
    pub fn read_with(
        task: &'a Task,
        readings: &[Source],
        streams: Option<&Source>,
        memory: Option<Memory<'_>>,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let mut dataset = Dataset::with_notes(task, Notes::new(task));
        let roster = streams.map(|source| Roster::read(task, source, &mut dataset.notes.about_files)).transpose()?;
        let (mut known, mut done) = (reader::Known::default(), 0);
        for source in readings {
            reader::read(&mut dataset, &mut known, (roster.as_ref(), memory), source, &|bytes| {
                progress.report(
                    Stage::Reading,
                    done + bytes.min(source.size()),
                    readings.iter().map(Source::size).sum(),
                )
            })?;
            done += source.size();
        }
        dataset.tally_combined();
        dataset.notes.check_rounding(task)?;
        dataset.notes.about_files.extend(roster.as_ref().and_then(Roster::note));
        dataset.roster = roster.filter(|_| memory.is_some());
        dataset.sort();
        Ok(dataset)
    }

    /// One with no rows yet.
    pub(crate) fn with_notes(task: &'a Task, notes: Notes) -> Self {
        let (files, streams) = Default::default();
        Dataset { task, files, streams, notes, keeps_rows: false, keeps_unclamped: false, upload: None, roster: None }
    }

    /// Rows that are combined are not rounded, so for their measures it is the rounds' values that count.
    fn tally_combined(&mut self) {
        let measures = self.task.measures();
        let may_be_rounded = |&position: &usize| {
            let measure = &measures[position];
            measure.combines_rows() && (measure.combine == Combine::Mean || self.notes.rounding[position].rounded() > 0)
        };
        let positions: Vec<usize> = (0..measures.len()).step_by(self.task.cells()).filter(may_be_rounded).collect();
        if positions.is_empty() {
            return;
        }
        let merged = |mut all: Vec<Adjustments>, more: Vec<Adjustments>| {
            all.iter_mut().zip(&more).for_each(|(all, more)| all.merge(more));
            all
        };
        // A stream that cannot be settled stops the reading later.
        let adjustments = self.streams.par_iter().filter_map(|stream| Some(self.settle(stream).ok()?.1));
        let all = adjustments.reduce(|| vec![Adjustments::default(); measures.len()], merged);
        for position in positions {
            self.notes.rounding[position] = Adjustments::over_cells(self.task, &all, position).combined;
        }
    }

    /// Makes each stream's registers go on from what an earlier upload left in [`Stream::registers`], and leave their last
    /// rounds for a later one to finish. No reading may differ from that unless the upload `revises`, or be from `future` on.
    pub fn go_on_from(
        &mut self,
        remembered: &dyn Fn(&str) -> Result<Vec<Remembered>, Error>,
        revises: bool,
        future: Instant,
    ) -> Result<(), Error> {
        self.upload = Some(Upload { revises, future });
        if self.task.measures().iter().any(|measure| measure.register.is_some()) {
            for stream in &mut self.streams {
                stream.registers = remembered(&stream.id)?;
                stream.registers.resize(self.task.measures().len(), Vec::new());
            }
        }
        Ok(())
    }

    /// After [`Dataset::read_with`], adds the streams without readings that both `memory` and the file of streams have, so
    /// that a change to them is not missed.
    pub fn add_listed(&mut self, memory: Memory<'_>) -> Result<(), Error> {
        let (Some(roster), mut listed) = (self.roster.take(), Vec::new()) else { return Ok(()) };
        for id in roster.ids().filter(|id| !self.has_stream(id)) {
            if let Some(((mut attributes, _), row)) = memory(id)?.zip(roster.codes(id)?) {
                roster.fill(self.task, row, &mut attributes);
                listed.push(Gathered { id: id.clone(), attributes, ..Gathered::default() });
            }
        }
        self.streams.extend(listed);
        self.sort();
        Ok(())
    }

    /// Servers see the order of streams, and a file may be sorted by something secret.
    fn sort(&mut self) {
        self.streams.make_contiguous().par_sort_unstable_by(|one, other| one.id.cmp(&other.id));
    }

    /// Makes later batches fill in [`Stream::rows`].
    pub fn keep_rows(&mut self) {
        self.keeps_rows = true;
    }

    /// Makes later batches keep [`Stream::unclamped`].
    pub fn keep_unclamped(&mut self) {
        self.keeps_unclamped = true;
    }

    /// Finds now any problem that [`Dataset::next_batch`] would, for callers whose work cannot be undone.
    pub fn check(&self) -> Result<(), Error> {
        self.streams.par_iter().find_map_first(|stream| self.settle(stream).err()).map_or(Ok(()), Err)
    }

    /// Whether the stream `id` has yet to be handed out.
    pub fn has_stream(&self, id: &str) -> bool {
        self.streams.binary_search_by(|stream| stream.id.as_str().cmp(id)).is_ok()
    }

    /// How many streams have yet to be handed out.
    pub fn streams_left(&self) -> usize {
        self.streams.len()
    }

    /// The next few streams by id, with one value for each round, or `None` after the last. Their rows'
    /// memory is freed.
    pub fn next_batch(&mut self) -> Result<Option<Vec<Stream>>, Error> {
        let mut rows = 0;
        let has_room = |stream: &&Gathered| {
            let has_room = rows < BATCH_ROWS;
            // However few its rows, a stream has a list of readings for every cell.
            rows += stream.log.rows().max(self.task.cells());
            has_room
        };
        let count = self.streams.iter().take_while(has_room).count();
        let batch: Vec<Gathered> = self.streams.drain(..count).collect();
        // Collected in full first, so that the problem reported does not depend on the threads.
        let settled: Vec<_> = batch.into_par_iter().map(|stream| self.settle(&stream)).collect();
        let mut streams = Vec::new();
        for result in settled {
            let (stream, adjustments) = result?;
            for (total, adjustments) in self.notes.measures.iter_mut().zip(adjustments) {
                total.merge(&adjustments);
            }
            streams.push(stream);
        }
        Ok((count > 0).then_some(streams))
    }

    /// Hands out every batch, and prepares the next while `take` has one.
    pub fn for_each_batch(&mut self, mut take: impl FnMut(Vec<Stream>) -> Result<(), Error>) -> Result<(), Error> {
        let (sender, batches) = std::sync::mpsc::sync_channel(1);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                std::iter::from_fn(|| self.next_batch().transpose()).all(|batch| sender.send(batch).is_ok())
            });
            batches.into_iter().try_for_each(|batch| take(batch?))
        })
    }

    /// What was skipped, rounded, clamped or assumed. Complete after the last batch.
    pub fn notes(&self) -> Vec<String> {
        self.notes.lines(self.task)
    }

    pub(crate) fn line_of(&self, origin: Origin) -> String {
        let FileOutline { name, unit, .. } = &self.files[origin.file()];
        format!("{name}, {unit} {}", origin.line())
    }

    /// The problem of a `stream` with the measure at `position`.
    pub(crate) fn describe(&self, stream: &str, position: usize, conflict: &Conflict) -> Error {
        let measure = &self.task.measures()[position];
        let time_header = |entry: &Entry| self.files[entry.origin.file()].time_headers.get(&entry.time);
        let line_of = |entry: &Entry| {
            let column = time_header(entry).map(|header| format!(", column {}", quote(header)));
            self.line_of(entry.origin) + &column.unwrap_or_default()
        };
        let (entry, problem) = conflict.describe(self.task.calendar(), measure, &show_stream(stream), line_of);
        let FileOutline { name, unit, .. } = &self.files[entry.origin.file()];
        let has_column = matches!(self.task.columns().layout, Layout::Long { .. }) && !measure.column.is_empty();
        match time_header(&entry).or(has_column.then_some(&measure.column)) {
            Some(header) => problem.at(place(name, unit, entry.origin.line(), header)),
            None => problem.at(self.line_of(entry.origin)),
        }
    }

    fn settle(&self, stream: &Gathered) -> Result<(Stream, Vec<Adjustments>), Error> {
        let (calendar, measures) = (self.task.calendar(), self.task.measures());
        let mut adjustments = vec![Adjustments::default(); measures.len()];
        let sequel =
            |remembered: &Remembered| Some(Sequel { upload: self.upload?, remembered: remembered.clone(), span: 0..0 });
        let mut registers: Vec<Sequel> = stream.registers.iter().filter_map(sequel).collect();
        let entries =
            settle::rows(self.task, measures, stream.log.entries(self.task), &mut registers, &mut adjustments);
        let entries = entries.map_err(|(position, conflict)| self.describe(&stream.id, position, &conflict))?;
        let (mut readings, mut rows) = (Vec::new(), Vec::new());
        for (position, entries) in entries.iter().enumerate() {
            let rounds = settle::rounds(calendar, &measures[position], entries, &mut adjustments[position]);
            readings.push(rounds.map_err(|conflict| self.describe(&stream.id, position, &conflict))?);
            if self.keeps_rows {
                rows.push(entries.iter().map(|entry| (entry.time, entry.amount.in_billionths())).collect());
            }
        }
        let mut unclamped = Vec::new();
        if self.keeps_unclamped && adjustments.iter().any(|own| own.clamped > 0) {
            for (position, entries) in entries.iter().enumerate() {
                let mut unbounded = measures[position].clone();
                unbounded.range = i64::MIN..=i64::MAX;
                let rounds = settle::rounds(calendar, &unbounded, entries, &mut Adjustments::default());
                unclamped.push(rounds.map_err(|conflict| self.describe(&stream.id, position, &conflict))?);
            }
        }
        let (registers, spans) = registers.into_iter().map(|sequel| (sequel.remembered, sequel.span)).unzip();
        let last = readings.iter().filter_map(|values| values.last()).map(|&(round, _)| round).max();
        if let Some((_, problem)) = stream.lack.as_ref().filter(|(start, _)| last >= Some(*start)) {
            return Err(Error::clone(problem));
        }
        let (id, attributes) = (stream.id.clone(), stream.attributes.clone());
        Ok((Stream { id, attributes, readings, rows, registers, spans, unclamped }, adjustments))
    }
}

//! All the files' rows, by stream.

use std::collections::VecDeque;

use foldhash::HashMap;
use rayon::prelude::*;
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_common::time::Instant;
use veilsum_common::{Progress, Stage};
use veilsum_tabular::{Source, place};
use veilsum_task::{Code, Round, Task, show_stream};

use crate::attributes::{Lack, Memory, Roster};
use crate::clock::Offsets;
use crate::notes::{Adjustments, Notes};
use crate::row_log::{Entry, Origin, RowLog};
use crate::{reader, settle};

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
    pub rows: Vec<Vec<(Instant, i64)>>,
}

veilsum_core::opaque_debug!(Stream, Dataset<'_>);

/// A stream while its rows are being gathered.
pub(crate) struct Gathered {
    pub(crate) id: String,
    pub(crate) attributes: Vec<Code>,
    /// The row that gave it its attributes.
    pub(crate) first_row: Origin,
    pub(crate) lack: Lack,
    pub(crate) log: RowLog,
}

/// A file, as far as messages need it after it is closed.
pub(crate) struct FileOutline {
    pub(crate) name: String,
    /// What its rows are counted in.
    pub(crate) unit: &'static str,
    /// In the wide layout, the header above each time.
    pub(crate) time_headers: HashMap<Instant, String>,
    pub(crate) offsets: Offsets,
}

/// The rows of some files, ready to be handed out stream by stream.
pub struct Dataset<'a> {
    pub(crate) task: &'a Task,
    pub(crate) files: Vec<FileOutline>,
    /// In order of id, once all files are read.
    pub(crate) streams: VecDeque<Gathered>,
    pub(crate) notes: Notes,
    keeps_rows: bool,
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
        let mut dataset = Dataset {
            task,
            files: Vec::new(),
            streams: VecDeque::new(),
            notes: Notes::new(task),
            keeps_rows: false,
            roster: None,
        };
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
        dataset.notes.check_rounding(task)?;
        dataset.notes.about_files.extend(roster.as_ref().and_then(Roster::note));
        dataset.roster = roster.filter(|_| memory.is_some());
        dataset.sort();
        Ok(dataset)
    }

    /// After [`Dataset::read_with`], adds the streams without readings that both `memory` and the file of streams have, so
    /// that a change to them is not missed.
    pub fn add_listed(&mut self, memory: Memory<'_>) -> Result<(), Error> {
        let (Some(roster), mut listed) = (self.roster.take(), Vec::new()) else { return Ok(()) };
        for id in roster.ids().filter(|id| !self.has_stream(id)) {
            if let Some(((mut attributes, _), row)) = memory(id)?.zip(roster.codes(id)?) {
                roster.fill(self.task, row, &mut attributes);
                listed.push(Gathered {
                    id: id.clone(),
                    attributes,
                    first_row: Origin::new(0, 0),
                    lack: None,
                    log: RowLog::default(),
                });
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
            rows += stream.log.rows();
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
                total.clamped += adjustments.clamped;
                total.repeated += adjustments.repeated;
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

    fn settle(&self, stream: &Gathered) -> Result<(Stream, Vec<Adjustments>), Error> {
        let (calendar, measures) = (self.task.calendar(), self.task.measures());
        let mut adjustments = vec![Adjustments::default(); measures.len()];
        let (mut readings, mut rows) = (Vec::new(), Vec::new());
        for ((measure, entries), adjustments) in
            measures.iter().zip(stream.log.entries(measures.len())).zip(&mut adjustments)
        {
            readings.push(settle::rounds(calendar, measure, &entries, adjustments).map_err(|conflict| {
                let time_header = |entry: &Entry| self.files[entry.origin.file()].time_headers.get(&entry.time);
                let line_of = |entry: &Entry| {
                    let column = time_header(entry).map(|header| format!(", column {}", quote(header)));
                    self.line_of(entry.origin) + &column.unwrap_or_default()
                };
                let (entry, problem) = conflict.describe(calendar, measure, &show_stream(&stream.id), line_of);
                let FileOutline { name, unit, .. } = &self.files[entry.origin.file()];
                problem.at(place(name, unit, entry.origin.line(), time_header(&entry).unwrap_or(&measure.column)))
            })?);
            if self.keeps_rows {
                rows.push(entries.iter().map(|entry| (entry.time, entry.units)).collect());
            }
        }
        let last = readings.iter().filter_map(|values| values.last()).map(|&(round, _)| round).max();
        if let Some((_, problem)) = stream.lack.as_ref().filter(|(start, _)| last >= Some(*start)) {
            return Err(Error::clone(problem));
        }
        Ok((Stream { id: stream.id.clone(), attributes: stream.attributes.clone(), readings, rows }, adjustments))
    }
}

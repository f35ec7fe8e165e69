//! Feeding every stream's runs to the evaluators, on all cores.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use veilsum_common::{Cancellation, Error};
use veilsum_core::tile::{Backend, WIDTH};
use veilsum_protocol::Stretches;
use veilsum_sfss::{Evaluator, Generation, Memo, Round, Tally};
use veilsum_task::{Measure, TreeLayout};

use crate::job::Job;
use crate::pass::{Pass, Source};
use crate::series::{Latest, Series};
use crate::store::{Store, for_each_generation};

/// Batches for each worker, so that one slow batch does not leave the other cores idle.
const BATCHES_PER_WORKER: usize = 64;

/// Says which passes are made.
pub(crate) type Choice = fn(Source) -> bool;

/// A job, and the data that it reads.
#[derive(Clone, Copy)]
pub(crate) struct Scan<'a> {
    pub(crate) backend: Backend,
    pub(crate) store: &'a Store,
    pub(crate) job: &'a Job,
    /// The same plan's jobs in the task's later versions, where a device may count instead.
    pub(crate) later: &'a [(&'a Store, &'a Job)],
}

impl<'a> Scan<'a> {
    pub(crate) fn tree_layouts(&self) -> &'a [TreeLayout] {
        self.store.task.indexes()[usize::from(self.job.index)].tree_layouts()
    }
}

/// Who follows the work, and may stop it.
#[derive(Clone, Copy)]
pub(crate) struct Oversight<'a> {
    /// Told of each batch of streams that is done.
    pub(crate) progress: &'a (dyn Fn(u64) + Sync),
    pub(crate) cancellation: &'a Cancellation,
}

impl<'a> Oversight<'a> {
    pub(crate) fn silent(cancellation: &'a Cancellation) -> Oversight<'a> {
        Oversight { progress: &|_| {}, cancellation }
    }
}

/// This server's shares of the job's table, but for the lattice scheme's sums. `memos` has a list for each
/// of the index's trees, or none.
pub(crate) fn table(
    scan: Scan<'_>,
    choice: Choice,
    memos: &mut [Vec<Memo>],
    oversight: Oversight<'_>,
) -> Result<Vec<Tally>, Error> {
    let (mut memos, cancellation) = (memos.iter_mut(), oversight.cancellation);
    over_trees(scan, cancellation, |layout, is_last| {
        let memos = memos.next().map_or(&mut [][..], |memos| memos);
        tree_table(scan, choice, layout, memos, if is_last { oversight } else { Oversight::silent(cancellation) })
    })
}

/// What must be added to a table in which every enrolment has counted as a stream of its own.
pub(crate) fn double_counts(scan: Scan<'_>, cancellation: &Cancellation) -> Result<Vec<Tally>, Error> {
    let replaced = if scan.later.is_empty() { scan.store.replaced() } else { (0..scan.store.streams()).collect() };
    over_trees(scan, cancellation, |layout, _| {
        let mut feeder = Feeder::new(scan, Source::is_presence, layout, cancellation);
        let passes = std::mem::take(&mut feeder.passes);
        for &stream in replaced.iter().take_while(|_| !cancellation.is_cancelled()) {
            for &(position, pass, _) in &passes {
                feeder.take_back(position, pass, stream);
            }
        }
        feeder.evaluator.finish()
    })
}

/// What must be added to a table in which each of the first `enrolled` streams has counted in every cell of the passes that
/// [look for absences](Pass::looks_for_absences), and no other stream has.
pub(crate) fn absences(scan: Scan<'_>, enrolled: usize, cancellation: &Cancellation) -> Result<Vec<Tally>, Error> {
    let (streams, workers) = (scan.store.streams(), rayon::current_num_threads().min(scan.job.workers));
    let passes = scan.job.passes.iter().filter(|pass| pass.looks_for_absences());
    let passes: Vec<(&Pass, Vec<usize>)> = passes.map(|pass| (pass, pass.used_cells())).collect();
    let batch = (streams / workers + 1).next_multiple_of(WIDTH);
    over_trees(scan, cancellation, |layout, _| {
        let work = |worker: usize| {
            let mut feeder = Feeder::new(scan, Source::is_presence, layout, cancellation);
            let own = (worker * batch..streams.min((worker + 1) * batch)).take_while(|_| !cancellation.is_cancelled());
            for (stream, (pass, cells)) in own.flat_map(|stream| passes.iter().map(move |pass| (stream, pass))) {
                feeder.feed_absences(pass, cells, stream, stream < enrolled);
            }
            feeder.evaluator.finish()
        };
        (0..workers).into_par_iter().map(work).reduce_with(add_tables).unwrap_or_default()
    })
}

/// Adds up the tables of the index's trees, each with its factors. `table_of` is told which is the last.
///
/// After a cancellation a table lacks some streams, so it never leaves here.
fn over_trees(
    scan: Scan<'_>,
    cancellation: &Cancellation,
    mut table_of: impl FnMut(&TreeLayout, bool) -> Vec<Tally>,
) -> Result<Vec<Tally>, Error> {
    let (job, tree_layouts) = (scan.job, scan.tree_layouts());
    let of_tree = |layout: &TreeLayout| {
        let mut table = table_of(layout, layout.number + 1 == tree_layouts[0].number + tree_layouts.len());
        for pass in job.passes.iter().filter(|pass| pass.factor(layout) != 1) {
            let factor = pass.factor(layout) as u64;
            for tally in table.chunks_mut(job.cells).flat_map(|row| &mut row[pass.cells.clone()]) {
                *tally = Tally { sum: tally.sum.wrapping_mul(factor), count: tally.count.wrapping_mul(factor) };
            }
        }
        table
    };
    let table = tree_layouts.iter().map(of_tree).reduce(add_tables).unwrap_or_default();
    cancellation.check().map(|()| table)
}

fn tree_table(
    scan: Scan<'_>,
    choice: Choice,
    layout: &TreeLayout,
    memos: &mut [Memo],
    Oversight { progress, cancellation }: Oversight<'_>,
) -> Vec<Tally> {
    let streams = scan.store.streams();
    let workers = rayon::current_num_threads().min(streams.div_ceil(WIDTH)).clamp(1, scan.job.workers);
    let batch = (streams / (workers * BATCHES_PER_WORKER) + 1).next_multiple_of(WIDTH);
    let memos = memos.chunks_mut(batch / WIDTH).chain(std::iter::repeat_with(Default::default));
    let batches = Mutex::new((0..streams).step_by(batch).zip(memos));
    let next_batch = || batches.lock().unwrap_or_else(PoisonError::into_inner).next();

    let work = |_: usize| {
        let mut feeder = Feeder::new(scan, choice, layout, cancellation);
        while let Some((first, memos)) = next_batch().filter(|_| !cancellation.is_cancelled()) {
            let end = streams.min(first + batch);
            feeder.evaluator.remember(first / WIDTH, memos);
            feeder.feed(first..end);
            progress((end - first) as u64);
        }
        feeder.evaluator.finish()
    };
    (0..workers).into_par_iter().map(work).reduce_with(add_tables).unwrap_or_default()
}

pub(crate) fn add_tables(mut table: Vec<Tally>, other: Vec<Tally>) -> Vec<Tally> {
    for (tally, other) in table.iter_mut().zip(other) {
        *tally += other;
    }
    table
}

/// Where a pass finds its sums in one tree.
#[derive(Clone, Copy)]
struct Words<'a> {
    series: &'a [Series],
    latest: &'a [Latest],
    revised: &'a [Stretches],
    measure: u16,
    value: u32,
    width: usize,
    /// The position of the word for the tree's first lane.
    first: usize,
}

struct Feeder<'a> {
    /// Those that this tree has a part in, each with its position in the job.
    passes: Vec<(usize, &'a Pass, Option<Words<'a>>)>,
    store: &'a Store,
    later: &'a [(&'a Store, &'a Job)],
    evaluator: Evaluator<'a>,
    /// For each cell, the last stream that was counted as present in it.
    last_present: Vec<usize>,
    /// Looked at for each piece too, as one stream of a long history can take minutes.
    cancellation: &'a Cancellation,
}

impl<'a> Feeder<'a> {
    fn new(scan: Scan<'a>, choice: Choice, layout: &TreeLayout, cancellation: &'a Cancellation) -> Self {
        let (Scan { backend, store, job, later }, task) = (scan, &scan.store.task);
        let with_words = |(position, pass): (usize, &'a Pass)| match pass.source {
            Source::Sums(..) if task.lattice().is_some() => None,
            Source::Sums(measure, part) => {
                let words = Words {
                    series: store.series(measure),
                    latest: store.latest(measure),
                    revised: store.revised(measure),
                    measure,
                    value: Measure::value_number(measure, part),
                    width: task.width(measure),
                    first: task.first_word(measure, part, layout),
                };
                Some((position, pass, Some(words)))
            }
            _ => Some((position, pass, None)),
        };
        let is_made = |(_, pass): &(usize, &Pass)| choice(pass.source) && pass.factor(layout) != 0;
        let passes = job.passes.iter().enumerate().filter(is_made).filter_map(with_words).collect();
        let evaluator = Evaluator::new(backend, store.keys(layout.number), &job.nodes, job.cells);
        Feeder { passes, store, later, evaluator, last_present: vec![usize::MAX; job.cells], cancellation }
    }

    fn feed(&mut self, streams: Range<usize>) {
        let passes = std::mem::take(&mut self.passes);
        for first in streams.clone().step_by(WIDTH) {
            let tile = first..streams.end.min(first + WIDTH);
            for &(position, pass, words) in &passes {
                if self.cancellation.is_cancelled() {
                    break;
                }
                match words {
                    Some(words) => self.feed_tile(pass, tile.clone(), words),
                    None if pass.source.is_presence() => {
                        tile.clone().for_each(|stream| self.feed_presence(position, pass, stream))
                    }
                    None => tile.clone().for_each(|stream| self.feed_counts(pass, stream)),
                }
            }
        }
        self.passes = passes;
    }

    /// Where there is one window, a stream that is not revised there goes in at once, and those without a gap together.
    #[inline]
    fn feed_tile(&mut self, pass: &Pass, tile: Range<usize>, words: Words<'_>) {
        let ([(window, cell)], Some(lane)) = (pass.windows(), self.evaluator.only_lane()) else {
            return tile.for_each(|stream| {
                fetch_ahead(stream, pass, words);
                self.feed_sums(pass, stream, words);
            });
        };
        let (mut sums, mut alike, word) = ([(0, 0); WIDTH], 0, words.first + lane);
        for (stream, latest) in tile.clone().zip(&words.latest[tile.clone()]) {
            let mut add_whole = |sum: u64| (sums[alike], alike) = (((stream % WIDTH) as u8, sum), alike + 1);
            if words.revised.get(stream).is_some_and(|own| !own.meeting(words.measure, window).is_empty()) {
                self.feed_sums(pass, stream, words);
            } else if let Some(sum) = latest.sum(window, words.width, word) {
                add_whole(sum);
            } else {
                fetch_ahead(stream, pass, words);
                let Some((runs, ranks)) = words.series[stream].locate(window) else { continue };
                let sum = words.series[stream].sum(&ranks, words.width, word);
                if ranks.end - ranks.start == window.end.abs_diff(window.start) {
                    add_whole(sum);
                } else {
                    self.evaluator.add_gapped((stream, words.value), (runs, window), sum, *cell);
                }
            }
        }
        self.evaluator.add_runs(tile.start / WIDTH, &sums[..alike], words.value, window, *cell);
    }

    /// Runs that only gaps or generations separate have adjacent ranks, so the last brings the ciphertexts of all,
    /// and the prefix sums between are never read.
    #[inline]
    fn feed_sums(&mut self, pass: &Pass, stream: usize, words: Words<'_>) {
        let (series, evaluator) = (&words.series[stream], &mut self.evaluator);
        let sum = |ranks: &Range<u64>, lane: usize| series.sum(ranks, words.width, words.first + lane);
        let mut revised = words.revised.get(stream).map_or(&[][..], |own| own.meeting(words.measure, pass.span()));
        let mut last: Option<(Range<Round>, Generation, Range<u64>, usize)> = None;
        pass.for_each_piece(self.store, stream, |run, rounds, cell| {
            if self.cancellation.is_cancelled() {
                return;
            }
            for_each_generation(&mut revised, rounds, |rounds, generation| {
                let mut ranks = run.rank_of(rounds.start)..run.rank_of(rounds.end);
                if let Some((last_rounds, last_generation, last_ranks, last_cell)) = last.take() {
                    let is_continued = (last_ranks.end, last_cell) == (ranks.start, cell);
                    ranks.start = if is_continued { last_ranks.start } else { ranks.start };
                    let sum = |lane: usize| if is_continued { 0 } else { sum(&last_ranks, lane) };
                    evaluator.add_run_in_lanes(stream, (words.value, last_generation), last_rounds, sum, last_cell);
                }
                last = Some((rounds, generation, ranks, cell));
            });
        });
        if let Some((rounds, generation, ranks, cell)) = last {
            evaluator.add_run_in_lanes(stream, (words.value, generation), rounds, |lane| sum(&ranks, lane), cell);
        }
    }

    /// Gaps do not matter to a count, so neighbouring pieces of one cell add up in the clear.
    #[inline]
    fn feed_counts(&mut self, pass: &Pass, stream: usize) {
        let (mut count, mut held_cell) = (0, 0);
        pass.for_each_piece(self.store, stream, |_, rounds, cell| {
            if cell != held_cell && count > 0 && !self.cancellation.is_cancelled() {
                self.evaluator.add_count(stream, std::mem::take(&mut count), held_cell);
            }
            count += rounds.end.abs_diff(rounds.start);
            held_cell = cell;
        });
        if count > 0 {
            self.evaluator.add_count(stream, count, held_cell);
        }
    }

    /// A device that has re-enrolled counts in a cell by its latest enrolment that has data there.
    #[inline]
    fn feed_presence(&mut self, position: usize, pass: &Pass, stream: usize) {
        self.mark_successors(position, pass, stream);
        pass.for_each_window(self.store, stream, |cell| {
            if std::mem::replace(&mut self.last_present[cell], stream) != stream && !self.cancellation.is_cancelled() {
                self.evaluator.add_count(stream, 1, cell);
            }
        });
    }

    /// Makes `stream` count in just those of `cells` in which it has any round, if so far it `has_counted` in all, or in none.
    #[inline]
    fn feed_absences(&mut self, pass: &Pass, cells: &[usize], stream: usize, has_counted: bool) {
        pass.for_each_window(self.store, stream, |cell| self.last_present[cell] = stream);
        for &cell in cells {
            let count = u64::from(self.last_present[cell] == stream).wrapping_sub(has_counted.into());
            if count != 0 {
                self.evaluator.add_count(stream, count, cell);
            }
        }
    }

    /// Subtracts `stream` from the cells that [`Feeder::feed_presence`] would leave to its successors.
    fn take_back(&mut self, position: usize, pass: &Pass, stream: usize) {
        self.mark_successors(position, pass, stream);
        pass.for_each_window(self.store, stream, |cell| {
            if std::mem::replace(&mut self.last_present[cell], usize::MAX) == stream {
                self.evaluator.add_count(stream, 1u64.wrapping_neg(), cell);
            }
        });
    }

    #[inline]
    fn mark_successors(&mut self, position: usize, pass: &Pass, stream: usize) {
        let widest = pass.widest.as_deref().unwrap_or(pass);
        for later in self.store.successors(stream) {
            widest.for_each_window(self.store, later, |cell| self.last_present[cell] = stream);
        }
        for &(store, job) in self.later {
            let widest = job.passes[position].widest.as_deref().unwrap_or(&job.passes[position]);
            for later in store.enrolments_of(self.store.device(stream)) {
                widest.for_each_window(store, later, |cell| self.last_present[cell] = stream);
            }
        }
    }
}

/// A series points to its runs, and they locate its sums, so they are fetched in that order.
#[inline]
fn fetch_ahead(stream: usize, pass: &Pass, words: Words<'_>) {
    if let Some(series) = words.series.get(stream + 2 * WIDTH) {
        series.prefetch_runs();
    }
    if let Some(series) = words.series.get(stream + WIDTH) {
        series.prefetch_sums(pass.span(), words.width, words.first);
    }
}

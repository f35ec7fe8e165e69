//! Feeding every stream's runs to the evaluators, on all cores.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use veilsum_core::tile::{Backend, WIDTH};
use veilsum_sfss::{Evaluator, Tally};

use crate::job::Job;
use crate::pass::{Pass, Source};
use crate::store::Store;

/// Each worker has its own table; together they stay within this many bytes.
const TABLE_MEMORY: usize = 1 << 30;

/// Batches for each worker, so that one slow batch does not leave the other cores idle.
const BATCHES_PER_WORKER: usize = 64;

/// This server's shares of the job's table.
pub(crate) fn table(job: &Job, store: &Store, backend: Backend, progress: &(dyn Fn(u64) + Sync)) -> Vec<Tally> {
    let streams = store.keys().streams();
    let table_bytes = job.nodes.groups() * job.cells * size_of::<Tally>();
    let workers =
        rayon::current_num_threads().min(streams.div_ceil(WIDTH)).min(TABLE_MEMORY / table_bytes.max(1)).max(1);
    let batch = (streams / (workers * BATCHES_PER_WORKER) + 1).next_multiple_of(WIDTH);
    let next = AtomicUsize::new(0);

    let work = |_: usize| {
        let mut feeder = Feeder::new(job, store, backend);
        loop {
            let first = next.fetch_add(batch, Ordering::Relaxed);
            if first >= streams {
                return feeder.evaluator.finish();
            }
            let end = streams.min(first + batch);
            feeder.feed(first..end);
            progress((end - first) as u64);
        }
    };
    (0..workers).into_par_iter().map(work).reduce_with(add_tables).unwrap_or_default()
}

fn add_tables(mut table: Vec<Tally>, other: Vec<Tally>) -> Vec<Tally> {
    for (tally, other) in table.iter_mut().zip(other) {
        *tally = Tally { sum: tally.sum.wrapping_add(other.sum), count: tally.count.wrapping_add(other.count) };
    }
    table
}

struct Feeder<'a> {
    job: &'a Job,
    store: &'a Store,
    evaluator: Evaluator<'a>,
    /// For each cell, the last stream that was counted as present in it.
    last_present: Vec<usize>,
}

impl<'a> Feeder<'a> {
    fn new(job: &'a Job, store: &'a Store, backend: Backend) -> Self {
        let evaluator = Evaluator::new(backend, store.keys(), &job.nodes, job.cells);
        Feeder { job, store, evaluator, last_present: vec![usize::MAX; job.cells] }
    }

    fn feed(&mut self, streams: Range<usize>) {
        for stream in streams {
            for pass in &self.job.passes {
                self.feed_pass(pass, stream);
            }
        }
    }

    #[inline]
    fn feed_pass(&mut self, pass: &Pass, stream: usize) {
        let Feeder { store, evaluator, last_present, .. } = self;
        match pass.source {
            Source::Sums(measure) => {
                let series = store.series(measure);
                if let Some(upcoming) = series.get(stream + WIDTH) {
                    upcoming.prefetch(pass.span());
                }
                pass.for_each_piece(store, stream, |run, rounds, cell| {
                    let sum = series[stream].sum(run, &rounds);
                    evaluator.add_run(stream, measure.into(), rounds, sum, cell);
                });
            }
            Source::Values(_) | Source::Rows => {
                // Pieces of one cell add up in the clear, as gaps do not matter to a count.
                let mut pending: Option<(usize, u64)> = None;
                pass.for_each_piece(store, stream, |_, rounds, cell| match &mut pending {
                    Some((last_cell, count)) if *last_cell == cell => *count += rounds.end.abs_diff(rounds.start),
                    _ => {
                        if let Some((cell, count)) = pending.replace((cell, rounds.end.abs_diff(rounds.start))) {
                            evaluator.add_count(stream, count, cell);
                        }
                    }
                });
                if let Some((cell, count)) = pending {
                    evaluator.add_count(stream, count, cell);
                }
            }
            Source::Presence => pass.for_each_piece(store, stream, |_, _, cell| {
                if std::mem::replace(&mut last_present[cell], stream) != stream {
                    evaluator.add_count(stream, 1, cell);
                }
            }),
        }
    }
}

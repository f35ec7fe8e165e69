//! The table's sums under the lattice scheme. They come out scaled up, with an error in their low bits.

use std::ops::Range;

use rayon::prelude::*;
use veilsum_common::{Cancellation, Error};
use veilsum_sfss::lattice::{Pool, Prf};
use veilsum_sfss::{NodeSet, Round, Tally};
use veilsum_task::{Measure, Task, TreeLayout};

use crate::evaluate::Scan;
use crate::job::{Job, Jobs};
use crate::pass::{Pass, Source};
use crate::store::Store;
use crate::{Backend, error};

/// The most sums that the servers truncate for one query.
const MAX_SUMS: usize = 1 << 19;

/// One cell's shares of the ciphertexts that count, and of their masks.
type Parts = (u64, u128);

/// The passes that add up values, each with its measure and part.
fn summing(job: &Job) -> impl Iterator<Item = (&Pass, u16, usize)> {
    job.passes.iter().filter_map(|pass| match pass.source {
        Source::Sums(measure, part) => Some((pass, measure, part)),
        _ => None,
    })
}

/// The places in the table of the sums that need truncating.
pub(crate) fn places(job: &Job) -> impl Iterator<Item = usize> {
    let in_row = move |row: usize| {
        summing(job).flat_map(move |(pass, ..)| pass.cells.clone().map(move |cell| row * job.cells + cell))
    };
    (0..job.nodes.groups()).flat_map(in_row)
}

/// Checks, from who reported when, that no cell can pass what the parameters hold exactly.
pub(crate) fn check(
    task: &Task,
    prf: &Prf,
    jobs: &Jobs,
    store: &Store,
    cancellation: &Cancellation,
) -> Result<(), Error> {
    let sums = || jobs.iter().flat_map(places);
    if sums().nth(MAX_SUMS).is_some() {
        return Err(error::too_many_totals(sums().count() as u64, MAX_SUMS as u64));
    }
    let (parameters, weight) = (prf.parameters(), task.consent().and_then(|consent| consent.max_weight()).unwrap_or(1));
    for (pass, measure, part) in jobs.iter().flat_map(summing) {
        let mut cells = vec![[0; 2]; pass.cells.len()];
        for stream in 0..store.streams() {
            cancellation.check()?;
            pass.for_each_piece(store, stream, |_, rounds, cell| {
                let [runs, readings] = &mut cells[cell - pass.cells.start];
                (*runs, *readings) = (*runs + 1, *readings + rounds.end.abs_diff(rounds.start));
            });
        }
        let most_readings = (u128::from(parameters.max_total()) / task.magnitude(measure, part).max(1)) as u64;
        for (which, (what, limit)) in
            [("unbroken runs", parameters.max_runs() / u64::from(weight)), ("readings", most_readings)]
                .into_iter()
                .enumerate()
        {
            if let Some(count) = cells.iter().map(|cell| cell[which]).max().filter(|&count| count > limit) {
                return Err(error::beyond_lattice(what, count, limit));
            }
        }
    }
    Ok(())
}

/// Puts this server's shares, modulo p, into the table's [`places`].
pub(crate) fn fill(scan: Scan<'_>, prf: &Prf, table: &mut [Tally], cancellation: &Cancellation) -> Result<(), Error> {
    let (Scan { backend, store, job, .. }, task, tree_layouts) = (scan, &scan.store.task, scan.tree_layouts());
    let mut by_class = vec![Vec::new(); job.nodes.groups()];
    for leaf in &job.plan.leaves {
        by_class[leaf.class as usize].push((leaf.depth.into(), leaf.point, 0));
    }
    let batch = store.streams().div_ceil(rayon::current_num_threads().div_ceil(by_class.len().max(1))).max(1);

    table.par_chunks_mut(job.cells.max(1)).zip(by_class).try_for_each(|(row, leaves)| {
        let class = Class {
            backend,
            task,
            prf,
            job,
            store,
            cancellation,
            nodes: NodeSet::across_lanes(&tree_layouts[0].tree, leaves)?,
        };
        let of_batch = |first: usize| {
            let mut parts = vec![(0, 0); job.cells];
            for layout in tree_layouts {
                class.add_tree(layout, first..store.streams().min(first + batch), &mut parts)?;
            }
            Ok(parts)
        };
        let batches: Vec<Vec<Parts>> =
            (0..store.streams()).into_par_iter().step_by(batch).map(of_batch).collect::<Result<_, Error>>()?;
        for cell in summing(job).flat_map(|(pass, ..)| pass.cells.clone()) {
            let add = |(words, masks): Parts, parts: &Vec<Parts>| {
                (words.wrapping_add(parts[cell].0), masks.wrapping_add(parts[cell].1))
            };
            let (words, masks) = batches.iter().fold((0, 0), add);
            row[cell].sum = prf.parameters().share(store.role(), words, masks);
        }
        Ok(())
    })
}

/// One row of the table.
struct Class<'a> {
    backend: Backend,
    task: &'a Task,
    prf: &'a Prf,
    job: &'a Job,
    store: &'a Store,
    cancellation: &'a Cancellation,
    nodes: NodeSet,
}

impl Class<'_> {
    fn add_tree(&self, layout: &TreeLayout, streams: Range<usize>, parts: &mut [Parts]) -> Result<(), Error> {
        let Class { job, store, .. } = self;
        for measure in 0..self.task.measures().len() as u16 {
            let passes = summing(job).filter(|&(pass, own, _)| own == measure && pass.factor(layout) != 0);
            let passes: Vec<(&Pass, usize)> = passes.map(|(pass, _, part)| (pass, part)).collect();
            let spans = passes.iter().map(|(pass, _)| pass.span().clone());
            let Some(span) = spans.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end)) else {
                continue;
            };

            let (mut pool, width) = (Pool::new(self.backend, self.prf, store.role()), self.task.width(measure));
            for (stream, series) in streams.clone().zip(&store.series(measure)[streams.clone()]) {
                self.cancellation.check()?;
                let rounds = series.rounds().within(&span);
                if rounds.count() == 0 {
                    continue;
                }
                let indicator = pool.add(store.vector_key(layout.number, stream), &self.nodes, &rounds)?;
                for &(pass, part) in &passes {
                    let indicator = indicator.wrapping_mul(pass.factor(layout) as u64);
                    pass.for_each_piece(store, stream, |run, rounds, cell| {
                        let sum = series.sum(&(run.rank_of(rounds.start)..run.rank_of(rounds.end)), width, part);
                        parts[cell].0 = parts[cell].0.wrapping_add(indicator.wrapping_mul(sum));
                    });
                }
            }
            for (pass, part) in passes {
                self.cancellation.check()?;
                let (windows, cells): (Vec<Range<Round>>, Vec<usize>) = pass.windows().iter().cloned().unzip();
                for (mask, cell) in pool.masks(Measure::value_number(measure, part), &windows).into_iter().zip(cells) {
                    parts[cell].1 = parts[cell].1.wrapping_add(mask.wrapping_mul(pass.factor(layout) as u128));
                }
            }
        }
        Ok(())
    }
}

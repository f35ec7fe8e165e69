//! A job's table from the rollups.
//!
//! Distinct streams do not add up over time. In one round they are the rows. Over more, they are all the enrolled less
//! those that are absent, which are usually few, and are found from who reported when.

use veilsum_common::{Cancellation, Error};
use veilsum_core::Role;
use veilsum_sfss::Tally;

use super::layout::{Layout, blocks_of, in_block, places};
use super::{ALL_STREAMS, Rollups};
use crate::evaluate::{Scan, absences, add_tables, double_counts};
use crate::job::Job;
use crate::pass::{Pass, Source};

/// Where the rollups have all that a job reads.
pub(crate) struct Lookup<'a> {
    rollups: &'a Rollups,
    layout: &'a Layout,
    /// Each of the job's nodes, by its number in the index, with its row of the table.
    nodes: Vec<(usize, usize)>,
}

impl Rollups {
    /// There is none if the job visits a lane without rollups, or a block that is not complete.
    pub(crate) fn lookup(&self, job: &Job) -> Option<Lookup<'_>> {
        let layout = self.layout.as_ref().filter(|_| self.room > 0)?;
        let is_complete = |number: i64| self.blocks.get(&number).is_some_and(|block| block.streams == ALL_STREAMS);
        let mut windows = job.passes.iter().flat_map(Pass::windows).map(|(rounds, _)| blocks_of(rounds));
        let is_covered = windows.all(|numbers| self.occupied.within(&numbers).ranges().flatten().all(is_complete));
        let own = &layout.indexes[usize::from(job.index)];
        let nodes =
            job.leaves().iter().map(|leaf| Some((own.number(leaf.depth.into(), leaf.point)?, leaf.class as usize)));
        is_covered.then(|| nodes.collect()).flatten().map(|nodes| Lookup { rollups: self, layout, nodes })
    }
}

impl Lookup<'_> {
    /// The words that it adds up for `job`, at most.
    pub(crate) fn additions(&self, job: &Job) -> u64 {
        job.passes.iter().map(|pass| pass.rounds().saturating_mul(self.nodes.len() as u64)).fold(0, u64::saturating_add)
    }

    /// This server's shares of the job's table.
    pub(crate) fn table(&self, scan: Scan<'_>, cancellation: &Cancellation) -> Result<Vec<Tally>, Error> {
        let (job, index) = (scan.job, usize::from(scan.job.index));
        let mut table = vec![Tally::default(); job.nodes.groups() * job.cells];
        for pass in &job.passes {
            cancellation.check()?;
            if pass.looks_for_absences() {
                let (enrolled, cells) =
                    (&self.rollups.enrolled.counts[self.layout.first_node(index)..], pass.used_cells());
                for (&(node, row), cell) in self.nodes.iter().flat_map(|own| cells.iter().map(move |cell| (own, cell)))
                {
                    table[row * job.cells + cell] += Tally { sum: 0, count: enrolled[node] };
                }
            } else {
                self.add_pass(&mut table, job, pass);
            }
        }
        if scan.store.role() == Role::Helper {
            table
                .iter_mut()
                .for_each(|own| *own = Tally { sum: own.sum.wrapping_neg(), count: own.count.wrapping_neg() });
        }
        if job.passes.iter().any(Pass::looks_for_absences) {
            table = add_tables(table, absences(scan, self.rollups.enrolled.streams, cancellation)?);
        }
        Ok(add_tables(table, double_counts(scan, cancellation)?))
    }

    fn add_pass(&self, table: &mut [Tally], job: &Job, pass: &Pass) {
        let index = usize::from(job.index);
        let counts = self.layout.counts(index, pass.source.measure());
        let sums = if let Source::Sums(measure, part) = pass.source {
            Some(self.layout.sums(index, measure, part))
        } else {
            None
        };
        for (rounds, cell) in pass.windows() {
            for (&number, block) in self.rollups.blocks.range(blocks_of(rounds)) {
                let places = places(&in_block(number, rounds));
                let total = |line: usize| {
                    block.lines[line][places.clone()].iter().fold(0u64, |sum, own| sum.wrapping_add(*own))
                };
                for &(node, row) in &self.nodes {
                    let sum = sums.map_or(0, |first| total(first + node));
                    table[row * job.cells + cell] += Tally { sum, count: total(counts + node) };
                }
            }
        }
    }
}

//! A job's table from the rollups.
//!
//! Distinct streams do not add up over time. In one round they are the rows. Over more, they are all the enrolled less
//! those that are absent, which are usually few, and are found from who reported when.

use veilsum_common::{Cancellation, Error};
use veilsum_core::Role;
use veilsum_protocol::Leaf;
use veilsum_sfss::Tally;

use super::Rollups;
use super::layout::{Layout, ROUNDS, blocks_of, in_block, places};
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
    /// There is none if the job visits a lane without rollups, or starts by the newest block that is lacking. Going by
    /// its own blocks would tell an analyst in which of them anyone has reported.
    pub(crate) fn lookup(&self, job: &Job) -> Option<Lookup<'_>> {
        let layout = self.layout.as_ref().filter(|_| self.room > 0)?;
        let first_blocks = job.passes.iter().filter_map(|pass| Some(blocks_of(&pass.windows().first()?.0).start));
        if first_blocks.min().is_some_and(|first| self.lacking.last() >= Some(&first)) {
            return None;
        }
        let own = &layout.indexes[usize::from(job.index)];
        let node = |leaf: &Leaf| Some((own.number(leaf.depth.into(), leaf.point)?, leaf.class as usize));
        Some(Lookup { rollups: self, layout, nodes: job.leaves().iter().map(node).collect::<Option<_>>()? })
    }
}

impl Lookup<'_> {
    /// The words that it adds up for `job`, at most.
    pub(crate) fn additions(&self, job: &Job) -> u64 {
        let rounds = job.passes.iter().map(|pass| pass.rounds().min(self.rollups.room.saturating_mul(ROUNDS) as u64));
        rounds.fold(0, u64::saturating_add).saturating_mul(self.nodes.len() as u64)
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

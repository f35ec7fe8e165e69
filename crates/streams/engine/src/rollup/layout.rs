//! Where a block of rollups has the shares of each index, value, node and round, and how one stream's are added to it.

use std::ops::Range;

use veilsum_core::tile::Backend;
use veilsum_core::{Keystream, tweak};
use veilsum_protocol::EncryptedRun;
use veilsum_sfss::{KeyStore, Round};
use veilsum_task::{Measure, Task, TreeLayout};
use veilsum_validity::{NodeShares, Nodes};

/// The rounds in a block. Stored blocks depend on this and on [`LANE_NODES`].
pub(super) const ROUNDS: usize = 32;

/// A larger lane has no rollups, since every value costs an AES block for each node as it comes in.
const LANE_NODES: usize = 1 << 10;

/// A block's boundaries, and room to fill the kernel's last group.
const BOUNDARIES: usize = (ROUNDS + 1).next_multiple_of(Keystream::GROUP);

/// The shares of one node and one column in each round of a block.
pub(super) type Line = [u64; ROUNDS];

/// A block has a [`Line`] for each index, column and node. The trees of an index are added up, each with its factor.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) indexes: Vec<Nodes>,
    /// For each index, the nodes of those before it, and then those of all.
    nodes_before: Vec<usize>,
    /// For each measure, its first column, and then the column of rows. A measure has one for its number of values, and then
    /// one for each part.
    first_columns: Vec<usize>,
}

/// One stream's shares in one tree, to be added or taken away.
pub(super) struct Contribution<'a> {
    layout: &'a Layout,
    task: &'a Task,
    index: usize,
    tree: &'a TreeLayout,
    shares: NodeShares,
}

impl Layout {
    /// There is none if the task has no lane that is small enough, or could not be verified.
    pub(super) fn new(task: &Task) -> Option<Layout> {
        let shapes = task.scheme().ok()?.shapes();
        let nodes = |index: &veilsum_task::Index| Nodes::new(&shapes[index.tree_layouts()[0].number], LANE_NODES);
        let indexes: Vec<Nodes> = task.indexes().iter().map(nodes).collect();
        let nodes_before = running_totals(indexes.iter().map(Nodes::count));
        let first_columns = running_totals(task.measures().iter().map(|measure| 1 + measure.parts()));
        Some(Layout { indexes, nodes_before, first_columns }).filter(|layout| layout.nodes() > 0)
    }

    /// The nodes of all indexes.
    pub(super) fn nodes(&self) -> usize {
        self.nodes_before[self.indexes.len()]
    }

    pub(super) fn first_node(&self, index: usize) -> usize {
        self.nodes_before[index]
    }

    /// With one measure, its values are the rows.
    pub(super) fn has_row_column(&self) -> bool {
        self.first_columns.len() > 2
    }

    fn columns(&self) -> usize {
        self.first_columns[self.first_columns.len() - 1] + usize::from(self.has_row_column())
    }

    /// The lines of a block.
    pub(super) fn lines(&self) -> usize {
        self.nodes() * self.columns()
    }

    /// The first line that counts a measure's values, or rows, in an index.
    pub(super) fn counts(&self, index: usize, measure: Option<u16>) -> usize {
        let rows = if self.has_row_column() { self.columns() - 1 } else { 0 };
        measure.map_or(rows, |measure| self.first_columns[usize::from(measure)]) * self.nodes() + self.first_node(index)
    }

    /// The first line that sums a part of a measure's values in an index.
    pub(super) fn sums(&self, index: usize, measure: u16, part: usize) -> usize {
        self.counts(index, Some(measure)) + (1 + part) * self.nodes()
    }

    /// A stream's shares in each tree that has rollups.
    pub(super) fn open<'a>(
        &'a self,
        task: &'a Task,
        keys: &'a [KeyStore],
        stream: usize,
    ) -> impl Iterator<Item = Contribution<'a>> {
        let indexes = task.indexes().iter().zip(&self.indexes).enumerate().filter(|(_, (_, nodes))| nodes.count() > 0);
        indexes.flat_map(move |(index, (own, nodes))| {
            own.tree_layouts().iter().map(move |tree| {
                let shares = nodes.open(Backend::fastest(), &keys[tree.number].key(stream));
                Contribution { layout: self, task, index, tree, shares }
            })
        })
    }
}

impl Contribution<'_> {
    /// Adds `sign` times the stream to `counts`, which has one for each node of all indexes.
    pub(super) fn add_stream(&self, counts: &mut [u64], sign: i64) {
        for (count, share) in counts[self.layout.first_node(self.index)..].iter_mut().zip(self.indicators(sign)) {
            *count = count.wrapping_add(share);
        }
    }

    /// Adds `sign` times a value of `measure`, or a row, to each of `rounds`, which lie in `block`.
    pub(super) fn add_counts(&self, block: &mut [Line], measure: Option<u16>, rounds: &Range<Round>, sign: i64) {
        let places = places(rounds);
        for (line, share) in block[self.layout.counts(self.index, measure)..].iter_mut().zip(self.indicators(sign)) {
            line[places.clone()].iter_mut().for_each(|count| *count = count.wrapping_add(share));
        }
    }

    /// Adds `sign` times those `rounds` of a run that lie in `block`.
    pub(super) fn add_run(&self, block: &mut [Line], run: &EncryptedRun, rounds: &Range<Round>, sign: i64) {
        self.add_counts(block, Some(run.measure), rounds, sign);
        let (places, width) = (places(rounds), usize::from(run.width));
        let words = &run.ciphertexts[rounds.start.abs_diff(run.first) as usize * width..][..places.len() * width];
        for part in 0..self.task.measures()[usize::from(run.measure)].parts() {
            let (value, mut tweaks) = (Measure::value_number(run.measure, part), [0; BOUNDARIES]);
            for (tweak, round) in tweaks.iter_mut().zip(rounds.start..=rounds.end) {
                *tweak = tweak::mask(value, run.generation, round);
            }
            let factor = (sign * if part == 0 { self.tree.for_values } else { self.tree.for_counts }) as u64;
            let (first_word, first_line) =
                (self.task.first_word(run.measure, part, self.tree), self.layout.sums(self.index, run.measure, part));
            let (mut lines, tweaks) =
                (block[first_line..].iter_mut(), &tweaks[..(places.len() + 1).next_multiple_of(Keystream::GROUP)]);
            self.shares.for_each::<BOUNDARIES>(tweaks, |lane, indicator, masks| {
                let sums = lines.next().map_or(&mut [][..], |line| &mut line[places.clone()]);
                for ((sum, round), masks) in sums.iter_mut().zip(words.chunks_exact(width)).zip(masks.windows(2)) {
                    let share = indicator.wrapping_mul(round[first_word + lane]).wrapping_add(masks[0]);
                    *sum = sum.wrapping_add(share.wrapping_sub(masks[1]).wrapping_mul(factor));
                }
            });
        }
    }

    fn indicators(&self, sign: i64) -> impl Iterator<Item = u64> {
        let factor = (sign * self.tree.for_counts) as u64;
        self.shares.indicators().map(move |share| share.wrapping_mul(factor))
    }
}

/// The numbers of the blocks that have any of `rounds`, which are not empty.
pub(super) fn blocks_of(rounds: &Range<Round>) -> Range<i64> {
    rounds.start.div_euclid(ROUNDS as i64)..(rounds.end - 1).div_euclid(ROUNDS as i64) + 1
}

/// Those of `rounds` that lie in a block.
pub(super) fn in_block(number: i64, rounds: &Range<Round>) -> Range<Round> {
    let own = rounds_of(number);
    rounds.start.max(own.start)..rounds.end.min(own.end)
}

pub(super) fn rounds_of(number: i64) -> Range<Round> {
    number * ROUNDS as i64..(number + 1) * ROUNDS as i64
}

/// Where a [`Line`] has `rounds`, which lie in one block.
pub(super) fn places(rounds: &Range<Round>) -> Range<usize> {
    let first = rounds.start.rem_euclid(ROUNDS as i64) as usize;
    first..first + rounds.end.abs_diff(rounds.start) as usize
}

fn running_totals(numbers: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut totals = vec![0];
    numbers.for_each(|number| totals.push(totals[totals.len() - 1] + number));
    totals
}

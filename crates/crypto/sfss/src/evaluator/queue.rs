//! The runs and counts that wait for a walk over one tile, and the masks that they need.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::tile::{Pair, Row, Sums, TileHash, WIDTH};
use veilsum_core::{Secret, tweak};

use super::Tally;
use crate::{Generation, Round, Run};

/// Runs or counts in a full queue. Fewer would repeat the walk too often, and more would not stay
/// in the second-level cache while every node passes over them.
pub(super) const CAPACITY: usize = 4096;

/// Matches no run, as no tile has this slot.
const NO_BOUNDARY: (u8, (u32, Generation), Round) = (u8::MAX, (0, 0), 0);

#[derive(Debug)]
pub(super) struct Queue {
    runs: Vec<QueuedRun>,
    /// For each run, its ciphertexts' sums in the nodes' lanes after the first.
    other_sums: Vec<u64>,
    other_lanes: usize,
    sequels: Vec<Sequel>,
    counts: Vec<QueuedCount>,
    /// Runs and counts pushed, whether or not they were merged.
    pushed: usize,
    /// The boundaries of the runs, two to a pair. A stream with an odd number wastes half a pair.
    tweaks: Vec<Pair>,
    /// The slot in the tile that each pair belongs to.
    slots: Vec<u8>,
    /// The slot, value, generation and round of the last boundary, and its position, counting two to a pair.
    last: (u8, (u32, Generation), Round),
    last_position: usize,
    /// For each boundary, the sum of its masks over the nodes of the current stretch.
    masks: Secret<Vec<Pair>>,
}

#[derive(Debug)]
struct QueuedRun {
    ciphertext_sum: u64,
    rounds: u64,
    cell: usize,
    /// The position of the run's first boundary. The second follows it.
    boundary: u32,
    slot: u8,
}

/// Runs for one cell whose ciphertexts and rounds are counted elsewhere, as with an earlier run of their stream. All that
/// is left of each is a pair of masks.
#[derive(Debug)]
struct Sequel {
    pairs: Range<usize>,
    cell: usize,
}

#[derive(Debug)]
struct QueuedCount {
    count: u64,
    /// Of runs whose masks are all in a [`Sequel`].
    ciphertext_sum: u64,
    cell: usize,
    slot: u8,
}

impl Queue {
    pub(super) fn new(lanes: usize) -> Queue {
        let masks = Secret::new(vec![Pair::default(); CAPACITY + 1]);
        Queue {
            runs: Vec::new(),
            other_sums: Vec::new(),
            other_lanes: lanes.saturating_sub(1),
            sequels: Vec::new(),
            counts: Vec::new(),
            pushed: 0,
            tweaks: Vec::new(),
            slots: Vec::new(),
            last: NO_BOUNDARY,
            last_position: 0,
            masks,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pushed == 0
    }

    #[inline]
    pub(super) fn has_room(&self, items: usize) -> bool {
        self.pushed + items <= CAPACITY
    }

    pub(super) fn clear(&mut self) {
        self.runs.clear();
        self.other_sums.clear();
        self.sequels.clear();
        self.counts.clear();
        self.pushed = 0;
        self.tweaks.clear();
        self.slots.clear();
        self.last = NO_BOUNDARY;
    }

    #[inline]
    pub(super) fn push_count(&mut self, slot: u8, count: u64, cell: usize) {
        self.pushed += 1;
        self.counts.push(QueuedCount { count, ciphertext_sum: 0, cell, slot });
    }

    /// Adds at most one pair. A run that starts where the previous one ended shares that boundary.
    #[inline(always)]
    pub(super) fn push_run(
        &mut self,
        slot: u8,
        value: (u32, Generation),
        rounds: Range<Round>,
        ciphertext_sum: u64,
        cell: usize,
    ) {
        let end = tweak::mask(value.0, value.1, rounds.end);
        let mut boundary = self.last_position;
        let is_apart = self.last != (slot, value, rounds.start);
        if is_apart {
            boundary = 2 * self.tweaks.len();
            self.push_pair(slot, [tweak::mask(value.0, value.1, rounds.start), end]);
        } else if boundary.is_multiple_of(2) {
            self.tweaks[boundary / 2].0[1] = end;
        } else {
            self.push_pair(slot, [end, end]);
        }
        (self.last, self.last_position) = ((slot, value, rounds.end), boundary + 1);
        let rounds = rounds.end.wrapping_sub(rounds.start) as u64;
        self.pushed += 1;
        let Some(before) = self.runs.last_mut().filter(|before| (before.slot, before.cell) == (slot, cell) && is_apart)
        else {
            return self.runs.push(QueuedRun { ciphertext_sum, rounds, cell, boundary: boundary as u32, slot });
        };
        before.ciphertext_sum = before.ciphertext_sum.wrapping_add(ciphertext_sum);
        before.rounds = before.rounds.wrapping_add(rounds);
        self.push_sequel(boundary / 2..boundary / 2 + 1, cell);
    }

    #[inline]
    fn push_sequel(&mut self, pairs: Range<usize>, cell: usize) {
        match self.sequels.last_mut() {
            Some(sequel) if (sequel.pairs.end, sequel.cell) == (pairs.start, cell) => sequel.pairs.end = pairs.end,
            _ => self.sequels.push(Sequel { pairs, cell }),
        }
    }

    /// Adds the parts of `runs` that lie in `window`, with the sum of all their ciphertexts. Such streams' masks add up in
    /// one loop, whose end is the only branch that depends on where the gaps are.
    #[inline]
    pub(super) fn push_gapped(
        &mut self,
        (slot, value): (u8, u32),
        (runs, window): (&[Run], &Range<Round>),
        ciphertext_sum: u64,
        cell: usize,
    ) {
        let [first, last] = [&runs[0], &runs[runs.len() - 1]];
        let (start, end) = (first.rounds.start.max(window.start), last.rounds.end.min(window.end));
        let (tweak, pairs) = (|round: Round| tweak::mask(value, 0, round), self.tweaks.len());
        self.tweaks.extend(runs.iter().map(|run| Pair([tweak(run.rounds.start), tweak(run.rounds.end)])));
        self.tweaks[pairs].0[0] = tweak(start);
        self.tweaks[pairs + runs.len() - 1].0[1] = tweak(end);
        self.slots.resize(pairs + runs.len(), slot);
        self.push_sequel(pairs..pairs + runs.len(), cell);
        self.counts.push(QueuedCount { count: last.rank_of(end) - first.rank_of(start), ciphertext_sum, cell, slot });
        (self.last, self.pushed) = (NO_BOUNDARY, self.pushed + runs.len());
    }

    /// Adds the same run for several slots, each with its ciphertexts' sum.
    #[inline]
    pub(super) fn push_alike(&mut self, sums: &[(u8, u64)], value: u32, rounds: &Range<Round>, cell: usize) {
        let pair = Pair([rounds.start, rounds.end].map(|round| tweak::mask(value, 0, round)));
        let (rounds, first) = (rounds.end.wrapping_sub(rounds.start) as u64, self.tweaks.len());
        self.runs.extend(sums.iter().enumerate().map(|(n, &(slot, ciphertext_sum))| QueuedRun {
            ciphertext_sum,
            rounds,
            cell,
            boundary: 2 * (first + n) as u32,
            slot,
        }));
        self.tweaks.resize(first + sums.len(), pair);
        self.slots.extend(sums.iter().map(|&(slot, _)| slot));
        (self.last, self.pushed) = (NO_BOUNDARY, self.pushed + sums.len());
    }

    /// Gives the run that was just pushed its sums in the other lanes.
    #[inline]
    pub(super) fn add_other_lanes(&mut self, sums: impl Iterator<Item = u64>) {
        let first = (self.runs.len() - 1) * self.other_lanes;
        if first == self.other_sums.len() {
            return self.other_sums.extend(sums);
        }
        for (before, sum) in self.other_sums[first..].iter_mut().zip(sums) {
            *before = before.wrapping_add(sum);
        }
    }

    #[inline]
    fn push_pair(&mut self, slot: u8, tweaks: [u128; 2]) {
        self.tweaks.push(Pair(tweaks));
        self.slots.push(slot);
    }

    /// Computes one node's mask at every boundary.
    pub(super) fn mask(&mut self, hash: &TileHash, mask_keys: &Row, mode: Sums) {
        let masks = &mut self.masks.expose_mut()[..self.tweaks.len()];
        hash.masks(mask_keys, &self.slots, &self.tweaks, mode, masks);
    }

    /// Adds the current stretch's shares to its row of the table. `lane` counts among the nodes' lanes.
    #[inline(never)]
    pub(super) fn settle(&self, indicators: &Row, lane: usize, row: &mut [Tally]) {
        let indicator = |slot: u8| indicators.0[usize::from(slot) % WIDTH] as u64;
        // The remainder changes nothing, and spares each look-up its bounds check.
        let masks = &Pair::flatten(self.masks.expose())[..2 * CAPACITY + 1];
        let tally = |run: &QueuedRun, ciphertext_sum: u64| {
            let boundary = run.boundary as usize % (2 * CAPACITY);
            let unmasking = (masks[boundary] as u64).wrapping_sub(masks[boundary + 1] as u64);
            let sum = indicator(run.slot).wrapping_mul(ciphertext_sum).wrapping_add(unmasking);
            (run.cell, Tally { sum, count: indicator(run.slot).wrapping_mul(run.rounds) })
        };
        match lane.checked_sub(1) {
            None => add_to_cells(self.runs.iter().map(|run| tally(run, run.ciphertext_sum)), row),
            Some(other) => {
                let runs = self.runs.iter().zip(self.other_sums.chunks_exact(self.other_lanes));
                add_to_cells(runs.map(|(run, sums)| tally(run, sums[other])), row);
            }
        }
        for Sequel { pairs, cell } in &self.sequels {
            let unmask =
                |sum: u64, Pair([start, end]): &Pair| sum.wrapping_add(*start as u64).wrapping_sub(*end as u64);
            row[*cell].sum = self.masks.expose()[pairs.clone()].iter().fold(row[*cell].sum, unmask);
        }
        let counts = self.counts.iter().map(|&QueuedCount { count, ciphertext_sum, cell, slot }| {
            let [sum, count] = [ciphertext_sum, count].map(|term| indicator(slot).wrapping_mul(term));
            (cell, Tally { sum, count })
        });
        add_to_cells(counts, row);
    }
}

/// Neighbours for one cell add up in registers, and do not each wait for the last one's store.
#[inline]
fn add_to_cells(mut terms: impl Iterator<Item = (usize, Tally)>, row: &mut [Tally]) {
    let Some((mut cell, mut pending)) = terms.next() else { return };
    for (next_cell, term) in terms {
        if next_cell != cell {
            row[cell] += pending;
            (cell, pending) = (next_cell, Tally::default());
        }
        pending += term;
    }
    row[cell] += pending;
}

//! The runs and counts that wait for a walk over one tile, and the masks that they need.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::Secret;
use veilsum_core::tile::{Pair, Row, Sums, TileHash, WIDTH};

use super::Tally;
use crate::{Round, tweak};

/// Runs or counts in a full queue. Fewer would repeat the walk too often, and more would not stay
/// in the second-level cache while every node passes over them.
const CAPACITY: usize = 4096;

#[derive(Debug)]
pub(super) struct Queue {
    runs: Vec<QueuedRun>,
    counts: Vec<QueuedCount>,
    /// The boundaries of the runs, two to a pair. A stream with an odd number wastes half a pair.
    tweaks: Vec<Pair>,
    /// The slot in the tile that each pair belongs to.
    slots: Vec<u8>,
    /// The last boundary: its position, counting two to a pair, and its slot and tweak.
    last: Option<(usize, u8, u128)>,
    /// For each boundary, the sum of its masks over the nodes of the current group.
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

#[derive(Debug)]
struct QueuedCount {
    count: u64,
    cell: usize,
    slot: u8,
}

impl Queue {
    pub(super) fn new() -> Queue {
        let masks = Secret::new(vec![Pair::default(); CAPACITY]);
        Queue { runs: Vec::new(), counts: Vec::new(), tweaks: Vec::new(), slots: Vec::new(), last: None, masks }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.counts.is_empty()
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.runs.len() + self.counts.len() == CAPACITY
    }

    pub(super) fn clear(&mut self) {
        self.runs.clear();
        self.counts.clear();
        self.tweaks.clear();
        self.slots.clear();
        self.last = None;
    }

    #[inline]
    pub(super) fn push_count(&mut self, slot: u8, count: u64, cell: usize) {
        self.counts.push(QueuedCount { count, cell, slot });
    }

    /// Adds at most one pair. A run that starts where the previous one ended shares that boundary.
    #[inline]
    pub(super) fn push_run(&mut self, slot: u8, value: u32, rounds: Range<Round>, ciphertext_sum: u64, cell: usize) {
        let (start, end) = (tweak::mask(value, rounds.start), tweak::mask(value, rounds.end));
        let boundary = match self.last {
            Some((position, last_slot, last_tweak)) if (last_slot, last_tweak) == (slot, start) => {
                if position % 2 == 0 {
                    self.tweaks[position / 2].0[1] = end;
                } else {
                    self.push_pair(slot, [end, end]);
                }
                position
            }
            _ => {
                self.push_pair(slot, [start, end]);
                2 * (self.tweaks.len() - 1)
            }
        };
        self.last = Some((boundary + 1, slot, end));
        let rounds = rounds.end.wrapping_sub(rounds.start) as u64;
        self.runs.push(QueuedRun { ciphertext_sum, rounds, cell, boundary: boundary as u32, slot });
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

    /// Adds the current group's shares to its row of the table.
    pub(super) fn settle(&self, indicators: &[u64; WIDTH], row: &mut [Tally]) {
        let masks = self.masks.expose();
        let mask = |position: u32| masks[position as usize / 2].0[position as usize % 2] as u64;
        for run in &self.runs {
            let indicator = indicators[usize::from(run.slot) % WIDTH];
            let unmasking = mask(run.boundary).wrapping_sub(mask(run.boundary + 1));
            let tally = &mut row[run.cell];
            tally.sum = tally.sum.wrapping_add(indicator.wrapping_mul(run.ciphertext_sum).wrapping_add(unmasking));
            tally.count = tally.count.wrapping_add(indicator.wrapping_mul(run.rounds));
        }
        for count in &self.counts {
            let indicator = indicators[usize::from(count.slot) % WIDTH];
            let tally = &mut row[count.cell];
            tally.count = tally.count.wrapping_add(indicator.wrapping_mul(count.count));
        }
    }
}

//! One stream's ciphertexts for one measure, as prefix sums.

use std::ops::Range;

use veilsum_core::prefetch;
use veilsum_protocol::EncryptedRun;
use veilsum_sfss::{Round, RoundSet};

/// Gives the sum of the ciphertexts of any consecutive rounds with two look-ups.
#[derive(Debug, Default)]
pub(crate) struct Series {
    rounds: RoundSet,
    /// `sums[n]` is the wrapping sum of the first `n + 1` ciphertexts, in the order of their rounds.
    sums: Vec<u64>,
}

impl Series {
    pub(crate) fn rounds(&self) -> &RoundSet {
        &self.rounds
    }

    /// Makes room for `values` more. A series uploaded at once gets no spare capacity.
    pub(crate) fn reserve(&mut self, values: usize) {
        self.sums.reserve(values);
    }

    /// Adds a run, or returns the first of its rounds that the series has already.
    pub(crate) fn insert(&mut self, run: &EncryptedRun) -> Result<(), Round> {
        let rank = self.rounds.insert(run.rounds())?;
        let before = self.sum_of_first(rank);
        let mut running = before;
        let sums = run.ciphertexts.iter().map(|&word| {
            running = running.wrapping_add(word);
            running
        });
        self.sums.splice(rank as usize..rank as usize, sums);
        for later in &mut self.sums[rank as usize + run.ciphertexts.len()..] {
            *later = later.wrapping_add(running.wrapping_sub(before));
        }
        Ok(())
    }

    /// The sum of the ciphertexts whose ranks, in the order of rounds, are `ranks`.
    #[inline]
    pub(crate) fn sum(&self, ranks: &Range<u64>) -> u64 {
        self.sum_of_first(ranks.end).wrapping_sub(self.sum_of_first(ranks.start))
    }

    /// Starts loading the first runs, if there are too many to be held in place.
    #[inline]
    pub(crate) fn prefetch_runs(&self) {
        if let runs @ [_, _, ..] = self.rounds.runs() {
            runs.iter().step_by(2).take(12).for_each(prefetch);
        }
    }

    /// Starts loading the sums at the two ends of `window`.
    #[inline]
    pub(crate) fn prefetch_sums(&self, window: &Range<Round>) {
        let runs = self.rounds.runs_within(window);
        let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return };
        for rank in [first.rank_of(window.start.max(first.rounds.start)), last.rank_of(window.end.min(last.rounds.end))]
        {
            self.sums.get((rank as usize).wrapping_sub(1)).into_iter().for_each(prefetch);
        }
    }

    #[inline]
    fn sum_of_first(&self, count: u64) -> u64 {
        (count as usize).checked_sub(1).map_or(0, |last| self.sums[last])
    }
}

//! One stream's ciphertexts for one measure, as prefix sums.

use std::ops::Range;

use veilsum_core::prefetch;
use veilsum_protocol::EncryptedRun;
use veilsum_sfss::{Round, RoundSet, Run};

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

    /// The sum of the ciphertexts of `rounds`, which lie within `run`.
    #[inline]
    pub(crate) fn sum(&self, run: &Run, rounds: &Range<Round>) -> u64 {
        self.sum_of_first(run.rank_of(rounds.end)).wrapping_sub(self.sum_of_first(run.rank_of(rounds.start)))
    }

    /// Starts loading the sums at the two ends of `window`.
    #[inline]
    pub(crate) fn prefetch(&self, window: &Range<Round>) {
        let Some(run) = self.rounds.runs().last() else { return };
        for round in [window.start, window.end] {
            let rank = run.rank_of(round.clamp(run.rounds.start, run.rounds.end));
            self.sums.get((rank as usize).wrapping_sub(1)).into_iter().for_each(prefetch);
        }
    }

    #[inline]
    fn sum_of_first(&self, count: u64) -> u64 {
        (count as usize).checked_sub(1).map_or(0, |last| self.sums[last])
    }
}

//! One stream's ciphertexts for one measure, as prefix sums.

use std::ops::Range;

use veilsum_core::prefetch;
use veilsum_protocol::EncryptedRun;
use veilsum_sfss::{Round, RoundSet, Run};

/// What a series has of some ciphertexts' rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlap {
    None,
    /// All of them, with the same ciphertexts.
    Same,
    Different,
}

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

    /// Adds runs that are in order and that the series lacks.
    pub(crate) fn insert(&mut self, runs: &[EncryptedRun]) {
        let Some(first) = runs.first() else { return };
        self.reserve(runs.iter().map(|run| run.ciphertexts.len()).sum());
        let mut later = self.split_off(first.first).into_iter().peekable();
        for run in runs {
            while let Some(held) = later.next_if(|held| held.first < run.first) {
                self.append(&held);
            }
            self.append(run);
        }
        later.for_each(|held| self.append(&held));
    }

    pub(crate) fn overlap(&self, run: &EncryptedRun) -> Overlap {
        match &self.within(run.rounds())[..] {
            [] => Overlap::None,
            [held] if held.ciphertexts == run.ciphertexts => Overlap::Same,
            _ => Overlap::Different,
        }
    }

    pub(crate) fn remove(&mut self, rounds: &RoundSet) {
        let kept: Vec<EncryptedRun> =
            self.rounds.without(rounds).ranges().flat_map(|rounds| self.within(rounds)).collect();
        *self = Series::default();
        self.insert(&kept);
    }

    /// Doubling could leave half of a server's memory unused, as all its series grow in step.
    fn reserve(&mut self, values: usize) {
        if self.sums.capacity() - self.sums.len() < values {
            self.sums.reserve_exact(values + self.sums.len() / 8);
        }
    }

    fn append(&mut self, run: &EncryptedRun) {
        let mut running = self.sums.last().copied().unwrap_or(0);
        self.rounds.cover(run.rounds());
        self.sums.extend(run.ciphertexts.iter().map(|&word| {
            running = running.wrapping_add(word);
            running
        }));
    }

    /// Takes out the ciphertexts from round `from` on.
    fn split_off(&mut self, from: Round) -> Vec<EncryptedRun> {
        let later = self.within(from..Round::MAX);
        self.rounds.truncate(from);
        self.sums.truncate(self.rounds.count() as usize);
        later
    }

    /// The ciphertexts that the series has for `rounds`, each run with measure 0.
    fn within(&self, rounds: Range<Round>) -> Vec<EncryptedRun> {
        let piece = |run: &Run| {
            let (first, end) = (run.rounds.start.max(rounds.start), run.rounds.end.min(rounds.end));
            let ciphertexts = (run.rank_of(first)..run.rank_of(end)).map(|rank| self.sum(&(rank..rank + 1))).collect();
            EncryptedRun { measure: 0, first, ciphertexts }
        };
        self.rounds.runs_within(&rounds).iter().map(piece).collect()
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

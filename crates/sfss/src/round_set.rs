//! Sets of rounds, kept as maximal runs.

use core::ops::Range;

use smallvec::SmallVec;

use crate::Round;

/// Consecutive rounds of a [`RoundSet`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// The rounds; never empty.
    pub rounds: Range<Round>,
    /// How many of the set's rounds come before these.
    pub rank: u64,
}

impl Run {
    /// How many of the set's rounds come before `round`, which lies in this run or at its end.
    #[inline]
    pub fn rank_of(&self, round: Round) -> u64 {
        self.rank + round.abs_diff(self.rounds.start)
    }
}

/// A set of rounds. Its size in memory follows its gaps, and a set without gaps allocates nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RoundSet(SmallVec<[Run; 1]>);

impl RoundSet {
    /// The maximal runs, in order.
    #[inline]
    pub fn runs(&self) -> &[Run] {
        &self.0
    }

    /// The runs that hold any of `rounds`, in order.
    #[inline]
    pub fn runs_within(&self, rounds: &Range<Round>) -> &[Run] {
        let runs = self.runs();
        if let [run] = runs {
            return if run.rounds.start.max(rounds.start) < run.rounds.end.min(rounds.end) { runs } else { &[] };
        }
        let runs = &runs[runs.partition_point(|run| run.rounds.end <= rounds.start)..];
        &runs[..runs.partition_point(|run| run.rounds.start.max(rounds.start) < rounds.end)]
    }

    /// How many rounds the set holds.
    pub fn count(&self) -> u64 {
        self.0.last().map_or(0, |run| run.rank_of(run.rounds.end))
    }

    /// The first of `rounds` that the set holds.
    pub fn first_within(&self, rounds: &Range<Round>) -> Option<Round> {
        self.runs_within(rounds).first().map(|run| run.rounds.start.max(rounds.start))
    }

    /// Adds `rounds`. If the set holds any of them already, it is left unchanged and the first is
    /// the error.
    pub fn insert(&mut self, rounds: Range<Round>) -> Result<(), Round> {
        self.first_within(&rounds).map_or(Ok(()), Err)?;
        self.cover(rounds);
        Ok(())
    }

    /// Removes the rounds from `end` on.
    pub fn truncate(&mut self, end: Round) {
        self.0.truncate(self.0.partition_point(|run| run.rounds.start < end));
        if let Some(last) = self.0.last_mut() {
            last.rounds.end = last.rounds.end.min(end);
        }
    }

    /// Adds those of `rounds` that the set lacks.
    pub fn cover(&mut self, mut rounds: Range<Round>) {
        if rounds.is_empty() {
            return;
        }
        let first = self.0.partition_point(|run| run.rounds.end < rounds.start);
        let end = self.0.partition_point(|run| run.rounds.start <= rounds.end);
        if first < end {
            rounds = rounds.start.min(self.0[first].rounds.start)..rounds.end.max(self.0[end - 1].rounds.end);
            if rounds == self.0[first].rounds {
                return;
            }
            self.0[first].rounds = rounds;
            self.0.drain(first + 1..end);
        } else {
            self.0.insert(first, Run { rounds, rank: 0 });
        }
        let mut rank = self.0[..first].last().map_or(0, |run| run.rank_of(run.rounds.end));
        for run in &mut self.0[first..] {
            run.rank = rank;
            rank = run.rank_of(run.rounds.end);
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeSet;
    use alloc::vec::Vec;

    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn behaves_like_a_plain_set() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(2);
        for _ in 0..200 {
            let (mut set, mut model) = (RoundSet::default(), BTreeSet::new());
            for _ in 0..20 {
                let start = rng.random_range(-30..30);
                let rounds = start..start + rng.random_range(0..6);
                if rng.random_bool(0.1) {
                    set.truncate(start);
                    model.split_off(&start);
                } else if rng.random_bool(0.3) {
                    set.cover(rounds.clone());
                    model.extend(rounds);
                } else if let Some(&held) = model.range(rounds.clone()).next() {
                    assert_eq!(set.insert(rounds), Err(held));
                } else {
                    assert_eq!(set.insert(rounds.clone()), Ok(()));
                    model.extend(rounds);
                }
                let ranked: Vec<(Round, u64)> =
                    set.runs().iter().flat_map(|run| run.rounds.clone().zip(run.rank..)).collect();
                assert_eq!(ranked, model.iter().copied().zip(0..).collect::<Vec<_>>());
                assert!(set.runs().windows(2).all(|pair| pair[0].rounds.end < pair[1].rounds.start));
                assert_eq!(set.count(), model.len() as u64);
            }
        }
    }
}

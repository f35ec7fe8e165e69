//! Sets of rounds, kept as maximal runs.

use core::ops::Range;

use alloc::vec::Vec;

use smallvec::SmallVec;

use crate::Round;
use veilsum_core::codec::{DecodeError, Field, Reader, Writer, require};

/// Consecutive rounds of a [`RoundSet`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
        let (is_before, is_after) =
            (|run: &Run| run.rounds.end <= rounds.start, |run: &Run| run.rounds.start.max(rounds.start) >= rounds.end);
        // Most windows reach a set's first run or its last, which spares a search.
        let runs = if runs.first().is_some_and(is_before) { &runs[runs.partition_point(is_before)..] } else { runs };
        if runs.last().is_some_and(is_after) { &runs[..runs.partition_point(|run| !is_after(run))] } else { runs }
    }

    /// How many rounds the set holds.
    pub fn count(&self) -> u64 {
        self.0.last().map_or(0, |run| run.rank_of(run.rounds.end))
    }

    /// The maximal runs' rounds, in order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<Round>> {
        self.0.iter().map(|run| run.rounds.clone())
    }

    /// From the set's first round to its last, unless it is empty.
    #[inline]
    pub fn hull(&self) -> Option<Range<Round>> {
        Some(self.0.first()?.rounds.start..self.0.last()?.rounds.end)
    }

    /// How many of `rounds` the set holds.
    #[inline]
    pub fn count_within(&self, rounds: &Range<Round>) -> u64 {
        let runs = self.runs_within(rounds);
        runs.first().zip(runs.last()).map_or(0, |(first, last)| {
            last.rank_of(last.rounds.end.min(rounds.end)) - first.rank_of(first.rounds.start.max(rounds.start))
        })
    }

    /// The part of the set that lies within `rounds`.
    pub fn within(&self, rounds: &Range<Round>) -> RoundSet {
        let clip = |run: &Run| run.rounds.start.max(rounds.start)..run.rounds.end.min(rounds.end);
        self.runs_within(rounds).iter().map(clip).collect()
    }

    /// The set's rounds that `other` lacks.
    pub fn without(&self, other: &RoundSet) -> RoundSet {
        let mut rest = RoundSet::default();
        for mut rounds in self.ranges() {
            for run in other.runs_within(&rounds) {
                rest.cover(rounds.start..run.rounds.start);
                rounds.start = run.rounds.end;
            }
            rest.cover(rounds);
        }
        rest
    }

    /// The rounds that either set holds.
    pub fn with(&self, other: &RoundSet) -> RoundSet {
        if self.0.is_empty() { other.clone() } else { self.ranges().chain(other.ranges()).collect() }
    }

    /// Whether it holds any round of `other`.
    pub fn meets(&self, other: &RoundSet) -> bool {
        other.ranges().any(|rounds| self.first_within(&rounds).is_some())
    }

    /// The rounds that both sets hold.
    pub fn shared_with(&self, other: &RoundSet) -> RoundSet {
        self.without(&self.without(other))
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
        if self.0.last().is_none_or(|last| last.rounds.end < rounds.start) {
            return self.0.push(Run { rounds, rank: self.count() });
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

/// From ranges in any order, which may overlap.
impl FromIterator<Range<Round>> for RoundSet {
    fn from_iter<I: IntoIterator<Item = Range<Round>>>(ranges: I) -> RoundSet {
        let mut ranges: Vec<Range<Round>> = ranges.into_iter().collect();
        ranges.sort_unstable_by_key(|rounds| rounds.start);
        let mut set = RoundSet::default();
        for rounds in ranges {
            set.cover(rounds);
        }
        set
    }
}

impl From<Range<Round>> for RoundSet {
    fn from(rounds: Range<Round>) -> RoundSet {
        let mut set = RoundSet::default();
        set.cover(rounds);
        set
    }
}

impl Field<'_> for RoundSet {
    fn write(&self, writer: &mut Writer) {
        writer.list(&self.0, |writer, run| writer.put(&run.rounds));
    }

    fn read(reader: &mut Reader<'_>) -> Result<RoundSet, DecodeError> {
        let ranges: Vec<Range<Round>> = reader.get()?;
        let edges = ranges.iter().flat_map(|rounds| [rounds.start, rounds.end]);
        require(edges.is_sorted_by(|one, next| one < next), "order of rounds")?;
        // They are maximal runs already, and `collect` would link a sort and a merge into a device's firmware.
        let mut set = RoundSet::default();
        for rounds in ranges {
            set.0.push(Run { rounds, rank: set.count() });
        }
        Ok(set)
    }
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeSet;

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
                let (inside, outside) = (set.within(&(-7..9)), set.without(&(-7..9).into()));
                assert!(inside.ranges().flatten().eq(model.range(-7..9).copied()));
                assert_eq!((&inside.with(&outside), &set.shared_with(&(-7..9).into())), (&set, &inside));
                assert_eq!(set.meets(&(-7..9).into()), inside.count() > 0);
                assert_eq!((set.count_within(&(-7..9)), set.without(&outside)), (inside.count(), inside));
            }
        }
    }
}

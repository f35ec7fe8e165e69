//! Which values a stream has, and in which generation.

use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::codec::require;
use veilsum_core::fields;
use veilsum_sfss::{Generation, Round, RoundSet};

/// Consecutive rounds in which one measure has values of one generation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    /// The measure's position in the task.
    pub measure: u16,
    /// The generation of their masks.
    pub generation: Generation,
    /// The rounds; never empty.
    pub rounds: Range<Round>,
}

fields!(Stretch { measure, generation, rounds } if |stretch| require(!stretch.rounds.is_empty(), "range of rounds"));

impl Stretch {
    /// The same measure and generation over other rounds.
    pub fn over(&self, rounds: Range<Round>) -> Stretch {
        Stretch { rounds, ..*self }
    }

    fn cut_to(&self, rounds: &Range<Round>) -> Stretch {
        self.over(self.rounds.start.max(rounds.start)..self.rounds.end.min(rounds.end))
    }
}

/// At most one generation for each measure and round, as the longest stretches, sorted by measure and then by round.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stretches(Vec<Stretch>);

fields!(Stretches { 0 } if |Stretches(all)| {
    require(all.is_sorted_by(|one, next| (one.measure, one.rounds.end) <= (next.measure, next.rounds.start)), "order of rounds")
});

impl Stretches {
    /// All of them, in order.
    pub fn iter(&self) -> core::slice::Iter<'_, Stretch> {
        self.0.iter()
    }

    /// Whether there is no value.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The rounds in which any measure has a value.
    pub fn rounds(&self) -> RoundSet {
        self.0.iter().map(|stretch| stretch.rounds.clone()).collect()
    }

    /// The stretches of `measure` that have any of `rounds`, whole.
    #[inline]
    pub fn meeting(&self, measure: u16, rounds: &Range<Round>) -> &[Stretch] {
        &self.0[self.positions(measure, rounds)]
    }

    /// Those of `rounds` in which `measure` has a value whose generation passes `test`.
    pub fn rounds_where(&self, measure: u16, rounds: &Range<Round>, test: impl Fn(Generation) -> bool) -> RoundSet {
        let passing = self.meeting(measure, rounds).iter().filter(|stretch| test(stretch.generation));
        passing.map(|stretch| stretch.cut_to(rounds).rounds).collect()
    }

    /// The part that lies in `rounds`.
    pub fn within(&self, rounds: &RoundSet) -> Stretches {
        let mut parts = Vec::new();
        for stretch in &self.0 {
            parts.extend(rounds.runs_within(&stretch.rounds).iter().map(|run| stretch.cut_to(&run.rounds)));
        }
        Stretches(parts)
    }

    /// Takes out the values of `rounds`.
    pub fn remove(&mut self, rounds: &RoundSet) {
        if self.0.iter().any(|stretch| rounds.first_within(&stretch.rounds).is_some()) {
            *self = self.within(&RoundSet::from(Round::MIN..Round::MAX).without(rounds));
        }
    }

    /// Puts `new` in place of whatever its measure has in its rounds.
    pub fn set(&mut self, mut new: Stretch) {
        let touching = new.rounds.start.saturating_sub(1)..new.rounds.end.saturating_add(1);
        let (positions, mut before, mut after) = (self.positions(new.measure, &touching), None, None);
        if let Some((first, last)) = self.0[positions.clone()].first().zip(self.0[positions.clone()].last()) {
            if first.generation == new.generation {
                new.rounds.start = new.rounds.start.min(first.rounds.start);
            } else if first.rounds.start < new.rounds.start {
                before = Some(first.cut_to(&(Round::MIN..new.rounds.start)));
            }
            if last.generation == new.generation {
                new.rounds.end = new.rounds.end.max(last.rounds.end);
            } else if last.rounds.end > new.rounds.end {
                after = Some(last.cut_to(&(new.rounds.end..Round::MAX)));
            }
        }
        // Most streams have one stretch for each measure, and a server has millions of them.
        if self.0.capacity() == 0 {
            self.0.reserve_exact(1);
        }
        self.0.splice(positions, before.into_iter().chain([new]).chain(after));
    }

    /// Like [`Stretches::set`], but values of a higher generation stay.
    pub fn raise(&mut self, new: &Stretch) {
        let higher = self.rounds_where(new.measure, &new.rounds, |generation| generation > new.generation);
        for rounds in RoundSet::from(new.rounds.clone()).without(&higher).ranges() {
            self.set(new.over(rounds));
        }
    }

    #[inline]
    fn positions(&self, measure: u16, rounds: &Range<Round>) -> Range<usize> {
        let first = self.0.partition_point(|stretch| (stretch.measure, stretch.rounds.end) <= (measure, rounds.start));
        first..first + self.0[first..].partition_point(|next| (next.measure, next.rounds.start) < (measure, rounds.end))
    }
}

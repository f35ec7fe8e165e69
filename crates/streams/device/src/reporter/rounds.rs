//! A device's readings, combined into rounds, and how far those have got.

use alloc::vec::Vec;
use core::ops::Range;

use veilsum_common::fixed_point::Scaled;
use veilsum_core::{Secret, fields, variants};
use veilsum_sfss::{Generation, Round};
use veilsum_wire::{Instant, Rule};

/// A generation is up to this many above the last, at random. A later copy of the state may have used the next one, in an
/// upload that the leader saw and refused.
const GENERATION_SPREAD: u32 = 1024;

/// One measure's readings in one round.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) round: Round,
    /// The measure's position in the round's version of the task.
    pub(super) measure: u16,
    /// The rule that they were combined by. An amendment may change the measure's, and must not change this value.
    pub(super) rule: Rule,
    pub(super) count: u32,
    /// Their sum, or the one that the rule picks, in billionths of a unit.
    pub(super) amount: i128,
    /// The time of the latest.
    pub(super) time: Instant,
}

impl zeroize::DefaultIsZeroes for Tally {}

fields!(Tally { round, measure, rule, count, amount, time });

impl Tally {
    /// The round's value in units, before it is clamped.
    pub(super) fn units(&self) -> i64 {
        Scaled::of_ratio(self.amount, if self.rule == Rule::Mean { self.count.max(1).into() } else { 1 }).units
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// It has had a reading since it last got a generation.
    Changed,
    /// Its values may have left under this generation.
    Closed(Generation),
    Accepted(Generation),
}

variants!(Stage, "stage" { 0 => Changed, 1 => Closed(generation), 2 => Accepted(generation) });

pub(super) struct Rounds {
    /// The first round of the device's life.
    start: Round,
    /// It knows nothing of earlier rounds, and never sends them. This follows the schedule alone, as a leader can have all
    /// kept rounds sent again.
    pub(super) first_kept: Round,
    /// The first round that has yet to be sent and accepted, revisions aside.
    pub(super) next: Round,
    /// The rounds before this one are closed: their values may have left under generation 0.
    pub(super) closed_end: Round,
    /// One past the last value that the servers are known to hold.
    pub(super) held_end: Round,
    /// The highest generation that it has used.
    generation: Generation,
    /// In order of round and measure.
    tallies: Secret<Vec<Tally>>,
    /// The closed rounds that have had readings since, in order. They never go under generation 0 again.
    revisions: Vec<(Round, Stage)>,
}

fields!(Rounds { start, first_kept, next, closed_end, held_end, generation, tallies, revisions });

impl Rounds {
    pub(super) fn starting_at(first: Round) -> Rounds {
        let (tallies, revisions) = (Secret::new(Vec::new()), Vec::new());
        Rounds {
            start: first,
            first_kept: first,
            next: first,
            closed_end: first,
            held_end: Round::MIN,
            generation: 0,
            tallies,
            revisions,
        }
    }

    /// Whether `first` is before its start, and no round has been closed.
    pub(super) fn can_start_at(&self, first: Round) -> bool {
        first < self.start && self.closed_end == self.start
    }

    /// Starts at a round for which [`Rounds::can_start_at`] holds.
    pub(super) fn start_at(&mut self, first: Round) {
        (self.start, self.first_kept, self.next, self.closed_end) = (first, first, first, first);
    }

    /// The tallies of `round` and later ones.
    pub(super) fn from(&self, round: Round) -> &[Tally] {
        let tallies = self.tallies.expose();
        &tallies[tallies.partition_point(|own| own.round < round)..]
    }

    fn place(&self, round: Round, measure: u16) -> Result<usize, usize> {
        self.tallies.expose().binary_search_by_key(&(round, measure), |own| (own.round, own.measure))
    }

    pub(super) fn get(&self, round: Round, measure: u16) -> Option<&Tally> {
        self.place(round, measure).ok().map(|place| &self.tallies.expose()[place])
    }

    /// The one way to change a round's values.
    pub(super) fn put(&mut self, tally: Tally) {
        if tally.round < self.closed_end {
            match self.revisions.binary_search_by_key(&tally.round, |&(round, _)| round) {
                Ok(place) => self.revisions[place].1 = Stage::Changed,
                Err(place) => self.revisions.insert(place, (tally.round, Stage::Changed)),
            }
        }
        self.insert(tally);
    }

    fn insert(&mut self, tally: Tally) {
        match self.place(tally.round, tally.measure) {
            Ok(place) => self.tallies.expose_mut()[place] = tally,
            Err(place) => self.tallies.expose_mut().insert(place, tally),
        }
    }

    /// Gives the measures of the rounds from `first` on their positions in another version of the task.
    pub(super) fn renumber(&mut self, first: Round, position: impl Fn(u16) -> u16) {
        let kept = self.tallies.expose().len() - self.from(first).len();
        let moved = Secret::new(self.tallies.expose_mut().split_off(kept));
        for tally in moved.expose() {
            self.insert(Tally { measure: position(tally.measure), ..*tally });
        }
    }

    /// The first round from `round` on that has been revised.
    pub(super) fn revised_from(&self, round: Round) -> Round {
        self.revisions.iter().map(|&(own, _)| own).find(|&own| own >= round).unwrap_or(Round::MAX)
    }

    /// The revised rounds that the servers have yet to accept.
    pub(super) fn due_revisions(&self) -> impl Iterator<Item = (Round, Stage)> {
        self.revisions.iter().copied().filter(|(_, stage)| !matches!(stage, Stage::Accepted(_)))
    }

    /// Whether any copy of this state can have got as far as the `held` generation.
    pub(super) fn is_within_reach(&self, held: Generation) -> bool {
        held.saturating_sub(self.generation) < GENERATION_SPREAD << 16
    }

    /// Gives every changed round a generation above its own and the `held` one. Returns whether there was any.
    pub(super) fn close_revisions(&mut self, held: Generation, random: u32) -> bool {
        let generation = self.generation.max(held).saturating_add(1 + random % GENERATION_SPREAD);
        let mut has_any = false;
        for (_, stage) in self.revisions.iter_mut().filter(|(_, stage)| *stage == Stage::Changed) {
            (*stage, self.generation, has_any) = (Stage::Closed(generation), generation, true);
        }
        has_any
    }

    /// Notes that it is done with `rounds` under `generation`.
    pub(super) fn settle(&mut self, rounds: &Range<Round>, generation: Generation) {
        if generation == 0 && rounds.start <= self.next {
            self.next = self.next.max(rounds.end);
        }
        for (round, stage) in &mut self.revisions {
            if rounds.contains(round) && *stage == Stage::Closed(generation) {
                *stage = Stage::Accepted(generation);
            }
        }
    }

    /// Goes past what the servers hold although their receipt never came, as they would refuse an upload that repeats only part
    /// of it. Returns whether there is any.
    pub(super) fn catch_up(&mut self, held_end: Round) -> bool {
        let end = held_end.min(self.closed_end);
        let is_behind = self.next < end;
        if is_behind {
            (self.next, self.held_end) = (end, end);
        }
        is_behind
    }

    /// Goes back to what servers that were restored still hold. Returns whether they lack anything.
    pub(super) fn rewind(&mut self, held_end: Round, held: Generation) -> bool {
        let mut has_rewound = held_end < self.held_end;
        if has_rewound {
            (self.next, self.held_end) = (self.next.min(held_end).max(self.first_kept), held_end);
        }
        for (round, stage) in &mut self.revisions {
            if let Stage::Accepted(generation) = *stage
                && (generation > held || *round >= held_end)
            {
                (*stage, has_rewound) = (Stage::Closed(generation), true);
            }
        }
        has_rewound
    }

    /// How many of `rounds` have readings that the servers have yet to accept.
    pub(super) fn waiting_in(&self, rounds: &Range<Round>) -> u64 {
        let unsent = self.from(self.next.max(rounds.start)).chunk_by(|one, next| one.round == next.round);
        let revised = self.due_revisions().filter(|(round, _)| *round < self.next && rounds.contains(round));
        (unsent.take_while(|own| own[0].round < rounds.end).count() + revised.count()) as u64
    }

    pub(super) fn waiting(&self) -> u32 {
        self.waiting_in(&(Round::MIN..Round::MAX)) as u32
    }

    /// Returns how many rounds lose readings that were waiting.
    pub(super) fn forget_before(&mut self, first: Round) -> u64 {
        let lost = self.waiting_in(&(Round::MIN..first));
        self.tallies.expose_mut().retain(|own| own.round >= first);
        self.revisions.retain(|&(round, _)| round >= first);
        for mark in [&mut self.first_kept, &mut self.next, &mut self.closed_end] {
            *mark = first.max(*mark);
        }
        lost
    }

    /// Drops the readings from `first` on. The caller sees to it that no closed one of those rounds is sent again.
    pub(super) fn drop_from(&mut self, first: Round) {
        self.tallies.expose_mut().retain(|own| own.round < first);
        self.revisions.retain(|&(round, _)| round < first);
        self.held_end = self.held_end.min(first);
    }
}

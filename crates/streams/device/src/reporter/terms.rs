//! A device's attributes and consent over time: enrolling, changing them, and leaving.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_core::prf::random_key;
use veilsum_core::{Secret, fields};
use veilsum_sfss::Round;
use veilsum_wire::{Blueprint, Instant, Standing};

use super::codes::{self, Fields};
use super::exchange::Exchange;
use super::rounds::Rounds;
use super::state::{Life, State};
use super::{Error, Fault, Reporter};

/// Terms are kept a while after their last round, so that the device knows its own enrolments when servers are restored.
const SPARE_TERMS: usize = 4;

/// What holds from one round until the next term. Each version of the task that it reaches into takes an enrolment.
pub(super) struct Term {
    /// `Round::MIN` for the first. Any later one is sent to the servers only once this round is closed.
    pub(super) from: Round,
    /// The consent, and then each attribute's name and value. There are none while the device has withdrawn.
    given: Option<Secret<Vec<String>>>,
}

fields!(Term { from, given });

impl Term {
    fn new(from: Round, attributes: Fields<'_>, consent: &str) -> Term {
        let texts = [consent].into_iter().chain(attributes.iter().flat_map(|&(name, value)| [name, value]));
        Term { from, given: Some(Secret::new(texts.map(String::from).collect())) }
    }

    pub(super) fn is_gap(&self) -> bool {
        self.given.is_none()
    }

    /// Its attributes and its consent.
    pub(super) fn fields(&self) -> Option<(Vec<(&str, &str)>, &str)> {
        let (consent, attributes) = self.given.as_ref()?.expose().split_first()?;
        Some((attributes.as_chunks().0.iter().map(|[name, value]| (&name[..], &value[..])).collect(), consent))
    }
}

/// The rounds that one term has in one version of the task.
pub(super) struct Span<'a> {
    pub(super) term: &'a Term,
    pub(super) blueprint: &'a Blueprint,
    pub(super) rounds: Range<Round>,
}

impl State {
    /// The span of a kept round, while the device is active.
    pub(super) fn span_of(&self, round: Round) -> Span<'_> {
        let position = self.terms.iter().rposition(|term| term.from <= round).unwrap_or(0);
        let (term, blueprint) = (&self.terms[position], self.blueprint_of(round));
        let ends = self.terms[position + 1..].iter().map(|later| later.from);
        let end = ends.chain(self.blueprints.iter().map(|own| own.start)).filter(|&start| start > round).min();
        Span { term, blueprint, rounds: term.from.max(blueprint.start)..end.unwrap_or(Round::MAX) }
    }

    pub(super) fn has_withdrawn(&self) -> bool {
        self.terms.last().is_some_and(Term::is_gap)
    }

    /// The round from which the stream's last enrolment should end, and does not.
    pub(super) fn due_withdrawal(&self, last: &Standing) -> Option<Round> {
        let ends = self.terms.iter().skip(1).map(|next| next.from).chain([Round::MAX]);
        let mut gaps = self.terms.iter().zip(ends).filter(|(term, _)| term.is_gap());
        gaps.find(|(gap, end)| last.rounds.start < *end && last.rounds.end > gap.from).map(|(gap, _)| gap.from)
    }

    /// Spares the readings before `end` of a later copy of the state, which has joined again in round `rejoined`.
    pub(super) fn shorten_gaps(&mut self, end: Round, rejoined: Round) {
        let mut next = Round::MAX;
        for term in self.terms.iter_mut().rev() {
            if term.is_gap() && (term.from..next).contains(&rejoined) {
                term.from = end.clamp(term.from, next);
            }
            next = term.from;
        }
    }

    /// Leaves from round `from` on.
    pub(super) fn withdraw(&mut self, from: Round) {
        self.pause(from);
        self.rounds.drop_from(from);
    }

    fn pause(&mut self, from: Round) {
        self.drop_terms_from(from);
        if !self.has_withdrawn() {
            self.terms.push(Term { from, given: None });
        }
        self.must_withdraw |= self.is_offered;
    }

    fn drop_terms_from(&mut self, from: Round) {
        while self.terms.pop_if(|last| last.from >= from).is_some() {}
    }

    pub(super) fn forget_terms_before(&mut self, first: Round) {
        while self.terms.len() > SPARE_TERMS && self.terms[1].from <= first {
            self.terms.remove(0);
        }
    }

    /// The first round that neither has ended at `now` nor is closed.
    pub(super) fn open_round(&self, now: Instant) -> Round {
        self.timetable.rounds.at(now).max(self.rounds.closed_end)
    }
}

impl Reporter {
    /// Sets the device's secret attributes, and its consent as `docs/consent.md` spells it. An attribute that is left out is
    /// NULL. Returns the time from which they hold.
    ///
    /// The first call makes the device's keys, and starts its rounds at `since`, or else now. A later call with the same
    /// values changes nothing. Other values hold from the open round on, or in dp mode from the next period. Until then a
    /// device whose consent has changed sends nothing.
    pub fn enrol<R: TryCryptoRng + ?Sized>(
        &mut self,
        attributes: &[(&str, &str)],
        consent: &str,
        since: Option<Instant>,
        now: Instant,
        rng: &mut R,
    ) -> Result<Instant, Error> {
        if self.state.has_withdrawn() || matches!(self.state.life, Life::Erasing | Life::Erased) {
            return Err(Fault::HasLeft.into());
        }
        self.rejoin(attributes, consent, since, now, rng)
    }

    /// Like [`Reporter::enrol`], also for a device that has withdrawn or been erased. An erased one starts anew, with other keys.
    pub fn rejoin<R: TryCryptoRng + ?Sized>(
        &mut self,
        attributes: &[(&str, &str)],
        consent: &str,
        since: Option<Instant>,
        now: Instant,
        rng: &mut R,
    ) -> Result<Instant, Error> {
        codes::exact(&self.state.latest().schema, attributes, consent)?;
        match self.state.life {
            Life::Erasing => return Err(veilsum_common::Reason::BeingErased.into()),
            Life::Active => self.change(attributes, consent, now),
            Life::New | Life::Erased => self.begin(Term::new(Round::MIN, attributes, consent), since, now, rng)?,
        }
        let State { terms, rounds, timetable, .. } = &*self.state;
        Ok(timetable.rounds.start_of(terms[terms.len() - 1].from.max(rounds.first_kept)))
    }

    fn begin<R: TryCryptoRng + ?Sized>(
        &mut self,
        term: Term,
        since: Option<Instant>,
        now: Instant,
        rng: &mut R,
    ) -> Result<(), Error> {
        let (state, since) = (&mut self.state, since.unwrap_or(now));
        let first = state.timetable.rounds.at(since);
        if since > now {
            return Err(Fault::Future.into());
        }
        // A clock that has never been set shows 1970, and would have decades of zeros sent.
        if since < state.earliest || first < state.blueprints[0].start {
            return Err(Fault::TooOld.into());
        }
        state.seed = random_key(rng).map_err(|_| Fault::Randomness)?;
        (state.life, state.terms, state.rounds) = (Life::Active, Vec::from([term]), Rounds::starting_at(first));
        state.next_report = state.timetable.rounds.at(now) + 1;
        state.forget_before(first);
        self.exchange = Exchange::default();
        self.touch();
        Ok(())
    }

    fn change(&mut self, attributes: Fields<'_>, consent: &str, now: Instant) {
        let state = &mut self.state;
        let schema = &state.latest().schema;
        let (new, policy) = (codes::nearest(schema, attributes, consent), schema.attributes.len()..);
        let codes_of =
            |term: &Term| term.fields().map(|(attributes, consent)| codes::nearest(schema, &attributes, consent));
        let last = &state.terms[state.terms.len() - 1];
        if codes_of(last).is_some_and(|old| old.expose() == new.expose()) {
            return;
        }
        let open = state.open_round(now).max(if last.is_gap() { last.from } else { Round::MIN });
        let has_other_consent =
            codes_of(state.span_of(open).term).is_some_and(|old| old.expose()[policy.clone()] != new.expose()[policy]);
        let from = if !state.is_offered && open == state.rounds.first_kept {
            Round::MIN
        } else {
            state.timetable.next_edge(open)
        };
        if has_other_consent && from > open {
            state.pause(open);
        }
        state.drop_terms_from(from);
        state.terms.push(Term::new(from, attributes, consent));
        self.touch();
    }

    /// Has a withdrawal or a change hold from `now`, if it was made while the clock was ahead.
    pub(super) fn bring_term_forward(&mut self, now: Instant) {
        let (open, state) = (self.state.open_round(now), &mut self.state);
        let edge = state.timetable.next_edge(open);
        let Some(last) = state.terms.pop_if(|last| last.from > if last.is_gap() { open } else { edge }) else { return };
        state.drop_terms_from(open + 1);
        match last.fields() {
            Some((attributes, consent)) => {
                self.change(&attributes, consent, now);
                // The servers may have an ending from before it joined again, which only a new enrolment lifts.
                if self.state.is_offered && self.state.terms.last().is_some_and(|own| own.from < edge) {
                    self.state.terms.push(Term::new(edge, &attributes, consent));
                }
            }
            None => state.withdraw(open),
        }
        self.touch();
    }

    /// Starts at `now`, if it enrolled while the clock was ahead.
    pub(super) fn bring_start_forward(&mut self, now: Instant) {
        let (first, state) = (self.state.timetable.rounds.at(now), &mut self.state);
        if first >= state.blueprints[0].start && state.rounds.can_start_at(first) {
            state.rounds.start_at(first);
            self.touch();
        }
    }

    /// Leaves the totals from the round of `from` on, or else from the open round. Its earlier readings go on counting.
    pub fn withdraw(&mut self, from: Option<Instant>, now: Instant) -> Result<(), Error> {
        self.expect_active()?;
        if from.is_some_and(|from| from > now) {
            return Err(Fault::Future.into());
        }
        let (open, state) = (self.state.open_round(now), &mut self.state);
        state.withdraw(from.map_or(open, |from| state.timetable.rounds.at(from)));
        self.exchange.hurry_notice();
        self.touch();
        Ok(())
    }

    /// Forgets its readings and attributes at once, and has the servers erase its stream. Its keys go when they have agreed.
    pub fn erase(&mut self) {
        self.state.erase(self.state.is_offered);
        self.exchange.hurry_notice();
        self.touch();
    }
}

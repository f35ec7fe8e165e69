//! When a device speaks, what it sends next, and what it makes of each receipt.
//!
//! An *exchange* is a check-in, and then one request at a time until the servers have all that is due. Nothing of it is stored:
//! after any failure the next one starts with a check-in again.

use core::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_common::Reason;
use veilsum_sfss::{Generation, Round};
use veilsum_wire::{Instant, Lineage, Outcome, Receipt, Standing};

use super::briefing::decoded;
use super::rounds::Stage;
use super::state::Life;
use super::terms::Span;
use super::{Reporter, Step};

const SECOND: Instant = 1_000_000;

/// The pause after a failure doubles from two seconds to about an hour.
const MOST_DOUBLINGS: u32 = 12;

pub(super) enum Request {
    CheckIn,
    /// For the span of this round.
    Admission(Round),
    Withdrawal(Round),
    Erasure,
    /// Rounds of one span, and their generation.
    Upload(Range<Round>, Generation),
}

/// A request, and what follows if it is accepted.
pub(super) enum Sent {
    /// With its nonce, and when it was handed out.
    CheckIn(u32, Instant),
    Admission(Standing),
    Withdrawal(Round),
    Erasure,
    /// With one past the last round that it has a value for.
    Upload(Range<Round>, Generation, Round),
}

/// What a check-in has shown, and the receipts since.
pub(super) struct Briefed {
    /// When it was asked for, by the device's clock, and when it was given, by the leader's.
    pub(super) time: Instant,
    pub(super) leaders_time: Instant,
    pub(super) standing: Option<Standing>,
    /// Why nothing can be enrolled or uploaded now.
    pub(super) obstacle: Option<Reason>,
    /// The check-in's nonce, if the leader now holds other copies off.
    pub(super) lease: Option<u32>,
}

#[derive(Default)]
pub(super) struct Exchange {
    is_under_way: bool,
    /// Whether the host has asked for the rounds that have ended, ahead of the schedule.
    is_flush: bool,
    /// Whether a report has been due during it. It then goes on until all ended rounds are sent.
    has_reported: bool,
    pub(super) briefed: Option<Briefed>,
    /// Whether the state has a nonce that no check-in has used.
    has_nonce: bool,
    /// The request that the host has been handed.
    awaited: Option<Sent>,
    /// Whether a refusal has made it check in again already.
    has_retried: bool,
    pub(super) has_stale_key: bool,
    failures: u32,
    /// It starts no exchange during this time. A clock that is put back ends the pause.
    pause: Range<Instant>,
    /// Why the last exchange failed.
    pub(super) refusal: Option<Reason>,
}

impl Exchange {
    /// Word that the device leaves does not wait out a pause.
    pub(super) fn hurry_notice(&mut self) {
        self.pause = 0..0;
    }
}

impl Reporter {
    /// What the host is to do next. `rng` must be fit for keys.
    pub fn poll<R: TryCryptoRng + ?Sized>(&mut self, now: Instant, rng: &mut R) -> Step {
        // The clock may have been ahead.
        let next_round = self.state.timetable.rounds.at(now).saturating_add(1);
        if self.state.life == Life::Active && self.state.next_report > next_round {
            self.state.next_report = next_round;
            self.touch();
        }
        loop {
            if let Some(state) = self.unsaved() {
                return Step::Store(state);
            }
            if self.exchange.awaited.is_some() {
                return Step::Sleep { until: None };
            }
            if !self.exchange.is_under_way {
                let until = self.due(now);
                if until.is_none_or(|until| until > now) {
                    self.exchange.is_flush = false;
                    return Step::Sleep { until };
                }
                self.exchange.is_under_way = true;
            }
            // A request is made only from a plan that has changed nothing, and so rests on the stored state alone.
            match self.plan(now) {
                Ok(Some(Request::CheckIn)) if !self.exchange.has_nonce => match rng.try_next_u32() {
                    Ok(nonce) => {
                        self.state.lineage.extend(nonce);
                        self.exchange.has_nonce = true;
                        self.touch();
                    }
                    Err(_) => self.fail(Reason::Internal, now),
                },
                Ok(Some(_)) if self.unsaved.is_some() => {}
                Ok(Some(request)) => match self.make(request, now, rng) {
                    Ok((step, sent)) => {
                        (self.exchange.awaited, self.exchange.has_nonce) = (Some(sent), false);
                        return step;
                    }
                    Err(reason) => self.fail(reason, now),
                },
                Ok(None) => self.finish(now),
                Err(reason) => self.fail(reason, now),
            }
        }
    }

    /// Has the next polls send every round that has ended, without waiting for the schedule or for the pause after a failure.
    /// The servers see when that is. If nothing is due, nothing is sent.
    pub fn flush(&mut self) {
        (self.exchange.is_flush, self.exchange.pause, self.exchange.refusal) = (true, 0..0, None);
    }

    /// Takes the body of the leader's reply to the last [`Step::Send`], or why there is none: the reason in its problem document,
    /// or else [`Reason::TryAgain`].
    pub fn receive(&mut self, reply: Result<&[u8], Reason>, now: Instant) {
        let Some(request) = self.exchange.awaited.take() else { return };
        let taken = reply.and_then(|reply| match request {
            _ if matches!(self.state.life, Life::New | Life::Erased) => Ok(()),
            Sent::CheckIn(nonce, asked) => self.take_briefing(reply, (nonce, asked), now),
            _ => match decoded::<Receipt>(reply)?.outcomes[..] {
                [outcome] => self.take_outcome(request, outcome),
                _ => Err(Reason::Malformed),
            },
        });
        if let Err(reason) = taken {
            self.fail(reason, now);
        }
    }

    /// When the next exchange starts.
    fn due(&self, now: Instant) -> Option<Instant> {
        let state = &self.state;
        let is_urgent = match state.life {
            _ if state.stream.is_empty() => return None,
            Life::Active => {
                let starts_later = state.rounds.can_start_at(state.timetable.rounds.at(now));
                state.must_withdraw || starts_later || (!state.is_enrolled && self.enrols_at_once())
            }
            Life::Erasing => true,
            _ => return None,
        };
        let due = if is_urgent { now } else { self.report_due(now)? };
        Some(if self.exchange.pause.contains(&now) { due.max(self.exchange.pause.end) } else { due })
    }

    /// Whether the next round to send is in the first term, which the servers hear of without waiting for a round to end.
    fn enrols_at_once(&self) -> bool {
        self.state.span_of(self.state.rounds.next).term.from == Round::MIN && !self.state.has_withdrawn()
    }

    /// When rounds are next to be sent. On a schedule that depends on no reading.
    fn report_due(&self, now: Instant) -> Option<Instant> {
        let (state, rounds) = (&self.state, &self.state.rounds);
        let span = state.span_of(rounds.next);
        let unsent = match self.options.is_scheduled {
            true => Some(rounds.next)
                .filter(|_| !(span.term.is_gap() && state.terms.last().is_some_and(|last| last.from <= rounds.next))),
            false => rounds.from(rounds.next).first().map(|tally| tally.round),
        };
        let first = unsent.into_iter().chain(rounds.due_revisions().next().map(|(round, _)| round)).min()?;
        if self.exchange.is_flush && first < state.timetable.rounds.at(now) {
            return Some(now);
        }
        let round = if self.options.is_scheduled { state.next_report } else { state.next_report.max(first + 1) };
        Some(state.timetable.rounds.start_of(round).saturating_add(state.delay()))
    }

    /// The first round that has not ended by both clocks, if a report is due. A leader that could end a round early would see
    /// the later readings of it arrive as revisions.
    fn report_end(&mut self, now: Instant) -> Option<Round> {
        let leaders_time = self.exchange.briefed.as_ref()?.leaders_time;
        self.exchange.has_reported |= self.report_due(now).is_some_and(|due| due <= now);
        self.exchange.has_reported.then(|| self.state.timetable.rounds.at(now.min(leaders_time)))
    }

    /// The next request, after closing whatever it sends.
    fn plan(&mut self, now: Instant) -> Result<Option<Request>, Reason> {
        if matches!(self.state.life, Life::New | Life::Erased) || self.state.stream.is_empty() {
            return Ok(None);
        }
        // The host may have been suspended in mid-exchange, or resumed from a snapshot.
        self.exchange.briefed.take_if(|briefed| now.abs_diff(briefed.time) > Lineage::BRIEFING_LIFE as u64);
        let Some(Briefed { standing, obstacle, .. }) = &self.exchange.briefed else {
            return Ok(Some(Request::CheckIn));
        };
        let (standing, obstacle) = (standing.clone(), *obstacle);
        if self.state.life == Life::Erasing {
            // With no enrolment to name, it looks again: one may be on its way to the helper.
            return standing.map(|_| Some(Request::Erasure)).ok_or(Reason::TryAgain);
        }
        if let Some(from) = standing.as_ref().and_then(|last| self.state.due_withdrawal(last)) {
            return Ok(Some(Request::Withdrawal(from)));
        }
        if self.state.must_withdraw {
            // An enrolment that is on its way to the helper has yet to be ended.
            obstacle.filter(|&reason| reason == Reason::TryAgain).map_or(Ok(()), Err)?;
            self.state.must_withdraw = false;
            self.touch();
        }
        if standing.is_none() && self.enrols_at_once() {
            return obstacle.map_or_else(|| self.admit(self.state.rounds.next), Err);
        }
        let Some(end) = self.report_end(now) else { return Ok(None) };
        obstacle.map_or_else(|| self.plan_report(standing.as_ref(), end), Err)
    }

    fn plan_report(&mut self, standing: Option<&Standing>, end: Round) -> Result<Option<Request>, Reason> {
        let lease = self.exchange.briefed.as_ref().and_then(|briefed| briefed.lease);
        // It has enrolled since it checked in, and the leader gives a lease only to a stream that it knows.
        if standing.is_some() && lease.is_none() {
            return Ok(Some(Request::CheckIn));
        }
        while self.state.rounds.next < end {
            let (rounds, next) = (&self.state.rounds, self.state.rounds.next);
            let span = self.state.span_of(next);
            let (stop, revised) = (span.rounds.end.min(end), rounds.revised_from(next));
            let first = match rounds.from(next).first() {
                _ if span.term.is_gap() => stop,
                _ if !self.is_admitted(&span, standing) => {
                    self.close(next + 1);
                    return self.admit(next);
                }
                _ if revised == next => next + 1,
                _ if self.options.is_scheduled && super::requests::fills(&span.blueprint.schema) => next,
                tally => tally.map_or(stop, |tally| tally.round.min(stop)),
            };
            if first == next {
                let most = self.options.rounds_per_upload.clamp(1, span.blueprint.most_rounds.max(1));
                let rounds = next..stop.min(revised).min(next + Round::from(most));
                self.close(rounds.end);
                return Ok(Some(Request::Upload(rounds, 0)));
            }
            self.close(first);
            self.state.rounds.next = first;
            self.touch();
        }
        let Some((standing, nonce)) = standing.zip(lease) else { return Ok(None) };
        if self.state.rounds.close_revisions(standing.generation, nonce) {
            self.touch();
        }
        Ok(match self.state.rounds.due_revisions().find(|&(round, _)| round < self.state.rounds.next) {
            Some((round, Stage::Closed(generation))) => Some(Request::Upload(round..round + 1, generation)),
            _ => None,
        })
    }

    /// Spans enrol in order, so the servers have every one before their last.
    fn is_admitted(&self, span: &Span<'_>, last: Option<&Standing>) -> bool {
        last.is_some_and(|last| {
            last.enrolment == self.state.enrolment_id(span.term, span.blueprint.version)
                || (last.version, last.rounds.start) > (span.blueprint.version, span.rounds.start)
        })
    }

    fn admit(&mut self, round: Round) -> Result<Option<Request>, Reason> {
        if !self.state.is_enrolled && self.state.voucher.is_none() {
            return Err(Reason::NotEnrolled);
        }
        if !core::mem::replace(&mut self.state.is_offered, true) {
            self.touch();
        }
        Ok(Some(Request::Admission(round)))
    }

    fn close(&mut self, end: Round) {
        if self.state.rounds.closed_end < end {
            self.state.rounds.closed_end = end;
            self.touch();
        }
    }

    fn take_outcome(&mut self, request: Sent, outcome: Outcome) -> Result<(), Reason> {
        use Reason::{AlreadyEnrolled, Amended, Conflict, Erased, Purged, Replay, StaleKey, UsedVoucher, Withdrawn};
        let reason = match (outcome, &request) {
            (Outcome::Received, _) => return Err(Reason::TryAgain),
            // The enrolment may have readings that the check-in came too early for.
            (Outcome::Refused(Replay), Sent::Admission(_)) => Replay,
            (Outcome::Refused(reason), _) if !outcome.is_stored() => reason,
            _ => {
                self.take_acceptance(request);
                return Ok(());
            }
        };
        let may_be_explained = matches!(
            reason,
            AlreadyEnrolled | Amended | Conflict | Erased | Purged | Replay | StaleKey | UsedVoucher | Withdrawn
        );
        if may_be_explained && !core::mem::replace(&mut self.exchange.has_retried, true) {
            (self.exchange.briefed, self.exchange.has_stale_key) = (None, reason == StaleKey);
            return Ok(());
        }
        let state = &mut self.state;
        match request {
            // These would stand in the way of all later rounds. A check-in explains every other refusal.
            Sent::Upload(rounds, generation, _) if reason == Withdrawn || (reason == Conflict && generation > 0) => {
                state.counts.lost += state.rounds.waiting_in(&rounds);
                state.rounds.settle(&rounds, generation);
            }
            Sent::Admission(_) if !state.is_enrolled && ends_voucher(reason) => {
                (state.voucher, state.refusal) = (None, Some(reason));
                // Unless the servers have known it, a new voucher may name another stream.
                if state.rounds.held_end == Round::MIN && reason != UsedVoucher {
                    (state.is_offered, state.must_withdraw, state.stream) = (false, false, Default::default());
                    if state.life == Life::Erasing {
                        state.erase(false);
                    }
                }
            }
            _ => return Err(reason),
        }
        self.touch();
        Err(reason)
    }

    fn take_acceptance(&mut self, request: Sent) {
        let state = &mut self.state;
        let Some(Briefed { standing, .. }) = &mut self.exchange.briefed else { return };
        match (request, state.life) {
            (Sent::Erasure, _) => state.erase(false),
            (Sent::Withdrawal(from), _) => standing.iter_mut().for_each(|last| last.rounds.end = from),
            (Sent::Admission(last), _) => (*standing, state.is_enrolled, state.voucher) = (Some(last), true, None),
            (Sent::Upload(rounds, generation, values_end), Life::Active) => {
                state.rounds.settle(&rounds, generation);
                state.rounds.held_end = state.rounds.held_end.max(values_end);
            }
            _ => {}
        }
        self.touch();
    }

    fn finish(&mut self, now: Instant) {
        let leaders_time = self.exchange.briefed.as_ref().map_or(now, |briefed| briefed.leaders_time);
        let (state, mut pause) = (&mut self.state, 0..0);
        if state.life == Life::Active && self.exchange.has_reported {
            let (steps, rounds) = (&state.timetable.rounds, &state.rounds);
            state.next_report = steps.at(now.min(leaders_time)).saturating_add(1);
            // A leader whose clock is behind is asked again when it should agree that the round has ended.
            let wait =
                steps.start_of(state.next_report).saturating_sub(leaders_time).clamp(SECOND, SECOND << MOST_DOUBLINGS);
            pause = now..now.saturating_add(if state.next_report <= steps.at(now) { wait } else { 0 });
            let first_due = rounds.due_revisions().next().map_or(Round::MAX, |(round, _)| round);
            state.forget_before(rounds.next.saturating_sub(self.options.kept_rounds.into()).min(first_due));
            self.unsaved = Some(false);
        }
        let done = core::mem::replace(&mut self.exchange, Exchange { pause, ..Exchange::default() });
        // An exchange that has not helped must not be repeated at once.
        if self.due(now).is_some_and(|due| due <= now) {
            self.exchange.failures = done.failures;
            self.fail(done.briefed.and_then(|briefed| briefed.obstacle).unwrap_or(Reason::Early), now);
        }
    }

    fn fail(&mut self, reason: Reason, now: Instant) {
        let failures = (self.exchange.failures + 1).min(MOST_DOUBLINGS);
        // Devices that failed together come back apart.
        let pause = (SECOND << failures) + self.state.delay() % (SECOND << failures) / 2;
        let pause = now..now.saturating_add(pause);
        self.exchange = Exchange { failures, pause, refusal: Some(reason), ..Exchange::default() };
    }
}

/// Whether the same voucher would be refused again.
fn ends_voucher(reason: Reason) -> bool {
    use Reason::{AlreadyEnrolled, Credential, ExpiredVoucher, ForgedVoucher, Revoked, StolenVoucher, UsedVoucher};
    matches!(
        reason,
        AlreadyEnrolled | Credential | ExpiredVoucher | ForgedVoucher | Revoked | StolenVoucher | UsedVoucher
    )
}

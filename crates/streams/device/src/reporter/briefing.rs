//! What a device makes of the leader's reply to its check-in.
//!
//! A leader that lies here can make the device give readings up, or send the same bytes again. It cannot change what is
//! encrypted, or under which masks: versions and timetables need the helper's signature too, and closed rounds stay closed.
//! Only a copy of the state depends on the leader's word, for the rounds that another copy has sent.

use veilsum_common::Reason;
use veilsum_core::codec::Decode;
use veilsum_sfss::Round;
use veilsum_wire::{Blueprint, Briefing, Instant, Membership, Notice, Standing, Timetable};

use super::Reporter;
use super::exchange::Briefed;
use super::state::{Life, State};
use crate::author;

/// Its frame is gone before any signature is checked, which is when a microcontroller's stack is deepest.
#[inline(never)]
pub(super) fn decoded<T: for<'a> Decode<'a>>(bytes: &[u8]) -> Result<T, Reason> {
    T::decode(bytes).map_err(|_| Reason::Malformed)
}

impl Reporter {
    pub(super) fn take_briefing(
        &mut self,
        reply: &[u8],
        (nonce, asked): (u32, Instant),
        time: Instant,
    ) -> Result<(), Reason> {
        let Briefing { now, first_kept, version, blueprint, timetable, keys, membership } = decoded(reply)?;
        if author::learn_keys(&mut self.state.servers, keys, &self.state.task) {
            self.touch();
        }
        if let Some(timetable) = timetable {
            self.take_timetable(self.state.open(&timetable)?);
        }
        if let Some(blueprint) = blueprint {
            let blueprint: Blueprint = self.state.open(&blueprint)?;
            if self.state.adopt(blueprint) {
                self.touch();
                // It checks in again for each further version.
                if self.state.latest().version < version {
                    return Ok(());
                }
            }
        }

        let is_unknown = membership == Membership::Unknown;
        if membership == Membership::Erased || (is_unknown && self.state.life == Life::Erasing) {
            self.state.erase(false);
            self.touch();
            return Ok(());
        }
        let standing = if let Membership::Enrolled(standing) = membership { Some(standing) } else { None };
        let is_waiting = standing.as_ref().map_or(!is_unknown, |standing| standing.is_waiting);
        let barred = standing.as_ref().and_then(|standing| standing.barred);
        let lease = Some(nonce).filter(|_| standing.is_some() && barred != Some(Reason::Cloned));
        lease.inspect(|&nonce| self.state.lineage.confirm(nonce));
        let is_credible = self.is_credible(standing.as_ref(), first_kept, time);
        if self.state.life == Life::Active && is_credible && (standing.is_some() || is_unknown) {
            self.compare(standing.as_ref(), first_kept, time.max(now));
        }
        if self.state.life == Life::Active {
            self.bring_start_forward(time.max(now));
            self.bring_term_forward(time.max(now));
        }
        let obstacle = match barred {
            _ if !is_credible => Some(Reason::Early),
            _ if is_waiting => Some(Reason::TryAgain),
            None if version != self.state.latest().version => Some(Reason::Amended),
            barred => barred,
        };
        self.exchange.briefed = Some(Briefed { time: asked, leaders_time: now, standing, obstacle, lease });
        Ok(())
    }

    /// What a device gives up is gone for good, so it does not go by rounds that its own clock has yet to reach.
    fn is_credible(&self, standing: Option<&Standing>, first_kept: Round, now: Instant) -> bool {
        let (readings_end, generation) = standing.map_or((Round::MIN, 0), |own| (own.readings_end, own.generation));
        first_kept.max(readings_end) <= self.state.open_round(now) && self.state.rounds.is_within_reach(generation)
    }

    fn take_timetable(&mut self, timetable: Timetable) {
        let state = &mut self.state;
        if timetable.year >= state.timetable.year {
            // The old table may only have guessed where a period starts.
            for term in state.terms.iter_mut().filter(|term| !term.is_gap() && term.from >= state.rounds.closed_end) {
                term.from = timetable.next_edge(term.from);
            }
            state.timetable = timetable;
            self.touch();
        }
    }

    /// Brings its own account in line with the servers'. Either side may have been put back from a copy.
    fn compare(&mut self, standing: Option<&Standing>, first_kept: Round, now: Instant) {
        let state = &mut self.state;
        let (readings_end, generation) = standing.map_or((Round::MIN, 0), |own| (own.readings_end, own.generation));
        let mut has_changed = state.rounds.rewind(readings_end, generation) | (state.is_enrolled != standing.is_some());
        has_changed |= state.rounds.catch_up(readings_end);
        state.is_enrolled = standing.is_some();

        // A later state has sent rounds that this one has not closed. Their masks are used, for values that it cannot know.
        let is_old = readings_end > state.rounds.closed_end;
        if is_old && !state.must_withdraw {
            state.shorten_gaps(readings_end, standing.map_or(Round::MAX, |last| last.rounds.start));
        }
        let first = if is_old { first_kept.max(readings_end) } else { first_kept };
        if first > state.rounds.first_kept {
            state.forget_before(first);
            has_changed = true;
        }
        if let Some(last) = standing {
            (state.is_offered, state.voucher, state.refusal) = (true, None, None);
            // An ending that lies ahead is from a wrong clock, and the next enrolment replaces it.
            if let Some(from) = state.forgotten_ending(last).filter(|&from| from <= state.open_round(now)) {
                state.withdraw(from);
                has_changed = true;
            }
        }
        if has_changed {
            self.touch();
        }
    }
}

impl State {
    fn open<T: for<'a> Decode<'a>>(&self, notice: &Notice) -> Result<T, Reason> {
        decoded(notice.open(self.signers(), &self.task).ok_or(Reason::Tampered)?)
    }

    /// The round from which it must stop, if a later state has withdrawn, or enrolled with attributes or consent that this one
    /// does not know.
    fn forgotten_ending(&self, last: &Standing) -> Option<Round> {
        if self.due_withdrawal(last).is_some() {
            return None;
        }
        let latest = self.terms.last()?;
        if last.rounds.end < Round::MAX {
            return (latest.from < last.rounds.end).then_some(last.rounds.end);
        }
        let is_own = self.terms.iter().rev().any(|term| self.enrolment_id(term, last.version) == last.enrolment);
        let is_forgotten = last.rounds.start < self.terms[0].from;
        (!is_own && !is_forgotten).then_some(self.rounds.closed_end)
    }
}

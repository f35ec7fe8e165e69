//! A time that is safe to purge by.
//!
//! A purge cannot be undone, and a system's clock can jump. So a server also counts the time that it has really been
//! running, and believes a clock that is ahead of that count only as far as the readings bear it out, and only once the
//! lead has lasted. Every doubt makes a purge later, never earlier.

use veilsum_common::time::{DAY, Instant, MINUTE};
use veilsum_core::fields;

/// A lead that is believed at once, such as that of a restart.
const SMALL_LEAD: i64 = 5 * MINUTE;

/// How long a larger lead must last. The time that a server was switched off looks just like a jump.
const PROBATION: i64 = DAY;

/// How far past the end of the newest reading's round the readings bear a clock out.
const READINGS_REACH: i64 = DAY;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct SteadyClock {
    /// A time that has surely come. There is none before the first [`SteadyClock::pass`].
    reached: Option<Instant>,
    /// For how long the system's clock has been well ahead of it.
    lead_lasted: i64,
}

fields!(SteadyClock { reached, lead_lasted });

impl SteadyClock {
    /// The time, when the system's clock says `now` and the newest reading's round ends at `newest`.
    pub(super) fn read(&self, now: Instant, newest: Option<Instant>) -> Instant {
        match self.reached {
            Some(reached) if now > reached.saturating_add(SMALL_LEAD) => reached,
            Some(_) => now,
            None => borne_out(now, newest),
        }
    }

    pub(super) fn reached(&self) -> Option<Instant> {
        self.reached
    }

    /// Counts `elapsed` microseconds that have really passed.
    pub(super) fn pass(&mut self, elapsed: i64, now: Instant, newest: Option<Instant>) {
        let mut reached = self.reached.map_or(borne_out(now, newest), |reached| reached.saturating_add(elapsed));
        let has_lead = now > reached.saturating_add(SMALL_LEAD);
        self.lead_lasted = if has_lead { self.lead_lasted.saturating_add(elapsed).min(PROBATION) } else { 0 };
        if self.lead_lasted == PROBATION && borne_out(now, newest) > reached {
            (reached, self.lead_lasted) = (borne_out(now, newest), 0);
        }
        self.reached = Some(reached.min(now));
    }

    /// Whether it has moved so far from `saved` that losing the difference to a crash would matter.
    pub(super) fn is_far_from(&self, saved: &SteadyClock) -> bool {
        self.reached.zip(saved.reached).is_none_or(|(own, saved)| own.abs_diff(saved) >= MINUTE.unsigned_abs())
    }
}

fn borne_out(now: Instant, newest: Option<Instant>) -> Instant {
    newest.map_or(now, |newest| now.min(newest.saturating_add(READINGS_REACH)))
}

//! When an agent turns to the leader. The time is passed in.
//!
//! The leader sees every request, so the agent asks for amendments at a fixed interval, and otherwise speaks only when
//! a round that has ended has something to send.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST_RETRY: Duration = Duration::from_millis(500);

/// What to do once the leader has been heard, or found to be down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Work {
    /// Whether to encrypt the rounds that have ended.
    pub(super) combines: bool,
    /// Whether to send the outbox.
    pub(super) sends: bool,
}

pub(super) struct Schedule {
    pause: Duration,
    max_wait: Duration,
    last_input: Instant,
    /// Since when a round that has ended has had events that wait.
    due_since: Option<Instant>,
    next_poll: Instant,
    /// When to send again what is left in the outbox.
    retry_at: Option<Instant>,
    backoff: ExponentialBackoff,
    /// Present while the leader's answer is awaited.
    pending: Option<Work>,
}

fn backoff(longest: Duration) -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(FIRST_RETRY)
        .with_max_delay(longest)
        .without_max_times()
        .with_jitter()
        .build()
}

impl Schedule {
    pub(super) fn new(pause: Duration, max_wait: Duration, now: Instant) -> Schedule {
        let (next_poll, backoff) = (now + max_wait, backoff(max_wait));
        Schedule {
            pause,
            max_wait,
            last_input: now,
            due_since: None,
            next_poll,
            retry_at: None,
            backoff,
            pending: None,
        }
    }

    pub(super) fn note_input(&mut self, now: Instant) {
        self.last_input = now;
    }

    /// Returns whether to ask the leader now. `is_due` says whether a round that has ended has events that wait.
    pub(super) fn must_ask(&mut self, now: Instant, is_due: bool) -> bool {
        self.due_since = is_due.then(|| self.due_since.unwrap_or(now));
        // The pause also runs from a round's end, as its last events are still on their way then.
        let combines = self
            .due_since
            .is_some_and(|since| now >= since.max(self.last_input) + self.pause || now >= since + self.max_wait);
        let (sends, polls) = (combines || self.retry_at.is_some_and(|time| now >= time), now >= self.next_poll);
        if polls {
            self.next_poll = now + self.max_wait;
        }
        let earlier = self.pending;
        if sends || polls {
            let work = self.pending.get_or_insert_default();
            *work = Work { combines: work.combines || combines, sends: work.sends || sends };
        }
        earlier.is_none() && self.pending.is_some()
    }

    /// The work for which the leader was asked.
    pub(super) fn take_work(&mut self) -> Work {
        let work = self.pending.take().unwrap_or_default();
        self.due_since.take_if(|_| work.combines);
        work
    }

    /// Says whether anything is left in the outbox after a try at sending it.
    pub(super) fn note_sending(&mut self, now: Instant, has_unsent: bool) {
        if !has_unsent {
            self.backoff = backoff(self.max_wait);
        }
        self.retry_at = has_unsent.then(|| now + self.backoff.next().unwrap_or(self.max_wait));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of the first minute at which it encrypts, with a pause of 5 and a longest wait of 30.
    fn sendings(has_input: impl Fn(u64) -> bool, becomes_due: impl Fn(u64) -> bool) -> Vec<u64> {
        let (start, mut is_due, mut all) = (Instant::now(), false, Vec::new());
        let mut schedule = Schedule::new(Duration::from_secs(5), Duration::from_secs(30), start);
        for second in 0..60 {
            let now = start + Duration::from_secs(second);
            if has_input(second) {
                schedule.note_input(now);
            }
            is_due |= becomes_due(second);
            if schedule.must_ask(now, is_due) && schedule.take_work().combines {
                all.push(second);
                is_due = false;
            }
        }
        all
    }

    #[test]
    fn a_round_waits_for_a_pause_after_its_end_and_after_the_last_input() {
        assert_eq!(sendings(|second| second < 3, |second| second == 10), [15]);
        assert_eq!(sendings(|second| second < 13, |second| second == 10), [17]);
        assert!(sendings(|second| second % 7 == 0, |_| false).is_empty());
    }

    #[test]
    fn a_burst_of_late_events_is_sent_once_and_endless_input_holds_nothing_back() {
        let burst = |second: u64| second < 20 && second.is_multiple_of(3);
        assert_eq!(sendings(burst, burst), [23]);
        assert_eq!(sendings(|_| true, |second| second == 10), [40]);
    }
}

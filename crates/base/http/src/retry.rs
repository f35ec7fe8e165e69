//! Trying again, with exponential back-off.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use veilsum_common::{Cancellation, Error, Route, Transport};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Repeats a request that failed for a passing reason.
#[derive(Debug)]
pub struct Retry<T> {
    inner: T,
    patience: Duration,
    longest_pause: Duration,
}

impl<T: Transport> Retry<T> {
    /// Gives up on a request once the next try would begin more than `patience` after its first failure.
    pub fn new(inner: T, patience: Duration) -> Retry<T> {
        Retry { inner, patience, longest_pause: LONGEST_PAUSE }
    }

    /// Keeps the pauses between tries below `longest_pause`, before their jitter.
    pub fn with_longest_pause(self, longest_pause: Duration) -> Retry<T> {
        Retry { longest_pause, ..self }
    }

    /// Repeats a request for as long as its `first` reply and the later ones call for.
    fn repeat(
        &self,
        first: Result<Vec<u8>, Error>,
        route: Route,
        body: &[u8],
        cancellation: &Cancellation,
    ) -> Result<Vec<u8>, Error> {
        let mut first = Some(first);
        // After a cancellation any refusal is final, so it is kept from `retry`.
        let attempt = || match first.take().unwrap_or_else(|| self.inner.call_until(route, body, cancellation)) {
            Err(refusal) if !cancellation.is_cancelled() => Err(refusal),
            reply => Ok(reply),
        };
        retry(self.patience, self.longest_pause, |pause| cancellation.sleep(pause), attempt)?
    }
}

/// Repeats `attempt` while it fails for a passing reason, for up to `patience` after its first failure.
pub fn retry<T>(
    patience: Duration,
    longest_pause: Duration,
    mut sleep: impl FnMut(Duration),
    mut attempt: impl FnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    // The jitter keeps a fleet from coming back all at once.
    let backoff = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(longest_pause).with_jitter();
    let (mut result, mut left) = (attempt(), patience);
    for pause in backoff.without_max_times().build() {
        let Some(refusal) = result.as_ref().err().filter(|error| error.is_temporary()) else { break };
        // A server's wish comes on top, so that those it has sent away do not return together.
        let wait = refusal.retry_after().map_or(pause, |asked| asked.saturating_add(pause / 2).max(pause));
        let Some(rest) = left.checked_sub(wait) else { break };
        sleep(wait);
        // A server that hangs takes seconds to fail, each time.
        let start = Instant::now();
        result = attempt();
        left = rest.saturating_sub(start.elapsed());
    }
    result
}

impl<T: Transport> Transport for Retry<T> {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.call_until(route, body, &Cancellation::default())
    }

    fn call_until(&self, route: Route, body: &[u8], cancellation: &Cancellation) -> Result<Vec<u8>, Error> {
        self.repeat(self.inner.call_until(route, body, cancellation), route, body, cancellation)
    }

    fn call_each(
        &self,
        route: Route,
        bodies: &mut dyn Iterator<Item = Arc<[u8]>>,
        cancellation: &Cancellation,
    ) -> Vec<Result<Vec<u8>, Error>> {
        let mut replies = Vec::new();
        loop {
            let (mut taken, mut has_failed) = (Vec::new(), false);
            let mut keeping = bodies.inspect(|body| taken.push(Arc::clone(body)));
            let first_tries = self.inner.call_each(route, &mut keeping, cancellation);
            let is_complete = first_tries.iter().all(Result::is_ok);
            for (reply, body) in first_tries.into_iter().zip(taken) {
                // Once one has failed for good, the others are not worth the wait.
                let reply = if has_failed { reply } else { self.repeat(reply, route, &body, cancellation) };
                has_failed |= reply.is_err();
                replies.push(reply);
            }
            if is_complete || has_failed {
                return replies;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use veilsum_common::Reason;

    use super::*;

    struct Refusing(Error);

    impl Transport for Refusing {
        fn call(&self, _: Route, _: &[u8]) -> Result<Vec<u8>, Error> {
            Err(self.0.clone())
        }
    }

    fn pauses(reason: Reason, retry_after: Option<u64>) -> Vec<Duration> {
        let refusal = Error::from(reason).remote(retry_after.map(Duration::from_secs));
        let (attempt, mut pauses) = (|| Err::<(), _>(refusal.clone()), Vec::new());
        assert_eq!(retry(Duration::from_secs(10), LONGEST_PAUSE, |pause| pauses.push(pause), attempt), Err(refusal));
        pauses
    }

    #[test]
    fn pauses_grow_and_are_never_shorter_than_asked_for() {
        let growing = pauses(Reason::TryAgain, None);
        assert!((5..=6).contains(&growing.len()) && growing.is_sorted(), "{growing:?}");
        let asked = pauses(Reason::Busy, Some(3));
        assert!((2..=3).contains(&asked.len()) && asked.iter().all(|pause| pause.as_secs() >= 3), "{asked:?}");
        assert!(pauses(Reason::Busy, Some(u64::MAX)).is_empty());
        assert!(pauses(Reason::Credential, None).is_empty());
        assert!(pauses(Reason::Cancelled, None).is_empty());
    }

    #[test]
    fn a_cancellation_ends_the_tries_whatever_its_reason() {
        let cancellation = Cancellation::default();
        cancellation.cancel(Reason::TryAgain.into());
        let patient = Retry::new(Refusing(Reason::Busy.into()), Duration::MAX);
        assert_eq!(patient.call_until(crate::routes::HEALTH, &[], &cancellation), Err(Reason::TryAgain.into()));
    }

    #[test]
    fn each_of_many_requests_is_repeated_until_one_fails_for_good() {
        struct Flaky(RefCell<Vec<u8>>);

        impl Transport for Flaky {
            fn call(&self, _: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
                let is_new = !self.0.borrow().contains(&body[0]);
                self.0.borrow_mut().push(body[0]);
                match body[0] {
                    1 | 2 if is_new => Err(Reason::TryAgain.into()),
                    4 => Err(Reason::TooLarge.into()),
                    _ => Ok(body.into()),
                }
            }
        }

        let patient = Retry::new(Flaky(RefCell::default()), Duration::MAX).with_longest_pause(Duration::ZERO);
        let bodies = &mut (0..9).map(|number| Arc::from([number]));
        let replies = patient.call_each(crate::routes::HEALTH, bodies, &Cancellation::default());
        assert_eq!(replies, [Ok(vec![0]), Ok(vec![1]), Ok(vec![2]), Ok(vec![3]), Err(Reason::TooLarge.into())]);
        assert_eq!(patient.inner.0.into_inner(), [0, 1, 1, 2, 2, 3, 4]);
    }
}

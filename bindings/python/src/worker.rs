//! Long work on other threads, while Python's own waits without the GIL and takes signals.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use veilsum_common::{Cancellation, Error, Progress, Reason, Route, Stage, Transport};

use crate::failure::Failure;

const POLL: Duration = Duration::from_millis(50);

/// How long interrupted work is waited for, so that the next call finds its folder free.
const GRACE: Duration = Duration::from_secs(1);

/// As much as the command line's main thread has.
const STACK_BYTES: usize = 8 << 20;

/// Ends the work, by unwinding, at its next report of progress or request. What survives `kill -9` survives this.
#[derive(Clone, Default)]
pub(crate) struct Interrupt(Cancellation);

impl Interrupt {
    pub(crate) fn check(&self) {
        if self.0.is_cancelled() {
            panic::resume_unwind(Box::new(()));
        }
    }
}

impl Progress for Interrupt {
    fn report(&self, _: Stage, _: u64, _: u64) {
        self.check();
    }

    fn cancellation(&self) -> Cancellation {
        self.0.clone()
    }
}

/// Hangs up at an interrupt, so that the servers stop their work too, and begins no request after it.
pub(crate) struct Interruptible<T>(pub(crate) T, pub(crate) Interrupt);

impl<T: Transport> Transport for Interruptible<T> {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        let Interruptible(transport, interrupt) = self;
        transport.call_until(route, body, &interrupt.0).inspect_err(|_| interrupt.check())
    }

    fn call_each(
        &self,
        route: Route,
        bodies: &mut dyn Iterator<Item = Arc<[u8]>>,
        _: &Cancellation,
    ) -> Vec<Result<Vec<u8>, Error>> {
        let Interruptible(transport, interrupt) = self;
        let replies = transport.call_each(route, bodies, &interrupt.0);
        if replies.iter().any(Result::is_err) {
            interrupt.check();
        }
        replies
    }
}

/// Runs `work` on every core.
pub(crate) fn wait_for<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Interrupt) -> Result<T, Failure> + Send + 'static,
) -> PyResult<T> {
    wait_on_threads(py, 0, work)
}

/// Each call has a pool of its own, since a shared one would hang in a process that `multiprocessing` has forked.
pub(crate) fn wait_on_threads<T: Send + 'static>(
    py: Python<'_>,
    threads: usize,
    work: impl FnOnce(&Interrupt) -> Result<T, Failure> + Send + 'static,
) -> PyResult<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    let pool = pool.map_err(|error| Failure::new("Error", format_args!("cannot start a thread: {error}")))?;
    let (interrupt, (sender, receiver)) = (Interrupt::default(), mpsc::channel());
    let (own, receiver) = (interrupt.clone(), Mutex::new(receiver));
    pool.spawn(move || drop(panic::catch_unwind(AssertUnwindSafe(|| sender.send(work(&own))))));
    let receive = |time: Duration| {
        py.detach(|| {
            receiver.lock().map_or(Err(RecvTimeoutError::Disconnected), |receiver| receiver.recv_timeout(time))
        })
    };
    loop {
        match receive(POLL) {
            Ok(result) => return Ok(result?),
            Err(RecvTimeoutError::Timeout) => py.check_signals().inspect_err(|_| {
                interrupt.0.cancel(Reason::Cancelled.into());
                drop(receive(GRACE));
            })?,
            Err(_) => {
                return Err(Failure::new("Error", Error::new("veilsum has failed", "report this as a bug")).into());
            }
        }
    }
}

/// A length of time that a caller gave.
pub(crate) fn seconds(seconds: f64) -> Result<Duration, Failure> {
    let invalid = |_| Error::new(format!("{seconds} is not a length of time"), "give seconds, from 0").into();
    Duration::try_from_secs_f64(seconds).map_err(invalid)
}

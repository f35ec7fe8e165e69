//! Asking work on other threads to stop.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak, mpsc};
use std::time::Duration;

use crate::Error;

type Callback = dyn Fn(&Error) + Send + Sync;

/// A request to stop some work, which any clone can make and all clones see. It is never taken back.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    refusal: OnceLock<Error>,
    callbacks: Mutex<Vec<Weak<Callback>>>,
}

/// Keeps a callback of [`Cancellation::on_cancel`] registered until it is dropped.
#[must_use]
pub struct CancelHook {
    _callback: Arc<Callback>,
}

veilsum_core::opaque_debug!(CancelHook);

impl Cancellation {
    /// Makes the work fail with `refusal`. Only the first call counts.
    pub fn cancel(&self, refusal: Error) {
        let refusal = self.0.refusal.get_or_init(|| refusal);
        let callbacks = std::mem::take(&mut *self.callbacks());
        for callback in callbacks.iter().filter_map(Weak::upgrade) {
            callback(refusal);
        }
    }

    /// Whether the work should stop. This is cheap enough for an inner loop.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.refusal.get().is_some()
    }

    /// Fails with the refusal that the work was cancelled with, if it was.
    pub fn check(&self) -> Result<(), Error> {
        self.0.refusal.get().cloned().map_or(Ok(()), Err)
    }

    /// Has `callback` called once, by the thread that cancels, or right now if that has happened.
    pub fn on_cancel(&self, callback: impl Fn(&Error) + Send + Sync + 'static) -> CancelHook {
        let callback: Arc<Callback> = Arc::new(callback);
        let mut callbacks = self.callbacks();
        if let Some(refusal) = self.0.refusal.get() {
            drop(callbacks);
            callback(refusal);
        } else {
            callbacks.retain(|other| other.strong_count() > 0);
            callbacks.push(Arc::downgrade(&callback));
        }
        CancelHook { _callback: callback }
    }

    /// Cancels `other` whenever this is cancelled, and not the other way round.
    pub fn forward_to(&self, other: &Cancellation) -> CancelHook {
        let other = other.clone();
        self.on_cancel(move |refusal| other.cancel(refusal.clone()))
    }

    /// Sleeps for `time`, or until the work is cancelled.
    pub fn sleep(&self, time: Duration) {
        let (wake, woken) = mpsc::channel();
        let _hook = self.on_cancel(move |_| _ = wake.send(()));
        _ = woken.recv_timeout(time);
    }

    fn callbacks(&self) -> MutexGuard<'_, Vec<Weak<Callback>>> {
        self.0.callbacks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reason;

    #[test]
    fn the_first_refusal_reaches_whatever_is_still_hooked() {
        let [parent, early, late, unhooked] = [(); 4].map(|()| Cancellation::default());
        let _hook = parent.forward_to(&early);
        drop(parent.forward_to(&unhooked));
        parent.cancel(Reason::Cancelled.into());
        parent.cancel(Reason::TryAgain.into());
        let _hook = parent.forward_to(&late);
        for cancelled in [parent, early, late] {
            cancelled.sleep(Duration::MAX);
            assert_eq!(cancelled.check(), Err(Reason::Cancelled.into()));
        }
        assert_eq!(unhooked.check(), Ok(()));
    }
}

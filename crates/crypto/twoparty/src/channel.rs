//! What a program has sent and has yet to read, between two steps.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use crate::Error;

#[derive(Default)]
pub(crate) struct Frames {
    pub(crate) incoming: VecDeque<Vec<u8>>,
    pub(crate) outgoing: Vec<Vec<u8>>,
}

/// Frames wait until the program has to read one, so all that it can say travels in one message.
#[derive(Clone, Default)]
pub(crate) struct Channel(Arc<Mutex<Frames>>);

impl Channel {
    pub(crate) fn frames(&self) -> MutexGuard<'_, Frames> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn send(&self, frame: Vec<u8>) {
        self.frames().outgoing.push(frame);
    }

    /// The next frame. Both parties know its length, `len`, from public sizes.
    pub(crate) async fn receive(&self, len: usize) -> Result<Vec<u8>, Error> {
        let frame = poll_fn(|_| self.frames().incoming.pop_front().map_or(Poll::Pending, Poll::Ready)).await;
        if frame.len() == len { Ok(frame) } else { Err(Error::Mismatch) }
    }
}

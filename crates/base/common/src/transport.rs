//! How one party reaches a server.

use crate::{Cancellation, Error, Route};

/// Carries a request to one server, and its reply back. Every request may safely be repeated.
pub trait Transport {
    /// A lost request or reply is [`Reason::TryAgain`](crate::Reason::TryAgain).
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error>;

    /// Like [`Transport::call`], but gives up once `cancellation` is cancelled. By default it only looks before
    /// it begins.
    fn call_until(&self, route: Route, body: &[u8], cancellation: &Cancellation) -> Result<Vec<u8>, Error> {
        cancellation.check()?;
        self.call(route, body)
    }
}

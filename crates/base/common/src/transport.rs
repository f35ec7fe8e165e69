//! How one party reaches a server.

use std::sync::Arc;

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

    /// Makes a request for each of `bodies`, which may reach the server in any order. It takes no further body after a
    /// failure, and returns a reply for each that it took. By default it makes one request at a time.
    fn call_each(
        &self,
        route: Route,
        bodies: &mut dyn Iterator<Item = Arc<[u8]>>,
        cancellation: &Cancellation,
    ) -> Vec<Result<Vec<u8>, Error>> {
        let mut replies = Vec::new();
        while let Some(body) = replies.last().is_none_or(Result::is_ok).then(|| bodies.next()).flatten() {
            replies.push(self.call_until(route, &body, cancellation));
        }
        replies
    }
}

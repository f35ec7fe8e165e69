//! The leader's way to the helper, and the heartbeats that tell a silent helper from a busy one.
//!
//! No time limit on a request can tell them apart, as a share may rightly take an hour.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use veilsum_common::{Cancellation, Error, Reason, Route, Transport};
use veilsum_core::{Role, Secret};
use veilsum_folder::{Folder, ServerCard};
use veilsum_http::Connection;
use veilsum_protocol::routes;

use crate::node::{Node, TICK};
use crate::queries::cancelled;

/// After so many heartbeats in a row that reach no helper, it has lost whatever it held.
const FAILED_HEARTBEATS: u32 = 5;

pub(crate) struct HelperLink(Mutex<Link>);

struct Link {
    card: ServerCard,
    connection: Arc<Connection>,
    /// Cancelled when the helper falls silent, and replaced when it is heard again. So the requests under way end,
    /// and later ones fail at once.
    silence: Cancellation,
}

impl HelperLink {
    pub(crate) fn new(folder: &Folder, token: &Secret<String>) -> Result<HelperLink, Error> {
        let (_, card) = folder.server(Role::Helper)?;
        Ok(HelperLink(Mutex::new(Link { connection: connect(&card, token)?, card, silence: Cancellation::default() })))
    }

    /// Takes up a new address or certificate on the helper's card.
    pub(crate) fn refresh(&self, folder: &Folder, token: &Secret<String>) -> Result<(), Error> {
        let ((_, card), mut link) = (folder.server(Role::Helper)?, self.link());
        if card != link.card {
            (link.connection, link.card) = (connect(&card, token)?, card);
        }
        Ok(())
    }

    /// The outer error is the helper's silence.
    fn heartbeat(&self, ids: &str) -> Result<Result<Vec<u8>, Error>, Error> {
        let connection = Arc::clone(&self.link().connection);
        let reply = connection.heartbeat(routes::PEER_HEARTBEAT, ids.as_bytes(), &Cancellation::default());
        let silence = &mut self.link().silence;
        match &reply {
            Err(refusal) => silence.cancel(refusal.clone()),
            Ok(_) if silence.is_cancelled() => *silence = Cancellation::default(),
            Ok(_) => {}
        }
        reply
    }

    fn link(&self) -> MutexGuard<'_, Link> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn connect(card: &ServerCard, token: &Secret<String>) -> Result<Arc<Connection>, Error> {
    Connection::new(Role::Helper, &card.address, &card.certificate, Some(token.expose())).map(Arc::new)
}

impl Transport for HelperLink {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.call_until(route, body, &Cancellation::default())
    }

    fn call_until(&self, route: Route, body: &[u8], cancellation: &Cancellation) -> Result<Vec<u8>, Error> {
        let (either, link) = (Cancellation::default(), self.link());
        let (connection, _hooks) =
            (Arc::clone(&link.connection), [cancellation.forward_to(&either), link.silence.forward_to(&either)]);
        drop(link);
        connection.call_until(route, body, &either)
    }
}

/// The leader's thread for heartbeats. Each names its queries, so either server hears if the other has ended one.
pub(crate) fn send_heartbeats(node: &Node) {
    let (Ok(leading), mut failures) = (node.leading(), 0) else { return };
    while !node.is_stopping() {
        let questions = node.queries.questions();
        let reply = leading.helper.heartbeat(&Vec::from_iter(questions.iter().map(|query| &*query.id)).join(" "));
        failures =
            if matches!(reply, Ok(Err(ref error)) if error.reason() == Reason::TryAgain) { failures + 1 } else { 0 };
        match reply {
            Ok(Ok(ids)) => {
                let ids = String::from_utf8_lossy(&ids);
                for query in questions.iter().filter(|query| ids.split(' ').any(|id| id == query.id)) {
                    query.refuse(node, cancelled(Role::Helper));
                }
            }
            Ok(Err(refusal)) if failures >= FAILED_HEARTBEATS => {
                questions.iter().rev().for_each(|query| drop(query.refuse(node, refusal.clone())));
            }
            Err(silence) => {
                node.queries.refuse_all(node, &silence);
                // A heartbeat that is already waiting ends the silence the moment that the helper is back.
                continue;
            }
            _ => {}
        }
        thread::park_timeout(TICK);
    }
}

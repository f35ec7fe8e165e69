//! The queries that a server runs or keeps waiting, and how each ends.
//!
//! At the leader a query lasts for its analyst's request. At the helper it lasts from the leader's first request for it to
//! the last turn, for as long as the leader's heartbeats name it.
//!
//! Every query starts in the quick lane, which has room for several. One that turns out to be long moves to the long lane,
//! which has room for one.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use veilsum_client::QueryStatus;
use veilsum_common::{Cancellation, Error, Reason};
use veilsum_core::Role;
use veilsum_engine::replica::Asked;

use crate::audit;
use crate::node::Node;

/// How many cancelled queries are still refused if they come again.
const REMEMBERED_CANCELLATIONS: usize = 256;

/// How long the helper keeps a query for a leader that sends no heartbeats.
const LEADER_SILENCE: Duration = Duration::from_secs(30);

const SHOWN_SQL_CHARS: usize = 200;

/// The queries that the leader plans, or answers from rollups, at once.
const QUICK_QUERIES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Quick,
    Long,
}

pub(crate) struct Query {
    pub(crate) id: String,
    pub(crate) asked: Asked,
    pub(crate) cancellation: Cancellation,
    is_preview: bool,
    arrived: Instant,
    state: Mutex<State>,
}

struct State {
    has_begun: bool,
    is_working: bool,
    /// Once it has ended, whether with a reply.
    end: Option<Result<(), Error>>,
    /// At the helper, when the leader last named it, and the heartbeats since.
    last_named: (Instant, u32),
    /// At the helper, what the leader's turns call it.
    session: Option<[u8; 32]>,
    has_been_deferred: bool,
}

/// A query's place in a lane.
pub(crate) struct Working {
    query: Arc<Query>,
    place: RefCell<(Lane, OwnedSemaphorePermit)>,
}

impl Drop for Working {
    fn drop(&mut self) {
        self.query.state().is_working = false;
    }
}

impl Query {
    pub(crate) fn new(id: String, asked: Asked, is_preview: bool) -> Arc<Query> {
        let (arrived, cancellation) = (Instant::now(), Cancellation::default());
        let state = Mutex::new(State {
            has_begun: false,
            is_working: false,
            end: None,
            last_named: (arrived, 0),
            session: None,
            has_been_deferred: false,
        });
        Arc::new(Query { id, asked, cancellation, is_preview, arrived, state })
    }

    /// Returns once it is cancelled, with the refusal.
    pub(crate) async fn cancelled(&self) -> Error {
        let cancelled = Arc::new(Notify::new());
        let notifier = Arc::clone(&cancelled);
        let _hook = self.cancellation.on_cancel(move |_| notifier.notify_one());
        loop {
            if let Err(refusal) = self.cancellation.check() {
                return refusal;
            }
            cancelled.notified().await;
        }
    }

    /// Ends it, with `outcome` in the audit log. With a refusal, its work stops and its caller gets that.
    ///
    /// Only the first end counts, so a share that was cancelled at the last moment does not leave either.
    pub(crate) fn end(&self, node: &Node, outcome: &str, end: Result<(), Error>) -> Result<(), Error> {
        {
            let mut state = self.state();
            if let Some(earlier) = &state.end {
                return earlier.clone();
            }
            state.end = Some(end.clone());
        }
        let milliseconds = self.arrived.elapsed().as_millis() as u64;
        tracing::info!(id = self.id, analyst = self.asked.analyst, outcome, milliseconds, "query");
        let recorded = node.audit.record(&node.folder, self, outcome);
        if let Err(refusal) = &end {
            self.cancellation.cancel(refusal.clone());
            if let Ok(helper) = node.helper() {
                helper.drop_cancelled()?;
            }
        }
        recorded.and(end)
    }

    /// Ends it with `refusal`, and returns the refusal that its caller is to get.
    pub(crate) fn refuse(&self, node: &Node, refusal: Error) -> Error {
        self.end(node, refusal.reason().slug(), Err(refusal.clone())).err().unwrap_or(refusal)
    }

    /// Ends it because nobody waits for it.
    pub(crate) fn abandon(&self, node: &Node) -> Error {
        let refusal = Error::refused(Reason::TryAgain, format_args!("the {} took the query for abandoned", node.role));
        self.end(node, audit::ABANDONED, Err(refusal.clone())).err().unwrap_or(refusal)
    }

    /// Shows it as waiting until it begins again.
    pub(crate) fn pause(&self) {
        self.state().has_begun = false;
    }

    pub(crate) fn set_session(&self, session: [u8; 32]) {
        self.state().session = Some(session);
    }

    fn has_ended(&self) -> bool {
        self.state().end.is_some()
    }

    fn status(&self) -> QueryStatus {
        let mut status = QueryStatus::default();
        status.id = self.id.clone();
        status.state = match *self.state() {
            State { end: Some(_), .. } => "stopping".into(),
            State { has_begun: true, .. } => "running".into(),
            _ => "waiting".into(),
        };
        status.analyst = self.asked.analyst.clone();
        status.seconds = self.arrived.elapsed().as_secs();
        status.is_preview = self.is_preview;
        status.sql = self.asked.inquiry.sql.chars().take(SHOWN_SQL_CHARS).collect();
        status
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Queries {
    lists: Mutex<Lists>,
    max_waiting: usize,
    quick_lane: Arc<Semaphore>,
    /// One query at a time, as each uses every core and may take much memory.
    long_lane: Arc<Semaphore>,
}

#[derive(Default)]
struct Lists {
    /// Those that have not ended, or are still stopping, in the order in which they came.
    open: Vec<Arc<Query>>,
    /// The ids that an operator has cancelled. A client that did not hear of it may send the request again.
    cancelled: VecDeque<String>,
}

impl Queries {
    pub(crate) fn new(role: Role, max_waiting: usize) -> Queries {
        // The helper also checks the long query, and takes its turns, in the quick lane.
        let quick_lane = Arc::new(Semaphore::new(QUICK_QUERIES + usize::from(role == Role::Helper)));
        Queries { lists: Mutex::default(), max_waiting, quick_lane, long_lane: Arc::new(Semaphore::new(1)) }
    }

    pub(crate) fn admit(&self, node: &Node, query: &Arc<Query>) -> Result<(), Error> {
        self.check_not_cancelled(node, &query.id)?;
        let mut lists = self.lists();
        if lists.open.iter().filter(|open| !open.has_ended()).count() > self.max_waiting + QUICK_QUERIES {
            return Err(crowded());
        }
        lists.open.push(Arc::clone(query));
        Ok(())
    }

    /// Waits for room in `lane`.
    pub(crate) async fn begin(&self, query: &Arc<Query>, lane: Lane) -> Result<Working, Error> {
        let places = if lane == Lane::Quick { &self.quick_lane } else { &self.long_lane };
        let permit = Arc::clone(places).acquire_owned().await.map_err(|_| Reason::Internal)?;
        let mut state = query.state();
        (state.has_begun, state.is_working) = (true, true);
        Ok(Working { query: Arc::clone(query), place: RefCell::new((lane, permit)) })
    }

    /// Moves a query to the long lane, if that is free and no other waits for it. Returns whether it is there.
    pub(crate) fn try_long_lane(&self, working: &Working) -> bool {
        if working.place.borrow().0 == Lane::Quick
            && let Ok(permit) = Arc::clone(&self.long_lane).try_acquire_owned()
        {
            *working.place.borrow_mut() = (Lane::Long, permit);
        }
        working.place.borrow().0 == Lane::Long
    }

    /// Lets a query wait for the long lane. Those that do never take the room of quick ones.
    pub(crate) fn defer(&self, query: &Query) -> Result<(), Error> {
        let lists = self.lists();
        let is_waiting =
            |open: &&Arc<Query>| matches!(*open.state(), State { has_been_deferred: true, has_begun: false, .. });
        if lists.open.iter().filter(is_waiting).count() >= self.max_waiting {
            return Err(crowded());
        }
        let mut state = query.state();
        (state.has_been_deferred, state.has_begun) = (true, false);
        Ok(())
    }

    /// The queries that have not ended.
    pub(crate) fn live(&self) -> Vec<Arc<Query>> {
        self.lists().open.iter().filter(|query| !query.has_ended()).cloned().collect()
    }

    /// At the helper, the query whose turns have this id.
    pub(crate) fn of_session(&self, session: &[u8; 32]) -> Result<Arc<Query>, Error> {
        let gone = || Error::refused(Reason::TryAgain, "the helper no longer has the query, as after a restart");
        self.live().into_iter().find(|query| query.state().session == Some(*session)).ok_or_else(gone)
    }

    /// At the leader, the queries that the helper may know of.
    pub(crate) fn questions(&self) -> Vec<Arc<Query>> {
        self.live().into_iter().filter(|query| !query.is_preview).collect()
    }

    pub(crate) fn statuses(&self) -> Vec<QueryStatus> {
        self.lists().open.iter().map(|query| query.status()).collect()
    }

    pub(crate) fn refuse_all(&self, node: &Node, refusal: &Error) {
        // The running ones go last, or each that waits would begin in turn.
        for query in self.live().iter().rev() {
            query.refuse(node, refusal.clone());
        }
    }

    /// An operator's cancellation.
    pub(crate) fn cancel(&self, node: &Node, id: &str) -> Result<(), Error> {
        let named: Vec<Arc<Query>> = self.live().into_iter().filter(|query| query.id == id).collect();
        // The same preview has the same id for ever, while a question has a fresh key in it.
        if named.iter().any(|query| !query.is_preview) {
            let mut lists = self.lists();
            lists.cancelled.truncate(REMEMBERED_CANCELLATIONS - 1);
            lists.cancelled.push_front(id.into());
        }
        let refusal = cancelled(node.role);
        let ends: Vec<_> =
            named.iter().map(|query| query.end(node, refusal.reason().slug(), Err(refusal.clone()))).collect();
        // Without an error, it was answered a moment ago.
        if ends.iter().any(Result::is_err) { Ok(()) } else { Err(Reason::NoQuery.into()) }
    }

    pub(crate) fn check_not_cancelled(&self, node: &Node, id: &str) -> Result<(), Error> {
        if self.lists().cancelled.iter().any(|cancelled| cancelled == id) { Err(cancelled(node.role)) } else { Ok(()) }
    }

    /// At the helper, takes a heartbeat that names the leader's queries.
    pub(crate) fn note_heartbeat(&self, ids: &[&str]) {
        for query in self.live() {
            let last_named = &mut query.state().last_named;
            *last_named =
                if ids.contains(&&*query.id) { (Instant::now(), 0) } else { (last_named.0, last_named.1 + 1) };
        }
    }

    /// At the helper, ends the queries that the leader no longer runs. One heartbeat may be older than a query, but
    /// the next was sent after the reply to that.
    pub(crate) fn abandon_unnamed(&self, node: &Node) {
        for query in self.live() {
            let (named, heartbeats) = query.state().last_named;
            if heartbeats >= 2 || named.elapsed() > LEADER_SILENCE {
                query.abandon(node);
            }
        }
    }

    fn lists(&self) -> MutexGuard<'_, Lists> {
        let mut lists = self.lists.lock().unwrap_or_else(PoisonError::into_inner);
        lists.open.retain(|query| !matches!(*query.state(), State { end: Some(_), is_working: false, .. }));
        lists
    }
}

fn crowded() -> Error {
    Error::refused(Reason::Busy, "too many queries are waiting")
}

pub(crate) fn cancelled(role: Role) -> Error {
    Error::refused(Reason::Cancelled, format_args!("the {role}'s operator cancelled the query"))
        .with_fix("ask them why")
}

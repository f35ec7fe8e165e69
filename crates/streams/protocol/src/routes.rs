//! The routes of the leader and the helper. Devices and analysts authenticate inside their messages, so that both servers
//! can check them.

use veilsum_common::Content::{Json, Message, Text};
use veilsum_common::{Access, Route};
pub use veilsum_wire::routes::{CHECK_INS, UPLOADS};

use crate::{Batch, TwoPartyMessage};

/// Above the longest SQL, with its window and signature.
const MAX_QUERY_BYTES: usize = 2 << 20;

/// Above the largest record: what the leader gathers, and one more parcel.
const MAX_PEER_BYTES: usize = 4 * Batch::MAX_BYTES;

/// Above a query's id, however it is mistyped.
const MAX_ID_BYTES: usize = 4096;

/// Several queries at the work limit may be ahead of a query.
const QUERY_SECONDS: u32 = 3600;

/// A gateway fetches the keys that it seals enrolments to.
pub const KEYS: Route = Route::get("keys", "/v1/keys", "The servers' current keys for enrolments")
    .gives(Message("Signed announcements (Y). The leader adds the helper's while that is up."));

/// The leader fetches the helper's part of [`KEYS`]. A device is waiting for it, and can do without it.
pub const PEER_KEYS: Route = KEYS.within(2);

/// A gateway or an analyst fetches the task's later versions.
pub const AMENDMENTS: Route = Route::get("amendments", "/v1/amendments", "The task's amendments")
    .gives(Message("The amendments (0x92), each signed by both servers."));

/// A gateway compares its state with the servers'.
pub const HOLDINGS: Route = Route::post("survey", "/v1/holdings", "See what the servers hold of a gateway's streams")
    .takes(Message("A batch (B) of one signed survey (0x85)."), Batch::MAX_BYTES)
    .gives(Message("The holdings (0x86)."));

/// An analyst has a query checked.
pub const PREVIEWS: Route = Route::post("preview", "/v1/previews", "See what a query would seal and cost")
    .takes(Message("A batch (B) of one signed preview (I)."), MAX_QUERY_BYTES)
    .gives(Message("A preview (O). Nothing is sealed."))
    .within(QUERY_SECONDS)
    .with_heartbeats();

/// An analyst has a query answered.
pub const QUERIES: Route = Route::post("query", "/v1/queries", "Answer a query")
    .takes(Message("A batch (B) of one signed question (Q). Closing the connection abandons it."), MAX_QUERY_BYTES)
    .gives(Message("An answer (A) with both shares, sealed to the analyst."))
    .within(QUERY_SECONDS)
    .with_heartbeats();

/// An analyst reads the privacy budget.
pub const BUDGET: Route = Route::post("budget", "/v1/budget", "See what each period has spent of the privacy budget")
    .takes(Message("A batch (B) of one signed request for it (?)."), MAX_QUERY_BYTES)
    .gives(Message("The spending ($)."))
    .with_heartbeats();

/// The leader keeps the helper's log level with its own.
pub const PEER_LOG: Route = Route::post("append", "/v1/peer/log", "Extend, compare or repair the log")
    .only_for(Access::Peer)
    .takes(Message("A proposal (0x9d): a record, and what checks its entries."), MAX_PEER_BYTES)
    .gives(Message("A reply (V)."))
    .within(20);

/// The leader has the helper check a question before it is logged.
pub const PEER_CHECKS: Route = Route::post("check", "/v1/peer/checks", "Ask whether a question would be answered")
    .only_for(Access::Peer)
    .takes(Message("The analyst's batch (B)."), MAX_QUERY_BYTES)
    .gives(Message("One byte: 1 if the helper can answer it beside other queries."))
    .within(600);

/// The leader asks whether the helper's operator has approved what its own has.
pub const PEER_APPROVALS: Route = Route::post("approvals", "/v1/peer/approvals", "See what the operator has approved")
    .only_for(Access::Peer)
    .takes(Message("A request (0x93), with any amendment that the leader's operator has approved."), MAX_QUERY_BYTES)
    .gives(Message("The approvals (0x94)."))
    .within(20);

/// The leader fetches what it needs from the helper for [`CHECK_INS`]. A device is waiting for it, and can do without it.
pub const PEER_NOTICES: Route =
    Route::get("notices", "/v1/peer/notices", "The helper's key and signatures for devices")
        .only_for(Access::Peer)
        .gives(Message("The countersignatures (0xa9)."))
        .within(2);

/// The leader asks whether a repeated question can be free although its data has changed.
pub const PEER_ANSWERS: Route = Route::post("answers", "/v1/peer/answers", "Ask whether an earlier share is at hand")
    .only_for(Access::Peer)
    .takes(Message("A request (0x95)."), MAX_QUERY_BYTES)
    .gives(Message("One byte, which is 1 if it is."))
    .within(20);

/// The leader has the helper work on a question.
pub const PEER_SHARES: Route = Route::post("share", "/v1/peer/shares", "Compute the helper's totals, and hold them")
    .only_for(Access::Peer)
    .takes(Message("An order (F)."), MAX_PEER_BYTES)
    .gives(Message("The helper's first turn (&), with its digests of any wide lanes (0x9e)."))
    .within(QUERY_SECONDS);

/// The servers hide small groups, or release noisy totals.
pub const PEER_TURNS: Route = Route::post("turn", "/v1/peer/turns", "Take a turn in protecting the held totals")
    .only_for(Access::Peer)
    .takes(Message("A turn (&). One that is repeated is refused."), TwoPartyMessage::MAX_BYTES)
    .gives(Message("The helper's turn (&). Its last holds the share (S), sealed to the analyst."))
    .within(600);

/// The leader names its queries, and the helper stops any other.
pub const PEER_HEARTBEAT: Route = Route::post("heartbeat", "/v1/peer/heartbeat", "Keep the leader's queries")
    .only_for(Access::Peer)
    .takes(Text("Their ids, with spaces between."), MAX_QUERY_BYTES)
    .gives(Text("Those of them that the helper's operator has cancelled."))
    .within(5);

/// Either operator stops a query.
pub const CANCEL: Route = Route::post("cancel", "/v1/cancel", "Stop a query on both servers")
    .only_for(Access::Operator)
    .takes(Text("Its id, from the status."), MAX_ID_BYTES);

/// The leader's operator gives up on gateways after both servers were restored.
pub const RESUME: Route = Route::post("resume", "/v1/resume", "Stop waiting for gateways to send what was lost")
    .only_for(Access::Operator)
    .gives(Json("An array of those gateways' names."));

/// Either operator approves the changes that are held.
pub const ADMIT: Route = Route::post("admit", "/v1/admit", "Let the held changes count, once both operators have")
    .only_for(Access::Operator)
    .gives(Json("How many readings, streams and erasures that covers, and whether they count now."));

/// Either operator approves a new version of the task.
pub const AMEND: Route = Route::post("amend", "/v1/amend", "Amend the task, once both operators have")
    .only_for(Access::Operator)
    .takes(Message("An amendment (0x90)."), MAX_QUERY_BYTES)
    .gives(Json("Whether the amendment is in force now."));

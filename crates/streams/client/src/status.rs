//! An operator's view of a running server.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use veilsum_common::Error;
use veilsum_folder::Folder;
use veilsum_http::routes::STATUS;

use crate::operator::own_server;

/// The result of [`status`]. Times are ISO 8601.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct StatusReport {
    /// `leader` or `helper`.
    pub role: String,
    /// The task's name.
    pub task: String,
    /// The version of the task that is in force, counted from 1.
    pub task_version: u16,
    /// When that version starts, unless it is the first.
    pub task_version_from: Option<String>,
    /// Whether that version's devices are `verified` or `trusted`.
    pub devices: String,
    /// If an amendment has turned verification on, the time before which devices are trusted.
    pub devices_trusted_before: Option<String>,
    /// When an amendment starts that this operator has approved, and that is not in force yet.
    pub amendment_from: Option<String>,
    /// What keeps it from taking effect, if anything does but the other operator's approval.
    pub amendment_fault: Option<String>,
    /// What keeps the server from working, if anything.
    pub fault: Option<String>,
    /// At the leader, whether the last exchange with the helper succeeded.
    pub helper_up: Option<bool>,
    /// Why the helper cannot be reached, if it cannot.
    pub helper_fault: Option<String>,
    /// At the leader, the bytes that are received and not yet accepted.
    pub waiting_bytes: Option<u64>,
    /// At the leader, after both servers were restored, the gateways that have yet to send again what was lost.
    #[serde(default)]
    pub awaited_gateways: Vec<String>,
    /// Stream ids that have enrolled.
    pub streams: u64,
    /// The streams that have withdrawn, or that the leader's operator has revoked from some round on.
    pub streams_left: u64,
    /// The enrolments that have failed the servers' checks.
    pub invalid_enrolments: u64,
    /// The uploads that have.
    pub invalid_uploads: u64,
    /// Up to ten streams that were the last to fail a check without being expelled, since the server started.
    pub last_invalid_streams: Vec<String>,
    /// The streams that were expelled for failing a query's check.
    pub streams_expelled: u64,
    /// Up to ten of them.
    pub expelled: Vec<String>,
    /// Revoked ids under which no stream has enrolled, which may be slips.
    pub revoked_but_unknown: Vec<String>,
    /// The streams that have readings.
    pub streams_reporting: u64,
    /// Pairs of a stream and a round that have any value.
    pub readings: u64,
    /// The last round in which any stream reported.
    pub latest_round: Option<String>,
    /// How many did.
    pub streams_in_latest_round: u64,
    /// In exact mode, the rounds in which a change is held, in words.
    pub sealed: Option<String>,
    /// The readings whose changes are held until both operators admit them.
    pub held_readings: u64,
    /// The streams that these belong to.
    pub held_streams: u64,
    /// The erasures that are held.
    pub held_erasures: u64,
    /// When the first of them admits itself.
    pub next_erasure: Option<String>,
    /// The erasures, held or not, that have yet to leave this server's files.
    pub unfinished_erasures: u64,
    /// What admission waits for, if anything.
    pub admission: Option<String>,
    /// Where retention has purged up to.
    pub purged_before: Option<String>,
    /// The rounds whose ciphertexts are in the archive alone, in words.
    pub archived: Option<String>,
    /// Why the archive last could not be written or read, until it can.
    pub archive_fault: Option<String>,
    /// The memory that standing queries take.
    pub standing_bytes: u64,
    /// The memory that rollups take.
    pub rollup_bytes: u64,
    /// The blocks of 32 rounds whose rollups are yet to be built.
    pub rollups_unbuilt: u64,
    /// The length of the log.
    pub log_records: u64,
    /// The start of its digest, which is the same on both servers at the same length.
    pub log_digest: String,
    /// Once the log has been shortened, the time of the oldest backup that it can repair.
    pub repairs_backups_from: Option<String>,
    /// Records taken back from the other server since the start.
    pub repaired_records: u64,
    /// The queries that run or wait, in the order in which they came.
    #[serde(default)]
    pub queries: Vec<QueryStatus>,
}

/// A query that a server is working on, or that waits for its turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct QueryStatus {
    /// What [`cancel`](crate::cancel) takes. It is the same on both servers, and in their audit logs.
    pub id: String,
    /// `waiting`, `running`, or `stopping` between a cancellation and the end of the work.
    pub state: String,
    /// The name on the analyst's card.
    pub analyst: String,
    /// The time since it came.
    pub seconds: u64,
    /// Whether it is only `EXPLAIN`, or the check that comes before a query.
    pub is_preview: bool,
    /// The start of its SQL.
    pub sql: String,
}

/// Asks the server whose folder this is.
pub fn status(folder: &Folder) -> Result<StatusReport, Error> {
    own_server(folder)?.report(STATUS)
}

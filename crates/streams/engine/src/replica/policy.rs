//! What one server's operator decides, and may change while it runs.

use std::collections::BTreeMap;

use veilsum_common::defaults;
use veilsum_common::time::{DAY, Instant, MINUTE};
use veilsum_party::PublicKey;
use veilsum_protocol::{Inquiry, Opener};
use veilsum_task::{Round, Task};

/// A party whose signatures the server knows.
#[derive(Clone, Debug)]
pub struct Credential {
    /// The party's name in the audit log.
    pub name: String,
    /// The party's [`Identity::signing_key`](veilsum_party::Identity::signing_key).
    pub key: PublicKey,
    /// Whether it has lost its rights.
    pub is_revoked: bool,
    /// The requests that an analyst may make, as [`Consent::check_allowed`](veilsum_task::Consent::check_allowed) takes them.
    pub requests: Vec<String>,
}

impl Credential {
    /// A request that is missing, or is none of the task's, is left for the planner to refuse.
    pub(super) fn may_ask(&self, task: &Task, inquiry: &Inquiry) -> bool {
        let Some((consent, text)) = task.consent().zip(inquiry.request.as_ref()) else { return true };
        consent.request(text).map_or(true, |request| consent.is_allowed(&self.requests, request))
    }
}

/// One of the server's keys for enrolments.
#[derive(Debug)]
pub struct EnrolmentKey {
    /// The key's number, which rises with each rotation.
    pub generation: u32,
    /// The key.
    pub opener: Opener,
    /// When it stops taking new enrolments. It is still needed to replay or repair the log.
    pub expires: Option<Instant>,
}

/// Whom a server trusts, and its limits. Each server has its own policy, and neither relies on the other's.
#[derive(Debug)]
#[non_exhaustive]
pub struct Policy {
    /// Who may query.
    pub analysts: Vec<Credential>,
    /// Who may enrol devices.
    pub gateways: Vec<Credential>,
    /// Streams that may send nothing more. At the leader, a round also expels the stream from then on.
    pub revoked_streams: BTreeMap<String, Option<Round>>,
    /// The keys that open enrolments.
    pub keys: Vec<EnrolmentKey>,
    /// How far another party's clock may be ahead, in microseconds.
    pub clock_tolerance: i64,
    /// The most bytes that the leader keeps for a helper that is down.
    pub backlog_bytes: u64,
    /// The bytes of log kept for repairing the other server.
    pub repair_bytes: u64,
    /// How long the log is kept, within those bytes, even if it holds purged readings; in microseconds.
    pub repair_time: i64,
    /// The least log, in bytes, between two checkpoints.
    pub checkpoint_bytes: u64,
    /// The memory for standing queries, in bytes.
    pub walk_cache_bytes: usize,
    /// The memory for rollups, in bytes.
    pub rollup_bytes: usize,
    /// About the most AES blocks that go into building rollups while uploads wait.
    pub rollup_turn: usize,
    /// The most streams that the leader lets one query expel, as a percentage of those that it checks.
    pub expel_percent: u8,
}

/// Trusts nobody, and has no keys.
impl Default for Policy {
    fn default() -> Policy {
        Policy {
            analysts: Vec::new(),
            gateways: Vec::new(),
            revoked_streams: BTreeMap::new(),
            keys: Vec::new(),
            clock_tolerance: defaults::CLOCK_TOLERANCE_MINUTES * MINUTE,
            backlog_bytes: u64::from(defaults::BACKLOG_MIB) << 20,
            repair_bytes: u64::from(defaults::REPAIR_LOG_MIB) << 20,
            repair_time: i64::from(defaults::REPAIR_LOG_DAYS) * DAY,
            checkpoint_bytes: 16 << 20,
            walk_cache_bytes: (defaults::WALK_CACHE_MIB as usize) << 20,
            rollup_bytes: (defaults::ROLLUP_MIB as usize) << 20,
            rollup_turn: 1 << 23,
            expel_percent: defaults::EXPEL_PERCENT,
        }
    }
}

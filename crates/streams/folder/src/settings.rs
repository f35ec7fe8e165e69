//! What a party may set for itself. A server reads it when it starts.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use veilsum_common::{Error, defaults};
use veilsum_party::{ListenerLimits, file};

use crate::Party;

/// `settings.toml`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Whose folder this is.
    pub party: Party,
    /// What a server listens on.
    pub listen: Option<SocketAddr>,
    /// The web pages whose devices may call a leader.
    pub origins: Option<Vec<String>>,
    #[serde(default = "default_tolerance")]
    clock_tolerance: String,
    /// The limits, if the party is a server.
    pub limits: Option<Limits>,
    /// The archive, if the party is a server that has one.
    pub archive: Option<ArchiveSettings>,
}

/// Where a server's old rounds go, and who evaluates them there. `docs/archive.md` explains the keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ArchiveSettings {
    /// From the server's folder, unless it is absolute.
    pub path: String,
    /// How long after a period's end its rounds move.
    pub after: Option<String>,
    /// The length of a period.
    pub rounds_per_file: Option<NonZeroU32>,
    /// The enrolments in a shard.
    pub streams_per_file: Option<NonZeroU32>,
    /// Who reads the files.
    #[serde(default)]
    pub executor: ExecutorKind,
    /// The Python that has `veilsum[spark]`.
    pub python: Option<String>,
    /// How long Spark may take over one query.
    pub timeout: Option<String>,
    /// Spark's own properties.
    #[serde(default)]
    pub spark: BTreeMap<String, String>,
}

/// Who evaluates archived rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ExecutorKind {
    /// The server's own threads.
    #[default]
    Embedded,
    /// A Spark cluster.
    Spark,
}

/// What a server refuses to go past.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Limits {
    /// Open connections.
    pub connections: u16,
    /// Queries that wait for the one that runs.
    pub waiting_queries: u16,
    /// Uploads that wait for the helper, in MiB.
    pub backlog_mib: u32,
    /// The log that is kept for repairing the other server, in MiB.
    pub repair_log_mib: u32,
    /// How long that log is kept even if it holds purged readings or an erased stream.
    pub repair_log_days: u16,
    /// The memory that lets repeated filters skip the trees, in MiB.
    pub standing_mib: u32,
    /// The memory that lets queries skip the streams, in MiB.
    pub rollup_mib: u32,
    /// The most streams that one query expels, as a percentage of those that it checks.
    pub expel_percent: u8,
}

impl Limits {
    /// The limits that the server's listener enforces.
    pub fn listener(&self) -> ListenerLimits {
        ListenerLimits { connections: self.connections }
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            connections: ListenerLimits::default().connections,
            waiting_queries: 32,
            backlog_mib: defaults::BACKLOG_MIB,
            repair_log_mib: defaults::REPAIR_LOG_MIB,
            repair_log_days: defaults::REPAIR_LOG_DAYS,
            standing_mib: defaults::WALK_CACHE_MIB,
            rollup_mib: defaults::ROLLUP_MIB,
            expel_percent: defaults::EXPEL_PERCENT,
        }
    }
}

fn default_tolerance() -> String {
    format!("{}m", defaults::CLOCK_TOLERANCE_MINUTES)
}

impl Settings {
    pub(crate) fn new(party: Party, listen: Option<SocketAddr>) -> Settings {
        Settings {
            party,
            listen,
            origins: None,
            clock_tolerance: default_tolerance(),
            limits: listen.map(|_| Limits::default()),
            archive: None,
        }
    }

    /// How far another party's clock may be ahead, in microseconds.
    pub fn clock_tolerance(&self) -> Result<i64, Error> {
        veilsum_common::time::duration(&self.clock_tolerance)
            .map_err(|problem| problem.at(format_args!("{}, clock_tolerance", file::SETTINGS)))
    }
}

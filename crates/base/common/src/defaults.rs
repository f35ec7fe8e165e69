//! The defaults that more than one crate, or a crate and the command, must agree on. `docs/operations.md` explains them.

/// How long a client keeps trying while a server is down or busy.
pub const RETRY_FOR: &str = "15s";

/// How far another party's clock may be ahead, in minutes.
pub const CLOCK_TOLERANCE_MINUTES: i64 = 5;

/// The uploads that a leader keeps for a helper that is down, in MiB.
pub const BACKLOG_MIB: u32 = 4096;

/// The log that a server keeps for repairing the other, in MiB.
pub const REPAIR_LOG_MIB: u32 = 4096;

/// How long that log is kept even if it holds purged readings, in days.
pub const REPAIR_LOG_DAYS: u16 = 7;

/// The memory for rollups, in MiB.
pub const ROLLUP_MIB: u32 = 256;

/// The most streams that one query expels, as a percentage of those that it checks.
pub const EXPEL_PERCENT: u8 = 10;

/// The memory that lets a repeated filter skip the trees, in MiB.
pub const WALK_CACHE_MIB: u32 = 256;

//! Server to planner: the public outline of what it holds.

use veilsum_core::message;
use veilsum_sfss::RoundSet;

/// How much data a server holds, and for which rounds. It follows from who reported when, which
/// both servers see anyway. Under a task's `[privacy]`, its fields are only upper bounds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// Streams that have any value.
    pub streams: u64,
    /// Pairs of a stream and a round that have any value.
    pub readings: u64,
    /// The rounds in which any stream reported.
    pub rounds: RoundSet,
}

message!(Coverage = Coverage { streams, readings, rounds });

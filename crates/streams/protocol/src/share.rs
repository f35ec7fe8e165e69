//! Server to analyst: half of an answer.

use veilsum_common::Digest;
use veilsum_core::Role;
use veilsum_core::message;

/// One server's additive shares, modulo 2^64, of a plan's totals.
pub struct Share {
    /// The server that made it.
    pub role: Role,
    /// The [`Plan::digest`](crate::Plan::digest) of the plan that it answers.
    pub plan: Digest,
    /// Equal in both servers' shares exactly if they used the same data. It is keyed, so it tells
    /// the analyst nothing else.
    pub witness: Digest,
    /// For each of the plan's rows in turn, one word for each of its totals.
    pub words: Vec<u64>,
}

message!(Share = Share { role, plan, witness, words });

veilsum_core::opaque_debug!(Share);

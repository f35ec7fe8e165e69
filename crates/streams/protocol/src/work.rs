//! Server to planner: what a plan would cost.

use veilsum_core::message;

/// The work that one server would do for a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// Nodes visited in each stream's tree.
    pub nodes: u64,
    /// Starts and ends of runs, over all streams. Adjacent runs share one.
    pub boundaries: u64,
    /// AES blocks.
    pub aes_blocks: u64,
    /// Additions of one stream's share to one total.
    pub additions: u64,
    /// Whether the server's rollups have all that the plan reads.
    pub is_from_rollups: bool,
}

message!(Work = Work.versions(2..=2) { nodes, boundaries, aes_blocks, additions, is_from_rollups });

/// Rounds a count up to a power of two. Counts of who reported are for operators, so an analyst gets their order of size.
pub fn roughly(count: u64) -> u64 {
    if count == 0 { 0 } else { count.checked_next_power_of_two().unwrap_or(u64::MAX) }
}

impl Work {
    /// The work as an analyst is told it. Rounding never crosses the limit, so `EXPLAIN` says rightly whether a query is within it.
    pub fn rounded(self) -> Work {
        let operations = roughly(self.operations());
        let aes_blocks = if self.operations() <= Work::LIMIT { operations.min(Work::LIMIT) } else { operations };
        Work { boundaries: roughly(self.boundaries), aes_blocks, additions: 0, ..self }
    }

    /// The most [`Work::operations`] that a server accepts for one query.
    pub const LIMIT: u64 = 100_000_000_000;

    /// AES blocks and additions, which take about the same time each.
    pub fn operations(&self) -> u64 {
        self.aes_blocks.saturating_add(self.additions)
    }
}

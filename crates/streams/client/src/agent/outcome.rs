//! What an agent tells its caller, while it runs and at the end.

use veilsum_common::Error;
use veilsum_device::gateway::Report;

/// Something that an agent has to say while it runs.
#[derive(Debug)]
pub enum Notice {
    /// What was sent, rounded, skipped or assumed.
    Note(String),
    /// A fault that loses nothing.
    Warning(Error),
    /// Why a line or a row does not count.
    Refused(Error),
}

/// What an agent has done since it started. A row is one stream in one round.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Totals {
    /// The lines that it has read.
    pub lines: u64,
    /// The lines that were refused.
    pub refused: u64,
    /// The lines that had no value for any measure.
    pub skipped: u64,
    /// The lines whose stream has withdrawn or been erased.
    pub left_out: u64,
    /// Messages that were on disk already, and whose lines were not read again.
    pub redelivered: u64,
    /// Rows that both servers have, and that count.
    pub accepted: u64,
    /// Rows that count once both operators admit them.
    pub held: u64,
    /// Rows that were sent again with later events. Each is also counted by what became of it.
    pub revised: u64,
    /// Rows that the gateway or a server refused.
    pub refused_rows: u64,
    /// Rows that only the leader has so far.
    pub received: u64,
    /// Rows whose events wait on the gateway.
    pub open: u64,
    /// Why the input could not be read, or why rows are left in the outbox at its end.
    pub failure: Option<Error>,
}

impl Totals {
    pub(super) fn add(&mut self, report: &Report) {
        self.accepted += report.accepted;
        self.held += report.held;
        self.revised += report.revised;
    }
}

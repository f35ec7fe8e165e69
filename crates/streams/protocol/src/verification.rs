//! Between the servers: their checks of verified devices.

use veilsum_common::Digest;
use veilsum_core::codec::require;
use veilsum_core::{fields, message};
use veilsum_validity::Share;

use crate::Append;

/// What the helper needs in order to check one entry, and the log does not keep.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntryCheck {
    /// The entry's place in its batch.
    pub entry: usize,
    /// The entry's [evidence](crate::Entry::evidence).
    pub evidence: Option<Vec<u8>>,
    /// The leader's half of the verdict, unless it has found the entry invalid by itself.
    pub share: Option<Share>,
}

fields!(EntryCheck { entry, evidence, share });

/// The leader's request to extend, compare or repair the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proposal {
    /// The record, whose entries have no evidence.
    pub record: Append,
    /// In order of their entries.
    pub checks: Vec<EntryCheck>,
}

message!(Proposal = Proposal { record, checks } if |proposal| {
    require(proposal.checks.is_sorted_by(|one, next| one.entry < next.entry), "order of checks")
});

/// What one server has found of the wide lanes that a query visits. A stream is valid there if the other has found the same.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuditDigests {
    /// Identifies the plan and the data, so that servers which differ on these expel nobody.
    pub witness: Digest,
    /// One for each enrolment, in each version of the task whose wide lanes are visited.
    pub digests: Vec<u128>,
}

message!(AuditDigests = AuditDigests { witness, digests });

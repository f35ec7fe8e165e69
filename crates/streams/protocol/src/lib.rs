//! The messages that devices, servers and analysts exchange. Nothing else passes between them,
//! even when they share a process.
//!
//! `docs/formats.md` gives each message's bytes.

mod approval;
mod budget;
mod cells;
mod coverage;
mod enrolment;
mod entry;
mod envelope;
mod holdings;
mod inquiry;
mod log;
mod plan;
mod protection;
mod receipt;
mod recovery;
pub mod routes;
mod share;
mod statement;
mod stretches;
mod upload;
mod verification;
mod work;

pub use approval::{Amendment, Amendments, ApprovalRequest, Approvals, SignedAmendment};
pub use budget::{Answered, BudgetStatus, Charge, EarlierAnswer, EarlierAnswerRequest, Spending};
pub use cells::{Cell, CellChecks, Weighting};
pub use coverage::Coverage;
pub use enrolment::Enrolment;
pub use entry::{Batch, Entry, Tag};
pub use envelope::{Announcement, Announcements};
pub use envelope::{Opener, Purpose, seal};
pub use holdings::{Finding, HeldEnrolment, Holdings, Lookup, Survey};
pub use inquiry::Inquiry;
pub use inquiry::{Answer, QueryPreview, Question, Setting, ShareOrder, TwoPartyMessage, ZoneRules};
pub use log::{Append, Head, Reply, Verdicts};
pub use plan::{Class, Leaf, Plan, Segment, Statistic, Total, Walk};
pub use protection::{CountThresholds, Price, Protection};
pub use receipt::{Outcome, Receipt};
pub use recovery::{Commitments, Ending, ErasureMark, Loss};
pub use share::Share;
pub use statement::{DeviceKeys, Erasure, Statement, Terms};
pub use stretches::{Stretch, Stretches};
pub use upload::{EncryptedRun, Upload};
use veilsum_core::codec::{DecodeError, require};
pub use verification::{AuditDigests, EntryCheck, Proposal};
pub use work::{Work, roughly};

/// Names one enrolment of one stream in one task. The device draws it at random.
pub type EnrolmentId = [u8; 16];

/// The longest stream id.
pub const MAX_STREAM_ID_BYTES: usize = 1024;

fn check_stream_id(id: &str) -> Result<(), DecodeError> {
    require(id.len() <= MAX_STREAM_ID_BYTES, "length of a stream id")
}

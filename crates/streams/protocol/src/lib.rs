//! The messages that devices, servers and analysts exchange. Nothing else passes between them,
//! even when they share a process.
//!
//! `docs/formats.md` gives each message's bytes.

mod approval;
mod budget;
mod cells;
mod coverage;
mod holdings;
mod inquiry;
mod joint;
mod log;
mod plan;
mod protection;
mod recovery;
pub mod routes;
mod share;
mod statement;
mod verification;
mod work;

pub use approval::{Amendment, Amendments, ApprovalRequest, Approvals, Countersignatures, SignedAmendment};
pub use budget::{Answered, BudgetStatus, Charge, EarlierAnswer, EarlierAnswerRequest, Purchase, Spending};
pub use cells::{Cell, CellChecks, Weighting};
pub use coverage::Coverage;
pub use holdings::{Finding, HeldEnrolment, Holdings, Lookup, Survey};
pub use inquiry::Inquiry;
pub use inquiry::{Answer, QueryPreview, Question, Setting, ShareOrder, Split, TwoPartyMessage, ZoneRules};
pub use joint::{JointPlan, Pooling};
pub use log::{Append, Reply, Verdicts};
pub use plan::{Class, Leaf, Plan, Segment, Statistic, Total, Walk};
pub use protection::{CountThresholds, Price, Protection};
pub use recovery::{Commitments, Ending, ErasureMark, Loss};
pub use share::Share;
pub use statement::Statement;
use veilsum_wire::check_stream_id;
pub use veilsum_wire::{
    Announcement, Announcements, Batch, Briefing, CheckIn, DeviceKeys, EncryptedRun, Enrolment, EnrolmentId, Entry,
    Erasure, Grant, Head, Lineage, MAX_STREAM_ID_BYTES, Mark, Membership, Notice, Opener, Outcome, Profile, Purpose,
    Receipt, Standing, Stretch, Stretches, Tag, Terms, Timetable, Upload, Voucher, seal,
};
pub use verification::{AuditDigests, EntryCheck, Proposal};
pub use work::{Work, roughly};

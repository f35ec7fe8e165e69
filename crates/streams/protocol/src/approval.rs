//! What takes both operators: admitting held changes, and amending the task.

use veilsum_common::{Error, Reason};
use veilsum_core::codec::Encode;
use veilsum_core::{Role, message};
use veilsum_party::{PublicKey, Signature};
use veilsum_task::{Round, Task, Version};

use crate::Announcement;

/// A task's next version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Amendment {
    /// The number of the version that it makes.
    pub version: Version,
    /// The first round of that version.
    pub start: Round,
    /// The whole task file. How files are read is signed too, since that decides which column servers see as the id.
    pub text: String,
}

message!(Amendment = Amendment { version, start, text });

impl Amendment {
    /// The version that it makes of `task`.
    pub fn apply_to(&self, task: &Task) -> Result<Task, Error> {
        if self.version != task.version() + 1 {
            return Err(Error::refused(Reason::Amended, "the amendment is for another version of the task"));
        }
        task.amended(&self.text, self.start)
    }
}

/// An amendment that both operators have approved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedAmendment {
    /// What was approved.
    pub amendment: Amendment,
    /// The leader's signature.
    pub leaders: Signature,
    /// The helper's signature.
    pub helpers: Signature,
}

message!(SignedAmendment = SignedAmendment { amendment, leaders, helpers });

impl SignedAmendment {
    /// Whether the server with this `role` and signing `key` signed it, for the deployment of `task`.
    pub fn is_signed_by(&self, role: Role, key: &PublicKey, task: &Task) -> bool {
        let signature = if role == Role::Leader { &self.leaders } else { &self.helpers };
        signature.signer == *key && signature.is_valid(&task.deployment(), &self.amendment.encode())
    }
}

/// A deployment's amendments, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amendments(pub Vec<SignedAmendment>);

message!(Amendments = Amendments { 0 });

impl Amendments {
    /// `task` with those of the amendments that it lacks. `servers` has the leader's signing key, and the helper's if that is
    /// known.
    pub fn apply_to(&self, task: &Task, servers: &[PublicKey]) -> Result<Task, Error> {
        self.0.iter().skip(task.version().into()).try_fold(task.clone(), |task, signed| {
            if !Role::BOTH.into_iter().zip(servers).all(|(role, key)| signed.is_signed_by(role, key, &task)) {
                let refusal =
                    Error::refused(Reason::Tampered, "an amendment of the task is not signed by both servers");
                return Err(refusal.with_fix("tell both servers' operators"));
            }
            signed.amendment.apply_to(&task)
        })
    }
}

/// Leader to helper, while the leader's operator has approved something that is not in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApprovalRequest(pub Option<Amendment>);

message!(ApprovalRequest = ApprovalRequest { 0 });

/// What the helper's operator has approved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approvals {
    /// The changes that the log held up to this position may be admitted.
    pub admits_through: u64,
    /// Whether it has approved any amendment that is not in force.
    pub has_amendment: bool,
    /// The helper's signature of the leader's amendment, if that is the one.
    pub signature: Option<Signature>,
}

message!(Approvals = Approvals { admits_through, has_amendment, signature });

/// The helper's part of what the leader tells devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Countersignatures {
    /// The helper's newest key for enrolments.
    pub key: Option<Announcement>,
    /// Its signature of its own timetable, and then of the blueprint of each amendment.
    pub signatures: Vec<Signature>,
}

message!(Countersignatures = Countersignatures { key, signatures });

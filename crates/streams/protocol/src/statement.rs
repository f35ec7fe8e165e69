//! What devices, analysts and the leader can put to the servers.

use veilsum_common::time::Instant;
use veilsum_core::codec::{Decode, DecodeError, Encode, Field, Kind, Reader, Writer};
use veilsum_core::message;
use veilsum_sfss::Round;
use veilsum_task::Version;
use veilsum_wire::{Admission, Erasure, Terms, Withdrawal};

use crate::{
    Charge, Commitments, EnrolmentId, ErasureMark, Inquiry, Question, SignedAmendment, Survey, Upload, check_stream_id,
};

/// One thing that a party says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    /// A device enrols, or re-enrols.
    Admission {
        /// What is public.
        terms: Terms,
        /// For the leader and for the helper: a key's generation, and [`DeviceKeys`](crate::DeviceKeys) sealed to it.
        envelopes: [(u32, Vec<u8>); 2],
        /// The version of the task that the keys are for. The envelopes are bound to its digest.
        version: Version,
    },
    /// A device sends ciphertexts.
    Upload(Upload),
    /// A device leaves.
    Withdrawal {
        /// The device's latest enrolment.
        enrolment: EnrolmentId,
        /// The first round that no longer counts.
        from: Round,
    },
    /// A device has its stream erased.
    Erasure(Erasure),
    /// The leader says that the erasures that were requested by this time have waited for long enough.
    DueErasures(Instant),
    /// The leader says that both operators have admitted the changes that were held up to this position of the log.
    Admit(u64),
    /// The leader puts a new version of the task in force.
    Amendment(SignedAmendment),
    /// The leader's operator makes a revoked device leave.
    Expulsion {
        /// The stream's id.
        stream: String,
        /// The first round that no longer counts.
        from: Round,
    },
    /// The leader says that these enrolments have failed a query's check of wide lanes. Their streams leave every round at once.
    AuditFailures(Vec<EnrolmentId>),
    /// The leader says that the rounds before this one are past retention.
    Purge(Round),
    /// The leader says that both servers have an answer ready, and takes its price from the budget.
    Charge(Charge),
    /// The leader puts back the erasures that were lost when both servers were restored, before gateways send anything.
    LostErasures(Vec<ErasureMark>),
    /// The leader puts back the rest of what was lost when both servers were restored.
    Recovery(Commitments),
    /// A gateway asks what the servers hold. It never enters the log.
    Survey(Survey),
    /// An analyst asks what has been spent. It never enters the log.
    Balance,
    /// An analyst asks what a query would seal and cost. It never enters the log.
    Preview(Inquiry),
    /// An analyst asks for an answer. Its place in the log fixes the data that is summed, and seals its window.
    Question(Question),
}

struct DueErasures(Instant);
struct LostErasures(Vec<ErasureMark>);
struct AuditFailures(Vec<EnrolmentId>);
struct Admit(u64);
struct Expulsion(String, Round);
struct Purge(Round);
struct Balance;

message!(DueErasures = DueErasures { 0 });
message!(LostErasures = LostErasures { 0 });
message!(AuditFailures = AuditFailures { 0 });
message!(Admit = Admit { 0 });
message!(Expulsion = Expulsion { 0, 1 } if |expulsion| check_stream_id(&expulsion.0));
message!(Purge = Purge { 0 });
message!(Balance = BalanceRequest {});

impl Statement {
    /// The statement's bytes. Each variant has a kind of its own.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Statement::Admission { terms, envelopes, version } => {
                Admission { terms: terms.clone(), envelopes: envelopes.clone(), version: *version }.encode()
            }
            Statement::Erasure(erasure) => erasure.encode(),
            Statement::DueErasures(requested) => DueErasures(*requested).encode(),
            Statement::LostErasures(marks) => LostErasures(marks.clone()).encode(),
            Statement::Admit(position) => Admit(*position).encode(),
            Statement::Amendment(signed) => signed.encode(),
            Statement::Upload(upload) => upload.encode(),
            Statement::Withdrawal { enrolment, from } => Withdrawal { enrolment: *enrolment, from: *from }.encode(),
            Statement::Expulsion { stream, from } => Expulsion(stream.clone(), *from).encode(),
            Statement::AuditFailures(ids) => AuditFailures(ids.clone()).encode(),
            Statement::Purge(before) => Purge(*before).encode(),
            Statement::Charge(charge) => charge.encode(),
            Statement::Recovery(lost) => lost.encode(),
            Statement::Survey(survey) => survey.encode(),
            Statement::Balance => Balance.encode(),
            Statement::Preview(inquiry) => inquiry.encode(),
            Statement::Question(question) => question.encode(),
        }
    }

    /// Reads a statement of any kind.
    pub fn decode(bytes: &[u8]) -> Result<Statement, DecodeError> {
        match Kind::of(bytes) {
            Some(Kind::Admission) => Decode::decode(bytes)
                .map(|Admission { terms, envelopes, version }| Statement::Admission { terms, envelopes, version }),
            Some(Kind::Erasure) => Decode::decode(bytes).map(Statement::Erasure),
            Some(Kind::DueErasures) => Decode::decode(bytes).map(|DueErasures(time)| Statement::DueErasures(time)),
            Some(Kind::LostErasures) => Decode::decode(bytes).map(|LostErasures(marks)| Statement::LostErasures(marks)),
            Some(Kind::Admit) => Decode::decode(bytes).map(|Admit(position)| Statement::Admit(position)),
            Some(Kind::SignedAmendment) => Decode::decode(bytes).map(Statement::Amendment),
            Some(Kind::Upload) => Decode::decode(bytes).map(Statement::Upload),
            Some(Kind::Withdrawal) => {
                Decode::decode(bytes).map(|Withdrawal { enrolment, from }| Statement::Withdrawal { enrolment, from })
            }
            Some(Kind::Expulsion) => {
                Decode::decode(bytes).map(|Expulsion(stream, from)| Statement::Expulsion { stream, from })
            }
            Some(Kind::AuditFailures) => Decode::decode(bytes).map(|AuditFailures(ids)| Statement::AuditFailures(ids)),
            Some(Kind::Purge) => Decode::decode(bytes).map(|Purge(before)| Statement::Purge(before)),
            Some(Kind::Charge) => Decode::decode(bytes).map(Statement::Charge),
            Some(Kind::Commitments) => Decode::decode(bytes).map(Statement::Recovery),
            Some(Kind::Survey) => Decode::decode(bytes).map(Statement::Survey),
            Some(Kind::BalanceRequest) => Decode::decode(bytes).map(|Balance| Statement::Balance),
            Some(Kind::Preview) => Decode::decode(bytes).map(Statement::Preview),
            Some(Kind::Question) => Decode::decode(bytes).map(Statement::Question),
            _ if bytes.is_empty() => Err(DecodeError::Truncated),
            _ => Err(DecodeError::WrongKind("a statement")),
        }
    }
}

/// Inside another value, a statement keeps its kind and version.
impl Field<'_> for Statement {
    fn write(&self, writer: &mut Writer) {
        writer.bytes(&self.encode());
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Statement::decode(reader.bytes()?)
    }
}

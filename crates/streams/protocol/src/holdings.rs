//! Between a gateway and the leader: what the servers hold of the gateway's streams.
//!
//! Either side may have been put back from a copy. A gateway that has forgotten a round must not send another value
//! under its mask, and one whose rounds the servers have forgotten must send them again.

use std::ops::Range;

use veilsum_common::time::Instant;
use veilsum_common::{Digest, Reason};
use veilsum_core::codec::{Writer, require};
use veilsum_core::fields;
use veilsum_core::message;
use veilsum_core::prf::SymmetricKey;
use veilsum_party::PublicKey;
use veilsum_sfss::{Generation, Round, RoundSet};
use veilsum_task::{Offsets, Version, ZoneDigest};
use veilsum_wire::check_order;

use crate::{EncryptedRun, EnrolmentId, Head, Stretches, Tag, check_stream_id};

/// A gateway's question about one enrolment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lookup {
    /// The stream's id.
    pub stream: String,
    /// One of the stream's enrolments.
    pub enrolment: EnrolmentId,
    /// The tag that [`Lookup::proof`] gives.
    pub proof: Tag,
    /// The rounds to report on.
    pub rounds: RoundSet,
}

fields!(Lookup { stream, enrolment, proof, rounds } if |lookup| check_stream_id(&lookup.stream));

impl Lookup {
    /// Shows that `gateway` has the key that an enrolment shares with the leader.
    pub fn proof(leaders_tag_key: &SymmetricKey, gateway: &PublicKey) -> Tag {
        Tag::new(leaders_tag_key, "lookup", &[gateway])
    }

    /// How many bytes the lookup takes in a survey.
    pub fn size(&self) -> usize {
        Writer::measure(|writer| writer.put(self))
    }
}

/// A gateway's questions. It travels as the one signed entry of a [`Batch`](crate::Batch).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survey {
    /// Heads of the log that hold all that the gateway knows to be accepted.
    pub heads: Vec<Head>,
    /// The [`Offsets::whole_digest`] of the gateway's rules for the task's zone.
    pub zone: ZoneDigest,
    /// Says that the gateway has sent again all that was lost in this [`Holdings::refill`].
    pub refilled: Option<Digest>,
    /// Whether to return the ciphertexts of held rounds.
    pub wants_ciphertexts: bool,
    /// What it asks of each enrolment.
    pub lookups: Vec<Lookup>,
}

message!(Survey = Survey { heads, zone, refilled, wants_ciphertexts, lookups } if |survey| {
    require(survey.heads.len() <= Survey::MAX_HEADS, "number of heads")
});

impl Survey {
    /// The most heads in a survey. The leader may have to read a record for each.
    pub const MAX_HEADS: usize = 32;
}

/// One of a stream's enrolments, as the servers have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldEnrolment {
    /// The enrolment's id.
    pub id: EnrolmentId,
    /// The version of the task that it is for.
    pub version: Version,
    /// The rounds that it takes readings for, as far as they belong to that version.
    pub rounds: Range<Round>,
    /// Each round at which a withdrawal or a later enrolment has ended it, in turn.
    pub ends: Vec<Round>,
    /// One past its last reading, or `Round::MIN` if it has none.
    pub readings_end: Round,
    /// The highest generation of any of its readings.
    pub generation: Generation,
}

fields!(HeldEnrolment { id, version, rounds, ends, readings_end, generation });

/// The answer to a [`Lookup`]. Without a valid proof it has only `first` and `is_erased`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Finding {
    /// The stream's first enrolment, if the stream has one and `enrolments` is empty.
    pub first: Option<EnrolmentId>,
    /// All the stream's enrolments, oldest first, if the one that was looked up is among them.
    pub enrolments: Vec<HeldEnrolment>,
    /// Why the stream may send nothing more, if the leader's operator has revoked it or a query has expelled it.
    pub barred: Option<Reason>,
    /// Whether the enrolment that was looked up is erased.
    pub is_erased: bool,
    /// The newest values that both servers have in the rounds that were asked about, admitted or not.
    pub stored: Stretches,
    /// Their ciphertexts, if they were wanted, except those in an archive or of a barred stream.
    pub runs: Vec<EncryptedRun>,
    /// The rounds that were asked about, and in which the leader has something that the helper has yet to judge.
    pub received: RoundSet,
}

fields!(Finding { first, enrolments, barred, is_erased, stored, runs, received } if |finding| check_order(&finding.runs));

/// The leader's reply to a [`Survey`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holdings {
    /// The end of the log.
    pub head: Head,
    /// Whether the log is known to have all of the survey's heads.
    pub has_heads: bool,
    /// No record after this position has begun, ended or erased an enrolment.
    pub enrolments_changed: u64,
    /// Names a loss that both servers have had, if queries wait for this gateway to make it good.
    pub refill: Option<Digest>,
    /// The leader's rules for the task's zone, if they are not the gateway's.
    pub offsets: Option<Offsets>,
    /// The rounds before this one are past retention.
    pub first_kept: Round,
    /// The rounds from this one on have not begun, by the leader's clock.
    pub first_future: Round,
    /// The time by that clock.
    pub now: Instant,
    /// The task's latest version.
    pub version: Version,
    /// One for each of the first lookups: all of them, unless the reply would be too long.
    pub findings: Vec<Finding>,
}

message!(
    Holdings = Holdings {
        head,
        has_heads,
        enrolments_changed,
        refill,
        offsets,
        first_kept,
        first_future,
        now,
        version,
        findings
    }
);

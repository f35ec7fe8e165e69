//! Between a device and the leader, before the device sends anything else.
//!
//! The device may be an old copy of itself, which has forgotten rounds whose masks are used. The task or a server's key may
//! have changed, and the servers may have been restored. One exchange tells it all that.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use veilsum_common::{Digest, Reason};
use veilsum_core::prf::SymmetricKey;
use veilsum_core::{fields, message, variants};
use veilsum_party::{PublicKey, Signature};
use veilsum_sfss::{Generation, Round};

use crate::{Announcement, EnrolmentId, Instant, Lineage, Mark, Tag, Version, check_stream_id};

/// Who a device is, and what it knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckIn {
    /// The digest of the task's first version.
    pub task: Digest,
    /// The stream's id.
    pub stream: String,
    /// What the ids of its enrolments start with.
    pub mark: Mark,
    /// The tag that [`CheckIn::proof`] gives.
    pub proof: Tag,
    /// The latest version of the task that it has.
    pub version: Version,
    /// The [`Timetable::edition`](crate::Timetable::edition) that it has.
    pub timetable: (u16, [u8; 8]),
    /// The generations of the leader's and the helper's key that it has.
    pub keys: [u32; 2],
    /// Whether a server has just refused one of those keys.
    pub has_stale_key: bool,
    /// Which copy of the device's state it comes from.
    pub lineage: Lineage,
}

message!(CheckIn = CheckIn { task, stream, mark, proof, version, timetable, keys, has_stale_key, lineage } if |own| {
    check_stream_id(&own.stream)
});

impl CheckIn {
    /// Shows that the sender has the key that its enrolments share with the leader.
    pub fn proof(leaders_tag_key: &SymmetricKey) -> Tag {
        Tag::new(leaders_tag_key, "check-in", &[])
    }
}

/// An encoded [`Blueprint`](crate::Blueprint) or [`Timetable`](crate::Timetable). Both servers sign it, since either could
/// otherwise choose what a device encrypts, or when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The encoded value.
    pub bytes: Vec<u8>,
    /// The leader's and the helper's signature of it.
    pub signatures: [Signature; 2],
}

fields!(Notice { bytes, signatures });

impl Notice {
    /// Its bytes, if the leader and the helper with these signing keys both signed them for the deployment of `task`.
    pub fn open(&self, servers: [&PublicKey; 2], task: &Digest) -> Option<&[u8]> {
        let is_genuine =
            |(own, server): (&Signature, &PublicKey)| own.signer == *server && own.is_valid(task, &self.bytes);
        self.signatures.iter().zip(servers).all(is_genuine).then_some(&self.bytes)
    }
}

/// What the servers hold of an enrolled stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    /// The stream's last enrolment.
    pub enrolment: EnrolmentId,
    /// The version of the task that this is for.
    pub version: Version,
    /// The rounds that this takes readings for.
    pub rounds: Range<Round>,
    /// One past the last reading of any of its enrolments, or `Round::MIN` if there is none.
    pub readings_end: Round,
    /// The highest generation of any of those readings.
    pub generation: Generation,
    /// Whether the leader has anything more of it, which the helper has yet to judge.
    pub is_waiting: bool,
    /// Why it may send no readings, if the leader's operator has revoked it or a query has expelled it.
    pub barred: Option<Reason>,
}

fields!(Standing { enrolment, version, rounds, readings_end, generation, is_waiting, barred });

/// How far a device has got with the servers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Membership {
    /// They have no enrolment of it. Another device may have its stream's id.
    Unknown,
    /// The leader has its first enrolment, and the helper has yet to judge that.
    Applying,
    /// Both have it.
    Enrolled(Standing),
    /// It has been erased.
    Erased,
}

variants!(Membership, "membership" { 0 => Unknown, 1 => Applying, 2 => Enrolled(standing), 3 => Erased });

/// The leader's reply to a [`CheckIn`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Briefing {
    /// The time by the leader's clock.
    pub now: Instant,
    /// The rounds before this one are past retention.
    pub first_kept: Round,
    /// The task's latest version.
    pub version: Version,
    /// The version after the device's, if there is one and the helper has signed it.
    pub blueprint: Option<Notice>,
    /// The servers' timetable, if the device has another one that is no newer.
    pub timetable: Option<Notice>,
    /// Those of the servers' keys that are newer than the device's.
    pub keys: Vec<Announcement>,
    /// What the servers hold of the device.
    pub membership: Membership,
}

message!(Briefing = Briefing { now, first_kept, version, blueprint, timetable, keys, membership });

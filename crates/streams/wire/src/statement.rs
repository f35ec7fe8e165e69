//! What a device can put to the servers, besides uploads.

use alloc::string::String;
use alloc::vec::Vec;

use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer, require};
use veilsum_core::prf::SymmetricKey;
use veilsum_core::{Secret, formatted, message};
use veilsum_sfss::Round;

use crate::{EnrolmentId, Instant, Version, check_stream_id};

/// The public terms of an enrolment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    /// What the stream's uploads will be sent under.
    pub id: EnrolmentId,
    /// The stream's public id.
    pub stream: String,
    /// The first round that it covers.
    pub from: Round,
    /// The stream's last enrolment, whose tags this needs. Those for the same version of the task end there.
    pub replaces: Option<EnrolmentId>,
}

// Both envelopes of an admission are bound to this encoding.
message!(Terms = Admission { id, stream, from, replaces } if |terms| check_stream_id(&terms.stream));

/// What a device tells one server alone.
#[derive(Debug)]
pub struct DeviceKeys {
    /// The key for the tags on the device's later entries.
    pub tag_key: SymmetricKey,
    /// The encoded [`Enrolment`](crate::Enrolment).
    pub enrolment: Secret<Vec<u8>>,
}

message!(DeviceKeys = DeviceKeys.secret() { tag_key, enrolment });

/// A device's request to be taken out of every round, and off every disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Erasure {
    /// Any one of the stream's enrolments. The others go with it.
    pub enrolment: EnrolmentId,
    /// When it was sent. `erase_within` counts from here.
    pub requested: Instant,
}

message!(Erasure = Erasure { enrolment, requested });

/// A device leaves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Withdrawal {
    /// The device's latest enrolment.
    pub enrolment: EnrolmentId,
    /// The first round that no longer counts.
    pub from: Round,
}

message!(Withdrawal = Withdrawal { enrolment, from });

/// A device enrols, or enrols again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    /// What is public.
    pub terms: Terms,
    /// For the leader and for the helper: a key's generation, and [`DeviceKeys`] sealed to it.
    pub envelopes: [(u32, Vec<u8>); 2],
    /// The version of the task that the keys are for. The envelopes are bound to its digest.
    pub version: Version,
}

// Version 1 is for the task's first version.
formatted!(Admission = Admission.versions(1..=2));

impl Encode for Admission {
    fn version(&self) -> u8 {
        1 + u8::from(self.version > 0)
    }

    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.terms);
        writer.put(&self.envelopes);
        writer.put_all((self.version > 0).then_some(self.version).as_slice());
    }
}

impl Decode<'_> for Admission {
    fn read_fields(reader: &mut Reader<'_>, format: u8) -> Result<Admission, DecodeError> {
        let (terms, envelopes) = reader.get()?;
        let admission = Admission { terms, envelopes, version: if format == 1 { 0 } else { reader.get()? } };
        require(Encode::version(&admission) == format, "version of the task").map(|()| admission)
    }
}

//! Vouchers, by which a gateway lets a device enrol itself.

use alloc::string::String;

use veilsum_common::Digest;
use veilsum_core::codec::{Decode, DecodeError, Encode};
use veilsum_core::prf::hash;
use veilsum_core::{fields, message};
use veilsum_party::{Identity, PublicKey, Signature};

use crate::{EnrolmentId, Instant, check_stream_id};

/// What a voucher allows: one first enrolment of a stream, by one device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The digest of the task's first version.
    pub task: Digest,
    /// The stream's id.
    pub stream: String,
    /// The key that the device signs its enrolments with.
    pub device: PublicKey,
    /// The first moment at which servers refuse it.
    pub expires: Instant,
}

message!(Grant = Grant { task, stream, device, expires } if |grant| check_stream_id(&grant.stream));

/// A grant that a gateway has signed. It is of no use without the device's secret key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Voucher {
    /// What it allows.
    pub grant: Grant,
    /// The gateway's signature of that.
    pub signature: Signature,
}

message!(Voucher = Voucher { grant, signature });

impl Voucher {
    /// Signs `grant`.
    pub fn new(gateway: &Identity, grant: Grant) -> Voucher {
        Voucher { signature: gateway.sign(&grant.encode()), grant }
    }

    /// Whether its signer made it, for the deployment of `task`.
    pub fn is_genuine(&self, task: &Digest) -> bool {
        self.grant.task == *task && self.signature.is_valid(task, &self.grant.encode())
    }

    /// The voucher in hexadecimal, as apps pass it around.
    pub fn to_text(&self) -> String {
        hex::encode(self.encode())
    }

    /// Reads [`Voucher::to_text`].
    pub fn from_text(text: &str) -> Result<Voucher, DecodeError> {
        Voucher::decode(&hex::decode(text.trim_ascii()).map_err(|_| DecodeError::Invalid("hexadecimal"))?)
    }
}

/// The first half of the id of every enrolment that a device makes for itself.
///
/// It ties the enrolments to the key in the voucher, so that later ones need no voucher. Servers keep the ids of erased
/// enrolments, so they also know a used voucher after all else of its stream is gone. It is no proof by itself: whatever
/// changes a stream needs that stream's tags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark([u8; 8]);

fields!(Mark { 0 });

impl Mark {
    /// That of the device with this key, for this stream.
    pub fn new(device: &PublicKey, stream: &str) -> Mark {
        Mark(hash("veilsum/v2/mark", &[device, stream.as_bytes()]).as_chunks().0[0])
    }

    /// The id that goes on with `rest`.
    pub fn id(self, rest: [u8; 8]) -> EnrolmentId {
        core::array::from_fn(|byte| if byte < 8 { self.0[byte] } else { rest[byte - 8] })
    }

    /// All the ids that have it.
    pub fn ids(self) -> core::ops::RangeInclusive<EnrolmentId> {
        self.id([0; 8])..=self.id([u8::MAX; 8])
    }

    /// Whether `id` has it.
    pub fn is_on(self, id: &EnrolmentId) -> bool {
        id.starts_with(&self.0)
    }
}

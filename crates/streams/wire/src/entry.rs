//! Statements with the proof of who made them, and batches of these.

use alloc::boxed::Box;
use alloc::vec::Vec;

use subtle::ConstantTimeEq;
use veilsum_common::Digest;
use veilsum_core::Role;
use veilsum_core::codec::{DecodeError, Field, Kind, Reader, Writer, require};
use veilsum_core::fields;
use veilsum_core::message;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_party::{Identity, Signature};

use crate::Voucher;

const SIGNED: u8 = 1;
const TAGGED: u8 = 2;
const WITH_EVIDENCE: u8 = 4;
const WITH_VOUCHER: u8 = 8;

/// HMAC-SHA-256, cut to 128 bits.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Tag(pub [u8; 16]);

fields!(Tag { 0 });

impl Tag {
    /// The tag of `parts`.
    pub fn new(key: &SymmetricKey, purpose: &str, parts: &[&[u8]]) -> Tag {
        let full = prf(key, purpose, parts);
        Tag(core::array::from_fn(|byte| full.expose()[byte]))
    }
}

/// Compares in constant time.
impl PartialEq for Tag {
    fn eq(&self, other: &Tag) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

/// An encoded statement, and what vouches for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The statement's bytes.
    pub statement: Vec<u8>,
    /// The signature of an analyst, of the gateway that enrols a device, or of a device that enrols itself.
    pub signature: Option<Signature>,
    /// An enrolled device's, for the leader and for the helper.
    pub tags: Option<[Tag; 2]>,
    /// From a verified device, what shows that its upload is valid. The log does not keep it.
    pub evidence: Option<Vec<u8>>,
    /// On the first enrolment of a device that signs for itself.
    pub voucher: Option<Box<Voucher>>,
}

impl Entry {
    /// A statement with no proof yet.
    pub fn new(statement: Vec<u8>) -> Entry {
        Entry { statement, signature: None, tags: None, evidence: None, voucher: None }
    }

    /// Adds a signature.
    pub fn signed(self, signer: &Identity) -> Entry {
        Entry { signature: Some(signer.sign(&self.statement)), ..self }
    }

    /// Adds tags under the keys that a device shares with the leader and with the helper. They cover the evidence, since a
    /// server that could alter that would test guesses at a reading.
    pub fn tagged(self, [leader, helper]: &[SymmetricKey; 2]) -> Entry {
        let for_helper = self.helpers_tag(helper);
        Entry { tags: Some([self.leaders_tag(leader, &for_helper), for_helper]), ..self }
    }

    /// Whether the tag for `role` was made with `key`.
    pub fn has_tag(&self, role: Role, key: &SymmetricKey) -> bool {
        self.tags.is_some_and(|[leader, helper]| match role {
            Role::Leader => leader == self.leaders_tag(key, &helper),
            Role::Helper => helper == self.helpers_tag(key),
        })
    }

    /// It covers the helper's tag too, so that any damage on the way is noticed at once.
    fn leaders_tag(&self, key: &SymmetricKey, helpers: &Tag) -> Tag {
        self.tag(key, "leader", Some(&helpers.0))
    }

    fn helpers_tag(&self, key: &SymmetricKey) -> Tag {
        self.tag(key, "helper", None)
    }

    fn tag(&self, key: &SymmetricKey, purpose: &str, last: Option<&[u8]>) -> Tag {
        let parts = [Some(&self.statement[..]), self.evidence.as_deref(), last];
        Tag::new(key, purpose, &parts.into_iter().flatten().collect::<Vec<&[u8]>>())
    }

    /// How many bytes the entry takes in a batch.
    pub fn size(&self) -> usize {
        Writer::measure(|writer| writer.put(self))
    }
}

impl Field<'_> for Entry {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.statement);
        let evidence = self.evidence.as_ref().map_or(0, |_| WITH_EVIDENCE);
        let (signed, voucher) = (self.signature.as_ref().map_or(0, |_| SIGNED), self.voucher.as_deref());
        writer.put(&(signed | self.tags.map_or(0, |_| TAGGED) | evidence | voucher.map_or(0, |_| WITH_VOUCHER)));
        writer.put_all(self.signature.as_slice());
        writer.put_all(self.tags.as_slice().as_flattened());
        writer.put_all(self.evidence.as_slice());
        if let Some(voucher) = voucher {
            writer.put(voucher);
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (statement, proofs): (Vec<u8>, u8) = reader.get()?;
        require(proofs & !(SIGNED | TAGGED | WITH_EVIDENCE | WITH_VOUCHER) == 0, "kind of proof")?;
        let signature = if proofs & SIGNED == 0 { None } else { Some(reader.get()?) };
        let tags = if proofs & TAGGED == 0 { None } else { Some([reader.get()?, reader.get()?]) };
        let evidence = if proofs & WITH_EVIDENCE == 0 { None } else { Some(reader.get()?) };
        let voucher = if proofs & WITH_VOUCHER == 0 { None } else { Some(Box::new(reader.get()?)) };
        Ok(Entry { statement, signature, tags, evidence, voucher })
    }
}

/// Entries for one task, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// The digest of the task's first version.
    pub task: Digest,
    /// The entries, each of which is taken or refused by itself.
    pub entries: Vec<Entry>,
}

// Both versions have one layout. In the log, the version says under which rules the entries were judged.
message!(Batch = Batch.versions(1..=2) { task, entries });

impl Batch {
    /// The most bytes that a device may send at once.
    pub const MAX_BYTES: usize = 4 << 20;
    /// The most entries that a device may send at once.
    pub const MAX_ENTRIES: usize = 10_000;

    /// Whether an encoded batch is in version 1, under whose rules a sealed round took no change.
    pub fn has_final_seals(bytes: &[u8]) -> bool {
        bytes.starts_with(&[Kind::Batch as u8, 1])
    }

    /// How many entries an encoded batch claims, for a limit to be checked before any is decoded.
    pub fn claimed_entries(bytes: &[u8]) -> usize {
        let count = bytes.strip_prefix(&[Kind::Batch as u8]).and_then(|rest| rest.get(1 + 32..)?.first_chunk());
        count.map_or(0, |count| u32::from_le_bytes(*count) as usize)
    }
}

//! Statements with the proof of who made them, and batches of these.

use subtle::ConstantTimeEq;
use veilsum_core::Role;
use veilsum_core::codec::{DecodeError, Format, Reader, Writer};
use veilsum_core::prf::{SymmetricKey, prf};

use crate::{Digest, Identity, Signature, require};

const FORMAT: Format = Format { name: "a batch", kind: b'B', version: 1 };
const SIGNED: u8 = 1;
const TAGGED: u8 = 2;

/// HMAC-SHA-256, cut to 128 bits.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Tag(pub [u8; 16]);

impl Tag {
    /// The tag of `parts`.
    pub fn new(key: &SymmetricKey, purpose: &str, parts: &[&[u8]]) -> Tag {
        let full = prf(key, purpose, parts);
        Tag(std::array::from_fn(|byte| full.expose()[byte]))
    }
}

/// In constant time.
impl PartialEq for Tag {
    fn eq(&self, other: &Tag) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

/// An encoded [`Statement`](crate::Statement), and what vouches for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The statement's bytes.
    pub statement: Vec<u8>,
    /// An analyst's, or that of the credential that enrols a device.
    pub signature: Option<Signature>,
    /// An enrolled device's, for the leader and for the helper.
    pub tags: Option<[Tag; 2]>,
}

impl Entry {
    /// A statement with no proof yet.
    pub fn new(statement: Vec<u8>) -> Entry {
        Entry { statement, signature: None, tags: None }
    }

    /// Adds a signature.
    pub fn signed(self, signer: &Identity) -> Entry {
        Entry { signature: Some(signer.sign(&self.statement)), ..self }
    }

    /// Adds tags under the keys that a device shares with the leader and with the helper.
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
        Tag::new(key, "leader", &[&self.statement, &helpers.0])
    }

    fn helpers_tag(&self, key: &SymmetricKey) -> Tag {
        Tag::new(key, "helper", &[&self.statement])
    }

    /// Its bytes in a batch.
    pub fn size(&self) -> usize {
        4 + self.statement.len() + 1 + self.signature.as_ref().map_or(0, |_| 96) + self.tags.map_or(0, |_| 32)
    }

    fn write(&self, writer: &mut Writer) {
        writer.bytes(&self.statement);
        writer.u8(self.signature.as_ref().map_or(0, |_| SIGNED) | self.tags.map_or(0, |_| TAGGED));
        self.signature.iter().for_each(|signature| signature.write(writer));
        self.tags.iter().flatten().for_each(|tag| writer.array(&tag.0));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Entry, DecodeError> {
        let (statement, proofs) = (reader.bytes()?.to_vec(), reader.u8()?);
        require(proofs & !(SIGNED | TAGGED) == 0, "kind of proof")?;
        let signature = if proofs & SIGNED == 0 { None } else { Some(Signature::read(reader)?) };
        let tags = if proofs & TAGGED == 0 { None } else { Some([Tag(reader.array()?), Tag(reader.array()?)]) };
        Ok(Entry { statement, signature, tags })
    }
}

/// Entries for one task, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// The task's digest.
    pub task: Digest,
    /// Each is taken or refused by itself.
    pub entries: Vec<Entry>,
}

impl Batch {
    /// The most bytes that a device may send at once.
    pub const MAX_BYTES: usize = 4 << 20;
    /// The most entries that a device may send at once.
    pub const MAX_ENTRIES: usize = 10_000;

    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(FORMAT, 36 + self.entries.iter().map(Entry::size).sum::<usize>());
        writer.array(&self.task);
        writer.list(&self.entries, |writer, entry| entry.write(writer));
        writer.finish()
    }

    /// How many entries an encoded batch claims, for a limit to be checked before any is decoded.
    pub fn claimed_entries(bytes: &[u8]) -> usize {
        let count = bytes.strip_prefix(&[FORMAT.kind, FORMAT.version]).and_then(|rest| rest.get(32..)?.first_chunk());
        count.map_or(0, |count| u32::from_le_bytes(*count) as usize)
    }

    /// Reads the message. Statements stay encoded.
    pub fn decode(bytes: &[u8]) -> Result<Batch, DecodeError> {
        Reader::decode(FORMAT, bytes, |reader| {
            Ok(Batch { task: reader.array()?, entries: reader.list(5, Entry::read)? })
        })
    }
}

//! Between the servers: the log that both keep.
//!
//! Each server stamps its own part of a record under a key that only it has. When one has lost
//! records, it can then take them back from the other without trusting it.

use sha2::{Digest as _, Sha256};
use veilsum_core::codec::{DecodeError, Format, Reader, Writer};

use crate::{Digest, Outcome, Tag};

const RECORD: Format = Format { name: "a record of the log", kind: b'L', version: 1 };
const REPLY: Format = Format { name: "the helper's reply", kind: b'V', version: 1 };

/// How far a log goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// The number of its records.
    pub position: u64,
    /// A digest of all their entries and verdicts.
    pub digest: Digest,
}

impl Head {
    /// Appends the head to another value.
    pub fn write(&self, writer: &mut Writer) {
        writer.u64(self.position);
        writer.array(&self.digest);
    }

    /// Reads what [`Head::write`] wrote.
    pub fn read(reader: &mut Reader<'_>) -> Result<Head, DecodeError> {
        Ok(Head { position: reader.u64()?, digest: reader.array()? })
    }

    /// Identifies a batch at this place in this log.
    pub fn with_batch(&self, batch: &[u8]) -> Digest {
        let hash = Sha256::new().chain_update(b"veilsum/v1/batch").chain_update(self.position.to_le_bytes());
        hash.chain_update(self.digest).chain_update(batch).finalize().into()
    }

    /// The head after a batch, given by [`Head::with_batch`], and the helper's verdicts on it.
    pub fn next(&self, batch: &Digest, verdicts: &[Outcome]) -> Head {
        let mut writer = Writer::new(RECORD, 36 + verdicts.len());
        writer.array(batch);
        writer.list(verdicts, Outcome::write);
        Head { position: self.position + 1, digest: Sha256::digest(writer.finish()).into() }
    }
}

/// What the helper's own checks made of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdicts {
    /// One for each entry. The rules that both servers share may still refuse an accepted one.
    pub outcomes: Vec<Outcome>,
    /// The helper's, over the head that follows.
    pub stamp: Tag,
}

impl Verdicts {
    fn write(writer: &mut Writer, verdicts: &Verdicts) {
        writer.list(&verdicts.outcomes, Outcome::write);
        writer.array(&verdicts.stamp.0);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Verdicts, DecodeError> {
        Ok(Verdicts { outcomes: reader.list(1, Outcome::read)?, stamp: Tag(reader.array()?) })
    }
}

/// The leader's next batch. With its verdicts, it is a record of the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Append {
    /// The log that it follows.
    pub after: Head,
    /// An encoded [`Batch`](crate::Batch). One without entries only compares heads.
    pub batch: Vec<u8>,
    /// The leader's, over [`Head::with_batch`].
    pub stamp: Tag,
    /// Present once the helper has judged it.
    pub verdicts: Option<Verdicts>,
}

impl Append {
    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(RECORD, self.batch.len() + 1024);
        self.after.write(&mut writer);
        writer.bytes(&self.batch);
        writer.array(&self.stamp.0);
        writer.option(self.verdicts.as_ref(), Verdicts::write);
        writer.finish()
    }

    /// Reads the message.
    pub fn decode(bytes: &[u8]) -> Result<Append, DecodeError> {
        Reader::decode(RECORD, bytes, |reader| {
            let (after, batch) = (Head::read(reader)?, reader.bytes()?.to_vec());
            Ok(Append { after, batch, stamp: Tag(reader.array()?), verdicts: reader.option(Verdicts::read)? })
        })
    }
}

/// The helper's reply to an [`Append`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The batch is on its disk.
    Judged(Verdicts),
    /// Its log ends here. If that is before the leader's ends, it needs the records between.
    At(Head),
    /// It has this record in that place already: a reply was lost, or the leader was restored.
    Ahead(Append),
}

impl Reply {
    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(REPLY, 0);
        match self {
            Reply::Judged(verdicts) => {
                writer.u8(0);
                Verdicts::write(&mut writer, verdicts);
            }
            Reply::At(head) => {
                writer.u8(1);
                head.write(&mut writer);
            }
            Reply::Ahead(record) => {
                writer.u8(2);
                writer.bytes(&record.encode());
            }
        }
        writer.finish()
    }

    /// Reads the message.
    pub fn decode(bytes: &[u8]) -> Result<Reply, DecodeError> {
        Reader::decode(REPLY, bytes, |reader| match reader.u8()? {
            0 => Verdicts::read(reader).map(Reply::Judged),
            1 => Head::read(reader).map(Reply::At),
            2 => Append::decode(reader.bytes()?).map(Reply::Ahead),
            _ => Err(DecodeError::Invalid("kind of reply")),
        })
    }
}

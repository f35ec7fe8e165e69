//! Leader to device: what became of each entry.

use alloc::vec::Vec;

use sha2::{Digest as _, Sha256};
use veilsum_common::{Digest, Reason};
use veilsum_core::codec::{DecodeError, Field, Format, Kind, Reader, Writer};
use veilsum_core::{fields, message};
use veilsum_sfss::RoundSet;

/// How far a log goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// The number of its records.
    pub position: u64,
    /// A digest of all their entries and verdicts.
    pub digest: Digest,
}

fields!(Head { position, digest });

impl Head {
    /// Identifies a batch at this place in this log.
    pub fn with_batch(&self, batch: &[u8]) -> Digest {
        let hash = Sha256::new().chain_update(b"veilsum/v1/batch").chain_update(self.position.to_le_bytes());
        hash.chain_update(self.digest).chain_update(batch).finalize().into()
    }

    /// The head after a batch, given by [`Head::with_batch`], and the helper's verdicts on it.
    pub fn next(&self, batch: &Digest, verdicts: &[Outcome]) -> Head {
        let hashed = Writer::collect(|writer| {
            writer.put(&(Format::new(Kind::LogRecord).header(), *batch));
            writer.list(verdicts, Writer::put);
        });
        Head { position: self.position + 1, digest: Sha256::digest(hashed).into() }
    }
}

/// What became of one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Both servers have it on disk.
    Accepted,
    /// Both servers have it on disk, and its part in sealed rounds counts once both operators have admitted it.
    Held,
    /// The leader has it on disk. The helper may yet refuse it, so the device keeps it.
    Received,
    /// Neither server uses it.
    Refused(Reason),
}

impl Field<'_> for Outcome {
    fn write(&self, writer: &mut Writer) {
        writer.put(&match *self {
            Outcome::Accepted => 0,
            Outcome::Received => 1,
            Outcome::Held => u8::MAX,
            Outcome::Refused(reason) => reason as u8,
        });
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        match reader.get()? {
            0 => Ok(Outcome::Accepted),
            1 => Ok(Outcome::Received),
            u8::MAX => Ok(Outcome::Held),
            code => Reason::from_code(code).map(Outcome::Refused),
        }
    }
}

impl Outcome {
    /// Whether both servers have the entry, from this time or an earlier one.
    pub fn is_stored(self) -> bool {
        matches!(self, Outcome::Accepted | Outcome::Held | Outcome::Refused(Reason::Replay))
    }
}

/// The reply to a [`Batch`](crate::Batch).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// An outcome for each entry.
    pub outcomes: Vec<Outcome>,
    /// Whether the helper is answering. While it is not, sending received entries again is in vain.
    pub helper_is_up: bool,
    /// If any entry is held, the sealed rounds.
    pub sealed: RoundSet,
    /// If both servers hold any of the entries, a head of their log that covers these. A gateway that later finds the
    /// log without this head sends them again.
    pub head: Option<Head>,
}

message!(Receipt = Receipt.versions(2..=2) { outcomes, helper_is_up, sealed, head });

//! Leader to device: what became of each entry.

use veilsum_common::Reason;
use veilsum_core::codec::{DecodeError, Field, Reader, Writer};
use veilsum_core::message;
use veilsum_sfss::RoundSet;

use crate::Head;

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

//! Leader to device: what became of each entry.

use veilsum_core::codec::{DecodeError, Format, Reader, Writer};
use veilsum_sfss::RoundSet;

use crate::Reason;

const FORMAT: Format = Format { name: "a receipt", kind: b'R', version: 1 };

/// What became of one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Both servers have it on disk.
    Accepted,
    /// The leader has it on disk. The helper may yet refuse it, so the device keeps it.
    Received,
    /// Neither server uses it.
    Refused(Reason),
}

impl Outcome {
    pub(crate) fn write(writer: &mut Writer, outcome: &Outcome) {
        writer.u8(match *outcome {
            Outcome::Accepted => 0,
            Outcome::Received => 1,
            Outcome::Refused(reason) => reason as u8,
        });
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Outcome, DecodeError> {
        match reader.u8()? {
            0 => Ok(Outcome::Accepted),
            1 => Ok(Outcome::Received),
            code => Reason::from_code(code).map(Outcome::Refused),
        }
    }
}

/// The reply to a [`Batch`](crate::Batch).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// One for each entry.
    pub outcomes: Vec<Outcome>,
    /// Whether the helper is answering. While it is not, sending received entries again is in vain.
    pub helper_is_up: bool,
    /// If an upload came too late, the sealed and purged rounds, so that the rest can be sent alone.
    pub closed: RoundSet,
}

impl Receipt {
    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(FORMAT, 0);
        writer.list(&self.outcomes, Outcome::write);
        writer.flag(self.helper_is_up);
        self.closed.write(&mut writer);
        writer.finish()
    }

    /// Reads the message.
    pub fn decode(bytes: &[u8]) -> Result<Receipt, DecodeError> {
        Reader::decode(FORMAT, bytes, |reader| {
            let (outcomes, helper_is_up) = (reader.list(1, Outcome::read)?, reader.flag()?);
            Ok(Receipt { outcomes, helper_is_up, closed: RoundSet::read(reader)? })
        })
    }
}

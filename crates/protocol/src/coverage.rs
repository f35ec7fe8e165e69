//! Server to planner: the public outline of what it holds.

use std::ops::Range;

use veilsum_core::codec::{DecodeError, Format, Reader, Writer};
use veilsum_sfss::Round;

use crate::{read_rounds, require, write_rounds};

const FORMAT: Format = Format { name: "a server's coverage", kind: b'C', version: 1 };

/// How much data a server holds, and for which rounds. It follows from who reported when, which
/// both servers see anyway.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// Enrolled streams.
    pub streams: u64,
    /// Pairs of a stream and a round that have any value.
    pub readings: u64,
    /// The rounds in which any stream reported, in order and apart from each other.
    pub rounds: Vec<Range<Round>>,
}

impl Coverage {
    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(FORMAT, 0);
        writer.u64(self.streams);
        writer.u64(self.readings);
        writer.list(&self.rounds, write_rounds);
        writer.finish()
    }

    /// Reads the message.
    pub fn decode(bytes: &[u8]) -> Result<Coverage, DecodeError> {
        Reader::decode(FORMAT, bytes, |reader| {
            let (streams, readings, rounds) = (reader.u64()?, reader.u64()?, reader.list(16, read_rounds)?);
            require(rounds.is_sorted_by(|one, next| one.end < next.start), "order of rounds")?;
            Ok(Coverage { streams, readings, rounds })
        })
    }
}

//! Server to analyst: half of an answer.

use veilsum_core::Role;
use veilsum_core::codec::{DecodeError, Format, Reader, Writer};

use crate::Digest;

const FORMAT: Format = Format { name: "a share", kind: b'S', version: 1 };

/// One server's additive shares, modulo 2^64, of a plan's totals.
pub struct Share {
    /// The server that made it.
    pub role: Role,
    /// The [`Plan::digest`](crate::Plan::digest) of the plan that it answers.
    pub plan: Digest,
    /// Equal in both servers' shares exactly if they used the same data. It is keyed, so it tells
    /// the analyst nothing else.
    pub witness: Digest,
    /// For each of the plan's rows in turn, one word for each of its totals.
    pub words: Vec<u64>,
}

veilsum_core::opaque_debug!(Share);

impl Share {
    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(FORMAT, 1 + 32 + 32 + 4 + 8 * self.words.len());
        self.role.write(&mut writer);
        writer.array(&self.plan);
        writer.array(&self.witness);
        writer.list(&self.words, |writer, &word| writer.u64(word));
        writer.finish()
    }

    /// Reads the message.
    pub fn decode(bytes: &[u8]) -> Result<Share, DecodeError> {
        Reader::decode(FORMAT, bytes, |reader| {
            Ok(Share {
                role: Role::read(reader)?,
                plan: reader.array()?,
                witness: reader.array()?,
                words: reader.list(8, Reader::u64)?,
            })
        })
    }
}

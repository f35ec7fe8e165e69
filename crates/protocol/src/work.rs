//! Server to planner: what a plan would cost.

use veilsum_core::codec::{DecodeError, Format, Reader, Writer};

const FORMAT: Format = Format { name: "an estimate of work", kind: b'W', version: 1 };

/// The work that one server would do for a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// Nodes visited in each stream's tree.
    pub nodes: u64,
    /// Starts and ends of runs, over all streams. Adjacent runs share one.
    pub boundaries: u64,
    /// AES blocks.
    pub aes_blocks: u64,
    /// Additions of one stream's share to one total.
    pub additions: u64,
}

impl Work {
    /// The most [`Work::operations`] that a server accepts for one query.
    pub const LIMIT: u64 = 100_000_000_000;

    /// AES blocks and additions, which take about the same time each.
    pub fn operations(&self) -> u64 {
        self.aes_blocks.saturating_add(self.additions)
    }

    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(FORMAT, 0);
        for count in [self.nodes, self.boundaries, self.aes_blocks, self.additions] {
            writer.u64(count);
        }
        writer.finish()
    }

    /// Reads the message.
    pub fn decode(bytes: &[u8]) -> Result<Work, DecodeError> {
        Reader::decode(FORMAT, bytes, |reader| {
            let (nodes, boundaries) = (reader.u64()?, reader.u64()?);
            Ok(Work { nodes, boundaries, aes_blocks: reader.u64()?, additions: reader.u64()? })
        })
    }
}

//! One server's reply to a search, and its encoding.

use super::MAX_RECORDS;
use super::sketch::{Sketch, reduce, width_for};
use crate::Error;
use crate::scheme::share::Label;
use crate::select::Codes;
use veilsum_core::codec::{Decode, DecodeError, Encode, require};
use veilsum_core::fields;
use veilsum_core::message;

/// A class of records that the server flagged.
pub(super) struct Doubt {
    pub(super) class: u32,
    /// The server's share of whether they match.
    pub(super) weight: u64,
    pub(super) codes: Codes,
    pub(super) size: u32,
    /// Their numbers and bytes, if the sketch holds them.
    pub(super) records: Vec<(u32, Vec<u8>)>,
}

/// One server's share of the matching records. Whoever has both learns them.
pub struct Reply {
    pub(super) label: Label,
    pub(super) header: Vec<String>,
    pub(super) records: u32,
    pub(super) sketch: Sketch,
    pub(super) doubts: Vec<Doubt>,
}

veilsum_core::opaque_debug!(Reply);

impl Reply {
    /// Which server's it is.
    pub fn role(&self) -> crate::Role {
        self.label.role
    }

    /// The table's header.
    pub fn header(&self) -> &[String] {
        &self.header
    }

    /// The reply's bytes.
    pub fn encode(&self) -> Vec<u8> {
        Encode::encode(self)
    }

    /// Reads what [`Reply::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Reply, Error> {
        Ok(Decode::decode(bytes)?)
    }
}

fields!(Doubt { class, weight, codes, size, records });
fields!(Sketch { room, width, words });
message!(Reply = SearchReply.checksummed() { label, header, records, sketch, doubts } if check);

fn check(Reply { records, sketch, doubts, .. }: &Reply) -> Result<(), DecodeError> {
    let is_within_limits = *records as usize <= MAX_RECORDS && (1..=super::MAX_MATCHES as usize).contains(&sketch.room);
    require(is_within_limits && sketch.is_well_formed(), "sketch")?;
    for Doubt { weight, size, records, .. } in doubts {
        let do_fit = records.iter().all(|(_, record)| width_for(record.len()) <= sketch.width);
        require(do_fit && records.len() <= *size as usize && reduce((*weight).into()) == *weight, "record")?;
    }
    require(doubts.is_sorted_by(|before, after| before.class < after.class), "order of flags")
}

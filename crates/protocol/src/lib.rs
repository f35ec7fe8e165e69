//! The messages that devices, servers and analysts exchange. Nothing else passes between them,
//! even when they share a process.
//!
//! `docs/formats.md` gives each message's bytes.

mod coverage;
mod enrolment;
mod plan;
mod share;
mod upload;
mod work;

use std::ops::Range;

pub use coverage::Coverage;
pub use enrolment::Enrolment;
pub use plan::{Class, Leaf, Plan, Segment, Statistic, Total};
pub use share::Share;
pub use upload::{EncryptedRun, Upload};
pub use veilsum_core::codec::DecodeError;
use veilsum_core::codec::{Reader, Writer};
use veilsum_sfss::Round;
pub use work::Work;

/// A SHA-256 digest.
pub type Digest = [u8; 32];

/// Names one enrolment of one stream in one task. The device draws it at random.
pub type EnrolmentId = [u8; 16];

fn read_stream_id(reader: &mut Reader<'_>) -> Result<String, DecodeError> {
    str::from_utf8(reader.bytes()?).map(str::to_owned).map_err(|_| DecodeError::Invalid("stream id"))
}

fn write_rounds(writer: &mut Writer, rounds: &Range<Round>) {
    writer.i64(rounds.start);
    writer.i64(rounds.end);
}

fn read_rounds(reader: &mut Reader<'_>) -> Result<Range<Round>, DecodeError> {
    let rounds = reader.i64()?..reader.i64()?;
    require(!rounds.is_empty(), "range of rounds")?;
    Ok(rounds)
}

fn require(holds: bool, field: &'static str) -> Result<(), DecodeError> {
    if holds { Ok(()) } else { Err(DecodeError::Invalid(field)) }
}

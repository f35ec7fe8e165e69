//! What a device knows of its task, and the messages that it exchanges with the servers. It needs no operating system.
//!
//! A task file is compiled to a [`Blueprint`] for each version and one [`Timetable`], so a device needs neither a parser nor
//! the rules of time zones. `docs/formats.md` gives each value's bytes.

#![no_std]

extern crate alloc;

mod check_in;
mod enrolment;
mod entry;
mod envelope;
mod lineage;
mod policy;
mod profile;
mod receipt;
pub mod routes;
mod schema;
mod statement;
mod stretches;
mod timetable;
mod upload;
mod voucher;

pub use check_in::{Briefing, CheckIn, Membership, Notice, Standing};
pub use enrolment::Enrolment;
pub use entry::{Batch, Entry, Tag};
pub use envelope::{Announcement, Announcements, Opener, Purpose, seal};
pub use lineage::Lineage;
pub use policy::{LabelField, Policy, count_below, label_hash};
pub use profile::{Blueprint, Profile};
pub use receipt::{Head, Outcome, Receipt};
pub use schema::{Column, Domain, Quantity, Rule, Schema, TreeSpec, truth};
pub use statement::{Admission, DeviceKeys, Erasure, Terms, Withdrawal};
pub use stretches::{Stretch, Stretches};
pub use timetable::{Steps, Timetable};
pub use upload::{EncryptedRun, Upload, check_order};
use veilsum_core::codec::{DecodeError, require};
pub use voucher::{Grant, Mark, Voucher};

/// The number of an attribute's value: its position in the domain, with NULL after the last.
pub type Code = u64;

/// Names one enrolment of one stream in one task. To all but its device it looks random.
pub type EnrolmentId = [u8; 16];

/// Microseconds from 1970-01-01 00:00 UTC.
pub type Instant = i64;

/// The number of a version of a task. The first is 0, and users see it counted from 1.
pub type Version = u16;

/// The longest stream id.
pub const MAX_STREAM_ID_BYTES: usize = 1024;

/// Refuses an id past [`MAX_STREAM_ID_BYTES`].
pub fn check_stream_id(id: &str) -> Result<(), DecodeError> {
    require(id.len() <= MAX_STREAM_ID_BYTES, "length of a stream id")
}

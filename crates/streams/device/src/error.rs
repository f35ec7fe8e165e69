//! Why a device refuses. No message holds a reading or an attribute.

use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_protocol::MAX_STREAM_ID_BYTES;
use veilsum_task::{Measure, Round, show_stream};

pub(crate) fn foreign_attributes() -> Error {
    let fix = "give one code for each attribute, within its domain, and then those of any consent";
    Error::new("the attributes are not the task's", fix)
}

pub(crate) fn unordered() -> Error {
    Error::new("the readings are not in order", "give one list for each measure, with rising rounds")
}

pub(crate) fn out_of_range(measure: &Measure, round: Round) -> Error {
    let cause = format!("the value of {} in round {round} is out of range", quote(&measure.name));
    Error::new(cause, "widen the task's range with `veilsum amend`, or clamp the value")
}

pub(crate) fn long_id(stream: &str) -> Error {
    Error::new(
        format!("the id of stream {} is longer than {MAX_STREAM_ID_BYTES} bytes", show_stream(stream)),
        "use a shorter id",
    )
}

pub(crate) fn unknown_stream(stream: &str) -> Error {
    let cause = format!("stream {} has not been enrolled from here", show_stream(stream));
    Error::new(cause, "check its id; ids are text, so 007 is not 7")
}

pub(crate) fn repeated_stream(stream: &str) -> Error {
    Error::new(format!("stream {} is listed twice", show_stream(stream)), "give all its readings together")
}

//! The leader's routes for devices.

use veilsum_common::Content::Message;
use veilsum_common::Route;

use crate::{Batch, MAX_STREAM_ID_BYTES};

/// A device or a gateway sends entries.
pub const UPLOADS: Route = Route::post("upload", "/v1/uploads", "Enrol, upload, withdraw or erase")
    .takes(Message("A batch (B) of at most 10,000 entries."), Batch::MAX_BYTES)
    .gives(Message("A receipt (R): each entry is accepted, held, received or refused."));

/// A device learns what has changed, and what the servers hold of it, before it sends anything.
pub const CHECK_INS: Route = Route::post("check_in", "/v1/check-ins", "Brief a device before it sends")
    .takes(Message("A check-in (0xa5)."), 2 * MAX_STREAM_ID_BYTES)
    .gives(Message("A briefing (0xa6)."));

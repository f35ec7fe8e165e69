//! Stream ids that are made of several columns.

use veilsum_common::text::quote;

/// Joins the parts of a composite stream id. No part may hold it, so different parts give different ids.
pub const ID_SEPARATOR: &str = "\u{1f}";

/// A stream's id, for a message.
pub fn show_stream(id: &str) -> String {
    id.split(ID_SEPARATOR).map(quote).collect::<Vec<_>>().join(" / ")
}

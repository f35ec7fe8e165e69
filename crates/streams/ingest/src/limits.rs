//! How many streams and values files may expand to.

use veilsum_tabular::Limit;

pub(crate) const STREAMS: Limit = Limit::new("streams", 1 << 20, 1);

/// How many streams one counts as, if its id and attributes take `bytes`.
pub(crate) fn counted_streams(bytes: usize) -> u64 {
    1 + bytes as u64 / 64
}

/// One stream's rows are unpacked together, to be sorted.
pub(crate) const STREAM_VALUES: Limit = Limit::new("values of one stream", 1 << 23, 4);

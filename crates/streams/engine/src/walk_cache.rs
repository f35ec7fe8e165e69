//! Standing queries: what walks over the trees reached, kept so that a filter that comes again skips them.
//!
//! A filter is kept from its first use if it is small, and otherwise from its second, so that a large query
//! that is asked once neither pays for it nor pushes out the dashboards.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use veilsum_sfss::{Memo, NodeSet};
use veilsum_task::Version;

/// A filter is small if this many of it fit.
const SMALL: usize = 16;

/// About what a filter itself takes for each node.
const NODE_BYTES: usize = 32;

/// How many filters are known to have come once.
const SIGHTINGS: usize = 1024;

/// For one set of nodes, each of an index's trees' memos, tile by tile.
#[derive(Debug)]
pub(crate) struct Kept {
    index: (Version, u16),
    nodes: NodeSet,
    bytes: usize,
    pub(crate) memos: Vec<Vec<Memo>>,
}

#[derive(Debug, Default)]
pub(crate) struct WalkCache {
    limit: usize,
    /// The one that was used longest ago comes first.
    kept: VecDeque<Kept>,
    sightings: VecDeque<u64>,
}

impl WalkCache {
    pub(crate) fn set_limit(&mut self, bytes: usize) {
        self.limit = bytes;
        self.make_room(0);
    }

    /// Forgets all that it has derived from keys.
    pub(crate) fn clear(&mut self) {
        self.kept.clear();
    }

    pub(crate) fn bytes(&self) -> usize {
        self.kept.iter().map(|kept| kept.bytes).sum()
    }

    /// The memos for `nodes` in `trees` of `tiles` each, if these are worth keeping. They go back with
    /// [`WalkCache::put`].
    pub(crate) fn take(&mut self, index: (Version, u16), nodes: &NodeSet, trees: usize, tiles: usize) -> Option<Kept> {
        let bytes = Memo::bytes(nodes).saturating_mul(trees * tiles).saturating_add(NODE_BYTES * nodes.nodes());
        let known = self.kept.iter().position(|kept| (kept.index, &kept.nodes) == (index, nodes));
        let known = known.and_then(|position| self.kept.remove(position));
        if bytes > self.limit || (known.is_none() && bytes > self.limit / SMALL && !self.has_seen(index, nodes)) {
            return None;
        }
        self.make_room(bytes);
        let mut memos = known.map_or_else(Vec::new, |kept| kept.memos);
        memos.resize_with(trees, Vec::new);
        for memos in memos.iter_mut() {
            memos.resize_with(tiles, Memo::default);
        }
        Some(Kept { index, nodes: nodes.clone(), bytes, memos })
    }

    pub(crate) fn put(&mut self, kept: Kept) {
        self.kept.push_back(kept);
        self.make_room(0);
    }

    fn has_seen(&mut self, index: (Version, u16), nodes: &NodeSet) -> bool {
        let mut hasher = DefaultHasher::new();
        (index, nodes).hash(&mut hasher);
        let has_seen = self.sightings.contains(&hasher.finish());
        if !has_seen {
            self.sightings.truncate(SIGHTINGS - 1);
            self.sightings.push_front(hasher.finish());
        }
        has_seen
    }

    fn make_room(&mut self, bytes: usize) {
        while self.bytes() + bytes > self.limit && self.kept.pop_front().is_some() {}
    }
}

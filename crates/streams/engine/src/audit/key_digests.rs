//! The digests of streams' keys along the paths of recent queries.
//!
//! They take most of a check's time, and keys never change. So a dashboard pays for them once.

use std::collections::VecDeque;

use veilsum_sfss::NodeSet;
use veilsum_task::Version;

use crate::job::Job;

/// The most queries that are remembered, and the most digests and nodes in all of them. Each takes about 32 bytes.
const MAX_QUERIES: usize = 64;
const MAX_ITEMS: usize = 4 << 20;

/// For each stream of a store, its digest once that has been needed.
type Digests = Vec<Option<[u8; 32]>>;

/// The one that was used longest ago comes first.
#[derive(Debug, Default)]
pub(crate) struct KeyDigests(VecDeque<((Version, u16, NodeSet), Digests)>);

impl KeyDigests {
    /// What is known of `streams` for a job's nodes. It goes back with [`KeyDigests::put`].
    pub(super) fn take(&mut self, job: &Job, streams: usize) -> Digests {
        let own = (job.version, job.index, &job.nodes);
        let place = self.0.iter().position(|((version, index, nodes), _)| (*version, *index, nodes) == own);
        let mut digests = place.and_then(|place| self.0.remove(place)).map_or_else(Vec::new, |(_, digests)| digests);
        digests.resize(streams, None);
        digests
    }

    pub(super) fn put(&mut self, job: &Job, digests: Digests) {
        if digests.len() + job.nodes.nodes() <= MAX_ITEMS {
            self.0.push_back(((job.version, job.index, job.nodes.clone()), digests));
        }
        while self.0.len() > MAX_QUERIES || self.items() > MAX_ITEMS {
            self.0.pop_front();
        }
    }

    /// Forgets all that it has derived from keys.
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    fn items(&self) -> usize {
        self.0.iter().map(|((_, _, nodes), digests)| nodes.nodes() + digests.len()).sum()
    }
}

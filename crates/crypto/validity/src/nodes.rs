//! One server's shares at each node of a tree's smallest lanes, for a server that keeps their sums over all streams.

use alloc::vec::Vec;

use veilsum_core::tile::Backend;
use veilsum_core::{Keystream, Secret};
use veilsum_sfss::PackedKey;

use crate::frontier::{Frontier, Opened};
use crate::{Shape, Wiped};

/// The declared nodes of a tree's first few lanes. They are numbered lane by lane.
#[derive(Debug)]
pub struct Nodes(Frontier);

/// What one key has at those nodes.
pub struct NodeShares {
    opened: Opened,
    /// For each lane.
    indicators: Vec<Wiped<u64>>,
}

veilsum_core::opaque_debug!(NodeShares);

impl Nodes {
    /// The nodes of the full lanes that have at most `most` each.
    pub fn new(shape: &Shape, most: usize) -> Nodes {
        let small = shape.full.groups().iter().take_while(|group| group.positions.len() <= most);
        Nodes(Frontier::new(&shape.lanes, small.map(|group| (group.lane, group.positions.clone())).collect()))
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.groups().iter().map(|group| group.positions.len()).sum()
    }

    /// The number of the node at `position` in the lane at `depth`, if it is one of them.
    pub fn number(&self, depth: u32, position: u128) -> Option<usize> {
        let (above, rest) = self.0.groups().split_at(self.0.groups().partition_point(|group| group.depth < depth));
        let place = rest.first().filter(|group| group.depth == depth)?.positions.binary_search(&position).ok()?;
        Some(above.iter().map(|group| group.positions.len()).sum::<usize>() + place)
    }

    /// Walks `key` to all of them.
    pub fn open(&self, backend: Backend, key: &PackedKey) -> NodeShares {
        let reached = self.0.walk(backend, key);
        let indicators = (0..self.0.groups().len()).map(|lane| reached.indicators(lane)).collect();
        NodeShares { opened: reached.open(), indicators }
    }
}

impl NodeShares {
    /// Each node's indicator share.
    pub fn indicators(&self) -> impl Iterator<Item = u64> {
        self.indicators.iter().flat_map(|lane| lane.expose().iter().copied())
    }

    /// Calls `visit` for each node in turn, with its lane, its indicator share, and its masks at `tweaks`. It is fastest on a
    /// multiple of [`Keystream::GROUP`] tweaks.
    #[inline]
    pub fn for_each<const N: usize>(&self, tweaks: &[u128], mut visit: impl FnMut(usize, u64, &[u64; N])) {
        let (cipher, mut masks): (&Keystream, _) = (&self.opened.cipher, Secret::new([0; N]));
        for (lane, ((mask_keys, _), indicators)) in self.opened.groups.iter().zip(&self.indicators).enumerate() {
            for (mask_key, &indicator) in mask_keys.expose().chunks(1).zip(indicators.expose()) {
                *masks.expose_mut() = [0; N];
                cipher.add_hashes(mask_key, tweaks, &mut masks.expose_mut()[..tweaks.len()]);
                visit(lane, indicator, masks.expose());
            }
        }
    }
}

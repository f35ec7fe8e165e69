//! The nodes that a query visits.

use alloc::vec::Vec;

use crate::tree::check_node;
use crate::{Error, Tree};

/// Nodes of a tree's lanes, none under another, each assigned to a group whose shares are added up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeSet {
    /// The nodes to visit, in the order of a depth-first walk.
    pub(crate) visits: Vec<Visit>,
    /// The positions, among the tree's lanes, of those that have any of the nodes.
    pub(crate) lanes: Vec<usize>,
    /// The depths of all the tree's lanes.
    pub(crate) tree_lanes: Vec<u32>,
    groups: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Visit {
    pub(crate) node: u128,
    pub(crate) depth: u32,
    /// The position of the node's lane in [`NodeSet::lanes`].
    pub(crate) lane: u32,
    pub(crate) group: u32,
    /// The levels at the top that the walk to the previous node has already computed.
    pub(crate) shared_levels: u32,
}

impl Visit {
    /// The node's path from the root, in the top bits.
    fn path(&self) -> u128 {
        self.node.checked_shl(u128::BITS - self.depth).unwrap_or(0)
    }
}

impl NodeSet {
    /// The set of `(node, group)` pairs in `tree`'s lane at `depth`. Groups are numbered from 0.
    pub fn new(tree: &Tree, depth: u32, nodes: impl IntoIterator<Item = (u128, u32)>) -> Result<NodeSet, Error> {
        tree.lane(depth)?;
        NodeSet::across_lanes(tree, nodes.into_iter().map(|(node, group)| (depth, node, group)))
    }

    /// The set of `(depth, node, group)` triples. [`Tree::cover`] gives those of a range of points.
    pub fn across_lanes(tree: &Tree, nodes: impl IntoIterator<Item = (u32, u128, u32)>) -> Result<NodeSet, Error> {
        let (mut visits, mut lanes) = (Vec::new(), Vec::new());
        for (depth, node, group) in nodes {
            check_node(node, depth)?;
            let in_tree = tree.lane(depth)?;
            let lane = lanes.iter().position(|&used| used == in_tree).unwrap_or(lanes.len());
            lanes.extend((lane == lanes.len()).then_some(in_tree));
            visits.push(Visit { node, depth, lane: lane as u32, group, shared_levels: 0 });
        }
        visits.sort_unstable_by_key(Visit::path);
        for next in 1..visits.len() {
            let shared_levels = (visits[next - 1].path() ^ visits[next].path()).leading_zeros();
            if shared_levels >= visits[next - 1].depth.min(visits[next].depth) {
                return Err(Error::RepeatedNode);
            }
            visits[next].shared_levels = shared_levels;
        }
        let groups = visits.iter().map(|visit| visit.group as usize + 1).max().unwrap_or(0);
        Ok(NodeSet { visits, lanes, tree_lanes: tree.lanes().into(), groups })
    }

    /// How many nodes there are.
    pub fn nodes(&self) -> usize {
        self.visits.len()
    }

    /// One more than the highest group number.
    pub fn groups(&self) -> usize {
        self.groups
    }

    /// The AES blocks that it takes to reach and open every node in one stream's tree. Each node
    /// then takes one more for each boundary of a run.
    pub fn blocks_per_stream(&self) -> u64 {
        self.visits.iter().map(|visit| u64::from(visit.depth - visit.shared_levels) + 2).sum()
    }

    /// How many stretches of neighbours have one group and lane. Each run is added up once for each.
    pub fn stretches(&self) -> usize {
        self.by_stretch().count()
    }

    pub(crate) fn by_stretch(&self) -> impl Iterator<Item = &[Visit]> {
        self.visits.chunk_by(|one, next| (one.group, one.lane) == (next.group, next.lane))
    }
}

//! The nodes that a query visits.

use alloc::vec::Vec;

use crate::tree::check_node;
use crate::{Error, Tree};

/// Nodes of one lane, each assigned to a group whose shares are added up.
#[derive(Clone, Debug)]
pub struct NodeSet {
    pub(crate) depth: u32,
    /// In the order of a depth-first walk.
    pub(crate) visits: Vec<Visit>,
    groups: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Visit {
    pub(crate) node: u128,
    pub(crate) group: u32,
    /// The levels at the top that the walk to the previous node has already computed.
    pub(crate) shared_levels: u32,
}

impl NodeSet {
    /// The set of `(node, group)` pairs in `tree`'s lane at `depth`. Groups are numbered from 0.
    pub fn new(tree: &Tree, depth: u32, nodes: impl IntoIterator<Item = (u128, u32)>) -> Result<NodeSet, Error> {
        tree.lane(depth)?;
        let mut visits: Vec<Visit> =
            nodes.into_iter().map(|(node, group)| Visit { node, group, shared_levels: 0 }).collect();
        visits.sort_unstable_by_key(|visit| visit.node);
        visits.last().map_or(Ok(()), |visit| check_node(visit.node, depth))?;
        for next in 1..visits.len() {
            let differing = visits[next - 1].node ^ visits[next].node;
            visits[next].shared_levels = depth - 1 - differing.checked_ilog2().ok_or(Error::RepeatedNode)?;
        }
        let groups = visits.iter().map(|visit| visit.group as usize + 1).max().unwrap_or(0);
        Ok(NodeSet { depth, visits, groups })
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
        self.visits.iter().map(|visit| u64::from(self.depth - visit.shared_levels) + 2).sum()
    }
}

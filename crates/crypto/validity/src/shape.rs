//! Where a tree may be live, and which of its lanes are checked at every upload.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use veilsum_sfss::Tree;

use crate::frontier::Frontier;

/// The points that a stream may have: a head, followed by a tail.
#[derive(Clone, Debug)]
pub struct Declared {
    /// The heads, rising.
    pub heads: Vec<u128>,
    /// The bits in a tail. No lane ends above its start.
    pub tail_bits: u32,
    /// A tail runs from 0 to this.
    pub last_tail: u64,
}

/// A tree's lanes and declared points. Trees that differ only in their keys share one.
#[derive(Debug)]
pub struct Shape {
    /// The depths of the lanes, rising.
    pub(crate) lanes: Vec<u32>,
    declared: Declared,
    /// The declared nodes of each full lane.
    pub(crate) full: Frontier,
}

impl Shape {
    /// Lists the nodes of the first lane, and of each deeper one that has at most `full_lane_nodes`.
    ///
    /// # Panics
    ///
    /// If the declared points do not fit the tree.
    pub fn new(tree: &Tree, declared: Declared, full_lane_nodes: usize) -> Shape {
        let Declared { heads, tail_bits, last_tail } = &declared;
        let fits = |number: u128, bits: u32| number.checked_shr(bits).unwrap_or(0) == 0;
        assert!(
            (tree.depth() - tree.lanes()[0]..=tree.depth().min(u64::BITS - 1)).contains(tail_bits)
                && fits((*last_tail).into(), *tail_bits)
                && heads.is_sorted_by(|one, next| one < next)
                && heads.last().is_some_and(|&last| fits(last, tree.depth() - tail_bits)),
            "the declared points fit the tree"
        );
        let mut shape = Shape { lanes: tree.lanes().into(), declared, full: Frontier::default() };
        let is_full = |&lane: &usize| lane == 0 || shape.nodes_in(lane) <= full_lane_nodes as u128;
        let full = (0..shape.lanes.len()).take_while(is_full).map(|lane| (lane, shape.positions(lane).collect()));
        shape.full = Frontier::new(&shape.lanes, full.collect());
        shape
    }

    /// How many lanes are full. They are the first ones.
    pub fn full_lanes(&self) -> usize {
        self.full.groups().len()
    }

    /// The declared nodes of all full lanes.
    pub fn full_nodes(&self) -> usize {
        self.full.groups().iter().map(|group| group.positions.len()).sum()
    }

    /// Whether it has a lane that only queries check.
    pub fn has_wide_lanes(&self) -> bool {
        self.full_lanes() < self.lanes.len()
    }

    /// The levels below the last full lane.
    pub fn unchecked_levels(&self) -> u32 {
        self.levels_below(self.full_lanes() - 1)
    }

    /// The declared positions of the lane at this place of [`Tree::lanes`], rising.
    pub fn positions(&self, lane: usize) -> impl Iterator<Item = u128> {
        let bits = self.tail_bits_in(lane);
        let under = move |&head: &u128| head << bits..=head << bits | self.last_tail_in(lane);
        self.declared.heads.iter().flat_map(under)
    }

    pub(crate) fn is_declared(&self, lane: usize, position: u128) -> bool {
        let head = position >> self.tail_bits_in(lane);
        self.declared.heads.binary_search(&head).is_ok()
            && position - (head << self.tail_bits_in(lane)) <= self.last_tail_in(lane)
    }

    /// The declared positions of `lane` under a declared `parent` in the lane above.
    pub(crate) fn children(&self, lane: usize, parent: u128) -> RangeInclusive<u128> {
        let (levels, bits) = (self.lanes[lane] - self.lanes[lane - 1], self.tail_bits_in(lane));
        let first = parent << levels;
        first..=(first | ((1 << levels) - 1)).min(first >> bits << bits | self.last_tail_in(lane))
    }

    pub(crate) fn depth(&self) -> u32 {
        self.lanes[self.lanes.len() - 1]
    }

    pub(crate) fn levels_below(&self, lane: usize) -> u32 {
        self.depth() - self.lanes[lane]
    }

    fn nodes_in(&self, lane: usize) -> u128 {
        self.declared.heads.len() as u128 * (self.last_tail_in(lane) + 1)
    }

    fn tail_bits_in(&self, lane: usize) -> u32 {
        self.declared.tail_bits - self.levels_below(lane)
    }

    fn last_tail_in(&self, lane: usize) -> u128 {
        (self.declared.last_tail >> self.levels_below(lane)).into()
    }
}

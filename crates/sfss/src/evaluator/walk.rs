//! The depth-first walk over the wanted nodes of one tile of trees.

use alloc::vec;
use alloc::vec::Vec;

use veilsum_core::Secret;
use veilsum_core::tile::{Backend, Child, Row, Sums, TileHash, WIDTH};

use super::Tally;
use super::queue::Queue;
use crate::NodeSet;
use crate::key_store::Tile;
use crate::tree::turn;
use crate::tweak::{INDICATOR, MASK_KEY, SEED_BITS};

#[derive(Debug)]
pub(super) struct Walk<'a> {
    nodes: &'a NodeSet,
    lane: usize,
    hash: TileHash,
    /// The nodes on the current path, from the root down.
    path: Secret<Vec<Row>>,
    mask_keys: Secret<Row>,
    pads: Secret<Row>,
    /// Each stream's indicator share, summed over the nodes of the current group.
    indicators: Secret<[u64; WIDTH]>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(backend: Backend, nodes: &'a NodeSet, lane: usize) -> Self {
        Walk {
            nodes,
            lane,
            hash: TileHash::new(backend),
            path: Secret::new(vec![Row::ZERO; nodes.depth as usize + 1]),
            mask_keys: Secret::new(Row::ZERO),
            pads: Secret::new(Row::ZERO),
            indicators: Secret::new([0; WIDTH]),
        }
    }

    pub(super) fn run(
        &mut self,
        tile: &Tile,
        next: Option<&Tile>,
        queue: &mut Queue,
        table: &mut [Tally],
        cells: usize,
    ) {
        self.hash.set_keys(tile.aes_keys());
        self.path.expose_mut()[0].clone_from(tile.roots());
        // A walk to one node takes about as long as fetching a tile from memory, so each step
        // fetches a row of the next tile.
        let mut upcoming = next.map_or(&[][..], Tile::rows).iter();
        upcoming.by_ref().take(4).for_each(Row::prefetch);

        let nodes = self.nodes;
        for group in nodes.visits.chunk_by(|one, other| one.group == other.group) {
            *self.indicators.expose_mut() = [0; WIDTH];
            let mut mode = Sums::Start;
            for visit in group {
                for level in visit.shared_levels..nodes.depth {
                    upcoming.by_ref().take(1).for_each(Row::prefetch);
                    self.descend(tile, level, turn(visit.node, nodes.depth, level));
                }
                self.open(tile);
                queue.mask(&self.hash, self.mask_keys.expose(), mode);
                mode = Sums::Add;
            }
            queue.settle(self.indicators.expose(), &mut table[group[0].group as usize * cells..][..cells]);
        }
    }

    fn descend(&mut self, tile: &Tile, level: u32, turn: u128) {
        let child = if turn == 0 { Child::Left } else { tile.right_child(level) };
        let (above, below) = self.path.expose_mut().split_at_mut(level as usize + 1);
        self.hash.descend(&above[level as usize], tile.corrections(level), child, &mut below[0]);
    }

    /// Derives the mask keys at the end of the path, and adds the indicator shares there.
    fn open(&mut self, tile: &Tile) {
        let nodes = &self.path.expose()[self.nodes.depth as usize];
        self.hash.hash(nodes, SEED_BITS, MASK_KEY, self.mask_keys.expose_mut());
        self.hash.hash(self.mask_keys.expose(), u128::MAX, INDICATOR, self.pads.expose_mut());
        let (pads, outputs) = (self.pads.expose(), tile.outputs(self.lane));
        for (slot, indicator) in self.indicators.expose_mut().iter_mut().enumerate() {
            let correction = outputs.0[slot] as u64 & (nodes.0[slot] as u64 & 1).wrapping_neg();
            *indicator = indicator.wrapping_add(pads.0[slot] as u64).wrapping_add(correction);
        }
    }
}

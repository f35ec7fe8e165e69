//! The depth-first walk over the wanted nodes of one tile of trees.

use alloc::vec;
use alloc::vec::Vec;

use veilsum_core::Secret;
use veilsum_core::tile::{Backend, Child, Opened, Row, Sums, TileHash};

use super::Tally;
use super::queue::Queue;
use crate::NodeSet;
use crate::key_store::Tile;
use crate::tree::turn;

#[derive(Debug)]
pub(super) struct Walk<'a> {
    nodes: &'a NodeSet,
    lane: usize,
    hash: TileHash,
    /// The nodes on the current path, from the root down.
    path: Secret<Vec<Row>>,
    /// The last node's mask keys, and the indicator shares of the current group so far.
    opened: Secret<Opened>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(backend: Backend, nodes: &'a NodeSet, lane: usize) -> Self {
        Walk {
            nodes,
            lane,
            hash: TileHash::new(backend),
            path: Secret::new(vec![Row::ZERO; nodes.depth as usize + 1]),
            opened: Secret::new(Opened { mask_keys: Row::ZERO, indicators: Row::ZERO }),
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
            let mut mode = Sums::Start;
            for visit in group {
                for level in visit.shared_levels..nodes.depth {
                    upcoming.by_ref().take(1).for_each(Row::prefetch);

                    self.descend(tile, level, turn(visit.node, nodes.depth, level));
                }
                let reached = &self.path.expose()[nodes.depth as usize];
                self.hash.open(reached, tile.outputs(self.lane), mode, self.opened.expose_mut());
                queue.mask(&self.hash, &self.opened.expose().mask_keys, mode);
                mode = Sums::Add;
            }
            queue.settle(&self.opened.expose().indicators, &mut table[group[0].group as usize * cells..][..cells]);
        }
    }

    fn descend(&mut self, tile: &Tile, level: u32, turn: u128) {
        let child = if turn == 0 { Child::Left } else { tile.right_child(level) };
        let (above, below) = self.path.expose_mut().split_at_mut(level as usize + 1);
        self.hash.descend(&above[level as usize], tile.corrections(level), child, &mut below[0]);
    }
}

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

/// What a walk over one tile of streams reached, so that the next can skip the tree. It is as secret
/// as the keys, and holds for one [`NodeSet`] and one [`KeyStore`](crate::KeyStore).
#[derive(Debug)]
pub struct Memo {
    /// How many of the tile's streams had keys then.
    streams: usize,
    /// The AES keys; then for each stretch, its nodes' mask keys and the sum of their indicators.
    rows: Secret<Vec<Row>>,
}

impl Default for Memo {
    fn default() -> Memo {
        Memo { streams: 0, rows: Secret::new(Vec::new()) }
    }
}

impl Memo {
    /// The memory that one takes once it is filled.
    pub fn bytes(nodes: &NodeSet) -> usize {
        size_of::<Memo>() + Memo::rows(nodes) * size_of::<Row>()
    }

    fn rows(nodes: &NodeSet) -> usize {
        1 + nodes.nodes() + nodes.stretches()
    }

    pub(super) fn prefetch(&self) {
        self.rows.expose().iter().take(3).for_each(Row::prefetch);
    }
}

/// One walk's share of the table.
pub(super) struct Tallies<'t> {
    pub(super) table: &'t mut [Tally],
    pub(super) cells: usize,
}

impl Tallies<'_> {
    fn row(&mut self, group: u32) -> &mut [Tally] {
        &mut self.table[group as usize * self.cells..][..self.cells]
    }
}

#[derive(Debug)]
pub(super) struct Walk<'a> {
    nodes: &'a NodeSet,
    hash: TileHash,
    /// The nodes on the current path, from the root down.
    path: Secret<Vec<Row>>,
    /// The last node's mask keys, and the indicator shares of the current stretch so far.
    opened: Secret<Opened>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(backend: Backend, nodes: &'a NodeSet, depth: u32) -> Self {
        Walk {
            nodes,
            hash: TileHash::new(backend),
            path: Secret::new(vec![Row::ZERO; depth as usize + 1]),
            opened: Secret::new(Opened { mask_keys: Row::ZERO, indicators: Row::ZERO }),
        }
    }

    /// Settles the queue from `memo`, unless that was made for other than `streams` of the tile.
    pub(super) fn recall(&mut self, memo: &Memo, streams: usize, queue: &mut Queue, tallies: &mut Tallies<'_>) -> bool {
        let Some((aes_keys, mut rows)) = memo.rows.expose().split_first().filter(|_| memo.streams == streams) else {
            return false;
        };
        self.hash.set_keys(aes_keys);
        for stretch in self.nodes.by_stretch() {
            for (mask_keys, mode) in rows[..stretch.len()].iter().zip(modes()) {
                queue.mask(&self.hash, mask_keys, mode);
            }
            queue.settle(&rows[stretch.len()], stretch[0].lane as usize, tallies.row(stretch[0].group));
            rows = &rows[stretch.len() + 1..];
        }
        true
    }

    /// Settles the queue from the tile's trees. `memo` comes with how many of its streams have keys.
    pub(super) fn run(
        &mut self,
        tile: &Tile,
        next: Option<&Tile>,
        queue: &mut Queue,
        tallies: &mut Tallies<'_>,
        memo: Option<(&mut Memo, usize)>,
    ) {
        let nodes = self.nodes;
        let mut kept = memo.map(|(memo, streams)| {
            *memo = Memo { streams, rows: Secret::new(Vec::with_capacity(Memo::rows(nodes))) };
            memo.rows.expose_mut()
        });
        let mut keep = |row: &Row| kept.iter_mut().for_each(|kept| kept.push(row.clone()));
        keep(tile.aes_keys());
        self.hash.set_keys(tile.aes_keys());
        self.path.expose_mut()[0].clone_from(tile.roots());
        // A walk to one node takes about as long as fetching a tile from memory, so each step
        // fetches a row of the next tile.
        let mut upcoming = next.map_or(&[][..], Tile::rows).iter();
        upcoming.by_ref().take(4).for_each(Row::prefetch);

        for stretch in nodes.by_stretch() {
            let (depth, lane) = (stretch[0].depth, stretch[0].lane as usize);
            for (visit, mode) in stretch.iter().zip(modes()) {
                for level in visit.shared_levels..depth {
                    upcoming.by_ref().take(1).for_each(Row::prefetch);
                    self.descend(tile, level, turn(visit.node, depth, level));
                }
                let reached = &self.path.expose()[depth as usize];
                self.hash.open(reached, tile.outputs(nodes.lanes[lane]), mode, self.opened.expose_mut());
                keep(&self.opened.expose().mask_keys);
                queue.mask(&self.hash, &self.opened.expose().mask_keys, mode);
            }
            keep(&self.opened.expose().indicators);
            queue.settle(&self.opened.expose().indicators, lane, tallies.row(stretch[0].group));
        }
    }

    fn descend(&mut self, tile: &Tile, level: u32, turn: u128) {
        let child = if turn == 0 { Child::Left } else { tile.right_child(level) };
        let (above, below) = self.path.expose_mut().split_at_mut(level as usize + 1);
        self.hash.descend(&above[level as usize], tile.corrections(level), child, &mut below[0]);
    }
}

/// For the nodes of a stretch in turn.
fn modes() -> impl Iterator<Item = Sums> {
    core::iter::once(Sums::Start).chain(core::iter::repeat(Sums::Add))
}

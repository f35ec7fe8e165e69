//! The tuned evaluation of many streams' keys.
//!
//! Runs are queued until their tile of streams changes or the queue is full. Then one depth-first
//! walk visits the wanted nodes in all of the tile's trees together, and settles the queue at each.

mod queue;
mod walk;

use alloc::vec;
use alloc::vec::Vec;
use core::ops::{AddAssign, Range};

use veilsum_core::Role;
use veilsum_core::tile::{Backend, WIDTH};

use crate::{Generation, KeyStore, NodeSet, Round, Run};
use queue::Queue;
pub use walk::Memo;
use walk::{Tallies, Walk};

/// One server's additive shares, modulo 2^64, of one cell of a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// A share of the total of the values.
    pub sum: u64,
    /// A share of the number of rounds, plus any counts added directly.
    pub count: u64,
}

/// Modulo 2^64.
impl AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, other: Tally) {
        *self = Tally { sum: self.sum.wrapping_add(other.sum), count: self.count.wrapping_add(other.count) };
    }
}

/// Adds up one server's shares into a table, with a row for each group of nodes and a column for
/// each cell that the caller chooses.
///
/// It is fastest when streams come in rising order, and each stream's runs too. Shares are linear,
/// so several evaluators can split the streams between them and add their tables.
#[derive(Debug)]
pub struct Evaluator<'a> {
    keys: &'a KeyStore,
    nodes: &'a NodeSet,
    walk: Walk<'a>,
    queue: Queue,
    /// The tile that the queued work belongs to.
    tile: usize,
    cells: usize,
    table: Vec<Tally>,
    /// A tile's number, and the memos for the tiles from that one on.
    memos: (usize, &'a mut [Memo]),
}

impl<'a> Evaluator<'a> {
    /// Starts a table of zeros with `cells` columns.
    ///
    /// # Panics
    ///
    /// If `nodes` was made for a tree with other lanes.
    pub fn new(backend: Backend, keys: &'a KeyStore, nodes: &'a NodeSet, cells: usize) -> Self {
        assert!(nodes.tree_lanes == keys.tree().lanes(), "the nodes and the keys belong to one tree");
        Evaluator {
            keys,
            nodes,
            walk: Walk::new(backend, nodes, keys.tree().depth()),
            queue: Queue::new(nodes.lanes.len()),
            memos: (0, &mut []),
            tile: 0,
            cells,
            table: vec![Tally::default(); nodes.groups() * cells],
        }
    }

    /// From now on, skips the walks that `memos` remember, and has them remember the others. They are for
    /// the tiles of [`WIDTH`] streams from the `first_tile`-th on.
    pub fn remember(&mut self, first_tile: usize, memos: &'a mut [Memo]) {
        self.flush();
        self.memos = (first_tile, memos);
    }

    /// How many single trees' worth of nodes are visited, at most, when `items` runs and counts of
    /// `streams` are added in order: a full queue costs its whole tile another walk.
    pub fn trees_walked(streams: u64, items: u64) -> u64 {
        streams.saturating_add(items / queue::CAPACITY as u64 * WIDTH as u64)
    }

    /// Adds to `cell`, in the group that holds `stream`'s point, the total of its `value`-th value
    /// over `rounds`, and the number of these rounds.
    ///
    /// `ciphertext_sum` is the wrapping sum of the ciphertexts of *every* round in `rounds`. Where
    /// a round is missing the masks do not cancel: add the runs on either side separately. Runs of
    /// one stream and cell may split their ciphertexts' total between them in any way.
    ///
    /// # Panics
    ///
    /// If `stream` has no key, `cell` is not a column, or the nodes lie in several lanes.
    #[inline]
    pub fn add_run(&mut self, stream: usize, value: u32, rounds: Range<Round>, ciphertext_sum: u64, cell: usize) {
        assert!(self.nodes.lanes.len() <= 1, "each lane has its own ciphertexts");
        self.add_run_in_lanes(stream, (value, 0), rounds, |_| ciphertext_sum, cell);
    }

    /// Like [`Evaluator::add_run`], for nodes in any lanes and a value of any generation. All the rounds must be of
    /// that generation. `ciphertext_sum` gives the sum for a lane, by its position in [`Tree::lanes`](crate::Tree::lanes).
    #[inline]
    pub fn add_run_in_lanes(
        &mut self,
        stream: usize,
        value: (u32, Generation),
        rounds: Range<Round>,
        ciphertext_sum: impl Fn(usize) -> u64,
        cell: usize,
    ) {
        let slot = self.make_room(stream, cell, 1);
        let Some((&first, others)) = self.nodes.lanes.split_first() else { return };
        self.queue.push_run(slot, value, rounds, ciphertext_sum(first), cell);
        if !others.is_empty() {
            self.queue.add_other_lanes(others.iter().map(|&lane| ciphertext_sum(lane)));
        }
    }

    /// Like [`Evaluator::add_run`] for each of several streams of the `tile`-th tile, and faster. Each is
    /// given by its position in the tile, in rising order, with its ciphertexts' sum.
    ///
    /// # Panics
    ///
    /// As `add_run` does.
    #[inline]
    pub fn add_runs(&mut self, tile: usize, sums: &[(u8, u64)], value: u32, rounds: &Range<Round>, cell: usize) {
        let Some(&(last, _)) = sums.last() else { return };
        assert!(
            self.nodes.lanes.len() <= 1 && sums.len() <= WIDTH && usize::from(last) < WIDTH,
            "one lane and one tile"
        );
        self.make_room(tile * WIDTH + usize::from(last), cell, sums.len());
        self.queue.push_alike(sums, value, rounds, cell);
    }

    /// Like [`Evaluator::add_run`] for each of a [`RoundSet`](crate::RoundSet)'s
    /// [runs within](crate::RoundSet::runs_within) a `window`, and faster. `ciphertext_sum` is of all their rounds there.
    ///
    /// # Panics
    ///
    /// As `add_run` does.
    #[inline]
    pub fn add_gapped(
        &mut self,
        (stream, value): (usize, u32),
        (runs, window): (&[Run], &Range<Round>),
        mut ciphertext_sum: u64,
        cell: usize,
    ) {
        assert!(self.nodes.lanes.len() <= 1, "each lane has its own ciphertexts");
        for runs in runs.chunks(queue::CAPACITY / WIDTH) {
            let slot = self.make_room(stream, cell, runs.len());
            self.queue.push_gapped((slot, value), (runs, window), core::mem::take(&mut ciphertext_sum), cell);
        }
    }

    /// The position in [`Tree::lanes`](crate::Tree::lanes) of the nodes' lane, if they have just one.
    pub fn only_lane(&self) -> Option<usize> {
        if let [lane] = self.nodes.lanes[..] { Some(lane) } else { None }
    }

    /// Adds the public number `count` to `cell`, in the group that holds `stream`'s point.
    ///
    /// # Panics
    ///
    /// If `stream` has no key or `cell` is not a column.
    #[inline]
    pub fn add_count(&mut self, stream: usize, count: u64, cell: usize) {
        let slot = self.make_room(stream, cell, 1);
        self.queue.push_count(slot, count, cell);
    }

    /// This server's table, row after row. Adding the other server's gives the result.
    pub fn finish(mut self) -> Vec<Tally> {
        self.flush();
        if self.keys.role() == Role::Helper {
            for tally in &mut self.table {
                *tally = Tally { sum: tally.sum.wrapping_neg(), count: tally.count.wrapping_neg() };
            }
        }
        self.table
    }

    /// Returns the stream's position in its tile.
    #[inline]
    fn make_room(&mut self, stream: usize, cell: usize, items: usize) -> u8 {
        assert!(stream < self.keys.streams() && cell < self.cells, "no such stream or cell");
        if stream / WIDTH != self.tile || !self.queue.has_room(items) {
            self.flush();
            self.tile = stream / WIDTH;
        }
        (stream % WIDTH) as u8
    }

    #[inline(never)]
    fn flush(&mut self) {
        if self.queue.is_empty() {
            return;
        }
        let (tiles, streams) = (self.keys.tiles(), WIDTH.min(self.keys.streams() - self.tile * WIDTH));
        let tallies = &mut Tallies { table: &mut self.table, cells: self.cells };
        let mut memos = self.memos.1.iter_mut().skip(self.tile.wrapping_sub(self.memos.0));
        let memo = memos.next();
        for next in memos.take(1) {
            next.prefetch();
        }
        if !memo.as_ref().is_some_and(|memo| self.walk.recall(memo, streams, &mut self.queue, tallies)) {
            let memo = memo.map(|memo| (memo, streams));
            self.walk.run(&tiles[self.tile], tiles.get(self.tile + 1), &mut self.queue, tallies, memo);
        }
        self.queue.clear();
    }
}

//! One server's keys, laid out for the kernels.

use alloc::vec;
use alloc::vec::Vec;

use veilsum_core::tile::{Child, Row, WIDTH};
use veilsum_core::{Role, Secret};

use crate::{Error, Key, Tree};

/// One server's keys for many streams, numbered from 0 in the order of insertion.
#[derive(Debug)]
pub struct KeyStore {
    tree: Tree,
    role: Role,
    streams: usize,
    tiles: Vec<Tile>,
}

/// The keys of [`WIDTH`] streams, one row for each field, so that a step down all their trees
/// reads consecutive memory: AES keys, roots, a row for each level, flips for each 64 levels, and
/// a row for each lane.
#[derive(Debug)]
pub(crate) struct Tile {
    depth: usize,
    rows: Secret<Vec<Row>>,
}

const AES_KEYS: usize = 0;
const ROOTS: usize = 1;
const FIRST_LEVEL: usize = 2;

impl KeyStore {
    /// An empty store for `role`'s keys of `tree`.
    pub fn new(tree: Tree, role: Role) -> Self {
        KeyStore { tree, role, streams: 0, tiles: Vec::new() }
    }

    /// Adds a stream's key, and returns the stream's number.
    pub fn insert(&mut self, key: &Key) -> Result<usize, Error> {
        if key.role != self.role || !key.belongs_to(&self.tree) {
            return Err(Error::ForeignKey);
        }
        let stream = self.streams;
        if stream / WIDTH == self.tiles.len() {
            self.tiles.push(Tile::new(&self.tree));
        }
        self.tiles[stream / WIDTH].set(stream % WIDTH, key);
        self.streams += 1;
        Ok(stream)
    }

    /// The tree that the keys belong to.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The server that the keys belong to.
    pub fn role(&self) -> Role {
        self.role
    }

    /// How many streams have a key here.
    pub fn streams(&self) -> usize {
        self.streams
    }

    pub(crate) fn tiles(&self) -> &[Tile] {
        &self.tiles
    }
}

impl Tile {
    fn new(tree: &Tree) -> Tile {
        let depth = tree.depth() as usize;
        let rows = FIRST_LEVEL + depth + depth.div_ceil(64) + tree.lanes().len();
        Tile { depth, rows: Secret::new(vec![Row::ZERO; rows]) }
    }

    fn set(&mut self, slot: usize, key: &Key) {
        let public = &key.public;
        let flips = [public.flips, public.flips >> 64].into_iter().take(self.depth.div_ceil(64));
        let fields = [public.aes_key, *key.root.expose()]
            .into_iter()
            .chain(public.corrections.iter().copied())
            .chain(flips)
            .chain(public.outputs.iter().map(|&output| output.into()));
        for (row, field) in self.rows.expose_mut().iter_mut().zip(fields) {
            row.0[slot] = field;
        }
    }

    pub(crate) fn rows(&self) -> &[Row] {
        self.rows.expose()
    }

    pub(crate) fn aes_keys(&self) -> &Row {
        &self.rows()[AES_KEYS]
    }

    pub(crate) fn roots(&self) -> &Row {
        &self.rows()[ROOTS]
    }

    pub(crate) fn corrections(&self, level: u32) -> &Row {
        &self.rows()[FIRST_LEVEL + level as usize]
    }

    pub(crate) fn right_child(&self, level: u32) -> Child<'_> {
        Child::Right { flips: &self.rows()[FIRST_LEVEL + self.depth + level as usize / 64], bit: level % 64 }
    }

    pub(crate) fn outputs(&self, lane: usize) -> &Row {
        &self.rows()[FIRST_LEVEL + self.depth + self.depth.div_ceil(64) + lane]
    }
}

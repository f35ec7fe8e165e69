//! One server's keys, laid out for the kernels.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::tile::{Child, Row, WIDTH};
use veilsum_core::{Role, Secret};

use crate::packed_key::{AES_KEY, FIRST_LEVEL, ROOT};
use crate::{Error, Key, PackedKey, Tree};

/// One server's keys for many streams, numbered from 0 in the order of insertion.
#[derive(Clone, Debug)]
pub struct KeyStore {
    tree: Tree,
    role: Role,
    streams: usize,
    tiles: Vec<Tile>,
}

/// The keys of [`WIDTH`] streams, with a row for each block of a [`PackedKey`], so that a step down all their trees reads
/// consecutive memory.
#[derive(Debug)]
pub(crate) struct Tile {
    depth: usize,
    rows: Secret<Vec<Row>>,
}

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
        Ok(self.push(key.blocks()))
    }

    /// Adds a stream without a key, which keeps the numbers of later streams, and returns its number.
    pub fn insert_blank(&mut self) -> usize {
        let stream = self.push(core::iter::empty());
        self.wipe(stream);
        stream
    }

    /// Overwrites a stream's key. Nothing may be evaluated for that stream afterwards.
    ///
    /// # Panics
    ///
    /// If there is no such stream.
    pub fn wipe(&mut self, stream: usize) {
        assert!(stream < self.streams, "no such stream");
        for (position, row) in self.tiles[stream / WIDTH].rows.expose_mut().iter_mut().enumerate() {
            // The root's control bit still says whose store this is, which `import` checks.
            row.0[stream % WIDTH] = if position == ROOT { self.role.index() as u128 } else { 0 };
        }
    }

    /// Forgets every stream, and keeps the memory for others. The old keys are wiped only when it is dropped.
    pub fn clear(&mut self) {
        self.streams = 0;
    }

    /// The bytes of one key in [`KeyStore::export`].
    pub fn exported_len(&self) -> usize {
        16 * PackedKey::len(&self.tree)
    }

    /// Some streams' keys as the kernels use them, one after the other, so that loading them takes no arithmetic.
    ///
    /// # Panics
    ///
    /// If one of `streams` has no key.
    pub fn export(&self, streams: Range<usize>) -> Secret<Vec<u8>> {
        assert!(streams.end <= self.streams, "no such stream");
        let mut bytes = Secret::new(Vec::with_capacity(streams.len() * self.exported_len()));
        for stream in streams {
            let rows = self.tiles[stream / WIDTH].rows();
            bytes.expose_mut().extend(rows.iter().flat_map(|row| row.0[stream % WIDTH].to_le_bytes()));
        }
        bytes
    }

    /// One stream's key.
    ///
    /// # Panics
    ///
    /// If there is no such stream.
    pub fn key(&self, stream: usize) -> PackedKey {
        assert!(stream < self.streams, "no such stream");
        let tile = &self.tiles[stream / WIDTH];
        PackedKey::new(tile.depth, tile.rows().iter().map(|row| row.0[stream % WIDTH]))
    }

    /// Adds one key that a store of the same tree exported. Only its size and its role can be checked.
    pub fn import(&mut self, key: &[u8]) -> Result<usize, Error> {
        if key.len() != self.exported_len() || usize::from(key[16 * ROOT] & 1) != self.role.index() {
            return Err(Error::ForeignKey);
        }
        Ok(self.push(key.as_chunks().0.iter().map(|&field| u128::from_le_bytes(field))))
    }

    fn push(&mut self, fields: impl Iterator<Item = u128>) -> usize {
        let stream = self.streams;
        if stream / WIDTH == self.tiles.len() {
            self.tiles.push(Tile::new(&self.tree));
        }
        for (row, field) in self.tiles[stream / WIDTH].rows.expose_mut().iter_mut().zip(fields) {
            row.0[stream % WIDTH] = field;
        }
        self.streams += 1;
        stream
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

impl Clone for Tile {
    fn clone(&self) -> Tile {
        Tile { depth: self.depth, rows: Secret::new(self.rows().to_vec()) }
    }
}

impl Tile {
    fn new(tree: &Tree) -> Tile {
        Tile { depth: tree.depth() as usize, rows: Secret::new(vec![Row::ZERO; PackedKey::len(tree)]) }
    }

    pub(crate) fn rows(&self) -> &[Row] {
        self.rows.expose()
    }

    pub(crate) fn aes_keys(&self) -> &Row {
        &self.rows()[AES_KEY]
    }

    pub(crate) fn roots(&self) -> &Row {
        &self.rows()[ROOT]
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

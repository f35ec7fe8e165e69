//! One key as a flat list of blocks, which is how stores hold it.

use alloc::boxed::Box;

use veilsum_core::Secret;

use crate::{Key, Tree};

pub(crate) const AES_KEY: usize = 0;
pub(crate) const ROOT: usize = 1;
pub(crate) const FIRST_LEVEL: usize = 2;

/// What a walk needs of one server's key: the AES key, the root, a correction for each level, flips for each 64 levels, and
/// an output for each lane.
#[derive(Debug)]
pub struct PackedKey {
    depth: usize,
    blocks: Secret<Box<[u128]>>,
}

impl PackedKey {
    pub(crate) fn new(depth: usize, blocks: impl Iterator<Item = u128>) -> PackedKey {
        PackedKey { depth, blocks: Secret::new(blocks.collect()) }
    }

    pub(crate) fn len(tree: &Tree) -> usize {
        let depth = tree.depth() as usize;
        FIRST_LEVEL + depth + depth.div_ceil(64) + tree.lanes().len()
    }

    /// Whether it has the size of a key for a tree with these [lanes](Tree::lanes).
    pub fn fits(&self, lanes: &[u32]) -> bool {
        lanes.last() == Some(&(self.depth as u32)) && self.blocks.expose().len() == self.first_output() + lanes.len()
    }

    fn first_output(&self) -> usize {
        FIRST_LEVEL + self.depth + self.depth.div_ceil(64)
    }

    /// The tree's public AES key.
    pub fn aes_key(&self) -> u128 {
        self.blocks.expose()[AES_KEY]
    }

    /// The root's seed, with its control bit as the low bit.
    pub fn root(&self) -> u128 {
        self.blocks.expose()[ROOT]
    }

    /// What a set control bit at `level` XORs into the left child, and into the right.
    pub fn corrections(&self, level: u32) -> [u128; 2] {
        let (blocks, level) = (&self.blocks.expose()[FIRST_LEVEL..], level as usize);
        [blocks[level], blocks[level] ^ (blocks[self.depth + level / 64] >> (level % 64) & 1)]
    }

    /// What a set control bit adds to an indicator share, in the lane at this position of [`Tree::lanes`].
    pub fn output(&self, lane: usize) -> u64 {
        self.blocks.expose()[self.first_output() + lane] as u64
    }
}

impl Key {
    /// The key without its nonce.
    pub fn pack(&self) -> PackedKey {
        PackedKey::new(self.public.corrections.len(), self.blocks())
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = u128> {
        let public = &self.public;
        let flips = [public.flips, public.flips >> 64].into_iter().take(public.corrections.len().div_ceil(64));
        [public.aes_key, *self.root.expose()]
            .into_iter()
            .chain(public.corrections.iter().copied())
            .chain(flips)
            .chain(public.outputs.iter().map(|&output| output.into()))
    }
}

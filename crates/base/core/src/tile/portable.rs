//! The kernel for any CPU: one stream after another, through the `aes` crate.

use alloc::vec::Vec;

use subtle::{Choice, ConditionallySelectable};

use super::{Child, Opened, Pair, Row, Sums, WIDTH};
use crate::AesHash;
use crate::tweak::{INDICATOR, MASK_KEY, SEED_BITS};

#[derive(Debug)]
pub(super) struct Kernel(Vec<AesHash>);

impl Kernel {
    pub(super) fn new() -> Self {
        Kernel((0..WIDTH).map(|_| AesHash::new(0)).collect())
    }

    pub(super) fn set_keys(&mut self, keys: &Row) {
        for (hash, &key) in self.0.iter_mut().zip(&keys.0) {
            *hash = AesHash::new(key);
        }
    }

    pub(super) fn descend(&self, parents: &Row, corrections: &Row, child: Child<'_>, children: &mut Row) {
        for (stream, hash) in self.0.iter().enumerate() {
            let (side, flip) = match child {
                Child::Left => (0, 0),
                Child::Right { flips, bit } => (1, flips.0[stream] >> bit & 1),
            };
            let parent = parents.0[stream];
            let correction = if_control_bit(parent, corrections.0[stream] ^ flip);
            children.0[stream] = hash.hash(parent & SEED_BITS, side) ^ correction;
        }
    }

    pub(super) fn open(&self, nodes: &Row, outputs: &Row, mode: Sums, opened: &mut Opened) {
        for (stream, hash) in self.0.iter().enumerate() {
            let mask_key = hash.hash(nodes.0[stream] & SEED_BITS, MASK_KEY);
            let correction = if_control_bit(nodes.0[stream], outputs.0[stream]);
            opened.mask_keys.0[stream] = mask_key;
            put(mode, hash.hash(mask_key, INDICATOR).wrapping_add(correction), &mut opened.indicators.0[stream]);
        }
    }

    pub(super) fn masks(&self, secrets: &Row, streams: &[u8], tweaks: &[Pair], mode: Sums, sums: &mut [Pair]) {
        for ((&stream, tweaks), sums) in streams.iter().zip(tweaks).zip(sums) {
            let stream = usize::from(stream) % WIDTH;
            for (&tweak, sum) in tweaks.0.iter().zip(&mut sums.0) {
                put(mode, self.0[stream].hash(secrets.0[stream], tweak), sum);
            }
        }
    }
}

/// `value` if the node's control bit is set and zero if not, in constant time.
fn if_control_bit(node: u128, value: u128) -> u128 {
    u128::conditional_select(&0, &value, Choice::from((node & 1) as u8))
}

fn put(mode: Sums, term: u128, sum: &mut u128) {
    *sum = if mode == Sums::Add { sum.wrapping_add(term) } else { term };
}

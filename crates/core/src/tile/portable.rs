//! The kernel for any CPU: one stream after another, through the `aes` crate.

use alloc::vec::Vec;

use subtle::{Choice, ConditionallySelectable};

use super::{Child, Pair, Row, Sums, WIDTH};
use crate::AesHash;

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
            let control = Choice::from((parent & 1) as u8);
            let correction = u128::conditional_select(&0, &(corrections.0[stream] ^ flip), control);
            children.0[stream] = hash.hash(parent & !1, side) ^ correction;
        }
    }

    pub(super) fn hash(&self, inputs: &Row, keep: u128, tweak: u128, out: &mut Row) {
        for (stream, hash) in self.0.iter().enumerate() {
            out.0[stream] = hash.hash(inputs.0[stream] & keep, tweak);
        }
    }

    pub(super) fn masks(&self, secrets: &Row, streams: &[u8], tweaks: &[Pair], mode: Sums, sums: &mut [Pair]) {
        for ((&stream, tweaks), sums) in streams.iter().zip(tweaks).zip(sums) {
            let stream = usize::from(stream) % WIDTH;
            for (&tweak, sum) in tweaks.0.iter().zip(&mut sums.0) {
                let mask = self.0[stream].hash(secrets.0[stream], tweak);
                *sum = if mode == Sums::Add { sum.wrapping_add(mask) } else { mask };
            }
        }
    }
}

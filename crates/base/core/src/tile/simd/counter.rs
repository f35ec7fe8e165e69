//! The kernels of [`Keystream`](crate::Keystream), for any register width.
//!
//! # Safety
//!
//! Every function requires the CPU features of its `V`, and nothing else.

// The index of a register also locates its operands in memory.
#![allow(clippy::needless_range_loop)]

use super::kernels::{DEPTH, ROUND_CONSTANTS, next_round_key};
use super::vector::{Vector, WIDEST, for_early_rounds};
use crate::keystream::{GROUP, STRIDE};

#[inline(always)]
pub(super) unsafe fn schedule<V: Vector>(key: u128, keys: &mut [u128; 11]) {
    keys[0] = key;
    // SAFETY: the features of any `V` include those of its `Single`.
    unsafe {
        let mut key = V::Single::splat(&key);
        for (round, constant) in ROUND_CONSTANTS.into_iter().enumerate() {
            key = next_round_key(key, constant);
            key.store(keys, round + 1);
        }
    }
}

/// The registers in flight. The widest take a whole stride with fewer than [`DEPTH`].
const fn depth<V: Vector>() -> usize {
    if DEPTH * V::BLOCKS > STRIDE { STRIDE / V::BLOCKS } else { DEPTH }
}

/// A register of the counters from `first` on.
#[inline(always)]
unsafe fn counters<V: Vector>(first: u128) -> V {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe { V::splat(&first).add_words(V::load(&[0, 1, 2, 3], 0)) }
}

/// `AES(counter ⊕ secret) ⊕ secret` for [`depth`] registers of counters, which it moves on.
#[inline(always)]
unsafe fn next_blocks<V: Vector>(keys: &[u128; 11], secret: V, counter: &mut V) -> [V; DEPTH] {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let (first_key, step) = (V::splat(&keys[0]).xor(secret), V::load(&[V::BLOCKS as u128; WIDEST], 0));
        let mut state = [first_key; DEPTH];
        for n in 0..depth::<V>() {
            state[n] = counter.xor(first_key);
            *counter = counter.add_words(step);
        }
        for_early_rounds!(round, {
            let key = V::splat(&keys[round]);
            for n in 0..depth::<V>() {
                state[n] = state[n].aes_round(key);
            }
        });
        let last_key = V::splat(&keys[10]).xor(secret);
        for n in 0..depth::<V>() {
            state[n] = state[n].aes_last_round(last_key);
        }
        state
    }
}

#[inline(always)]
pub(super) unsafe fn add_expansion<V: Vector>(
    keys: &[u128; 11],
    [secret, tweak, chosen]: [u128; 3],
    values: &[[u128; STRIDE]],
    upcoming: &[u128],
    sums: &mut [[u128; STRIDE]],
) {
    let mut upcoming = upcoming.as_chunks::<STRIDE>().0.iter();
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let (secret, chosen, mut counter) = (V::splat(&secret), V::splat(&chosen), counters::<V>(tweak));
        for (sums, values) in sums.iter_mut().zip(values) {
            let upcoming = upcoming.next().unwrap_or(values);
            for first in (0..STRIDE).step_by(depth::<V>() * V::BLOCKS) {
                let blocks = next_blocks(keys, secret, &mut counter);
                for n in 0..depth::<V>() {
                    let at = first + n * V::BLOCKS;
                    if at.is_multiple_of(4) {
                        crate::prefetch(&upcoming[at]);
                    }
                    V::load(sums, at).add_blocks(V::load(values, at).and(chosen), blocks[n]).store(sums, at);
                }
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn add_words<V: Vector>(
    keys: &[u128; 11],
    counter: u128,
    subtracts: bool,
    sums: &mut [[u64; 2 * STRIDE]],
) {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let mut counter = counters::<V>(counter);
        for sums in sums {
            for first in (0..STRIDE).step_by(depth::<V>() * V::BLOCKS) {
                let blocks = next_blocks(keys, V::splat(&0), &mut counter);
                for n in 0..depth::<V>() {
                    let at = 2 * (first + n * V::BLOCKS);
                    let sum = V::load_words(sums, at);
                    if subtracts { sum.subtract_words(blocks[n]) } else { sum.add_words(blocks[n]) }
                        .store_words(sums, at);
                }
            }
        }
    }
}

/// The keystream never leaves the registers, and the products run beside the next blocks' AES.
#[inline(always)]
pub(super) unsafe fn dot<V: Vector>(keys: &[u128; 11], counter: u128, words: &[[u64; 2 * STRIDE]], sum: &mut u64) {
    let [mut lows, mut crosses] = [[0; 2 * WIDEST]; 2];
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let (mut counter, zero) = (counters::<V>(counter), V::splat(&0));
        let (mut low, mut crossed) = (zero, zero);
        for words in words {
            for first in (0..STRIDE).step_by(depth::<V>() * V::BLOCKS) {
                let blocks = next_blocks(keys, zero, &mut counter);
                for n in 0..depth::<V>() {
                    let words = V::load_words(words, 2 * (first + n * V::BLOCKS));
                    low = low.add_words(blocks[n].multiply_low_halves(words));
                    crossed = crossed.add_crossed_halves(blocks[n], words);
                }
            }
        }
        low.store_words(&mut lows, 0);
        crossed.store_words(&mut crosses, 0);
    }
    for (low, crossed) in lows.into_iter().zip(crosses) {
        *sum = sum.wrapping_add(low).wrapping_add(crossed.wrapping_add(crossed >> 32) << 32);
    }
}

/// All of AES but its last round, on a group's blocks XORed with `offset`. Wide registers leave some of the array unused.
#[inline(always)]
unsafe fn early_rounds<V: Vector>(keys: &[u128; 11], blocks: &[u128; GROUP], offset: V) -> [V; GROUP] {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let first_key = V::splat(&keys[0]).xor(offset);
        let mut state = [first_key; GROUP];
        for n in 0..GROUP / V::BLOCKS {
            state[n] = V::load(blocks, n * V::BLOCKS).xor(first_key);
        }
        for_early_rounds!(round, {
            let key = V::splat(&keys[round]);
            for n in 0..GROUP / V::BLOCKS {
                state[n] = state[n].aes_round(key);
            }
        });
        state
    }
}

#[inline(always)]
pub(super) unsafe fn hash_each<V: Vector>(keys: &[u128; 11], tweak: u128, secrets: &mut [[u128; GROUP]]) {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let (tweak, last_key) = (V::splat(&tweak), V::splat(&keys[10]));
        for secrets in secrets {
            let state = early_rounds(keys, secrets, tweak);
            for n in 0..GROUP / V::BLOCKS {
                state[n].aes_last_round(V::load(secrets, n * V::BLOCKS).xor(last_key)).store(secrets, n * V::BLOCKS);
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn add_hashes<V: Vector>(
    keys: &[u128; 11],
    secrets: &[u128],
    tweaks: &[[u128; GROUP]],
    sums: &mut [[u64; GROUP]],
) {
    for (tweaks, sums) in tweaks.iter().zip(sums) {
        let mut totals = [0; GROUP];
        // SAFETY: the caller guarantees `V`'s features.
        unsafe {
            for secret in secrets {
                let secret = V::splat(secret);
                let (state, last_key) = (early_rounds(keys, tweaks, secret), V::splat(&keys[10]).xor(secret));
                for n in 0..GROUP / V::BLOCKS {
                    let total = V::load(&totals, n * V::BLOCKS).add_words(state[n].aes_last_round(last_key));
                    total.store(&mut totals, n * V::BLOCKS);
                }
            }
        }
        for (sum, total) in sums.iter_mut().zip(totals) {
            *sum = sum.wrapping_add(total as u64);
        }
    }
}

//! The kernels, for any register width.
//!
//! Each keeps [`DEPTH`] registers in flight, and folds the hash's final XOR into the last round
//! key. They hold no closures, which would not inherit the caller's CPU features.
//!
//! # Safety
//!
//! Every function requires the CPU features of its `V`, and nothing else.

// The index of a register also locates its operands in memory.
#![allow(clippy::needless_range_loop)]

use super::vector::{Vector, WIDEST, for_early_rounds};
use crate::tile::{Child, Opened, Pair, Row, Sums, WIDTH};
use crate::tweak::{INDICATOR, MASK_KEY, SEED_BITS};

/// Round `r`'s key for stream `s` is `keys[r].0[s]`.
pub(super) type RoundKeys = [Row; 11];

/// Independent registers that hide the latency of an AES round: four cycles on two units.
pub(super) const DEPTH: usize = 8;

pub(super) const ROUND_CONSTANTS: [u128; 10] = [0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36];
const EVERY_COLUMN: u128 = 0x00000001_00000001_00000001_00000001;
/// Shuffles `RotWord` of the last column into all four columns.
const ROTATED_LAST_COLUMN: u128 = 0x0c0f0e0d * EVERY_COLUMN;

/// The `n`-th register of the streams from `first` on. Slicing first leaves a constant offset.
#[inline(always)]
unsafe fn load<V: Vector>(row: &Row, first: usize, n: usize) -> V {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe { V::load(&row.0[first..], n * V::BLOCKS) }
}

/// A step of the AES-128 key schedule. On four equal columns `ShiftRows` does nothing, so a last round
/// computes `SubWord` and adds the round constant; `aeskeygenassist` is slower and has no VAES form.
#[inline(always)]
pub(super) unsafe fn next_round_key<V: Vector>(key: V, constant: u128) -> V {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let rotation = V::load(&[ROTATED_LAST_COLUMN; WIDEST], 0);
        let constant = V::load(&[constant * EVERY_COLUMN; WIDEST], 0);
        key.xor_columns_upward().xor(key.shuffle_bytes(rotation).aes_last_round(constant))
    }
}

#[inline(always)]
pub(super) unsafe fn expand<V: Vector>(keys: &Row, round_keys: &mut RoundKeys) {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        for first in (0..WIDTH).step_by(DEPTH * V::BLOCKS) {
            let mut key = [load::<V>(keys, first, 0); DEPTH];
            for n in 0..DEPTH {
                key[n] = load::<V>(keys, first, n);
                key[n].store(&mut round_keys[0].0[first..], n * V::BLOCKS);
            }
            for (row, constant) in round_keys[1..].iter_mut().zip(ROUND_CONSTANTS) {
                for n in 0..DEPTH {
                    key[n] = next_round_key(key[n], constant);
                    key[n].store(&mut row.0[first..], n * V::BLOCKS);
                }
            }
        }
    }
}

/// All of AES but its last round, on `(input & keep) ⊕ tweak` for the streams from `first` on.
#[inline(always)]
unsafe fn early_rounds<V: Vector>(keys: &RoundKeys, first: usize, inputs: &Row, keep: V, tweak: V) -> [V; DEPTH] {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let mut state = [tweak; DEPTH];
        for n in 0..DEPTH {
            state[n] = load::<V>(inputs, first, n).and(keep).xor(tweak).xor(load::<V>(&keys[0], first, n));
        }
        for_early_rounds!(round, {
            for n in 0..DEPTH {
                state[n] = state[n].aes_round(load::<V>(&keys[round], first, n));
            }
        });
        state
    }
}

#[inline(always)]
pub(super) unsafe fn open<V: Vector>(keys: &RoundKeys, nodes: &Row, outputs: &Row, mode: Sums, opened: &mut Opened) {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let (seed_bits, all_bits) = (V::splat(&SEED_BITS), V::splat(&u128::MAX));
        for first in (0..WIDTH).step_by(DEPTH * V::BLOCKS) {
            let state = early_rounds(keys, first, nodes, seed_bits, V::splat(&MASK_KEY));
            for n in 0..DEPTH {
                let last_key = load::<V>(nodes, first, n).and(seed_bits).xor(load::<V>(&keys[10], first, n));
                state[n].aes_last_round(last_key).store(&mut opened.mask_keys.0[first..], n * V::BLOCKS);
            }
        }
        for first in (0..WIDTH).step_by(DEPTH * V::BLOCKS) {
            let state = early_rounds(keys, first, &opened.mask_keys, all_bits, V::splat(&INDICATOR));
            for n in 0..DEPTH {
                let pad =
                    state[n].aes_last_round(load::<V>(&opened.mask_keys, first, n).xor(load::<V>(&keys[10], first, n)));
                let mut indicator = pad.add_words(load::<V>(outputs, first, n).if_low_bit(load::<V>(nodes, first, n)));
                if mode == Sums::Add {
                    indicator = indicator.add_words(load::<V>(&opened.indicators, first, n));
                }
                indicator.store(&mut opened.indicators.0[first..], n * V::BLOCKS);
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn descend<V: Vector>(
    keys: &RoundKeys,
    parents: &Row,
    corrections: &Row,
    child: Child<'_>,
    children: &mut Row,
) {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        // Two calls, so that each is compiled for its own side.
        match child {
            Child::Left => descend_to::<V>(keys, parents, corrections, None, children),
            Child::Right { flips, bit } => descend_to::<V>(keys, parents, corrections, Some((flips, bit)), children),
        }
    }
}

#[inline(always)]
unsafe fn descend_to<V: Vector>(
    keys: &RoundKeys,
    parents: &Row,
    corrections: &Row,
    right: Option<(&Row, u32)>,
    children: &mut Row,
) {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let (seed_bits, low_bit) = (V::splat(&SEED_BITS), V::splat(&1));
        let side = V::splat(&u128::from(right.is_some()));
        for first in (0..WIDTH).step_by(DEPTH * V::BLOCKS) {
            let state = early_rounds(keys, first, parents, seed_bits, side);
            for n in 0..DEPTH {
                let parent = load::<V>(parents, first, n);
                let mut correction = load::<V>(corrections, first, n);
                if let Some((flips, bit)) = right {
                    correction = correction.xor(load::<V>(flips, first, n).shift_words_right(bit).and(low_bit));
                }
                let last_key = parent.and(seed_bits).xor(load::<V>(&keys[10], first, n));
                let last_key = last_key.xor(correction.if_low_bit(parent));
                state[n].aes_last_round(last_key).store(&mut children.0[first..], n * V::BLOCKS);
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn masks<V: Vector>(
    keys: &RoundKeys,
    secrets: &Row,
    streams: &[u8],
    tweaks: &[Pair],
    mode: Sums,
    sums: &mut [Pair],
) {
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        match V::BLOCKS {
            1 => masks_in_groups::<V::ForPairs, { DEPTH / 2 }>(keys, secrets, streams, tweaks, mode, sums),
            _ => masks_in_groups::<V::ForPairs, DEPTH>(keys, secrets, streams, tweaks, mode, sums),
        }
    }
}

/// `PAIRS` pairs fill [`DEPTH`] registers.
#[inline(always)]
unsafe fn masks_in_groups<V: Vector, const PAIRS: usize>(
    keys: &RoundKeys,
    secrets: &Row,
    streams: &[u8],
    tweaks: &[Pair],
    mode: Sums,
    sums: &mut [Pair],
) {
    let (streams, last_streams) = streams.as_chunks::<PAIRS>();
    let (tweaks, last_tweaks) = tweaks.as_chunks::<PAIRS>();
    let (sums, last_sums) = sums.as_chunks_mut::<PAIRS>();
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        for ((streams, tweaks), sums) in streams.iter().zip(tweaks).zip(sums) {
            if *streams == [streams[0]; PAIRS] {
                mask_group::<V, PAIRS, 1>(keys, secrets, [streams[0]], tweaks, mode, sums);
            } else {
                mask_group::<V, PAIRS, PAIRS>(keys, secrets, *streams, tweaks, mode, sums);
            }
        }
        for ((&stream, tweaks), sums) in last_streams.iter().zip(last_tweaks).zip(last_sums) {
            let (tweaks, sums) = (core::array::from_ref(tweaks), core::array::from_mut(sums));
            mask_group::<V, 1, 1>(keys, secrets, [stream], tweaks, mode, sums);
        }
    }
}

/// The pairs have a stream each, or all have the same one, whose keys are then loaded only once.
#[inline(always)]
unsafe fn mask_group<V: Vector, const PAIRS: usize, const STREAMS: usize>(
    keys: &RoundKeys,
    secrets: &Row,
    streams: [u8; STREAMS],
    tweaks: &[Pair; PAIRS],
    mode: Sums,
    sums: &mut [Pair; PAIRS],
) {
    let (pairs_per_stream, registers_per_pair) = (PAIRS / STREAMS, 2 / V::BLOCKS);
    // SAFETY: the caller guarantees `V`'s features.
    unsafe {
        let mut state = [[V::load(&tweaks[0].0, 0); 2]; PAIRS];
        for own in 0..STREAMS {
            let stream = usize::from(streams[own]) % WIDTH;
            let first_key = V::splat(&secrets.0[stream]).xor(V::splat(&keys[0].0[stream]));
            for pair in own * pairs_per_stream..(own + 1) * pairs_per_stream {
                for n in 0..registers_per_pair {
                    state[pair][n] = V::load(&tweaks[pair].0, n).xor(first_key);
                }
            }
        }
        for_early_rounds!(round, {
            for own in 0..STREAMS {
                let key = V::splat(&keys[round].0[usize::from(streams[own]) % WIDTH]);
                for pair in own * pairs_per_stream..(own + 1) * pairs_per_stream {
                    for n in 0..registers_per_pair {
                        state[pair][n] = state[pair][n].aes_round(key);
                    }
                }
            }
        });
        for own in 0..STREAMS {
            let stream = usize::from(streams[own]) % WIDTH;
            let last_key = V::splat(&secrets.0[stream]).xor(V::splat(&keys[10].0[stream]));
            for pair in own * pairs_per_stream..(own + 1) * pairs_per_stream {
                for n in 0..registers_per_pair {
                    let mut mask = state[pair][n].aes_last_round(last_key);
                    if mode == Sums::Add {
                        mask = mask.add_words(V::load(&sums[pair].0, n));
                    }
                    mask.store(&mut sums[pair].0, n);
                }
            }
        }
    }
}

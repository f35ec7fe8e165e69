//! Every kernel that the CPU can run, against the hash one block at a time.

extern crate std;

use alloc::vec::Vec;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::AesHash;

fn random_row(rng: &mut ChaCha8Rng) -> Row {
    Row(core::array::from_fn(|_| rng.random()))
}

fn on_every_backend(check: impl Fn(&TileHash, &[AesHash], &mut ChaCha8Rng)) {
    for backend in Backend::available() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut tile = TileHash::new(backend);
        for _ in 0..3 {
            let keys = random_row(&mut rng);
            tile.set_keys(&keys);
            check(&tile, &keys.0.map(AesHash::new), &mut rng);
        }
    }
}

#[test]
fn open_matches() {
    on_every_backend(|tile, hashes, rng| {
        let [nodes, outputs, mask_keys, indicators] = core::array::from_fn(|_| random_row(rng));
        let mut opened = Opened { mask_keys, indicators };
        for (mode, times) in [(Sums::Start, 1), (Sums::Add, 2)] {
            tile.open(&nodes, &outputs, mode, &mut opened);
            for (stream, hash) in hashes.iter().enumerate() {
                let mask_key = hash.hash(nodes.0[stream] & !1, 2);
                let indicator = hash.hash(mask_key, 1 << 96).wrapping_add((nodes.0[stream] & 1) * outputs.0[stream]);
                assert_eq!(opened.mask_keys.0[stream], mask_key, "{tile:?}");
                assert_eq!(opened.indicators.0[stream] as u64, (indicator as u64).wrapping_mul(times), "{tile:?}");
            }
        }
    });
}

#[test]
fn descend_matches() {
    on_every_backend(|tile, hashes, rng| {
        let [parents, corrections, flips] = core::array::from_fn(|_| random_row(rng));
        for right in [None, Some(0), Some(31), Some(32), Some(63)] {
            let child = right.map_or(Child::Left, |bit| Child::Right { flips: &flips, bit });
            let mut out = Row::ZERO;
            tile.descend(&parents, &corrections, child, &mut out);
            for (stream, hash) in hashes.iter().enumerate() {
                let parent = parents.0[stream];
                let flip = right.map_or(0, |bit| flips.0[stream] >> bit & 1);
                let correction = (parent & 1) * (corrections.0[stream] ^ flip);
                let expected = hash.hash(parent & !1, right.is_some().into()) ^ correction;
                assert_eq!(out.0[stream], expected, "{tile:?}");
            }
        }
    });
}

#[test]
fn masks_match_at_every_length_and_mix_of_streams() {
    on_every_backend(|tile, hashes, rng| {
        for (len, stretch) in (0..=35).flat_map(|len| [(len, 1), (len, 5), (len, 100)]) {
            let secrets = random_row(rng);
            let streams: Vec<u8> = (0..len).map(|n| ((n / stretch * 7 + len) % WIDTH) as u8).collect();
            let tweaks: Vec<Pair> = (0..len).map(|_| Pair(rng.random())).collect();
            let mut sums: Vec<Pair> = (0..len).map(|_| Pair(rng.random())).collect();
            for (mode, times) in [(Sums::Start, 1), (Sums::Add, 2)] {
                tile.masks(&secrets, &streams, &tweaks, mode, &mut sums);
                for (n, side) in (0..len).flat_map(|n| [(n, 0), (n, 1)]) {
                    let stream = usize::from(streams[n]);
                    let mask = hashes[stream].hash(secrets.0[stream], tweaks[n].0[side]) as u64;
                    assert_eq!(sums[n].0[side] as u64, mask.wrapping_mul(times), "{tile:?}");
                }
            }
        }
    });
}

#[test]
fn the_cpus_own_instructions_are_chosen_once_and_for_all() {
    let (available, fastest) = (Backend::available(), Backend::fastest());
    std::println!("{} is the widest kernel, and {fastest} the fastest", available[available.len() - 1]);
    assert!(available[available.len().saturating_sub(2)..].contains(&fastest));
    assert_eq!(fastest == Backend::PORTABLE, available.len() == 1);
    assert_eq!(Backend::fastest(), fastest);
}

//! Every kernel against `num-bigint`, and the walk against one that takes a step at a time.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::ControlFlow;

use num_bigint::BigUint;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Modulus;
use crate::tile::Backend;

fn number(words: &[u64]) -> BigUint {
    BigUint::from_bytes_le(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>())
}

fn words(number: &BigUint, len: usize) -> Vec<u64> {
    number.iter_u64_digits().chain(core::iter::repeat(0)).take(len).collect()
}

fn moduli(rng: &mut ChaCha8Rng) -> Vec<(Modulus, BigUint)> {
    let below_power = |len: usize, gap: u64| words(&((BigUint::from(1u8) << (64 * len)) - gap), len);
    let mut all = vec![below_power(24, 11_510_609), below_power(24, u32::MAX.into()), below_power(48, 1)];
    for (len, top_bits) in [(24, 64), (48, 64), (96, 63), (96, 1)] {
        let mut random: Vec<u64> = (0..len).map(|_| rng.next_u64() | 1).collect();
        random[len - 1] = (random[len - 1] | 1 << 63) >> (64 - top_bits);
        all.push(random);
    }
    let on = |backend| all.iter().map(move |words| (Modulus::new(backend, words).unwrap(), number(words)));
    [Backend::PORTABLE, Backend::fastest()].into_iter().flat_map(on).collect()
}

fn residues(modulus: &BigUint, rng: &mut ChaCha8Rng) -> Vec<BigUint> {
    let random = (0..3).map(|_| number(&[(); 100].map(|()| rng.next_u64())) % modulus);
    random.chain([1u8.into(), modulus - 1u8, modulus >> 1u8, BigUint::from(u128::MAX) << 448u32]).collect()
}

#[test]
fn products_and_squares_are_those_of_the_integers() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for (modulus, plain) in moduli(rng) {
        let len = modulus.words().len();
        let mut values = residues(&plain, rng);
        values.push(0u8.into());
        let inner = |value: &BigUint| {
            let mut inner = words(value, len);
            modulus.enter(&mut inner);
            inner
        };
        for left in &values {
            // Both as given, so that the extremes reach the kernel, and in the inner form.
            let (mut square, mut product) = (words(left, len), words(left, len));
            modulus.square(&mut square);
            modulus.multiply(&mut product, &words(left, len));
            assert!(square == product && modulus.holds(&square));
            for right in &values {
                let mut product = inner(left);
                modulus.multiply(&mut product, &inner(right));
                modulus.leave(&mut product);
                assert_eq!(number(&product), left * right % &plain);
            }
        }
    }
}

fn slow_bits(start: &BigUint, modulus: &BigUint, doubles: bool, count: usize) -> Vec<bool> {
    let mut residue = start.clone();
    let step = |_| {
        if doubles {
            residue <<= 1u8;
        }
        let bit = if doubles { residue >= *modulus } else { residue.bit(0) };
        match (doubles, bit) {
            (true, true) => residue -= modulus,
            (false, true) => residue += modulus,
            _ => {}
        }
        if !doubles {
            residue >>= 1u8;
        }
        bit
    };
    (0..count).map(step).collect()
}

fn assert_walks_alike(modulus: &Modulus, plain: &BigUint, start: &BigUint, runs: &[u32], steps: usize) -> usize {
    let bits = slow_bits(start, plain, modulus.walk_doubles(), steps);
    let mut checked = 0;
    for &zeros in runs {
        let is_point = |&step: &usize| bits[step] && !bits[step + 1..][..zeros as usize].contains(&true);
        let expected: Vec<u64> = (0..steps - 48).filter(is_point).map(|step| step as u64).collect();
        let Some(&last) = expected.last() else { continue };
        let mut found = Vec::new();
        modulus.walk(&words(start, modulus.words().len()), zeros, |step| {
            found.push(step);
            if step >= last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        assert_eq!(found, expected, "{zeros} zeros");
        checked += found.len();
    }
    checked
}

#[test]
fn the_walk_visits_every_point_in_order() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for (modulus, plain) in moduli(rng) {
        for start in residues(&plain, rng) {
            assert!(assert_walks_alike(&modulus, &plain, &start, &[1, 2, 7, 11, 14, 15, 24], 13_000) > 0);
        }
    }
}

#[test]
fn the_sieve_misses_no_run_at_any_alignment_or_edge() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    for (modulus, plain) in moduli(rng).into_iter().filter(|(modulus, _)| modulus.words().len() == 24) {
        let (doubles, half) = (modulus.walk_doubles(), (&plain + 1u8) >> 1u8);
        let back = if doubles { half } else { 2u8.into() };
        for (zeros, steps) in
            [8, 14, 15, 16, 17, 23, 48].into_iter().cycle().zip((0..70).chain(2990..3080).chain(6030..6160))
        {
            // A residue whose bits begin with a 1, exactly so many zeros, and a 1.
            let pattern = BigUint::from(1u64 << (zeros + 1) | 1);
            let noise = number(&[(); 22].map(|()| rng.next_u64()));
            let planted = match doubles {
                true => (pattern << (1534 - zeros)) + noise,
                false => {
                    let window = BigUint::from(1u8) << (zeros + 2);
                    (noise << (zeros + 2)) + (&window - pattern * &plain % &window)
                }
            };
            let start = planted * back.modpow(&BigUint::from(steps), &plain) % &plain;
            assert!(assert_walks_alike(&modulus, &plain, &start, &[zeros], steps + 100) > 0);
        }
    }
}

#[test]
fn other_sizes_and_even_numbers_are_no_modulus() {
    for words in [vec![], vec![1; 32], vec![2; 24], [vec![1; 47], vec![0]].concat()] {
        assert!(Modulus::new(Backend::PORTABLE, &words).is_none());
    }
}

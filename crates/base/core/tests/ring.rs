//! Every kernel's products against schoolbook multiplication.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::ring::{Modulus, Ring};
use veilsum_core::tile::Backend;

const PRIMES: [u64; 2] = [(1 << 62) - (2 << 15) + 1, 12_289];

fn schoolbook(q: u64, one: &[u64], other: &[u64]) -> Vec<u64> {
    let (q, degree, mut product) = (u128::from(q), one.len(), vec![0; one.len()]);
    for (i, j) in (0..degree).flat_map(|i| (0..degree).map(move |j| (i, j))) {
        let term = u128::from(one[i]) * u128::from(other[j]) % q;
        product[(i + j) % degree] += if i + j < degree { term } else { q - term };
    }
    product.into_iter().map(|sum| (sum % q) as u64).collect()
}

#[test]
fn products_equal_the_schoolbooks() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for (q, degree) in PRIMES.into_iter().flat_map(|q| [8, 16, 64, 2048].map(|degree| (q, degree))) {
        let random: Vec<u64> = (0..degree).map(|_| rng.random_range(0..q)).collect();
        let extreme: Vec<u64> = (0..degree).map(|_| [0, 1, q - 1, q - 1][rng.random_range(0..4)]).collect();
        let products = |backend| {
            let ring = Ring::new(backend, Modulus::new(q), degree);
            // The polynomial 1 has ones for its transform.
            let ones = vec![1; degree];
            [(&ones, &ones), (&random, &ones), (&extreme, &ones), (&random, &extreme)].map(|(one, other)| {
                let mut words = one.clone();
                ring.multiply(&mut words, &ring.multiplier(other));
                words
            })
        };
        let [unit, one, other, product] = products(Backend::PORTABLE);
        assert!(unit[0] == 1 && unit[1..].iter().all(|&word| word == 0) && one != random);
        assert_eq!(product, schoolbook(q, &one, &other), "{q} {degree}");
        assert!(Backend::available().into_iter().all(|backend| products(backend) == products(Backend::PORTABLE)));
    }
}

#[test]
fn arithmetic_is_right_at_the_edges() {
    for q in PRIMES {
        let (modulus, edges, wide) = (Modulus::new(q), [0, 1, 2, q / 2, q - 2, q - 1], u128::from);
        for (x, y) in edges.into_iter().flat_map(|x| edges.map(|y| (x, y))) {
            assert_eq!([modulus.add(x, y), modulus.subtract(x, y)], [(x + y) % q, (x + q - y) % q]);
            assert_eq!(wide(modulus.multiply(x, y)), wide(x) * wide(y) % wide(q));
            assert_eq!(wide(modulus.scale(!x, modulus.factor(!y))), wide(!x) * wide(!y) % wide(q));
            assert_eq!(modulus.multiply(x, modulus.invert(x)), x.min(1));
        }
    }
}

#[test]
fn a_message_with_a_word_past_the_modulus_adds_nothing() {
    let q = PRIMES[0];
    for backend in Backend::available() {
        let (ring, mut sums) = (Ring::new(backend, Modulus::new(q), 8), vec![q - 1; 37]);
        assert!(ring.add_encoded(&mut sums, &[(q - 1).to_le_bytes(); 37]));
        for (position, word) in [(0, q), (20, 1 << 63), (36, u64::MAX)] {
            let mut words = [5u64.to_le_bytes(); 37];
            words[position] = u64::to_le_bytes(word);
            assert!(!ring.add_encoded(&mut sums, &words));
        }
        assert_eq!(sums, [q - 2; 37]);
    }
}

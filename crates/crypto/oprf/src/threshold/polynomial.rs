//! Z_q\[X\] / (X^N + 1), as residues modulo the four primes of q. No branch or address depends on a secret coefficient.

use std::iter::successors;
use std::sync::LazyLock;

use rand_core::Rng;
use veilsum_core::Secret;
use veilsum_core::codec::{DecodeError, Reader, Writer, require};
use veilsum_core::ring::{Factor, Modulus, Multiplier, Ring};
use veilsum_core::tile::Backend;

/// N.
pub(super) const DEGREE: usize = 8192;

/// Noise and secrets are the difference of two counts of so many coins, so their variance is 20.5.
pub(super) const ETA: i32 = 41;

const PRIME_BITS: u32 = 51;

/// The largest primes of that size that are 1 modulo 2N.
const PRIMES: [Modulus; 4] = [prime(8), prime(13), prime(17), prime(43)];

/// Smudging is uniform within plus or minus two to this power, which is q / 64.
const SMUDGING_BITS: u64 = 198;

const fn prime(steps: u64) -> Modulus {
    Modulus::new((1 << PRIME_BITS) - steps * 2 * DEGREE as u64 + 1)
}

/// The ring modulo one prime.
struct Limb {
    ring: Ring,
    /// The powers of a primitive 2N-th root of unity, in bit-reversed order.
    roots: Vec<Factor>,
}

static LIMBS: LazyLock<[Limb; 4]> = LazyLock::new(|| PRIMES.map(Limb::new));

impl Limb {
    fn new(modulus: Modulus) -> Limb {
        // `Ring` has only the inverse transform. That of (1, 0, 0, …) is the powers of its root's inverse, over N.
        let (ring, mut unit) = (Ring::new(Backend::fastest(), modulus, DEGREE), vec![0; DEGREE]);
        unit[0] = 1;
        ring.multiply(&mut unit, &ring.multiplier(&vec![1; DEGREE]));
        let root = modulus.multiply(unit[0], modulus.invert(unit[1]));
        let powers: Vec<u64> = successors(Some(1), |&power| Some(modulus.multiply(power, root))).take(DEGREE).collect();
        let reversed = |index: usize| index.reverse_bits() >> (usize::BITS - DEGREE.ilog2());
        Limb { ring, roots: (0..DEGREE).map(|index| modulus.factor(powers[reversed(index)])).collect() }
    }

    /// Cooley and Tukey's transform, in place.
    fn transform(&self, words: &mut [u64]) {
        let modulus = self.ring.modulus();
        for half in (0..DEGREE.ilog2()).rev().map(|layer| 1 << layer) {
            for (block, &root) in words.chunks_exact_mut(2 * half).zip(&self.roots[DEGREE / (2 * half)..]) {
                let (low, high) = block.split_at_mut(half);
                for (low, high) in low.iter_mut().zip(high) {
                    let product = modulus.scale(*high, root);
                    (*low, *high) = (modulus.add(*low, product), modulus.subtract(*low, product));
                }
            }
        }
    }
}

/// A polynomial with small integers for coefficients.
pub(super) type Short = Secret<Vec<i32>>;

/// Centred binomial coefficients.
pub(super) fn noise(rng: &mut impl Rng) -> Short {
    let mut coins = || (rng.next_u64() >> (64 - ETA)).count_ones() as i32;
    Secret::new((0..DEGREE).map(|_| coins() - coins()).collect())
}

/// Where coefficient `place` of X^`power` times a polynomial comes from, and whether it changes sign.
pub(super) fn before_rotation(place: usize, power: usize) -> (usize, bool) {
    let from = (place + 2 * DEGREE - power) % (2 * DEGREE);
    (from % DEGREE, from >= DEGREE)
}

/// A polynomial's coefficients, or only its lowest ones, modulo each prime.
pub(super) struct Polynomial([Secret<Vec<u64>>; 4]);

/// A polynomial that is ready for many products.
pub(super) struct Transformed([Multiplier; 4]);

impl Polynomial {
    fn from_fn(len: usize, mut residue: impl FnMut(usize, Modulus, usize) -> u64) -> Polynomial {
        Polynomial(std::array::from_fn(|limb| {
            Secret::new((0..len).map(|place| residue(limb, PRIMES[limb], place)).collect())
        }))
    }

    fn at(&self, limb: usize, place: usize) -> u64 {
        self.0[limb].expose()[place]
    }

    /// From a public generator, as the time depends on its output.
    pub(super) fn uniform(rng: &mut impl Rng) -> Polynomial {
        Polynomial::from_fn(DEGREE, |_, prime, _| {
            loop {
                let word = rng.next_u64() >> (64 - PRIME_BITS);
                if word < prime.get() {
                    return word;
                }
            }
        })
    }

    pub(super) fn lift(short: &[i32]) -> Polynomial {
        Polynomial::from_fn(short.len(), |_, prime, place| {
            prime.subtract((short[place] as u32 ^ 1 << 31).into(), 1 << 31)
        })
    }

    /// ⌊q/2⌋ times each bit, from the first byte's lowest. Modulo a prime of q, ⌊q/2⌋ is −1/2.
    pub(super) fn embed(message: &[u8]) -> Polynomial {
        Polynomial::from_fn(8 * message.len(), |_, prime, place| {
            prime.multiply((message[place / 8] >> (place % 8) & 1).into(), prime.get() / 2)
        })
    }

    pub(super) fn smudging(len: usize, rng: &mut impl Rng) -> Polynomial {
        let mut draw = || [rng.next_u64() >> (255 - SMUDGING_BITS), rng.next_u64(), rng.next_u64(), rng.next_u64()];
        let numbers: Secret<Vec<[u64; 4]>> = Secret::new((0..len).map(|_| draw()).collect());
        let constants =
            PRIMES.map(|prime| (prime.factor(1), prime.factor(prime.power(2, 64)), prime.power(2, SMUDGING_BITS)));
        Polynomial::from_fn(len, |limb, prime, place| {
            let (one, radix, centre) = constants[limb];
            let horner = |high: u64, &word: &u64| prime.add(prime.scale(high, radix), prime.scale(word, one));
            prime.subtract(numbers.expose()[place].iter().fold(0, horner), centre)
        })
    }

    pub(super) fn len(&self) -> usize {
        self.0[0].expose().len()
    }

    /// As long as the shorter of the two.
    pub(super) fn plus(&self, other: &Polynomial) -> Polynomial {
        Polynomial::from_fn(self.len().min(other.len()), |limb, prime, place| {
            prime.add(self.at(limb, place), other.at(limb, place))
        })
    }

    /// As long as the shorter of the two.
    pub(super) fn minus(&self, other: &Polynomial) -> Polynomial {
        Polynomial::from_fn(self.len().min(other.len()), |limb, prime, place| {
            prime.subtract(self.at(limb, place), other.at(limb, place))
        })
    }

    pub(super) fn doubled(&self) -> Polynomial {
        self.plus(self)
    }

    /// A whole polynomial times X^`power`, for a public power below 2N.
    pub(super) fn rotated(&self, power: usize) -> Polynomial {
        Polynomial::from_fn(DEGREE, |limb, prime, place| match before_rotation(place, power) {
            (from, false) => self.at(limb, from),
            (from, true) => prime.subtract(0, self.at(limb, from)),
        })
    }

    fn transform(&self, limb: usize) -> Secret<Vec<u64>> {
        let mut words = Secret::new(self.0[limb].expose().clone());
        LIMBS[limb].transform(words.expose_mut());
        words
    }

    /// For a whole polynomial.
    pub(super) fn transformed(&self) -> Transformed {
        Transformed(std::array::from_fn(|limb| LIMBS[limb].ring.multiplier(self.transform(limb).expose())))
    }

    /// For a whole polynomial.
    pub(super) fn times(&self, other: &Transformed) -> Polynomial {
        Polynomial(std::array::from_fn(|limb| {
            let mut words = self.transform(limb);
            LIMBS[limb].ring.multiply(words.expose_mut(), &other.0[limb]);
            words
        }))
    }

    /// Each coefficient in 256ths of q, to the nearest. By the Chinese remainder theorem, x/q is the sum of
    /// (x · (q/p)^−1 mod p) / p over the primes, modulo 1.
    pub(super) fn top_bytes(&self) -> Vec<u8> {
        let constants = PRIMES.map(|prime| {
            let others = PRIMES.into_iter().filter(|&other| other != prime);
            let cofactor = others.fold(1, |product, other| prime.multiply(product, other.get() % prime.get()));
            (prime.factor(prime.invert(cofactor)), (1u128 << (64 + PRIME_BITS)) / u128::from(prime.get()))
        });
        let fraction = |limb: usize, place: usize| {
            let (inverse, reciprocal) = constants[limb];
            ((u128::from(PRIMES[limb].scale(self.at(limb, place), inverse)) * reciprocal) >> PRIME_BITS) as u64
        };
        let top_byte =
            |place| (0..PRIMES.len()).map(|limb| fraction(limb, place)).fold(1 << 55, u64::wrapping_add) >> 56;
        (0..self.len()).map(|place| top_byte(place) as u8).collect()
    }

    pub(super) fn write(&self, writer: &mut Writer) {
        for residues in &self.0 {
            writer.put_all(residues.expose());
        }
    }

    /// For a public polynomial.
    pub(super) fn read(reader: &mut Reader<'_>, len: usize) -> Result<Polynomial, DecodeError> {
        let residues: Vec<u64> = reader.get_all(PRIMES.len() * len)?;
        require(residues.iter().enumerate().all(|(index, &word)| word < PRIMES[index / len].get()), "residue")?;
        Ok(Polynomial::from_fn(len, |limb, _, place| residues[limb * len + place]))
    }

    /// For a public polynomial.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        Writer::collect(|writer| self.write(writer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream;

    #[test]
    fn a_product_is_the_sum_of_its_rotations() {
        let (uniform, mut sparse) = (Polynomial::uniform(&mut stream(&Secret::new([1; 32]), 0)), vec![0; DEGREE]);
        (sparse[0], sparse[77], sparse[DEGREE - 1]) = (2, -1, 1);
        let plain = uniform.doubled().plus(&uniform.rotated(DEGREE + 77)).plus(&uniform.rotated(DEGREE - 1));
        assert!(Polynomial::lift(&sparse).times(&uniform.transformed()).to_bytes() == plain.to_bytes());
    }

    #[test]
    fn smudging_fills_a_32nd_of_the_modulus_and_a_set_bit_is_half_of_it() {
        let bytes = Polynomial::smudging(DEGREE, &mut stream(&Secret::new([2; 32]), 0)).top_bytes();
        assert!(
            bytes.into_iter().map(|byte| byte as i8).collect::<std::collections::BTreeSet<_>>().into_iter().eq(-4..=4)
        );
        assert_eq!(Polynomial::embed(&[0b101]).top_bytes(), [128, 0, 128, 0, 0, 0, 0, 0]);
    }

    #[test]
    fn the_limits_keep_the_stated_statistical_distances() {
        use crate::threshold::{KeyShare, Sum, proof::MASK_BITS};

        let draws = noise(&mut stream(&Secret::new([3; 32]), 0));
        let (degree, variance) = (DEGREE as f64, f64::from(ETA) / 2.0);
        assert!(
            (f64::from(draws.expose().iter().map(|draw| draw * draw).sum::<i32>()) / degree - variance).abs() < 1.0
        );
        // Ten servers with a threshold of six have the most pieces of s, which is 252.
        let honest = (4.0 * degree * variance * variance * 253.0 + variance).sqrt() + 1.0;
        let norms = degree * (variance.sqrt() + (252.0 * variance).sqrt());
        let proven = norms * 2.0 * degree * 2f64.powi(MASK_BITS as i32);
        let coefficients = 10.0 * f64::from(KeyShare::MAX_DECRYPTIONS) * degree * f64::from(Sum::MAX_TERMS);
        let [honest, proven] = [honest, proven].map(|noise| (noise * coefficients).log2() - (SMUDGING_BITS + 1) as f64);
        assert!(honest < -128.0 && proven < -87.0, "{honest} {proven}");
    }
}

//! SLAP, sections 4 and 6: a party sends a·s + t·e + m, or a·s + e + Δ·m, where a = H(label) and s is its key.
//!
//! Each message is a ring-LWE sample, and so looks uniform. The aggregator has the sum of the keys, so from the
//! sum of the messages it gets the sums of m and of e. The errors are wide enough that their sum gives no key away.
//!
//! A coefficient holds k values as m = Σ v_j·t/t_j, where t = Π t_j. It is never reduced modulo t: the carries would
//! end up beside the errors, and tell more than the totals do. Only as many coefficients are sent as have values.

mod parameters;
mod wide;

use alloc::vec;
use alloc::vec::Vec;

use parameters::ETA;
pub(crate) use parameters::FIELD;
pub use parameters::Parameters;
use veilsum_core::codec::DecodeError;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::ring::{Factor, Modulus, Multiplier, Ring};
use veilsum_core::taint::public;
use veilsum_core::tile::Backend;
use veilsum_core::{Keystream, Secret};

use crate::party::Round;
use crate::{Error, Terms, Variant, aes_key, hash};

/// Added to each value, so that a negative one takes no branch.
const BIAS: u64 = 1 << 63;

/// A message, a key or a sum has all its words for the first prime, then all for the second, and so on.
#[derive(Debug)]
pub(crate) struct Lattice {
    parameters: Parameters,
    variant: Variant,
    backend: Backend,
    length: usize,
    /// What fills the last coefficient's spare slots.
    padding: u64,
    residues: Vec<Residue>,
}

/// What belongs to one prime.
#[derive(Debug)]
struct Residue {
    ring: Ring,
    /// What each slot's value is multiplied by.
    weights: Vec<u64>,
    /// What an error is multiplied by.
    error_weight: u64,
    /// The inverses of the earlier primes.
    inverses: Vec<Factor>,
}

impl Lattice {
    pub(crate) fn new(terms: &Terms, span: u64, backend: Backend) -> Result<Lattice, Error> {
        let parameters = Parameters::choose(terms, span)?;
        let residue = |(nth, &prime): (usize, &Modulus)| {
            let times = |product: u64, factor: u64| prime.scale(product, prime.factor(factor));
            let product_without =
                |left_out: u64| parameters.slots.iter().copied().filter(|&slot| slot != left_out).fold(1, times);
            let (delta, error_weight) = match terms.variant {
                Variant::NoiseScaled => (1, product_without(0)),
                Variant::MessageScaled => (parameters.error_span(), 1),
            };
            Residue {
                ring: Ring::new(backend, prime, parameters.degree),
                weights: parameters.slots.iter().map(|&slot| times(product_without(slot), delta)).collect(),
                error_weight,
                inverses: parameters.primes[..nth]
                    .iter()
                    .map(|earlier| prime.factor(prime.invert(earlier.get() % prime.get())))
                    .collect(),
            }
        };
        let residues = parameters.primes.iter().enumerate().map(residue).collect();
        Ok(Lattice {
            parameters,
            variant: terms.variant,
            backend,
            length: terms.length,
            padding: *terms.range.start() as u64,
            residues,
        })
    }

    pub(crate) fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn coefficients(&self) -> usize {
        self.length.div_ceil(self.parameters.batch())
    }

    pub(crate) fn words(&self) -> usize {
        self.coefficients() * self.residues.len()
    }

    pub(crate) fn key_words(&self) -> usize {
        self.parameters.degree * self.residues.len()
    }

    /// The transform of a uniform key.
    pub(crate) fn key(&self, seed: &SymmetricKey) -> Secret<Vec<u64>> {
        let mut key = Secret::new(vec![0; self.key_words()]);
        self.add_key(seed, key.expose_mut());
        key
    }

    pub(crate) fn add_key(&self, seed: &SymmetricKey, sum: &mut [u64]) {
        self.add_uniform(aes_key(prf(seed, "veilsum/psa/v1/lattice-key", &[]).expose()), false, sum);
    }

    /// Adds the uniform polynomial that an AES key gives, or subtracts it.
    pub(crate) fn add_uniform(&self, aes_key: u128, subtracts: bool, sum: &mut [u64]) {
        let (stream, mut uniform) =
            (Keystream::new(self.backend, aes_key), Secret::new(vec![0; self.parameters.degree]));
        for (nth, (&prime, sum)) in
            self.parameters.primes.iter().zip(sum.chunks_mut(self.parameters.degree)).enumerate()
        {
            fill_uniform(&stream, [0, nth], prime, uniform.expose_mut());
            for (sum, &word) in sum.iter_mut().zip(uniform.expose()) {
                *sum = if subtracts { prime.subtract(*sum, word) } else { prime.add(*sum, word) };
            }
        }
    }

    pub(crate) fn multipliers(&self, key: &[u64]) -> Vec<Multiplier> {
        self.residues
            .iter()
            .zip(key.chunks(self.parameters.degree))
            .map(|(residue, key)| residue.ring.multiplier(key))
            .collect()
    }

    /// Adds a message or a key, whole or not at all.
    pub(crate) fn add(&self, sums: &mut [u64], words: &[[u8; 8]]) -> Result<(), DecodeError> {
        let each = sums.len() / self.residues.len();
        let mut parts = self.residues.iter().zip(sums.chunks_mut(each).zip(words.chunks(each)));
        let Some(failed) = parts.position(|(residue, (sums, words))| !residue.ring.add_encoded(sums, words)) else {
            return Ok(());
        };
        for (nth, (sum, word)) in sums.iter_mut().zip(words).enumerate().take(failed * each) {
            *sum = self.parameters.primes[nth / each].subtract(*sum, u64::from_le_bytes(*word));
        }
        Err(DecodeError::Invalid("coefficient"))
    }

    /// a·s, with another a for each block of N coefficients.
    fn mask(&self, key: &[Multiplier], round: &Round) -> Vec<u64> {
        let stream = Keystream::new(self.backend, aes_key(&hash("veilsum/psa/v1/public-element", &[round])));
        let (mut mask, mut block) = (vec![0; self.words()], Secret::new(vec![0; self.parameters.degree]));
        for (nth, (residue, mask)) in self.residues.iter().zip(mask.chunks_mut(self.coefficients())).enumerate() {
            for (number, mask) in mask.chunks_mut(self.parameters.degree).enumerate() {
                fill_uniform(&stream, [number, nth], residue.ring.modulus(), block.expose_mut());
                residue.ring.multiply(block.expose_mut(), &key[nth]);
                mask.copy_from_slice(&block.expose()[..mask.len()]);
            }
        }
        mask
    }

    /// `values` are signed. Each error is sent as e + η, which is the number of heads in 2η coins.
    pub(crate) fn encrypt(&self, key: &[Multiplier], round: &Round, values: &[u64], fresh: &SymmetricKey) -> Vec<u64> {
        let (mut words, mut coins) = (self.mask(key, round), Secret::new(vec![0; 2 * self.coefficients()]));
        Keystream::new(self.backend, aes_key(fresh.expose())).add_words(0, false, coins.expose_mut());
        let batch = self.parameters.batch();
        for (residue, words) in self.residues.iter().zip(words.chunks_mut(self.coefficients())) {
            let prime = residue.ring.modulus();
            let error_weight = prime.factor(residue.error_weight);
            for (word, [low, high]) in words.iter_mut().zip(coins.expose().as_chunks().0) {
                let heads = low.count_ones() + (high >> (128 - 2 * ETA)).count_ones();
                *word = prime.add(*word, prime.scale(heads.into(), error_weight));
            }
            for (slot, weight) in residue.weights.iter().map(|&weight| prime.factor(weight)).enumerate() {
                for (word, at) in words.iter_mut().zip((slot..).step_by(batch)) {
                    *word = prime.add(*word, prime.scale(values.get(at).unwrap_or(&self.padding) ^ BIAS, weight));
                }
            }
        }
        words
    }

    /// The totals of `senders` parties, none of which is below `lowest`.
    pub(crate) fn decrypt(
        &self,
        key: &[u64],
        round: &Round,
        sums: &[u64],
        senders: u32,
        lowest: i64,
    ) -> Result<Vec<i64>, Error> {
        let (Parameters { primes, slots, error_bound, .. }, count) = (&self.parameters, self.coefficients());
        // Shifted so that each total counts from `lowest`, and each sum of errors from −E, neither is negative.
        let mut shifted = self.mask(&self.multipliers(key), round);
        for (residue, (words, sums)) in self.residues.iter().zip(shifted.chunks_mut(count).zip(sums.chunks(count))) {
            let prime = residue.ring.modulus();
            let times = |weight: u64, by: i128| prime.multiply(weight, by.rem_euclid(prime.get().into()) as u64);
            let of_errors = times(residue.error_weight, i128::from(*error_bound) - i128::from(senders * ETA));
            let of_value = |&weight: &u64| times(weight, -i128::from(lowest) - i128::from(senders) * i128::from(BIAS));
            let shift = residue.weights.iter().map(of_value).fold(of_errors, |sum, term| prime.add(sum, term));
            for (word, &sum) in words.iter_mut().zip(sums) {
                *word = prime.add(prime.subtract(sum, *word), shift);
            }
        }

        let bound = wide::product(self.parameters.bound_factors(), primes.len());
        let unweight = |&slot: &u64| {
            let weight = slots
                .iter()
                .filter(|&&other| other != slot)
                .fold(1, |product, &other| wide::multiply_mod(product, other, slot));
            wide::inverse(weight, slot).expect("the slots are coprime")
        };
        let unweights: Vec<u64> = slots.iter().map(unweight).collect();
        let (mut totals, mut digits, mut limbs) =
            (Vec::with_capacity(count * slots.len()), bound.clone(), bound.clone());
        for coefficient in 0..count {
            self.lift(|nth| shifted[nth * count + coefficient], &mut digits, &mut limbs);
            if !limbs.iter().rev().lt(bound.iter().rev()) {
                return Err(Error::Garbled);
            }
            if self.variant == Variant::MessageScaled {
                wide::divide(&mut limbs, self.parameters.error_span());
            }
            for (&slot, &unweight) in slots.iter().zip(&unweights) {
                for (copy, limb) in digits.iter_mut().zip(&limbs) {
                    *copy = *limb;
                }
                let residue = wide::divide(&mut digits, slot);
                totals.push(lowest.wrapping_add_unsigned(if unweight == 1 {
                    residue
                } else {
                    wide::multiply_mod(residue, unweight, slot)
                }));
            }
        }
        totals.truncate(self.length);
        Ok(totals)
    }

    /// Garner's algorithm: from a number's residues to its digits in the mixed radix of the primes, and then to words.
    #[inline]
    fn lift(&self, residue_of: impl Fn(usize) -> u64, digits: &mut [u64], limbs: &mut [u64]) {
        for (nth, Residue { ring, inverses, .. }) in self.residues.iter().enumerate() {
            let prime = ring.modulus();
            let peel = |rest: u64, (&digit, &inverse): (&u64, &Factor)| {
                prime.subtract(prime.scale(rest, inverse), prime.scale(digit, inverse))
            };
            (digits[nth], limbs[nth]) = (digits.iter().zip(inverses).fold(residue_of(nth), peel), 0);
        }
        for (prime, &digit) in self.parameters.primes.iter().zip(&*digits).rev() {
            wide::multiply_add(limbs, prime.get(), digit);
        }
    }
}

/// Words that are exactly uniform below the prime. A draw is repeated less than once in a million.
fn fill_uniform(stream: &Keystream, [block, nth_prime]: [usize; 2], prime: Modulus, words: &mut [u64]) {
    for attempt in 0..u128::from(u16::MAX) {
        words.fill(0);
        stream.add_words((block as u128) << 96 | (nth_prime as u128) << 80 | attempt << 64, false, words);
        let mut all_below = u64::MAX;
        for word in &mut *words {
            *word >>= prime.get().leading_zeros();
            all_below &= word.wrapping_sub(prime.get());
        }
        if public(all_below >> 63 == 1) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scheme;

    /// With the paper's errors of at most 1, or its small keys, the sums that the aggregator sees give keys away.
    #[test]
    fn errors_have_a_variance_of_20_5_and_keys_are_uniform() {
        let lattice_for = |variant| {
            Lattice::new(
                &Terms { variant, batch: Some(1), ..Terms::new("", Scheme::Lattice, 2, 20_000, 0..=1) },
                2,
                Backend::fastest(),
            )
            .unwrap()
        };
        let ([lattice, other], seed) =
            ([Variant::NoiseScaled, Variant::MessageScaled].map(lattice_for), Secret::new([1; 32]));
        for (lattice, weight) in [(&lattice, 3), (&other, 1)] {
            let words = lattice.encrypt(&lattice.multipliers(&[0; 4096]), &[0; 32], &vec![BIAS; 20_000], &seed);
            let moment = |power: u32| {
                words.iter().map(|&word| (word as i64 / weight - 41).pow(power)).sum::<i64>() as f64 / 20_000.0
            };
            assert!(moment(1).abs() < 0.1 && (moment(2) - 20.5).abs() < 0.7, "{} {}", moment(1), moment(2));
        }

        let key = lattice.key(&seed);
        for bit in 0..62 {
            assert!((1900..2200).contains(&key.expose().iter().filter(|&&word| word >> bit & 1 == 1).count()));
        }
        let mask = lattice.mask(&lattice.multipliers(key.expose()), &[0; 32]);
        assert!(mask[..4096].iter().zip(&mask[4096..]).all(|(one, other)| one != other));
    }
}

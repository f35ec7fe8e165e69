//! Polynomials modulo X^N + 1 and a prime q, multiplied through the number-theoretic transform.
//!
//! A polynomial is uniform exactly if its transform is, so random ones are drawn as transforms, and only
//! the inverse is ever computed. It is Gentleman and Sande's, with Harvey's lazy reduction: words stay
//! below 2q between layers. No branch or address depends on a coefficient.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod modulus;

use alloc::vec::Vec;

use modulus::reduce_once;
pub use modulus::{Factor, Modulus};

use crate::Secret;
use crate::tile::Backend;

/// Z_q\[X\] / (X^N + 1).
#[derive(Debug)]
pub struct Ring {
    modulus: Modulus,
    /// The powers of the inverse of a primitive 2N-th root of unity, in bit-reversed order.
    roots: Vec<Factor>,
    #[cfg(target_arch = "x86_64")]
    avx2: Option<avx2::Support>,
}

/// A transform that is ready for many products.
#[derive(Debug)]
pub struct Multiplier(Secret<Vec<u64>>);

impl Ring {
    /// # Panics
    ///
    /// Unless `degree` is a power of two from 8 on, and the modulus a prime that is 1 modulo twice that.
    pub fn new(backend: Backend, modulus: Modulus, degree: usize) -> Ring {
        let (q, order) = (modulus.get(), 2 * degree as u64);
        assert!(degree.is_power_of_two() && degree >= 8 && q % order == 1);
        let mut candidates = (2..1000).map(|base| modulus.power(base, q / order));
        let root = candidates.find(|&root| modulus.power(root, order / 2) == q - 1).expect("the modulus is prime");
        let powers = core::iter::successors(Some(1), |&power| Some(modulus.multiply(power, root)));
        let powers: Vec<u64> = powers.take(degree).collect();
        let reversed = |index: usize| index.reverse_bits() >> (usize::BITS - degree.ilog2());
        let roots = (0..degree).map(|index| modulus.factor(powers[reversed(index)])).collect();
        #[cfg(not(target_arch = "x86_64"))]
        let _ = backend;
        Ring {
            modulus,
            roots,
            #[cfg(target_arch = "x86_64")]
            avx2: avx2::Support::detect().filter(|_| backend != Backend::PORTABLE),
        }
    }

    /// q.
    pub fn modulus(&self) -> Modulus {
        self.modulus
    }

    /// Folds the constants of both the product and the inverse into a transform.
    pub fn multiplier(&self, transform: &[u64]) -> Multiplier {
        let modulus = self.modulus;
        let factor = modulus.factor(modulus.times_radix(modulus.invert(self.roots.len() as u64)));
        Multiplier(Secret::new(transform.iter().map(|&word| modulus.scale(word, factor)).collect()))
    }

    /// Turns a polynomial's transform into the coefficients of its product with another.
    ///
    /// # Panics
    ///
    /// Unless both have the ring's degree.
    pub fn multiply(&self, words: &mut [u64], Multiplier(other): &Multiplier) {
        let (modulus, degree) = (self.modulus, self.roots.len());
        assert!(words.len() == degree && other.expose().len() == degree);
        for (word, &other) in words.iter_mut().zip(other.expose()) {
            *word = modulus.montgomery(*word, other);
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = self.avx2 {
            return avx2.invert(modulus.get(), &self.roots, words);
        }
        let twice = 2 * modulus.get();
        for half in (0..degree.ilog2()).map(|layer| 1 << layer) {
            for (block, &root) in words.chunks_exact_mut(2 * half).zip(&self.roots[degree / (2 * half)..]) {
                let (low, high) = block.split_at_mut(half);
                for (low, high) in low.iter_mut().zip(high) {
                    (*low, *high) =
                        (reduce_once(*low + *high, twice), modulus.scale_lazily(*low + twice - *high, root));
                }
            }
        }
        for word in words.iter_mut() {
            *word = reduce_once(*word, modulus.get());
        }
    }

    /// Adds public, little-endian `words` to `sums`, unless one of them is not below q.
    pub fn add_encoded(&self, sums: &mut [u64], words: &[[u8; 8]]) -> bool {
        let q = self.modulus.get();
        #[cfg(target_arch = "x86_64")]
        let is_valid =
            if let Some(avx2) = self.avx2 { avx2.add_valid(q, sums, words) } else { add_valid(q, sums, words) };
        #[cfg(not(target_arch = "x86_64"))]
        let is_valid = add_valid(q, sums, words);
        // Checking first would cost every message a second pass.
        if !is_valid {
            let added = sums.iter_mut().zip(words.iter().map(|word| u64::from_le_bytes(*word)));
            for (sum, word) in added.filter(|(_, word)| *word < q) {
                *sum = self.modulus.subtract(*sum, word);
            }
        }
        is_valid
    }
}

/// Adds the words that are below `q`, and returns whether all were. It is written for the compiler to vectorise.
#[inline(always)]
fn add_valid(q: u64, sums: &mut [u64], words: &[[u8; 8]]) -> bool {
    let (sign, mut all) = (|word: u64| (word as i64 >> 63) as u64, u64::MAX);
    for (sum, word) in sums.iter_mut().zip(words) {
        let word = u64::from_le_bytes(*word);
        let valid = sign(word.wrapping_sub(q) & !word);
        let less = sum.wrapping_add(word & valid).wrapping_sub(q);
        (*sum, all) = (less.wrapping_add(q & sign(less)), all & valid);
    }
    all != 0
}

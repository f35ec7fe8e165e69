//! The loops that all the time is spent in, as portable code. `x86` has a faster twin of each.

use crate::tile::Backend;

/// As many words as stay in registers while a product runs along the other factor.
pub(super) const BLOCK: usize = 8;
pub(super) type Block = [u64; BLOCK];

/// The words of a modulus just below a power of two.
pub(super) const FOLDED: usize = 24;

/// The words that one call of [`Kernel::sieve`] looks at, with one more at each end.
pub(super) const SIEVED: usize = 48;

/// The shortest run of zeros that is sure to cover a whole byte.
const LONG_RUN: u32 = 15;

#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel {
    #[cfg(target_arch = "x86_64")]
    x86: Option<super::x86::Support>,
}

impl Kernel {
    pub(super) fn new(backend: Backend) -> Kernel {
        #[cfg(not(target_arch = "x86_64"))]
        let _ = backend;
        Kernel {
            #[cfg(target_arch = "x86_64")]
            x86: super::x86::Support::detect().filter(|_| backend != Backend::PORTABLE),
        }
    }

    /// Adds `block` × `words` to `sums`, which is as long as `words`. Returns the block that follows `sums`.
    #[inline(always)]
    pub(super) fn accumulate(self, block: &Block, words: &[u64], sums: &mut [u64]) -> Block {
        #[cfg(target_arch = "x86_64")]
        if let Some(x86) = self.x86 {
            return x86.accumulate(block, words, sums);
        }
        accumulate(block, words, sums)
    }

    /// Writes `words` × `factor` to `product`, and returns the word that follows it.
    #[inline(always)]
    pub(super) fn scale(self, words: &[u64; FOLDED], factor: u64, product: &mut [u64; FOLDED]) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if let Some(x86) = self.x86 {
            return x86.scale(words, factor, product);
        }
        product.iter_mut().zip(words).fold(0, |carry, (low, &word)| {
            let wide = u128::from(word) * u128::from(factor) + u128::from(carry);
            *low = wide as u64;
            (wide >> 64) as u64
        })
    }

    /// A bit for each inner word of a little-endian number. Every run of `zeros` zeros has a part in a word whose bit
    /// is set, and few other words have theirs set.
    #[inline(always)]
    pub(super) fn sieve(self, words: &[u64; SIEVED + 2], zeros: u32) -> u64 {
        if zeros < LONG_RUN {
            #[cfg(target_arch = "x86_64")]
            if let Some(x86) = self.x86 {
                return x86.sieve_short(words, zeros);
            }
            return sieve_short(words, zeros);
        }
        // A long run covers a byte, and has this many more bits on one side of it or the other.
        let margin = (zeros - 8).div_ceil(2).min(8);
        let (low, high) = (u8::MAX >> (8 - margin), u8::MAX << (8 - margin));
        #[cfg(target_arch = "x86_64")]
        if let Some(x86) = self.x86 {
            return x86.sieve(words, low, high);
        }
        const ONES: u64 = u64::MAX / 0xff;
        let has_zero_byte = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7) != 0;
        words.windows(3).rev().fold(0, |found, near| {
            let below = (near[1] << 8 | near[0] >> 56) & (ONES * u64::from(high));
            let above = (near[1] >> 8 | near[2] << 56) & (ONES * u64::from(low));
            found << 1 | u64::from(has_zero_byte(near[1] | below) | has_zero_byte(near[1] | above))
        })
    }
}

/// Looks for the run itself, in each word and across its upper edge.
#[inline(always)]
pub(super) fn sieve_short(words: &[u64; SIEVED + 2], zeros: u32) -> u64 {
    let strides = [1, 2, 4, 8].map(|length: u32| length.min(zeros.saturating_sub(length)));
    let runs = |word: u64| strides.iter().fold(!word, |runs, stride| runs & runs >> stride);
    let found: [u64; SIEVED] =
        core::array::from_fn(|word| runs(words[word + 1]) | runs(words[word + 1] >> 32 | words[word + 2] << 32));
    found.iter().enumerate().fold(0, |bits, (word, &runs)| bits | u64::from(runs != 0) << word)
}

#[inline(never)]
fn accumulate(block: &Block, words: &[u64], sums: &mut [u64]) -> Block {
    let mut window = [0; BLOCK];
    for (sum, &word) in sums.iter_mut().zip(words) {
        let mut carry = *sum;
        for (column, &factor) in window.iter_mut().zip(block) {
            let wide = u128::from(factor) * u128::from(word) + u128::from(*column) + u128::from(carry);
            (*column, carry) = (wide as u64, (wide >> 64) as u64);
        }
        *sum = window[0];
        window = core::array::from_fn(|column| window.get(column + 1).copied().unwrap_or(carry));
    }
    window
}

/// Adds as many of `words` as `sums` has, and `carry`. Returns the carry.
#[inline(always)]
pub(super) fn add_in_place(sums: &mut [u64], words: &[u64], carry: bool) -> bool {
    sums.iter_mut().zip(words).fold(carry, |carry, (sum, &word)| {
        let (partial, first) = sum.overflowing_add(word);
        let (whole, second) = partial.overflowing_add(carry.into());
        *sum = whole;
        first | second
    })
}

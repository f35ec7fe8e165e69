//! Multiplication modulo an odd number of 1,536, 3,072 or 6,144 bits, and the walk of [`Modulus::walk`].
//!
//! A residue is its little-endian words, and is below the modulus. Products are taken in an inner form:
//! Montgomery's, unless the modulus is just below a power of two. No branch or address in them depends on a
//! residue.

mod kernel;
#[cfg(test)]
mod tests;
mod walk;
#[cfg(target_arch = "x86_64")]
mod x86;

use alloc::vec;
use alloc::vec::Vec;

use kernel::{BLOCK, Block, Kernel, add_in_place};
use subtle::{Choice, ConditionallySelectable};

use crate::tile::Backend;

/// A modulus, ready for products.
#[derive(Clone, Debug)]
pub struct Modulus {
    words: Vec<u64>,
    reduction: Reduction,
    /// What takes a residue to the inner form.
    entry: Vec<u64>,
    kernel: Kernel,
}

#[derive(Clone, Copy, Debug)]
enum Reduction {
    /// The modulus is 2^1536 − `gap`.
    Folding { gap: u32 },
    /// `inverse` is −1 / modulus, modulo 2^512.
    Montgomery { inverse: Block },
}

/// Calls a method with the number of words as a constant, which sizes its scratch space.
macro_rules! sized {
    ($modulus:ident.$method:ident($($argument:expr),*)) => {
        match $modulus.words.len() {
            24 => $modulus.$method::<24>($($argument),*),
            48 => $modulus.$method::<48>($($argument),*),
            _ => $modulus.$method::<96>($($argument),*),
        }
    };
}

impl Modulus {
    /// `None` unless there are 24, 48 or 96 words, the first is odd and the last is not zero.
    pub fn new(backend: Backend, words: &[u64]) -> Option<Modulus> {
        if ![24, 48, 96].contains(&words.len()) || words[0].is_multiple_of(2) || words[words.len() - 1] == 0 {
            return None;
        }
        let is_near_power = words.len() == 24 && words[1..].iter().all(|&word| word == u64::MAX);
        let reduction = match u32::try_from(words[0].wrapping_neg()) {
            Ok(gap) if is_near_power => Reduction::Folding { gap },
            _ => Reduction::Montgomery { inverse: negated_inverse(words) },
        };
        let mut modulus = Modulus { words: words.to_vec(), reduction, entry: vec![], kernel: Kernel::new(backend) };
        let mut entry = modulus.plain_one();
        if let Reduction::Montgomery { .. } = reduction {
            // Doubling gives the form of 2^len, and six squarings that of 2^(64 len).
            for _ in 0..65 * words.len() {
                let mut doubled = entry.clone();
                let carry = add_in_place(&mut doubled, &entry, false);
                modulus.reduce_once(&doubled, carry, &mut entry);
            }
            for _ in 0..6 {
                modulus.square(&mut entry);
            }
        }
        modulus.entry = entry;
        Some(modulus)
    }

    /// The modulus itself.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// Whether `words` are a residue. Only that shows in the time.
    pub fn holds(&self, words: &[u64]) -> bool {
        let borrow = |borrow: bool, (word, own): (&u64, &u64)| (word < own) | (word == own) & borrow;
        words.len() == self.words.len() && crate::taint::public(words.iter().zip(&self.words).fold(false, borrow))
    }

    /// Takes a residue to the inner form.
    pub fn enter(&self, residue: &mut [u64]) {
        self.multiply(residue, &self.entry);
    }

    /// Takes a residue back from the inner form.
    pub fn leave(&self, residue: &mut [u64]) {
        self.multiply(residue, &self.plain_one());
    }

    /// Multiplies `product` by `factor`, both in the inner form.
    ///
    /// # Panics
    ///
    /// If either has another length than the modulus.
    pub fn multiply(&self, product: &mut [u64], factor: &[u64]) {
        assert!(product.len() == self.words.len() && factor.len() == self.words.len());
        sized!(self.multiply_sized(product, factor));
    }

    /// Squares `residue`, faster than [`Modulus::multiply`] would.
    pub fn square(&self, residue: &mut [u64]) {
        assert!(residue.len() == self.words.len());
        sized!(self.square_sized(residue));
    }

    fn plain_one(&self) -> Vec<u64> {
        (0..self.words.len()).map(|word| u64::from(word == 0)).collect()
    }

    fn multiply_sized<const N: usize>(&self, product: &mut [u64], factor: &[u64]) {
        let mut wide = [[0; N]; 2];
        let wide = wide.as_flattened_mut();
        for (block, start) in product[..N].as_chunks().0.iter().zip((0..).step_by(BLOCK)) {
            let top = self.kernel.accumulate(block, &factor[..N], &mut wide[start..start + N]);
            wide[start + N..][..BLOCK].copy_from_slice(&top);
        }
        self.reduce::<N>(wide, product);
    }

    /// Each product of two different blocks is taken once, and doubled.
    fn square_sized<const N: usize>(&self, residue: &mut [u64]) {
        let (mut wide, mut squares) = ([[0; N]; 2], [[0; N]; 2]);
        let (wide, squares) = (wide.as_flattened_mut(), squares.as_flattened_mut());
        for (block, start) in residue[..N].as_chunks().0.iter().zip((0..).step_by(BLOCK)) {
            let top = self.kernel.accumulate(block, block, &mut squares[2 * start..][..BLOCK]);
            squares[2 * start + BLOCK..][..BLOCK].copy_from_slice(&top);
            let later = &residue[start + BLOCK..N];
            let top = self.kernel.accumulate(block, later, &mut wide[2 * start + BLOCK..start + N]);
            wide[start + N..][..BLOCK].copy_from_slice(&top);
        }
        let mut carry = 0;
        for (word, &square) in wide.iter_mut().zip(&*squares) {
            let sum = 2 * u128::from(*word) + u128::from(square) + carry;
            (*word, carry) = (sum as u64, sum >> 64);
        }
        self.reduce::<N>(wide, residue);
    }

    #[inline(always)]
    fn reduce<const N: usize>(&self, wide: &mut [u64], residue: &mut [u64]) {
        match &self.reduction {
            &Reduction::Folding { gap } => {
                let (low, high) = wide.split_at_mut(N);
                let mut carry = 0;
                for (low, &high) in low.iter_mut().zip(&*high) {
                    let sum = u128::from(high) * u128::from(gap) + u128::from(*low) + carry;
                    (*low, carry) = (sum as u64, sum >> 64);
                }
                let mut rest = [0; N];
                // The carry is at most the gap, so this fits a word.
                rest[0] = (carry as u64).wrapping_mul(gap.into());
                let carry = add_in_place(low, &rest, false);
                self.reduce_once(low, carry, &mut residue[..N]);
            }
            Reduction::Montgomery { inverse } => {
                let mut carry = false;
                for start in (0..N).step_by(BLOCK) {
                    let (_, top) = self.clear_block(inverse, &mut wide[start..start + N]);
                    carry = add_in_place(&mut wide[start + N..][..BLOCK], &top, carry);
                }
                self.reduce_once(&wide[N..], carry, &mut residue[..N]);
            }
        }
    }

    /// Adds the multiple of the modulus that makes the first block of `words` zero. Returns the multiplier, and the
    /// block that follows `words`.
    #[inline(always)]
    fn clear_block(&self, inverse: &Block, words: &mut [u64]) -> (Block, Block) {
        let mut multiplier = [0; BLOCK];
        self.kernel.accumulate(inverse, &words[..BLOCK], &mut multiplier);
        (multiplier, self.kernel.accumulate(&multiplier, &self.words, words))
    }

    /// The residue of a number below twice the modulus, whose top bit is `carry`.
    #[inline(always)]
    fn reduce_once(&self, words: &[u64], carry: bool, residue: &mut [u64]) {
        let mut borrow = false;
        for ((difference, &word), &modulus) in residue.iter_mut().zip(words).zip(&self.words) {
            let (partial, first) = word.overflowing_sub(modulus);
            let (whole, second) = partial.overflowing_sub(borrow.into());
            (*difference, borrow) = (whole, first | second);
        }
        let was_below = Choice::from(u8::from(borrow & !carry));
        for (difference, word) in residue.iter_mut().zip(words) {
            difference.conditional_assign(word, was_below);
        }
    }
}

/// Sets the bits of x in turn, so that modulus × x + 1 ends in ever more zeros.
fn negated_inverse(modulus: &[u64]) -> Block {
    let (mut inverse, mut rest) = ([0; BLOCK], [0; BLOCK]);
    rest[0] = 1;
    for bit in 0..64 * BLOCK {
        if rest[0] % 2 == 1 {
            inverse[bit / 64] |= 1 << (bit % 64);
            add_in_place(&mut rest, modulus, false);
        }
        rest = core::array::from_fn(|word| rest[word] >> 1 | rest.get(word + 1).map_or(0, |next| next << 63));
    }
    inverse
}

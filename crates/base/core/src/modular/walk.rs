//! A bit of each of h, hg, hg², …, made and searched many words at a time.
//!
//! Just below a power of two g is 2, and the bits are the binary fraction h / p: one pass over h gives 1,536 of them.
//! For any other modulus g is 1/2, and they are the low bits of the residues, which are the multipliers of a
//! Montgomery reduction that never ends.

use core::ops::ControlFlow;

use super::kernel::{BLOCK, Block, FOLDED, SIEVED, add_in_place};
use super::{Modulus, Reduction};

/// The words made before any is searched. Vector loads stall on words that were only just stored.
const CHUNK: usize = 2 * SIEVED;

/// The words that a chunk has in common with the next.
const OVERLAP: usize = 2;

/// A stretch of the bits, as one little-endian number.
trait Stream {
    /// Whether later bits are less significant.
    const DESCENDS: bool;

    /// Moves on by a chunk, and returns it with the end of the chunk before.
    fn advance(&mut self) -> &[u64; CHUNK + OVERLAP];
}

impl Modulus {
    /// Whether a step of the walk doubles a residue. Otherwise it halves it.
    pub fn walk_doubles(&self) -> bool {
        matches!(self.reduction, Reduction::Folding { .. })
    }

    /// Gives `visit` each number of steps from `start` at which the bit is 1 and the next `zeros` bits are 0, in
    /// order, until it breaks. A residue's bit is whether it is above half the modulus if the walk doubles, and
    /// whether it is odd if not. The time depends on `start`, and has no bound if 2 has a small order.
    ///
    /// # Panics
    ///
    /// Unless `start` is a residue other than zero, and `zeros` is from 1 to 48.
    pub fn walk<T>(&self, start: &[u64], zeros: u32, visit: impl FnMut(u64) -> ControlFlow<T>) -> T {
        assert!(self.holds(start) && start.iter().any(|&word| word != 0) && (1..=48).contains(&zeros));
        match &self.reduction {
            &Reduction::Folding { gap } => {
                let mut words = [0; FOLDED + CHUNK + OVERLAP];
                words[..FOLDED].copy_from_slice(start);
                self.search(Doubling { modulus: self, gap: gap.into(), words }, zeros, visit)
            }
            Reduction::Montgomery { inverse } => {
                let mut residue = [0; 96 + CHUNK];
                residue[..start.len()].copy_from_slice(start);
                self.search(Halving { modulus: self, inverse, residue, words: [0; CHUNK + OVERLAP] }, zeros, visit)
            }
        }
    }

    fn search<S: Stream, T>(&self, mut stream: S, zeros: u32, mut visit: impl FnMut(u64) -> ControlFlow<T>) -> T {
        // Words are counted from the start of the first overlap, which holds none of the walk.
        let (mut first, mut unsearched) = (0, OVERLAP as u64);
        loop {
            let words = stream.advance();
            let in_order = |index: u64| match S::DESCENDS {
                true => words[CHUNK + 1 - (index - first) as usize].reverse_bits(),
                false => words[(index - first) as usize],
            };
            let sieve = |from: usize| {
                let part = words[from..].first_chunk().expect("a chunk is two sieves long");
                u128::from(self.kernel.sieve(part, zeros)) << from
            };
            let mut suspects = sieve(0) | sieve(SIEVED);
            while suspects != 0 {
                let bit = if S::DESCENDS { suspects.ilog2() } else { suspects.trailing_zeros() };
                suspects ^= 1 << bit;
                let suspect = first + if S::DESCENDS { CHUNK as u64 - u64::from(bit) } else { u64::from(bit) + 1 };
                // The 1 before a run is in the same word as any part of it, or in the one before.
                for index in unsearched.max(suspect - 1)..=suspect {
                    let mut points = points(in_order(index), in_order(index + 1), zeros);
                    while points != 0 {
                        let steps = 64 * (index - OVERLAP as u64) + u64::from(points.trailing_zeros());
                        if let ControlFlow::Break(found) = visit(steps) {
                            return found;
                        }
                        points &= points - 1;
                    }
                }
                unsearched = unsearched.max(suspect + 1);
            }
            first += CHUNK as u64;
        }
    }
}

/// The ones of `word` that `zeros` zeros follow, going up and on into `next`.
#[inline]
fn points(word: u64, next: u64, zeros: u32) -> u64 {
    let (mut runs, mut length) = (!(u128::from(next) << 64 | u128::from(word)), 1);
    while length < zeros {
        let stride = length.min(zeros - length);
        runs &= runs >> stride;
        length += stride;
    }
    word & (runs >> 1) as u64
}

/// With p = 2^n − gap, h·2^n = h·p + h·gap. So the next n bits are h plus the quotient of h·gap by p, and the next
/// residue is the remainder.
struct Doubling<'a> {
    modulus: &'a Modulus,
    gap: u64,
    /// The residue after the chunk, the chunk, and the overlap.
    words: [u64; FOLDED + CHUNK + OVERLAP],
}

impl Stream for Doubling<'_> {
    const DESCENDS: bool = true;

    #[inline]
    fn advance(&mut self) -> &[u64; CHUNK + OVERLAP] {
        self.words.copy_within(FOLDED..FOLDED + OVERLAP, FOLDED + CHUNK);
        self.words.copy_within(..FOLDED, CHUNK);
        let blocks = self.words.as_chunks_mut::<FOLDED>().0;
        for index in (0..CHUNK / FOLDED).rev() {
            let [next, block] = blocks[index..].first_chunk_mut().expect("the residue follows the last block");
            let mut quotient = self.modulus.kernel.scale(block, self.gap, next);
            let has_wrapped = add_word(next, quotient * self.gap);
            if has_wrapped || next[FOLDED - 1] == u64::MAX && !self.modulus.holds(next) {
                add_word(next, self.gap);
                quotient += 1;
            }
            add_word(block, quotient);
        }
        self.words.last_chunk().expect("the words end with the chunk and the overlap")
    }
}

/// Returns the carry.
#[inline(always)]
fn add_word(words: &mut [u64; FOLDED], word: u64) -> bool {
    let carry;
    (words[0], carry) = words[0].overflowing_add(word);
    carry && add_in_place(&mut words[1..], &[0; FOLDED], true)
}

struct Halving<'a> {
    modulus: &'a Modulus,
    inverse: &'a Block,
    /// With room to move up by a chunk.
    residue: [u64; 96 + CHUNK],
    words: [u64; CHUNK + OVERLAP],
}

impl Stream for Halving<'_> {
    const DESCENDS: bool = false;

    #[inline]
    fn advance(&mut self) -> &[u64; CHUNK + OVERLAP] {
        let len = self.modulus.words.len();
        self.words.copy_within(CHUNK.., 0);
        for start in (0..CHUNK).step_by(BLOCK) {
            let (bits, top) = self.modulus.clear_block(self.inverse, &mut self.residue[start..start + len]);
            self.residue[start + len..][..BLOCK].copy_from_slice(&top);
            self.words[OVERLAP + start..][..BLOCK].copy_from_slice(&bits);
        }
        self.residue.copy_within(CHUNK..CHUNK + len, 0);
        &self.words
    }
}

//! The range proof: plain copies, their bits, and the one inner product that ties the two together.
//!
//! The inner product is proved by halving, after Boneh, Boyle, Corrigan-Gibbs, Gilboa and Ishai, *Zero-Knowledge Proofs on
//! Secret-Shared Data via Fully Linear PCPs*. This module has what the device and the servers share.

mod prove;
mod verify;
mod weights;

use alloc::vec::Vec;

use veilsum_core::Secret;
use veilsum_core::tile::Backend;

use crate::digest::{Digest, Hasher, halves, stream};
use crate::field::Element;
use crate::{Bounds, Wiped};
pub(crate) use prove::prove;
pub(crate) use verify::{Opening, verify};

/// One server's secret for the pads.
pub(crate) type Seed = Secret<[u8; 32]>;

/// A step of the proof is h(1) and h(2).
const STEP_BYTES: usize = 2 * Element::BYTES;

/// What is proved: how many values, in what ranges.
pub(crate) struct Layout {
    /// Neighbouring values that share their bounds.
    columns: Vec<(Bounds, usize)>,
    pub(crate) values: usize,
    pub(crate) bits: usize,
}

impl Layout {
    pub(crate) fn new(columns: impl Iterator<Item = (Bounds, usize)>) -> Layout {
        let columns: Vec<(Bounds, usize)> = columns.collect();
        let values = columns.iter().map(|(_, values)| values).sum();
        Layout { values, bits: columns.iter().map(|(bounds, values)| bounds.bits() * values).sum(), columns }
    }

    /// Each value's bounds.
    pub(crate) fn bounds(&self) -> impl Iterator<Item = Bounds> {
        self.columns.iter().flat_map(|&(bounds, values)| core::iter::repeat_n(bounds, values))
    }

    /// The length of the vectors, with the two blinds.
    fn entries(&self) -> usize {
        self.bits + 2
    }

    fn steps(&self) -> usize {
        self.entries().next_power_of_two().ilog2() as usize
    }

    /// Where the evidence has its bits, and where its proof.
    fn offsets(&self) -> [usize; 2] {
        [8 * self.values, 8 * self.values + self.bits.div_ceil(8)]
    }

    pub(crate) fn evidence_len(&self) -> usize {
        self.offsets()[1] + STEP_BYTES * self.steps()
    }
}

/// One server's pads for one statement.
///
/// They follow from the whole statement, and not from a value's round. So other ciphertexts for the same round get other
/// pads, and the two sets of bits say nothing of each other.
struct Pads {
    blocks: Wiped<u128>,
    values: usize,
}

impl Pads {
    fn new(backend: Backend, seed: &Seed, statement: &Digest, layout: &Layout) -> Pads {
        let key = Secret::new(Hasher::of_pair("pads", [seed.expose(), statement]));
        let blocks = stream(backend, key.expose(), 2 * layout.values + 1 + 2 * layout.steps());
        Pads { blocks, values: layout.values }
    }

    /// For each value, the pad of its plain copy and that of its bits.
    fn of_values(&self) -> impl Iterator<Item = (u64, u128)> {
        self.blocks.expose()[..2 * self.values].as_chunks().0.iter().map(|&[copy, bits]| (copy as u64, bits))
    }

    fn blind(&self) -> Element {
        Element::sample(self.blocks.expose()[2 * self.values])
    }

    fn of_steps(&self) -> impl Iterator<Item = [Element; 2]> {
        self.blocks.expose()[2 * self.values + 1..].as_chunks().0.iter().map(|pads| pads.map(Element::sample))
    }
}

/// All that is public so far, from which the challenges come.
struct Transcript(Digest);

impl Transcript {
    /// Starts at the claim, and gives the blocks of the values' coefficients.
    fn start(backend: Backend, statement: &Digest, copies_and_bits: &[u8], values: usize) -> (Transcript, Wiped<u128>) {
        let claim = Hasher::of("claim", &[statement, copies_and_bits]);
        (Transcript(claim), stream(backend, &claim, values))
    }

    fn challenge(&mut self, step: &[u8; STEP_BYTES]) -> Element {
        self.0 = Hasher::of_pair("step", [&self.0, step]);
        Element::sample(halves(&self.0)[0])
    }
}

/// The 16 bytes that start with a bit's own. They hold all 65 bits of any value, and the proof after the bits makes room.
fn window(first_bit: usize) -> core::ops::Range<usize> {
    first_bit / 8..first_bit / 8 + 16
}

fn read_window(bytes: &[u8], first_bit: usize) -> u128 {
    u128::from_le_bytes(bytes[window(first_bit)].try_into().expect("a window has 16 bytes"))
}

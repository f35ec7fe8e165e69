//! Checks that keep a dishonest device from spoiling a total, made by two servers that see neither its point nor its values.
//!
//! A device of [streaming FSS](veilsum_sfss) chooses its own keys and ciphertexts, so it could add anything to any node.
//! Three checks close that, and a fourth makes up for lanes too wide to list:
//!
//! 1. At enrolment, each server hashes its nodes, after a *fix* that can cancel their difference at one position only.
//! 2. Beside its ciphertexts, the device sends a *plain copy* of each value, as shares that it knows. Each server hashes
//!    the difference between that and its shares of all nodes, which *links* the two.
//! 3. The device proves that the plain copy is in range, as one inner product of a vector that the leader knows and one
//!    that the helper knows. The proof grows with the logarithm of the number of values.
//! 4. A [wide lane](wide) is checked where a query visits it.
//!
//! The leader sends the helper a [`Share`] of 64 bytes, and the helper gives the verdict. [`protocol`] has every formula,
//! [`argument`] says why they work, and [`reference`](mod@reference) follows them line by line.
//!
//! # Example
//!
//! ```
//! use std::sync::Arc;
//! use veilsum_core::Role;
//! use veilsum_sfss::{Channel, Tree, enrol};
//! use veilsum_validity::{Bounds, Declared, Measure, PlainCopy, Prover, Run, Scheme, Shape, Verifier};
//!
//! // A point from 0 to 5, and one value from 0 to 100 in each round.
//! let tree = Tree::new([0; 32], 0, 3)?;
//! let shape = Shape::new(&tree, Declared { heads: vec![0], tail_bits: 3, last_tail: 5 }, 0);
//! let copy = PlainCopy { bounds: Bounds::new(0..=100), value: 0, trees: vec![(0, 0)] };
//! let scheme = Scheme::new([0; 32], vec![Arc::new(shape)], vec![Measure { width: 1, copies: vec![copy] }], vec![]);
//!
//! let (mut encryptor, keys) = enrol(&tree, 4, &mut getrandom::SysRng)?;
//! let (prover, supplements) = Prover::enrol(scheme.relation(), &[keys.each_ref().map(|key| key.pack())], &[4], &mut getrandom::SysRng)?;
//! let leader = Verifier::new(&scheme, Role::Leader, &keys[..1], supplements[0].expose())?;
//! let helper = Verifier::new(&scheme, Role::Helper, &keys[1..], supplements[1].expose())?;
//! assert!(helper.check_enrolment(&scheme)?.judge(&leader.check_enrolment(&scheme)?.share()?).is_ok());
//!
//! for (round, value, is_valid) in [(0, 100, true), (1, 101, false)] {
//!     let ciphertexts = encryptor.encrypt(Channel { depth: 3, value: 0, generation: 0 }, round, &[value])?;
//!     let runs = [Run { measure: 0, generation: 0, first: round, ciphertexts: &ciphertexts }];
//!     let evidence = prover.prove(scheme.relation(), &runs, &[value])?;
//!     let share = leader.check_upload(&scheme, &runs, &evidence)?.share()?;
//!     assert_eq!(helper.check_upload(&scheme, &runs, &evidence)?.judge(&share).is_ok(), is_valid);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![no_std]

extern crate alloc;

mod binding;
mod bounds;
mod digest;
mod error;
mod field;
mod frontier;
mod nodes;
mod prover;
mod range;
pub mod reference;
mod relation;
mod scheme;
mod shape;
mod verifier;
pub mod wide;

pub use bounds::Bounds;
pub use error::Error;
pub use nodes::{NodeShares, Nodes};
pub use prover::{Prover, Supplement};
pub use relation::{Constraint, Measure, PlainCopy, Relation, Run, Term};
pub use scheme::Scheme;
pub use shape::{Declared, Shape};
pub use verifier::{Check, Share, Verifier};

#[doc = include_str!("../PROTOCOL.md")]
#[cfg(not(doctest))]
pub mod protocol {}

#[doc = include_str!("../ARGUMENT.md")]
#[cfg(not(doctest))]
pub mod argument {}

/// Makes masks from secret bits. It holds a 1 that the optimiser cannot see, as that may turn a plain mask or a product into
/// a branch.
#[derive(Clone, Copy)]
struct LowBit(u64);

impl LowBit {
    #[inline]
    fn new() -> LowBit {
        LowBit(subtle::BlackBox::new(1).get())
    }

    /// The bit of `word` at `place`, left in that place.
    #[inline]
    fn at(self, word: u64, place: usize) -> u64 {
        word & self.0 << place
    }

    /// All ones if the low bit of `bits` is set, and otherwise zero.
    #[inline]
    fn mask(self, bits: u128) -> u128 {
        let half = u128::from((bits as u64 & self.0).wrapping_neg());
        half << 64 | half
    }
}

/// A buffer of zeros that is wiped when it is dropped. A `Vec` would be wiped a second time, byte by byte, and `vec!` would
/// pass over the allocator's cache of small blocks.
fn zeroed<T: zeroize::DefaultIsZeroes>(len: usize) -> Wiped<T> {
    veilsum_core::Secret::new(core::iter::repeat_n(T::default(), len).collect())
}

type Wiped<T> = veilsum_core::Secret<alloc::boxed::Box<[T]>>;

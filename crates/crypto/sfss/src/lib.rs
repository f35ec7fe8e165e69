//! Streaming function secret sharing.
//!
//! A stream has a secret point in a binary tree. It gives each of two servers a key once, and
//! then sends both the same 8-byte ciphertext for each value. For any node and any run of rounds,
//! each server can work out, alone, an additive share of the stream's total if the point lies
//! under that node, and of zero if it does not. All arithmetic is modulo 2^64.
//!
//! This is the streaming distributed point function of *Streaming Function Secret Sharing and Its
//! Applications* (section 4.2), with the telescoping masks of its appendix C.2, on the incremental
//! form of the Boyle-Gilboa-Ishai tree.
//!
//! | For | See |
//! |---|---|
//! | ranges of points, and thresholds, with AES alone | [`Tree::cover`] |
//! | sets and thresholds at one ciphertext for each value, and any outputs | [`lattice`] |
//! | a secret weight | [`weighted`] |
//! | a device that can store nothing | [`stateless`], [`weighted::stateless`], [`lattice::stateless`] |
//! | values that anyone can encrypt, under a public key | `elgamal`, with the feature of that name |
//! | shares of single values | [`Node`] |
//! | one value for each key | [`plain`] |
//!
//! # Why it is safe
//!
//! Off the path to the point, both servers reach equal seeds, so their shares cancel. On the path
//! their seeds are independent, and a value is masked with the *difference* of two pseudorandom
//! sequences, one from each server's seed. A server can compute its own sequence but not the
//! other's, so the ciphertexts look uniform to it, and its key looks uniform whatever the point.
//! That holds only while no round is encrypted twice, which [`Encryptor`] enforces.
//! `docs/cryptography.md` gives the formulas, the bounds and the departures from the paper.
//!
//! # Example
//!
//! ```
//! use veilsum_core::{Role, tile::Backend};
//! use veilsum_sfss::{Channel, Evaluator, KeyStore, NodeSet, Tree, enrol};
//!
//! // The device hides the point 5 in a tree of 8 leaves, and encrypts rounds 100 to 102.
//! let tree = Tree::new([0; 32], 0, 3)?;
//! let (mut encryptor, keys) = enrol(&tree, 5, &mut getrandom::SysRng)?;
//! let ciphertexts = encryptor.encrypt(Channel { depth: 3, value: 0, generation: 0 }, 100, &[20, -3, 25])?;
//! let sum = ciphertexts.iter().fold(0u64, |sum, word| sum.wrapping_add(*word));
//!
//! // The question: the totals at leaf 4 (group 0) and at leaf 5 (group 1).
//! let nodes = NodeSet::new(&tree, 3, [(4, 0), (5, 1)])?;
//! let [leader, helper] = keys.map(|key| {
//!     let mut store = KeyStore::new(tree.clone(), key.role());
//!     let stream = store.insert(&key).unwrap();
//!     let mut evaluator = Evaluator::new(Backend::fastest(), &store, &nodes, 1);
//!     evaluator.add_run(stream, 0, 100..103, sum, 0);
//!     evaluator.finish()
//! });
//!
//! assert_eq!(leader[0].sum.wrapping_add(helper[0].sum), 0);
//! assert_eq!(leader[1].sum.wrapping_add(helper[1].sum), 42);
//! assert_eq!(leader[1].count.wrapping_add(helper[1].count), 3);
//! # Ok::<(), veilsum_sfss::Error>(())
//! ```

#![no_std]

extern crate alloc;

#[cfg(feature = "elgamal")]
pub mod elgamal;
mod encryptor;
mod error;
mod evaluator;
mod generate;
mod key;
mod key_store;
pub mod lattice;
mod node;
mod node_set;
mod packed_key;
pub mod plain;
mod round_set;
pub mod stateless;
mod tree;
pub mod weighted;

pub use encryptor::{Channel, Encryptor};
pub use error::Error;
pub use evaluator::{Evaluator, Memo, Tally};
pub use generate::enrol;
pub use key::Key;
pub use key_store::KeyStore;
pub use node::Node;
pub use node_set::NodeSet;
pub use packed_key::PackedKey;
pub use round_set::{RoundSet, Run};
pub use tree::Tree;
pub use veilsum_core::tweak::MAX_GENERATION;

/// Numbers the encryptions of one value in one round. Each generation has masks of its own.
pub type Generation = u32;

/// The number of a round. Only order and adjacency matter, so it may be negative.
pub type Round = i64;

//! Private stream aggregation: one untrusted aggregator learns the sum of the parties' vectors under each
//! label, and nothing else of them.
//!
//! | [`Scheme`] | Paper | A party's mask | If a party is missing |
//! |---|---|---|---|
//! | `Pairwise` | Brorsson and Gunnarsson's DIPSAUCE | a sum of AES streams, one for each of its committee | the survivors finish |
//! | `Lattice` | Takeshita, Karl, Gong and Jung's SLAP | a ring-LWE sample under its own key | the label is abandoned |
//!
//! Both have one interface. A [`Group`] holds checked [`Terms`]. Set-up, by each party's [`Joiner`] or by
//! [`deal`], gives a [`Party`] to each and an [`Aggregator`]. A party encrypts a vector under a label, and the
//! aggregator's [`Tally`] for that label adds the messages up as they come.
//!
//! Parties exchange only bytes. There is no I/O and no clock here, and randomness is passed in.
//! `docs/sum-cryptography.md` gives the formulas, the bounds and the departures from the papers.
//!
//! # Example
//!
//! ```
//! use getrandom::SysRng;
//! use veilsum_core::tile::Backend;
//! use veilsum_psa::{Aggregator, Group, Party, Scheme, Terms, deal};
//!
//! let mut terms = Terms::new("model", Scheme::Lattice, 3, 2, -1000..=1000);
//! terms.decimals = 3;
//! let group = Group::new(terms, Backend::fastest())?;
//! let dealt = deal(&group, &mut SysRng)?;
//!
//! let mut tally = Aggregator::decode(&group, dealt.aggregator.expose())?.tally("step 1")?;
//! for (key, update) in dealt.parties.iter().zip([[0.5, -1.0], [0.25, 0.001], [0.0, -0.5]]) {
//!     let mut party = Party::decode(&group, key.expose())?;
//!     let message = party.encrypt("step 1", &group.units(&update)?, &mut SysRng)?;
//!     tally.add(party.position(), &message)?;
//! }
//! assert_eq!(group.floats(&tally.finish()?), [0.75, -1.499]);
//! # Ok::<(), veilsum_psa::Error>(())
//! ```
//!
//! [`Joiner`] shows a set-up with no dealer, and [`Tally`] lists the steps that recover from drop-outs.
//! [`Embedding`] is another encoding of floats. [`Identity`] and [`Chains`] change the signing keys in each epoch.

#![no_std]

extern crate alloc;

mod aggregator;
pub mod beacon;
mod chain;
mod dealer;
mod embedding;
mod epoch;
mod error;
mod graph;
mod group;
mod joiner;
mod lattice;
mod members;
mod party;
mod recovery;
mod roster;
mod shamir;
mod tally;
mod terms;

pub use aggregator::Aggregator;
pub use chain::{Chains, Fork, Identity};
pub use dealer::{Dealt, deal};
pub use embedding::Embedding;
pub use epoch::Epoch;
pub use error::Error;
pub use group::{Design, Group};
pub use joiner::Joiner;
pub use lattice::Parameters;
pub use members::{Members, Signer};
pub use party::Party;
pub use roster::{Ratified, Roster};
pub use tally::Tally;
pub use terms::{Beacon, Graph, Scheme, Terms, Variant};
use veilsum_core::prf::{SymmetricKey, hash, random_key};

/// A SHA-256 digest.
pub type Digest = [u8; 32];

fn aes_key(bytes: &[u8; 32]) -> u128 {
    u128::from_le_bytes(core::array::from_fn(|byte| bytes[byte]))
}

fn random_seed<R: rand_core::TryCryptoRng + ?Sized>(rng: &mut R) -> Result<SymmetricKey, Error> {
    random_key(rng).map_err(|_| Error::Randomness)
}

fn expand(seed: &SymmetricKey) -> chacha20::ChaCha20Rng {
    rand_core::SeedableRng::from_seed(*seed.expose())
}

//! Function secret sharing with exponential ElGamal, on ristretto255 (the paper's appendix A.3).
//!
//! The servers share an ElGamal key, and have shares of each stream's f(x) modulo the group's order. A value m is sent
//! as (r·G, r·H + m·G). Each server multiplies the ciphertexts by its shares of f(x), adds them up, and sends the
//! other the result under fresh randomness. The sum of the two encrypts Σ f(x)·m. They decrypt it in shares, and
//! whoever gets both finds the total by a search of bounded size.
//!
//! The paper gives this as the approach that streaming FSS improves on: it needs an exchange between the servers, and
//! ends with shares of a group element and not of a number. In return, **a value is encrypted with no secret and no
//! state**. `examples/elgamal.rs` runs all parties.
//!
//! # Why it is safe
//!
//! A key hides its function, and ciphertexts hide their values under the decisional Diffie-Hellman assumption while one
//! share of the key is secret. A [`Contribution`] is a fresh encryption, so it hides its server's shares. That holds
//! for servers that follow the protocol: one that forges its contribution can have any ciphertext decrypted in the
//! total's place.
//!
//! A device that could send another's ciphertext under its own point, even rerandomised, would make the total there the
//! other's value. So a [`Ciphertext`] proves knowledge of r for one [`Origin`], and decoding checks that. The proof is
//! no signature, as anyone can encrypt for any origin: the caller must authenticate each stream, and each server's
//! [`Offer`].

mod ciphertext;
mod function;
mod group;
mod keys;
mod proof;
mod search;
mod total;

pub use ciphertext::{Ciphertext, Origin};
pub use function::{Key, share_function};
pub use keys::{KeyShare, Offer, PublicKey};
pub use search::Search;
pub use total::{Contribution, DecryptionShare, Total};

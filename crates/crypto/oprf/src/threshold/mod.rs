//! Additive encryption under a public key, with threshold decryption (2.5 of the paper).
//!
//! Anyone encrypts up to 1,024 bytes. Adding ciphertexts XORs their messages. Any t of T servers decrypt a sum, with one
//! message each, and fewer learn nothing. A dealer makes the keys, and is trusted to forget them.
//!
//! The scheme is Lyubashevsky, Peikert and Regev's on ring-LWE, with N = 8,192 and a q of 204 bits. The public key is
//! (a, b = a·s + e), and a ciphertext is (u, v) = (a·r + e₁, 2·b·r + e₂ + m·⌊q/2⌋). So v − 2·u·s is m·⌊q/2⌋ and noise.
//!
//! ```
//! use getrandom::SysRng;
//! use veilsum_oprf::Committee;
//! use veilsum_oprf::threshold::{self, Context};
//!
//! let committee = Committee::new(3, 2)?;
//! let (public, mut servers) = threshold::deal(committee, &mut SysRng)?;
//! let [north, south] = [b"north", b"south"].map(|sender| Context { sender, label: b"Monday" });
//! let mut sum = public.encrypt(north, &[0b1100], &mut SysRng)?.into_sum();
//! sum.add(&public.encrypt(south, &[0b1010], &mut SysRng)?.into_sum())?;
//!
//! let quorum = committee.quorum(&[1, 3])?;
//! let partials = [servers[0].decrypt(quorum, &sum, &mut SysRng)?, servers[2].decrypt(quorum, &sum, &mut SysRng)?];
//! assert_eq!(threshold::combine(&partials)?.expose(), &[0b0110]);
//! # Ok::<(), veilsum_oprf::Error>(())
//! ```
//!
//! # Why it is safe
//!
//! Partial decryptions give away the noise, which depends on s, so each server adds up to ±2^198 of its own. That hides
//! the noise of [`Sum::MAX_TERMS`] ciphertexts in [`KeyShare::MAX_DECRYPTIONS`] decryptions by each server, to a
//! statistical distance of 2^−128 in all. Both limits are enforced.
//!
//! No smudging would help against a u of the sender's choice: the constant q/512 makes the answers spell out s. So each
//! [`Ciphertext`] proves that its u is well formed, decoding checks that, and a [`Sum`] has no encoding: each server
//! adds for itself. Against senders who make the most noise that a proof allows, the distance is 2^−87.
//!
//! The proof also covers a [`Context`], which names the sender and the sum. Otherwise a sender could submit another's
//! ciphertext as its own, and so cancel it in the XOR, or bring back one from an earlier sum.
//!
//! Servers decrypt whatever sum their caller gives them, even of one term, and a sender or a server can falsify the
//! result. `docs/pseudonym-cryptography.md` derives the bounds.

mod ciphertext;
mod decryption;
mod keys;
mod polynomial;
mod proof;

pub use ciphertext::{Ciphertext, Context, Sum};
pub use decryption::{PartialDecryption, combine};
pub use keys::{KeyShare, PublicKey, deal};

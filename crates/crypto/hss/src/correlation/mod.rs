//! Correlated randomness for two-party computation (5.3 of the paper), from two servers' keys and no dealer.
//!
//! Each kind is made by a [`Session`](veilsum_twoparty::Session) on each server. It is within 2^-40 of what a dealer
//! would give, never fails, and leaks nothing of the key. Use each value once.

mod bilinear;
mod products;
mod table;

pub use bilinear::{Bilinear, Triple};
pub use table::{Lookup, TruthTable};

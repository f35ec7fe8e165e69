//! What every party of every product has: an [`Identity`], and with the feature `directory` a folder of its secrets, its
//! settings and the cards of those it trusts.
//!
//! Each party makes its own secrets, and hands out only its *card*.

#![cfg_attr(not(feature = "directory"), no_std)]

#[cfg(feature = "directory")]
mod directory;
mod identity;

#[cfg(feature = "directory")]
pub use directory::*;
pub use identity::{Identity, PublicKey, Signature};

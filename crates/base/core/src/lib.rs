//! What every veilsum construction stands on: the AES-based hash and its kernels, polynomial rings, large moduli, a
//! type for secrets, the two servers' roles, samplers of noise, and the wire codec.
//!
//! This is the only crate of the workspace that holds `unsafe` code.

#![no_std]

extern crate alloc;

pub mod codec;
mod hash;
mod keystream;
#[doc(hidden)]
pub mod modular;
pub mod noise;
mod prefetch;
pub mod prf;
mod remedy;
#[doc(hidden)]
pub mod ring;
mod role;
mod secret;
#[doc(hidden)]
pub mod taint;
pub mod tile;
#[doc(hidden)]
pub mod tweak;

#[doc(hidden)]
pub use hash::AesHash;
#[doc(hidden)]
pub use keystream::{Corrections, Keystream};
#[doc(hidden)]
pub use prefetch::prefetch;
pub use remedy::Remedy;
pub use role::Role;
pub use secret::Secret;

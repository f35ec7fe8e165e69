//! The devices' side: enrol once, then turn readings into uploads.
//!
//! A [`Reporter`] is one whole device, as a state machine with no I/O and no operating system. A gateway keeps many streams in
//! a database, and takes their readings from files. Both make their keys, ciphertexts, proofs and envelopes with the same code.

#![cfg_attr(not(feature = "gateway"), no_std)]

extern crate alloc;

mod author;
#[cfg(feature = "gateway")]
mod enrolled;
#[cfg(feature = "gateway")]
mod error;
#[cfg(feature = "gateway")]
pub mod gateway;
mod lanes;
#[cfg(feature = "gateway")]
mod masks;
pub mod reporter;

#[cfg(feature = "gateway")]
pub use enrolled::{Device, Enrolments};
#[cfg(feature = "gateway")]
use enrolled::{check_readings, consecutive};
pub use reporter::Reporter;

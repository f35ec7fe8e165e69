//! A party of a sum, set-up included, as firmware for the board in `bindings/c/firmware`. `scripts/test_sum_firmware.sh`
//! builds it, and runs it under qemu against the aggregator and the other parties in `host/`.
//!
//! The party posts each message to the path that names it, and the reply is its next input. On a host, this library has
//! only what both ends agree on.

#![no_std]

extern crate alloc;

#[cfg(target_os = "none")]
#[allow(unsafe_code)]
mod board;
#[cfg(target_os = "none")]
mod party;

use veilsum_core::tile::Backend;
use veilsum_psa::{Error, Group, Members, Scheme, Terms};

/// The number of the one epoch that the party joins.
pub const EPOCH: u64 = 1;
/// The readings in a vector.
pub const LENGTH: usize = 24;

/// The first byte of an instruction to encrypt a vector. A label follows.
pub const ENCRYPT: u8 = b'E';
/// The first byte of a roll call for that label. The positions of the absent follow.
pub const ANSWER: u8 = b'A';
/// The first byte of an instruction to release shares. The party's mail follows.
pub const RELEASE: u8 = b'R';

/// What an installer chooses. The party gets it with the members' keys, in a reply that is not authenticated. On a real
/// board, the aggregator must be unable to forge that reply.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Whether the scheme is SLAP, and not DIPSAUCE.
    pub is_lattice: bool,
    /// Whether pairs also agree on their keys by ML-KEM.
    pub post_quantum: bool,
    /// The percentage of the parties that a round can do without.
    pub dropouts: u8,
}

veilsum_core::fields!(Settings { is_lattice, post_quantum, dropouts });

impl Settings {
    /// Reads the settings' fields, and returns the bytes after them.
    pub fn split(bytes: &[u8]) -> Option<(Settings, &[u8])> {
        let (&[is_lattice @ 0..=1, post_quantum @ 0..=1, dropouts], rest) = bytes.split_first_chunk()? else {
            return None;
        };
        Some((Settings { is_lattice: is_lattice == 1, post_quantum: post_quantum == 1, dropouts }, rest))
    }

    /// The group of these keys. All other terms have their defaults, so the beacon is drand.
    pub fn members(self, keys: &[[u8; 32]]) -> Result<Members, Error> {
        let scheme = if self.is_lattice { Scheme::Lattice } else { Scheme::Pairwise };
        let mut terms = Terms::new("meters", scheme, keys.len() as u32, LENGTH, 0..=u16::MAX.into());
        (terms.post_quantum, terms.dropouts) = (self.post_quantum, f64::from(self.dropouts) / 100.0);
        Members::new(&Group::new(terms, Backend::fastest())?, keys)
    }
}

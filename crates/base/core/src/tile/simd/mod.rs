//! The kernels on a CPU's AES instructions.
//!
//! All are the same generic code, instantiated for each kind of register inside functions that enable its CPU features.

#![allow(unsafe_code)]
#![cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused))]

#[cfg(target_arch = "x86_64")]
#[path = "x86.rs"]
mod arch;
#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
#[path = "arm.rs"]
mod arch;
#[cfg(not(any(
    target_arch = "x86_64",
    all(target_arch = "aarch64", target_feature = "neon", target_endian = "little")
)))]
#[path = "absent.rs"]
mod arch;
mod counter;
mod kernels;
mod vector;

use alloc::boxed::Box;

use super::{Child, Opened, Pair, Row, Sums};
use crate::keystream::{GROUP, STRIDE};
use arch::{Features, run};
use kernels::RoundKeys;

/// Proof that the CPU has the features of one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Support(Features);

#[derive(Debug)]
pub(super) struct Kernel {
    support: Support,
    round_keys: Box<RoundKeys>,
}

impl Support {
    /// The narrowest comes first.
    pub(super) fn detect() -> impl Iterator<Item = Support> {
        Features::detect().map(Support)
    }

    pub(super) fn name(self) -> &'static str {
        self.0.name()
    }

    /// A clock, if only a trial can tell whether it gains on the next narrower kernel.
    pub(super) fn trial_clock(self) -> Option<fn() -> u64> {
        self.0.trial_clock()
    }

    pub(crate) fn schedule(self, key: u128, keys: &mut [u128; 11]) {
        run!(self, counter::schedule(key: u128, keys: &mut [u128; 11]));
    }

    pub(crate) fn add_expansion(
        self,
        keys: &[u128; 11],
        inputs: [u128; 3],
        values: &[[u128; STRIDE]],
        upcoming: &[u128],
        sums: &mut [[u128; STRIDE]],
    ) {
        run!(self, counter::add_expansion(
            keys: &[u128; 11], inputs: [u128; 3], values: &[[u128; STRIDE]], upcoming: &[u128], sums: &mut [[u128; STRIDE]]
        ));
    }

    pub(crate) fn add_words(self, keys: &[u128; 11], first: u128, subtracts: bool, sums: &mut [[u64; 2 * STRIDE]]) {
        run!(self, counter::add_words(keys: &[u128; 11], first: u128, subtracts: bool, sums: &mut [[u64; 2 * STRIDE]]));
    }

    pub(crate) fn hash_each(self, keys: &[u128; 11], tweak: u128, secrets: &mut [[u128; GROUP]]) {
        run!(self, counter::hash_each(keys: &[u128; 11], tweak: u128, secrets: &mut [[u128; GROUP]]));
    }

    pub(crate) fn add_hashes(
        self,
        keys: &[u128; 11],
        secrets: &[u128],
        tweaks: &[[u128; GROUP]],
        sums: &mut [[u64; GROUP]],
    ) {
        run!(self, counter::add_hashes(
            keys: &[u128; 11], secrets: &[u128], tweaks: &[[u128; GROUP]], sums: &mut [[u64; GROUP]]
        ));
    }

    pub(crate) fn dot(self, keys: &[u128; 11], first: u128, words: &[[u64; 2 * STRIDE]], sum: &mut u64) {
        run!(self, counter::dot(keys: &[u128; 11], first: u128, words: &[[u64; 2 * STRIDE]], sum: &mut u64));
    }
}

impl Kernel {
    pub(super) fn new(support: Support) -> Self {
        Kernel { support, round_keys: Box::new([Row::ZERO; 11]) }
    }

    pub(super) fn set_keys(&mut self, keys: &Row) {
        let round_keys = &mut *self.round_keys;
        run!(self.support, kernels::expand(keys: &Row, round_keys: &mut RoundKeys));
    }

    pub(super) fn descend(&self, parents: &Row, corrections: &Row, child: Child<'_>, children: &mut Row) {
        let keys = &*self.round_keys;
        run!(self.support, kernels::descend(
            keys: &RoundKeys, parents: &Row, corrections: &Row, child: Child<'_>, children: &mut Row ));
    }

    pub(super) fn open(&self, nodes: &Row, outputs: &Row, mode: Sums, opened: &mut Opened) {
        let keys = &*self.round_keys;
        run!(self.support, kernels::open(keys: &RoundKeys, nodes: &Row, outputs: &Row, mode: Sums, opened: &mut Opened));
    }

    pub(super) fn masks(&self, secrets: &Row, streams: &[u8], tweaks: &[Pair], mode: Sums, sums: &mut [Pair]) {
        let keys = &*self.round_keys;
        run!(self.support, kernels::masks(
            keys: &RoundKeys, secrets: &Row, streams: &[u8], tweaks: &[Pair], mode: Sums, sums: &mut [Pair]
        ));
    }
}

//! The x86-64 kernels: AES-NI on one block per register, and VAES on two.
//!
//! Both are the same generic code, instantiated inside functions that enable the CPU features.

#![allow(unsafe_code)]

mod counter;
mod kernels;
mod vector;

use alloc::boxed::Box;
use core::arch::x86_64::{__m128i, __m256i};

use super::{Child, Opened, Pair, Row, Sums};
use crate::keystream::{GROUP, STRIDE};
use kernels::RoundKeys;

cpufeatures::new!(has_aes_ni, "aes", "avx");
cpufeatures::new!(has_vaes, "aes", "avx2", "vaes");

/// Proof that the CPU has the features of one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Support(Features);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Features {
    AesNi,
    Vaes,
}

impl Support {
    pub(super) fn detect() -> impl Iterator<Item = Support> {
        [(has_aes_ni::get(), Features::AesNi), (has_vaes::get(), Features::Vaes)]
            .into_iter()
            .filter_map(|(present, features)| present.then_some(Support(features)))
    }

    pub(super) fn name(self) -> &'static str {
        match self.0 {
            Features::AesNi => "aes-ni",
            Features::Vaes => "vaes",
        }
    }
}

#[derive(Debug)]
pub(super) struct Kernel {
    support: Support,
    round_keys: Box<RoundKeys>,
}

/// Calls a kernel with the widest vector that `$support` proves usable.
macro_rules! run {
    ($support:expr, $module:ident::$name:ident($($argument:ident: $type:ty),*)) => {{
        #[target_feature(enable = "aes,avx")]
        fn aes_ni($($argument: $type),*) {
            // SAFETY: this function enables the features that `__m128i`'s operations need.
            unsafe { $module::$name::<__m128i>($($argument),*) }
        }
        #[target_feature(enable = "aes,avx2,vaes")]
        fn vaes($($argument: $type),*) {
            // SAFETY: this function enables the features that `__m256i`'s operations need.
            unsafe { $module::$name::<__m256i>($($argument),*) }
        }
        match $support.0 {
            // SAFETY: `Support::detect` made this value only after finding AES-NI and AVX.
            Features::AesNi => unsafe { aes_ni($($argument),*) },
            // SAFETY: `Support::detect` made this value only after finding AES-NI, AVX2 and VAES.
            Features::Vaes => unsafe { vaes($($argument),*) },
        }
    }};
}

impl Support {
    pub(crate) fn schedule(self, key: u128) -> [u128; 11] {
        let keys = &mut [0; 11];
        run!(self, counter::schedule(key: u128, keys: &mut [u128; 11]));
        *keys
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

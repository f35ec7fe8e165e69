//! 64-bit ARM: NEON with the AES instructions, on one block per register.
//!
//! `AESE` adds its key first, where x86 adds it last. So each round here gets a key of zero and is followed by an XOR, and the
//! compiler folds that into the next round's `AESE`.

use core::arch::aarch64::*;

use super::vector::{Vector, in_order, operations};

cpufeatures::new!(has_aes, "aes");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Features;

impl Features {
    pub(super) fn detect() -> impl Iterator<Item = Features> {
        has_aes::get().then_some(Features).into_iter()
    }

    pub(super) fn name(self) -> &'static str {
        "armv8"
    }

    pub(super) fn trial_clock(self) -> Option<fn() -> u64> {
        None
    }
}

/// Calls a kernel, which `$support` proves usable.
macro_rules! run {
    ($support:expr, $module:ident::$name:ident($($argument:ident: $type:ty),*)) => {{
        #[target_feature(enable = "aes")]
        fn armv8($($argument: $type),*) {
            // SAFETY: this function enables the features that `uint64x2_t`'s operations need.
            unsafe { $module::$name::<core::arch::aarch64::uint64x2_t>($($argument),*) }
        }
        let Features = $support.0;
        // SAFETY: a `Support` holds only what `Features::detect` gave, which found the AES instructions.
        unsafe { armv8($($argument),*) }
    }};
}
pub(super) use run;

in_order!(in_order, uint8x16_t, "neon", vreg, "/* {0:v} */");

impl Vector for uint64x2_t {
    type Single = Self;
    type ForPairs = Self;

    const BLOCKS: usize = 1;

    operations! {
        fn load(blocks: &[u128], at: usize) -> Self { Self::splat(&blocks[at]) }
        fn store(self, blocks: &mut [u128], at: usize) { vst1q_u64((&raw mut blocks[at]).cast(), self) }
        fn splat(block: &u128) -> Self { vld1q_u64(core::ptr::from_ref(block).cast()) }
        fn xor(self, other: Self) -> Self { veorq_u64(self, other) }
        fn and(self, other: Self) -> Self { vandq_u64(self, other) }
        fn add_words(self, other: Self) -> Self { vaddq_u64(self, other) }
        fn subtract_words(self, other: Self) -> Self { vsubq_u64(self, other) }
        fn add_blocks(self, second: Self, third: Self) -> Self {{
            let two = self.add_words(second);
            let three = two.add_words(third);
            let carries = vcltq_u64(two, self).add_words(vcltq_u64(three, two));
            three.subtract_words(vextq_u64::<1>(vdupq_n_u64(0), carries))
        }}
        fn load_words(words: &[u64], at: usize) -> Self { vld1q_u64(words[at..at + 2].as_ptr()) }
        fn store_words(self, words: &mut [u64], at: usize) { vst1q_u64(words[at..at + 2].as_mut_ptr(), self) }
        fn multiply_low_halves(self, other: Self) -> Self { vmull_u32(vmovn_u64(self), vmovn_u64(other)) }
        fn add_crossed_halves(self, left: Self, right: Self) -> Self {{
            let (left, right) = (vreinterpretq_u32_u64(left), vrev64q_u32(vreinterpretq_u32_u64(right)));
            vreinterpretq_u64_u32(vmlaq_u32(vreinterpretq_u32_u64(self), left, right))
        }}
        fn shift_words_right(self, bits: u32) -> Self { vshlq_u64(self, vdupq_n_s64(-i64::from(bits))) }
        fn if_low_bit(self, control: Self) -> Self { self.and(vdupq_laneq_u64::<0>(vtstq_u64(control, vdupq_n_u64(1)))) }
        fn xor_columns_upward(self) -> Self {{
            let pairs = self.xor(vreinterpretq_u64_u32(vextq_u32::<3>(vdupq_n_u32(0), vreinterpretq_u32_u64(self))));
            pairs.xor(vextq_u64::<1>(vdupq_n_u64(0), pairs))
        }}
        fn shuffle_bytes(self, order: Self) -> Self {
            vreinterpretq_u64_u8(vqtbl1q_u8(vreinterpretq_u8_u64(self), vreinterpretq_u8_u64(order)))
        }
        fn aes_round(self, key: Self) -> Self {
            vreinterpretq_u64_u8(in_order(vaesmcq_u8(vaeseq_u8(vreinterpretq_u8_u64(self), vdupq_n_u8(0))))).xor(key)
        }
        fn aes_last_round(self, key: Self) -> Self {
            vreinterpretq_u64_u8(vaeseq_u8(vreinterpretq_u8_u64(self), vdupq_n_u8(0))).xor(key)
        }
    }
}

//! x86-64: AES-NI on one block per register, and VAES on two or four.
//!
//! `__m128i` needs AES-NI and AVX, `__m256i` also AVX2 and VAES, and `__m512i` also AVX-512 F, BW and VL.

use core::arch::x86_64::*;

use super::vector::{Vector, in_order, operations};

cpufeatures::new!(has_aes_ni, "aes", "avx");
cpufeatures::new!(has_vaes, "aes", "avx2", "vaes");
cpufeatures::new!(has_vaes_512, "aes", "avx2", "vaes", "avx512f", "avx512bw", "avx512vl");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Features {
    AesNi,
    Vaes,
    Vaes512,
}

impl Features {
    pub(super) fn detect() -> impl Iterator<Item = Features> {
        [
            (has_aes_ni::get(), Features::AesNi),
            (has_vaes::get(), Features::Vaes),
            (has_vaes_512::get(), Features::Vaes512),
        ]
        .into_iter()
        .filter_map(|(is_present, features)| is_present.then_some(features))
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Features::AesNi => "aes-ni",
            Features::Vaes => "vaes",
            Features::Vaes512 => "vaes-512",
        }
    }

    /// A clock, if only a trial can tell whether these gain. Many CPUs take twice as long for a register of twice the width.
    pub(super) fn trial_clock(self) -> Option<fn() -> u64> {
        // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
        (self == Features::Vaes512).then_some(|| unsafe { _rdtsc() })
    }
}

/// Calls a kernel with the widest vector that `$support` proves usable.
macro_rules! run {
    ($support:expr, $module:ident::$name:ident($($argument:ident: $type:ty),*)) => {{
        use core::arch::x86_64::{__m128i, __m256i, __m512i};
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
        #[target_feature(enable = "aes,avx2,vaes,avx512f,avx512bw,avx512vl")]
        fn vaes_512($($argument: $type),*) {
            // SAFETY: this function enables the features that `__m512i`'s operations need.
            unsafe { $module::$name::<__m512i>($($argument),*) }
        }
        // SAFETY: a `Support` holds only what `Features::detect` gave, which found all that its function enables.
        unsafe {
            match $support.0 {
                Features::AesNi => aes_ni($($argument),*),
                Features::Vaes => vaes($($argument),*),
                Features::Vaes512 => vaes_512($($argument),*),
            }
        }
    }};
}
pub(super) use run;

in_order!(in_order_128, __m128i, "avx", xmm_reg, "/* {0} */");
in_order!(in_order_256, __m256i, "avx", ymm_reg, "/* {0} */");
in_order!(in_order_512, __m512i, "avx512f", zmm_reg, "/* {0} */");

impl Vector for __m128i {
    type Single = Self;
    type ForPairs = Self;

    const BLOCKS: usize = 1;

    operations! {
        fn load(blocks: &[u128], at: usize) -> Self { Self::splat(&blocks[at]) }
        fn store(self, blocks: &mut [u128], at: usize) { _mm_storeu_si128((&raw mut blocks[at]).cast(), self) }
        fn splat(block: &u128) -> Self { _mm_loadu_si128(core::ptr::from_ref(block).cast()) }
        fn xor(self, other: Self) -> Self { _mm_xor_si128(self, other) }
        fn and(self, other: Self) -> Self { _mm_and_si128(self, other) }
        fn add_words(self, other: Self) -> Self { _mm_add_epi64(self, other) }
        fn subtract_words(self, other: Self) -> Self { _mm_sub_epi64(self, other) }
        fn add_blocks(self, second: Self, third: Self) -> Self {{
            let sign = _mm_set1_epi64x(i64::MIN);
            let (one, two) = (self.xor(sign), self.xor(sign).add_words(second));
            let three = two.add_words(third);
            let carries = _mm_cmpgt_epi64(one, two).add_words(_mm_cmpgt_epi64(two, three));
            three.xor(sign).subtract_words(_mm_slli_si128::<8>(carries))
        }}
        fn load_words(words: &[u64], at: usize) -> Self { _mm_loadu_si128(words[at..at + 2].as_ptr().cast()) }
        fn store_words(self, words: &mut [u64], at: usize) {
            _mm_storeu_si128(words[at..at + 2].as_mut_ptr().cast(), self)
        }
        fn multiply_low_halves(self, other: Self) -> Self { _mm_mul_epu32(self, other) }
        fn add_crossed_halves(self, left: Self, right: Self) -> Self {
            _mm_add_epi32(self, _mm_mullo_epi32(left, _mm_shuffle_epi32::<0b1011_0001>(right)))
        }
        fn shift_words_right(self, bits: u32) -> Self { _mm_srl_epi64(self, _mm_cvtsi32_si128(bits as i32)) }
        fn if_low_bit(self, control: Self) -> Self {
            self.and(_mm_shuffle_epi32::<0>(_mm_srai_epi32::<31>(_mm_slli_epi32::<31>(control))))
        }
        fn xor_columns_upward(self) -> Self {{
            let pairs = self.xor(_mm_slli_si128::<4>(self));
            pairs.xor(_mm_slli_si128::<8>(pairs))
        }}
        fn shuffle_bytes(self, order: Self) -> Self { _mm_shuffle_epi8(self, order) }
        fn aes_round(self, key: Self) -> Self { in_order_128(_mm_aesenc_si128(self, key)) }
        fn aes_last_round(self, key: Self) -> Self { _mm_aesenclast_si128(self, key) }
    }
}

impl Vector for __m256i {
    type Single = __m128i;
    type ForPairs = Self;

    const BLOCKS: usize = 2;

    operations! {
        fn load(blocks: &[u128], at: usize) -> Self { _mm256_loadu_si256(blocks[at..at + 2].as_ptr().cast()) }
        fn store(self, blocks: &mut [u128], at: usize) {
            _mm256_storeu_si256(blocks[at..at + 2].as_mut_ptr().cast(), self)
        }
        fn splat(block: &u128) -> Self { in_order_256(_mm256_broadcastsi128_si256(__m128i::splat(block))) }
        fn xor(self, other: Self) -> Self { _mm256_xor_si256(self, other) }
        fn and(self, other: Self) -> Self { _mm256_and_si256(self, other) }
        fn add_words(self, other: Self) -> Self { _mm256_add_epi64(self, other) }
        fn subtract_words(self, other: Self) -> Self { _mm256_sub_epi64(self, other) }
        fn add_blocks(self, second: Self, third: Self) -> Self {{
            let sign = _mm256_set1_epi64x(i64::MIN);
            let (one, two) = (self.xor(sign), self.xor(sign).add_words(second));
            let three = two.add_words(third);
            let carries = _mm256_cmpgt_epi64(one, two).add_words(_mm256_cmpgt_epi64(two, three));
            three.xor(sign).subtract_words(_mm256_slli_si256::<8>(carries))
        }}
        fn load_words(words: &[u64], at: usize) -> Self { _mm256_loadu_si256(words[at..at + 4].as_ptr().cast()) }
        fn store_words(self, words: &mut [u64], at: usize) {
            _mm256_storeu_si256(words[at..at + 4].as_mut_ptr().cast(), self)
        }
        fn multiply_low_halves(self, other: Self) -> Self { _mm256_mul_epu32(self, other) }
        fn add_crossed_halves(self, left: Self, right: Self) -> Self {
            _mm256_add_epi32(self, _mm256_mullo_epi32(left, _mm256_shuffle_epi32::<0b1011_0001>(right)))
        }
        fn shift_words_right(self, bits: u32) -> Self { _mm256_srl_epi64(self, _mm_cvtsi32_si128(bits as i32)) }
        fn if_low_bit(self, control: Self) -> Self {
            self.and(_mm256_shuffle_epi32::<0>(_mm256_srai_epi32::<31>(_mm256_slli_epi32::<31>(control))))
        }
        fn xor_columns_upward(self) -> Self {{
            let pairs = self.xor(_mm256_slli_si256::<4>(self));
            pairs.xor(_mm256_slli_si256::<8>(pairs))
        }}
        fn shuffle_bytes(self, order: Self) -> Self { _mm256_shuffle_epi8(self, order) }
        fn aes_round(self, key: Self) -> Self { in_order_256(_mm256_aesenc_epi128(self, key)) }
        fn aes_last_round(self, key: Self) -> Self { _mm256_aesenclast_epi128(self, key) }
    }
}

impl Vector for __m512i {
    type Single = __m128i;
    type ForPairs = __m256i;

    const BLOCKS: usize = 4;

    operations! {
        fn load(blocks: &[u128], at: usize) -> Self { _mm512_loadu_si512(blocks[at..at + 4].as_ptr().cast()) }
        fn store(self, blocks: &mut [u128], at: usize) {
            _mm512_storeu_si512(blocks[at..at + 4].as_mut_ptr().cast(), self)
        }
        fn splat(block: &u128) -> Self { _mm512_broadcast_i32x4(__m128i::splat(block)) }
        fn xor(self, other: Self) -> Self { _mm512_xor_si512(self, other) }
        fn and(self, other: Self) -> Self { _mm512_and_si512(self, other) }
        fn add_words(self, other: Self) -> Self { _mm512_add_epi64(self, other) }
        fn subtract_words(self, other: Self) -> Self { _mm512_sub_epi64(self, other) }
        fn add_blocks(self, second: Self, third: Self) -> Self {{
            let (two, one) = (self.add_words(second), _mm512_set1_epi64(1));
            let three = two.add_words(third);
            let carries = _mm512_maskz_mov_epi64(_mm512_cmplt_epu64_mask(two, self), one);
            let carries = _mm512_mask_add_epi64(carries, _mm512_cmplt_epu64_mask(three, two), carries, one);
            three.add_words(_mm512_bslli_epi128::<8>(carries))
        }}
        fn load_words(words: &[u64], at: usize) -> Self { _mm512_loadu_si512(words[at..at + 8].as_ptr().cast()) }
        fn store_words(self, words: &mut [u64], at: usize) {
            _mm512_storeu_si512(words[at..at + 8].as_mut_ptr().cast(), self)
        }
        fn multiply_low_halves(self, other: Self) -> Self { _mm512_mul_epu32(self, other) }
        fn add_crossed_halves(self, left: Self, right: Self) -> Self {
            _mm512_add_epi32(self, _mm512_mullo_epi32(left, _mm512_shuffle_epi32::<0b1011_0001>(right)))
        }
        fn shift_words_right(self, bits: u32) -> Self { _mm512_srl_epi64(self, _mm_cvtsi32_si128(bits as i32)) }
        fn if_low_bit(self, control: Self) -> Self {
            self.and(_mm512_shuffle_epi32::<0>(_mm512_srai_epi32::<31>(_mm512_slli_epi32::<31>(control))))
        }
        fn xor_columns_upward(self) -> Self {{
            let pairs = self.xor(_mm512_bslli_epi128::<4>(self));
            pairs.xor(_mm512_bslli_epi128::<8>(pairs))
        }}
        fn shuffle_bytes(self, order: Self) -> Self { _mm512_shuffle_epi8(self, order) }
        fn aes_round(self, key: Self) -> Self { in_order_512(_mm512_aesenc_epi128(self, key)) }
        fn aes_last_round(self, key: Self) -> Self { _mm512_aesenclast_epi128(self, key) }
    }
}

//! The few vector operations that the kernels need, on 128-bit and 256-bit registers.

use core::arch::asm;
use core::arch::x86_64::*;

/// A register of [`Vector::BLOCKS`] AES blocks. Every operation acts on each block separately.
///
/// # Safety
///
/// Every method requires the CPU features of its type: AES-NI and AVX for `__m128i`, and also
/// AVX2 and VAES for `__m256i`. Memory is reached through checked slices only.
pub(super) trait Vector: Copy {
    const BLOCKS: usize;

    /// Loads the blocks from `blocks[at]` on.
    unsafe fn load(blocks: &[u128], at: usize) -> Self;
    unsafe fn store(self, blocks: &mut [u128], at: usize);
    unsafe fn load_words(words: &[u64], at: usize) -> Self;
    unsafe fn store_words(self, words: &mut [u64], at: usize);
    unsafe fn splat(block: &u128) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn add_words(self, other: Self) -> Self;
    unsafe fn subtract_words(self, other: Self) -> Self;
    /// Modulo 2^128. A low word has carried if its sum is below a term, as unsigned.
    unsafe fn add_blocks(self, second: Self, third: Self) -> Self;
    /// The whole products of the words' low halves.
    unsafe fn multiply_low_halves(self, other: Self) -> Self;
    /// Adds to each half of a word, modulo 2^32, the product of that half of `left` and the other half of `right`.
    unsafe fn add_crossed_halves(self, left: Self, right: Self) -> Self;
    unsafe fn shift_words_right(self, bits: u32) -> Self;
    /// Each block of `self` where the block of `control` has its low bit set, and zeros elsewhere.
    unsafe fn if_low_bit(self, control: Self) -> Self;
    /// Replaces each 32-bit column by the XOR of itself and the columns before it.
    unsafe fn xor_columns_upward(self) -> Self;
    unsafe fn shuffle_bytes(self, order: Self) -> Self;
    unsafe fn aes_round(self, key: Self) -> Self;
    unsafe fn aes_last_round(self, key: Self) -> Self;
}

/// Defines an identity function that the compiler may not move past another of its calls. Left to
/// itself, it undoes the kernels' interleaving and finishes one block before it starts the next.
macro_rules! in_order {
    ($name:ident, $vector:ty, $class:ident) => {
        #[inline]
        #[target_feature(enable = "avx")]
        fn $name(mut value: $vector) -> $vector {
            // SAFETY: the assembly is a comment, so it touches nothing.
            unsafe { asm!("/* {0} */", inout($class) value, options(nomem, nostack, preserves_flags)) };
            value
        }
    };
}
in_order!(in_order_128, __m128i, xmm_reg);
in_order!(in_order_256, __m256i, ymm_reg);

/// Defines methods whose whole body is one unsafe expression.
macro_rules! operations {
    ($(fn $name:ident($($parameter:tt)*) $(-> $output:ty)? { $body:expr })*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameter)*) $(-> $output)? {
            // SAFETY: the caller guarantees the CPU features. Each pointer comes from a reference
            // or a checked slice as long as the register, and no access needs alignment.
            unsafe { $body }
        }
    )*};
}

impl Vector for __m128i {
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

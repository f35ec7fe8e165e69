//! The inverse transform, four butterflies at a time.

#![allow(unsafe_code)]

use core::arch::x86_64::*;

use super::Factor;

cpufeatures::new!(has_avx2, "avx2");

/// Proof that the CPU has AVX2.
#[derive(Clone, Copy, Debug)]
pub(super) struct Support(());

impl Support {
    pub(super) fn detect() -> Option<Support> {
        has_avx2::get().then_some(Support(()))
    }

    /// From words below 2q to words below q.
    pub(super) fn invert(self, q: u64, roots: &[Factor], words: &mut [u64]) {
        // SAFETY: `detect` made this value only after finding AVX2.
        unsafe { invert(q, roots, words.as_chunks_mut().0) }
    }

    pub(super) fn add_valid(self, q: u64, sums: &mut [u64], words: &[[u8; 8]]) -> bool {
        #[target_feature(enable = "avx2")]
        fn add_valid(q: u64, sums: &mut [u64], words: &[[u8; 8]]) -> bool {
            super::add_valid(q, sums, words)
        }
        // SAFETY: `detect` made this value only after finding AVX2.
        unsafe { add_valid(q, sums, words) }
    }
}

#[inline]
fn load(words: [u64; 4]) -> __m256i {
    // SAFETY: the types have one size, and any bits are valid in both.
    unsafe { core::mem::transmute(words) }
}

#[inline]
fn store(vector: __m256i) -> [u64; 4] {
    // SAFETY: as in `load`.
    unsafe { core::mem::transmute(vector) }
}

#[inline]
fn spread(roots: [Factor; 4]) -> [__m256i; 2] {
    [load(roots.map(|root| root.value)), load(roots.map(|root| root.quotient))]
}

#[target_feature(enable = "avx2")]
fn invert(q: u64, roots: &[Factor], quads: &mut [[u64; 4]]) {
    let (q, degree) = (load([q; 4]), roots.len());
    // The first two layers pair words within a register, so they shuffle two registers into halves and back.
    let first_roots = roots[degree / 2..].as_chunks::<4>().0.iter().zip(roots[degree / 4..].as_chunks::<2>().0);
    for ([one, other], (&[a, b, c, d], &[e, f])) in quads.as_chunks_mut().0.iter_mut().zip(first_roots) {
        let (x, y) = (load(*one), load(*other));
        let (x, y) = butterfly(q, _mm256_unpacklo_epi64(x, y), _mm256_unpackhi_epi64(x, y), spread([a, c, b, d]));
        let (low, high) = (_mm256_permute2x128_si256::<0x20>(x, y), _mm256_permute2x128_si256::<0x31>(x, y));
        let (x, y) = butterfly(q, low, high, spread([e, f, e, f]));
        *one = store(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_unpacklo_epi64(x, y)));
        *other = store(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_unpackhi_epi64(x, y)));
    }
    for layer in 2..degree.ilog2() {
        let half = 1 << (layer - 2);
        for (block, &root) in quads.chunks_exact_mut(2 * half).zip(&roots[degree >> (layer + 1)..]) {
            let ((low, high), root) = (block.split_at_mut(half), spread([root; 4]));
            for (low, high) in low.iter_mut().zip(high) {
                let (x, y) = butterfly(q, load(*low), load(*high), root);
                (*low, *high) = (store(x), store(y));
            }
        }
    }
    // Where it sees that a word may be stored unchanged, the compiler makes the store itself conditional.
    for quad in quads {
        *quad = store(reduce_once(opaque(load(*quad)), q));
    }
}

/// The sum, and the difference times the root. All are below 2q.
#[inline]
#[target_feature(enable = "avx2")]
fn butterfly(q: __m256i, low: __m256i, high: __m256i, [root, quotient]: [__m256i; 2]) -> (__m256i, __m256i) {
    let twice = _mm256_add_epi64(q, q);
    let difference = _mm256_sub_epi64(_mm256_add_epi64(low, twice), high);
    let scaled = _mm256_sub_epi64(low_product(difference, root), low_product(high_product(difference, quotient), q));
    (reduce_once(_mm256_add_epi64(low, high), twice), scaled)
}

#[inline]
#[target_feature(enable = "avx2")]
fn reduce_once(words: __m256i, bound: __m256i) -> __m256i {
    let less = _mm256_castsi256_pd(_mm256_sub_epi64(words, bound));
    _mm256_castpd_si256(_mm256_blendv_pd(less, _mm256_castsi256_pd(words), less))
}

#[inline]
#[target_feature(enable = "avx2")]
fn opaque(mut words: __m256i) -> __m256i {
    // SAFETY: the assembly is a comment, so it touches nothing.
    unsafe { core::arch::asm!("/* {0} */", inout(ymm_reg) words, options(pure, nomem, nostack, preserves_flags)) };
    words
}

/// Each word's upper half, where a product reads its lower one.
#[inline]
#[target_feature(enable = "avx2")]
fn upper(words: __m256i) -> __m256i {
    _mm256_srli_epi64::<32>(words)
}

#[inline]
#[target_feature(enable = "avx2")]
fn low_product(x: __m256i, y: __m256i) -> __m256i {
    let middle = _mm256_add_epi64(_mm256_mul_epu32(upper(x), y), _mm256_mul_epu32(x, upper(y)));
    _mm256_add_epi64(_mm256_mul_epu32(x, y), _mm256_slli_epi64::<32>(middle))
}

#[inline]
#[target_feature(enable = "avx2")]
fn high_product(x: __m256i, y: __m256i) -> __m256i {
    let first = _mm256_add_epi64(_mm256_mul_epu32(upper(x), y), upper(_mm256_mul_epu32(x, y)));
    let second = _mm256_add_epi64(_mm256_mul_epu32(x, upper(y)), _mm256_and_si256(first, load([u32::MAX.into(); 4])));
    _mm256_add_epi64(_mm256_mul_epu32(upper(x), upper(y)), _mm256_add_epi64(upper(first), upper(second)))
}

//! The loops of `kernel` on MULX, ADX and AVX2. Compilers do not keep two chains of carries, so two are assembly.

#![allow(unsafe_code)]

use core::arch::asm;
use core::arch::x86_64::*;

use super::kernel::{BLOCK, Block, FOLDED, SIEVED};

cpufeatures::new!(has_all, "bmi2", "adx", "avx2");

/// Proof that the CPU has BMI2, ADX and AVX2.
#[derive(Clone, Copy, Debug)]
pub(super) struct Support(());

/// One column of a row. Its high half lands in the register that the column before has just read, which moves the
/// window down one word for free.
macro_rules! column {
    ($offset:literal, $below:literal, $own:literal, $above:literal) => {
        concat!(
            concat!("mulx ", $own, ", rax, [rsi + ", $offset, "]\n"),
            concat!("adcx ", $below, ", rax\n"),
            concat!("adox ", $own, ", ", $above, "\n"),
        )
    };
}

impl Support {
    pub(super) fn detect() -> Option<Support> {
        has_all::get().then_some(Support(()))
    }

    #[inline(always)]
    pub(super) fn accumulate(self, block: &Block, words: &[u64], sums: &mut [u64]) -> Block {
        assert!(words.len() == sums.len());
        let mut window = [0; BLOCK];
        if words.is_empty() {
            return window;
        }
        // SAFETY: `detect` found BMI2 and ADX. The loop reads the eight words of `block`, and goes once through
        // `words` and `sums`, which have one length above zero. It restores rbx and the stack pointer.
        unsafe {
            asm!(
                "push rbx",
                "push rax",
                "2:",
                "mov rdx, [rcx]",
                "xor eax, eax",
                "mov rbx, r8",
                "adox rbx, [rdi]",
                column!(0, "rbx", "r8", "r9"),
                "mov [rdi], rbx",
                column!(8, "r8", "r9", "r10"),
                column!(16, "r9", "r10", "r11"),
                column!(24, "r10", "r11", "r12"),
                column!(32, "r11", "r12", "r13"),
                column!(40, "r12", "r13", "r14"),
                column!(48, "r13", "r14", "r15"),
                "mov ebx, 0",
                column!(56, "r14", "r15", "rbx"),
                "adcx r15, rbx",
                "lea rcx, [rcx + 8]",
                "lea rdi, [rdi + 8]",
                "cmp rcx, [rsp]",
                "jne 2b",
                "pop rax",
                "pop rbx",
                in("rsi") block.as_ptr(),
                inout("rcx") words.as_ptr() => _,
                inout("rax") words.as_ptr_range().end => _,
                inout("rdi") sums.as_mut_ptr() => _,
                out("rdx") _,
                inout("r8") window[0], inout("r9") window[1], inout("r10") window[2], inout("r11") window[3],
                inout("r12") window[4], inout("r13") window[5], inout("r14") window[6], inout("r15") window[7],
            );
        }
        window
    }

    #[inline(always)]
    pub(super) fn scale(self, words: &[u64; FOLDED], factor: u64, product: &mut [u64; FOLDED]) -> u64 {
        let top;
        // SAFETY: `detect` found BMI2. The offsets reach the 24 words of each array, and no further.
        unsafe {
            asm!(
                "xor {top:e}, {top:e}",
                ".irp offset, 0, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176",
                "mulx {high}, {low}, [{words} + \\offset]",
                "adc {low}, {top}",
                "mov [{product} + \\offset], {low}",
                "mulx {top}, {low}, [{words} + \\offset + 8]",
                "adc {low}, {high}",
                "mov [{product} + \\offset + 8], {low}",
                ".endr",
                "adc {top}, 0",
                words = in(reg) words.as_ptr(),
                product = in(reg) product.as_mut_ptr(),
                in("rdx") factor,
                top = out(reg) top,
                high = out(reg) _,
                low = out(reg) _,
                options(nostack),
            );
        }
        top
    }

    #[inline(always)]
    pub(super) fn sieve(self, words: &[u64; SIEVED + 2], low: u8, high: u8) -> u64 {
        // SAFETY: `detect` found AVX2.
        unsafe { sieve(words, low, high) }
    }

    #[inline(always)]
    pub(super) fn sieve_short(self, words: &[u64; SIEVED + 2], zeros: u32) -> u64 {
        #[target_feature(enable = "avx2")]
        fn sieve_short(words: &[u64; SIEVED + 2], zeros: u32) -> u64 {
            super::kernel::sieve_short(words, zeros)
        }
        // SAFETY: `detect` found AVX2.
        unsafe { sieve_short(words, zeros) }
    }
}

#[target_feature(enable = "avx2")]
fn sieve(words: &[u64; SIEVED + 2], low: u8, high: u8) -> u64 {
    let (low, high, zero) = (_mm256_set1_epi8(low as i8), _mm256_set1_epi8(high as i8), _mm256_setzero_si256());
    let mut clear = 0;
    for vector in 0..SIEVED / 4 {
        // SAFETY: the loads are unaligned, and span bytes 7 to 8 × (SIEVED + 1) of the array.
        let load = |byte: usize| unsafe { _mm256_loadu_si256(words.as_ptr().byte_add(32 * vector + byte).cast()) };
        let sides = _mm256_min_epu8(_mm256_and_si256(load(7), high), _mm256_and_si256(load(9), low));
        let hits = _mm256_cmpeq_epi8(_mm256_or_si256(load(8), sides), zero);
        clear |= (_mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(hits, zero))) as u64) << (4 * vector);
    }
    clear ^ ((1 << SIEVED) - 1)
}

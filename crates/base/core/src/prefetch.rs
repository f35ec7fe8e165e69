//! A cache hint.

#![allow(unsafe_code)]

/// Asks the CPU to start loading the cache line that holds `value`. Does nothing on other
/// architectures than x86-64 and 64-bit ARM.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults or changes memory.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(core::ptr::from_ref(value).cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults or changes memory.
    unsafe {
        core::arch::asm!("prfm pldl2keep, [{0}]", in(reg) value, options(readonly, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = value;
}

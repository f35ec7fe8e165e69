//! What the library takes from firmware, where there is no operating system.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::c_void;
use core::{fmt, ptr};

use rand_core::{TryCryptoRng, TryRng, utils};
use veilsum_device::reporter::Options;

use crate::code::Outcome;

unsafe extern "C" {
    /// The firmware defines this. It fills `bytes` from a generator that is fit for keys, or returns false.
    pub(crate) fn veilsum_platform_random(bytes: *mut u8, length: usize) -> bool;

    /// The firmware defines this. Like `malloc`, it returns `size` bytes at a multiple of 8, or NULL.
    pub(crate) fn veilsum_platform_alloc(size: usize) -> *mut c_void;

    /// The firmware defines this. It takes back a block from `veilsum_platform_alloc`, which the library has wiped.
    pub(crate) fn veilsum_platform_free(block: *mut c_void);

    /// The firmware defines this, and must not return from it. It is called when memory runs out, or on a bug in the
    /// library. The stored state is intact, so a reset is safe.
    pub(crate) fn veilsum_platform_halt();
}

/// Small, so that a long outage refuses readings before it exhausts the heap.
pub(crate) fn default_options() -> Options {
    let mut options = Options::default();
    (options.rounds_per_upload, options.kept_rounds, options.capacity) = (1, 4, 24);
    options
}

/// Nothing unwinds here: a panic ends in `veilsum_platform_halt`.
pub(crate) fn contain(call: impl FnOnce() -> Outcome) -> Outcome {
    call()
}

#[panic_handler]
fn halt(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        // SAFETY: it takes no arguments, and the loop covers one that returns after all.
        unsafe { veilsum_platform_halt() }
    }
}

pub(crate) struct Heap;

// SAFETY: the firmware promises distinct blocks at multiples of 8, and stricter layouts are refused.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() > 8 {
            return ptr::null_mut();
        }
        // SAFETY: it takes any size.
        unsafe { veilsum_platform_alloc(layout.size()).cast() }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the block came from `alloc`.
        unsafe { veilsum_platform_free(block.cast()) }
    }
}

pub(crate) struct Random;

impl TryRng for Random {
    type Error = fmt::Error;

    fn try_next_u32(&mut self) -> Result<u32, fmt::Error> {
        utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, fmt::Error> {
        utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), fmt::Error> {
        // SAFETY: the pointer and the length are those of one writable slice.
        unsafe { veilsum_platform_random(bytes.as_mut_ptr(), bytes.len()) }.then_some(()).ok_or(fmt::Error)
    }
}

impl TryCryptoRng for Random {}

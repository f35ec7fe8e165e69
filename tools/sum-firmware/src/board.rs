//! The entry point, the heap, and safe calls to `bindings/c/firmware/board.h`.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::ffi::{CStr, c_char, c_void};
use core::mem::MaybeUninit;
use core::{fmt, slice};

use rand_core::{TryCryptoRng, TryRng, utils};
use zeroize::Zeroize;

#[repr(C)]
struct Reading {
    time: i64,
    kwh: [u8; 16],
}

unsafe extern "C" {
    fn board_halt(why: *const c_char) -> !;
    fn board_random(bytes: *mut u8, length: usize) -> bool;
    safe fn clock_now() -> i64;
    safe fn sensor_read(stored: u64, reading: &mut Reading) -> bool;
    fn modem_post(path: *const c_char, body: *const u8, length: usize, reply_length: &mut usize) -> i32;
    fn modem_read(reply: *mut u8, length: usize);
    safe fn memalign(alignment: usize, size: usize) -> *mut c_void;
    fn free(block: *mut c_void);
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let Err(error) = crate::party::run();
    halt(CStr::from_bytes_until_nul(format!("{error}\0").as_bytes()).unwrap_or_default())
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    halt(c"out of memory, or a bug")
}

pub(crate) fn halt(why: &CStr) -> ! {
    // SAFETY: the text ends in a zero.
    unsafe { board_halt(why.as_ptr()) }
}

/// Seconds from 1970. Under qemu the host supplies them. A real board needs a clock that the aggregator cannot set back.
pub(crate) fn now() -> u64 {
    u64::try_from(clock_now() / 1_000_000).unwrap_or_else(|_| halt(c"the clock is not set"))
}

/// The reading after the first `taken`, as a whole number.
pub(crate) fn reading(taken: u64) -> i64 {
    let mut reading = Reading { time: 0, kwh: [0; 16] };
    let text = sensor_read(taken, &mut reading).then(|| CStr::from_bytes_until_nul(&reading.kwh).ok()?.to_str().ok());
    text.flatten().and_then(|text| text.parse().ok()).unwrap_or_else(|| halt(c"the sensor has no whole reading"))
}

/// Sends `body`, and returns the reply.
pub(crate) fn post(path: &CStr, body: &[u8]) -> Vec<u8> {
    let mut length = 0;
    // SAFETY: the path ends in a zero, and the body has this length.
    if unsafe { modem_post(path.as_ptr(), body.as_ptr(), body.len(), &mut length) } != 200 {
        halt(c"a request failed");
    }
    let mut reply = vec![0; length];
    // SAFETY: the buffer has this length.
    unsafe { modem_read(reply.as_mut_ptr(), length) };
    reply
}

/// Whatever `board_random` gives. Under qemu the host supplies every byte, and so could derive the party's keys. A real
/// board needs a hardware generator.
pub(crate) struct Entropy;

impl TryRng for Entropy {
    type Error = fmt::Error;

    fn try_next_u32(&mut self) -> Result<u32, fmt::Error> {
        utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, fmt::Error> {
        utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), fmt::Error> {
        // SAFETY: the buffer has this length.
        unsafe { board_random(bytes.as_mut_ptr(), bytes.len()) }.then_some(()).ok_or(fmt::Error)
    }
}

impl TryCryptoRng for Entropy {}

/// The C library's heap, with every block wiped as it is freed.
struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: `memalign` gives a block of this size and alignment, or null, and there is only one thread.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        memalign(layout.align(), layout.size()).cast()
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `memalign` with this size, and its owner has given it up.
        unsafe {
            slice::from_raw_parts_mut(block.cast::<MaybeUninit<u8>>(), layout.size()).zeroize();
            free(block.cast());
        }
    }
}

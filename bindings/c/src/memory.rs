//! The allocator, which wipes every block that it frees.
//!
//! A secret wipes itself when it is dropped, but a list of readings that grows would leave its old block behind.

use core::alloc::{GlobalAlloc, Layout};
use core::mem::MaybeUninit;
use core::slice;

use zeroize::Zeroize;

use crate::platform::Heap;

struct Wiping;

#[global_allocator]
static ALLOCATOR: Wiping = Wiping;

// SAFETY: every block comes from `Heap` and goes back to it. The default `realloc` copies, so it wipes too.
unsafe impl GlobalAlloc for Wiping {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `Heap` has the same contract.
        unsafe { Heap.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block has this layout, and its owner has given it up.
        unsafe {
            slice::from_raw_parts_mut(block.cast::<MaybeUninit<u8>>(), layout.size()).zeroize();
            Heap.dealloc(block, layout);
        }
    }
}

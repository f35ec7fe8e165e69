//! A [`veilsum_device::Reporter`] behind a C interface. `docs/c.md` is the manual.
//!
//! The doc comments of the exports become those of `include/veilsum.h`, so they are written for C.

#![cfg_attr(target_os = "none", no_std)]
// All exports have one contract for their pointers, which the top of the header states.
#![allow(clippy::missing_safety_doc)]

extern crate alloc;

// Only the modules that touch the caller's pointers or the allocator may have `unsafe`.
#[allow(unsafe_code)]
mod arguments;
#[allow(unsafe_code)]
#[cfg(target_os = "none")]
mod bare_metal;
#[allow(unsafe_code)]
mod calls;
mod code;
#[allow(unsafe_code)]
mod exchange;
#[allow(unsafe_code)]
mod handle;
#[cfg(not(target_os = "none"))]
mod hosted;
#[allow(unsafe_code)]
mod memory;
#[allow(unsafe_code)]
mod status;

pub use arguments::{VEILSUM_NOW, VeilsumField};
#[cfg(target_os = "none")]
use bare_metal as platform;
pub use calls::*;
pub use code::*;
pub use exchange::*;
pub use handle::{VeilsumDevice, VeilsumOptions, veilsum_close, veilsum_open};
#[cfg(not(target_os = "none"))]
use hosted as platform;
pub use status::*;

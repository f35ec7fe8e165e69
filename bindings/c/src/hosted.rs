//! What the library takes from an operating system.

pub(crate) use std::alloc::System as Heap;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) use getrandom::SysRng as Random;
use veilsum_device::reporter::Options;

use crate::code::{Outcome, VEILSUM_BROKEN};

pub(crate) fn default_options() -> Options {
    Options::default()
}

/// Keeps a panic from unwinding into C.
pub(crate) fn contain(call: impl FnOnce() -> Outcome) -> Outcome {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(VEILSUM_BROKEN))
}

//! The libraries for Parquet and workbooks panic on some damaged files. That is an error like any other here.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });

/// Whether a panic on this thread would be caught and returned as an error, so that a panic hook need not print it.
pub fn is_panic_expected() -> bool {
    IS_GUARDED.get()
}

pub(crate) fn unless_it_panics<T>(read: impl FnOnce() -> T) -> Option<T> {
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_GUARDED.set(was_guarded);
    outcome.ok()
}

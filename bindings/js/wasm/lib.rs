//! A [`Reporter`] as a WebAssembly module, whose only caller is `src/core.ts`.
//!
//! An instance holds one device and imports nothing. A call takes a list of byte strings and gives another, with numbers
//! as decimal text. The host fills each [`argument`] in turn, runs [`call`], and reads the results.

mod calls;

use std::cell::RefCell;

use veilsum_core::Secret;
use veilsum_core::codec::Writer;
use veilsum_device::reporter::Reporter;

#[derive(Default)]
struct Instance {
    device: Option<Reporter>,
    arguments: Vec<Secret<Vec<u8>>>,
    results: Option<Secret<Vec<u8>>>,
}

thread_local! {
    static INSTANCE: RefCell<Instance> = RefCell::default();
}

/// Adds an argument of `len` bytes to the next call, and returns where the host is to write it.
#[expect(unsafe_code, reason = "an export needs a fixed name")]
// SAFETY: no other symbol in the module has this name.
#[unsafe(export_name = "veilsum_argument")]
pub extern "C" fn argument(len: usize) -> *mut u8 {
    let mut bytes = Secret::new(vec![0; len]);
    let start = bytes.expose_mut().as_mut_ptr();
    INSTANCE.with_borrow_mut(|instance| instance.arguments.push(bytes));
    start
}

/// Runs the call that the first argument names. Returns where its results are until the next call: a `u32` count, and for
/// each a `u32` length and its bytes.
#[expect(unsafe_code, reason = "an export needs a fixed name")]
// SAFETY: no other symbol in the module has this name.
#[unsafe(export_name = "veilsum_call")]
pub extern "C" fn call() -> *const u8 {
    INSTANCE.with_borrow_mut(|Instance { device, arguments, results }| {
        let given = calls::run(device, &std::mem::take(arguments));
        results.insert(Secret::new(Writer::collect(|writer| writer.put(&given)))).expose().as_ptr()
    })
}

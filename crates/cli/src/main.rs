//! The `veilsum` command. Its body is in the library, so that the Python package can install it too.

use std::process::ExitCode;

/// It reuses large buffers and asks for huge pages. Faults on fresh pages would take a fifth of a large answer's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    veilsum::command::main(std::env::args_os()).into()
}

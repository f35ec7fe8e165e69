//! The `veilsum` command, for the wheel to install.

use std::ffi::OsString;
use std::panic::catch_unwind;

use pyo3::prelude::*;

/// The exit status of any Rust program that panics.
const PANICKED: u8 = 101;

/// Runs a command line, whose first word is the program's name, and returns the exit status.
#[pyfunction]
pub(crate) fn command(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| catch_unwind(|| veilsum::command::main(words)).unwrap_or(PANICKED))
}

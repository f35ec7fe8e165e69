//! The `veilsum` command, for the wheel to install.

use pyo3::prelude::*;

#[pyfunction]
pub(crate) fn command() {}

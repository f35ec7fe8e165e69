//! What a Spark task calls.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use veilsum_engine::archive;

use crate::failure::Failure;
use crate::worker::wait_on_threads;

/// On one thread, which is what Spark gives a task.
#[pyfunction]
pub(crate) fn evaluate_parts(py: Python<'_>, order: PyBackedBytes, parts: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
    wait_on_threads(py, 1, move |_| archive::evaluate(&order, &parts).map_err(Failure::of_archive))
}

#[pyfunction]
pub(crate) fn add_partials(one: &[u8], other: &[u8]) -> PyResult<Vec<u8>> {
    Ok(archive::add(one, other).map_err(Failure::of_archive)?)
}

//! An analyst's own table, from a file as people save it.

use pyo3::prelude::*;

#[pyfunction]
pub(crate) fn read_table() {}

//! The PostgreSQL protocol.

use pyo3::prelude::*;

#[pyclass(frozen)]
pub(crate) struct PostgresPort;

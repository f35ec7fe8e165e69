//! An analyst's own table, from a file as people save it.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use veilsum_tabular::{InferredTable, Source, Values};

use crate::worker::wait_on_threads;

/// A column's name, kind, decimals and cells. Dates and times are in microseconds.
type Column = (String, &'static str, u32, Py<PyAny>);

/// The columns, and the notes.
#[pyfunction]
pub(crate) fn read_table(py: Python<'_>, path: PathBuf) -> PyResult<(Vec<Column>, Vec<String>)> {
    let table = wait_on_threads(py, 1, move |interrupt| Ok(InferredTable::read(&Source::open(&path)?, interrupt)?))?;
    let column = |(name, values)| {
        let (kind, decimals, cells) = match values {
            Values::Text(cells) => ("text", 0, cells.into_py_any(py)),
            Values::Booleans(cells) => ("bool", 0, cells.into_py_any(py)),
            Values::Numbers(cells, decimals) => ("number", decimals, cells.into_py_any(py)),
            Values::Floats(cells) => ("float", 0, cells.into_py_any(py)),
            Values::Dates(cells) => ("date", 0, cells.into_py_any(py)),
            Values::TimesOfDay(cells) => ("time of day", 0, cells.into_py_any(py)),
            Values::WallTimes(cells) => ("wall time", 0, cells.into_py_any(py)),
            Values::Instants(cells) => ("instant", 0, cells.into_py_any(py)),
        };
        Ok((name, kind, decimals, cells?))
    };
    Ok((table.columns.into_iter().map(column).collect::<PyResult<_>>()?, table.notes))
}

//! An analyst's views.

use std::path::PathBuf;

use pyo3::prelude::*;
use veilsum_client::{Views, round_of};
use veilsum_common::Error;
use veilsum_folder::{Folder, Party};

use crate::answer::{Answer, answer};
use crate::failure::Failure;
use crate::streams::{Asking, connect};
use crate::worker::wait_for;

/// A view's name, the buckets that it has gained, notes, and the exception for any problem.
type Refreshed = (String, u64, Vec<String>, Option<PyErr>);

#[pyfunction]
pub(crate) fn add_view(
    py: Python<'_>,
    path: PathBuf,
    retry_for: f64,
    name: String,
    asking: Asking,
    from: Option<String>,
) -> PyResult<Vec<String>> {
    wait_for(py, move |interrupt| {
        let (folder, leader) = connect(&path, Party::Analyst, retry_for, interrupt)?;
        let from = from.map(|time| round_of(folder.task(), &time)).transpose()?;
        Views::open(&folder)?.add(&leader, &name, asking.inquiry()?, from).map_err(Failure::of_query)
    })
}

#[pyfunction]
pub(crate) fn refresh_views(
    py: Python<'_>,
    path: PathBuf,
    retry_for: f64,
    names: Vec<String>,
) -> PyResult<Vec<Refreshed>> {
    let all = wait_for(py, move |interrupt| {
        let (folder, leader) = connect(&path, Party::Analyst, retry_for, interrupt)?;
        let views = Views::open(&folder)?;
        let names = if names.is_empty() { views.names()? } else { names };
        Ok(Vec::from_iter(names.iter().map(|name| views.refresh(&leader, name, &mut getrandom::SysRng))))
    })?;
    let exception = |problem: Error| Failure::from(problem).into();
    Ok(all.into_iter().map(|own| (own.name, own.buckets, own.notes, own.problem.map(exception))).collect())
}

#[pyfunction]
pub(crate) fn list_views(py: Python<'_>, path: PathBuf, retry_for: f64) -> PyResult<Answer> {
    wait_for(py, move |interrupt| {
        let (folder, leader) = connect(&path, Party::Analyst, retry_for, interrupt)?;
        let views = Views::open(&folder)?;
        Ok(answer(&views.list()?, views.warnings(&leader)))
    })
}

#[pyfunction]
pub(crate) fn view_names(path: PathBuf) -> PyResult<Vec<String>> {
    Ok(Folder::open(&path).and_then(|folder| Views::open(&folder)?.names()).map_err(Failure::from)?)
}

#[pyfunction]
pub(crate) fn read_view(py: Python<'_>, path: PathBuf, name: String) -> PyResult<Answer> {
    wait_for(py, move |_| Ok(answer(&Views::open(&Folder::open(&path)?)?.read(&name)?.table, Vec::new())))
}

#[pyfunction]
pub(crate) fn drop_view(py: Python<'_>, path: PathBuf, name: String) -> PyResult<()> {
    wait_for(py, move |_| Ok(Views::open(&Folder::open(&path)?)?.remove(&name)?))
}

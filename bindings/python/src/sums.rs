//! Sums through one aggregator. Vectors cross as the bytes of `int64` arrays, in units.
//! Where their rounding is to be checked, they also cross unrounded, as `float64`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use veilsum_common::{Error, ErrorKind};
use veilsum_psa::Scheme;
use veilsum_sum::{Charter, Drand, GroupFolder, Operator, Outcome, Relay, Run, Sender, check_label, check_rounding};

use crate::failure::Failure;
use crate::worker::{seconds, wait_for};

/// The totals, the parties that are in them, and notes.
type Totals = (Vec<u8>, usize, Vec<String>);

fn units(bytes: &[u8]) -> Vec<i64> {
    bytes.as_chunks().0.iter().map(|&unit| i64::from_ne_bytes(unit)).collect()
}

fn floats(bytes: &[u8]) -> Vec<f64> {
    bytes.as_chunks().0.iter().map(|&float| f64::from_ne_bytes(float)).collect()
}

fn totals(charter: &Charter, outcome: &Outcome) -> Totals {
    (
        outcome.totals.iter().flat_map(|total| total.to_ne_bytes()).collect(),
        outcome.parties(charter),
        outcome.notes(charter),
    )
}

#[pyfunction]
pub(crate) fn secure_sum(
    py: Python<'_>,
    vectors: Vec<PyBackedBytes>,
    unrounded: Vec<PyBackedBytes>,
    is_lattice: bool,
    decimals: u32,
    range: [i64; 2],
    dropped: BTreeSet<usize>,
) -> PyResult<Totals> {
    wait_for(py, move |interrupt| {
        check_rounding(&Vec::from_iter(unrounded.iter().map(|vector| floats(vector))), decimals)?;
        let vectors: Vec<Vec<i64>> = vectors.iter().map(|vector| units(vector)).collect();
        let (scheme, length) =
            (if is_lattice { Scheme::Lattice } else { Scheme::Pairwise }, vectors.first().map_or(0, Vec::len));
        let mut terms = Run::terms(scheme, vectors.len(), dropped.len(), length, range[0]..=range[1]);
        terms.decimals = decimals;
        let charter = Charter::new(terms, (0..vectors.len()).map(|party| party.to_string()).collect(), None)?;
        let mut sent = vec![None; vectors.len()];
        for (party, vector) in vectors.iter().enumerate().filter(|(party, _)| !dropped.contains(party)) {
            sent[charter.number(&party.to_string())? as usize] = Some(&vector[..]);
        }
        let outcome = Run::new(&charter).sum(&sent, &|_, _| interrupt.check())?;
        Run::new(&charter).check(&outcome).map_err(|problem| Failure::new("RoundError", problem))?;
        Ok(totals(&charter, &outcome))
    })
}

/// A group's decimals, and its range if values are clamped to that.
#[pyfunction]
pub(crate) fn group(path: PathBuf) -> PyResult<(u32, Option<(i64, i64)>)> {
    let folder = GroupFolder::open(&path).map_err(Failure::from)?;
    let (terms, clamps) = (folder.charter().group().terms(), folder.charter().clamps);
    Ok((terms.decimals, clamps.then(|| terms.range.clone().into_inner())))
}

#[pyfunction]
pub(crate) fn send_vector(
    py: Python<'_>,
    path: PathBuf,
    label: String,
    vector: (PyBackedBytes, Option<PyBackedBytes>),
    relay: Option<String>,
    retry_for: f64,
    timeout: Option<f64>,
) -> PyResult<usize> {
    let (vector, unrounded) = vector;
    wait_for(py, move |interrupt| {
        let (folder, vector, patience) = (GroupFolder::open(&path)?, units(&vector), seconds(retry_for)?);
        let (charter, mut sender) = (folder.charter(), Sender::open(&folder, patience)?);
        check_label(&label)?;
        charter.group().check(&vector).map_err(Error::from)?;
        if let Some(unrounded) = unrounded {
            charter.check_rounding(&floats(&unrounded))?;
        }
        let (relay, timeout) =
            (Drand::for_group(charter, relay.as_deref(), patience)?, timeout.map(seconds).transpose()?);
        let end = sender
            .send(&label, &vector, relay.as_ref().map(|relay| relay as &dyn Relay), timeout, &|_| interrupt.check())?;
        sender.verdict(charter, &end).map_err(|problem| Failure::new("RoundError", problem))
    })
}

#[pyfunction]
pub(crate) fn sum_totals(py: Python<'_>, path: PathBuf, label: String) -> PyResult<Totals> {
    wait_for(py, move |_| {
        let folder = GroupFolder::open(&path)?;
        match Operator::open(&folder)?.totals(folder.charter(), &label) {
            Err(error) if error.kind() == ErrorKind::Input => Err(Failure::new("RoundError", error)),
            outcome => Ok(totals(folder.charter(), &outcome?)),
        }
    })
}

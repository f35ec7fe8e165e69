//! Sums through one aggregator. Vectors cross as the bytes of `int64` arrays, in units.
//! Where their rounding is to be checked, they also cross unrounded, as `float64`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use veilsum_common::rounding::Rounding;
use veilsum_common::text::quote;
use veilsum_common::{Error, ErrorKind};
use veilsum_psa::{Graph, Scheme, Terms, Variant};
use veilsum_sum::{Charter, Drand, GroupFolder, Operator, Outcome, Relay, Run, Sender, check_label, check_rounding};

use crate::failure::Failure;
use crate::worker::{seconds, wait_for};

/// The totals, the parties that are in them, and notes.
type Totals = (Vec<u8>, usize, Vec<String>);

pub(crate) fn units(bytes: &[u8]) -> Vec<i64> {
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

/// The keys of a group's file that shape its terms. Those that are `None` keep their defaults.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Settings {
    decimals: u32,
    corrupt: Option<f64>,
    dropouts: Option<f64>,
    min_group: Option<u32>,
    failure_bits: Option<u32>,
    graph: Option<String>,
    post_quantum: bool,
    is_message_scaled: bool,
    batch: Option<u32>,
    ring_degree: Option<u32>,
    epsilon: Option<f64>,
    max_l1: Option<u64>,
}

impl Settings {
    pub(crate) fn apply(self, terms: &mut Terms) -> Result<(), Error> {
        terms.graph = match self.graph.as_deref() {
            None | Some("circulant") => Graph::Circulant,
            Some("rook") => Graph::Rook,
            Some("complete") => Graph::Complete,
            Some(other) => {
                let cause = format!("{} is not a graph", quote(other));
                return Err(Error::new(cause, "use 'circulant', 'rook' or 'complete'"));
            }
        };
        if let Some(dropouts) = self.dropouts {
            (terms.dropouts, terms.min_group) = (dropouts, None);
        }
        if self.is_message_scaled {
            terms.variant = Variant::MessageScaled;
        }
        terms.corrupt = self.corrupt.unwrap_or(terms.corrupt);
        terms.min_group = self.min_group.or(terms.min_group);
        terms.failure_bits = self.failure_bits.unwrap_or(terms.failure_bits);
        (terms.decimals, terms.post_quantum) = (self.decimals, self.post_quantum);
        (terms.batch, terms.ring_degree) = (self.batch, self.ring_degree);
        (terms.epsilon, terms.max_l1) = (self.epsilon, self.max_l1);
        Ok(())
    }
}

#[pyfunction]
pub(crate) fn decimals_for(
    parties: usize,
    length: usize,
    range: [f64; 2],
    epsilon: Option<f64>,
    max_l1: Option<f64>,
) -> u32 {
    Charter::decimals_for(parties, length, range, epsilon, max_l1)
}

/// Refuses harmful rounding of the parties' vectors, where each position is a column.
#[pyfunction]
pub(crate) fn check_positions(py: Python<'_>, vectors: Vec<PyBackedBytes>, decimals: u32) -> PyResult<()> {
    let check = || check_rounding(&Vec::from_iter(vectors.iter().map(|vector| floats(vector))), decimals);
    Ok(py.detach(check).map_err(Failure::from)?)
}

/// Refuses harmful rounding of the values of the layer `name`, which are one column.
#[pyfunction]
pub(crate) fn check_layer(py: Python<'_>, name: &str, values: &[u8], decimals: u32) -> PyResult<()> {
    let checked = py.detach(|| Charter::check_column(&floats(values), decimals));
    Ok(checked.map_err(|problem| Failure::from(problem.at(name)))?)
}

#[pyfunction]
pub(crate) fn secure_sum(
    py: Python<'_>,
    vectors: Vec<PyBackedBytes>,
    is_lattice: bool,
    range: [i64; 2],
    dropped: BTreeSet<usize>,
    settings: Settings,
) -> PyResult<Totals> {
    wait_for(py, move |interrupt| {
        let vectors: Vec<Vec<i64>> = vectors.iter().map(|vector| units(vector)).collect();
        let (scheme, length) =
            (if is_lattice { Scheme::Lattice } else { Scheme::Pairwise }, vectors.first().map_or(0, Vec::len));
        let mut terms = Run::terms(scheme, vectors.len(), dropped.len(), length, range[0]..=range[1]);
        settings.apply(&mut terms)?;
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

/// What a deployed group's file says of its vectors. `range` and `max_l1` are in units.
#[derive(IntoPyObject)]
pub(crate) struct Vectors {
    decimals: u32,
    range: (i64, i64),
    clamps: bool,
    allows_rounding: bool,
    epsilon: Option<f64>,
    max_l1: Option<u64>,
    layers: Option<Vec<(Option<String>, Vec<u32>)>>,
}

#[pyfunction]
pub(crate) fn group(path: PathBuf) -> PyResult<Vectors> {
    let folder = GroupFolder::open(&path).map_err(Failure::from)?;
    let (charter, terms) = (folder.charter(), folder.charter().group().terms());
    Ok(Vectors {
        decimals: terms.decimals,
        range: terms.range.clone().into_inner(),
        clamps: charter.clamps,
        allows_rounding: charter.rounding == Rounding::Allow,
        epsilon: terms.epsilon,
        max_l1: terms.max_l1,
        layers: Charter::parse_layers(&std::fs::read_to_string(path.join("group.toml"))?).map_err(Failure::from)?,
    })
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

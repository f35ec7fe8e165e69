//! The parties of the main job: a gateway, an operator and an analyst.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use veilsum_client::{Analyst, UploadOptions, Uploaded, round_of, stream_id};
use veilsum_common::{Error, Transport};
use veilsum_folder::{Folder, Issuer, Party};
use veilsum_sql::{Inquiry, Tolerance};
use veilsum_tabular::Source;

use crate::answer::{Answer, answer};
use crate::failure::Failure;
use crate::worker::{Interrupt, Interruptible, seconds, wait_for};

/// A file, or a name for messages and a file's bytes.
#[derive(FromPyObject)]
pub(crate) enum Input {
    Bytes(String, PyBackedBytes),
    Path(PathBuf),
}

impl Input {
    pub(crate) fn open(self) -> Result<Source, Error> {
        match self {
            Input::Bytes(name, bytes) => Ok(Source::from_bytes(&name, bytes)),
            Input::Path(path) => Source::open(&path),
        }
    }
}

/// The readings, the table of streams, and the id of the one stream that the readings are of.
#[derive(FromPyObject)]
pub(crate) struct Tables(Vec<Input>, Option<Input>, Option<String>);

impl Tables {
    pub(crate) fn open(self) -> Result<(Vec<Source>, Option<Source>), Error> {
        let (Tables(inputs, streams, stream), mut readings) = (self, Vec::new());
        for input in inputs {
            let sources = if let Input::Path(path) = &input { Source::open_all(path)? } else { vec![input.open()?] };
            readings.extend(sources.into_iter().map(|source| source.of_stream(stream.as_deref())));
        }
        Ok((readings, streams.map(Input::open).transpose()?))
    }
}

/// SQL, a request, epsilon, an error in its place, and the weights of a split.
#[derive(FromPyObject)]
pub(crate) struct Asking(String, Option<String>, Option<String>, Option<String>, Option<String>);

fn parsed<T: FromStr<Err = Error>>(text: &Option<String>) -> Result<Option<T>, Failure> {
    text.as_deref().map(str::parse).transpose().map_err(Failure::of_query)
}

impl Asking {
    pub(crate) fn inquiry(&self) -> Result<Inquiry, Failure> {
        let inquiry = Inquiry::from(&self.0).with_epsilon(parsed(&self.2)?).with_request(self.1.as_deref());
        Ok(inquiry.with_split(parsed(&self.4)?.unwrap_or_default()))
    }

    pub(crate) fn tolerance(&self) -> Result<Option<Tolerance>, Failure> {
        parsed(&self.3)
    }
}

#[pyfunction]
pub(crate) fn check_folder(path: PathBuf, is_analyst: bool, retry_for: f64) -> PyResult<()> {
    let party = if is_analyst { Party::Analyst } else { Party::Devices };
    Ok(connect(&path, party, retry_for, &Interrupt::default()).map(drop)?)
}

#[pyfunction]
pub(crate) fn voucher(path: PathBuf, stream: Vec<String>, key: &str, life: f64) -> PyResult<String> {
    let issue = || -> Result<String, Failure> {
        let folder = Folder::open(&path)?;
        Ok(Issuer::open(&folder)?.voucher(&stream_id(folder.task(), &stream)?, key, seconds(life)?)?)
    };
    Ok(issue()?)
}

pub(crate) fn connect(
    path: &Path,
    party: Party,
    retry_for: f64,
    interrupt: &Interrupt,
) -> Result<(Folder, impl Transport + use<>), Failure> {
    let folder = Folder::open(path)?;
    folder.expect(party)?;
    let leader = veilsum_client::connect(&folder, seconds(retry_for)?)?;
    Ok((folder, Interruptible(leader, interrupt.clone())))
}

/// The counts of rows, in the order of `veilsum.Upload`; notes; and problems.
type Report = ([u64; 10], Vec<String>, Vec<String>);

fn report(folder: &Folder, uploaded: Uploaded) -> Report {
    let (rows, problems) = (&uploaded.report, uploaded.problems(folder.task()));
    let notes = uploaded.notes.iter().cloned().chain(uploaded.waiting_note().map(String::from)).collect();
    let counts = [
        rows.accepted,
        rows.repeated,
        rows.late(),
        rows.refused(),
        rows.waiting,
        rows.open,
        rows.withdrawn,
        rows.skipped,
        rows.held,
        rows.erased,
    ];
    (counts, notes, problems.iter().map(Error::to_string).collect())
}

#[pyfunction]
pub(crate) fn upload(
    py: Python<'_>,
    path: PathBuf,
    retry_for: f64,
    tables: Tables,
    re_enrolment: (Option<String>, Vec<Vec<String>>),
    revises: bool,
) -> PyResult<Report> {
    wait_for(py, move |interrupt| {
        let (folder, leader) = connect(&path, Party::Devices, retry_for, interrupt)?;
        let ((from, rejoin), mut options) = (re_enrolment, UploadOptions::default());
        options.revises = revises;
        options.re_enrol_from = from.map(|time| round_of(folder.task(), &time)).transpose()?;
        options.rejoining = rejoin.iter().map(|parts| stream_id(folder.task(), parts)).collect::<Result<_, _>>()?;
        let (readings, streams) = tables.open()?;
        let uploaded = veilsum_client::upload_with(&folder, &leader, &readings, streams.as_ref(), &options, interrupt)?;
        Ok(report(&folder, uploaded))
    })
}

#[pyfunction]
pub(crate) fn withdraw(
    py: Python<'_>,
    path: PathBuf,
    retry_for: f64,
    stream: Vec<String>,
    from: String,
) -> PyResult<Report> {
    wait_for(py, move |interrupt| {
        let (folder, leader) = connect(&path, Party::Devices, retry_for, interrupt)?;
        let (stream, from) = (stream_id(folder.task(), &stream)?, round_of(folder.task(), &from)?);
        let (_, uploaded) = veilsum_client::withdraw(&folder, &leader, &stream, from)?;
        Ok(report(&folder, uploaded))
    })
}

#[pyfunction]
pub(crate) fn erase(py: Python<'_>, path: PathBuf, retry_for: f64, stream: Vec<String>) -> PyResult<Report> {
    wait_for(py, move |interrupt| {
        let (folder, leader) = connect(&path, Party::Devices, retry_for, interrupt)?;
        Ok(report(&folder, veilsum_client::erase(&folder, &leader, &stream_id(folder.task(), &stream)?)?))
    })
}

/// The readings, streams and erasures that it admits, and whether they count now.
#[pyfunction]
pub(crate) fn admit(py: Python<'_>, path: PathBuf) -> PyResult<(u64, u64, u64, bool)> {
    wait_for(py, move |_| {
        let admitted = veilsum_client::admit(&Folder::open(&path)?)?;
        Ok((admitted.readings, admitted.streams, admitted.erasures, admitted.is_in_force))
    })
}

/// The version that it makes, and whether that is in force.
#[pyfunction]
pub(crate) fn amend(py: Python<'_>, path: PathBuf, task: Input, from: String) -> PyResult<(u16, bool)> {
    wait_for(py, move |_| {
        let (text, _) = task.open().and_then(|file| veilsum_ingest::read_task(&file)).map_err(Failure::of_task)?;
        let folder = Folder::open(&path)?;
        let amended =
            veilsum_client::amend(&folder, &text, round_of(folder.task(), &from)?).map_err(Failure::of_task)?;
        Ok((amended.version, amended.is_in_force))
    })
}

#[pyfunction]
pub(crate) fn budget(py: Python<'_>, path: PathBuf, retry_for: f64, queries: bool) -> PyResult<Answer> {
    wait_for(py, move |interrupt| {
        let (folder, leader) = connect(&path, Party::Analyst, retry_for, interrupt)?;
        let analyst = Analyst::open(&folder)?;
        Ok(answer(&if queries { analyst.purchases(&leader) } else { analyst.budget(&leader) }?, Vec::new()))
    })
}

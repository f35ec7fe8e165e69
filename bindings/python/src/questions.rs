//! The core SQL over one task, in this process or at a deployment.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use pyo3::prelude::*;
use veilsum_client::{Analyst, Preview, Views};
use veilsum_common::time::{Instant, now};
use veilsum_common::{Error, Reason};
use veilsum_folder::{Folder, Party};
use veilsum_local::Deployment;
use veilsum_sql::{Inquiry, Query, Table, Tolerance, outline};
use veilsum_task::{Task, Version};

use crate::answer::{Answer, answer};
use crate::failure::Failure;
use crate::schema::Schema;
use crate::streams::{Asking, Input, Tables, connect};
use crate::worker::{Interrupt, wait_for};

/// Answers the core SQL.
#[derive(Clone)]
#[pyclass(frozen)]
pub(crate) struct Core {
    task: Arc<Task>,
    place: Arc<Place>,
}

enum Place {
    /// The readings are encrypted only once a query is known to be valid.
    Process {
        tables: Mutex<Option<Tables>>,
        deployment: Box<OnceLock<Deployment>>,
    },
    Deployed {
        folder: PathBuf,
        retry_for: f64,
    },
}

/// Each a start and an end.
type Times = Vec<(Instant, Instant)>;

#[pymethods]
impl Core {
    #[staticmethod]
    fn in_process(py: Python<'_>, task: Input, tables: Tables) -> PyResult<Core> {
        wait_for(py, move |_| {
            let (_, task) = task.open().and_then(|file| veilsum_ingest::read_task(&file)).map_err(Failure::of_task)?;
            let place = Place::Process { tables: Mutex::new(Some(tables)), deployment: Box::default() };
            Ok(Core { task: Arc::new(task), place: Arc::new(place) })
        })
    }

    #[staticmethod]
    fn deployed(folder: PathBuf, retry_for: f64) -> PyResult<Core> {
        let task = Folder::open(&folder).and_then(|own| own.expect(Party::Analyst).map(|()| own.task().clone()));
        Ok(Core {
            task: Arc::new(task.map_err(Failure::from)?),
            place: Arc::new(Place::Deployed { folder, retry_for }),
        })
    }

    /// The same, with any amendments that the leader has and the folder lacks.
    fn updated(&self, py: Python<'_>) -> PyResult<Core> {
        let core = self.clone();
        wait_for(py, move |interrupt| {
            let Place::Deployed { folder, retry_for } = &*core.place else { return Ok(core) };
            let (folder, leader) = connect(folder, Party::Analyst, *retry_for, interrupt)?;
            let analyst = Analyst::open(&folder)?;
            analyst.fetch_amendments(&leader)?;
            Ok(Core { task: Arc::new(analyst.task().clone()), ..core })
        })
    }

    fn schema(&self) -> Schema {
        Schema::of(&self.task)
    }

    fn columns(&self, py: Python<'_>, sql: String) -> PyResult<Answer> {
        let task = Arc::clone(&self.task);
        wait_for(py, move |_| Ok(answer(&outline::columns(&task, &sql, now()).map_err(Failure::of_query)?, Vec::new())))
    }

    /// The answer to `DESCRIBE`, if the core has one.
    fn described(&self, py: Python<'_>, sql: String) -> PyResult<Option<Answer>> {
        let task = Arc::clone(&self.task);
        wait_for(py, move |_| Ok(Table::described(&task, &sql).ok().flatten().map(|table| answer(&table, Vec::new()))))
    }

    fn key(&self, py: Python<'_>, expression: String) -> PyResult<Option<(&'static str, bool)>> {
        let task = Arc::clone(&self.task);
        wait_for(py, move |_| Ok(outline::key(&task, &expression, now())))
    }

    /// Every row that the query could have, and the times that those are limited to, if any.
    fn groups(&self, py: Python<'_>, asking: Asking) -> PyResult<(Answer, Option<Times>)> {
        let core = self.clone();
        wait_for(py, move |interrupt| {
            let inquiry = core.at_most(&asking)?;
            let is_needed = outline::needs_coverage(&core.task, &inquiry.sql, now()).map_err(Failure::of_query)?;
            let coverage = is_needed.then(|| core.coverage(inquiry.clone(), interrupt)).transpose()?;
            let groups =
                outline::groups(&core.task, &inquiry, now(), coverage.as_deref()).map_err(Failure::of_query)?;
            let times = groups.times.map(|times| times.into_iter().map(|own| (own.start, own.end)).collect());
            Ok((answer(&groups.table, Vec::new()), times))
        })
    }

    fn would_seal(&self, py: Python<'_>, asking: Asking) -> PyResult<Option<String>> {
        let core = self.clone();
        wait_for(py, move |interrupt| {
            let Place::Deployed { folder, retry_for } = &*core.place else { return Ok(None) };
            let (folder, leader) = connect(folder, Party::Analyst, *retry_for, interrupt)?;
            let analyst = Analyst::open(&folder)?;
            Ok(analyst.preview_joint(&leader, asking.inquiry()?).map_err(Failure::of_query)?.would_seal())
        })
    }

    /// A table for each `SELECT` of one request. One that `is_pinned` is refused if the task has been amended since.
    fn ask(&self, py: Python<'_>, asking: Asking, is_fresh: bool, is_pinned: bool) -> PyResult<Vec<Answer>> {
        let core = self.clone();
        wait_for(py, move |interrupt| match &*core.place {
            Place::Process { .. } => core.ask_here(&asking, interrupt),
            Place::Deployed { folder, retry_for } => {
                let version = is_pinned.then(|| core.task.version());
                ask_leader((folder, *retry_for), &asking, is_fresh, version, interrupt)
            }
        })
    }
}

impl Core {
    /// The inquiry, with the most epsilon that any tolerance could take.
    fn at_most(&self, asking: &Asking) -> Result<Inquiry, Failure> {
        let inquiry = asking.inquiry()?;
        if asking.tolerance()?.is_none() {
            return Ok(inquiry);
        }
        Tolerance::at_most(&self.task, inquiry).map_err(Failure::of_query)
    }

    fn parse(&self, inquiry: Inquiry) -> Result<Query<'_>, Failure> {
        Query::parse_joint(&self.task, inquiry, now()).map_err(Failure::of_query)
    }

    fn deployment(&self, interrupt: &Interrupt) -> Result<&Deployment, Failure> {
        let gone = || Failure::new("Error", "the readings could not be read before");
        let Place::Process { tables, deployment } = &*self.place else { return Err(gone()) };
        if let Some(tables) = tables.lock().ok().and_then(|mut tables| tables.take()) {
            let (readings, streams) = tables.open()?;
            let loaded = Deployment::load(&self.task, &readings, streams.as_ref(), interrupt)?;
            return Ok(deployment.get_or_init(|| loaded));
        }
        deployment.get().ok_or_else(gone)
    }

    fn coverage(&self, mut inquiry: Inquiry, interrupt: &Interrupt) -> Result<Vec<u8>, Failure> {
        let Place::Deployed { folder, retry_for } = &*self.place else {
            let query = self.parse(inquiry)?;
            return Ok(self.deployment(interrupt)?.coverage(&query));
        };
        let (folder, leader) = connect(folder, Party::Analyst, *retry_for, interrupt)?;
        inquiry.sql.insert_str(0, "EXPLAIN ");
        Ok(Analyst::open(&folder)?.preview(&leader, inquiry).map_err(Failure::of_query)?.coverage().to_vec())
    }

    fn ask_here(&self, asking: &Asking, interrupt: &Interrupt) -> Result<Vec<Answer>, Failure> {
        let query = self.parse(self.at_most(asking)?)?;
        let deployment = self.deployment(interrupt)?;
        let tables = match asking.tolerance()? {
            Some(tolerance) => deployment.answer_within(asking.inquiry()?, tolerance, interrupt).map(|only| vec![only]),
            None => deployment.answer_each(&query, interrupt),
        };
        let notes = [deployment.notes_on(&query), deployment.notes_on_ranges(&query)].concat();
        Ok(answers(&tables.map_err(Failure::of_query)?, notes))
    }
}

fn ask_leader(
    (folder, retry_for): (&Path, f64),
    asking: &Asking,
    is_fresh: bool,
    version: Option<Version>,
    interrupt: &Interrupt,
) -> Result<Vec<Answer>, Failure> {
    let (folder, leader) = connect(folder, Party::Analyst, retry_for, interrupt)?;
    let analyst = Analyst::open(&folder)?;
    let inquiry = asking.inquiry()?.fresh(is_fresh);
    let (views, warnings) = (Views::open(&folder)?, RefCell::new(Vec::new()));
    let warn = |preview: &Preview<'_>| warnings.borrow_mut().extend(views.warnings_for(&leader, preview));
    let check_version = || match version {
        Some(version) if version != analyst.task().version() => Err(Error::from(Reason::Amended)),
        _ => Ok(()),
    };
    if let Some(tolerance) = asking.tolerance()? {
        analyst.fetch_amendments(&leader).and_then(|()| check_version())?;
        let table = analyst.answer_within(&leader, inquiry, tolerance, &warn, &mut getrandom::SysRng);
        check_version()?;
        return Ok(vec![answer(&table.map_err(Failure::of_query)?, warnings.take())]);
    }
    let preview = analyst.preview_joint(&leader, inquiry).map_err(Failure::of_query)?;
    check_version()?;
    warn(&preview);
    let tables = preview.answer_each(&leader, &mut getrandom::SysRng).map_err(Failure::of_query)?;
    let notes = preview.notes().into_iter().chain(preview.spending_note()).chain(preview.sealing_note());
    Ok(answers(&tables, notes.chain(warnings.take()).collect()))
}

/// The request's own notes go with the first.
fn answers(tables: &[Table], mut notes: Vec<String>) -> Vec<Answer> {
    tables.iter().map(|table| answer(table, std::mem::take(&mut notes))).collect()
}

//! A deployment over text in memory.

use veilsum_common::Silent;
use veilsum_core::Role;
use veilsum_local::Deployment;
use veilsum_sql::{Inquiry, Query, Table};
use veilsum_tabular::Source;
use veilsum_task::Task;

pub(crate) struct Loaded {
    pub(crate) task: Task,
    deployment: Deployment,
}

impl Loaded {
    pub(crate) fn new(task: &str, readings: &str) -> Loaded {
        // In two tasks out of three, one server answers from rollups wherever they serve.
        let (with_rollups, task) = (Role::BOTH.get(task.len() % 3), Task::parse(task).unwrap());
        let file = Source::from_bytes("readings.csv", readings.to_owned());
        let mut deployment = Deployment::load(&task, &[file], None, &Silent).unwrap_or_else(|error| panic!("{error}"));
        with_rollups.into_iter().for_each(|&role| deployment.build_rollups(role).unwrap());
        Loaded { task, deployment }
    }

    /// `now` is in ISO 8601.
    pub(crate) fn ask(&self, sql: impl Into<Inquiry>, now: &str) -> Result<Table, String> {
        let now = now.parse::<jiff::Timestamp>().unwrap().as_microsecond();
        let query = Query::parse(&self.task, sql, now).map_err(|problem| problem.to_string())?;
        self.deployment.answer(&query, &Silent).map_err(|error| error.to_string())
    }
}

//! The analyst's side: SQL to a plan, and two shares to a result.
//!
//! 1. [`Query::parse`] checks the SQL against the task and finds the leaves that it selects.
//! 2. [`Query::plan`] adds the rounds, given a server's coverage, and rules out overflow.
//! 3. [`Prepared::combine`] adds the servers' shares and finishes the query in the clear.
//!
//! `docs/sql.md` describes the language.

mod bind;
mod combine;
mod eval;
mod explain;
mod expr;
mod like;
mod plan;
mod select;
mod table;
mod temporal;
mod value;

use std::ops::Range;
use std::time::Duration;

pub use plan::window::{NoWindow, Window};
pub use table::{Cell, Column, Kind, Table};
use veilsum_protocol::{Coverage, DecodeError, Work};
use veilsum_task::time::Instant;
use veilsum_task::{Problem, Round, Task};

use plan::{Leaves, Planned};
use select::Select;

/// A statement that can be answered over a task.
#[derive(Debug)]
pub struct Query<'a> {
    task: &'a Task,
    select: Select,
    leaves: Leaves,
}

impl<'a> Query<'a> {
    /// Reads one `SELECT`, or `EXPLAIN` of one. `now` is the value of `now()`.
    pub fn parse(task: &'a Task, sql: &str, now: Instant) -> Result<Self, Problem> {
        let select = bind::statement(task, sql, now)?;
        Ok(Query { task, leaves: Leaves::select(task, &select)?, select })
    }

    /// Whether the statement asks for [`Prepared::explain`] and not for an answer.
    pub fn is_explain(&self) -> bool {
        self.select.explain
    }

    /// Things that are valid but probably not meant.
    pub fn notes(&self) -> &[String] {
        &self.select.notes
    }

    /// The rounds that the query is about. A window without a start or an end is cut to `available`.
    pub fn window(&self, available: &Range<Round>) -> Result<Window, NoWindow> {
        plan::window::window(self.task, &self.select.filter.time, available)
    }

    /// Plans the query over the data that an encoded [`Coverage`] outlines.
    pub fn plan(&self, coverage: &[u8]) -> Result<Prepared<'_>, Problem> {
        let coverage = Coverage::decode(coverage).map_err(bad_reply)?;
        let planned = Planned::new(self.task, &self.select, &self.leaves, &coverage)?;
        Ok(Prepared { query: self, message: planned.plan.encode(), planned, coverage })
    }
}

/// A query with its plan.
#[derive(Debug)]
pub struct Prepared<'a> {
    query: &'a Query<'a>,
    coverage: Coverage,
    planned: Planned,
    message: Vec<u8>,
}

impl Prepared<'_> {
    /// The encoded [`Plan`](veilsum_protocol::Plan), for both servers.
    pub fn message(&self) -> &[u8] {
        &self.message
    }

    /// The result, from the leader's and the helper's encoded [`Share`](veilsum_protocol::Share).
    pub fn combine(&self, leader: &[u8], helper: &[u8]) -> Result<Table, Problem> {
        combine::table(self, [leader, helper])
    }

    /// What the query would cost, from a server's encoded [`Work`]. `time` is how long that
    /// would take.
    pub fn explain(&self, work: &[u8], time: Duration) -> Result<Table, Problem> {
        let work = Work::decode(work).map_err(bad_reply)?;
        Ok(explain::table(self, &work, time))
    }
}

fn bad_reply(error: DecodeError) -> Problem {
    Problem::new(format!("a server's reply cannot be read: {error}"), "check that all parties run the same version")
}

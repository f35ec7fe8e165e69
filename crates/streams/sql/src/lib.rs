//! The analyst's side: SQL to a plan, and two shares to a result.
//!
//! 1. [`Query::parse`] checks the SQL against the task and finds the leaves that it selects.
//! 2. [`Query::plan`] adds the rounds, given a server's coverage, and gates or noise; and rules out overflow.
//! 3. [`Prepared::combine`] adds the servers' shares and finishes the query in the clear.
//!
//! `docs/sql.md` describes the language.

mod advice;
mod aggregate;
mod balance;
mod bind;
mod case;
mod check;
mod combine;
mod eval;
mod explain;
mod expr;
mod interval;
mod lifetime;
mod like;
#[doc(hidden)]
pub mod outline;
mod plan;
mod plausible;
mod select;
mod series;
mod spending;
mod table;
mod temporal;
mod tolerance;
mod totals;
mod value;

use std::ops::Range;
use std::time::Duration;

pub use advice::Sample;
pub use balance::{balance, purchases};
pub use check::{Check, check};
#[doc(hidden)]
pub use plan::window::{NoWindow, Window};
pub use series::Series;
pub use table::{Cell, Column, Kind, Table};
pub use tolerance::Tolerance;
pub use veilsum_protocol::{Inquiry, Split};

use plan::{Leaves, Planned};
use select::Select;
use spending::Spending;
use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_core::codec::{Decode, DecodeError, Encode};
use veilsum_protocol::{BudgetStatus, Charge, Coverage, Plan, Protection, Work};
use veilsum_sfss::RoundSet;
use veilsum_task::{Request, Round, Task};

/// A statement that can be answered over a task.
#[derive(Debug)]
pub struct Query<'a> {
    task: &'a Task,
    select: Select,
    leaves: Leaves,
    spending: Option<Spending>,
}

impl<'a> Query<'a> {
    /// Reads one `SELECT`, or `EXPLAIN` of one. `now` is the value of `now()`.
    pub fn parse(task: &'a Task, inquiry: impl Into<Inquiry>, now: Instant) -> Result<Self, Error> {
        let inquiry = inquiry.into();
        if inquiry.is_fresh && task.budget().is_none() {
            let cause = "the task is not in dp mode, so every answer is on the data as it now is";
            return Err(Error::new(cause, "leave out --fresh"));
        }
        let select = bind::statement(task, &inquiry.sql, now)?;
        // A paid question is known by its plan, so an amendment after its window must leave the plan as it was.
        if task.budget().is_some() && task.version() > 0 {
            let last =
                plan::window::whole_window(task, &select.filter.time)?.rounds.hull().map(|rounds| rounds.end - 1);
            for version in last.map_or(task.version(), |last| task.version_of(last))..task.version() {
                let earlier = task.as_of(version);
                let query =
                    bind::statement(earlier, &inquiry.sql, now).and_then(|own| Query::new(earlier, own, &inquiry));
                if let Some(query) = query.ok().filter(|query| query.select.notes == select.notes) {
                    return Ok(query);
                }
            }
        }
        Query::new(task, select, &inquiry)
    }

    fn new(task: &'a Task, select: Select, inquiry: &Inquiry) -> Result<Self, Error> {
        let spending = Spending::of(task, &select, inquiry)?;
        let leaves = Leaves::select(task, &select, request(task, inquiry.request.as_deref())?)?;
        Ok(Query { task, select, leaves, spending })
    }

    /// Whether the statement asks for [`Prepared::explain`] and not for an answer.
    pub fn is_explain(&self) -> bool {
        self.select.explain
    }

    /// Things that are valid but probably not meant.
    pub fn notes(&self) -> &[String] {
        &self.select.notes
    }

    /// The rounds that the query is about. The window's end is cut to `available`, and so is an open start.
    pub fn window(&self, available: &Range<Round>) -> Result<Window, NoWindow> {
        plan::window::window(self.task, &self.select.filter.time, available)
    }

    /// Makes a query in dp mode give rows, and pay, only for the rounds before `end`. Any other follows its coverage.
    pub fn end_before(&mut self, end: Round) {
        if let Some(spending) = &mut self.spending {
            spending.rounds.truncate(end);
        }
    }

    /// Has it planned as release 0.1.0 did. Returns whether that release could have been asked it.
    #[doc(hidden)]
    pub fn plan_as_first_release(&mut self) -> bool {
        let spending = self.spending.as_mut().filter(|spending| spending.split == Split::default());
        spending.map(|spending| spending.is_first_release = true).is_some()
    }

    /// Rounds that include all that the query selects, where every round is available.
    pub fn rounds(&self) -> RoundSet {
        let window = plan::window::whole_window(self.task, &self.select.filter.time);
        window.map_or_else(|_| self.task.calendar().span().into(), |window| window.rounds)
    }

    /// Plans the query over the data that an encoded [`Coverage`] outlines.
    pub fn plan(&self, coverage: &[u8]) -> Result<Prepared<'_>, Error> {
        let mut coverage = Coverage::decode(coverage).map_err(bad_reply)?;
        if let Some(spending) = &self.spending {
            coverage.rounds = spending.rounds.clone();
        }
        let planned = Planned::new(self, &coverage)?;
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
    /// The encoded [`Plan`], for both servers.
    pub fn message(&self) -> &[u8] {
        &self.message
    }

    /// In dp mode, what the answer would be charged, on any data.
    pub fn charge(&self) -> Option<Charge> {
        let Protection::Noise { price, lifetime, .. } = &self.planned.plan.protection else { return None };
        Some(Charge {
            plan: Plan::digest(&self.message),
            price: price.clone(),
            lifetime: *lifetime,
            data: Default::default(),
            answered: None,
        })
    }

    /// The result, from the leader's and the helper's encoded [`Share`](veilsum_protocol::Share). It is refused
    /// if they add up to a total that no readings could give.
    pub fn combine(&self, leader: &[u8], helper: &[u8]) -> Result<Table, Error> {
        combine::table(self, [leader, helper])
    }

    /// What the query would cost, from a server's encoded [`Work`]. `time` is how long that
    /// would take, and `budget_status` is that of its [`Prepared::charge`].
    pub fn explain(&self, work: &[u8], time: Duration, budget_status: Option<BudgetStatus>) -> Result<Table, Error> {
        let work = Work::decode(work).map_err(bad_reply)?;
        Ok(explain::table(self, &work, time, budget_status))
    }
}

fn request(task: &Task, text: Option<&str>) -> Result<Option<Request>, Error> {
    match (task.consent(), text) {
        (None, None) => Ok(None),
        (Some(consent), Some(text)) => {
            let request = consent.request(text)?;
            // A version from before any labels were declared may have streams with any.
            let is_known = task.versions().filter_map(Task::consent).any(|own| own.check_declared(text).is_ok());
            if is_known { Ok(()) } else { consent.check_declared(text) }.map(|()| Some(request))
        }
        (Some(consent), None) => Err(Error::new(
            "the task has consent, so a query must say what it is for",
            format!("add --request, as in --request {}; only the streams that admit it count", consent.example()),
        )),
        (None, Some(_)) => Err(Error::new(
            "the task has no [consent], so every stream would count",
            "add that section to the task if streams have policies; otherwise leave out --request",
        )),
    }
}

fn bad_reply(error: DecodeError) -> Error {
    Error::new(format!("a server's reply cannot be read: {error}"), "check that all parties run the same version")
}

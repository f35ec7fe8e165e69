//! The analyst's side: SQL to a plan, and two shares to a result.
//!
//! 1. [`Query::parse`] checks the SQL against the task and finds the leaves that it selects.
//! 2. [`Query::plan`] adds the rounds, given a server's coverage, and gates or noise; and rules out overflow.
//! 3. [`Prepared::combine`] adds the servers' shares and finishes the query in the clear.
//!
//! A *joint request* has several `SELECT`s, its *parts*, which are protected and paid for together.
//!
//! `docs/sql.md` describes the language.

mod advice;
mod aggregate;
mod balance;
mod bind;
mod case;
mod check;
mod combine;
mod companion;
mod eval;
mod explain;
mod expr;
mod interval;
mod lifetime;
mod like;
#[doc(hidden)]
pub mod outline;
mod part;
mod plan;
mod plausible;
mod select;
mod series;
mod size;
mod spending;
mod statements;
mod table;
mod temporal;
mod tolerance;
mod totals;
mod value;

use std::ops::Range;
use std::sync::OnceLock;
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

use part::{PreparedPart, QueryPart};
use spending::Spending;
use totals::Totals;
use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_core::codec::{Decode, DecodeError, Encode};
use veilsum_protocol::{BudgetStatus, Charge, Coverage, JointPlan, Plan, Protection, Question, Work};
use veilsum_sfss::RoundSet;
use veilsum_task::{Budget, Request, Round, Task};

/// A request that can be answered over a task.
#[derive(Debug)]
pub struct Query<'a> {
    /// The latest version that any part is planned on.
    task: &'a Task,
    /// At least one. Each `SELECT` is followed by its [companions](companion).
    parts: Vec<QueryPart<'a>>,
    request: Option<Request>,
    notes: Vec<String>,
    /// What parsing has used of the limits on planning.
    planning: plan::Budget,
    windows: OnceLock<Vec<Result<Window, Error>>>,
}

impl<'a> Query<'a> {
    /// Reads one `SELECT`, or `EXPLAIN` of one. `now` is the value of `now()`.
    pub fn parse(task: &'a Task, inquiry: impl Into<Inquiry>, now: Instant) -> Result<Self, Error> {
        let inquiry = inquiry.into();
        Query::of_statements(task, &[&inquiry.sql], &inquiry, now)
    }

    /// Reads a joint request: up to 64 `SELECT`s, with `;` between them. `EXPLAIN` before the first explains all.
    ///
    /// They are answered on the same data. In dp mode they share the inquiry's epsilon, and in exact mode a total is also hidden
    /// if, with the others, it would tell of fewer than `min_streams` streams.
    pub fn parse_joint(task: &'a Task, inquiry: impl Into<Inquiry>, now: Instant) -> Result<Self, Error> {
        let inquiry = inquiry.into();
        Query::of_statements(task, &statements::split(&inquiry.sql)?, &inquiry, now)
    }

    fn of_statements(task: &'a Task, statements: &[&str], inquiry: &Inquiry, now: Instant) -> Result<Self, Error> {
        if inquiry.is_fresh && task.budget().is_none() {
            let cause = "the task is not in dp mode, so every answer is on the data as it now is";
            return Err(Error::new(cause, "leave out --fresh"));
        }
        if inquiry.is_first_release && statements.len() > 1 {
            return Err(Error::new("release 0.1.0 answered no joint request", "ask it as a new question"));
        }
        let (mut parts, mut notes) = (Vec::<QueryPart<'a>>::new(), Vec::new());
        let mut planning = plan::Budget::default();
        for sql in statements {
            let own = QueryPart::parse(task, sql, inquiry, now, statements.len() > 1, &mut planning)?;
            let part = &own[0];
            if part.select.explain && parts.first().is_some_and(|first| !first.select.explain) {
                return Err(Error::new(
                    "only some of the request's SELECTs are explained",
                    "put EXPLAIN before the first",
                ));
            }
            let new_notes = part.select.notes.iter().filter(|note| !notes.contains(*note));
            notes.extend(new_notes.cloned().collect::<Vec<String>>());
            parts.extend(own);
            part::check_size(&parts)?;
        }
        let task = parts.iter().map(|part| part.task).max_by_key(|own| own.version()).unwrap_or(task);
        Ok(Query {
            task,
            parts,
            request: request(task, inquiry.request.as_deref())?,
            notes,
            planning,
            windows: OnceLock::new(),
        })
    }

    /// Whether the request asks for [`Prepared::explain`] and not for an answer.
    pub fn is_explain(&self) -> bool {
        self.parts[0].select.explain
    }

    /// Refuses a request whose answer is several tables.
    #[doc(hidden)]
    pub fn check_one_table(&self) -> Result<(), Error> {
        if self.parts[1..].iter().all(|part| part.is_companion) || self.is_explain() {
            return Ok(());
        }
        Err(Error::new("the request has several SELECTs, and each gives a table", "use `answer_each`"))
    }

    /// Things that are valid but probably not meant.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The rounds that any part is about. The window's end is cut to `available`, and so is an open start.
    pub fn window(&self, available: &Range<Round>) -> Result<Window, NoWindow> {
        let of_part = |position: usize| {
            let whole = self.whole_window(position).map_err(|error| NoWindow::TooIntricate(error.clone()))?;
            plan::window::window(self.parts[position].task, whole, available)
        };
        let mut all = of_part(0)?;
        for position in 1..self.parts.len() {
            let own = of_part(position)?;
            all.rounds = all.rounds.with(&own.rounds);
            all.is_open_at_start |= own.is_open_at_start;
            all.is_open_at_end |= own.is_open_at_end;
            all.is_cut_at_end |= own.is_cut_at_end;
        }
        if all.rounds.runs().len() > Question::MAX_PIECES {
            all.rounds = all.rounds.hull().into_iter().collect();
        }
        Ok(all)
    }

    /// Makes a query in dp mode give rows, and pay, only for the rounds before `end`. Any other follows its coverage.
    pub fn end_before(&mut self, end: Round) {
        for spending in self.parts.iter_mut().filter_map(|part| part.spending.as_mut()) {
            spending.rounds.truncate(end);
        }
    }

    /// Has it planned as release 0.1.0 did. Returns whether that release could have been asked it.
    #[doc(hidden)]
    pub fn plan_as_first_release(&mut self) -> bool {
        let [only] = &mut self.parts[..] else { return false };
        let spending = only.spending.as_mut().filter(|spending| spending.split == Split::default());
        spending.map(|spending| spending.is_first_release = true).is_some()
    }

    /// Rounds that include all that the query selects, where every round is available.
    pub fn rounds(&self) -> RoundSet {
        (0..self.parts.len()).fold(RoundSet::default(), |all, position| all.with(&self.rounds_of(position)))
    }

    /// The [rounds](Query::rounds) of one part.
    fn rounds_of(&self, position: usize) -> RoundSet {
        let all = |_| self.parts[position].task.calendar().span().into();
        self.whole_window(position).map_or_else(all, |window| window.rounds.clone())
    }

    /// One part's window among all the rounds that there can be. All parts' are found at once, under one budget.
    fn whole_window(&self, position: usize) -> Result<&Window, &Error> {
        let find_all = || {
            let mut budget = plan::Budget::default();
            let find =
                |part: &QueryPart<'_>| plan::window::whole_window(part.task, &part.select.filter.time, &mut budget);
            self.parts.iter().map(find).collect()
        };
        self.windows.get_or_init(find_all)[position].as_ref()
    }

    /// Plans the query over the data that an encoded [`Coverage`] outlines.
    pub fn plan(&self, coverage: &[u8]) -> Result<Prepared<'_>, Error> {
        let (parts, joint) = plan::joint::plan(self, &Coverage::decode(coverage).map_err(bad_reply)?)?;
        Ok(Prepared { query: self, message: joint.encode(), parts, joint })
    }

    /// In dp mode, the budget and the terms that all parts share.
    fn spending(&self) -> Option<(&'a Budget, &Spending)> {
        self.task.budget().zip(self.parts[0].spending.as_ref())
    }
}

/// A query with its plan.
#[derive(Debug)]
pub struct Prepared<'a> {
    query: &'a Query<'a>,
    parts: Vec<PreparedPart<'a>>,
    joint: JointPlan,
    message: Vec<u8>,
}

impl Prepared<'_> {
    /// The encoded [`JointPlan`], for both servers. That of a single `SELECT` is usually just a [`Plan`].
    pub fn message(&self) -> &[u8] {
        &self.message
    }

    /// How many times a server may go through its streams.
    #[doc(hidden)]
    pub fn plans(&self) -> usize {
        self.joint.plans().count()
    }

    /// In dp mode, what the answer would be charged, on any data.
    pub fn charge(&self) -> Option<Charge> {
        let Protection::Noise { price, lifetime, .. } = &self.joint.parts[0].protection else { return None };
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
        self.query.check_one_table()?;
        Ok(self.combine_each(leader, helper)?.remove(0))
    }

    /// Like [`Prepared::combine`], with a table for each `SELECT` in order.
    pub fn combine_each(&self, leader: &[u8], helper: &[u8]) -> Result<Vec<Table>, Error> {
        let words = totals::add_shares(self, [leader, helper])?;
        let totals_of = |part| Totals::new(part, &self.joint, &words).map(|totals| (part, totals));
        let mut tables = Vec::new();
        for parts in self.parts.chunk_by(|_, next| next.query.is_companion) {
            let (part, mut totals) = totals_of(&parts[0])?;
            totals.derived = companion::values(part, &parts[1..].iter().map(totals_of).collect::<Result<Vec<_>, _>>()?);
            let mut table = combine::table(part, &totals)?;
            for note in totals.joint_note().into_iter().chain(companion::note(part)) {
                table.add_note(note);
            }
            tables.push(table);
        }
        Ok(tables)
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

//! A query that is grouped by buckets of time, as one question for each bucket.
//!
//! No row of such a query has rounds from two buckets, so the answers for the buckets, one after the other, are its answer.

use std::ops::Range;

use veilsum_common::Error;
use veilsum_task::{Round, Task};

use crate::bind::{self, Splice};
use crate::eval::Scope;
use crate::expr::{Expr, Op};
use crate::plan::Budget;
use crate::plan::window::whole_window;
use crate::select::Select;
use crate::table::Column;
use crate::value::Value;

/// A statement that can be asked one bucket of time after the other.
#[derive(Debug)]
pub struct Series<'a> {
    task: &'a Task,
    select: Select,
    splice: Splice,
    /// The selected `GROUP BY` keys that cut time into buckets. A bucket ends where any of them changes.
    keys: Vec<Expr>,
    rounds: Range<Round>,
}

impl<'a> Series<'a> {
    /// Reads one `SELECT`, and refuses it if its rows for a bucket could depend on when it is asked, or on other buckets.
    pub fn parse(task: &'a Task, sql: &str) -> Result<Series<'a>, Error> {
        let select = bind::statement(task, sql, 0)?;
        if select.explain {
            let fix = "leave out EXPLAIN; adding a view spends nothing until it is refreshed";
            return Err(Error::new("a view cannot be an EXPLAIN", fix));
        }
        if select.reads_clock {
            let cause = "a view cannot use now() or current_date, as each bucket is asked once and then kept";
            return Err(Error::new(cause, "leave the condition out, or write a date; a view moves on by itself"));
        }
        if (select.offset, select.limit) != (0, usize::MAX) {
            let cause = "a view cannot have LIMIT or OFFSET, as it is asked one bucket at a time";
            return Err(Error::new(cause, "leave it out, and pick the rows when you read the view"));
        }
        let is_selected = |key: &&Expr| select.outputs.iter().any(|output| wraps(&output.expr, key));
        let keys: Vec<Expr> = select.keys.iter().filter(|key| is_bucket(key)).filter(is_selected).cloned().collect();
        if keys.is_empty() {
            return Err(Error::new(
                "a view must select a bucket of time and group by it",
                "use time, time::date, date_trunc or time_bucket, as in \
                 SELECT date_trunc('week', time) AS week, COUNT(*) FROM readings GROUP BY week",
            ));
        }
        let is_never = matches!(&select.filter.attributes, Expr::Const(truth) if *truth != Value::TRUE);
        let rounds =
            whole_window(task, &select.filter.time, &mut Budget::default())?.rounds.hull().filter(|_| !is_never);
        let rounds = rounds.ok_or_else(|| Error::new("the view's WHERE is never true", "check its conditions"))?;
        Ok(Series { task, splice: Splice::new(sql)?, select, keys, rounds })
    }

    /// The rounds between the statement's bounds on time. Where it has none, they reach the calendar's end.
    pub fn rounds(&self) -> Range<Round> {
        self.rounds.clone()
    }

    /// The whole bucket that holds `round`, whatever the statement's bounds.
    pub fn bucket_of(&self, round: Round) -> Range<Round> {
        let calendar = self.task.calendar();
        let label = |round: Round| Scope { time: calendar.start(round), ..Scope::new(self.task) }.eval_all(&self.keys);
        let (span, own) = (calendar.span(), label(round));
        let is_inside = |round: Round| span.contains(&round) && label(round) == own;
        round - reach(|distance| is_inside(round - distance))..round + 1 + reach(|distance| is_inside(round + distance))
    }

    /// The statement for these rounds alone.
    pub fn sql_for(&self, rounds: &Range<Round>) -> String {
        let [start, end] = [rounds.start, rounds.end].map(|round| self.task.calendar().format(round));
        self.splice.with(&format!("time >= '{start}' AND time < '{end}'"))
    }

    /// The columns of each answer.
    pub fn columns(&self) -> Vec<Column> {
        self.select.columns(self.task)
    }

    /// Whether `ORDER BY` puts the latest bucket first. It is `None` if `ORDER BY` starts with something else than the bucket.
    pub fn is_descending(&self) -> Option<bool> {
        let Some(first) = self.select.order.first() else { return Some(false) };
        self.keys.iter().any(|key| wraps(&first.expr, key)).then_some(first.descending)
    }
}

/// Whether `expr` rounds the time down, so that the rounds with any one value are next to each other.
fn is_bucket(expr: &Expr) -> bool {
    match expr {
        Expr::Apply(Op::Truncate(_) | Op::Bucket(_) | Op::ToDate | Op::ToTime, operands) => {
            operands.iter().all(is_bucket)
        }
        other => *other == Expr::Time,
    }
}

/// Whether `expr` is `key`, or `key` as a time in the task's zone.
fn wraps(expr: &Expr, key: &Expr) -> bool {
    expr == key || matches!(expr, Expr::Apply(Op::ToTime, operands) if operands.first() == Some(key))
}

/// The greatest distance at which `holds`, which is true up to some distance and false beyond it.
fn reach(holds: impl Fn(i64) -> bool) -> i64 {
    let mut beyond = 1;
    while holds(beyond) {
        beyond *= 2;
    }
    let mut within = beyond / 2;
    while beyond - within > 1 {
        let middle = within.midpoint(beyond);
        if holds(middle) { within = middle } else { beyond = middle }
    }
    within
}

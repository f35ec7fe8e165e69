//! What a layer of SQL around the core needs to know of a query, without asking it.
//!
//! Attributes' values, categories and rounds are public. That layer can therefore evaluate anything over the [`groups`] that
//! they may form, and send the outcome back as a `lookup`.

use std::collections::HashSet;
use std::ops::Range;

use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_core::codec::Decode;
use veilsum_protocol::Coverage;
use veilsum_task::Task;

use crate::eval::Scope;
use crate::expr::Side;
use crate::plan::window::whole_window;
use crate::plan::{Budget, Leaves, segments};
use crate::value::{Scale, Type};
use crate::{Cell, Column, Inquiry, Table, bad_reply, bind};

/// A window of more rounds is cut to those that have data.
const MAX_BLIND_ROUNDS: u64 = 1 << 16;

/// The columns of a query's answer, and no rows.
pub fn columns(task: &Task, sql: &str, now: Instant) -> Result<Table, Error> {
    let columns = bind::statement(task, sql, now)?.columns(task);
    Ok(Table::new(columns, Vec::new(), task.calendar().zone().clone(), Vec::new()))
}

/// If a query could be grouped by `expression`, what that depends on, and whether an answer shows its values exactly.
pub fn key(task: &Task, expression: &str, now: Instant) -> Option<(&'static str, bool)> {
    let select =
        bind::statement(task, &format!("SELECT ({expression}), COUNT(*) FROM readings GROUP BY 1"), now).ok()?;
    let (key, output) = select.keys.first().zip(select.outputs.first())?;
    let side = match key.side() {
        Side::Attributes => "attributes",
        Side::Time => "time",
        Side::Dimensions => "dimensions",
        Side::Mixed => return None,
    };
    // A time on the wall clock is shown as an instant.
    let is_exact = !matches!(output.ty, Type::Number(scale) if !matches!(scale, Scale::Exact(_)));
    (*key == output.expr).then_some((side, is_exact))
}

/// Whether the [`groups`] of a query are too many to list without knowing when there is data.
pub fn needs_coverage(task: &Task, sql: &str, now: Instant) -> Result<bool, Error> {
    let select = bind::statement(task, sql, now)?;
    if select.keys.first().is_none_or(|key| key.side() != Side::Time) {
        return Ok(false);
    }
    let window = whole_window(task, &select.filter.time, &mut Budget::default())?;
    let is_long = task.budget().is_none() && window.rounds.count() > MAX_BLIND_ROUNDS;
    Ok(window.is_open_at_start || window.is_open_at_end || is_long)
}

/// Every row that a query could have.
#[derive(Debug)]
pub struct Groups {
    /// In no order.
    pub table: Table,
    /// If they follow a coverage, its times.
    pub times: Option<Vec<Range<Instant>>>,
}

/// The groups of a query whose keys all depend on attributes, all on time or all on dimensions, without its aggregates.
/// Those of time are within its encoded [`Coverage`], if that is given.
pub fn groups(task: &Task, inquiry: &Inquiry, now: Instant, coverage: Option<&[u8]>) -> Result<Groups, Error> {
    let (select, blank) = (bind::statement(task, &inquiry.sql, now)?, Scope::new(task));
    let row = |scope: Scope<'_>| -> Vec<Cell> {
        let keys = select.outputs.iter().filter(|output| !output.expr.has_aggregate());
        keys.map(|output| Cell::new(scope.eval(&output.expr), output.ty)).collect()
    };
    let budget = &mut Budget::default();
    let (rows, times) = match select.keys.first().map(|key| key.side()) {
        Some(Side::Time) => {
            let rounds = match coverage {
                Some(coverage) => Coverage::decode(coverage).map_err(bad_reply)?.rounds,
                None => whole_window(task, &select.filter.time, budget)?.rounds,
            };
            let times = coverage.map(|_| rounds.ranges().map(|own| task.calendar().times(&own)).collect());
            let (_, classes) = segments::select(task, &select, 0, &Coverage { rounds, ..Coverage::default() }, budget)?;
            (classes.groups.iter().map(|&time| row(Scope { time, ..blank })).collect(), times)
        }
        Some(Side::Dimensions) => {
            let mut seen = HashSet::new();
            let cells: Vec<_> = (0..task.cells()).map(|cell| task.codes_of(cell)).collect();
            let scopes = cells.iter().map(|categories| Scope { categories, ..blank });
            let selected = scopes.filter(|scope| scope.holds(&select.filter.dimensions));
            (selected.filter(|scope| seen.insert(scope.eval_all(&select.keys))).map(row).collect(), None)
        }
        _ => {
            let leaves = Leaves::select(task, &select, crate::request(task, inquiry.request.as_deref())?, budget)?;
            (leaves.classes.groups.iter().map(|codes| row(Scope { codes, ..blank })).collect(), None)
        }
    };
    let columns = select.outputs.iter().filter(|output| !output.expr.has_aggregate()).map(Column::new).collect();
    Ok(Groups { table: Table::new(columns, rows, task.calendar().zone().clone(), Vec::new()), times })
}

//! What is left of the privacy budget, as a table.

use veilsum_common::Error;
use veilsum_core::codec::Decode;
use veilsum_protocol::Spending;
use veilsum_task::{Budget, Cost, Task};

use crate::bad_reply;
use crate::table::{Cell, Column, Kind, Table};

/// From a server's encoded [`Spending`]: a row for each period that has been charged, and one for
/// all others. `left` is the most that one more query can spend.
pub fn balance(task: &Task, budget: &Budget, spending: &[u8]) -> Result<Table, Error> {
    let Spending(periods) = Spending::decode(spending).map_err(bad_reply)?;
    let (calendar, accounting) = (task.calendar(), budget.accounting());
    let figures = |spent: Cost| {
        let left = accounting.cost(budget.epsilon()).saturating_sub(spent);
        [spent, left].map(|cost| Cell::Number(accounting.affordable(cost).to_string()))
    };
    let mut rows: Vec<Vec<Cell>> = Vec::new();
    // Neighbouring periods have mostly spent the same, and each figure takes a search.
    for alike in periods.chunk_by(|one, next| one.1 == next.1) {
        let figures = figures(alike[0].1);
        rows.extend(alike.iter().map(|&(period, _)| {
            let rounds = budget.rounds_of(period);
            [[rounds.start, rounds.end].map(|round| Cell::Text(calendar.format(round))), figures.clone()].concat()
        }));
    }
    let others = if rows.is_empty() { "any period" } else { "any other period" };
    rows.push([[others, ""].map(|text| Cell::Text(text.into())), figures(0)].concat());

    let columns = [("from", Kind::Text), ("until", Kind::Text), ("spent", Kind::Number), ("left", Kind::Number)];
    let note = accounting.delta().map(|delta| {
        format!("these are epsilons at delta = {delta:e}; they add up roughly in squares, so `spent` and `left` can pass the whole")
    });
    let columns = columns.map(|(name, kind)| Column::plain(name.into(), kind));
    Ok(Table::new(columns.into(), rows, calendar.zone().clone(), note.into_iter().collect()))
}

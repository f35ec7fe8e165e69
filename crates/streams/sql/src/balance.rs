//! What is left of the privacy budget, and what it was spent on, as tables.

use std::collections::HashMap;

use veilsum_common::text::counted;
use veilsum_common::time::SECOND;
use veilsum_protocol::{Purchase, Spending};
use veilsum_task::{Budget, Cost, Task};

use crate::lifetime::{as_epsilon, lasts, outlook};
use crate::table::{Cell, Column, Kind, Table};

/// A row for each period that has been charged, and one for all others.
/// `left` is the most that one more query can spend.
pub fn balance(task: &Task, budget: &Budget, spending: &Spending) -> Table {
    let periods = &spending.periods;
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
    Table::new(
        columns.into(),
        rows,
        calendar.zone().clone(),
        note.into_iter().chain([loss(budget, spending)]).collect(),
    )
}

fn loss(budget: &Budget, &Spending { ref periods, lifetime: lost, .. }: &Spending) -> String {
    let accounting = budget.accounting();
    let cap = budget.lifetime().map(|lifetime| accounting.cost(lifetime));
    let so_far = periods.first().zip(periods.last()).zip(cap).map(|((first, last), cap)| {
        let rate = lost.div_ceil(Cost::from(last.0.abs_diff(first.0)) + 1);
        format!(", and for {} at the rate so far", lasts(cap.saturating_sub(lost), rate))
    });
    let (epsilon, outlook) = (as_epsilon(accounting, lost), outlook(budget, cap, lost));
    format!("over all periods a stream has lost at most epsilon {epsilon}; {outlook}{}", so_far.unwrap_or_default())
}

/// A row for each answer that was paid for, oldest first. `epsilon` was taken from each of its periods.
pub fn purchases(task: &Task, budget: &Budget, spending: &Spending) -> Table {
    let (calendar, mut known) = (task.calendar(), HashMap::<Cost, Cell>::new());
    // Many cost the same, and each figure takes a search.
    let mut epsilon = |cost: Cost| {
        known.entry(cost).or_insert_with(|| Cell::Number(as_epsilon(budget.accounting(), cost).to_string())).clone()
    };
    let text = |text: &String| if text.is_empty() { Cell::Null } else { Cell::Text(text.clone()) };
    let row = |Purchase { price, lifetime, time, analyst, sql }: &Purchase| {
        let periods = price.periods.hull().unwrap_or(0..0);
        let [from, until] =
            [periods.start, periods.end].map(|period| Cell::Text(calendar.format(budget.rounds_of(period).start)));
        let asked = time.map_or(Cell::Null, |time| Cell::Time(time - time.rem_euclid(SECOND)));
        vec![asked, text(analyst), from, until, epsilon(price.cost), epsilon(*lifetime), text(sql)]
    };
    let columns = [
        ("asked", Kind::Time),
        ("analyst", Kind::Text),
        ("from", Kind::Text),
        ("until", Kind::Text),
        ("epsilon", Kind::Number),
        ("lifetime", Kind::Number),
        ("sql", Kind::Text),
    ];
    let columns = columns.map(|(name, kind)| Column::plain(name.into(), kind));
    let note = (spending.unlisted > 0)
        .then(|| format!("the list leaves out {}", counted(spending.unlisted, "earlier answer")));
    Table::new(
        columns.into(),
        spending.purchases.iter().map(row).collect(),
        calendar.zone().clone(),
        note.into_iter().collect(),
    )
}

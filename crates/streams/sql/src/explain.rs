//! The result of `EXPLAIN`.

use std::collections::BTreeSet;
use std::time::Duration;

use num_rational::BigRational;
use veilsum_common::text::quote_list;
use veilsum_protocol::{BudgetStatus, CountThresholds, Protection, Work};
use veilsum_sfss::RoundSet;
use veilsum_task::Task;

use crate::Prepared;
use crate::interval::{in_squares, reach};
use crate::lifetime::{as_epsilon, outlook};
use crate::part::PreparedPart;
use crate::plan::{self, Recipe, Term, joint};
use crate::table::{Cell, Column, Kind, Table};
use crate::value::{Scale, Type, Value};

pub(crate) fn line(item: &str, value: impl ToString, meaning: &str) -> Vec<Cell> {
    vec![Cell::Text(item.into()), Cell::Number(value.to_string()), Cell::Text(meaning.into())]
}

pub(crate) fn table(
    prepared: &Prepared<'_>,
    work: &Work,
    time: Duration,
    budget_status: Option<BudgetStatus>,
) -> Table {
    let (task, plans) = (prepared.query.task, &prepared.joint.parts);
    let segments = prepared.parts.iter().flat_map(|part| &part.planned.plan.segments);
    let rounds = segments.map(|segment| segment.rounds.clone()).collect::<RoundSet>().count();
    let shown = prepared.parts.iter().filter(|part| !part.query.is_companion);
    let rows = shown.map(|part| part.planned.rows().max(1)).fold(0, usize::saturating_add);
    let is_unprotected = plans[0].protection == Protection::None;
    let among = if is_unprotected {
        "among those in which any stream reported"
    } else {
        "whether or not any stream reported in them"
    };
    let index = if task.indexes().len() > 1 { indexes(prepared) } else { String::new() };
    let which = if task.min_streams().is_some() { "enrolled" } else { "with readings" };
    let verdict =
        if work.operations() > Work::LIMIT { "over the limit, so it would be refused" } else { "within the limit" };
    let (source, how) = match work.is_from_rollups {
        true => ("rollups", "sums over all streams that the server keeps"),
        false => ("streams", "each one's keys and ciphertexts, as no rollups have all that the query needs"),
    };
    let mut lines = vec![
        line(
            "streams",
            prepared.parts[0].coverage.streams,
            &format!("{which}; a server works on all, whichever match"),
        ),
        line("nodes", work.nodes, &format!("visited in each stream's trees{index}")),
        line("rounds", rounds, &format!("selected, {among}")),
        line("boundaries", work.boundaries, "ends of runs, over all streams; each node unmasks each"),
        line("rows", rows, "at most, before HAVING and LIMIT"),
        line("operations", work.operations(), &format!("on each server: {verdict}")),
        line(
            "estimated time",
            format_args!("{:.3}", time.as_secs_f64()),
            if is_unprotected {
                "seconds on each server"
            } else {
                "seconds on each server, before the totals are protected"
            },
        ),
    ];
    if let Protection::CountThresholds(gates) = &plans[0].protection {
        lines.push(line(
            "checks",
            joint::checks(&prepared.parts, &prepared.joint),
            &format!("against min_streams = {}; the limit is {}", gates.min_streams, CountThresholds::LIMIT),
        ));
    }
    lines.extend(budget_status.and_then(|budget_status| cost(prepared, budget_status)).into_iter().flatten());
    for (part, number) in prepared.parts.iter().zip(1..) {
        lines.extend(errors(part, (prepared.parts.len() > 1).then_some(number)));
    }
    lines.push(vec![Cell::Text(format!("reads {source}")), Cell::Null, Cell::Text(how.into())]);

    figures(task, lines)
}

/// Names the indexes whose trees are walked.
fn indexes(prepared: &Prepared<'_>) -> String {
    let of_part = |part: &PreparedPart<'_>| {
        let task = part.query.task;
        let attributes = task.indexes()[usize::from(part.planned.plan.index)].attributes();
        format!("[{}]", quote_list(attributes.iter().map(|&position| &task.attributes()[position].name)))
    };
    let all = Vec::from_iter(BTreeSet::from_iter(joint::distinct(&prepared.parts).map(of_part)));
    format!(", of the {} {}", if all.len() > 1 { "indexes" } else { "index" }, all.join(", "))
}

pub(crate) fn figures(task: &Task, lines: Vec<Vec<Cell>>) -> Table {
    let columns = [("item", Kind::Text), ("value", Kind::Number), ("meaning", Kind::Text)];
    let columns = columns.map(|(name, kind)| Column::plain(name.into(), kind));
    Table::new(columns.into(), lines, task.calendar().zone().clone(), Vec::new())
}

fn cost(prepared: &Prepared<'_>, budget_status: BudgetStatus) -> Option<[Vec<Cell>; 6]> {
    let (budget, spending) = prepared.query.spending()?;
    let (accounting, BudgetStatus { lost, lifetime_due, cap, .. }) = (budget.accounting(), budget_status);
    let after = lost.saturating_add(lifetime_due);
    let prospect = match budget_status.is_within_cap() {
        true => outlook(budget, cap, after),
        false => "that is past the task's lifetime, so the query would be refused".into(),
    };
    let (shares, sharing) = match spending.split.weights() {
        [] => ("equal shares", "of epsilon: one for each sum, count or histogram in a row"),
        _ => ("shares", "of epsilon, weighted by --split: one for each sum, count or histogram in a row"),
    };
    let outcome = match budget_status.left.checked_sub(budget_status.due) {
        _ if budget_status.periods == 0 => "the query selects no reading, and costs nothing".into(),
        _ if budget_status.due == 0 => "this was asked before, so it costs nothing and gets the same answer".into(),
        Some(left) => format!("{} after this query", accounting.affordable(left)),
        None => "too little, so the query would be refused".into(),
    };
    Some([
        line("epsilon", spending.epsilon, "charged to each period that the query touches"),
        line("periods", budget_status.periods, "touched"),
        line("budget left", accounting.affordable(budget_status.left), &format!("in the one with least: {outcome}")),
        line("loss so far", as_epsilon(accounting, lost), "the most that one stream has lost, over all periods"),
        line("loss after", as_epsilon(accounting, after), &format!("with this query's whole window; {prospect}")),
        line(shares, prepared.joint.parts.iter().map(|plan| plan::shares(plan)).sum::<usize>(), sharing),
    ])
}

/// A line for each aggregate, in dp mode. It is for the group of cells that has the most noise. A part has a `number` if
/// there are several.
fn errors(prepared: &PreparedPart<'_>, number: Option<usize>) -> Vec<Vec<Cell>> {
    let (query, planned) = (prepared.query, &prepared.planned);
    let Protection::Noise { noise, .. } = &planned.plan.protection else { return Vec::new() };
    let reaches: Vec<i64> = noise.iter().copied().map(reach).collect();
    let effect = |term: &Term| &term.factor * BigRational::from_integer(reaches[term.total].into());
    let error = |terms: &[Term], decimals: u32| {
        let error = in_squares(terms.iter().map(effect).collect()).unwrap_or_default();
        let Cell::Number(text) = Cell::new(Value::Number(error), Type::Number(Scale::Exact(decimals))) else {
            unreachable!("a number makes a number's cell")
        };
        text
    };
    let (aggregates, empty) = (&query.select.aggregates, Recipe::default());
    let lines = aggregates.iter().enumerate().map(|(position, aggregate)| {
        let recipes = planned.recipes.iter().skip(position).step_by(aggregates.len());
        let recipe = recipes.max_by_key(|recipe| in_squares(recipe.terms().map(effect).collect())).unwrap_or(&empty);
        let (size, meaning) = aggregate.function.noise(recipe, aggregate.decimals, &error);
        let meaning = number.map_or_else(|| meaning.clone(), |number| format!("{meaning}, in part {number}"));
        line(&format!("error of {}", aggregate.text), size, &meaning)
    });
    lines.collect()
}

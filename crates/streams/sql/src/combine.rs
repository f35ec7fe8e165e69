//! Totals to a result: `HAVING`, `ORDER BY` and `LIMIT` in the clear, and intervals for noisy values.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use veilsum_common::Error;
use veilsum_common::fixed_point::OutOfRange;
use veilsum_common::text::{quote_list, thousands};
use veilsum_protocol::Protection;

use crate::Prepared;
use crate::aggregate::Needs;
use crate::eval::Scope;
use crate::expr::Expr;
use crate::interval::{Uncertain, reach};
use crate::select::{Output, Select, SortKey};
use crate::table::{Cell, Column, Table};
use crate::totals::Totals;
use crate::value::{Type, Value};

struct Row<'a> {
    /// The row's place in the plan.
    number: usize,
    /// An example of its attributes and time.
    group: Scope<'a>,
    /// The `ORDER BY` keys, and then the `GROUP BY` keys, which settle ties.
    keys: Vec<Value>,
    cells: Vec<Cell>,
}

pub(crate) fn table(prepared: &Prepared<'_>, shares: [&[u8]; 2]) -> Result<Table, Error> {
    let (select, zone) = (&prepared.query.select, prepared.query.task.calendar().zone());
    let totals = Totals::new(prepared, shares)?;
    let mut rows: Vec<Row<'_>> =
        groups(prepared).enumerate().filter_map(|(number, group)| row(select, &totals, number, group)).collect();
    rows.sort_by(|one, other| compare(select, one, other));
    let mut rows: Vec<Row<'_>> = rows.into_iter().skip(select.offset).take(select.limit).collect();

    let mut columns: Vec<Column> = select.outputs.iter().map(Column::new).collect();
    if let Protection::Noise { noise, .. } = &prepared.planned.plan.protection {
        let reaches: Vec<i64> = noise.iter().copied().map(reach).collect();
        let is_noisy = |output: &Output| output.expr.has_aggregate() && matches!(output.ty, Type::Number(_));
        for (position, output) in select.outputs.iter().enumerate().filter(|(_, output)| is_noisy(output)) {
            Column::add_interval(&mut columns, position);
            for row in rows.iter_mut() {
                add_interval(prepared, &totals, &reaches, output, row);
            }
        }
    }
    Ok(Table::new(columns, rows.into_iter().map(|row| row.cells).collect(), zone.clone(), notes(prepared, &totals)))
}

/// The result's groups, in the plan's order. Without `GROUP BY` there is one, even if no leaf or round went in.
fn groups<'a>(prepared: &'a Prepared<'_>) -> impl Iterator<Item = Scope<'a>> {
    let (query, times) = (prepared.query, &prepared.planned.group_times);
    let (is_grouped, blank) = (!query.select.keys.is_empty(), Scope::new(query.task));
    let leaves = query.leaves.classes.groups.iter().filter(move |_| is_grouped);
    let groups = leaves.flat_map(move |codes| times.iter().map(move |&time| Scope { codes, time, ..blank }));
    groups.chain((!is_grouped).then_some(blank))
}

fn row<'a>(select: &Select, totals: &Totals<'_>, number: usize, group: Scope<'a>) -> Option<Row<'a>> {
    if !totals.has_row(number) {
        return None;
    }
    let words = totals.of_row(number);
    let aggregates: Vec<Value> =
        (0..select.aggregates.len()).map(|position| totals.aggregate(position, number, words)).collect();
    let scope = Scope { aggregates: &aggregates, ..group };
    scope.holds(&select.having).then(|| Row {
        number,
        group,
        keys: select.order.iter().map(|key| &key.expr).chain(&select.keys).map(|key| scope.eval(key)).collect(),
        cells: select.outputs.iter().map(|output| Cell::new(scope.eval(&output.expr), output.ty)).collect(),
    })
}

fn add_interval(prepared: &Prepared<'_>, totals: &Totals<'_>, reaches: &[i64], output: &Output, row: &mut Row<'_>) {
    let recipes = &prepared.planned.recipes;
    let value = |expr: &Expr, words: &[i64]| {
        let mut aggregates = vec![Value::Null; recipes.len()];
        for position in expr.aggregates() {
            aggregates[position] = totals.aggregate(position, row.number, words);
        }
        Scope { aggregates: &aggregates, ..row.group }.eval(expr).into_number()
    };
    let in_this_row = |(total, &reach): (usize, &i64)| if totals.has_weight(row.number, total) { reach } else { 0 };
    let reaches: Vec<i64> = reaches.iter().enumerate().map(in_this_row).collect();
    let ends = Uncertain {
        task: prepared.query.task,
        totals: totals.of_row(row.number),
        reaches: &reaches,
        recipes,
        value: &value,
    }
    .interval(&output.expr);
    row.cells.extend(
        ends.map_or([Value::Null, Value::Null], |ends| ends.map(Value::Number)).map(|end| Cell::new(end, output.ty)),
    );
}

fn notes(prepared: &Prepared<'_>, totals: &Totals<'_>) -> Vec<String> {
    let (task, mut notes) = (prepared.query.task, Vec::new());
    if let Some(least) = task.min_streams() {
        notes.push(format!(
            "groups and totals of fewer than {} streams are hidden, and look like empty ones",
            thousands(least)
        ));
        if totals.may_have_small_cells() {
            notes.push(format!(
                "a total is also NULL if the query's filters and factors set apart fewer than {} of its streams",
                thousands(least)
            ));
        }
    }
    let aggregates = &prepared.query.select.aggregates;
    let own_notes =
        aggregates.iter().filter_map(|own| Some((own.measure, own.function.note(task, own.measure_in(task)?)?)));
    notes.extend(BTreeSet::from_iter(own_notes).into_iter().map(|(_, note)| note));
    let Some(spending) = &prepared.query.spending else { return notes };
    if prepared.planned.plan.totals.is_empty() {
        return vec!["the query selects no round or no group, so it has no noise and costs nothing".into()];
    }
    notes.push(format!("values are noisy, at epsilon {}, and come with 95% intervals", spending.epsilon));
    let summed = aggregates.iter().filter(|own| matches!(own.function.needs(), Needs::Values | Needs::Buckets));
    let summed: BTreeSet<u16> = summed.filter_map(|own| own.measure).collect();
    let names: Vec<&str> = summed
        .into_iter()
        .map(|position| &task.measures()[usize::from(position)])
        .filter(|measure| measure.out_of_range == OutOfRange::Clamp)
        .map(|measure| measure.name.as_str())
        .collect();
    if !names.is_empty() {
        notes.push(format!("the intervals leave out the bias from clamping {} to the task's range", quote_list(names)));
    }
    notes
}

fn compare(select: &Select, one: &Row<'_>, other: &Row<'_>) -> Ordering {
    let by_key = |(position, (one, other)): (usize, (&Value, &Value))| {
        let has_null = *one == Value::Null || *other == Value::Null;
        let reversed = |key: &SortKey| if has_null { key.nulls_first } else { key.descending };
        if select.order.get(position).is_some_and(reversed) { other.cmp(one) } else { one.cmp(other) }
    };
    one.keys
        .iter()
        .zip(&other.keys)
        .enumerate()
        .map(by_key)
        .find(|ordering| ordering.is_ne())
        .unwrap_or(Ordering::Equal)
}

//! Totals to a result: `HAVING`, `ORDER BY` and `LIMIT` in the clear, and intervals for noisy values.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::convert::identity;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use veilsum_common::Error;
use veilsum_common::fixed_point::OutOfRange;
use veilsum_common::text::{quote_list, thousands};
use veilsum_common::time::Instant;
use veilsum_task::Code;

use crate::aggregate::Needs;
use crate::eval::Scope;
use crate::expr::{Expr, Side};
use crate::interval::Uncertain;
use crate::part::PreparedPart;
use crate::select::{Output, Select, SortKey};
use crate::table::{Cell, Column, Table};
use crate::totals::Totals;
use crate::value::{Type, Value};

/// Fewer rows are not worth another thread.
const ROWS_AT_ONCE: usize = 1 << 10;

struct Row {
    /// The row's place among the [`Groups`].
    number: usize,
    /// Those of the sort's keys that are not [`Shared`].
    keys: Vec<Value>,
    cells: Vec<Cell>,
}

/// The result's rows: each group of leaves with each group of time and each group of cells. Without `GROUP BY` there is one, even if no leaf or round went in.
pub(crate) struct Groups<'a> {
    /// An example of each one's attributes, of its time, and of its categories.
    leaves: Vec<Scope<'a>>,
    times: &'a [Instant],
    categories: &'a [Vec<Code>],
}

/// The values of an expression on one side alone, which many rows share.
struct Shared<T> {
    values: Vec<T>,
    /// How many neighbouring rows have each, before the next.
    stride: usize,
}

impl<T> Shared<T> {
    fn of_row(&self, number: usize) -> &T {
        &self.values[number / self.stride % self.values.len()]
    }
}

impl<'a> Groups<'a> {
    pub(crate) fn new(prepared: &'a PreparedPart<'_>) -> Groups<'a> {
        let (query, blank) = (prepared.query, Scope::new(prepared.query.task));
        let categories = &prepared.planned.group_categories;
        if query.select.keys.is_empty() {
            return Groups { leaves: vec![blank], times: &[0], categories };
        }
        let leaves = query.leaves.classes.groups.iter().map(|codes| Scope { codes, ..blank });
        Groups { leaves: leaves.collect(), times: &prepared.planned.group_times, categories }
    }

    pub(crate) fn scope(&self, number: usize) -> Scope<'a> {
        let (plan_row, categories) = (number / self.categories.len(), &self.categories[number % self.categories.len()]);
        Scope { time: self.times[plan_row % self.times.len()], categories, ..self.leaves[plan_row / self.times.len()] }
    }

    fn shared<T>(&self, expr: &Expr, finish: impl Fn(Value) -> T) -> Option<Shared<T>> {
        let (count, stride) = match expr.side() {
            Side::Attributes => (self.leaves.len(), self.times.len() * self.categories.len()),
            Side::Time => (self.times.len(), self.categories.len()),
            Side::Dimensions => (self.categories.len(), 1),
            Side::Mixed => return None,
        };
        let values = (0..count.min(self.rows())).map(|group| finish(self.scope(group * stride).eval(expr)));
        Some(Shared { values: values.collect(), stride })
    }

    pub(crate) fn rows(&self) -> usize {
        self.leaves.len() * self.times.len() * self.categories.len()
    }
}

pub(crate) fn table(prepared: &PreparedPart<'_>, totals: &Totals<'_>) -> Result<Table, Error> {
    let (select, zone) = (&prepared.query.select, prepared.query.task.calendar().zone());
    let groups = Groups::new(prepared);
    let keys = sort_keys(select);
    let own_keys: Vec<&Expr> = keys.iter().copied().filter(|key| key.side() == Side::Mixed).collect();
    let keys: Vec<Option<Shared<Value>>> = keys.iter().map(|key| groups.shared(key, identity)).collect();
    let shared_cells = |output: &Output| groups.shared(&output.expr, |value| Cell::new(value, output.ty));
    let outputs: Vec<Option<Shared<Cell>>> = select.outputs.iter().map(shared_cells).collect();

    let any_null = AtomicBool::new(false);
    let row = |aggregates: &mut Vec<Value>, number: usize| {
        aggregates.clear();
        aggregates.extend((0..select.aggregates.len()).map(|own| totals.aggregate(own, number, totals.of_row(number))));
        if !any_null.load(Relaxed) && aggregates.contains(&Value::Null) {
            any_null.store(true, Relaxed);
        }
        let scope = Scope { aggregates, ..groups.scope(number) };
        let cell = |(output, shared): (&Output, &Option<Shared<Cell>>)| match shared {
            Some(shared) => shared.of_row(number).clone(),
            None => Cell::new(scope.eval(&output.expr), output.ty),
        };
        scope.holds(&select.having).then(|| Row {
            number,
            keys: own_keys.iter().map(|key| scope.eval(key)).collect(),
            cells: select.outputs.iter().zip(&outputs).map(cell).collect(),
        })
    };
    let numbers =
        (0..groups.rows()).into_par_iter().with_min_len(ROWS_AT_ONCE).filter(|&number| totals.has_row(number));
    let mut rows: Vec<Row> = numbers.map_init(Vec::new, row).flatten_iter().collect();
    rows.par_sort_by(|one, other| compare(select, &keys, [one, other]));
    rows.drain(..select.offset.min(rows.len()));
    rows.truncate(select.limit);

    let mut columns: Vec<Column> = select.outputs.iter().map(Column::new).collect();
    if totals.noises.is_some() {
        let is_noisy = |output: &Output| output.expr.has_aggregate() && matches!(output.ty, Type::Number(_));
        for (position, output) in select.outputs.iter().enumerate().filter(|(_, output)| is_noisy(output)) {
            Column::add_interval(&mut columns, position);
            rows.par_iter_mut()
                .with_min_len(ROWS_AT_ONCE)
                .for_each(|row| add_interval(prepared, totals, output, groups.scope(row.number), row));
        }
    }
    let notes = notes(prepared, totals, any_null.into_inner());
    Ok(Table::new(columns, rows.into_iter().map(|row| row.cells).collect(), zone.clone(), notes))
}

fn add_interval(prepared: &PreparedPart<'_>, totals: &Totals<'_>, output: &Output, group: Scope<'_>, row: &mut Row) {
    let (aggregates, recipes) = (&prepared.query.select.aggregates, prepared.planned.recipes_of(row.number));
    let ends = Uncertain { totals, row: row.number, group, aggregates, recipes }.interval(&output.expr);
    row.cells.extend(
        ends.map_or([Value::Null, Value::Null], |ends| ends.map(Value::Number)).map(|end| Cell::new(end, output.ty)),
    );
}

fn notes(prepared: &PreparedPart<'_>, totals: &Totals<'_>, has_null_aggregate: bool) -> Vec<String> {
    let (task, mut notes) = (prepared.query.task, Vec::new());
    if let Some(least) = task.min_streams() {
        notes.push(format!(
            "groups and totals of fewer than {} streams are hidden, and look like empty ones",
            thousands(least)
        ));
        if prepared.query.select.uses_dimensions() {
            notes
                .push("streams count whichever categories they used, so a category's total may come from fewer".into());
        }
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
    if has_null_aggregate {
        notes.push(
            "a mean, variance or quantile is NULL where its count cannot be told from zero; \
             larger groups, fewer rows or a higher epsilon show more"
                .into(),
        );
    }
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

/// The `ORDER BY` keys and then the `GROUP BY` keys, which settle ties. No tie is left once all of the latter have come.
fn sort_keys(select: &Select) -> Vec<&Expr> {
    let mut missing = Vec::from_iter(&select.keys);
    let is_needed = |key: &&Expr| {
        let is_needed = !missing.is_empty();
        missing.retain(|own| own != key);
        is_needed
    };
    select.order.iter().map(|key| &key.expr).chain(&select.keys).take_while(is_needed).collect()
}

fn compare(select: &Select, keys: &[Option<Shared<Value>>], rows: [&Row; 2]) -> Ordering {
    let mut own = 0;
    let by_key = |(position, shared): (usize, &Option<Shared<Value>>)| {
        let [one, other] = rows.map(|row| shared.as_ref().map_or_else(|| &row.keys[own], |all| all.of_row(row.number)));
        own += usize::from(shared.is_none());
        if std::ptr::eq(one, other) {
            return Ordering::Equal;
        }
        let has_null = matches!((one, other), (Value::Null, _) | (_, Value::Null));
        let reversed = |key: &SortKey| if has_null { key.nulls_first } else { key.descending };
        if select.order.get(position).is_some_and(reversed) { other.cmp(one) } else { one.cmp(other) }
    };
    keys.iter().enumerate().map(by_key).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

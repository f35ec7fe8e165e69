//! Totals to a result: `HAVING`, `ORDER BY` and `LIMIT` in the clear, and intervals for noisy values.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};
use std::convert::identity;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use num_rational::BigRational;
use rayon::prelude::*;
use veilsum_common::Error;
use veilsum_common::fixed_point::OutOfRange;
use veilsum_common::text::{quote_list, thousands};
use veilsum_common::time::Instant;
use veilsum_task::Code;

use crate::aggregate::Needs;
use crate::eval::Scope;
use crate::expr::{Expr, Op, Side};
use crate::interval::Uncertain;
use crate::part::PreparedPart;
use crate::select::{Band, Output, Select, SortKey};
use crate::table::{Cell, Column, Table};
use crate::totals::Totals;
use crate::value::{Type, Value};

/// Fewer rows are not worth another thread.
const ROWS_AT_ONCE: usize = 1 << 10;

struct Row {
    /// The row's place among the [`Groups`].
    number: usize,
    band: usize,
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

/// The statement's expressions, as they are in one band of a measure's buckets.
struct InBand {
    outputs: Vec<Expr>,
    having: Expr,
    /// The sort's keys that are not [`Shared`].
    keys: Vec<Expr>,
    /// The position of the count that tells whether the band has any rows. The plan's row may have some in other bands.
    row_count: Option<usize>,
}

impl InBand {
    fn all(select: &Select, keys: &[&Expr]) -> Vec<InBand> {
        let whole = [Band::WHOLE];
        let bands = if select.bands.is_empty() { &whole[..] } else { &select.bands };
        let row_count = select.row_count.filter(|_| !select.bands.is_empty());
        let of_band = |band: &Band| InBand {
            outputs: select.outputs.iter().map(|output| band.own(&output.expr)).collect(),
            having: band.own(&select.having),
            keys: keys.iter().filter(|key| key.side() == Side::Mixed).map(|key| band.own(key)).collect(),
            row_count: row_count.map(|first| first + band.number * (select.aggregates.len() / bands.len())),
        };
        bands.iter().map(of_band).collect()
    }
}

pub(crate) fn table(prepared: &PreparedPart<'_>, totals: &Totals<'_>) -> Result<Table, Error> {
    let (task, select) = (prepared.query.task, &prepared.query.select);
    let (groups, keys) = (Groups::new(prepared), sort_keys(select));
    let bands = InBand::all(select, &keys);
    let keys: Vec<Option<Shared<Value>>> = keys.iter().map(|key| groups.shared(key, identity)).collect();
    let shared_cells = |output: &Output| groups.shared(&output.expr, |value| Cell::new(value, output.ty));
    let outputs: Vec<Option<Shared<Cell>>> = select.outputs.iter().map(shared_cells).collect();
    let aggregates_of = |number: usize| {
        (0..select.aggregates.len()).map(move |own| totals.aggregate(own, number, totals.of_row(number)))
    };

    let (any_null, zero) = (AtomicBool::new(false), Value::integer(0));
    let add_rows = |(mut rows, mut aggregates): (Vec<Row>, Vec<Value>), number: usize| {
        aggregates.clear();
        aggregates.extend(aggregates_of(number));
        if !any_null.load(Relaxed) && aggregates.contains(&Value::Null) {
            any_null.store(true, Relaxed);
        }
        let scope = Scope { aggregates: &aggregates, ..groups.scope(number) };
        for (band, own) in bands.iter().enumerate() {
            if own.row_count.is_some_and(|count| aggregates[count] == zero) || !scope.holds(&own.having) {
                continue;
            }
            let cell = |(position, shared): (usize, &Option<Shared<Cell>>)| match shared {
                Some(shared) => shared.of_row(number).clone(),
                None => Cell::new(scope.eval(&own.outputs[position]), select.outputs[position].ty),
            };
            let cells = outputs.iter().enumerate().map(cell).collect();
            rows.push(Row { number, band, keys: scope.eval_all(&own.keys), cells });
        }
        (rows, aggregates)
    };
    let numbers =
        (0..groups.rows()).into_par_iter().with_min_len(ROWS_AT_ONCE).filter(|&number| totals.has_row(number));
    let mut rows: Vec<Row> = numbers.fold(Default::default, add_rows).flat_map_iter(|(rows, _)| rows).collect();
    rows.par_sort_by(|one, other| compare(select, &keys, [one, other]));
    if select.is_distinct {
        // By values and not by cells, as ratios that differ may be shown alike.
        let mut seen = HashSet::new();
        rows.retain(|row| {
            let aggregates: Vec<Value> = aggregates_of(row.number).collect();
            seen.insert(
                Scope { aggregates: &aggregates, ..groups.scope(row.number) }.eval_all(&bands[row.band].outputs),
            )
        });
    }
    rows.drain(..select.offset.min(rows.len()));
    rows.truncate(select.limit);

    let mut columns: Vec<Column> = select.outputs.iter().map(Column::new).collect();
    if totals.noises.is_some() {
        let is_noisy = |output: &Output| output.expr.has_aggregate() && matches!(output.ty, Type::Number(_));
        for (position, output) in select.outputs.iter().enumerate().filter(|(_, output)| is_noisy(output)) {
            Column::add_interval(&mut columns, position);
            rows.par_iter_mut().with_min_len(ROWS_AT_ONCE).for_each(|row| {
                let (group, recipes) = (groups.scope(row.number), prepared.planned.recipes_of(row.number));
                let uncertain = Uncertain { totals, row: row.number, group, aggregates: &select.aggregates, recipes };
                let ends = interval(&uncertain, &bands[row.band].outputs[position]);
                let ends = ends.map_or([Value::Null, Value::Null], |ends| ends.map(Value::Number));
                row.cells.extend(ends.map(|end| Cell::new(end, output.ty)));
            });
        }
    }
    let notes = notes(prepared, totals, any_null.into_inner());
    Ok(Table::new(columns, rows.into_iter().map(|row| row.cells).collect(), task.calendar().zone().clone(), notes))
}

/// The ends of an expression's interval, if it has any. Effects that are added in squares suit arithmetic only, so any other
/// function of a noisy value is applied to its operands' intervals.
fn interval(uncertain: &Uncertain<'_>, expr: &Expr) -> Option<[BigRational; 2]> {
    let is_function_of_noise = |part: &Expr| {
        matches!(
            part,
            Expr::Apply(Op::Math(_) | Op::Lookup | Op::Spell(_) | Op::FromEpoch { .. } | Op::MakeDate | Op::Text(_), _)
        ) && part.has_aggregate()
    };
    match expr {
        Expr::Apply(op, operands) if expr.parts().any(is_function_of_noise) => {
            let ends: Vec<[BigRational; 2]> =
                operands.iter().map(|operand| interval(uncertain, operand)).collect::<Option<_>>()?;
            uncertain.group.extremes(*op, &ends)
        }
        _ => uncertain.interval(expr),
    }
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
    if aggregates.is_empty() {
        return vec!["in dp mode every group that the task allows has a row, whether or not it has readings".into()];
    }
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

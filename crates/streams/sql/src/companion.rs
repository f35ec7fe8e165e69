//! Aggregates that depend only on which values of their argument have rows, such as `COUNT(DISTINCT tariff)` and `max(time)`.
//!
//! A *companion* is a further part of the request: the same `SELECT`, also grouped by that argument. Where small groups are hidden,
//! its rows' gates tell which values there are. It then has no totals, and so splits no cell of the other parts. A gate knows
//! nothing of categories or of a measure's values, so where those matter the companion counts rows, as any other part would.
//! Such a count needs enough streams in its row, whichever categories or buckets they have, and can itself be 1. The aggregate
//! then tells whether the count is above zero, and so no more than a query for the count would.

use std::collections::{BTreeSet, HashMap};

use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_task::Task;

use crate::aggregate::{Count, Summary};
use crate::combine::Groups;
use crate::expr::{Expr, Op, Side};
use crate::part::PreparedPart;
use crate::select::{Aggregate, Select};
use crate::totals::Totals;
use crate::value::Value;

/// The most companions of one `SELECT`.
const MAX_COMPANIONS: usize = 16;

/// An aggregate whose value comes from a companion.
#[derive(Debug)]
pub(crate) struct Derived {
    /// Its position among the statement's aggregates.
    aggregate: usize,
    summary: Summary,
    /// Its argument, which has one value in each of the companion's rows.
    argument: Expr,
    /// The position of its companion among those of the statement.
    companion: usize,
    /// The position of the companion's aggregate that counts its rows, unless a gate tells.
    count: Option<usize>,
}

/// What a companion has beyond its statement.
#[derive(Debug)]
pub(crate) struct Companion {
    keys: Vec<Expr>,
    /// The rising positions of the statement's aggregates whose rows it counts.
    counted: Vec<usize>,
}

/// Finds the aggregates that need a companion, and leaves them nothing to ask of the statement's own plan.
pub(crate) fn split_off(task: &Task, select: &mut Select) -> Result<(Vec<Derived>, Vec<Companion>), Error> {
    let (mut derived, mut companions) = (Vec::new(), Vec::<Companion>::new());
    for (position, aggregate) in select.aggregates.iter_mut().enumerate() {
        let Some(summary) = aggregate.function.summary() else { continue };
        let is_counted = task.min_streams().is_none() || !task.dimensions().is_empty() || aggregate.measure.is_some();
        let argument = without_tests_of_measure(std::mem::replace(&mut aggregate.term, Expr::NULL));
        (aggregate.measure, aggregate.is_stepped) = (None, false);

        let mut keys = Vec::new();
        for side in [Side::Attributes, Side::Time, Side::Dimensions] {
            argument.parts_on(side, &mut keys);
        }
        let companion = companions.iter().position(|own| own.keys == keys).unwrap_or_else(|| {
            companions.push(Companion { keys, counted: Vec::new() });
            companions.len() - 1
        });
        let counted = &mut companions[companion].counted;
        let count = is_counted.then_some(counted.len());
        counted.extend(is_counted.then_some(position));
        derived.push(Derived { aggregate: position, summary, argument, companion, count });
    }
    if companions.len() > MAX_COMPANIONS {
        return Err(Error::new(
            format!("COUNT(DISTINCT ...), min and max have more than {MAX_COMPANIONS} different arguments and filters"),
            "use fewer, or GROUP BY what they filter on",
        ));
    }
    Ok((derived, companions))
}

/// An argument has no measure, so any test of one is in a filter around it.
fn without_tests_of_measure(term: Expr) -> Expr {
    let has_measure = term.measures().next().is_some();
    match term {
        Expr::Apply(Op::Case, mut operands) if has_measure => without_tests_of_measure(operands.swap_remove(1)),
        argument => argument,
    }
}

impl Companion {
    /// The companion's statement, from another copy of the one that it belongs to. Only its plan is ever used.
    pub(crate) fn select(self, mut select: Select) -> Select {
        // A constant key gives even a single row its gate.
        select.keys.extend(self.keys.into_iter().chain([Expr::TRUE]));
        let count = |(position, mut aggregate): (usize, Aggregate)| {
            aggregate.function = Box::new(Count::Rows);
            if aggregate.measure.is_none() {
                aggregate.term = Expr::TRUE;
            }
            self.counted.contains(&position).then_some(aggregate)
        };
        select.aggregates = select.aggregates.into_iter().enumerate().filter_map(count).collect();
        select.row_count = None;
        select
    }
}

/// The value of each of the part's derived aggregates in each of its rows, by the aggregate's position. Its `companions` come
/// with their totals.
pub(crate) fn values(
    part: &PreparedPart<'_>,
    companions: &[(&PreparedPart<'_>, Totals<'_>)],
) -> HashMap<usize, Vec<Value>> {
    let (keys, groups) = (&part.query.select.keys, Groups::new(part));
    let of_aggregate = |derived: &Derived| {
        let (companion, totals) = &companions[derived.companion];
        let has_rows = |&row: &usize| {
            let is_positive = |count: Value| count != Value::Null && count > Value::integer(0);
            totals.has_row(row)
                && derived.count.is_none_or(|count| is_positive(totals.aggregate(count, row, totals.of_row(row))))
        };
        let (finer, mut found) = (Groups::new(companion), HashMap::<Vec<Value>, BTreeSet<Value>>::new());
        for scope in (0..finer.rows()).filter(has_rows).map(|row| finer.scope(row)) {
            let value = Some(scope.eval(&derived.argument)).filter(|value| *value != Value::Null);
            found.entry(scope.eval_all(keys)).or_default().extend(value);
        }
        let in_row =
            |row: usize| derived.summary.of(found.get(&groups.scope(row).eval_all(keys)).unwrap_or(&BTreeSet::new()));
        (derived.aggregate, (0..groups.rows()).map(in_row).collect())
    };
    part.query.derived.iter().map(of_aggregate).collect()
}

/// What the reader of the part's answer should know of its derived aggregates.
pub(crate) fn note(part: &PreparedPart<'_>) -> Option<String> {
    let least = thousands(part.query.task.min_streams().filter(|_| !part.query.derived.is_empty())?);
    let mut note = format!(
        "COUNT(DISTINCT ...), min and max leave out a value of attributes or time that fewer than {least} of a row's streams have"
    );
    if part.query.derived.iter().any(|derived| derived.count.is_some()) {
        note +=
            "; among that many, one stream's reading is enough for a category to count, or to pass a test of a measure";
    }
    Some(note)
}

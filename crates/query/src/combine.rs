//! Two shares to a result: the totals, then `HAVING`, `ORDER BY` and `LIMIT` in the clear.

use std::cmp::Ordering;

use num_rational::BigRational;
use num_traits::Zero;
use veilsum_core::Role;
use veilsum_protocol::{Plan, Share};
use veilsum_task::Problem;

use crate::eval::Scope;
use crate::plan::{Recipe, Term};
use crate::select::{Function, Select, SortKey};
use crate::table::{Cell, Column, Table};
use crate::value::Value;
use crate::{Prepared, bad_reply};

struct Row {
    /// The `ORDER BY` keys, and then the `GROUP BY` keys, which settle ties.
    keys: Vec<Value>,
    cells: Vec<Cell>,
}

pub(crate) fn table(prepared: &Prepared<'_>, shares: [&[u8]; 2]) -> Result<Table, Problem> {
    let (query, planned) = (prepared.query, &prepared.planned);
    let select = &query.select;
    let totals = add_shares(prepared, shares)?;
    let width = planned.plan.totals.len();

    let mut rows = Vec::new();
    let mut add_row = |scope: Scope<'_>, totals: &[i64]| {
        if select.row_count.is_some_and(|count| planned.recipes[count].count.iter().all(|term| totals[term.total] == 0))
        {
            return;
        }
        let recipes = select.aggregates.iter().zip(&planned.recipes);
        let aggregates: Vec<Value> =
            recipes.map(|(aggregate, recipe)| finish(aggregate.function, recipe, totals)).collect();
        let scope = Scope { aggregates: &aggregates, ..scope };
        if scope.holds(&select.having) {
            let keys =
                select.order.iter().map(|key| &key.expr).chain(&select.keys).map(|key| scope.eval(key)).collect();
            let cells = select.outputs.iter().map(|output| Cell::new(scope.eval(&output.expr), output.ty)).collect();
            rows.push(Row { keys, cells });
        }
    };
    if select.keys.is_empty() {
        // One row comes out even if no leaf or round went in.
        add_row(Scope::new(query.task), &totals);
    } else {
        let groups = query.leaves.classes.groups.iter();
        let groups = groups.flat_map(|codes| planned.group_times.iter().map(move |&time| (codes, time)));
        for ((codes, time), totals) in groups.zip(totals.chunks(width.max(1))) {
            add_row(Scope { codes, time, ..Scope::new(query.task) }, totals);
        }
    }

    rows.sort_by(|one, other| compare(select, one, other));
    let rows = rows.into_iter().skip(select.offset).take(select.limit).map(|row| row.cells).collect();
    Ok(Table::new(select.outputs.iter().map(Column::new).collect(), rows, query.task.calendar().zone().clone()))
}

fn add_shares(prepared: &Prepared<'_>, shares: [&[u8]; 2]) -> Result<Vec<i64>, Problem> {
    let plan = &prepared.planned.plan;
    let digest = Plan::digest(&prepared.message);
    let mut totals = vec![0i64; plan.leaf_groups() * plan.time_groups() * plan.totals.len()];
    let mut witnesses = Vec::new();
    for (share, role) in shares.into_iter().zip(Role::BOTH) {
        let share = Share::decode(share).map_err(bad_reply)?;
        if (share.role, share.plan, share.words.len()) != (role, digest, totals.len()) {
            let cause = format!("the {role}'s share is not its answer to this query");
            return Err(Problem::new(cause, "send both servers the same plan, and pass the leader's share first"));
        }
        witnesses.push(share.witness);
        totals.iter_mut().zip(share.words).for_each(|(total, word)| *total = total.wrapping_add(word as i64));
    }
    if witnesses[0] != witnesses[1] {
        let cause = "the servers answered from different data, so their shares would add up to noise";
        return Err(Problem::new(cause, "ask again; if it lasts, tell both servers' operators"));
    }
    Ok(totals)
}

fn finish(function: Function, recipe: &Recipe, totals: &[i64]) -> Value {
    let add = |terms: &[Term]| {
        let products = terms.iter().map(|term| &term.factor * BigRational::from_integer(totals[term.total].into()));
        products.reduce(|sum, product| sum + product).unwrap_or_default()
    };
    let count = add(&recipe.count);
    match function {
        Function::Count | Function::CountStreams => Value::Number(count),
        _ if count.is_zero() => Value::Null,
        Function::Sum => Value::Number(add(&recipe.sum)),
        Function::Average => Value::Number(add(&recipe.sum) / count),
    }
}

fn compare(select: &Select, one: &Row, other: &Row) -> Ordering {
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

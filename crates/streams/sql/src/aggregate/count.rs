//! `COUNT` of rows, of values, or of distinct streams; and `count_if`.

use num_rational::BigRational;
use num_traits::Zero;
use veilsum_common::Error;
use veilsum_protocol::Statistic;

use super::{Entry, Function, Needs, NoiseOf, Summary, USUAL_ERROR, summary};
use crate::bind::{Binder, Call, Typed};
use crate::expr::{Expr, Op};
use crate::plan::{Recipe, RecipeBuilder};
use crate::totals::RowTotals;
use crate::value::{Type, Value};

pub(super) const ENTRY: Entry = Entry { names: &["count", "count_if", "countif"], bind };

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Count {
    /// The rows in which the argument is not NULL.
    Rows,
    /// The streams that have such a row.
    Streams,
    /// The rows in which the argument is 1 and not 0. As in DuckDB, it is NULL if the argument always is.
    True,
}

fn bind(binder: &mut Binder<'_>, name: &str, call: &Call<'_>) -> Result<Typed, Error> {
    if name != "count" {
        return bind_condition(binder, call);
    }
    if matches!(call.arguments[..], [argument] if binder.is_stream(argument)) {
        let count = if call.distinct { Count::Streams } else { Count::Rows };
        return binder.aggregate(count, call, None, |_| Ok(Typed::one()));
    }
    if call.distinct {
        return summary::bind(binder, Summary::Count, call);
    }
    binder.aggregate(Count::Rows, call, None, |binder| {
        let Some(argument) = call.only_argument()? else { return Ok(Typed::one()) };
        Ok(match binder.expression(argument)? {
            // Only its presence counts, and a filter may then test it on bucket edges.
            measure @ Typed { expr: Expr::Measure(_), .. } if call.filter.is_some() => {
                let is_missing = binder.apply(Op::IsNull, [measure], Type::Bool);
                let null = Typed { expr: Expr::NULL, ty: Type::INTEGER };
                binder.apply(Op::Case, [is_missing, null, Typed::one()], Type::INTEGER)
            }
            other => other,
        })
    })
}

fn bind_condition(binder: &mut Binder<'_>, call: &Call<'_>) -> Result<Typed, Error> {
    binder.aggregate(Count::True, call, None, |binder| {
        let holds = binder.condition(call.only_argument()?.ok_or_else(|| call.misused())?)?;
        let fails = binder.apply(Op::Not, [holds.clone()], Type::Bool);
        let [zero, null] = [Expr::Const(Value::integer(0)), Expr::NULL].map(|expr| Typed { expr, ty: Type::INTEGER });
        Ok(binder.apply(Op::Case, [holds, Typed::one(), fails, zero, null], Type::INTEGER))
    })
}

impl Function for Count {
    fn recipe(&self, builder: &mut RecipeBuilder<'_>) -> Result<Recipe, Error> {
        let count = match self {
            Count::Rows => builder.sum_of_powers(0)?,
            Count::Streams => builder.where_present(Statistic::Streams(None))?,
            Count::True => {
                // The count only decides between 0 and NULL, which is not worth a share of epsilon.
                let count = builder.task.budget().is_none().then(|| builder.sum_of_powers(0)).transpose()?;
                return Ok(Recipe { count, sum: builder.sum_of_powers(1)?, ..Recipe::default() });
            }
        };
        Ok(Recipe { count: Some(count), ..Recipe::default() })
    }

    fn value(&self, row: &RowTotals<'_>) -> Option<BigRational> {
        if *self != Count::True {
            return row.total(row.recipe.count());
        }
        let is_always_null =
            row.recipe.count.as_ref().and_then(|count| row.total(count)).is_some_and(|own| own.is_zero());
        row.total(&row.recipe.sum).filter(|_| !is_always_null)
    }

    fn noise(&self, recipe: &Recipe, _: u32, noise_of: NoiseOf<'_>) -> (String, String) {
        (noise_of(if *self == Count::True { &recipe.sum } else { recipe.count() }, 0), USUAL_ERROR.into())
    }

    fn is_total(&self) -> bool {
        true
    }

    fn result_type(&self, _: Type) -> Type {
        Type::INTEGER
    }

    fn needs(&self) -> Needs {
        match self {
            Count::Rows | Count::True => Needs::Presence,
            Count::Streams => Needs::Nothing,
        }
    }
}

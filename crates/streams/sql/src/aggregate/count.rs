//! `COUNT` of rows, of values, or of distinct streams.

use num_rational::BigRational;
use veilsum_common::Error;
use veilsum_protocol::Statistic;

use super::{Entry, Function, Needs, NoiseOf, USUAL_ERROR};
use crate::bind::{Binder, Call, Typed};
use crate::expr::{Expr, Op};
use crate::plan::{Recipe, RecipeBuilder};
use crate::totals::RowTotals;
use crate::value::Type;

pub(super) const ENTRY: Entry = Entry { names: &["count"], bind };

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Count {
    /// The rows in which the argument is not NULL.
    Rows,
    /// The streams that have such a row.
    Streams,
}

fn bind(binder: &mut Binder<'_>, _: &str, call: &Call<'_>) -> Result<Typed, Error> {
    if call.distinct && matches!(call.arguments[..], [argument] if binder.is_stream(argument)) {
        return binder.aggregate(Count::Streams, call, None, |_| Ok(Typed::one()));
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

impl Function for Count {
    fn recipe(&self, builder: &mut RecipeBuilder<'_>) -> Result<Recipe, Error> {
        let count = match self {
            Count::Rows => builder.sum_of_powers(0)?,
            Count::Streams => builder.where_present(Statistic::Streams(None))?,
        };
        Ok(Recipe { count: Some(count), ..Recipe::default() })
    }

    fn value(&self, row: &RowTotals<'_>) -> Option<BigRational> {
        row.total(row.recipe.count())
    }

    fn noise(&self, recipe: &Recipe, _: u32, noise_of: NoiseOf<'_>) -> (String, String) {
        (noise_of(recipe.count(), 0), USUAL_ERROR.into())
    }

    fn is_total(&self) -> bool {
        true
    }

    fn result_type(&self, _: Type) -> Type {
        Type::INTEGER
    }

    fn needs(&self) -> Needs {
        match self {
            Count::Rows => Needs::Presence,
            Count::Streams => Needs::Nothing,
        }
    }
}

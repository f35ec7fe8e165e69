//! `COUNT(DISTINCT ...)`, `min` and `max` of what is public: attributes, categories and time.
//!
//! They need no total of their own, only which values have any rows. A [companion](crate::companion) finds that out.

use std::collections::BTreeSet;

use num_rational::BigRational;
use veilsum_common::Error;
use veilsum_task::Task;

use super::{Entry, Function, Needs, NoiseOf};
use crate::bind::{Binder, Call, Typed, excerpt};
use crate::plan::{Recipe, RecipeBuilder};
use crate::select::Aggregate;
use crate::totals::RowTotals;
use crate::value::{Type, Value};

pub(super) const ENTRY: Entry = Entry {
    names: &["min", "max"],
    bind: |binder, name, call| bind(binder, if name == "min" { Summary::Least } else { Summary::Greatest }, call),
};

/// What an aggregate makes of the set of its argument's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Summary {
    Count,
    Least,
    Greatest,
}

pub(super) fn bind(binder: &mut Binder<'_>, summary: Summary, call: &Call<'_>) -> Result<Typed, Error> {
    let [argument] = call.arguments[..] else { return Err(call.misused()) };
    let refusal = || match summary {
        Summary::Least | Summary::Greatest => call.unanswerable(),
        Summary::Count => Error::new(
            format!("{} cannot be answered, as no server sees single values", excerpt(call.source)),
            "count the distinct streams, attributes, categories or times; histogram(measure) counts values by bucket",
        ),
    };
    if binder.is_stream(argument) {
        return Err(refusal());
    }
    binder.aggregate(summary, call, None, |binder| {
        Some(binder.expression(argument)?).filter(|own| own.expr.measures().next().is_none()).ok_or_else(refusal)
    })
}

impl Summary {
    /// None of `values` is NULL.
    pub(crate) fn of(self, values: &BTreeSet<Value>) -> Value {
        match self {
            Summary::Count => Value::integer(values.len()),
            Summary::Least => values.first().cloned().unwrap_or(Value::Null),
            Summary::Greatest => values.last().cloned().unwrap_or(Value::Null),
        }
    }
}

impl Function for Summary {
    fn summary(&self) -> Option<Summary> {
        Some(*self)
    }

    fn recipe(&self, _: &mut RecipeBuilder<'_>) -> Result<Recipe, Error> {
        Ok(Recipe::default())
    }

    fn value(&self, _: &RowTotals<'_>) -> Option<BigRational> {
        None
    }

    fn noise(&self, _: &Recipe, _: u32, _: NoiseOf<'_>) -> (String, String) {
        Default::default()
    }

    fn result_type(&self, argument: Type) -> Type {
        if *self == Summary::Count { Type::INTEGER } else { argument }
    }

    fn needs(&self) -> Needs {
        Needs::Presence
    }

    fn check(&self, task: &Task, aggregate: &Aggregate) -> Result<(), Error> {
        if task.budget().is_none() {
            return Ok(());
        }
        Err(Error::new(
            format!(
                "{} cannot be answered in dp mode, as one stream can decide which values have rows",
                aggregate.text
            ),
            "GROUP BY its argument and select COUNT(*); a value has rows where the count's interval lies above 0",
        ))
    }
}

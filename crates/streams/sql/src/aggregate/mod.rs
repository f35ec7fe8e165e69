//! The aggregate functions. Each is one module, which says how it is written, which totals it needs from the servers, and
//! what it makes of them.

mod average;
mod count;
mod quantile;
mod sum;
mod summary;
mod variance;

use std::fmt::Debug;

pub(crate) use count::Count;
use num_rational::BigRational;
pub(crate) use summary::Summary;
use veilsum_common::Error;
use veilsum_task::{Measure, Task};

use crate::bind::{Binder, Call, Typed};
use crate::plan::{Recipe, RecipeBuilder, Term};
use crate::select::Aggregate;
use crate::totals::RowTotals;
use crate::value::{Scale, Type};

const REGISTRY: [Entry; 6] =
    [sum::ENTRY, average::ENTRY, count::ENTRY, variance::ENTRY, quantile::ENTRY, summary::ENTRY];

/// What `EXPLAIN` says of the noise in an aggregate that is a single sum or count.
const USUAL_ERROR: &str = "at most, in 95% of rows";

/// Binds a call by one of a function's names, which is given in lower case.
type Bind = fn(&mut Binder<'_>, &str, &Call<'_>) -> Result<Typed, Error>;

/// Prints how far noise moves the sum of some terms, to a number of decimals.
pub(crate) type NoiseOf<'a> = &'a dyn Fn(&[Term], u32) -> String;

struct Entry {
    names: &'static [&'static str],
    bind: Bind,
}

/// How the aggregate function with this name is bound, if there is one.
pub(crate) fn named(name: &str) -> Option<Bind> {
    REGISTRY.iter().find(|entry| entry.names.contains(&name)).map(|entry| entry.bind)
}

/// An aggregate function, with its constant arguments. Two are the same if their `Debug` forms are.
pub(crate) trait Function: Debug + Send + Sync {
    /// Asks for the totals that the function is worked out from.
    fn recipe(&self, builder: &mut RecipeBuilder<'_>) -> Result<Recipe, Error>;

    /// The function's value in one row of the result, or `None` for NULL.
    fn value(&self, row: &RowTotals<'_>) -> Option<BigRational>;

    /// For `EXPLAIN` in dp mode, the size of the noise and what that size means. The argument has `decimals`.
    fn noise(&self, recipe: &Recipe, decimals: u32, noise_of: NoiseOf<'_>) -> (String, String);

    /// What it makes of its argument's values, if it depends only on which of them have rows. It then has no totals.
    fn summary(&self) -> Option<Summary> {
        None
    }

    /// Whether it divides by a count. In dp mode it is then NULL unless that stands out from its noise, stays within what
    /// is possible, and has an [`interval`](Function::interval) of its own.
    fn is_ratio(&self) -> bool {
        false
    }

    /// The ends of the 95% interval around a ratio's noisy `value`.
    fn interval(&self, _row: &RowTotals<'_>, _value: &BigRational) -> Option<[BigRational; 2]> {
        None
    }

    /// Whether its value is just the sum of its recipe's terms, so that its error does not depend on the data.
    fn is_total(&self) -> bool {
        false
    }

    /// The type of the result, given that of the argument.
    fn result_type(&self, _argument: Type) -> Type {
        Type::Number(Scale::Ratio)
    }

    /// What the function needs to know of the measure in its argument.
    fn needs(&self) -> Needs {
        Needs::Values
    }

    /// Refuses an argument that the task's devices do not send enough for.
    fn check(&self, _task: &Task, _aggregate: &Aggregate) -> Result<(), Error> {
        Ok(())
    }

    /// Whether any readings could give a row's totals, which have no noise.
    fn is_possible(&self, _row: &RowTotals<'_>) -> bool {
        true
    }

    /// What the reader of an answer should know about this function of `measure`.
    fn note(&self, _task: &Task, _measure: &Measure) -> Option<String> {
        None
    }
}

/// What a function needs to know of a measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Needs {
    /// Nothing. Its argument and its `FILTER` may name no measure, and no dimension may select or group its rows.
    Nothing,
    /// Where the argument is not NULL.
    Presence,
    /// The argument's values, so clamping biases the result.
    Values,
    /// How many values lie in each of the measure's buckets.
    Buckets,
}

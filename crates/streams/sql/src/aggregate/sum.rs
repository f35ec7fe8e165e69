//! `SUM`.

use num_rational::BigRational;
use veilsum_common::Error;
use veilsum_protocol::Statistic;
use veilsum_task::Consent;

use super::{Entry, Function, NoiseOf, USUAL_ERROR};
use crate::plan::{Part, Recipe, RecipeBuilder, Zeros};
use crate::totals::RowTotals;
use crate::value::Type;

pub(super) const ENTRY: Entry =
    Entry { names: &["sum"], bind: |binder, _, call| binder.aggregate_of_number(Sum, call) };

#[derive(Debug)]
struct Sum;

impl Function for Sum {
    fn recipe(&self, builder: &mut RecipeBuilder<'_>) -> Result<Recipe, Error> {
        let (task, mut counts, sum) = (builder.task, builder.moment(0), builder.moment(1));
        let adds_constants = |part: &Part| !matches!(part.statistic, Statistic::Sum(_)) && !part.is_zero();
        if sum.iter().any(adds_constants) && task.consent().and_then(Consent::max_weight).is_some() {
            let text = &builder.aggregate.text;
            let cause = format!("{text} adds up constants, and the weights of consent scale only a measure's values");
            return Err(Error::new(
                cause,
                "sum the measure alone, or times factors, and use COUNT for what is not weighted",
            ));
        }
        // No gate can tell whether a bucket has any value.
        let has_gate =
            |count: &&mut Part| task.min_streams().is_some() && !matches!(count.statistic, Statistic::Buckets(..));
        let mut zeros: Vec<Part> =
            counts.iter_mut().filter(has_gate).filter_map(|count| count.take_zeros(&sum)).collect();
        // Nor can one tell whether a cell has, so there the zeros take a count of their own.
        if !task.dimensions().is_empty() {
            counts.append(&mut zeros);
        }
        let zeros = zeros.iter().map(Zeros::new).collect();
        let sum = builder.terms(sum)?;
        // A noisy count would take half the budget, and tell little.
        let count = task.budget().is_none().then(|| builder.terms(counts)).transpose()?;
        Ok(Recipe { count, sum, zeros, ..Recipe::default() })
    }

    /// The count only tells whether the sum is NULL, which any one of its parts can, so others may be hidden.
    fn value(&self, row: &RowTotals<'_>) -> Option<BigRational> {
        row.total(&row.recipe.sum).filter(|_| row.has_values())
    }

    fn noise(&self, recipe: &Recipe, decimals: u32, noise_of: NoiseOf<'_>) -> (String, String) {
        (noise_of(&recipe.sum, decimals), USUAL_ERROR.into())
    }

    fn is_total(&self) -> bool {
        true
    }

    fn result_type(&self, argument: Type) -> Type {
        argument
    }
}

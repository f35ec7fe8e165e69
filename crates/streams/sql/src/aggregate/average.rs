//! `AVG`.

use num_rational::BigRational;
use veilsum_common::Error;

use super::{Entry, Function, NoiseOf};
use crate::plan::{Recipe, RecipeBuilder};
use crate::totals::RowTotals;

pub(super) const ENTRY: Entry = Entry {
    names: &["avg", "mean"],
    bind: |binder, _, call| binder.unweighted(call)?.aggregate_of_number(Average, call),
};

#[derive(Debug)]
struct Average;

impl Function for Average {
    fn recipe(&self, builder: &mut RecipeBuilder<'_>) -> Result<Recipe, Error> {
        Ok(Recipe { count: Some(builder.sum_of_powers(0)?), sum: builder.sum_of_powers(1)?, ..Recipe::default() })
    }

    fn value(&self, row: &RowTotals<'_>) -> Option<BigRational> {
        Some(row.total(&row.recipe.sum)? / row.positive_count()?)
    }

    fn noise(&self, recipe: &Recipe, decimals: u32, noise_of: NoiseOf<'_>) -> (String, String) {
        let count = noise_of(recipe.count(), 0);
        (noise_of(&recipe.sum, decimals), format!("in its sum, and {count} in its count: divide by the row's count"))
    }
}

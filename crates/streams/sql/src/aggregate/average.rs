//! `AVG`.
//!
//! A noisy mean has Fieller's interval. If the true mean is m, then sum − m × count is noise alone, whatever the true count.
//! So the interval holds each m in the argument's range for which that is within the noise's reach. The totals' reaches are
//! added in squares, which is exact for Gaussian noise and a little wide for Laplace's.

use std::collections::BTreeMap;

use num_rational::BigRational;
use num_traits::ToPrimitive;
use veilsum_common::Error;

use super::{Entry, Function, NoiseOf};
use crate::interval::last_where;
use crate::plan::{Recipe, RecipeBuilder};
use crate::totals::{RowTotals, ranges};

pub(super) const ENTRY: Entry = Entry {
    names: &["avg", "mean"],
    bind: |binder, _, call| binder.unweighted(call)?.aggregate_of_number(Average, call),
};

#[derive(Debug)]
struct Average;

impl Function for Average {
    fn recipe(&self, builder: &mut RecipeBuilder<'_>) -> Result<Recipe, Error> {
        let (count, sum) = (Some(builder.sum_of_powers(0)?), builder.sum_of_powers(1)?);
        Ok(Recipe { count, sum, ranges: ranges::of_cases(builder), ..Recipe::default() })
    }

    fn value(&self, row: &RowTotals<'_>) -> Option<BigRational> {
        let mean = row.total(&row.recipe.sum)? / row.clear_count()?;
        Some(if let Some([low, high]) = row.range() { (&mean).clamp(low, high).clone() } else { mean })
    }

    fn is_ratio(&self) -> bool {
        true
    }

    /// A mean that was cut to its range is taken as it is shown, so that its interval keeps a width.
    fn interval(&self, row: &RowTotals<'_>, mean: &BigRational) -> Option<[BigRational; 2]> {
        let ([low, high], count, stretch) = (row.range()?, row.positive_count()?.to_f64()?, row.stretch()?);
        // Each total's factor in sum − mean × count, and in the count. An offset puts a total in both.
        let mut factors: BTreeMap<usize, [BigRational; 2]> = BTreeMap::new();
        for term in &row.recipe.sum {
            factors.entry(term.total).or_default()[0] += &term.factor;
        }
        for term in row.count_terms() {
            let [in_difference, in_count] = factors.entry(term.total).or_default();
            *in_difference -= mean * &term.factor;
            *in_count += &term.factor;
        }
        let effects = |(&total, [one, other]): (&usize, &[BigRational; 2])| {
            Some([one.to_f64()?, other.to_f64()?].map(|factor| factor * row.reach(total)))
        };
        let effects: Vec<[f64; 2]> = factors.iter().map(effects).collect::<Option<_>>()?;
        let is_plausible = |shift: f64| {
            let square = |&[in_difference, in_count]: &[f64; 2]| {
                let effect = in_difference - shift * in_count;
                let needs_lower_count = shift * effect * in_count < 0.0;
                (if needs_lower_count { effect * stretch } else { effect }).powi(2)
            };
            (shift * count).powi(2) <= effects.iter().map(square).sum()
        };
        let towards = |end: &BigRational| {
            let room = end - mean;
            let whole = room.to_f64()?;
            Some(mean + room * BigRational::from_float(last_where([0.0, 1.0], |part| is_plausible(part * whole)))?)
        };
        Some([towards(low)?, towards(high)?])
    }

    fn noise(&self, recipe: &Recipe, decimals: u32, noise_of: NoiseOf<'_>) -> (String, String) {
        let count = noise_of(recipe.count(), 0);
        (noise_of(&recipe.sum, decimals), format!("in its sum, and {count} in its count: divide by the row's count"))
    }
}

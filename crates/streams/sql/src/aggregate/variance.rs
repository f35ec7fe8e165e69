//! Variances and standard deviations, from a count, a sum and a sum of squares.

use num_rational::BigRational;
use num_traits::{Signed, Zero};
use veilsum_common::Error;
use veilsum_task::Task;

use super::{Entry, Function, NoiseOf};
use crate::interval::within;
use crate::plan::{Recipe, RecipeBuilder};
use crate::select::Aggregate;
use crate::totals::{RowTotals, ranges};
use crate::value::power_of_ten;

/// Far more than are shown.
const ROOT_DECIMALS: i32 = 24;

pub(super) const ENTRY: Entry = Entry {
    names: &["variance", "var_samp", "var_pop", "stddev", "stddev_samp", "stddev_pop"],
    bind: |binder, name, call| {
        let variance = Variance { is_sample: !name.ends_with("_pop"), is_root: name.starts_with("stddev") };
        binder.unweighted(call)?.aggregate_of_number(variance, call)
    },
};

#[derive(Debug)]
struct Variance {
    is_sample: bool,
    /// The root of a variance is the standard deviation.
    is_root: bool,
}

impl Variance {
    fn freedom(&self, count: &BigRational) -> Option<BigRational> {
        Some(count - BigRational::from_integer(u8::from(self.is_sample).into())).filter(Signed::is_positive)
    }

    /// The variance as the totals give it, which noise can make negative or too large.
    fn estimate(&self, row: &RowTotals<'_>) -> Option<BigRational> {
        let (count, sum, squares) =
            (row.positive_count()?, row.total(&row.recipe.sum)?, row.total(&row.recipe.squares)?);
        Some((squares - &sum * &sum / &count) / self.freedom(&count)?)
    }

    /// In dp mode, the variance with half of the values at each end of their range.
    fn most(&self, row: &RowTotals<'_>) -> Option<BigRational> {
        let ([low, high], count) = (row.range()?, row.positive_count()?);
        Some((high - low).pow(2) * &count / (self.freedom(&count)? * BigRational::from_integer(4.into())))
    }

    fn possible(&self, row: &RowTotals<'_>) -> Option<BigRational> {
        let variance = self.estimate(row)?.max(BigRational::zero());
        Some(if let Some(most) = self.most(row) { variance.min(most) } else { variance })
    }

    fn finish(&self, variance: BigRational) -> BigRational {
        if self.is_root { square_root(&variance) } else { variance }
    }
}

impl Function for Variance {
    fn recipe(&self, builder: &mut RecipeBuilder<'_>) -> Result<Recipe, Error> {
        let (count, sum) = (Some(builder.sum_of_powers(0)?), builder.sum_of_powers(1)?);
        let squares = builder.sum_of_powers(2)?;
        Ok(Recipe { count, sum, squares, ranges: ranges::of_cases(builder), ..Recipe::default() })
    }

    fn value(&self, row: &RowTotals<'_>) -> Option<BigRational> {
        row.clear_count()?;
        Some(self.finish(self.possible(row)?))
    }

    fn is_ratio(&self) -> bool {
        true
    }

    fn interval(&self, row: &RowTotals<'_>, _: &BigRational) -> Option<[BigRational; 2]> {
        let ends = within(row, &self.possible(row)?, [BigRational::zero(), self.most(row)?], |row| self.estimate(row));
        Some(ends.map(|end| self.finish(end)))
    }

    fn noise(&self, recipe: &Recipe, decimals: u32, noise_of: NoiseOf<'_>) -> (String, String) {
        let (sum, count) = (noise_of(&recipe.sum, decimals), noise_of(recipe.count(), 0));
        let meaning = format!("in its sum of squares, {sum} in its sum, and {count} in its count");
        (noise_of(&recipe.squares, 2 * decimals), meaning)
    }

    fn check(&self, task: &Task, aggregate: &Aggregate) -> Result<(), Error> {
        if aggregate.is_quadratic {
            let cause =
                format!("{} cannot be answered, as it needs the fourth powers of single values", aggregate.text);
            return Err(Error::new(cause, "take the SUM or AVG of the squares, or send them as another measure"));
        }
        if aggregate.is_linear { aggregate.check_squares(task) } else { Ok(()) }
    }

    /// The square of a sum is at most its count times its sum of squares.
    fn is_possible(&self, row: &RowTotals<'_>) -> bool {
        match [row.recipe.count(), &row.recipe.sum, &row.recipe.squares].map(|terms| row.total(terms)) {
            [Some(count), Some(sum), Some(squares)] => &sum * &sum <= count * squares,
            _ => true,
        }
    }
}

fn square_root(number: &BigRational) -> BigRational {
    let digits = (number * power_of_ten(2 * ROOT_DECIMALS)).to_integer().sqrt();
    BigRational::from_integer(digits) / power_of_ten(ROOT_DECIMALS)
}

//! `approx_quantile(measure, fraction)`, from the counts of the measure's buckets.

use num_rational::BigRational;
use num_traits::{One, Signed};
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_protocol::Statistic;
use veilsum_task::{Measure, Task};

use super::{Entry, Function, Needs, NoiseOf};
use crate::bind::{Binder, Call, Typed, edge_text, excerpt};
use crate::expr::Expr;
use crate::interval::within;
use crate::plan::{Recipe, RecipeBuilder};
use crate::totals::RowTotals;
use crate::value::{Scale, Type, Value, power_of_ten};

pub(super) const ENTRY: Entry = Entry { names: &["approx_quantile"], bind };

/// The value below which this fraction of all values lie.
#[derive(Debug)]
struct Quantile(BigRational);

fn bind(binder: &mut Binder<'_>, _: &str, call: &Call<'_>) -> Result<Typed, Error> {
    let measure = Typed { expr: Expr::Measure(binder.bucketed(call)?), ty: Type::Number(Scale::Ratio) };
    let fraction = match call.arguments[..] {
        [_, fraction] => binder.number(fraction)?.0.expr,
        _ => Expr::NULL,
    };
    match fraction {
        Expr::Const(Value::Number(fraction)) if !fraction.is_negative() && fraction <= BigRational::one() => {
            binder.aggregate(Quantile(fraction), call, None, |_| Ok(measure))
        }
        _ => Err(Error::new(
            format!("{} needs a constant from 0 to 1", excerpt(call.source)),
            "write it like approx_quantile(kwh, 0.9)",
        )),
    }
}

impl Quantile {
    /// The quantile if values were spread evenly within each bucket, and the last value of its bucket. Noisy counts may be
    /// negative.
    fn estimate(&self, row: &RowTotals<'_>) -> Option<[BigRational; 2]> {
        let measure = row.measure?;
        let counts: Vec<BigRational> =
            row.recipe.buckets.iter().map(|terms| row.total(terms)).collect::<Option<_>>()?;
        let mut rank = Some(counts.iter().sum::<BigRational>()).filter(Signed::is_positive)? * &self.0;
        for (position, (count, ends)) in counts.iter().zip(bucket_ends(measure).windows(2)).enumerate() {
            if count.is_positive() && rank <= *count {
                let [start, end] = [ends[0], ends[1]].map(|units| BigRational::from_integer(units.into()));
                let last = BigRational::from_integer((ends[1] - i64::from(position < measure.edges.len())).into());
                let even = &start + (end - &start) * rank / count;
                return Some([even, last].map(|units| units / power_of_ten(measure.decimals as i32)));
            }
            rank -= count;
        }
        None
    }
}

impl Function for Quantile {
    fn recipe(&self, builder: &mut RecipeBuilder<'_>) -> Result<Recipe, Error> {
        let (measure, buckets) = (builder.measure, builder.aggregate.buckets(builder.task) as u16);
        let count = |bucket: u16| builder.where_present(Statistic::Buckets(measure, [bucket, bucket + 1]));
        Ok(Recipe { buckets: (0..buckets).map(count).collect::<Result<_, _>>()?, ..Recipe::default() })
    }

    /// The true quantile is in the same bucket, so the result stays below the next edge.
    fn value(&self, row: &RowTotals<'_>) -> Option<BigRational> {
        row.clear_count()?;
        self.estimate(row)?.into_iter().min()
    }

    fn is_ratio(&self) -> bool {
        true
    }

    fn interval(&self, row: &RowTotals<'_>, value: &BigRational) -> Option<[BigRational; 2]> {
        let measure = row.measure?;
        let range = [*measure.range.start(), *measure.range.end()]
            .map(|units| BigRational::from_integer(units.into()) / power_of_ten(measure.decimals as i32));
        // The value itself stands still just below an edge, which would hide what noise does there.
        let even = |row: &RowTotals<'_>| self.estimate(row).map(|[even, _]| even);
        let [low, high] = within(row, &even(row)?, range, even);
        Some([low.min(value.clone()), high])
    }

    fn noise(&self, recipe: &Recipe, _: u32, noise_of: NoiseOf<'_>) -> (String, String) {
        (noise_of(recipe.buckets.first().map_or(&[], Vec::as_slice), 0), "in the count of each bucket".into())
    }

    fn needs(&self) -> Needs {
        Needs::Buckets
    }

    fn note(&self, task: &Task, measure: &Measure) -> Option<String> {
        let ends: Vec<String> = bucket_ends(measure).into_iter().map(|end| edge_text(measure, end)).collect();
        let (apart, name) = (if task.budget().is_some() { "noise aside, " } else { "" }, quote(&measure.name));
        Some(format!(
            "{apart}a quantile of {name} lies between the same two of these as the true one: {}",
            ends.join(", ")
        ))
    }
}

/// Where each of a measure's buckets starts, and where the last ends.
fn bucket_ends(measure: &Measure) -> Vec<i64> {
    [measure.range.start()].into_iter().chain(&measure.edges).chain([measure.range.end()]).copied().collect()
}

//! The proof, from public figures alone, that no total wraps around 2^64.
//!
//! A total that wrapped would look like any other number, so the check is on the worst case: every
//! stream in one group, reporting the largest value that its range allows.

use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_core::noise::Noise;
use veilsum_protocol::{Coverage, Plan, Protection, Statistic, Total};
use veilsum_task::Task;

use super::{Recipe, heaviest_weights, magnitude};
use crate::select::Select;

const LIMIT: u128 = i64::MAX as u128;

/// Both servers' noise together passes this many times its scale with a chance below 2^−80.
const NOISE_SCALES: u128 = 64;

pub(super) fn check(
    task: &Task,
    select: &Select,
    plan: &Plan,
    recipes: &[Recipe],
    coverage: &Coverage,
) -> Result<(), Error> {
    let mut worst_cases: Vec<u128> = plan.totals.iter().map(|total| worst_case(task, plan, total, coverage)).collect();
    if let Protection::Noise { noise, .. } = &plan.protection {
        for (worst, &noise) in worst_cases.iter_mut().zip(noise) {
            *worst = worst.saturating_add(noise_margin(noise));
        }
    }
    for (aggregate, recipe) in select.aggregates.iter().cycle().zip(recipes) {
        let worst = recipe.terms().map(|term| worst_cases[term.total]).max().unwrap_or(0);
        if worst > LIMIT {
            return Err(Error::new(
                format!(
                    "{} could overflow: it can reach {} units of its last decimal, and the limit is {}",
                    aggregate.text,
                    thousands(worst),
                    thousands(LIMIT)
                ),
                "shorten the window, group by time, use smaller factors, or narrow the measure's range or decimals",
            ));
        }
    }
    Ok(())
}

/// The most that both servers' noise adds to a total, either way.
pub(crate) fn noise_margin(noise: Noise) -> u128 {
    NOISE_SCALES * u128::from(noise.scale().numerator().div_ceil(noise.scale().denominator().into()))
}

/// The largest size of a total in any row, before noise.
pub(crate) fn worst_case(task: &Task, plan: &Plan, total: &Total, coverage: &Coverage) -> u128 {
    if let Statistic::Streams(_) = total.statistic {
        return coverage.streams.into();
    }
    let heaviest = heaviest_weights(plan, total);
    let mut per_stream = vec![0u128; plan.time_groups()];
    for segment in &plan.segments {
        let class = plan.time_classes[segment.class as usize];
        let weight = heaviest[class.profile as usize] * u128::from(segment.rounds.end.abs_diff(segment.rounds.start));
        per_stream[class.group as usize] = per_stream[class.group as usize].saturating_add(weight);
    }
    let if_all_report = per_stream.into_iter().max().unwrap_or(0).saturating_mul(coverage.streams.into());
    let if_all_are_here = heaviest.into_iter().max().unwrap_or(0) * u128::from(coverage.readings);
    if_all_report.min(if_all_are_here).saturating_mul(magnitude(task, total))
}

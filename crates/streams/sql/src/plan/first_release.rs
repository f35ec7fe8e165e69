//! The sensitivity that release 0.1.0 took. A paid question is known by its plan, so this finds that release's answers.

use std::collections::HashMap;

use num_bigint::BigUint;
use veilsum_protocol::{Plan, Statistic, Total};
use veilsum_task::{Sensitivity, Task};

use super::sensitivity::Touched;
use super::{heaviest_weights, magnitude};

/// Every round of the period counts, and counts twice.
pub(super) fn sensitivity(task: &Task, plan: &Plan, total: &Total, periods: &[Touched]) -> Sensitivity {
    let magnitude = magnitude(task, total);
    let range_of = |measure: u16| task.measures()[usize::from(measure)].sent_range();
    let has_both_signs = matches!(total.statistic, Statistic::Sum(measure) if *range_of(measure).start() < 0 && *range_of(measure).end() > 0);
    let has_weight = |sign: i64| total.weights.iter().any(|weight| weight.signum() == sign);
    // Staying in its group, a stream can also go from one extreme to the other: 4 = (1 + 1)².
    let squares = if has_both_signs || (has_weight(1) && has_weight(-1)) { 4u8 } else { 2 };
    let (heaviest, is_distinct) = (heaviest_weights(plan, total), matches!(total.statistic, Statistic::Streams(_)));
    let heaviest_of_all = heaviest.iter().copied().max().unwrap_or(0);

    let (mut l1, mut l2_squared) = (0, BigUint::ZERO);
    for period in periods {
        // The most that the stream adds to a row of each time group, in magnitudes.
        let mut reach: HashMap<u32, u128> = HashMap::new();
        for (class, &rounds) in &period.rounds_by_class {
            let (weight, own) = (heaviest[class.profile as usize], reach.entry(class.group).or_default());
            *own = if is_distinct { weight.max(*own) } else { *own + weight * u128::from(rounds) };
        }
        l1 = l1.max(heaviest_of_all * if is_distinct { reach.len() as u128 } else { period.length.into() });
        l2_squared = l2_squared.max(reach.into_values().map(|reach| BigUint::from(reach).pow(2)).sum());
    }
    Sensitivity { l1: BigUint::from(l1) * magnitude * 2u8, l2_squared: l2_squared * magnitude * magnitude * squares }
}

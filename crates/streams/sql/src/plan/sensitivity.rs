//! dp mode: how far one stream can move each total, and so the noise that it needs.
//!
//! Two data sets are *neighbours* if they differ in one stream's attributes, consent and values over one
//! period. That stream can leave one group and join another, so each of its rounds counts twice. With dimensions, it can
//! do so with a value in every cell, and in any cell it can go from no value to any.

use std::collections::HashMap;

use num_bigint::BigUint;
use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_protocol::{Class, Plan, Price, Protection, Statistic, Total};
use veilsum_sfss::RoundSet;
use veilsum_task::{Budget, Cost, Sensitivity, Task};

use super::{heaviest_weights, magnitude};

/// The selected rounds of one period.
struct Touched {
    /// All its rounds, selected or not.
    length: u64,
    rounds_by_class: HashMap<Class, u64>,
}

/// The noise that splits `cost` equally over the plan's [`shares`].
pub(super) fn protection(task: &Task, budget: &Budget, cost: Cost, plan: &Plan) -> Result<Protection, Error> {
    if plan.totals.is_empty() {
        return Ok(Protection::Noise { noise: Vec::new(), price: Price { cost: 0, periods: RoundSet::default() } });
    }
    let ((periods, touched), shares) = (touched_periods(budget, plan)?, shares(plan));
    let noise = |total: &Total| budget.accounting().noise(cost, shares, &sensitivity(task, plan, total, &touched));
    let noise = plan.totals.iter().map(noise).collect::<Option<_>>().ok_or_else(|| {
        let fix = "raise --epsilon, ask for fewer aggregates, or give their factors fewer digits";
        Error::new("the noise for this query would not fit 64 bits", fix)
    })?;
    Ok(Protection::Noise { noise, price: Price { cost, periods } })
}

/// Into how many parts epsilon is split: one for each total, except that counts of different buckets under the
/// same weights take one together. A reading is in one bucket, so it moves them all no further than it can one.
pub(crate) fn shares(plan: &Plan) -> usize {
    // Each histogram's first total, and where its last bucket so far ends. The totals are in order.
    let mut histograms: Vec<(&Total, u16)> = Vec::new();
    let mut others = 0;
    for total in &plan.totals {
        let Statistic::Buckets(measure, [first, end]) = total.statistic else {
            others += 1;
            continue;
        };
        let is_alike = |own: &Total| {
            own.statistic.measure() == Some(measure)
                && (&own.weights, &own.further_measures) == (&total.weights, &total.further_measures)
        };
        match histograms.iter_mut().find(|(own, taken)| is_alike(own) && *taken <= first) {
            Some((_, taken)) => *taken = end,
            None => histograms.push((total, end)),
        }
    }
    others + histograms.len()
}

fn touched_periods(budget: &Budget, plan: &Plan) -> Result<(RoundSet, Vec<Touched>), Error> {
    let (mut periods, mut touched, mut period_end) = (RoundSet::default(), Vec::<Touched>::new(), i64::MIN);
    for segment in &plan.segments {
        let mut round = segment.rounds.start;
        while round < segment.rounds.end {
            if round >= period_end {
                if periods.count() == Price::MAX_PERIODS {
                    let cause = format!("the query touches more than {} periods", thousands(Price::MAX_PERIODS));
                    return Err(Error::new(cause, "shorten its window"));
                }
                let period = budget.period_of(round);
                let rounds = budget.rounds_of(period);
                period_end = rounds.end.max(round + 1);
                periods.cover(period..period + 1);
                touched.push(Touched { length: period_end.abs_diff(rounds.start), rounds_by_class: HashMap::new() });
            }
            let (end, last) = (segment.rounds.end.min(period_end), touched.len() - 1);
            *touched[last].rounds_by_class.entry(plan.time_classes[segment.class as usize]).or_default() +=
                end.abs_diff(round);
            round = end;
        }
    }
    Ok((periods, touched))
}

fn sensitivity(task: &Task, plan: &Plan, total: &Total, periods: &[Touched]) -> Sensitivity {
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

//! The analyst's refusal of totals that no readings could give.
//!
//! If one server has lost or changed a ciphertext, the masks no longer cancel and a total is a random 64-bit number. Real
//! totals fill very little of that range, so such damage nearly always shows here, even where nothing else has caught it.

use veilsum_common::Error;
use veilsum_protocol::{Plan, Protection, Statistic, Total};
use veilsum_task::{Consent, Task};

use crate::part::PreparedPart;
use crate::plan::{magnitude, noise_margin, worst_case};

/// The least and the most that something can be.
type Bounds = [i128; 2];

/// What one of the plan's totals can be in any row.
struct Limits {
    /// Without noise, given the ranges, the weights and the coverage.
    bounds: Bounds,
    /// How far noise can move it.
    margin: i128,
    /// Another total that counts every reading in this one, and what each reading that it counts can add to this one.
    counter: Option<(usize, Bounds)>,
    /// Whether every stream that goes into it adds at least 1.
    is_count: bool,
}

/// Checks the sums of the servers' shares, which are `words`.
pub(crate) fn check(prepared: &PreparedPart<'_>, words: &[i64]) -> Result<(), Error> {
    let plan = &prepared.planned.plan;
    let gates = if let Protection::CountThresholds(gates) = &plan.protection { Some(gates) } else { None };
    let totals = &plan.totals[..gates.map_or(plan.totals.len(), |gates| gates.gate_of.len())];
    let limits: Vec<Limits> = (0..totals.len()).map(|total| Limits::new(prepared, totals, total)).collect();

    for row in words.chunks(plan.totals.len().max(1)) {
        let (values, flags) = row.split_at(totals.len());
        if flags.iter().any(|flag| !matches!(flag, 0 | 1)) {
            return Err(impossible("the outcome of a check against `min_streams`"));
        }
        let is_open = |total: usize| gates.is_none_or(|gates| flags[gates.gate_of[total] as usize] == 1);
        for (total, own) in limits.iter().enumerate() {
            let value = i128::from(values[total]);
            let fits = |[low, high]: Bounds| {
                (low.saturating_sub(own.margin)..=high.saturating_add(own.margin)).contains(&value)
            };
            let fits_count = |(counter, each): (usize, Bounds)| {
                let (count, margin) = (i128::from(values[counter]), limits[counter].margin);
                !is_open(counter) || fits(product([(count - margin).max(0), count + margin], each))
            };
            let has_enough = gates.is_none_or(|gates| !own.is_count || value >= gates.min_streams.into());
            let is_possible = if is_open(total) {
                fits(own.bounds) && own.counter.is_none_or(fits_count) && has_enough
            } else {
                value == 0
            };
            if !is_possible {
                let mut aggregates = prepared.query.select.aggregates.iter().cycle().zip(&prepared.planned.recipes);
                let user = aggregates.find(|(_, recipe)| recipe.terms().any(|term| term.total == total));
                return Err(impossible(user.map_or("a total", |(aggregate, _)| &aggregate.text)));
            }
        }
    }
    Ok(())
}

pub(crate) fn impossible(what: &str) -> Error {
    Error::new(
        format!("the servers' shares give {what} a value that no readings within the task's ranges could give"),
        "tell both servers' operators: one server's stored data is damaged, or a modified device has sent values \
         outside the ranges",
    )
}

impl Limits {
    fn new(prepared: &PreparedPart<'_>, totals: &[Total], position: usize) -> Limits {
        let (task, plan, total) = (prepared.query.task, &prepared.planned.plan, &totals[position]);
        let worst = saturate(worst_case(task, plan, total, &prepared.coverage));
        let [least, most] = product(extremes(total.weights.iter().copied()), value_bounds(task, total));
        let is_counted = matches!(total.statistic, Statistic::Values(_) | Statistic::Rows | Statistic::Streams(_));
        Limits {
            bounds: [if least < 0 { -worst } else { 0 }, if most > 0 { worst } else { 0 }],
            margin: margin(plan, position),
            counter: counter(task, totals, position),
            is_count: is_counted && least >= 0,
        }
    }
}

fn margin(plan: &Plan, total: usize) -> i128 {
    if let Protection::Noise { noise, .. } = &plan.protection { saturate(noise_margin(noise[total])) } else { 0 }
}

/// Of the plain counts that cover the total at `position`, the one that covers least else.
fn counter(task: &Task, totals: &[Total], position: usize) -> Option<(usize, Bounds)> {
    let total = &totals[position];
    let own_values = total.statistic.measure().map(Statistic::Values);
    let covers = |&(other, count): &(usize, &Total)| {
        other != position
            && (count.statistic == Statistic::Rows || Some(count.statistic) == own_values)
            && count.weights.iter().zip(&total.weights).all(|pair| matches!(pair, (1, _) | (0, 0)))
    };
    let (counter, count) =
        totals.iter().enumerate().filter(covers).min_by_key(|(_, count)| count.weights.iter().sum::<i64>())?;
    let counted = total.weights.iter().zip(&count.weights).filter(|(_, counts)| **counts == 1);
    let [least, most] = product(extremes(counted.map(|(&weight, _)| weight)), value_bounds(task, total));
    let may_be_missing = count.statistic == Statistic::Rows && own_values.is_some() && task.measures().len() > 1;
    Some((counter, if may_be_missing { [least.min(0), most.max(0)] } else { [least, most] }))
}

/// What one stream's round adds to a total, before any weight of the query.
fn value_bounds(task: &Task, total: &Total) -> Bounds {
    let most = saturate(magnitude(task, total));
    match total.statistic {
        Statistic::Sum(measure) => {
            let range = task.measures()[usize::from(measure)].sent_range();
            let weight = task.consent().and_then(Consent::max_weight).unwrap_or(1);
            let cells = total.statistics().count() as i128;
            product([(*range.start()).into(), (*range.end()).into()], [1, i128::from(weight) * cells])
        }
        Statistic::Values(_) | Statistic::Rows => [1, 1],
        // Parts are verified one by one, so a device can say that a value lies below an edge, and that there is none.
        Statistic::Buckets(_, [first, _]) if first > 0 && !task.dimensions().is_empty() => [-most, most],
        Statistic::Squares(_) | Statistic::Buckets(..) | Statistic::Streams(_) => [0, most],
    }
}

fn extremes(weights: impl Iterator<Item = i64> + Clone) -> Bounds {
    [weights.clone().min(), weights.max()].map(|weight| weight.unwrap_or(0).into())
}

fn product([low, high]: Bounds, [other_low, other_high]: Bounds) -> Bounds {
    let mut corners = [(low, other_low), (low, other_high), (high, other_low), (high, other_high)]
        .map(|(one, other)| one.saturating_mul(other));
    corners.sort_unstable();
    [corners[0], corners[3]]
}

fn saturate(size: u128) -> i128 {
    size.try_into().unwrap_or(i128::MAX)
}

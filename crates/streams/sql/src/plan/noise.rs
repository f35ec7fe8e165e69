//! dp mode: sharing a request's epsilon among the totals of all its parts, and the noise and the price that follow.

use std::collections::BTreeSet;

use num_bigint::BigUint;
use num_integer::Integer;
use veilsum_common::Error;
use veilsum_common::text::{counted, quote_list};
use veilsum_core::noise::Noise;
use veilsum_protocol::{Plan, Price, Protection, Statistic, Total};
use veilsum_sfss::RoundSet;
use veilsum_task::{Accounting, Budget, Cost};

use super::sensitivity::{self, Sensitivities};
use super::{Recipe, first_release, joint};
use crate::part::PreparedPart;
use crate::select::Output;
use crate::spending::Spending;

/// Leaves room to divide an aggregate's weight among its totals.
const WEIGHT_UNIT: u128 = 1 << 32;

/// All that a request's protection depends on, apart from its cost.
pub(crate) struct Calibration<'a> {
    accounting: &'a Accounting,
    periods: RoundSet,
    /// For the plan in each place, each total's share of epsilon.
    share_of: Vec<Vec<usize>>,
    /// Each share's weight and sensitivities.
    shares: Vec<(u128, Sensitivities)>,
    is_first_release: bool,
}

impl<'a> Calibration<'a> {
    pub(crate) fn new(
        (budget, spending): (&'a Budget, &Spending),
        parts: &[PreparedPart<'_>],
    ) -> Result<Calibration<'a>, Error> {
        let (mut periods, mut share_of, mut sensitivities) = (RoundSet::default(), Vec::new(), Vec::new());
        for part in joint::distinct(parts) {
            let (task, plan) = (part.query.task, &part.planned.plan);
            let (own_periods, touched) =
                if plan.totals.is_empty() { Default::default() } else { sensitivity::touched_periods(budget, plan)? };
            periods = periods.with(&own_periods);
            let (own_shares, mut members) = (shares_of_totals(plan), vec![Vec::<&Total>::new(); shares(plan)]);
            own_shares.iter().zip(&plan.totals).for_each(|(&share, total)| members[share].push(total));
            share_of.push(own_shares.into_iter().map(|share| sensitivities.len() + share).collect());
            sensitivities.extend(members.iter().map(|totals| match spending.is_first_release {
                true => {
                    let period = first_release::sensitivity(task, plan, totals[0], &touched);
                    Sensitivities { period, window: Default::default() }
                }
                false => sensitivity::of_total(task, plan, totals[0], totals.len() > 1, &touched),
            }));
        }
        if periods.count() > Price::MAX_PERIODS {
            return Err(sensitivity::too_many_periods());
        }
        let weights = weights(parts, spending.split.weights(), (&share_of, sensitivities.len()))?;
        let (shares, is_first_release) = (weights.into_iter().zip(sensitivities).collect(), spending.is_first_release);
        Ok(Calibration { accounting: budget.accounting(), periods, share_of, shares, is_first_release })
    }

    /// The noise at this cost in each total of the plan in `place`, unless any would be too large.
    pub(crate) fn noise(&self, place: usize, cost: Cost) -> Option<Vec<Noise>> {
        let (whole, mut known) = (self.whole_weight(), vec![None; self.shares.len()]);
        let of_share = |&share: &usize| {
            let (weight, own) = &self.shares[share];
            *known[share].get_or_insert_with(|| self.accounting.noise(cost, [*weight, whole], &own.period))
        };
        self.share_of[place].iter().map(of_share).collect()
    }

    /// The protection of the plan in `place`. It has the price of the whole request.
    pub(super) fn protection(&self, place: Option<usize>, cost: Cost) -> Result<Protection, Error> {
        let cost = if self.shares.is_empty() { 0 } else { cost };
        let noise = place.map_or(Some(Vec::new()), |place| self.noise(place, cost)).ok_or_else(|| {
            let fix = "raise --epsilon, ask for fewer aggregates, or give their factors fewer digits";
            Error::new("the noise for this query would not fit 64 bits", fix)
        })?;
        let lifetime = (!self.is_first_release).then(|| self.lifetime(cost));
        Ok(Protection::Noise { noise, price: Price { cost, periods: self.periods.clone() }, lifetime })
    }

    /// A share's noise fits its worst period. Over the window it loses as much more as its sensitivity is larger.
    fn lifetime(&self, cost: Cost) -> Cost {
        let whole = self.whole_weight();
        let of_share = |(weight, own): &(u128, Sensitivities)| {
            let [period, window] = [&own.period, &own.window].map(|own| self.accounting.powered(own));
            (window * cost * *weight).div_ceil(&(period * whole).max(1u8.into()))
        };
        let sum: BigUint = self.shares.iter().map(of_share).sum();
        // So that rounding never keeps whole periods from filling a lifetime exactly.
        Cost::try_from(sum).unwrap_or(Cost::MAX).min(self.accounting.at_worst(cost, self.periods.count()))
    }

    fn whole_weight(&self) -> u128 {
        self.shares.iter().map(|(weight, _)| weight).sum()
    }
}

/// How many shares of epsilon a plan takes.
pub(crate) fn shares(plan: &Plan) -> usize {
    shares_of_totals(plan).into_iter().max().map_or(0, |last| last + 1)
}

/// Each total has a share of its own, except that counts of different buckets under the same weights take one together. A reading
/// is in only one of those.
fn shares_of_totals(plan: &Plan) -> Vec<usize> {
    // Each histogram's first total, where its last bucket so far ends, and its share. The totals are in order.
    let (mut histograms, mut shares): (Vec<(&Total, u16, usize)>, _) = (Vec::new(), 0..);
    let share_of = |total| {
        let &Total { statistic: Statistic::Buckets(measure, [first, end]), .. } = total else { return shares.next() };
        let is_alike = |own: &Total| {
            own.statistic.measure() == Some(measure)
                && (&own.weights, &own.further_measures) == (&total.weights, &total.further_measures)
        };
        if let Some((_, taken, share)) = histograms.iter_mut().find(|(own, taken, _)| is_alike(own) && *taken <= first)
        {
            *taken = end;
            return Some(*share);
        }
        shares.next().inspect(|&share| histograms.push((total, end, share)))
    };
    plan.totals.iter().filter_map(share_of).collect()
}

/// Each share's weight. A selected aggregate divides its own among the shares that it uses, and a share that only `HAVING` or
/// `ORDER BY` uses gets as much as the least of the others.
fn weights(
    parts: &[PreparedPart<'_>],
    split: &[u32],
    (share_of, shares): (&[Vec<usize>], usize),
) -> Result<Vec<u128>, Error> {
    if split.is_empty() {
        return Ok(vec![1; shares]);
    }
    let mut items: Vec<(&PreparedPart<'_>, Vec<&Output>)> = Vec::new();
    for part in parts {
        let noisy = Vec::from_iter(part.query.select.outputs.iter().filter(|output| output.expr.has_aggregate()));
        let is_same_item = |one: &&Output, next: &&Output| one.histogram.is_some() && one.histogram == next.histogram;
        items.extend(noisy.chunk_by(is_same_item).map(|outputs| (part, outputs.to_vec())));
    }
    if items.len() != split.len() {
        let [given, needed] =
            [(split.len(), "weight"), (items.len(), "aggregate")].map(|(count, noun)| counted(count as u64, noun));
        let names = quote_list(items.iter().map(|(_, outputs)| &outputs[0].name));
        return Err(Error::new(
            format!("--split has {given}, and the query selects {needed}"),
            format!("give one for each of these, in order: {names}"),
        ));
    }
    let mut weights = vec![0; shares];
    for ((part, outputs), &weight) in items.into_iter().zip(split) {
        let Some(share_of) = part.place.map(|place| &share_of[place]) else { continue };
        let (recipes, step) = (&part.planned.recipes, part.query.select.aggregates.len());
        let aggregates = outputs.iter().flat_map(|output| output.expr.aggregates());
        let own = aggregates.flat_map(|aggregate| recipes.iter().skip(aggregate).step_by(step));
        let used: BTreeSet<usize> = own.flat_map(Recipe::terms).map(|term| share_of[term.total]).collect();
        used.iter().for_each(|&share| weights[share] += u128::from(weight) * WEIGHT_UNIT / used.len() as u128);
    }
    let least = weights.iter().copied().filter(|&weight| weight > 0).min().unwrap_or(1);
    Ok(weights.into_iter().map(|weight| weight.max(least)).collect())
}

//! dp mode: sharing a query's epsilon among its totals, and the noise and the price that follow.

use std::collections::BTreeSet;

use num_bigint::BigUint;
use num_integer::Integer;
use veilsum_common::Error;
use veilsum_common::text::{counted, quote_list};
use veilsum_core::noise::Noise;
use veilsum_protocol::{Plan, Price, Protection, Statistic, Total};
use veilsum_sfss::RoundSet;
use veilsum_task::{Accounting, Budget, Cost, Task};

use super::sensitivity::{self, Sensitivities};
use super::{Recipe, first_release};
use crate::select::{Output, Select};
use crate::spending::Spending;

/// Leaves room to divide an aggregate's weight among its totals.
const WEIGHT_UNIT: u128 = 1 << 32;

/// All that a plan's protection depends on, apart from its cost.
pub(crate) struct Calibration<'a> {
    accounting: &'a Accounting,
    periods: RoundSet,
    /// Each total's part.
    part_of: Vec<usize>,
    /// Each part's weight and sensitivities.
    parts: Vec<(u128, Sensitivities)>,
    is_first_release: bool,
}

impl<'a> Calibration<'a> {
    pub(crate) fn new(
        (task, budget): (&Task, &'a Budget),
        (select, spending): (&Select, &Spending),
        plan: &Plan,
        recipes: &[Recipe],
    ) -> Result<Calibration<'a>, Error> {
        let (part_of, is_first_release) = (parts_of_totals(plan), spending.is_first_release);
        let (periods, touched) =
            if plan.totals.is_empty() { Default::default() } else { sensitivity::touched_periods(budget, plan)? };
        let mut members: Vec<Vec<&Total>> = vec![Vec::new(); shares(plan)];
        part_of.iter().zip(&plan.totals).for_each(|(&part, total)| members[part].push(total));
        let sensitivities = members.iter().map(|totals| match is_first_release {
            true => {
                let period = first_release::sensitivity(task, plan, totals[0], &touched);
                Sensitivities { period, window: Default::default() }
            }
            false => sensitivity::of_total(task, plan, totals[0], totals.len() > 1, &touched),
        });
        let weights = weights(select, spending.split.weights(), recipes, (&part_of, members.len()))?;
        let parts = weights.into_iter().zip(sensitivities).collect();
        Ok(Calibration { accounting: budget.accounting(), periods, part_of, parts, is_first_release })
    }

    /// Each total's noise at this cost, unless any would be too large.
    pub(crate) fn noise(&self, cost: Cost) -> Option<Vec<Noise>> {
        let whole = self.whole_weight();
        let of_part =
            |(weight, own): &(u128, Sensitivities)| self.accounting.noise(cost, [*weight, whole], &own.period);
        let by_part: Vec<Noise> = self.parts.iter().map(of_part).collect::<Option<_>>()?;
        Some(self.part_of.iter().map(|&part| by_part[part]).collect())
    }

    pub(super) fn protection(self, cost: Cost) -> Result<Protection, Error> {
        let cost = if self.parts.is_empty() { 0 } else { cost };
        let noise = self.noise(cost).ok_or_else(|| {
            let fix = "raise --epsilon, ask for fewer aggregates, or give their factors fewer digits";
            Error::new("the noise for this query would not fit 64 bits", fix)
        })?;
        let lifetime = (!self.is_first_release).then(|| self.lifetime(cost));
        Ok(Protection::Noise { noise, price: Price { cost, periods: self.periods }, lifetime })
    }

    /// A part's noise fits its worst period. Over the window it loses as much more as its sensitivity is larger.
    fn lifetime(&self, cost: Cost) -> Cost {
        let of_part = |(weight, own): &(u128, Sensitivities)| {
            let [period, window] = [&own.period, &own.window].map(|own| self.accounting.powered(own));
            (window * cost * *weight).div_ceil(&(period * self.whole_weight()).max(1u8.into()))
        };
        let sum: BigUint = self.parts.iter().map(of_part).sum();
        // So that rounding never keeps whole periods from filling a lifetime exactly.
        Cost::try_from(sum).unwrap_or(Cost::MAX).min(self.accounting.at_worst(cost, self.periods.count()))
    }

    fn whole_weight(&self) -> u128 {
        self.parts.iter().map(|(weight, _)| weight).sum()
    }
}

/// Into how many parts epsilon is split.
pub(crate) fn shares(plan: &Plan) -> usize {
    parts_of_totals(plan).into_iter().max().map_or(0, |last| last + 1)
}

/// Each total has a part of its own, except that counts of different buckets under the same weights take one together. A reading
/// is in only one of those.
fn parts_of_totals(plan: &Plan) -> Vec<usize> {
    // Each histogram's first total, where its last bucket so far ends, and its part. The totals are in order.
    let (mut histograms, mut parts): (Vec<(&Total, u16, usize)>, _) = (Vec::new(), 0..);
    let part_of = |total| {
        let &Total { statistic: Statistic::Buckets(measure, [first, end]), .. } = total else { return parts.next() };
        let is_alike = |own: &Total| {
            own.statistic.measure() == Some(measure)
                && (&own.weights, &own.further_measures) == (&total.weights, &total.further_measures)
        };
        if let Some((_, taken, part)) = histograms.iter_mut().find(|(own, taken, _)| is_alike(own) && *taken <= first) {
            *taken = end;
            return Some(*part);
        }
        parts.next().inspect(|&part| histograms.push((total, end, part)))
    };
    plan.totals.iter().filter_map(part_of).collect()
}

/// Each part's weight. A selected aggregate divides its own among the parts that it uses, and a part that only `HAVING` or
/// `ORDER BY` uses gets as much as the least of the others.
fn weights(
    select: &Select,
    split: &[u32],
    recipes: &[Recipe],
    (part_of, parts): (&[usize], usize),
) -> Result<Vec<u128>, Error> {
    if split.is_empty() {
        return Ok(vec![1; parts]);
    }
    let noisy = Vec::from_iter(select.outputs.iter().filter(|output| output.expr.has_aggregate()));
    let is_same_item = |one: &&Output, next: &&Output| one.histogram.is_some() && one.histogram == next.histogram;
    let items = Vec::from_iter(noisy.chunk_by(is_same_item));
    if items.len() != split.len() {
        let [given, needed] =
            [(split.len(), "weight"), (items.len(), "aggregate")].map(|(count, noun)| counted(count as u64, noun));
        let names = quote_list(items.iter().map(|item| &item[0].name));
        return Err(Error::new(
            format!("--split has {given}, and the query selects {needed}"),
            format!("give one for each of these, in order: {names}"),
        ));
    }
    let mut weights = vec![0; parts];
    for (item, &weight) in items.into_iter().zip(split) {
        let aggregates = item.iter().flat_map(|output| output.expr.aggregates());
        let own = aggregates.flat_map(|aggregate| recipes.iter().skip(aggregate).step_by(select.aggregates.len()));
        let used: BTreeSet<usize> = own.flat_map(Recipe::terms).map(|term| part_of[term.total]).collect();
        used.iter().for_each(|&part| weights[part] += u128::from(weight) * WEIGHT_UNIT / used.len() as u128);
    }
    let least = weights.iter().copied().filter(|&weight| weight > 0).min().unwrap_or(1);
    Ok(weights.into_iter().map(|weight| weight.max(least)).collect())
}

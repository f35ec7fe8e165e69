//! 95% intervals for noisy answers. Floats are safe here, as this only works on what was released.
//!
//! Each total is moved by the most that its noise does 95% of the time, up and then down, and the
//! effects on the expression are added in squares. That is exact for one total, and close for sums
//! and ratios of several. It would miss a turning point, as `abs` has, so such an operation is applied to
//! its operands' intervals. A mean, a variance or a quantile has an interval of its own, and is moved as a whole to its ends.

mod noises;

use std::collections::BTreeSet;
use std::f64::consts::SQRT_2;

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};
use veilsum_core::noise::Noise;

use crate::eval::Scope;
use crate::expr::{Expr, Op};
use crate::plan::Recipe;
use crate::select::Aggregate;
use crate::totals::{RowTotals, Totals};
use crate::value::Value;
pub(crate) use noises::{Noises, last_where};

const MISSES: f64 = 0.05;

/// The standard normal distribution is within this of zero 95% of the time.
const NORMAL_REACH: f64 = 1.959_963_984_540_054;

fn scale(noise: Noise) -> f64 {
    noise.scale().numerator() as f64 / f64::from(noise.scale().denominator())
}

/// The least that both servers' noise together stays within 95% of the time.
pub(crate) fn reach(noise: Noise) -> i64 {
    let scale = scale(noise);
    if let Noise::Gaussian(_) = noise {
        return (NORMAL_REACH * SQRT_2 * scale - 0.5).ceil() as i64;
    }
    // Two draws with ratio q add up to s with chance ((1 − q) / (1 + q))² q^|s| (|s| + (1 + q²) / (1 − q²)).
    let (ratio, rest) = ((-1.0 / scale).exp(), -(-1.0 / scale).exp_m1());
    let chance_of_at_least = |size: f64| {
        let series = rest * size + ratio + (1.0 + ratio * ratio) / (1.0 + ratio);
        2.0 * (-size / scale).exp() * series / (1.0 + ratio).powi(2)
    };
    let with_bit =
        |found: i64, bit: u32| found | i64::from(chance_of_at_least((found | 1 << bit) as f64) > MISSES) << bit;
    (0..62).rev().fold(0, with_bit)
}

/// The joint effect of independent errors of these sizes.
pub(crate) fn in_squares(mut effects: Vec<BigRational>) -> Option<BigRational> {
    effects.retain(|effect| !effect.is_zero());
    if effects.len() < 2 {
        return Some(effects.pop().unwrap_or_default().abs());
    }
    BigRational::from_float(effects.iter().try_fold(0.0, |joint: f64, effect| Some(joint.hypot(effect.to_f64()?)))?)
}

/// How far below and above `middle` the values at two ends are.
fn fall_and_rise(middle: &BigRational, ends: [BigRational; 2]) -> [BigRational; 2] {
    let [one, other] = ends.map(|end| end - middle);
    let mut effects = [one, other, BigRational::zero()];
    effects.sort();
    let [fall, _, rise] = effects;
    [-fall, rise]
}

/// The joint fall and rise from several independent ones.
fn joint(effects: Vec<[BigRational; 2]>) -> Option<[BigRational; 2]> {
    let (falls, rises) = effects.into_iter().map(|[fall, rise]| (fall, rise)).unzip();
    Some([in_squares(falls)?, in_squares(rises)?])
}

/// The interval around a ratio's `value`, from what each total's noise does to its `estimate`. It is cut to what is
/// `possible`, and is all of that if the count could be zero.
pub(crate) fn within(
    row: &RowTotals<'_>,
    value: &BigRational,
    possible: [BigRational; 2],
    estimate: impl Fn(&RowTotals<'_>) -> Option<BigRational>,
) -> [BigRational; 2] {
    let spread = || {
        let (middle, stretch, mut moved) = (estimate(row)?, row.stretch()?, row.words.to_vec());
        let mut effects = Vec::new();
        for total in BTreeSet::from_iter(row.recipe.terms().map(|term| term.total)) {
            let in_count = row.count_terms().find(|term| term.total == total);
            let [down, up] = match in_count.map(|term| term.factor.is_positive()) {
                Some(true) => [stretch, 1.0],
                Some(false) => [1.0, stretch],
                None => [1.0, 1.0],
            };
            let mut at = |reaches: f64| {
                moved[total] = row.words[total].saturating_add((reaches * row.reach(total)).round() as i64);
                estimate(&row.with_words(&moved))
            };
            effects.push(fall_and_rise(&middle, [at(-down)?, at(up)?]));
            moved[total] = row.words[total];
        }
        joint(effects)
    };
    let Some([fall, rise]) = spread() else { return possible };
    let [low, high] = possible;
    [(value - fall).max(low), (value + rise).min(high)]
}

/// One row of a noisy result.
pub(crate) struct Uncertain<'a> {
    pub(crate) totals: &'a Totals<'a>,
    pub(crate) row: usize,
    /// An example of the row's attributes, time and categories.
    pub(crate) group: Scope<'a>,
    pub(crate) aggregates: &'a [Aggregate],
    pub(crate) recipes: &'a [Recipe],
}

impl Uncertain<'_> {
    /// The ends of the interval, unless it has none: the noise could make `expr` NULL, or a divisor zero.
    pub(crate) fn interval(&self, expr: &Expr) -> Option<[BigRational; 2]> {
        let may_divide_by_zero = |part: &Expr| {
            let Expr::Apply(Op::Divide | Op::Quotient, operands) = part else { return false };
            self.ends(&operands[1]).is_some_and(|[low, high]| low != high && !(low * high).is_positive())
        };
        if expr.parts().any(may_divide_by_zero) { None } else { self.ends(expr) }
    }

    fn ends(&self, expr: &Expr) -> Option<[BigRational; 2]> {
        match expr {
            Expr::Apply(op, operands) if expr.parts().any(|part| self.turns(part)) => {
                let ends: Vec<[BigRational; 2]> =
                    operands.iter().map(|operand| self.ends(operand)).collect::<Option<_>>()?;
                self.group.extremes(*op, &ends)
            }
            _ => self.spread(expr),
        }
    }

    /// Whether moving one total at a time, by its whole reach, can miss what this operation does.
    fn turns(&self, expr: &Expr) -> bool {
        let Expr::Apply(op, operands) = expr else { return false };
        let noisy = || operands.iter().filter(|operand| operand.has_aggregate()).count();
        match op {
            Op::Abs | Op::Remainder => noisy() > 0,
            Op::Least | Op::Greatest => noisy() > 1,
            Op::Multiply => self.used(&operands[0]).iter().any(|total| self.used(&operands[1]).contains(total)),
            _ => false,
        }
    }

    fn used(&self, expr: &Expr) -> BTreeSet<usize> {
        expr.aggregates().flat_map(|aggregate| self.totals_of(aggregate)).collect()
    }

    fn totals_of(&self, aggregate: usize) -> impl Iterator<Item = usize> {
        self.recipes[aggregate].terms().map(|term| term.total)
    }

    fn spread(&self, expr: &Expr) -> Option<[BigRational; 2]> {
        let (words, used) = (self.totals.of_row(self.row), BTreeSet::from_iter(expr.aggregates()));
        let (ratios, sums): (Vec<usize>, Vec<usize>) =
            used.iter().partition(|&&own| self.aggregates[own].function.is_ratio());
        let mut values = vec![Value::Null; self.aggregates.len()];
        for &own in &used {
            values[own] = self.totals.aggregate(own, self.row, words);
        }
        let eval = |aggregates: &[Value]| Scope { aggregates, ..self.group }.eval(expr).into_number();
        let (middle, mut moved) = (eval(&values)?, words.to_vec());

        let (mut independent, mut dependent) = (Vec::new(), Vec::new());
        let totals = BTreeSet::from_iter(sums.iter().flat_map(|&own| self.totals_of(own)));
        for total in totals.into_iter().filter(|&total| self.totals.has_weight(self.row, total)) {
            let (reach, mut values) = (self.totals.noises.as_ref()?.reaches[total], values.clone());
            let mut at = |by: i64| {
                moved[total] = words[total].saturating_add(by);
                for &own in &sums {
                    values[own] = self.totals.aggregate(own, self.row, &moved);
                }
                eval(&values)
            };
            independent.push(fall_and_rise(&middle, [at(-reach)?, at(reach)?]));
            moved[total] = words[total];
        }
        for &own in &ratios {
            let mut values = values.clone();
            let [low, high] = self.totals.interval(own, self.row, &values[own].clone().into_number()?)?.map(|end| {
                values[own] = Value::Number(end);
                eval(&values)
            });
            let mut others = used.iter().filter(|&&other| other != own).flat_map(|&other| self.totals_of(other));
            let shares_noise = others.any(|other| self.totals_of(own).any(|total| total == other));
            (if shares_noise { &mut dependent } else { &mut independent }).push(fall_and_rise(&middle, [low?, high?]));
        }
        // Errors that share their noise may all go the same way.
        dependent.push(joint(independent)?);
        let [fall, rise] = [0, 1].map(|side| dependent.iter().map(|own| &own[side]).sum::<BigRational>());
        Some([&middle - fall, middle + rise])
    }
}

#[cfg(test)]
mod tests {
    use veilsum_core::noise::Scale;

    use super::*;

    #[test]
    fn the_reach_is_the_least_that_holds_95_percent_of_two_draws() {
        for (numerator, denominator) in [(1, 100), (1, 3), (1, 1), (5, 2), (20, 1)] {
            let scale = Scale::new(numerator, denominator).unwrap();
            for (noise, power) in [(Noise::Laplace(scale), 1), (Noise::Gaussian(scale), 2)] {
                let weight = |draw: i64| {
                    let size = draw.abs() as f64 * f64::from(denominator) / numerator as f64;
                    (-size.powi(power) / f64::from(power)).exp()
                };
                let all = (-600..=600).map(weight).sum::<f64>().powi(2);
                let chance = |sum: i64| (-600..=600).map(|draw| weight(draw) * weight(sum - draw)).sum::<f64>() / all;
                let within = |reach: i64| (-reach..=reach).map(chance).sum::<f64>();
                assert!(within(reach(noise)) >= 0.95 && within(reach(noise) - 1) < 0.96, "{noise:?}");
            }
        }
        let huge = reach(Noise::Laplace(Scale::new(Scale::MAX_NUMERATOR, 1).unwrap()));
        assert!((4.112..4.114).contains(&(huge as f64 / Scale::MAX_NUMERATOR as f64)));
    }
}

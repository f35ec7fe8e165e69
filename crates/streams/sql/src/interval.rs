//! 95% intervals for noisy answers. Floats are safe here, as this only works on what was released.
//!
//! Each total is moved by the most that its noise does 95% of the time, up and then down, and the
//! effects on the expression are added in squares. That is exact for one total, and close for sums
//! and ratios of several. It would miss a turning point, as `abs` has, so such an operation is applied to
//! its operands' intervals.

use std::collections::BTreeSet;
use std::f64::consts::SQRT_2;

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};
use veilsum_core::noise::Noise;
use veilsum_task::Task;

use crate::eval::Scope;
use crate::expr::{Expr, Op};
use crate::plan::Recipe;

const MISSES: f64 = 0.05;

/// The standard normal distribution is within this of zero 95% of the time.
const NORMAL_REACH: f64 = 1.959_963_984_540_054;

/// The least that both servers' noise together stays within 95% of the time.
pub(crate) fn reach(noise: Noise) -> i64 {
    let scale = noise.scale().numerator() as f64 / f64::from(noise.scale().denominator());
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

/// One row's noisy totals.
pub(crate) struct Uncertain<'a> {
    pub(crate) task: &'a Task,
    pub(crate) totals: &'a [i64],
    /// For each total, how far its noise reaches 95% of the time.
    pub(crate) reaches: &'a [i64],
    pub(crate) recipes: &'a [Recipe],
    /// The value of an expression, were the totals these.
    pub(crate) value: &'a dyn Fn(&Expr, &[i64]) -> Option<BigRational>,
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
                Scope::new(self.task).extremes(*op, &ends)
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
        expr.aggregates().flat_map(|aggregate| self.recipes[aggregate].terms()).map(|term| term.total).collect()
    }

    fn spread(&self, expr: &Expr) -> Option<[BigRational; 2]> {
        let (middle, mut moved) = ((self.value)(expr, self.totals)?, self.totals.to_vec());
        let (mut falls, mut rises) = (Vec::new(), Vec::new());
        for total in self.used(expr) {
            let mut effect = |by: i64| {
                moved[total] = self.totals[total].saturating_add(by);
                Some((self.value)(expr, &moved)? - &middle)
            };
            let mut effects = [effect(-self.reaches[total])?, effect(self.reaches[total])?, BigRational::zero()];
            effects.sort();
            let [fall, _, rise] = effects;
            falls.push(fall);
            rises.push(rise);
            moved[total] = self.totals[total];
        }
        Some([&middle - in_squares(falls)?, middle + in_squares(rises)?])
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

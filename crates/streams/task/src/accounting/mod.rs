//! What a differentially private answer costs, and the noise that this buys.
//!
//! Without δ, costs are the answers' ε, which add up. With δ, they are the ρ of zero-concentrated
//! privacy, which add up too, and [convert](conversion) to an ε. All is in integers, so that every
//! party gets the same figures, and every rounding is towards more privacy.

mod conversion;

use std::fmt;
use std::str::FromStr;

use num_bigint::BigUint;
use num_integer::Integer;
use veilsum_common::text::quote;
use veilsum_common::{Error, fixed_point};
use veilsum_core::codec::require;
use veilsum_core::fields;
use veilsum_core::noise::{Noise, Scale};

const EPSILON_DECIMALS: u32 = 9;
const EPSILON_ONE: u64 = 10u64.pow(EPSILON_DECIMALS);
const MAX_EPSILON: u64 = 1_000_000_000 * EPSILON_ONE;

const DELTA_DECIMALS: u32 = 18;
const DELTA_ONE: u64 = 10u64.pow(DELTA_DECIMALS);
const MAX_DELTA: u64 = DELTA_ONE / 100;

/// Fine enough that the least ε costs something.
const COST_ONE: u128 = 10u128.pow(24);

/// The steps in which a scale is rounded up, while that leaves its numerator small enough.
const FINE_STEPS: u32 = 1 << 20;

/// A loss of privacy: a decimal from 0 to 10^9, with up to nine decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epsilon(u64);

fields!(Epsilon { 0 } if |epsilon| require(Epsilon::positive(epsilon.0).is_some(), "epsilon"));

impl Epsilon {
    /// The largest.
    #[doc(hidden)]
    pub const MAX: Epsilon = Epsilon(MAX_EPSILON);

    /// Whether it is nothing.
    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// The least one with three significant digits that is no smaller.
    pub fn rounded_up(self) -> Epsilon {
        let unit = 10u64.pow(self.0.checked_ilog10().unwrap_or(0).saturating_sub(2));
        Epsilon(self.0.next_multiple_of(unit))
    }

    /// The least one up to this, with three significant digits if it can, for which `is_enough` holds. That must hold for
    /// all larger ones too.
    pub fn least(self, mut is_enough: impl FnMut(Epsilon) -> bool) -> Option<Epsilon> {
        let (mut too_little, mut enough) = (0, is_enough(self).then_some(self.0)?);
        while Epsilon(too_little + 1).rounded_up().0 < enough {
            let middle = (u128::from(too_little.max(1)) * u128::from(enough)).isqrt() as u64;
            let tried = [middle.max(too_little + 1), too_little + 1].map(|units| Epsilon(units).rounded_up());
            let tried = tried[usize::from(tried[0].0 >= enough)];
            *if is_enough(tried) { &mut enough } else { &mut too_little } = tried.0;
        }
        Some(Epsilon(enough))
    }

    fn positive(units: u64) -> Option<Epsilon> {
        (1..=MAX_EPSILON).contains(&units).then_some(Epsilon(units))
    }
}

/// Reads one above zero.
impl FromStr for Epsilon {
    type Err = Error;

    fn from_str(text: &str) -> Result<Epsilon, Error> {
        exact_units(text, EPSILON_DECIMALS).and_then(Epsilon::positive).ok_or_else(|| {
            let fix = "write a number above 0 and up to 10^9, with nine decimals at most and no quotes, such as 0.5";
            Error::new(format!("{} is not an epsilon", quote(text)), fix)
        })
    }
}

impl fmt::Display for Epsilon {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(fixed_point::format(self.0, EPSILON_DECIMALS).trim_end_matches('0').trim_end_matches('.'))
    }
}

fn exact_units(text: &str, decimals: u32) -> Option<u64> {
    fixed_point::parse(text.as_bytes(), decimals).filter(|scaled| scaled.exact)?.units.try_into().ok()
}

/// A loss of privacy in the form that adds up: ε, or with δ ρ, in units of 10^−24.
pub type Cost = u128;

/// How far one stream can move a total's values in all rows together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sensitivity {
    /// The sum of the changes' sizes.
    pub l1: BigUint,
    /// The sum of their squares.
    pub l2_squared: BigUint,
}

/// Pure differential privacy with Laplace noise, or zero-concentrated with Gaussian noise.
#[derive(Clone, Debug)]
pub struct Accounting {
    pub(crate) delta: Option<u64>,
}

impl Accounting {
    pub(crate) fn new(delta: Option<&str>) -> Result<Accounting, Error> {
        let read = |text: &str| {
            exact_units(text, DELTA_DECIMALS).filter(|units| (1..=MAX_DELTA).contains(units)).ok_or_else(|| {
                let fix =
                    "write a number from 1e-18 to 0.01, and far below one over the number of streams; or leave it out";
                Error::new(format!("{} is not a delta", quote(text)), fix)
            })
        };
        Ok(Accounting { delta: delta.map(read).transpose()? })
    }

    /// The δ that goes with every ε, if there is one. It is for showing only.
    pub fn delta(&self) -> Option<f64> {
        fixed_point::format(self.delta?, DELTA_DECIMALS).parse().ok()
    }

    /// The most that can be spent without passing `epsilon`.
    pub fn cost(&self, epsilon: Epsilon) -> Cost {
        let epsilon = u128::from(epsilon.0) * (COST_ONE / u128::from(EPSILON_ONE));
        self.delta.filter(|_| epsilon > 0).map_or(epsilon, |delta| conversion::rho(epsilon, &log_of_inverse(delta)))
    }

    /// What release 0.1.0 charged for `epsilon`, by which the questions that it answered are known. It converted by Bun and
    /// Steinke's looser bound.
    pub fn first_release_cost(&self, epsilon: Epsilon) -> Cost {
        let epsilon = u128::from(epsilon.0) * (COST_ONE / u128::from(EPSILON_ONE));
        let Some(delta) = self.delta else { return epsilon };
        // With L = ln(1/δ), ρ = (√(L + ε) − √L)² = ε² / (2L + ε + 2√(L(L + ε))).
        let (log, epsilon) = (log_of_inverse(delta), BigUint::from(epsilon));
        let root = root_up(&(&log * (&log + &epsilon)));
        (&epsilon * &epsilon / (2u8 * (log + root) + &epsilon)).try_into().unwrap_or(0)
    }

    /// The largest ε that costs no more than `cost`.
    pub fn affordable(&self, cost: Cost) -> Epsilon {
        let with_bit = |found: u64, bit: u32| {
            Epsilon::positive(found | 1 << bit).filter(|&more| self.cost(more) <= cost).map_or(found, |more| more.0)
        };
        Epsilon((0..=MAX_EPSILON.ilog2()).rev().fold(0, with_bit))
    }

    /// The power of a sensitivity that a cost grows with.
    pub fn power(&self) -> u32 {
        1 + u32::from(self.delta.is_some())
    }

    /// The sensitivity that counts, raised to [`Accounting::power`].
    pub fn powered<'s>(&self, sensitivity: &'s Sensitivity) -> &'s BigUint {
        if self.delta.is_some() { &sensitivity.l2_squared } else { &sensitivity.l1 }
    }

    /// The most that an answer which costs each of some `periods` this much can lose over all of them.
    pub fn at_worst(&self, cost: Cost, periods: u64) -> Cost {
        cost.saturating_mul(Cost::from(periods).saturating_pow(self.power()))
    }

    /// The noise for a total that gets `part` in `whole` of `cost`, or `None` if it would be too large.
    pub fn noise(&self, cost: Cost, [part, whole]: [u128; 2], sensitivity: &Sensitivity) -> Option<Noise> {
        let (shares, cost) = (BigUint::from(whole) * COST_ONE, BigUint::from(cost) * part);
        if cost == BigUint::ZERO {
            return None;
        }
        let scale = |steps: u32| {
            let numerator = match self.delta {
                // Δ₁ / ε
                None => (&sensitivity.l1 * &shares * steps).div_ceil(&cost),
                // Δ₂ / √(2ρ)
                Some(_) => root_up(&(&sensitivity.l2_squared * &shares * steps * steps).div_ceil(&(&cost * 2u8))),
            };
            Scale::new(u64::try_from(numerator).ok()?.max(1), steps)
        };
        scale(FINE_STEPS).or_else(|| scale(1)).map(if self.delta.is_some() { Noise::Gaussian } else { Noise::Laplace })
    }
}

/// The least whole number whose square is no smaller.
#[doc(hidden)]
pub fn root_up(square: &BigUint) -> BigUint {
    let root = square.sqrt();
    if &root * &root == *square { root } else { root + 1u8 }
}

/// Just over ln(1/δ), in the units of a cost. Each squaring gives one more bit of the binary logarithm.
fn log_of_inverse(delta: u64) -> BigUint {
    const POINT: u32 = 62;
    const BITS: u32 = 48;
    const LN_2_ROUNDED_UP: u128 = 693_147_180_559_945_309_417_233;
    let inverse = (u128::from(DELTA_ONE) << POINT).div_ceil(delta.into());
    let whole = inverse.ilog2() - POINT;
    let (mut mantissa, mut log) = (inverse.div_ceil(1 << whole), u128::from(whole));
    for _ in 0..BITS {
        let square = (mantissa * mantissa).div_ceil(1 << POINT);
        let bit = u32::from(square >= 2 << POINT);
        (mantissa, log) = (square.div_ceil(1 << bit), log << 1 | u128::from(bit));
    }
    (BigUint::from(log + 1) * LN_2_ROUNDED_UP).div_ceil(&(BigUint::from(1u8) << BITS))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn epsilon(text: &str) -> Epsilon {
        text.parse().unwrap()
    }

    #[test]
    fn the_logarithm_is_close_and_never_too_small() {
        // ln 10 = 2.302585092994045684017991454…
        for power in 2..=18 {
            let exact = BigUint::from(2_302_585_092_994_045_684_017_992u128) * power;
            let found = log_of_inverse(10u64.pow(18 - power));
            assert!(found > exact && found - exact < 10u64.pow(10).into(), "{power}");
        }
    }

    #[test]
    fn rho_converts_back_to_its_epsilon() {
        for (delta, text) in [("1e-6", "1"), ("1e-6", "4"), ("0.01", "1e9"), ("3.7e-9", "0.25"), ("1e-18", "0.0001")] {
            let accounting = Accounting::new(Some(delta)).unwrap();
            assert!(accounting.cost(epsilon(text)) > accounting.first_release_cost(epsilon(text)));
            let rho = accounting.first_release_cost(epsilon(text)) as f64 / COST_ONE as f64;
            let back = rho + 2.0 * (rho * -accounting.delta().unwrap().ln()).sqrt();
            assert!((back / text.parse::<f64>().unwrap() - 1.0).abs() < 1e-9, "{delta} {text}: {back}");
            assert_eq!(accounting.affordable(accounting.cost(epsilon(text))), epsilon(text));
        }
        assert!(Accounting::new(Some("1e-18")).unwrap().cost(epsilon("1e-9")) > 0);
    }

    #[test]
    fn decimal_epsilons_add_up_exactly() {
        let pure = Accounting::new(None).unwrap();
        assert_eq!(3 * pure.cost(epsilon("0.1")), pure.cost(epsilon("0.3")));
        let left =
            [pure.cost(epsilon("40")) - pure.cost(epsilon("0.7")), 0].map(|left| pure.affordable(left).to_string());
        assert_eq!(left, ["39.3", "0"]);
        for text in ["0", "-1", "nan", "inf", "", "1e-10", "1000000001", "1,5"] {
            assert!(text.parse::<Epsilon>().is_err(), "{text}");
        }
    }

    #[test]
    fn scales_follow_the_formulas_and_round_up() {
        let scale = |delta: Option<&str>, text: &str, totals: u128, l1: u64| {
            let (accounting, l1) = (Accounting::new(delta).unwrap(), BigUint::from(l1));
            let sensitivity = Sensitivity { l2_squared: &l1 * &l1, l1 };
            let scale = accounting.noise(accounting.cost(epsilon(text)), [1, totals], &sensitivity)?.scale();
            Some(scale.numerator() as f64 / f64::from(scale.denominator()))
        };
        assert_eq!(scale(None, "0.5", 3, 60), Some(360.0));
        assert!((1.0 / 3.0..0.333335).contains(&scale(None, "3", 1, 1).unwrap()));
        assert_eq!(scale(None, "3", 1, (3 << 50) + 1), Some((1u64 << 50) as f64 + 1.0));
        assert_eq!(scale(None, "0.5", 1, 1 << 56), None);
        // ρ = 0.024356…, shared by two.
        assert!((64.07..64.08).contains(&scale(Some("1e-6"), "1", 2, 10).unwrap()));
    }

    #[test]
    fn the_least_epsilon_has_three_digits() {
        for (needed, least) in [("0.123001", "0.124"), ("1e-9", "0.000000001"), ("0.5", "0.5"), ("4.0001", "4.0005")] {
            assert_eq!(epsilon("4.0005").least(|tried| tried >= epsilon(needed)), Some(epsilon(least)));
        }
        assert_eq!(epsilon("4").least(|_| false), None);
    }
}

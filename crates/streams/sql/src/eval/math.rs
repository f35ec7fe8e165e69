//! Mathematical functions.
//!
//! The analyst and both servers must get the same plan, so an irrational result comes from the `libm` crate, which gives the
//! same bits on every platform, and never from the system's library.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

use crate::value::{MAX_BITS, power_of_ten};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Math {
    Sign,
    /// Rounds towards zero, to this many decimals.
    Truncate(i32),
    SquareRoot,
    Exp,
    Ln,
    Log2,
    Log10,
    /// Of a base and a number.
    Log,
    /// Of a base and an exponent.
    Power,
}

impl Math {
    /// `None` if the result is not a finite number.
    pub(super) fn apply(self, operands: &[BigRational]) -> Option<BigRational> {
        let float = match (self, operands) {
            (Math::Sign, [number]) => return Some(number.signum()),
            (Math::Truncate(decimals), [number]) => {
                return Some((number * power_of_ten(decimals)).trunc() / power_of_ten(decimals));
            }
            (Math::SquareRoot, [number]) => libm::sqrt(number.to_f64()?),
            (Math::Exp, [number]) => libm::exp(number.to_f64()?),
            (Math::Ln, [number]) => libm::log(number.to_f64()?),
            (Math::Log2, [number]) => libm::log2(number.to_f64()?),
            (Math::Log10, [number]) => libm::log10(number.to_f64()?),
            (Math::Log, [base, number]) if base.is_positive() => {
                libm::log10(number.to_f64()?) / libm::log10(base.to_f64()?)
            }
            (Math::Power, [base, exponent]) => match exact_power(base, exponent) {
                Some(power) => return Some(power),
                None => libm::pow(base.to_f64()?, exponent.to_f64()?),
            },
            _ => return None,
        };
        shortest_decimal(float)
    }

    /// Whether its extremes are at its operands' `ends` or where one of them is zero.
    pub(super) fn is_bounded_by(self, ends: &[[BigRational; 2]]) -> bool {
        let is_fixed = |[low, high]: &[BigRational; 2]| low == high;
        match (self, ends) {
            (Math::Log, [base, _]) => is_fixed(base),
            (Math::Power, [base, exponent]) => is_fixed(exponent) || base[0].is_positive(),
            _ => true,
        }
    }
}

/// A whole power, unless it would be too long to write out.
fn exact_power(base: &BigRational, exponent: &BigRational) -> Option<BigRational> {
    let exponent = exponent.to_i32().filter(|_| exponent.is_integer())?;
    let bits = (base.numer().bits() + base.denom().bits()).saturating_mul(exponent.unsigned_abs().into());
    (bits <= MAX_BITS && !(base.is_zero() && exponent < 0)).then(|| base.pow(exponent))
}

/// The decimal that `float` prints as, so that `sqrt(0.01) = 0.1` holds as it does among floats.
pub(crate) fn shortest_decimal(float: f64) -> Option<BigRational> {
    let text = format!("{float:e}");
    let (mantissa, exponent) = text.split_once('e')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits: BigInt = format!("{whole}{fraction}").parse().ok()?;
    Some(power_of_ten(exponent.parse::<i32>().ok()? - fraction.len() as i32) * digits)
}

//! From ε and δ to the ρ of zero-concentrated privacy.
//!
//! By Canonne, Kamath and Steinke's bound, ρ gives (ε, δ)-privacy if for any one α > 1
//!
//! ```text
//! αρ ≤ ε − (ln(1/δ) − ln α) / (α − 1) + ln(α / (α − 1))
//! ```
//!
//! So every α is sound, and the search for the best only decides how tight the result is.

use num_bigint::{BigInt, BigUint};

use super::{COST_ONE, Cost};

/// Logarithms have this many bits after the point.
const POINT: u32 = 62;

/// α − 1 has this many, and goes from 2^−20 to 2^40 in 1,024 steps for each doubling.
const ALPHA_POINT: u32 = 30;
const ALPHA_ONE: u128 = 1 << ALPHA_POINT;
const STEPS: u32 = 1 << 10;
const DOUBLINGS: u32 = 60;

/// The largest ρ that the bound allows, or just under it. `epsilon` and ln(1/δ), which is rounded up, are in the units of a cost.
pub(super) fn rho(epsilon: Cost, log_of_inverse: &BigUint) -> Cost {
    let fixed = |cost: BigUint| i128::try_from((cost << POINT) / COST_ONE).unwrap_or(i128::MAX);
    let (epsilon, log) = (fixed(epsilon.into()), fixed(log_of_inverse.clone()) + 1);
    let at = |step: u32| -> BigInt {
        let excess = u128::from(STEPS + step % STEPS) << (step / STEPS);
        let alpha = excess + ALPHA_ONE;
        // Rounding the quotient's negative down rounds it up.
        let tail = ((ln_down(alpha, ALPHA_ONE) - log) << ALPHA_POINT).div_euclid(excess as i128);
        let allowed = BigInt::from(epsilon + tail + ln_down(alpha, excess));
        allowed * COST_ONE / (BigInt::from(alpha) << (POINT - ALPHA_POINT))
    };
    // ρ rises with α to one peak.
    let (mut first, mut last) = (0, STEPS * DOUBLINGS);
    while first < last {
        let middle = first.midpoint(last);
        if at(middle) < at(middle + 1) { first = middle + 1 } else { last = middle }
    }
    at(first).try_into().unwrap_or(0)
}

/// ln(`numerator` / `denominator`) from below, for a ratio of at least one.
fn ln_down(numerator: u128, denominator: u128) -> i128 {
    const LN_2_ROUNDED_DOWN: u128 = 0x2c5c_85fd_f473_de6a;
    let doublings = (numerator / denominator).ilog2();
    let (sum, difference) = (numerator + (denominator << doublings), numerator - (denominator << doublings));
    // The rest is 2 artanh(z) = 2(z + z³/3 + …), with z below a third.
    let z = u128::try_from((BigUint::from(difference) << POINT) / sum).unwrap_or(0);
    let powers = std::iter::successors(Some(z), |power| Some((power * ((z * z) >> POINT)) >> POINT));
    let series: u128 =
        powers.take_while(|&power| power > 0).zip((1..).step_by(2)).map(|(power, odd)| power / odd).sum();
    (u128::from(doublings) * LN_2_ROUNDED_DOWN + 2 * series) as i128
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logarithms_are_close_and_never_too_large() {
        for (ratio, exact) in [
            ([10, 1], 10_618_799_479_599_967_254),
            ([3, 2], 1_869_877_770_022_570_994),
            ([2, 1], 3_196_577_161_300_663_914),
            ([1, 1], 0),
        ] {
            assert!((0..64).contains(&(exact - ln_down(ratio[0], ratio[1]))), "{ratio:?}");
        }
    }
}

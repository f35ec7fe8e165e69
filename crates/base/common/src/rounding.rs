//! The rule against rounding that changes what a column of values says.
//!
//! Rounding errors mostly cancel. Where the decimals are too few for the values they do not: a
//! column of 0.4 becomes a column of 0, and once it is encrypted nobody can tell.
//!
//! ```
//! use veilsum_common::fixed_point;
//! use veilsum_common::rounding::{Rounding, Tally};
//!
//! let mut tally = Tally::default();
//! tally.add(fixed_point::parse(b"0.4", 0).unwrap());
//! assert!(tally.check(Rounding::Error, 0, "raise `decimals`").is_err());
//! assert!(tally.check(Rounding::Allow, 0, "raise `decimals`").is_ok());
//! ```

use serde::Deserialize;

use crate::Error;
use crate::fixed_point::{self, PARTS_PER_UNIT, Scaled};
use crate::text::counted;

/// A total may always move by this many units of the last decimal.
const HARMLESS_UNITS: u128 = 10;

/// It may also move by the sum of the absolute values over this, which is 0.1%.
const HARMLESS_DIVISOR: u128 = 1000;

/// What to do when rounding changes what a column says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rounding {
    /// Stop.
    #[default]
    Error,
    /// Use the rounded values.
    Allow,
}

/// What rounding has done to one column's values so far. Add each value before it is clamped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// The sum of the absolute rounded values, in units.
    size: u128,
    /// What rounding took from that sum, in parts of a unit.
    dropped_from_size: i128,
    /// What rounding took from the total, in parts of a unit.
    dropped_from_total: i128,
    rounded: u64,
}

impl Tally {
    /// Adds a value that was read from decimal text.
    #[inline]
    pub fn add(&mut self, value: Scaled) {
        self.size += u128::from(value.units.unsigned_abs());
        if !value.exact {
            let is_negative = (value.units, value.dropped) < (0, 0);
            self.dropped_from_size += i128::from(if is_negative { -value.dropped } else { value.dropped });
            self.dropped_from_total += i128::from(value.dropped);
            self.rounded += 1;
        }
    }

    /// Adds a float that is `unrounded` once it is multiplied by `10^decimals`, and was rounded to `units`.
    #[inline]
    pub fn add_float(&mut self, unrounded: f64, units: i64) {
        // To nine places, so that the float nearest to 0.4 counts as the text "0.4" does.
        const BILLION: i64 = 1_000_000_000;
        let dropped = (unrounded - units as f64).clamp(-1.0, 1.0);
        let billionths = (dropped * BILLION as f64 + 0.5f64.copysign(dropped)) as i64;
        let exact = if units == 0 { unrounded == 0.0 } else { billionths == 0 };
        self.add(Scaled { units, exact, dropped: billionths * (PARTS_PER_UNIT / BILLION) });
    }

    /// Adds another's values.
    #[doc(hidden)]
    pub fn merge(&mut self, other: &Tally) {
        self.size += other.size;
        self.dropped_from_size += other.dropped_from_size;
        self.dropped_from_total += other.dropped_from_total;
        self.rounded += other.rounded;
    }

    /// How many values rounding changed.
    pub fn rounded(&self) -> u64 {
        self.rounded
    }

    /// Unless `setting` allows it, refuses rounding that turns a whole non-zero column into zeros, or
    /// that moves its total by more than both ten units of the last decimal and 0.1% of the sum of its
    /// absolute values. The problem has `fix`, and the caller names the column with [`Error::at`].
    pub fn check(&self, setting: Rounding, decimals: u32, fix: &str) -> Result<(), Error> {
        if setting == Rounding::Allow || self.rounded == 0 {
            return Ok(());
        }
        let unit = PARTS_PER_UNIT as u128;
        let moved = self.dropped_from_total.unsigned_abs();
        let size = self.size.saturating_mul(unit).saturating_add_signed(self.dropped_from_size);
        let harm = if self.size == 0 {
            "turns every value into 0".to_owned()
        } else if moved > HARMLESS_UNITS * unit && moved.saturating_mul(HARMLESS_DIVISOR) > size {
            format!(
                "{} the total by {}, which is {:.2}% of the sum of the absolute values",
                if self.dropped_from_total > 0 { "lowers" } else { "raises" },
                fixed_point::format((moved + unit / 20) / (unit / 10), decimals + 1),
                100.0 * moved as f64 / size as f64
            )
        } else {
            return Ok(());
        };
        Err(Error::new(format!("rounding to {} {harm}", counted(decimals.into(), "decimal")), fix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Why a column of values, each so many times, is refused. Text and floats must agree.
    fn refusal(column: &[(&str, usize)], decimals: u32) -> Option<String> {
        let (mut texts, mut floats) = (Tally::default(), Tally::default());
        for &(text, count) in column {
            let scaled = fixed_point::parse(text.as_bytes(), decimals).unwrap();
            for _ in 0..count {
                texts.add(scaled);
                floats.add_float(text.parse::<f64>().unwrap() * 10f64.powi(decimals as i32), scaled.units);
            }
        }
        assert_eq!(texts.rounded(), floats.rounded());
        assert_eq!(texts.check(Rounding::Allow, decimals, ""), Ok(()));
        let outcome = texts.check(Rounding::Error, decimals, "");
        assert_eq!(outcome, floats.check(Rounding::Error, decimals, ""));
        outcome.err().map(|problem| problem.cause().to_owned())
    }

    #[test]
    fn a_column_that_becomes_zeros_is_refused() {
        assert_eq!(refusal(&[("0.4", 1)], 0).unwrap(), "rounding to 0 decimals turns every value into 0");
        assert!(refusal(&[("4e-7", 3), ("0", 9)], 6).is_some());
        assert!(refusal(&[("0.4", 1), ("-0.4", 1)], 0).is_some());
        assert!(refusal(&[("1e-40", 1)], 0).is_some());
        assert_eq!(refusal(&[("0.0", 9)], 0), None);
        assert_eq!(refusal(&[("0.4", 9), ("1", 1)], 0), None);
        assert_eq!(refusal(&[], 0), None);
    }

    #[test]
    fn a_total_may_move_by_ten_units() {
        assert_eq!(refusal(&[("1.4", 25)], 0), None);
        assert_eq!(refusal(&[("-0.015", 20), ("0.07", 1)], 2), None);
        assert_eq!(
            refusal(&[("1.4", 26)], 0).unwrap(),
            "rounding to 0 decimals lowers the total by 10.4, which is 28.57% of the sum of the absolute values"
        );
        assert!(refusal(&[("0.015", 21)], 2).unwrap().contains("raises the total by 0.105"));
        assert_eq!(refusal(&[("1.4", 1000), ("1.6", 1000)], 0), None);
    }

    #[test]
    fn a_total_may_move_by_a_thousandth_of_the_absolute_values() {
        for (small, large, less) in
            [("1.4", "-39860", "-39859"), ("-1.6", "39840", "39839"), ("-0.4", "39960", "39959")]
        {
            assert_eq!(refusal(&[(small, 100), (large, 1)], 0), None, "{small}");
            assert!(refusal(&[(small, 100), (less, 1)], 0).is_some(), "{small}");
        }
    }
}

//! The rule against [harmful rounding](veilsum_common::rounding), for vectors of floats.

use veilsum_common::Error;
use veilsum_common::rounding::{Rounding, Tally};
use veilsum_common::text::quote;

use crate::Charter;

const FIX: &str = "use more decimals, scale the values up, or accept it with rounding = \"allow\"";

/// Refuses to round the parties' `vectors` to `decimals`, half to even, where that would change what the total at
/// some position says.
pub fn check_rounding(vectors: &[impl AsRef<[f64]>], decimals: u32) -> Result<(), Error> {
    for position in 0..vectors.first().map_or(0, |vector| vector.as_ref().len()) {
        let column = vectors.iter().filter_map(|vector| vector.as_ref().get(position));
        check(column, decimals).map_err(|problem| problem.at(format_args!("position {position} of the vectors")))?;
    }
    Ok(())
}

/// A float holds every whole number up to this.
const EXACT_IN_FLOAT: f64 = (1u64 << 53) as f64;

impl Charter {
    /// The most decimals, up to 18, at which a float holds every total of such a group exactly, with any noise.
    /// A group's keys are bound to the result, so the rule must not change.
    pub fn decimals_for(
        parties: usize,
        length: usize,
        [low, high]: [f64; 2],
        epsilon: Option<f64>,
        max_l1: Option<f64>,
    ) -> u32 {
        let sensitivity = ((high - low) * length as f64).min(max_l1.map_or(f64::INFINITY, |most| 2.0 * most));
        // The noise stays within this bound, which is a little wider than the one that the group checks.
        let noise = epsilon.map_or(0.0, |epsilon| 1.5 * (parties as f64 + 90.0) * sensitivity / epsilon);
        let reach = parties as f64 * low.abs().max(high.abs()) + noise;
        (0..=18).rev().find(|&decimals| reach * 10u64.pow(decimals) as f64 <= EXACT_IN_FLOAT).unwrap_or(0)
    }

    /// Refuses to round `values` to `decimals` where that would change what they say as one column.
    pub fn check_column(values: &[f64], decimals: u32) -> Result<(), Error> {
        check(values, decimals)
    }

    /// Refuses one party's vector if rounding would change what it says, unless the group allows that. Each named
    /// value is a column of its own. Values without names, such as a model's weights, are one column together.
    pub fn check_rounding(&self, vector: &[f64]) -> Result<(), Error> {
        let decimals = self.group().terms().decimals;
        if self.rounding == Rounding::Allow {
            return Ok(());
        }
        let Some(names) = self.values() else { return check(vector, decimals) };
        for (name, value) in names.iter().zip(vector) {
            check([value], decimals).map_err(|problem| problem.at(format_args!("the value {}", quote(name))))?;
        }
        Ok(())
    }
}

fn check<'a>(column: impl IntoIterator<Item = &'a f64>, decimals: u32) -> Result<(), Error> {
    let (mut tally, scale) = (Tally::default(), 10u64.saturating_pow(decimals) as f64);
    for value in column {
        let unrounded = value * scale;
        tally.add_float(unrounded, unrounded.round_ties_even() as i64);
    }
    tally.check(Rounding::Error, decimals, FIX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_position_is_a_column() {
        let refusal = check_rounding(&[[1.0, 4e-7]; 3], 6).unwrap_err();
        assert_eq!(refusal.cause(), "position 1 of the vectors: rounding to 6 decimals turns every value into 0");
        assert_eq!(check_rounding(&[[1.0, 4e-7]; 3], 7), Ok(()));
        assert_eq!(check_rounding(&[[0.0, 4e-7], [0.0, 0.25]], 6), Ok(()));
        assert!(check_rounding(&[[1.4]; 26], 0).unwrap_err().cause().contains("lowers the total by 10.4"));
    }

    #[test]
    fn automatic_decimals_leave_room_for_the_parties_and_the_noise() {
        let group = "name = 't'\nscheme = 'pairwise'\nparties = ['a', 'b', 'c']\nbeacon = 'drand'\ndecimals = 'auto'\n";
        let decimals = |keys: &str| Charter::parse(&format!("{group}{keys}")).unwrap().group().terms().decimals;
        assert_eq!(decimals("length = 1000\nrange = [-1, 1]"), 15);
        assert_eq!(decimals("length = 1000\nrange = [0, 1e6]"), 9);
        assert_eq!(decimals("length = 1000\nrange = [-1, 1]\nepsilon = 0.1"), 9);
        assert_eq!(decimals("length = 1000\nrange = [-1, 1]\nepsilon = 0.1\nmax_l1 = 1"), 12);
    }

    #[test]
    fn a_partys_vector_is_one_column_unless_its_values_have_names() {
        let group = "name = 't'\nscheme = 'pairwise'\nparties = ['a', 'b', 'c']\nrange = [0, 9]\nbeacon = 'drand'\n";
        let passes =
            |keys: &str, vector| Charter::parse(&format!("{group}{keys}")).unwrap().check_rounding(vector).is_ok();
        assert!(passes("length = 2", &[5.0, 0.4]) && !passes("length = 2", &[0.3, 0.4]));
        assert!(passes("values = ['x', 'y']", &[5.0, 1.4]) && !passes("values = ['x', 'y']", &[5.0, 0.4]));
        assert!(passes("length = 2\nrounding = 'allow'", &[0.3, 0.4]));
    }
}

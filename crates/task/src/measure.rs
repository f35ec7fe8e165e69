//! Measures: the secret values that a stream sends each round.

use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::fixed_point;

/// What to do with a value outside a measure's range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutOfRange {
    /// Stop.
    #[default]
    Error,
    /// Use the nearer bound, and report how many values were changed.
    Clamp,
}

/// What to do with several rows of one stream in one round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combine {
    /// Stop, unless they have the same time and value, in which case they count once.
    #[default]
    Error,
    /// Add them up. The range applies to the total.
    Sum,
}

/// One measure of a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measure {
    /// Its name in SQL.
    pub name: String,
    /// Its header in the files.
    pub column: String,
    /// Values are whole multiples, or *units*, of `10^-decimals`.
    pub decimals: u32,
    /// The values allowed in one round, in units.
    pub range: RangeInclusive<i64>,
    /// What to do with other values.
    pub out_of_range: OutOfRange,
    /// What to do with several values for one round.
    pub combine: Combine,
}

impl Measure {
    /// The largest size that a value can have, in units.
    pub fn magnitude(&self) -> u64 {
        self.range.start().unsigned_abs().max(self.range.end().unsigned_abs())
    }

    /// The range as the task file spells it.
    pub fn range_text(&self) -> String {
        fixed_point::format_range(&self.range, self.decimals)
    }
}

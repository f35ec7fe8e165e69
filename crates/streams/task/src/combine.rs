//! How a measure's rows become one value for each round.

use serde::Deserialize;
use veilsum_common::fixed_point::{BILLION, Scaled};

/// What to do with several rows of one stream in one round. The range applies to the outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combine {
    /// Stop, unless they have the same time and value, in which case they count once.
    #[default]
    Error,
    /// Add them up.
    Sum,
    /// Take their mean.
    Mean,
    /// Take the one with the latest time, and of several with that time the one that is read last.
    Last,
    /// Take the lowest.
    Min,
    /// Take the highest.
    Max,
    /// Count them.
    Count,
}

impl Combine {
    /// The value of a round, with so many `decimals`. Its `rows` are in order of time, and in billionths of a unit.
    pub fn apply(self, mut rows: impl ExactSizeIterator<Item = i128>, decimals: u32) -> Option<Scaled> {
        let count = Some(rows.len() as u64).filter(|&count| count > 0)?;
        let value = match self {
            Combine::Error => rows.next()?,
            Combine::Sum | Combine::Mean => rows.sum(),
            Combine::Last => rows.last()?,
            Combine::Min => rows.min()?,
            Combine::Max => rows.max()?,
            Combine::Count => i128::from(count) * 10i128.pow(decimals) * BILLION,
        };
        Some(Scaled::of_ratio(value, if self == Combine::Mean { count } else { 1 }))
    }
}

/// What rows with the same stream, time and values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repeats {
    /// One row that was exported again.
    Once,
    /// Separate events.
    Each,
}

/// How to read a measure whose cells count up for ever.
#[derive(Clone, Copy, Debug)]
pub struct Register {
    /// What a fall that lasts is.
    pub falls: Falls,
    /// What becomes of a rise across rounds that have no reading.
    pub gaps: Gaps,
    /// The value, in units, at which it shows 0 again.
    pub rolls_over_at: Option<i64>,
}

/// What to make of a register that goes on from a lower value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Falls {
    /// The use between the two readings is unknown.
    #[default]
    Skip,
    /// It has started again from 0.
    Reset,
    /// Stop.
    Error,
}

/// What to make of a register's rise across rounds that have no reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gaps {
    /// Each round gets an equal share, so totals are right.
    #[default]
    Spread,
    /// The rounds get no value.
    Skip,
}

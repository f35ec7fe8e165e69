//! Measures: the secret values that a stream sends each round.

use std::ops::RangeInclusive;

use veilsum_common::fixed_point::{self, OutOfRange};
use veilsum_common::rounding::Rounding;
use veilsum_wire::Quantity;

use crate::{Combine, Register, Repeats};

/// One measure of a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measure {
    /// The measure's name in SQL.
    pub name: String,
    /// The measure's header in the files. It is empty for a count of rows.
    pub column: String,
    /// Values are whole multiples, or *units*, of `10^-decimals`.
    pub decimals: u32,
    /// The values allowed in one round, in units.
    pub range: RangeInclusive<i64>,
    /// What to do with other values.
    pub out_of_range: OutOfRange,
    /// What to do with several values for one round.
    pub combine: Combine,
    /// What exact repeats are, if the task says.
    pub repeats: Option<Repeats>,
    /// Present if its cells are a register's. Its rows are then that register's rises, which are added up.
    pub register: Option<Register>,
    /// Headers, each with the values of which a row must have one to feed it.
    pub filter: Vec<(String, Vec<String>)>,
    /// What to do when rounding to `decimals` changes what its values say.
    pub rounding: Rounding,
    /// Whether each value goes with its square.
    pub has_squares: bool,
    /// Where each bucket but the first starts, in units and rising.
    pub edges: Vec<i64>,
    /// Whether it is sent in rounds in which it has no value too, as in a task with dimensions.
    #[doc(hidden)]
    pub has_presence: bool,
}

impl Measure {
    /// The headers that it reads, apart from `column` in a layout that has none.
    pub(crate) fn headers(&self, has_column: bool) -> impl Iterator<Item = &String> {
        let column = Some(&self.column).filter(|column| has_column && !column.is_empty());
        column.into_iter().chain(self.filter.iter().map(|(header, _)| header))
    }

    /// Whether a round's value is made of several rows of a file, which may come in several uploads.
    pub fn combines_rows(&self) -> bool {
        self.combine != Combine::Error && self.register.is_none()
    }

    /// The largest size that a value can have, in units.
    pub fn magnitude(&self) -> u64 {
        self.range.start().unsigned_abs().max(self.range.end().unsigned_abs())
    }

    /// The value that a round's `total` is sent as, or `None` if it is out of range and the task does not clamp.
    pub fn bound(&self, total: i128) -> Option<i64> {
        let nearest = total.clamp((*self.range.start()).into(), (*self.range.end()).into());
        (nearest == total || self.out_of_range == OutOfRange::Clamp).then_some(nearest as i64)
    }

    /// How many numbers a device makes of each value: itself, any square, for each edge whether it
    /// lies below that, and in a task with dimensions whether there is a value at all.
    pub fn parts(&self) -> usize {
        self.presence() + usize::from(self.has_presence)
    }

    /// Stands for no value, where that is sent. It lies above every edge, and all its parts are 0.
    #[doc(hidden)]
    pub const ABSENT: i64 = Quantity::ABSENT;

    /// The part that tells whether there is a value. It works as one more edge, at [`Measure::ABSENT`].
    #[doc(hidden)]
    pub fn presence(&self) -> usize {
        self.part_below(self.edges.len())
    }

    /// Whether it is no declared measure, and only marks the cells in which any has a value.
    #[doc(hidden)]
    pub fn is_row_marker(&self) -> bool {
        self.name.is_empty()
    }

    /// The part that is the square, where there is one.
    pub const SQUARE: usize = 1;

    /// The part that tells whether a value lies below the edge at this position.
    pub fn part_below(&self, edge: usize) -> usize {
        1 + usize::from(self.has_squares) + edge
    }

    /// The values that a part can have.
    pub(crate) fn range_of(&self, part: usize) -> RangeInclusive<i64> {
        if part >= self.part_below(0) {
            return 0..=1;
        }
        let (low, high) = self.sent_range().into_inner();
        if part == 0 { low..=high } else { 0.clamp(low, high).pow(2)..=self.magnitude_of(part) as i64 }
    }

    /// What one round can add to a sum: the range, and 0 if the absence of a value is sent.
    #[doc(hidden)]
    pub fn sent_range(&self) -> RangeInclusive<i64> {
        let (low, high) = self.range.clone().into_inner();
        if self.has_presence { low.min(0)..=high.max(0) } else { low..=high }
    }

    pub(crate) fn magnitude_of(&self, part: usize) -> u64 {
        if part < self.part_below(0) { self.magnitude().pow(1 + part as u32) } else { 1 }
    }

    /// The number that keeps the masks of a part of the measure at this position apart from all others.
    pub fn value_number(measure: u16, part: usize) -> u32 {
        Quantity::value_number(measure, part)
    }

    /// The range as the task file spells it.
    pub fn range_text(&self) -> String {
        fixed_point::format_range(&self.range, self.decimals)
    }
}

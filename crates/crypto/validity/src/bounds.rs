//! A range as weighted bits, of which every choice gives a value inside it.

use core::ops::RangeInclusive;

use crate::LowBit;

/// The values that a plain copy may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    low: i64,
    span: u64,
}

veilsum_core::fields!(Bounds { low, span });

impl Bounds {
    /// The bounds of `range`.
    ///
    /// # Panics
    ///
    /// If the range is empty.
    pub fn new(range: RangeInclusive<i64>) -> Bounds {
        assert!(!range.is_empty(), "a range has a value");
        Bounds { low: *range.start(), span: range.end().abs_diff(*range.start()) }
    }

    /// The lowest and the highest value.
    pub fn range(self) -> RangeInclusive<i64> {
        self.low..=self.low.wrapping_add_unsigned(self.span)
    }

    /// The bits that a value takes in the evidence, its wrap included.
    pub fn bits(self) -> usize {
        self.digits() as usize + 1
    }

    /// The bits before the wrap.
    #[inline]
    pub(crate) fn digits(self) -> u32 {
        u64::BITS - self.span.leading_zeros()
    }

    /// The digits whose weights are powers of two. That is all but the top one.
    #[inline]
    pub(crate) fn binary_digits(self) -> u32 {
        self.digits().saturating_sub(1)
    }

    #[inline]
    fn binary_mask(self) -> u64 {
        (1 << self.binary_digits()) - 1
    }

    /// The weight of the top digit, which makes all digits together add up to the span. It is zero if there is no digit.
    #[inline]
    pub(crate) fn top_weight(self) -> u64 {
        self.span - self.binary_mask()
    }

    /// A word less the lowest value.
    #[inline]
    pub(crate) fn offset(self, word: u64) -> u64 {
        word.wrapping_sub(self.low as u64)
    }

    /// The digits of `value`. Those of a value outside the range spell another.
    #[inline]
    pub(crate) fn digits_of(self, value: i64) -> u64 {
        let offset = self.offset(value as u64);
        let top = offset >> self.binary_digits() & u64::from(self.span > 0);
        offset.wrapping_sub(self.top_weight() & LowBit::new().mask(top.into()) as u64) & self.binary_mask()
            | top << self.binary_digits()
    }

    /// The weights of the digits that are set in `bits`: the binary ones together, and the top one.
    #[inline]
    pub(crate) fn weights_of(self, bits: u128) -> [u64; 2] {
        [bits as u64 & self.binary_mask(), self.top_weight() & LowBit::new().mask(bits >> self.binary_digits()) as u64]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_spell_each_value_of_a_range_and_no_other() {
        let spelt = |bounds: Bounds, digits: u64| bounds.weights_of(digits.into()).iter().sum::<u64>();
        for span in 0..70 {
            let bounds = Bounds::new(-3..=span - 3);
            assert!(bounds.range().all(|value| spelt(bounds, bounds.digits_of(value)) == (value + 3) as u64));
            assert!((0..1 << bounds.digits()).all(|digits| spelt(bounds, digits) <= span as u64));
        }
        for bounds in [Bounds::new(-1 << 62..=1 << 62), Bounds::new(i64::MIN..=i64::MAX)] {
            for value in [*bounds.range().start(), -1, 0, 1, *bounds.range().end()] {
                assert_eq!(spelt(bounds, bounds.digits_of(value)), bounds.offset(value as u64));
            }
            assert_eq!((bounds.bits(), spelt(bounds, u64::MAX)), (65, bounds.span));
        }
    }
}

//! The one entry that is left of a server's vector after all the halvings: a sum of its bits, with public weights.
//!
//! An entry's weight is a product with a factor for each bit of its index. So it is the weight of its place in a *row* of 64
//! entries, times that of the row, and a bit costs an addition where a whole table would cost a multiplication.

use alloc::vec;
use alloc::vec::Vec;

use super::Layout;
use crate::field::{Element, WeightedSum};
use crate::{Bounds, LowBit, Wiped, zeroed};

const ROW: usize = u64::BITS as usize;

/// What each entry has been multiplied by once all the halvings are done.
pub(super) struct Weights {
    places: Vec<Element>,
    rows: Vec<Element>,
}

impl Weights {
    pub(super) fn new(layout: &Layout, challenges: &[Element]) -> Weights {
        let (early, late) = challenges.split_at(challenges.len().min(ROW.ilog2() as usize));
        Weights { places: table(layout.entries().min(ROW), early), rows: table(layout.entries().div_ceil(ROW), late) }
    }

    pub(super) fn of(&self, entry: usize) -> Element {
        self.rows[entry / ROW] * self.places[entry % ROW]
    }

    /// The weighted sum of the leader's entries. `values` has each value's bounds, bits and coefficient.
    pub(super) fn leaders_sum(&self, values: impl Iterator<Item = (Bounds, u128, Element)>) -> Element {
        let (mut sums, mut entry) = (zeroed::<Element>(self.rows.len()), 0);
        for (bounds, bits, coefficient) in values {
            let mut digit = 0;
            while digit < bounds.bits() {
                let weights = &self.places[entry % ROW..][..(bounds.bits() - digit).min(ROW - entry % ROW)];
                sums.expose_mut()[entry / ROW] += coefficient * weighted_twice(bounds, bits, digit, weights);
                (digit, entry) = (digit + weights.len(), entry + weights.len());
            }
        }
        self.total(sums.expose().iter().copied()).shifted(1)
    }

    /// The same for the helper, whose entries are its bits alone.
    pub(super) fn helpers_sum(mut self, values: impl Iterator<Item = (Bounds, u128)>) -> Element {
        let (mut rows, mut entry): (Wiped<u64>, _) = (zeroed(self.rows.len() + 1), 0);
        for (bounds, bits) in values {
            let own = (bits & ((1 << bounds.bits()) - 1)) << (entry % ROW);
            rows.expose_mut()[entry / ROW] |= own as u64;
            rows.expose_mut()[entry / ROW + 1] |= (own >> ROW) as u64;
            entry += bounds.bits();
        }
        // A bit stays in its place, and its weight is divided to match.
        for (weight, place) in self.places.iter_mut().zip(0..).skip(1) {
            *weight = weight.shifted(127 - place);
        }
        let low_bit = LowBit::new();
        self.total(rows.expose().iter().map(|row| {
            let mut sum = WeightedSum::default();
            self.places.iter().enumerate().for_each(|(place, &weight)| sum.add(weight, low_bit.at(*row, place)));
            sum.total()
        }))
    }

    fn total(&self, sums: impl Iterator<Item = Element>) -> Element {
        self.rows.iter().zip(sums).fold(Element::ZERO, |total, (&weight, sum)| total + weight * sum)
    }
}

/// The weights of the first `entries` after a halving at each of `challenges`.
fn table(entries: usize, challenges: &[Element]) -> Vec<Element> {
    let mut weights = vec![Element::ONE; entries + 1];
    for (step, &challenge) in challenges.iter().enumerate().rev() {
        for line in (0..entries.div_ceil(2 << step)).rev() {
            let at_one = weights[line] * challenge;
            (weights[2 * line], weights[2 * line + 1]) = (weights[line] - at_one, at_one);
        }
    }
    weights.truncate(entries);
    weights
}

/// The sum of some of a value's bits from the `first` on, each times its weight in the range and one of `weights`.
#[inline]
fn weighted_twice(bounds: Bounds, bits: u128, first: usize, weights: &[Element]) -> Element {
    let ([binary, top], mut sum, low_bit) = (bounds.weights_of(bits), WeightedSum::default(), LowBit::new());
    for (digit, &weight) in (first..bounds.binary_digits() as usize).zip(weights) {
        sum.add(weight, low_bit.at(binary, digit));
    }
    let weight_of = |digit: u32| weights.get((digit as usize).wrapping_sub(first)).copied().unwrap_or_default();
    sum.add(weight_of(bounds.binary_digits()), top);
    sum.total() - weight_of(bounds.digits()).if_set(bits >> bounds.digits()).shifted(64)
}

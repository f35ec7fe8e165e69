//! The integers modulo the Mersenne prime 2^127 − 1, in constant time.
//!
//! No sum here can overflow. They are written as wrapping so that no build checks them, which would branch on a secret.

use core::ops::{Add, AddAssign, Mul, Neg, Sub};

use crate::LowBit;

const P: u128 = u128::MAX >> 1;

/// An element, held as a number from 0 to p. Both ends stand for zero.
#[derive(Clone, Copy, Default)]
pub struct Element(u128);

veilsum_core::opaque_debug!(Element);

impl zeroize::DefaultIsZeroes for Element {}

impl Element {
    /// The bytes of an encoded element.
    pub const BYTES: usize = 16;
    /// Zero.
    pub const ZERO: Element = Element(0);
    /// One.
    pub const ONE: Element = Element(1);

    /// Reduces any number.
    #[inline]
    pub fn reduce(number: u128) -> Element {
        Element::fold(Element::fold(number).0)
    }

    /// Reduces a number of at most 2p.
    #[inline]
    fn fold(number: u128) -> Element {
        Element((number & P).wrapping_add(number >> 127))
    }

    /// The element of a random block, which is uniform to within 2^−127.
    #[inline]
    pub fn sample(block: u128) -> Element {
        Element(block & P)
    }

    /// Reads what [`Element::to_bytes`] wrote. The bytes are public.
    pub fn from_bytes(bytes: [u8; Element::BYTES]) -> Option<Element> {
        Some(u128::from_le_bytes(bytes)).filter(|&number| number < P).map(Element)
    }

    /// The one encoding of this element.
    pub fn to_bytes(self) -> [u8; Element::BYTES] {
        (self.0.wrapping_add(self.0.wrapping_add(1) >> 127) & P).to_le_bytes()
    }

    /// The element times 2^`bits`, for `bits` from 1 to 126. As 2^127 is 1, that is a rotation.
    #[inline]
    pub fn shifted(self, bits: u32) -> Element {
        Element((self.0 << bits) & P | self.0 >> (127 - bits))
    }

    /// The element if the low bit of `bits` is set, and otherwise zero.
    #[inline]
    pub(crate) fn if_set(self, bits: u128) -> Element {
        Element(self.0 & LowBit::new().mask(bits))
    }

    /// The product with an element that is held as 0 or 1.
    #[inline]
    pub(crate) fn times_bit(self, bit: Element) -> Element {
        self.if_set(bit.0)
    }

    #[inline]
    fn halves(self) -> [u128; 2] {
        [(self.0 as u64).into(), self.0 >> 64]
    }
}

impl From<u64> for Element {
    #[inline]
    fn from(word: u64) -> Element {
        Element(word.into())
    }
}

impl Add for Element {
    type Output = Element;

    #[inline]
    fn add(self, other: Element) -> Element {
        Element::fold(self.0.wrapping_add(other.0))
    }
}

impl AddAssign for Element {
    #[inline]
    fn add_assign(&mut self, other: Element) {
        *self = *self + other;
    }
}

impl Neg for Element {
    type Output = Element;

    #[inline]
    fn neg(self) -> Element {
        Element(self.0 ^ P)
    }
}

impl Sub for Element {
    type Output = Element;

    #[inline]
    fn sub(self, other: Element) -> Element {
        self + -other
    }
}

impl Mul for Element {
    type Output = Element;

    #[inline]
    fn mul(self, other: Element) -> Element {
        let ([a0, a1], [b0, b1]) = (self.halves(), other.halves());
        let lowest = a0.wrapping_mul(b0);
        // The high halves have 63 bits, which leaves room for the carry.
        let middle = a0.wrapping_mul(b1).wrapping_add(a1.wrapping_mul(b0)).wrapping_add(lowest >> 64);
        let (low, high) = (middle << 64 | u128::from(lowest as u64), a1.wrapping_mul(b1).wrapping_add(middle >> 64));
        Element::fold((low & P).wrapping_add(high << 1 | low >> 127))
    }
}

/// A sum of elements times words, reduced only at the end. The words must add up to less than 2^64.
#[derive(Default)]
pub(crate) struct WeightedSum([u128; 2]);

impl WeightedSum {
    #[inline]
    pub(crate) fn add(&mut self, element: Element, weight: u64) {
        for (sum, half) in self.0.iter_mut().zip(element.halves()) {
            *sum = sum.wrapping_add(half.wrapping_mul(weight.into()));
        }
    }

    #[inline]
    pub(crate) fn total(self) -> Element {
        Element::reduce(self.0[0]) + Element::reduce(self.0[1]).shifted(64)
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use num_bigint::BigUint;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn assert_is(element: Element, number: BigUint) {
        assert!(element.0 <= P);
        assert_eq!(BigUint::from_bytes_le(&element.to_bytes()), number % P);
    }

    #[test]
    fn arithmetic_matches_big_integers() {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let edges = [0, 1, 2, (1 << 63) - 1, 1 << 63, (1 << 64) - 1, 1 << 64, 1 << 126, P - (1 << 64), P - 1, P];
        let numbers: Vec<u128> = edges.into_iter().chain((0..60).map(|_| rng.random::<u128>() >> 1)).collect();
        for &a in &numbers {
            let (x, big) = (Element(a), BigUint::from(a));
            assert_is(Element::reduce(a | 1 << 127), &big + (1u128 << 127));
            (1..127).for_each(|bits| assert_is(x.shifted(bits), &big << bits));
            for &b in &numbers {
                assert_is(x + Element(b), &big + b);
                assert_is(x - Element(b), &big + P - b);
                assert_is(x * Element(b), &big * b);
                let mut sum = WeightedSum::default();
                sum.add(x, b as u64);
                sum.add(Element(P), !b as u64);
                assert_is(sum.total(), &big * (b as u64));
            }
        }
    }

    #[test]
    fn an_element_has_one_spelling() {
        assert!(Element::from_bytes((P - 1).to_le_bytes()).is_some());
        assert!([P, P + 1, u128::MAX].iter().all(|number| Element::from_bytes(number.to_le_bytes()).is_none()));
    }
}

//! The little arithmetic on several words that decoding needs. Its numbers are public, and lowest word first.

use alloc::vec;
use alloc::vec::Vec;

/// The result must fit.
#[inline]
pub(super) fn multiply_add(limbs: &mut [u64], factor: u64, mut carry: u64) {
    for limb in limbs {
        let wide = u128::from(*limb) * u128::from(factor) + u128::from(carry);
        (*limb, carry) = (wide as u64, (wide >> 64) as u64);
    }
}

pub(super) fn product(factors: impl Iterator<Item = u64>, limbs: usize) -> Vec<u64> {
    let mut product = vec![0; limbs];
    product[0] = 1;
    for factor in factors {
        multiply_add(&mut product, factor, 0);
    }
    product
}

/// Returns the remainder.
#[inline]
pub(super) fn divide(limbs: &mut [u64], divisor: u64) -> u64 {
    limbs.iter_mut().rev().fold(0, |remainder, limb| {
        let wide = u128::from(remainder) << 64 | u128::from(*limb);
        *limb = if remainder == 0 { *limb / divisor } else { (wide / u128::from(divisor)) as u64 };
        (wide as u64).wrapping_sub(limb.wrapping_mul(divisor))
    })
}

pub(super) fn multiply_mod(one: u64, other: u64, modulus: u64) -> u64 {
    (u128::from(one) * u128::from(other) % u128::from(modulus)) as u64
}

/// The inverse of `number`, if it is coprime to `modulus`, by Euclid's algorithm.
pub(super) fn inverse(number: u64, modulus: u64) -> Option<u64> {
    let (mut remainders, mut factors) = ((i128::from(modulus), i128::from(number)), (0, 1));
    while remainders.1 != 0 {
        let quotient = remainders.0 / remainders.1;
        remainders = (remainders.1, remainders.0 - quotient * remainders.1);
        factors = (factors.1, factors.0 - quotient * factors.1);
    }
    (remainders.0 == 1).then(|| factors.0.rem_euclid(modulus.into()) as u64)
}

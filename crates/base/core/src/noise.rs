//! Integer noise for differential privacy: Canonne, Kamath and Steinke, "The Discrete Gaussian for
//! Differential Privacy" (2020), section 5.
//!
//! Noise made from floats has gaps, which can give the true value away (Mironov, 2012). Here every
//! draw comes from coins whose bias is an exact fraction. The time that a draw takes depends on its
//! result.

use core::num::NonZeroU32;

use rand_core::CryptoRng;

use crate::codec::{DecodeError, Field, Reader, Writer};
use crate::taint::public;

/// A positive fraction whose parts are small enough for the samplers' arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    numerator: u64,
    denominator: u32,
}

impl Scale {
    /// The largest numerator. A draw then passes 2^63 with a chance of about e^−128 at most.
    pub const MAX_NUMERATOR: u64 = 1 << 56;

    /// `numerator / denominator`, unless either is zero or the numerator is too large.
    pub fn new(numerator: u64, denominator: u32) -> Option<Scale> {
        ((1..=Scale::MAX_NUMERATOR).contains(&numerator) && denominator > 0).then_some(Scale { numerator, denominator })
    }

    /// The part above the line.
    pub fn numerator(self) -> u64 {
        self.numerator
    }

    /// The part below it.
    pub fn denominator(self) -> u32 {
        self.denominator
    }
}

/// A distribution on the integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noise {
    /// The chance of x is in proportion to exp(−|x| / scale).
    Laplace(Scale),
    /// The chance of x is in proportion to exp(−x² / 2 scale²).
    Gaussian(Scale),
}

impl Noise {
    /// The noise's scale.
    pub fn scale(self) -> Scale {
        let (Noise::Laplace(scale) | Noise::Gaussian(scale)) = self;
        scale
    }

    /// One draw. It is a function of the bytes that `rng` gives, which must stay the same from
    /// version to version: a server makes a past answer again from its seed.
    pub fn sample(self, rng: &mut impl CryptoRng) -> i128 {
        match self {
            Noise::Laplace(scale) => laplace(scale, rng),
            Noise::Gaussian(scale) => gaussian(scale, rng),
        }
    }
}

/// A draw of which any `parts` independent ones add up to exactly [`Noise::Laplace`]: the difference of two
/// negative binomial draws with shape 1 / `parts`.
///
/// Each is a part of a geometric draw. Take a random permutation of that many items, and give each of its
/// cycles to one of the parts at random. Cycles of each length are independent Poisson counts, so the parts
/// are independent and alike, and they add up to the whole.
pub fn laplace_part(scale: Scale, parts: NonZeroU32, rng: &mut impl CryptoRng) -> i128 {
    let mut part = || {
        let (mut left, mut kept) = (geometric(scale, rng), 0);
        while left > 0 {
            let cycle = 1 + below(left, rng);
            kept += if below(parts.get().into(), rng) == 0 { cycle } else { 0 };
            left -= cycle;
        }
        kept as i128
    };
    part() - part()
}

/// The chance of x ≥ 0 is in proportion to exp(−x / scale).
fn geometric(scale: Scale, rng: &mut impl CryptoRng) -> u128 {
    let numerator = u128::from(scale.numerator);
    loop {
        // A draw at the scale of the numerator, as a remainder and a quotient.
        let mut fine = below(numerator, rng);
        if exp_minus_fraction(fine, numerator, rng) {
            while exp_minus_fraction(1, 1, rng) {
                fine += numerator;
            }
            return fine / u128::from(scale.denominator);
        }
    }
}

fn laplace(scale: Scale, rng: &mut impl CryptoRng) -> i128 {
    loop {
        match (geometric(scale, rng) as i128, below(2, rng) == 1) {
            // Zero has one sign, or it would come twice as often as it should.
            (0, true) => {}
            (size, true) => return -size,
            (size, false) => return size,
        }
    }
}

/// Keeps a Laplace draw x of the same scale σ with chance exp(−(|x| − σ)² / 2σ²). The product of
/// the two chances is exp(−x² / 2σ²) times a constant.
fn gaussian(scale: Scale, rng: &mut impl CryptoRng) -> i128 {
    let sigma = u128::from(scale.numerator);
    loop {
        let draw = laplace(scale, rng);
        let distance = (draw.unsigned_abs() * u128::from(scale.denominator)).abs_diff(sigma);
        // Only a draw past 256σ overflows, and it would be kept with a chance below e^−32000.
        if distance.checked_mul(distance).is_some_and(|square| exp_minus(square, 2 * sigma * sigma, rng)) {
            return draw;
        }
    }
}

/// True with chance exp(−numerator / denominator).
fn exp_minus(numerator: u128, denominator: u128, rng: &mut impl CryptoRng) -> bool {
    (0..numerator / denominator).all(|_| exp_minus_fraction(1, 1, rng))
        && exp_minus_fraction(numerator % denominator, denominator, rng)
}

/// The same for a fraction γ ≤ 1. Coins of bias γ, γ/2, γ/3, … all succeed up to the k-th with
/// chance γ^k / k!, so the first to fail is an odd one with chance 1 − γ + γ²/2 − … = exp(−γ).
fn exp_minus_fraction(numerator: u128, denominator: u128, rng: &mut impl CryptoRng) -> bool {
    let mut coin = 1;
    while below(denominator, rng) < numerator && below(coin, rng) == 0 {
        coin += 1;
    }
    coin % 2 == 1
}

/// Uniform in `0..bound`, which is not empty.
pub fn below(bound: u128, rng: &mut impl CryptoRng) -> u128 {
    let Some(mask) = u128::MAX.checked_shr((bound - 1).leading_zeros()) else { return 0 };
    loop {
        let words = mask.ilog2() / 32 + 1;
        let draw = (0..words).fold(0, |draw, _| draw << 32 | u128::from(rng.next_u32())) & mask;
        // Whether a draw is thrown away says nothing of the one that is kept.
        if public(draw < bound) {
            return draw;
        }
    }
}

impl Field<'_> for Noise {
    fn write(&self, writer: &mut Writer) {
        writer.put(&matches!(self, Noise::Gaussian(_)));
        writer.put(&(self.scale().numerator(), self.scale().denominator()));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let kind = if reader.get()? { Noise::Gaussian } else { Noise::Laplace };
        Scale::new(reader.get()?, reader.get()?).map(kind).ok_or(DecodeError::Invalid("scale"))
    }
}

//! Floats as a polynomial's values at complex roots of unity (SLAP, section 6.2), as in CKKS.
//!
//! With ζ = e^(iπ/N), a real polynomial m modulo X^N + 1 is fixed by its N/2 *slots* m(ζ^(4j + 1)), and each slot holds
//! two floats. Evaluation is linear, so adding coefficients adds slots. As ζ^(N/2) = i, the slots are the Fourier
//! transform of the N/2 numbers (m_k + i·m_(k + N/2))·ζ^k.
//!
//! Each of those numbers is a mean of rotated slots, so no coefficient passes √2 times the largest float.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;
use core::f64::consts::PI;

use veilsum_core::Secret;
use veilsum_core::taint::public;

use crate::group::MAX_LENGTH;
use crate::{Error, Scheme, Terms};

const MAX_DEGREE: usize = 4096;

/// The real part, and the imaginary.
type Complex = [f64; 2];

/// The complex canonical embedding, between vectors of floats and the integers that a [`Party`](crate::Party) encrypts.
///
/// Totals are approximate: see [`Embedding::error_bound`]. Fixed point, by [`Group::units`](crate::Group::units), is
/// more precise for the same bits. Floating-point arithmetic is not constant-time on every processor.
///
/// ```
/// let embedding = veilsum_psa::Embedding::new(3, 10.0, 30)?;
/// let (one, other) = (embedding.encode(&[0.5, -9.0, 3.25])?, embedding.encode(&[0.25, 1.0, 0.0])?);
/// let totals: Vec<i64> = one.iter().zip(other).map(|(one, other)| one + other).collect();
/// assert!((embedding.decode(&totals)?[1] + 8.0).abs() <= embedding.error_bound(2));
/// # Ok::<(), veilsum_psa::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Embedding {
    length: usize,
    magnitude: f64,
    bits: u32,
    /// ζ^k for each k below N.
    roots: Vec<Complex>,
}

impl Embedding {
    /// For vectors of `length` floats from −`magnitude` to `magnitude`. That magnitude is scaled to 2^`bits` units.
    pub fn new(length: usize, magnitude: f64, bits: u32) -> Result<Embedding, Error> {
        if !(1..=MAX_LENGTH).contains(&length) {
            return Err(Error::terms("a vector has too few or too many values", "give it 1 to 16,777,216"));
        }
        if !(1e-100..=1e100).contains(&magnitude) {
            return Err(Error::terms("the embedding's magnitude is out of range", "make it from 1e-100 to 1e100"));
        }
        if !(16..=48).contains(&bits) {
            return Err(Error::terms("the embedding has too few or too many bits", "give it 16 to 48"));
        }
        let degree = length.next_power_of_two().clamp(2, MAX_DEGREE);
        let angles = (0..degree).map(|power| PI * power as f64 / degree as f64);
        let roots = angles.map(|angle| [libm::cos(angle), libm::sin(angle)]).collect();
        Ok(Embedding { length, magnitude, bits, roots })
    }

    /// The degree N. A longer vector takes several polynomials, and the last is filled up with zeros.
    pub fn degree(&self) -> usize {
        self.roots.len()
    }

    /// Terms whose range holds every encoding, so that [`Group::new`](crate::Group::new) rules out a total that wraps.
    /// Their name includes the embedding's settings, so parties that differ on those cannot form a group.
    pub fn terms(&self, name: &str, scheme: Scheme, parties: u32) -> Terms {
        let name =
            format!("{name} (embedding of {} floats, {:#x}, {})", self.length, self.magnitude.to_bits(), self.bits);
        // 1.5 is √2 with room for rounding.
        let largest = 3 << (self.bits - 1);
        Terms::new(&name, scheme, parties, self.coefficients(), -largest..=largest)
    }

    /// The most by which a decoded total of `senders` vectors differs from the true sum, in any one float. Noise for
    /// differential privacy comes on top.
    pub fn error_bound(&self, senders: u32) -> f64 {
        let degree = self.degree() as f64;
        // Each coefficient moves by at most 1/2, and the sizes of the cosines that weigh them add up to less than 2N/π.
        let rounding = degree / PI / self.scale();
        // Each transform has a relative error below 2^−45 in the 2-norm, and a vector's norm is at most √N magnitudes.
        let arithmetic = libm::sqrt(degree) * self.magnitude / (1u64 << 43) as f64;
        f64::from(senders) * (rounding + arithmetic)
    }

    /// The rounded coefficients, for [`Party::encrypt`](crate::Party::encrypt). A float beyond the magnitude is an error.
    pub fn encode(&self, floats: &[f64]) -> Result<Vec<i64>, Error> {
        if floats.len() != self.length {
            return Err(Error::Length(floats.len()));
        }
        let is_inside = |float: &f64| float.abs() <= self.magnitude;
        if !public(floats.iter().fold(true, |all, float| all & is_inside(float))) {
            return Err(Error::OutOfRange(floats.iter().position(|float| !is_inside(float)).unwrap_or(0)));
        }
        let (degree, half) = (self.degree(), self.degree() / 2);
        let factor = self.scale() / half as f64;
        let mut coefficients = vec![0; self.coefficients()];
        for (floats, polynomial) in floats.chunks(degree).zip(coefficients.chunks_mut(degree)) {
            let mut slots = Secret::new(vec![[0.0; 2]; half]);
            for (part, float) in slots.expose_mut().as_flattened_mut().iter_mut().zip(floats) {
                *part = float * factor;
            }
            self.transform(slots.expose_mut(), conjugate);
            for (power, &twisted) in slots.expose().iter().enumerate() {
                let pair = multiply(twisted, conjugate(self.roots[power]));
                [polynomial[power], polynomial[power + half]] = pair.map(|part| libm::rint(part) as i64);
            }
        }
        Ok(coefficients)
    }

    /// The floats that the totals from [`Tally::finish`](crate::Tally::finish) stand for.
    pub fn decode(&self, totals: &[i64]) -> Result<Vec<f64>, Error> {
        if totals.len() != self.coefficients() {
            return Err(Error::Length(totals.len()));
        }
        let (scale, mut floats) = (self.scale(), Vec::with_capacity(totals.len()));
        for polynomial in totals.chunks(self.degree()) {
            let (low, high) = polynomial.split_at(self.degree() / 2);
            let pairs = low.iter().zip(high).map(|(&low, &high)| [low as f64, high as f64]);
            let mut slots: Vec<Complex> = pairs.zip(&self.roots).map(|(pair, &root)| multiply(pair, root)).collect();
            self.transform(&mut slots, |root| root);
            floats.extend(slots.as_flattened().iter().map(|part| part / scale));
        }
        floats.truncate(self.length);
        Ok(floats)
    }

    fn coefficients(&self) -> usize {
        self.length.next_multiple_of(self.degree())
    }

    fn scale(&self) -> f64 {
        (1u64 << self.bits) as f64 / self.magnitude
    }

    /// Cooley and Tukey's transform of N/2 points, on the root `orient`(ζ^4).
    fn transform(&self, points: &mut [Complex], orient: impl Fn(Complex) -> Complex) {
        let levels = points.len().ilog2();
        for index in 1..points.len() {
            let reversed = index.reverse_bits() >> (usize::BITS - levels);
            if index < reversed {
                points.swap(index, reversed);
            }
        }
        for width in (0..levels).map(|level| 1 << level) {
            for block in points.chunks_mut(2 * width) {
                let (evens, odds) = block.split_at_mut(width);
                let roots = self.roots.iter().step_by(self.degree() / width);
                for ((even, odd), &root) in evens.iter_mut().zip(odds).zip(roots) {
                    let ([a, b], [c, d]) = (*even, multiply(*odd, orient(root)));
                    (*even, *odd) = ([a + c, b + d], [a - c, b - d]);
                }
            }
        }
    }
}

fn multiply([a, b]: Complex, [c, d]: Complex) -> Complex {
    [a * c - b * d, a * d + b * c]
}

fn conjugate([real, imaginary]: Complex) -> Complex {
    [real, -imaginary]
}

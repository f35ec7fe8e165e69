//! The noise of one answer's totals, and which counts stand out from it.
//!
//! A mean is shown only if its count passes a cutoff, which is set so that the answer's empty rows all stay below it 97.5% of
//! the time. A count that only just passed was probably helped by its noise. So its lower limit is the true count at which,
//! *of the rows that pass*, 2.5% would come out this high. Far above the cutoff that is the usual limit.

use std::f64::consts::{PI, SQRT_2};

use veilsum_core::noise::Noise;

use super::{MISSES, reach, scale};

/// Below this scale, noise is anything but zero less than once in a million times.
const NEGLIGIBLE_SCALE: f64 = 1.0 / 16.0;

/// Noise never passes this many scales.
const FARTHEST: f64 = 64.0;

pub(crate) struct Noises {
    shape: Shape,
    /// For each total, the scale of each server's noise.
    pub(crate) scales: Vec<f64>,
    /// For each total, its [`reach`].
    pub(crate) reaches: Vec<i64>,
    /// The reach and the cutoff, in scales.
    usual_reach: f64,
    cutoff: f64,
}

impl Noises {
    pub(crate) fn new(noise: &[Noise], rows: usize) -> Noises {
        let shape = if let [Noise::Gaussian(_), ..] = noise { Shape::Gaussian } else { Shape::Laplace };
        let passed_with = |chance: f64| last_where([0.0, FARTHEST], |size| shape.tail(size) > chance);
        Noises {
            shape,
            scales: noise.iter().copied().map(scale).collect(),
            reaches: noise.iter().copied().map(reach).collect(),
            usual_reach: passed_with(MISSES / 2.0),
            cutoff: passed_with(MISSES / 2.0 / rows.max(1) as f64),
        }
    }

    /// A total's reach for adding to others in squares. A small whole reach leaves no room for their misses.
    pub(crate) fn smooth_reach(&self, total: usize) -> f64 {
        let scale = self.scales[total];
        if scale < NEGLIGIBLE_SCALE { 0.0 } else { (self.usual_reach * scale).max(self.reaches[total] as f64) }
    }

    /// What a count with noise of this scale must pass. It lies halfway between two whole numbers.
    pub(crate) fn cutoff(&self, scale: f64) -> f64 {
        (self.cutoff * scale).round() + 0.5
    }

    /// How many times the usual reach a true count may lie below one that has passed the cutoff.
    pub(crate) fn stretch(&self, count: f64, scale: f64) -> f64 {
        let margin = (count - self.cutoff(scale)) / scale;
        if margin > FARTHEST {
            return 1.0;
        }
        let is_likely = |help: f64| self.shape.tail(help) > MISSES / 2.0 * self.shape.tail(help - margin);
        (last_where([0.0, count / scale], is_likely) / self.usual_reach).max(1.0)
    }
}

#[derive(Clone, Copy)]
enum Shape {
    Laplace,
    Gaussian,
}

impl Shape {
    /// The chance that two draws add up to more than `size` scales.
    fn tail(self, size: f64) -> f64 {
        match self {
            _ if size < 0.0 => 1.0 - self.tail(-size),
            Shape::Laplace => (-size).exp() * (2.0 + size) / 4.0,
            // Within 0.3% everywhere, and the standard library has no error function.
            Shape::Gaussian => {
                let deviations = size / SQRT_2;
                let density = (-deviations * deviations / 2.0).exp() / (2.0 * PI).sqrt();
                density / (0.661 * deviations + 0.339 * (deviations * deviations + 5.51).sqrt())
            }
        }
    }
}

/// Where a condition that holds at `low` stops holding, or `high` if it holds there.
pub(crate) fn last_where([mut low, mut high]: [f64; 2], holds: impl Fn(f64) -> bool) -> f64 {
    if holds(high) {
        return high;
    }
    for _ in 0..f64::MANTISSA_DIGITS {
        let middle = low.midpoint(high);
        *(if holds(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tails_agree_with_the_integrals_of_their_densities() {
        let laplace: fn(f64) -> f64 = |size| (-size.abs()).exp() * (1.0 + size.abs()) / 4.0;
        let gaussian: fn(f64) -> f64 = |size| (-size * size / 4.0).exp() / (4.0 * PI).sqrt();
        for (shape, density) in [(Shape::Laplace, laplace), (Shape::Gaussian, gaussian)] {
            for size in [-3.0, 0.0, 0.5, 2.0, 4.0, 9.0] {
                let integral: f64 = (0..40_000).map(|step| density(size + (f64::from(step) + 0.5) / 1e3) / 1e3).sum();
                assert!((shape.tail(size) / integral - 1.0).abs() < 0.003, "{size}");
            }
        }
    }
}

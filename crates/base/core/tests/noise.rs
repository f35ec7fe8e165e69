//! The samplers against their formulas.

use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use veilsum_core::noise::{Noise, Scale, laplace_part};

const DRAWS: usize = 40_000;

fn draws(noise: Noise, count: usize) -> Vec<i128> {
    let mut rng = ChaCha20Rng::from_seed([7; 32]);
    (0..count).map(|_| noise.sample(&mut rng)).collect()
}

/// Pearson's statistic, over bins of about half a scale, in standard deviations above its mean.
fn misfit(draws: &[i128], weight: impl Fn(f64) -> f64, scale: f64) -> f64 {
    let width = (scale / 2.0).ceil() as i128;
    let bin = |draw: i128| (draw.div_euclid(width).clamp(-6, 5) + 6) as usize;
    let (mut expected, mut seen) = ([0.0; 12], [0.0; 12]);
    // Wide bins are sampled in their middles.
    let stride = (width / 1000).max(1);
    for point in (-60 * width..60 * width).step_by(stride as usize).map(|point| point + stride / 2) {
        expected[bin(point)] += weight(point as f64 / scale);
    }
    for &draw in draws.iter() {
        seen[bin(draw)] += 1.0;
    }
    let each = draws.len() as f64 / expected.iter().sum::<f64>();
    let terms =
        expected.iter().zip(seen).map(|(expected, seen)| (seen - expected * each).powi(2) / (expected * each + 0.5));
    (terms.sum::<f64>() - 11.0) / 22f64.sqrt()
}

#[test]
fn draws_fit_their_distribution_and_not_one_that_is_a_quarter_off() {
    for (noise, power) in [Noise::Laplace, Noise::Gaussian].into_iter().zip([1, 2]) {
        let weight = |x: f64| (-x.abs().powi(power) / f64::from(power)).exp();
        for (numerator, denominator) in [(1, 2), (1, 1), (7, 3), (24_000 << 20, 1 << 20), (Scale::MAX_NUMERATOR, 1)] {
            let noise = noise(Scale::new(numerator, denominator).unwrap());
            let (draws, scale) = (draws(noise, DRAWS), numerator as f64 / f64::from(denominator));
            assert!(misfit(&draws, weight, scale) < 4.0, "{noise:?}");
            for wrong in [0.75 * scale, 1.25 * scale] {
                assert!(misfit(&draws, weight, wrong) > 50.0, "{noise:?} passes for {wrong}");
            }
        }
    }
}

#[test]
fn large_draws_have_no_pattern_in_their_low_bits() {
    for noise in [Noise::Laplace, Noise::Gaussian] {
        let mut seen = [0; 16];
        for draw in draws(noise(Scale::new(Scale::MAX_NUMERATOR, 1).unwrap()), 16_000) {
            seen[draw.rem_euclid(16) as usize] += 1;
        }
        assert!(seen.iter().all(|count| (870..1130).contains(count)), "{seen:?}");
    }
}

#[test]
fn a_tiny_scale_gives_zeros_and_an_invalid_one_is_refused() {
    let tiny = Scale::new(1, u32::MAX).unwrap();
    assert_eq!([Noise::Laplace(tiny), Noise::Gaussian(tiny)].map(|noise| draws(noise, 100)), [[0; 100]; 2]);
    assert_eq!([Scale::new(0, 1), Scale::new(1, 0), Scale::new(Scale::MAX_NUMERATOR + 1, 1)], [None; 3]);
}

/// Other draws from the same seed would be fresh noise on an answer that was paid for once.
#[test]
fn a_seed_gives_the_same_draws_in_every_version() {
    let scale = Scale::new(1000, 3).unwrap();
    assert_eq!(draws(Noise::Laplace(scale), 4), [-748, -1219, 81, -235]);
    assert_eq!(draws(Noise::Gaussian(scale), 4), [-748, -231, -235, 128]);
}

#[test]
fn parts_add_up_to_laplace_noise_and_half_of_them_do_not() {
    let rng = &mut ChaCha20Rng::from_seed([7; 32]);
    for (numerator, denominator, parts) in [(1, 1, 2), (7, 3, 10), (24_000, 1, 6)] {
        let (scale, count) = (Scale::new(numerator, denominator).unwrap(), parts.try_into().unwrap());
        let [all, half] = [parts, parts / 2].map(|parts: u32| {
            let sums: Vec<i128> =
                (0..DRAWS / 2).map(|_| (0..parts).map(|_| laplace_part(scale, count, rng)).sum()).collect();
            misfit(&sums, |x| (-x.abs()).exp(), numerator as f64 / f64::from(denominator))
        });
        assert!(all < 4.0 && half > 50.0, "{scale:?}: {all} {half}");
    }
}

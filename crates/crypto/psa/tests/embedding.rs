//! The canonical embedding against plain sums, and against its definition.

use std::f64::consts::PI;

use rand::RngExt;
use veilsum_core::tile::Backend;
use veilsum_psa::*;

use crate::common::{Joining, plain, rng, tally};

/// The sum's largest error, as a share of the bound.
fn share_of_bound(embedding: &Embedding, vectors: &[Vec<f64>], totals: &[i64]) -> f64 {
    let decoded = embedding.decode(totals).unwrap();
    assert_eq!(decoded.len(), vectors[0].len());
    assert!(decoded.iter().all(|total| total.is_finite()));
    let error = |(index, total): (usize, &f64)| (total - vectors.iter().map(|vector| vector[index]).sum::<f64>()).abs();
    decoded.iter().enumerate().map(error).fold(0.0, f64::max) / embedding.error_bound(vectors.len() as u32)
}

fn encoded(embedding: &Embedding, vectors: &[Vec<f64>]) -> Vec<Vec<i64>> {
    vectors.iter().map(|vector| embedding.encode(vector).unwrap()).collect()
}

fn encrypted_sum(embedding: &Embedding, scheme: Scheme, vectors: &[Vec<f64>]) -> Vec<i64> {
    let mut terms = embedding.terms("test", scheme, vectors.len() as u32);
    terms.beacon = Beacon::CommitReveal;
    let (mut parties, aggregator) = Joining::new(terms).finish();
    tally(&mut parties, &aggregator, "a", &encoded(embedding, vectors)).0.finish().unwrap()
}

#[test]
fn slots_are_the_polynomials_values_at_the_roots() {
    let (embedding, rng) = (Embedding::new(64, 1.0, 40).unwrap(), &mut rng());
    let floats: Vec<f64> = (0..64).map(|_| rng.random_range(-1.0..1.0)).collect();
    let polynomial = embedding.encode(&floats).unwrap();
    for (index, float) in floats.iter().enumerate() {
        let part = if index % 2 == 0 { f64::cos } else { f64::sin };
        let term = |power: usize| polynomial[power] as f64 * part(PI * ((4 * (index / 2) + 1) * power) as f64 / 64.0);
        assert!(((0..64).map(term).sum::<f64>() / 2f64.powi(40) - float).abs() <= embedding.error_bound(1));
    }
}

#[test]
fn totals_are_within_the_bound_at_every_size_and_scale() {
    let rng = &mut rng();
    for length in [1, 2, 3, 100, 4096, 5000] {
        for (magnitude, bits) in [(1.0, 16), (0.3, 30), (1e-100, 48), (1e100, 48)] {
            let embedding = Embedding::new(length, magnitude, bits).unwrap();
            let mut vector = || (0..length).map(|_| magnitude * rng.random_range(-1.0..=1.0)).collect();
            let vectors: [Vec<f64>; 3] = std::array::from_fn(|_| vector());
            assert!(share_of_bound(&embedding, &vectors, &plain(&encoded(&embedding, &vectors))) <= 1.0);
        }
    }
}

/// Every coefficient is just short of a half, with the sign that adds its rounding to the first float's error.
#[test]
fn the_worst_vectors_come_within_a_hundredth_of_the_bound() {
    let embedding = Embedding::new(4096, 1.0, 24).unwrap();
    let thousandths: Vec<i64> = (0..4096).map(|power| if power < 2048 { 499 } else { -499 }).collect();
    let worst: Vec<f64> = embedding.decode(&thousandths).unwrap().iter().map(|float| float / 1000.0).collect();
    let vectors = vec![worst; 4];
    let share = share_of_bound(&embedding, &vectors, &encrypted_sum(&embedding, Scheme::Lattice, &vectors));
    assert!((0.99..=1.0).contains(&share), "{share}");
}

/// Each float has the sign of its weight in one coefficient, which makes that as large as it can be.
#[test]
fn the_largest_coefficients_do_not_wrap() {
    let embedding = Embedding::new(4096, 7.0, 48).unwrap();
    for (scheme, sign) in [(Scheme::Lattice, 1.0), (Scheme::Lattice, -1.0), (Scheme::Pairwise, -1.0)] {
        let angle = |slot: usize| PI * ((4 * slot + 1) * 1024) as f64 / 4096.0;
        let weights = (0..2048).flat_map(|slot| [angle(slot).cos(), angle(slot).sin()]);
        let vectors = vec![weights.map(|weight| sign * 7f64.copysign(weight)).collect::<Vec<f64>>(); 5];
        let totals = encrypted_sum(&embedding, scheme, &vectors);
        assert!(sign * totals[1024] as f64 > 5.0 * 1.414 * 2f64.powi(48));
        assert!(share_of_bound(&embedding, &vectors, &totals) <= 1.0);
    }
    let too_many = Group::new(embedding.terms("test", Scheme::Lattice, 20_000), Backend::fastest());
    assert!(too_many.unwrap_err().to_string().contains("overflow"));
}

#[test]
fn what_does_not_fit_is_refused() {
    let embedding = Embedding::new(3, 2.0, 20).unwrap();
    for float in [2f64.next_up(), -2.1, f64::NAN, f64::INFINITY] {
        assert_eq!(embedding.encode(&[2.0, float, -2.0]), Err(Error::OutOfRange(1)));
    }
    assert_eq!(embedding.encode(&[0.0; 4]), Err(Error::Length(4)));
    assert_eq!(embedding.decode(&[0; 3]), Err(Error::Length(3)));
    for (length, magnitude, bits) in
        [(0, 1.0, 20), (usize::MAX, 1.0, 20), (1, 0.0, 20), (1, f64::NAN, 20), (1, 1.0, 15), (1, 1.0, 49)]
    {
        assert!(Embedding::new(length, magnitude, bits).is_err());
    }
}

#[test]
fn parties_with_other_settings_are_in_another_group() {
    let digest = |length, magnitude| {
        let terms = Embedding::new(length, magnitude, 20).unwrap().terms("test", Scheme::Pairwise, 3);
        Group::new(terms, Backend::fastest()).unwrap().digest()
    };
    assert!(digest(3, 1.0) == digest(3, 1.0) && digest(3, 1.0) != digest(3, 2.0) && digest(3, 1.0) != digest(4, 1.0));
}

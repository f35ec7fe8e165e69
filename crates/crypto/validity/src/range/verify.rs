//! One server's side of the range proof. No branch or address depends on a pad.
//!
//! A server never builds its vector. The entry that is left after all the halvings is a sum of its bits, with public weights.

use alloc::vec;
use alloc::vec::Vec;

use veilsum_core::tile::Backend;
use veilsum_core::{Role, Secret};

use super::{Layout, Pads, STEP_BYTES, Seed, Transcript, read_window};
use crate::digest::Digest;
use crate::field::{Element, WeightedSum};
use crate::{Bounds, Error, Wiped, zeroed};

/// What one server makes of some evidence.
pub(crate) struct Opening {
    /// Its share of each plain copy.
    pub(crate) copies: Wiped<u64>,
    pub(crate) transcript: Digest,
    /// The last entry of its vector.
    pub(crate) factor: Secret<Element>,
    /// Its share of what the two last entries multiply to.
    pub(crate) term: Secret<Element>,
}

pub(crate) fn verify(
    backend: Backend,
    (role, seed): (Role, &Seed),
    statement: &Digest,
    layout: &Layout,
    evidence: &[u8],
) -> Result<Opening, Error> {
    let [bits_start, proof_start] = layout.offsets();
    if evidence.len() != layout.evidence_len()
        || evidence[bits_start + layout.bits / 8..proof_start].iter().any(|last| last >> (layout.bits % 8) != 0)
    {
        return Err(Error::Malformed);
    }
    let (mut transcript, coefficients) = Transcript::start(backend, statement, &evidence[..proof_start], layout.values);
    let read_step = |step: &[u8; STEP_BYTES]| {
        let [one, two] = [0, 1].map(|point| Element::from_bytes(step.as_chunks().0[point]));
        Some(([one?, two?], transcript.challenge(step)))
    };
    let steps: Option<Vec<([Element; 2], Element)>> =
        evidence[proof_start..].as_chunks().0.iter().map(read_step).collect();
    let (steps, pads) = (steps.ok_or(Error::Malformed)?, Pads::new(backend, seed, statement, layout));
    let weights = entry_weights(layout.entries(), steps.iter().map(|&(_, challenge)| challenge));

    let (mut copies, mut first_bit) = (zeroed::<u64>(layout.values), 0);
    let (mut factor, mut term) = (Element::ZERO, Element::ZERO);
    let values = layout.bounds().zip(coefficients.expose()).zip(pads.of_values()).zip(evidence.as_chunks().0);
    for ((((bounds, &coefficient), (copy_pad, bits_pad)), &sent), copy) in values.zip(copies.expose_mut()) {
        let (coefficient, own_weights) = (Element::sample(coefficient), &weights[first_bit..][..bounds.bits()]);
        if role == Role::Leader {
            let bits = read_window(&evidence[bits_start..], first_bit) >> (first_bit % 8) ^ bits_pad;
            *copy = u64::from_le_bytes(sent).wrapping_sub(copy_pad);
            factor += coefficient.shifted(1) * weighted_twice(bounds, bits, own_weights);
            term += coefficient * (weighted(bounds, bits) - bounds.offset(*copy).into());
        } else {
            *copy = copy_pad.wrapping_neg();
            factor += selected(bits_pad, own_weights);
            term += coefficient * (weighted(bounds, bits_pad) + (*copy).into());
        }
        first_bit += bounds.bits();
    }
    factor += weights[layout.bits + role.index()] * pads.blind();

    for ((sent, challenge), pads) in steps.into_iter().zip(pads.of_steps()) {
        let [one, two] =
            [0, 1].map(|point| if role == Role::Leader { sent[point] - pads[point] } else { -pads[point] });
        term = interpolate([term - one, one, two], challenge);
    }
    Ok(Opening { copies, transcript: transcript.0, factor: Secret::new(factor), term: Secret::new(term) })
}

/// What each of the first `entries` has been multiplied by once all the halvings are done.
fn entry_weights(
    entries: usize,
    challenges: impl DoubleEndedIterator<Item = Element> + ExactSizeIterator,
) -> Vec<Element> {
    let mut weights = vec![Element::ONE; entries + 1];
    for (step, challenge) in challenges.enumerate().rev() {
        for line in (0..entries.div_ceil(2 << step)).rev() {
            let at_one = weights[line] * challenge;
            (weights[2 * line], weights[2 * line + 1]) = (weights[line] - at_one, at_one);
        }
    }
    weights
}

/// The sum of the bits, each times its weight in the range.
#[inline]
fn weighted(bounds: Bounds, bits: u128) -> Element {
    let [binary, top] = bounds.weights_of(bits);
    Element::from(binary.wrapping_add(top)) - Element::ONE.shifted(64).if_set(bits >> bounds.digits())
}

/// The same with each also times its entry's weight.
#[inline]
fn weighted_twice(bounds: Bounds, bits: u128, weights: &[Element]) -> Element {
    let ([binary, top], mut sum) = (bounds.weights_of(bits), WeightedSum::default());
    for (digit, &weight) in weights[..bounds.binary_digits() as usize].iter().enumerate() {
        sum.add(weight, binary & 1 << digit);
    }
    sum.add(weights[bounds.binary_digits() as usize], top);
    sum.total() - weights[bounds.digits() as usize].if_set(bits >> bounds.digits()).shifted(64)
}

/// The sum of the weights whose bits are set.
#[inline]
fn selected(mut bits: u128, weights: &[Element]) -> Element {
    let mut sum = WeightedSum::default();
    for &weight in weights {
        sum.add(weight.if_set(bits), 1);
        bits >>= 1;
    }
    sum.total()
}

/// The value at `point` of the parabola with these values at 0, 1 and 2.
fn interpolate([zero, one, two]: [Element; 3], point: Element) -> Element {
    let half_curvature = (two - one.shifted(1) + zero).shifted(126);
    zero + point * (one - zero + (point - Element::ONE) * half_curvature)
}

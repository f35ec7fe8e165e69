//! One server's side of the range proof. No branch or address depends on a pad.
//!
//! A server never builds its vector, but only [the entry that is left of it](super::weights).

use alloc::vec::Vec;

use veilsum_core::tile::Backend;
use veilsum_core::{Role, Secret};

use super::weights::Weights;
use super::{Layout, Pads, STEP_BYTES, Seed, Transcript, read_window};
use crate::digest::Digest;
use crate::field::Element;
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
    let sent_steps: &[[u8; STEP_BYTES]] = evidence[proof_start..].as_chunks().0;
    let challenges: Vec<Element> = sent_steps.iter().map(|step| transcript.challenge(step)).collect();
    let (pads, weights) = (Pads::new(backend, seed, statement, layout), Weights::new(layout, &challenges));

    // Each value's bounds, and this server's bits of it.
    let own_bits = || {
        layout.bounds().zip(pads.of_values()).scan(0, |first_bit, (bounds, (_, pad))| {
            let sent = read_window(&evidence[bits_start..], *first_bit) >> (*first_bit % 8);
            *first_bit += bounds.bits();
            Some((bounds, if role == Role::Leader { sent ^ pad } else { pad }))
        })
    };
    let coefficients = || coefficients.expose().iter().map(|&block| Element::sample(block));
    let (mut copies, mut term) = (zeroed::<u64>(layout.values), Element::ZERO);
    let values = own_bits().zip(coefficients()).zip(pads.of_values()).zip(evidence.as_chunks().0);
    for (((((bounds, bits), coefficient), (pad, _)), &sent), copy) in values.zip(copies.expose_mut()) {
        *copy = if role == Role::Leader { u64::from_le_bytes(sent).wrapping_sub(pad) } else { pad.wrapping_neg() };
        let own = if role == Role::Leader { -Element::from(bounds.offset(*copy)) } else { (*copy).into() };
        term += coefficient * (weighted(bounds, bits) + own);
    }
    let factor = weights.of(layout.bits + role.index()) * pads.blind()
        + match role {
            Role::Leader => {
                weights.leaders_sum(own_bits().zip(coefficients()).map(|((bounds, bits), own)| (bounds, bits, own)))
            }
            Role::Helper => weights.helpers_sum(own_bits()),
        };

    for ((step, challenge), pads) in sent_steps.iter().zip(challenges).zip(pads.of_steps()) {
        let share = |point: usize| {
            let sent = Element::from_bytes(step.as_chunks().0[point]).ok_or(Error::Malformed)?;
            Ok(if role == Role::Leader { sent - pads[point] } else { -pads[point] })
        };
        let [one, two] = [share(0)?, share(1)?];
        term = interpolate([term - one, one, two], challenge);
    }
    Ok(Opening { copies, transcript: transcript.0, factor: Secret::new(factor), term: Secret::new(term) })
}

/// The sum of the bits, each times its weight in the range.
#[inline]
fn weighted(bounds: Bounds, bits: u128) -> Element {
    let [binary, top] = bounds.weights_of(bits);
    Element::from(binary.wrapping_add(top)) - Element::ONE.shifted(64).if_set(bits >> bounds.digits())
}

/// The value at `point` of the parabola with these values at 0, 1 and 2.
fn interpolate([zero, one, two]: [Element; 3], point: Element) -> Element {
    let half_curvature = (two - one.shifted(1) + zero).shifted(126);
    zero + point * (one - zero + (point - Element::ONE) * half_curvature)
}

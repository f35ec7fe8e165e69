//! The device's side of the range proof. No branch or address depends on a value or a pad.

use alloc::vec;
use alloc::vec::Vec;

use veilsum_core::taint::mark_public;
use veilsum_core::tile::Backend;

use super::{Layout, Pads, STEP_BYTES, Seed, Transcript, read_window, window};
use crate::digest::Digest;
use crate::field::Element;
use crate::zeroed;

/// The evidence for `values`, of which `layout` has as many.
pub(crate) fn prove(
    backend: Backend,
    seeds: &[Seed; 2],
    statement: &Digest,
    layout: &Layout,
    values: &[i64],
) -> Vec<u8> {
    let [leaders, helpers] = seeds.each_ref().map(|seed| Pads::new(backend, seed, statement, layout));
    let ([bits_start, proof_start], mut evidence) = (layout.offsets(), vec![0; layout.evidence_len()]);

    let (mut leaders_bits, mut first_bit) = (zeroed::<u128>(layout.values), 0);
    let pads = leaders.of_values().zip(helpers.of_values());
    for (number, ((bounds, &value), (leaders, helpers))) in layout.bounds().zip(values).zip(pads).enumerate() {
        let (helpers_share, leaders_share) = (helpers.0.wrapping_neg(), (value as u64).wrapping_sub(helpers.0));
        evidence[8 * number..][..8].copy_from_slice(&leaders_share.wrapping_add(leaders.0).to_le_bytes());

        let wrap = u128::from(bounds.offset(leaders_share)).wrapping_sub(helpers_share.into()) >> 127;
        let own = (u128::from(bounds.digits_of(value)) | wrap << bounds.digits()) ^ helpers.1;
        leaders_bits.expose_mut()[number] = own;
        let sent = (own ^ leaders.1) & ((1 << bounds.bits()) - 1);
        let packed = read_window(&evidence[bits_start..], first_bit) | sent << (first_bit % 8);
        evidence[bits_start..][window(first_bit)].copy_from_slice(&packed.to_le_bytes());
        first_bit += bounds.bits();
    }
    mark_public(&mut evidence[..]);
    let (mut transcript, coefficients) = Transcript::start(backend, statement, &evidence[..proof_start], layout.values);

    // One entry more, for the zero that makes an odd length even.
    let [mut u, mut v] = [(); 2].map(|()| zeroed::<Element>(layout.entries() + 1));
    let (u, v, mut entry) = (u.expose_mut(), v.expose_mut(), 0);
    let bits = leaders_bits.expose().iter().zip(helpers.of_values());
    for ((bounds, &coefficient), (&leaders, (_, helpers))) in layout.bounds().zip(coefficients.expose()).zip(bits) {
        let doubled = Element::sample(coefficient).shifted(1);
        let (mut leaders, mut helpers, mut weighted) = (leaders, helpers, doubled);
        let mut push = |weighted: Element| {
            (u[entry], v[entry]) = (weighted.if_set(leaders), Element::from(helpers as u64 & 1));
            (leaders, helpers, entry) = (leaders >> 1, helpers >> 1, entry + 1);
        };
        for _ in 0..bounds.binary_digits() {
            push(weighted);
            weighted = weighted.shifted(1);
        }
        if bounds.digits() > 0 {
            push(doubled * bounds.top_weight().into());
        }
        push(-doubled.shifted(64));
    }
    (u[entry], v[entry + 1]) = (leaders.blind(), helpers.blind());

    // In the first step, which is half the work, v has only bits up to the blinds.
    let (mut len, mut bit_lines) = (layout.entries(), layout.bits / 2);
    let steps = evidence[proof_start..].as_chunks_mut::<STEP_BYTES>().0;
    for (step, (leaders, helpers)) in steps.iter_mut().zip(leaders.of_steps().zip(helpers.of_steps())) {
        let even = len.next_multiple_of(2);
        let products = products_at_one_and_two(&u[..even], &v[..even], bit_lines);
        for (point, bytes) in step.as_chunks_mut().0.iter_mut().enumerate() {
            *bytes = (products[point] + leaders[point] + helpers[point]).to_bytes();
        }
        mark_public(step);
        let challenge = transcript.challenge(step);
        halve(&mut u[..even], challenge, 0);
        halve(&mut v[..even], challenge, bit_lines);
        (len, bit_lines) = (even / 2, 0);
    }
    evidence
}

/// The first `bit_lines` of `v` run between bits.
fn products_at_one_and_two(u: &[Element], v: &[Element], bit_lines: usize) -> [Element; 2] {
    let (mut sums, mut lines) = ([Element::ZERO; 2], u.as_chunks().0.iter().zip(v.as_chunks().0));
    for (&[u0, u1], &[v0, v1]) in lines.by_ref().take(bit_lines) {
        let at_two = u1.shifted(1) - u0;
        sums[0] += u1.times_bit(v1);
        sums[1] += at_two.times_bit(v1).shifted(1) - at_two.times_bit(v0);
    }
    for (&[u0, u1], &[v0, v1]) in lines {
        sums[0] += u1 * v1;
        sums[1] += (u1.shifted(1) - u0) * (v1.shifted(1) - v0);
    }
    sums
}

/// Puts the lines' values at `challenge` in the first half of `vector`, and a zero after them. The first `bit_lines` run between bits.
fn halve(vector: &mut [Element], challenge: Element, bit_lines: usize) {
    let (half, rest) = (vector.len() / 2, Element::ONE - challenge);
    for line in 0..bit_lines {
        vector[line] = rest.times_bit(vector[2 * line]) + challenge.times_bit(vector[2 * line + 1]);
    }
    for line in bit_lines..half {
        let (at_zero, at_one) = (vector[2 * line], vector[2 * line + 1]);
        vector[line] = at_zero + challenge * (at_one - at_zero);
    }
    vector[half] = Element::ZERO;
}

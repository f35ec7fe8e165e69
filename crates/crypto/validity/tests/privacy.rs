//! What a server that deviates can learn from the checks.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_core::codec::{DecodeWith, Encode};
use veilsum_sfss::Key;
use veilsum_validity::reference::Element;
use veilsum_validity::{Error, Share, Verifier};

use crate::common::World;

const HIGH: i64 = 1000;

/// Flips a bit, or adds a small number or a power of two to a word. The latter would carry a value out of its range.
fn alter(bytes: &mut [u8], rng: &mut ChaCha8Rng) {
    if rng.random_bool(0.3) {
        return bytes[rng.random_range(0..bytes.len())] ^= 1 << rng.random_range(0..8);
    }
    let words = bytes.as_chunks_mut().0;
    let (word, size) = (rng.random_range(0..words.len()), [1, HIGH as u64, 1 << rng.random_range(0..64)]);
    let shift = size[rng.random_range(0..3)].wrapping_mul(if rng.random() { 1 } else { u64::MAX });
    words[word] = u64::from_le_bytes(words[word]).wrapping_add(shift).to_le_bytes();
}

/// The verdict when the server in `role` alters what `seed` picks. The other server has what the device sent, as its tag
/// ensures.
fn verdict_on(values: [i64; 2], point: u128, role: usize, seed: u64) -> bool {
    let (world, rng) = (World::plain(0..=HIGH), &mut ChaCha8Rng::seed_from_u64(seed));
    let mut device = world.enrol(&[point], rng);
    let (upload, evidence) = device.upload(&world, &values);
    let (mut key, mut supplement) =
        (device.keys[role][0].encode_secret().expose().clone(), device.supplements[role].clone());
    let (mut own_upload, mut own_evidence, mut offsets) = (upload.clone(), evidence.clone(), [0; 64]);
    for _ in 0..rng.random_range(0..3) {
        match rng.random_range(0..5) {
            0 => alter(&mut key[3..], rng),
            1 => alter(&mut supplement, rng),
            2 => alter(&mut own_evidence, rng),
            3 => own_upload.runs[0].3[rng.random_range(0..2)] ^= 1 << rng.random_range(0..64),
            _ => alter(&mut offsets, rng),
        }
    }
    let (keeps_digest, scheme) = (rng.random_bool(0.7), &world.scheme);
    let honest = |role: usize| device.verifiers[role].check_upload(scheme, &upload.runs(), &evidence);
    let verdict = || -> Result<(), Error> {
        let key = Key::decode_with(&world.trees[0], &key).map_err(|_| Error::Malformed)?;
        let own = Verifier::new(scheme, Role::BOTH[role], &[key], &supplement)?.check_upload(
            scheme,
            &own_upload.runs(),
            &own_evidence,
        )?;
        let (leaders, helpers) = if role == 0 { (own, honest(1)?) } else { (honest(0)?, own) };
        let Share(mut share) = leaders.share()?;
        if keeps_digest {
            // Otherwise the digests alone would decide nearly every case.
            share[..32].copy_from_slice(&honest(0)?.share()?.0[..32]);
        }
        for (part, offset) in share.as_chunks_mut::<16>().0.iter_mut().zip(offsets.as_chunks().0) {
            *part = u128::from_le_bytes(*part).wrapping_add(u128::from_le_bytes(*offset)).to_le_bytes();
        }
        helpers.judge(&Share(share))
    };
    verdict().is_ok()
}

#[test]
fn whatever_one_server_alters_the_verdict_is_the_same_for_any_readings() {
    let mut accepted = [0; 2];
    for seed in 0..3000 {
        let (role, rng) = (seed as usize % 2, &mut ChaCha8Rng::seed_from_u64(!seed));
        let random = [(); 2].map(|()| rng.random_range(0..=HIGH));
        let verdicts = [([0, 0], 0), ([HIGH, HIGH], 15), ([511, 512], 3), (random, rng.random_range(0..16))]
            .map(|(values, point)| verdict_on(values, point, role, seed));
        assert_eq!(verdicts, [verdicts[0]; 4], "{seed}");
        accepted[role] += u32::from(verdicts[0]);
    }
    assert!(accepted.iter().all(|accepted| (400..1000).contains(accepted)), "{accepted:?}");
}

/// Without the helper's blind, its factor would be a sum of public weights over its few pad bits, and without the leader's
/// the same would hold of the leader's. Here a value has one bit, so either factor would be zero for half of all uploads.
#[test]
fn each_servers_factor_is_blinded() {
    let (world, rng) = (World::plain(7..=7), &mut ChaCha8Rng::seed_from_u64(1));
    for _ in 0..64 {
        let mut device = world.enrol(&[0], rng);
        let (upload, evidence) = device.upload(&world, &[7]);
        let [leaders, helpers] =
            device.verifiers.each_ref().map(|own| own.check_upload(&world.scheme, &upload.runs(), &evidence));
        let Share(mut share) = leaders.unwrap().share().unwrap();
        let factor = &mut share.as_chunks_mut().0[2];
        assert_ne!(*factor, [0; 16]);
        // The guess that the helper's factor is zero.
        *factor = (Element::from_bytes(*factor).unwrap() + Element::ONE).to_bytes();
        assert_eq!(helpers.unwrap().judge(&Share(share)), Err(Error::Invalid));
    }
}

#[test]
fn evidence_looks_uniform_whatever_the_value() {
    const UPLOADS: usize = 2000;
    let (world, rng) = (World::plain(0..=HIGH), &mut ChaCha8Rng::seed_from_u64(2));
    for value in [0, HIGH] {
        // The plain copy and the bits; and then the bits of two uploads of one round under one enrolment, XORed.
        let mut ones = [0usize; 75 + 11];
        for _ in 0..UPLOADS {
            let mut device = world.enrol(&[0], rng);
            let (mut upload, evidence) = device.upload(&world, &[value]);
            upload.runs[0].3[0] = upload.runs[0].3[0].wrapping_add(1);
            let again = device.prover.prove(world.scheme.relation(), &upload.runs(), &[value + 1]).unwrap();
            let bit_of = |bytes: &[u8], bit: usize| usize::from(bytes[bit / 8] >> (bit % 8) & 1);
            for (bit, ones) in ones.iter_mut().enumerate() {
                *ones += if bit < 75 {
                    bit_of(&evidence, bit)
                } else {
                    bit_of(&evidence, bit - 11) ^ bit_of(&again, bit - 11)
                };
            }
        }
        assert!(ones.iter().all(|ones| ones.abs_diff(UPLOADS / 2) < 100), "{ones:?}");
    }
}

#[test]
fn the_helpers_half_never_leaves_it() {
    let world = World::plain(0..=1);
    let [leader, helper] = world.enrol(&[0], &mut ChaCha8Rng::seed_from_u64(3)).verifiers;
    assert_eq!(helper.check_enrolment(&world.scheme).unwrap().share(), Err(Error::OtherRole));
    assert_eq!(leader.check_enrolment(&world.scheme).unwrap().judge(&Share([0; 64])), Err(Error::OtherRole));
}

//! Honest devices pass, and the tuned code gives what the reference gives.

use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_core::tile::Backend;
use veilsum_validity::wide::{Paths, Piece};
use veilsum_validity::{Error, reference};

use crate::common::{RANGES, Upload, World, verdict};

fn random_upload(world: &World, device: &mut crate::common::Device, rng: &mut ChaCha8Rng) -> Upload {
    let (mut upload, mut first) = (Upload::default(), rng.random_range(-30..5));
    for _ in 0..rng.random_range(1..4) {
        let run = (rng.random_range(0..2), rng.random_range(0..3), first..first + rng.random_range(1..20));
        first = run.2.end + rng.random_range(0..2);
        let pick = |range: std::ops::RangeInclusive<i64>| {
            [*range.start(), *range.end(), rng.random_range(range)][rng.random_range(0..3)]
        };
        device.encrypt(world, run, pick, &mut upload);
    }
    upload
}

#[test]
fn random_schemes_pass_and_match_the_reference_on_every_kernel() {
    for (seed, backend) in (0..120).zip(Backend::available().into_iter().cycle()) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut world = World::random(rng);
        world.scheme = world.scheme.with_backend(backend);
        let (mut device, scheme) = (world.enrol(&world.random_points(rng), rng), &world.scheme);
        let upload = random_upload(&world, &mut device, rng);
        let (runs, [leader, helper]) = (upload.runs(), &device.verifiers);

        let share = leader.check_enrolment(scheme).unwrap().share().unwrap();
        assert_eq!(reference::check_enrolment(leader, scheme).share(), Ok(share), "{seed}");
        assert_eq!(helper.check_enrolment(scheme).unwrap().judge(&share), Ok(()), "{seed}");
        assert_eq!(reference::check_enrolment(helper, scheme).judge(&share), Ok(()), "{seed}");

        let evidence = device.prover.prove(scheme.relation(), &runs, &upload.values).unwrap();
        assert_eq!(
            reference::Halving::start(&device.prover, scheme, &runs, &upload.values).finish(),
            evidence,
            "{seed}"
        );
        let share = leader.check_upload(scheme, &runs, &evidence).unwrap().share().unwrap();
        assert_eq!(reference::check_upload(leader, scheme, &runs, &evidence).share(), Ok(share), "{seed}");
        assert_eq!(helper.check_upload(scheme, &runs, &evidence).unwrap().judge(&share), Ok(()), "{seed}");
        assert_eq!(reference::check_upload(helper, scheme, &runs, &evidence).judge(&share), Ok(()), "{seed}");
    }
}

#[test]
fn both_ends_of_every_range_pass_and_their_neighbours_do_not() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for range in RANGES {
        let (world, (low, high)) = (World::plain(range.clone()), range.clone().into_inner());
        // Each enrolment has other pads, and so other wraps.
        for value in [Some(low), Some(high), low.checked_sub(1), high.checked_add(1)].repeat(8).into_iter().flatten() {
            let mut device = world.enrol(&[15], rng);
            let (upload, evidence) = device.upload(&world, &[low, value, high]);
            assert_eq!(
                device.verdict(&world, &upload, &evidence).is_ok(),
                range.contains(&value),
                "{value} in {range:?}"
            );
        }
    }
}

#[test]
fn evidence_has_the_stated_size_at_every_length() {
    let (world, rng) = (World::plain(0..=65_535), &mut ChaCha8Rng::seed_from_u64(2));
    for rounds in 1..=130 {
        let mut device = world.enrol(&[3], rng);
        let (upload, evidence) = device.upload(&world, &vec![65_535; rounds]);
        assert_eq!(device.verdict(&world, &upload, &evidence), Ok(()));
        assert_eq!(evidence.len(), world.scheme.evidence_len([(0, rounds)].into_iter()));
    }
    assert_eq!([1, 48, 100].map(|rounds| world.scheme.evidence_len([(0, rounds)].into_iter())), [171, 806, 1365]);
}

#[test]
fn no_bit_of_an_upload_or_a_supplement_can_be_changed() {
    let (world, rng) = (World::plain(0..=1000), &mut ChaCha8Rng::seed_from_u64(3));
    let mut device = world.enrol(&[9], rng);
    let (upload, evidence) = device.upload(&world, &[0, 1000]);
    let flipped = |bytes: &[u8], bit: usize| {
        let mut bytes = bytes.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    };
    for bit in 0..8 * evidence.len() {
        assert!(device.verdict(&world, &upload, &flipped(&evidence, bit)).is_err(), "{bit}");
    }
    for bit in 0..128 {
        let mut upload = upload.clone();
        upload.runs[0].3[bit / 64] ^= 1 << (bit % 64);
        let evidence = device.prover.prove(world.scheme.relation(), &upload.runs(), &upload.values).unwrap();
        assert_eq!(device.verdict(&world, &upload, &evidence), Err(Error::Invalid), "{bit}");
    }
    for (bit, role) in (0..8 * world.scheme.supplement_len()).zip([0, 1, 1].into_iter().cycle()) {
        let other = flipped(&device.supplements[role], bit);
        let other =
            veilsum_validity::Verifier::new(&world.scheme, Role::BOTH[role], &device.keys[role], &other).unwrap();
        let mut verifiers = device.verifiers.each_ref();
        verifiers[role] = &other;
        assert!(verdict(verifiers.map(|own| own.check_enrolment(&world.scheme))).is_err(), "{bit}");
    }
    for len in [0, evidence.len() - 1, evidence.len() + 1] {
        assert_eq!(device.verdict(&world, &upload, &vec![0; len]), Err(Error::Malformed));
    }
}

#[test]
fn wide_lanes_agree_unless_a_ciphertext_is_changed() {
    let mut checked = 0;
    for seed in 0..200 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (world, tree) = (World::random(rng), 0);
        let (points, shape, lanes) =
            (world.random_points(rng), &world.scheme.shapes()[tree], world.trees[tree].lanes());
        let (mut device, depth) = (world.enrol(&points, rng), world.trees[tree].depth());
        let mut visited = vec![(depth, points[tree])];
        visited
            .extend(lanes.iter().enumerate().map(|(lane, &depth)| (depth, shape.positions(lane).choose(rng).unwrap())));
        let Some(paths) = Paths::new(shape, visited.into_iter()).unwrap() else {
            assert!(!shape.has_wide_lanes());
            continue;
        };
        let (descent, mut upload) = (paths.descent(), random_upload(&world, &mut device, rng));
        let [leaders, helpers] = device.verifiers.each_ref().map(|own| descent.key_digest(&world.scheme, own, 0..1));
        assert_eq!(leaders, helpers);

        let residues = |upload: &Upload| {
            let measure = |run: usize| &world.scheme.measures()[usize::from(upload.runs[run].0)];
            let piece = |(run, (_, generation, first, words)): (usize, &(u16, u32, i64, Vec<u64>))| Piece {
                value: measure(run).copies[0].value,
                generation: *generation,
                rounds: *first..first + (words.len() / measure(run).width) as i64,
            };
            let pieces: Vec<Piece> = upload.runs.iter().enumerate().map(piece).collect();
            let sum = |run: usize, lane: usize| {
                upload.runs[run].3.chunks(measure(run).width).fold(0u64, |sum, round| sum.wrapping_add(round[lane]))
            };
            device.keys.each_ref().map(|keys| {
                let mut all = Vec::new();
                descent
                    .residues(Backend::fastest(), &keys[tree].pack(), &pieces, sum, |_, _, residue| all.push(residue));
                all
            })
        };
        let [leaders, helpers] = residues(&upload);
        assert_eq!((leaders.len(), &leaders), (paths.lanes() * upload.runs.len(), &helpers));
        upload.runs[0].3[rng.random_range(shape.full_lanes()..lanes.len())] ^= 1 << rng.random_range(0..64);
        let [leaders, helpers] = residues(&upload);
        assert_ne!(leaders, helpers);
        checked += 1;
    }
    assert!(checked > 30, "{checked}");
}

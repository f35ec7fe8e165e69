//! Both schemes, through their one interface, against plain sums.

use crate::common::{Joining, plain, rng, tally, terms};
use rand::RngExt;
use veilsum_core::tile::Backend;
use veilsum_psa::*;

const SCHEMES: [Scheme; 2] = [Scheme::Pairwise, Scheme::Lattice];

/// Random vectors, and everyone at either end of the range.
fn check(terms: Terms, backend: Backend) {
    let ((mut parties, aggregator), rng) = (Joining::on(terms.clone(), backend).finish(), &mut rng());
    let (low, high) = terms.range.clone().into_inner();
    for (label, range) in [("random", low..=high), ("low", low..=low), ("high", high..=high)] {
        let vectors: Vec<Vec<i64>> =
            parties.iter().map(|_| (0..terms.length).map(|_| rng.random_range(range.clone())).collect()).collect();
        assert_eq!(
            tally(&mut parties, &aggregator, label, &vectors).0.finish(),
            Ok(plain(&vectors)),
            "{label}: {terms:?}"
        );
    }
}

#[test]
fn small_groups_are_exact_to_the_ends_of_any_range() {
    let widest = i64::MAX / 6;
    for (scheme, variant) in [
        (Scheme::Pairwise, Variant::NoiseScaled),
        (Scheme::Lattice, Variant::NoiseScaled),
        (Scheme::Lattice, Variant::MessageScaled),
    ] {
        for parties in [2, 3] {
            for range in [0..=0, 0..=1, 5..=9, -9..=-5, -1000..=65_535, -widest..=widest, 2 * widest - 1..=2 * widest] {
                check(
                    terms(scheme, parties, 7, |terms| (terms.range, terms.variant) = (range, variant)),
                    Backend::fastest(),
                );
            }
        }
    }
}

#[test]
fn every_kernel_handles_vectors_past_a_block() {
    for (backend, scheme) in
        Backend::available().into_iter().flat_map(|backend| SCHEMES.map(|scheme| (backend, scheme)))
    {
        check(terms(scheme, 3, 2 * 4096 + 33, |terms| terms.range = 0..=1 << 40), backend);
    }
}

#[test]
fn double_batching_works_with_every_modulus() {
    let mut sizes = Vec::new();
    for (batch, ring_degree) in [(1, Some(2048)), (2, None), (4, None), (5, None), (8, None), (11, None), (14, None)] {
        for variant in [Variant::NoiseScaled, Variant::MessageScaled] {
            let terms = terms(Scheme::Lattice, 5, 100, |terms| {
                (terms.range, terms.batch, terms.ring_degree, terms.variant) =
                    (7..=200_000, Some(batch), ring_degree, variant);
            });
            sizes.push(Group::new(terms.clone(), Backend::PORTABLE).unwrap().parameters().unwrap().modulus_bits());
            check(terms, Backend::fastest());
        }
    }
    sizes.dedup();
    assert_eq!(sizes, [54, 62, 108, 124, 186, 248, 310]);
}

#[test]
fn sparse_graphs_and_post_quantum_keys_cancel() {
    for scheme in SCHEMES {
        check(terms(scheme, 60, 3, |_| {}), Backend::fastest());
        check(terms(scheme, 25, 3, |terms| (terms.graph, terms.corrupt) = (Graph::Rook, 0.2)), Backend::fastest());
        check(terms(scheme, 12, 3, |terms| (terms.post_quantum, terms.corrupt) = (true, 0.25)), Backend::fastest());
    }
}

#[test]
fn what_cannot_be_added_is_refused_and_spends_nothing() {
    for scheme in SCHEMES {
        let (mut parties, aggregator) = Joining::new(terms(scheme, 3, 2, |terms| terms.max_l1 = Some(1500))).finish();
        let mut encrypt = |label, values: &[i64]| parties[0].encrypt(label, values, &mut rng());
        assert_eq!(encrypt("a", &[1]), Err(Error::Length(1)));
        assert_eq!(encrypt("a", &[1, -1001]), Err(Error::OutOfRange(1)));
        assert_eq!(encrypt("a", &[1000, -501]), Err(Error::TooLarge));
        let [message, other] = ["a", "b"].map(|label| encrypt(label, &[0, 0]).unwrap());
        assert_eq!(encrypt("a", &[0, 0]), Err(Error::Spent));
        assert_ne!(message[message.len() - 8..], other[other.len() - 8..]);

        let mut tally = aggregator.tally("a").unwrap();
        assert_eq!([tally.add(0, &other), tally.add(1, &message)], [Err(Error::Foreign), Err(Error::Foreign)]);
        assert!((0..message.len()).all(|len| tally.add(0, &message[..len]).is_err()));
        assert_eq!([tally.add(0, &message), tally.add(0, &message)], [Ok(()), Err(Error::OutOfTurn)]);
        assert_eq!(tally.finish(), Err(Error::Missing(vec![1, 2])));
    }
}

#[test]
fn a_stored_party_remembers_its_labels_and_its_group() {
    let group = Group::new(terms(Scheme::Lattice, 2, 1, |_| {}), Backend::fastest()).unwrap();
    let mut party = Party::decode(&group, deal(&group, &mut rng()).unwrap().parties[0].expose()).unwrap();
    party.encrypt("a", &[1], &mut rng()).unwrap();
    assert_eq!(
        Party::decode(&group, party.encode().expose()).unwrap().encrypt("a", &[2], &mut rng()),
        Err(Error::Spent)
    );
    let other = Group::new(terms(Scheme::Lattice, 2, 1, |terms| terms.decimals = 1), Backend::fastest()).unwrap();
    assert_eq!(Party::decode(&other, party.encode().expose()).unwrap_err(), Error::Foreign);
}

#[test]
fn a_message_that_was_changed_gives_no_total() {
    for scheme in SCHEMES {
        let (mut parties, aggregator) = Joining::new(terms(scheme, 2, 1, |_| {})).finish();
        let (_, mut messages) = tally(&mut parties, &aggregator, "a", &[vec![1], vec![2]]);
        *messages[1].iter_mut().nth_back(1).unwrap() ^= 1;
        let mut tally = aggregator.tally("a").unwrap();
        for (message, position) in messages.iter().zip(0..) {
            tally.add(position, message).unwrap();
        }
        assert_eq!(tally.finish(), Err(Error::Garbled));
    }
}

#[test]
fn floats_round_to_the_nearest_unit_and_are_never_clipped() {
    let group = Group::new(terms(Scheme::Pairwise, 2, 1, |terms| terms.decimals = 3), Backend::fastest()).unwrap();
    assert_eq!(group.units(&[0.1, -0.0625, 1.0004, -1.0, 4e-4]), Ok(vec![100, -63, 1000, -1000, 0]));
    for float in [1.001, -2.0, 1e300, f64::NAN, f64::NEG_INFINITY] {
        assert_eq!(group.units(&[0.0, float]), Err(Error::OutOfRange(1)));
    }
}

#[test]
fn unusable_terms_are_refused_at_set_up() {
    type Change = fn(&mut Terms);
    let cases: [(Change, &str); 8] = [
        (|terms| terms.range = 0..=i64::MAX / 10 + 1, "could overflow"),
        (|terms| (terms.range, terms.epsilon) = (0..=1 << 55, Some(1.0)), "could overflow"),
        (|terms| terms.epsilon = Some(f64::NAN), "epsilon is out of range"),
        (|terms| terms.parties = 1, "too few"),
        (|terms| terms.dropouts = 0.5, "it needs 6, as 5 may be corrupt"),
        (|terms| terms.min_group = Some(11), "not from 2 to 10"),
        (|terms| (terms.scheme, terms.dropouts) = (Scheme::Lattice, 0.1), "needs every party"),
        (
            |terms| (terms.scheme, terms.ring_degree, terms.range) = (Scheme::Lattice, Some(2048), 0..=1 << 50),
            "128 bits",
        ),
    ];
    for (change, cause) in cases {
        let error = Group::new(terms(Scheme::Pairwise, 10, 1, change), Backend::fastest()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

/// SLAP's own mechanism leaves most rounds with no noise at all.
#[test]
fn the_honest_parties_alone_add_a_whole_laplace_noise() {
    const LENGTH: usize = 4000;
    for scheme in SCHEMES {
        let terms = terms(scheme, 6, LENGTH, |terms| (terms.epsilon, terms.max_l1) = (Some(0.5), Some(25)));
        let group = Group::new(terms.clone(), Backend::fastest()).unwrap();
        let design = group.design(6).unwrap();
        let (mut parties, aggregator) = Joining::new(terms).finish();
        let noise = tally(&mut parties, &aggregator, "a", &vec![vec![0; LENGTH]; 6]).0.finish().unwrap();
        // Three of the six are honest, and the scale is 2 × 25 / 0.5, so the variance is twice 2 × 100².
        let variance = noise.iter().map(|&draw| (draw * draw) as f64).sum::<f64>() / LENGTH as f64;
        assert!(design.honest.get() == 3 && (variance / 40_000.0 - 1.0).abs() < 0.1, "{variance}");
        assert!((group.noise_variance(&design, 6).unwrap() - 40_000.0).abs() < 0.01);
        assert!(noise.iter().filter(|&&draw| draw == 0).count() < LENGTH / 100);
    }
}

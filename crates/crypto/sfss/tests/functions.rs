//! Ranges, comparisons, sets, weights and the stateless variant, against plain arithmetic.

use std::collections::HashSet;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_core::codec::DecodeWith;
use veilsum_core::codec::{Decode, Encode};
use veilsum_sfss::lattice::{self, Family, Function, FunctionKey, Parameters, Scheme};
use veilsum_sfss::weighted::{self, PRIME};
use veilsum_sfss::{Error, Node, NodeSet, Tree, plain, stateless};
use veilsum_twoparty::{Party, Session, play_both};

fn rng() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(5)
}

#[test]
fn a_cover_holds_each_of_its_points_once_and_takes_few_nodes() {
    let tree = Tree::new([0; 32], 0, 6).unwrap().with_lane(2).unwrap().with_lane(5).unwrap();
    for (first, last) in (0..64).flat_map(|first| (0..66).map(move |last| (first, last))) {
        let points = tree.cover(first..=last).flat_map(|(depth, node)| node << (6 - depth)..(node + 1) << (6 - depth));
        assert!(points.eq(first..=last.min(63)));
    }
    assert_eq!(tree.cover(15..=50).collect::<Vec<_>>(), [(6, 15), (2, 1), (2, 2), (5, 24), (6, 50)]);
    let deepest = Tree::for_comparison([0; 32], 0, 128).unwrap().with_lane(0).unwrap();
    assert_eq!([0, 1, u128::MAX].map(|first| deepest.cover(first..=u128::MAX).count()), [1, 128, 1]);
    assert_eq!(NodeSet::across_lanes(&tree, [(2, 1, 0), (6, 31, 1)]), Err(Error::RepeatedNode));
}

#[test]
fn the_plain_comparison_is_right_everywhere() {
    let tree = Tree::for_comparison([0; 32], 0, 5).unwrap();
    for threshold in 0..32 {
        let keys = plain::share_below(&tree, threshold, -3, &mut rng()).unwrap();
        for input in 0..32 {
            let [leader, helper] = keys.each_ref().map(|key| plain::below_share(&tree, key, input).unwrap());
            assert_eq!(leader.wrapping_add(helper) as i64, if input < threshold { -3 } else { 0 });
        }
    }
}

#[test]
fn a_weight_multiplies_every_window_in_the_field() {
    let tree = Tree::new([0; 32], 0, 3).unwrap();
    for (point, weight) in [(0, 1), (3, 2), (5, 1 << 40), (7, PRIME - 1)] {
        let (encryptor, keys) = weighted::enrol(&tree, point, weight, &mut ChaCha8Rng::seed_from_u64(weight)).unwrap();
        let keys = keys.map(|key| weighted::Key::decode_with(&tree, key.encode_secret().expose()).unwrap());
        let (mut encryptor, values) =
            (weighted::Encryptor::decode(encryptor.encode_secret().expose()).unwrap(), [0, PRIME - 1, 9]);
        let sent = encryptor.encrypt(-1, &values).unwrap();
        for (input, (start, end)) in (0..8).flat_map(|input| [(0, 1), (1, 2), (0, 3)].map(|window| (input, window))) {
            let shares =
                keys.iter().map(|key| key.sum_share(&tree, input, start as i64 - 1, &sent[start..end]).unwrap());
            let plain = values[start..end].iter().map(|&value| u128::from(value) * u128::from(weight)).sum::<u128>();
            assert_eq!(u128::from(shares.sum::<u64>() % PRIME), plain % u128::from(PRIME) * u128::from(input == point));
        }
        let mut restored = weighted::Encryptor::decode(encryptor.encode_secret().expose()).unwrap();
        assert_eq!(
            [restored.encrypt(1, &[1]), restored.encrypt(5, &[PRIME])],
            [Err(Error::Spent(1)), Err(Error::OutsideField)]
        );
    }
    assert_eq!(weighted::enrol(&tree, 0, 0, &mut rng()).err(), Some(Error::OutsideField));
}

#[test]
fn copies_of_a_stateless_secret_never_repeat_a_mask() {
    let (tree, rng) = (Tree::new([0; 32], 0, 3).unwrap().with_lane(1).unwrap(), &mut rng());
    let (encryptor, keys) = stateless::enrol(&tree, 6, rng).unwrap();
    let copy = stateless::Encryptor::decode(encryptor.encode_secret().expose()).unwrap();
    let sent = [&encryptor, &copy, &encryptor].map(|own| own.encrypt(i64::MIN, rng).unwrap());
    assert_eq!(sent.iter().map(|ciphertext| ciphertext.word).collect::<HashSet<_>>().len(), 3);
    for (input, ciphertext) in (0..8).zip(sent.iter().cycle()) {
        let [leader, helper] = keys.each_ref().map(|key| ciphertext.share(&Node::reach(&tree, key, 3, input).unwrap()));
        assert_eq!(leader.wrapping_add(helper) as i64, if input == 6 { i64::MIN } else { 0 });
    }
}

fn opened(scheme: &Scheme, keys: &[FunctionKey; 2], input: u128, runs: &[(i64, &[u64])]) -> i64 {
    let [leader, helper] = keys.each_ref().map(|key| {
        let mut total = scheme.total(key.role(), input, 7).unwrap();
        total.add(&lattice::FunctionKey::decode_with(scheme, key.encode_secret().expose()).unwrap(), runs).unwrap();
        total.finish().unwrap()
    });
    scheme.prf().parameters().decode(leader.wrapping_add(helper))
}

#[test]
fn lattice_functions_are_right_everywhere_and_their_keys_have_one_length() {
    let parameters = Parameters::secure(20, 6).unwrap();
    assert_eq!([20, 33, 48, 49].map(|bits| Parameters::secure(bits, 6).unwrap().dimension()), [384, 576, 800, 1376]);
    assert_eq!(Parameters::secure(65, 6), Err(Error::Parameters));
    let sets = [vec![], vec![(0, 1)], vec![(0, 5), (7, 2), (3, 0)], vec![(1, 4), (2, 3), (6, 5)]];
    let families = [
        (Family::points(3, 3).up_to(5), sets.map(Function::Points).to_vec()),
        (
            Family::below(3).up_to(2),
            (0..8).map(|threshold| Function::Below(threshold, 1 + threshold as u32 % 2)).collect(),
        ),
    ];
    for (family, functions) in families {
        let (scheme, mut lengths) = (Scheme::new([1; 32], parameters, family).unwrap(), HashSet::new());
        for function in functions {
            let (mut encryptor, keys) = scheme.enrol(&function, &mut rng()).unwrap();
            lengths.extend(keys.iter().map(|key| key.encode_secret().expose().len()));
            let (early, late) =
                (encryptor.encrypt(7, -2, &[-900, 4]).unwrap(), encryptor.encrypt(7, 5, &[11]).unwrap());
            for input in 0..8 {
                let output = match &function {
                    Function::Points(points) => points.iter().find(|point| point.0 == input).map_or(0, |point| point.1),
                    Function::Below(threshold, output) => output * u32::from(input < *threshold),
                    _ => unreachable!(),
                };
                assert_eq!(opened(&scheme, &keys, input, &[(5, &late), (-2, &early)]), -885 * i64::from(output));
                assert_eq!(opened(&scheme, &keys, input, &[(-1, &early[1..])]), 4 * i64::from(output));
            }
            let mut restored =
                lattice::Encryptor::decode_with(scheme.prf(), encryptor.encode_secret().expose()).unwrap();
            assert_eq!(restored.decrypt(7, -2, &early).unwrap().expose(), &[-900, 4]);
            assert_eq!(restored.encrypt(7, 4, &[0, 0]), Err(Error::Spent(5)));
        }
        assert_eq!(lengths.len(), 1);
    }
    let scheme = Scheme::new([1; 32], parameters, Family::points(3, 2)).unwrap();
    for points in [vec![(1, 1), (1, 1)], vec![(1, 2)], vec![(1, 1), (2, 1), (3, 1)]] {
        assert_eq!(scheme.enrol(&Function::Points(points), &mut rng()).err(), Some(Error::OutsideFamily));
    }
}

#[test]
fn the_lattice_scheme_is_exact_on_many_streams_with_gaps_once_truncated() {
    let (parameters, rng) = (Parameters::secure(40, 19).unwrap(), &mut rng());
    let scheme = Scheme::new([2; 32], parameters, Family::below(2)).unwrap();
    let (mut totals, mut plain) = (Role::BOTH.map(|role| scheme.total(role, 1, 0).unwrap()), 0);
    let streams = if option_env!("VEILSUM_THOROUGH").is_some() { 50_000 } else { 5000 };
    for _ in 0..streams {
        let threshold = rng.random_range(0..4);
        let (mut encryptor, keys) = scheme.enrol(&Function::Below(threshold, 1), rng).unwrap();
        let runs = [rng.random_range(0..4), rng.random_range(6..9)].map(|first| {
            let values = [rng.random_range(-5..=3)].repeat(rng.random_range(1..=2));
            plain += values.iter().sum::<i64>() * i64::from(1 < threshold);
            (first, encryptor.encrypt(0, first, &values).unwrap())
        });
        for (total, key) in totals.iter_mut().zip(&keys) {
            total.add(key, &runs.each_ref().map(|(first, words)| (*first, &words[..]))).unwrap();
        }
    }
    let shares = totals.map(|total| total.finish().unwrap());
    let error = (shares[0].wrapping_add(shares[1]) % (1 << 19)) as i64 - (1 << 18);
    assert!(error.abs() > 2, "before truncation, the low bits are the sum of the matching streams' roundings");

    let [leader, helper] = Role::BOTH.map(|role| {
        let program =
            move |mut party: Party| async move { party.truncate_signed(&[shares[role.index()]], 40, 19).await };
        Session::new(role, b"", rng, program).unwrap()
    });
    let [leader, helper] = play_both(leader, helper).unwrap();
    assert!(plain < -streams);
    assert_eq!(leader.expose()[0].wrapping_add(helper.expose()[0]) as i64, plain);
}

#[test]
fn errors_of_either_sign_drop_out_up_to_the_most_runs_and_more_are_refused() {
    let (parameters, rng) = (Parameters::secure(32, 3).unwrap(), &mut rng());
    let (scheme, mut errors) = (Scheme::new([3; 32], parameters, Family::points(1, 1)).unwrap(), HashSet::new());
    for _ in 0..200 {
        let (mut encryptor, keys) = scheme.enrol(&Function::Points(vec![(0, 1)]), rng).unwrap();
        let sent = [0, 2, 4].map(|round| encryptor.encrypt(0, round, &[parameters.max_total() as i64 / -2]).unwrap());
        let share = |key: &FunctionKey, runs: usize| {
            let mut total = scheme.total(key.role(), 0, 0).unwrap();
            total.add(key, &[(0, &sent[0][..]), (2, &sent[1]), (4, &sent[2])][..runs]).and_then(|()| total.finish())
        };
        let sum = share(&keys[0], 2).unwrap().wrapping_add(share(&keys[1], 2).unwrap());
        assert_eq!(parameters.decode(sum), parameters.max_total() as i64 / -2 * 2);
        errors.insert(sum % 8);
        assert_eq!(share(&keys[0], 3), Err(Error::TooManyRuns));
    }
    // The paper has them all above zero, which is 4 here.
    assert!(errors.contains(&3) && errors.contains(&4), "{errors:?}");
}

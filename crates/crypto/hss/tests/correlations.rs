//! Correlations against the relations that define them.

use crate::common::*;
use veilsum_hss::correlation::{Bilinear, Triple, TruthTable};
use veilsum_hss::*;
use veilsum_twoparty::{Session, play_both};

fn play<T>(
    servers: &[ServerKey; 2],
    seed: u64,
    start: impl Fn(&ServerKey, u64) -> Result<Session<T>, Error>,
) -> [T; 2] {
    play_both(start(&servers[0], 2 * seed).unwrap(), start(&servers[1], 2 * seed + 1).unwrap()).unwrap()
}

#[test]
fn the_shares_add_up_to_every_product() {
    let (_, servers) = keys(small(|key| key.compressed = true), 1);
    for (modulus, lengths) in [(2, [9, 3]), (1000, [2, 3]), (u128::from(u64::MAX) - 58, [1, 1])] {
        let [leader, helper] = play(&servers, 1, |key, seed| Bilinear::session(key, modulus, lengths, &mut rng(seed)));
        let plain =
            leader.vector().iter().flat_map(|&x| helper.vector().iter().map(move |&y| x as u128 * y as u128 % modulus));
        let sums = leader
            .products()
            .iter()
            .zip(helper.products())
            .map(|(&one, &other)| (one as u128 + other as u128) % modulus);
        assert_eq!(sums.collect::<Vec<_>>(), plain.collect::<Vec<_>>());
        assert_eq!([leader.vector().len(), helper.vector().len()], lengths);
        assert!(leader.vector().iter().any(|&x| x != 0));
    }
    assert_refused(Bilinear::session(&servers[0], 1, [1, 1], &mut rng(1)), "out of range");
    assert_refused(Bilinear::session(&servers[0], 7, [0, 1], &mut rng(1)), "out of range");
}

#[test]
fn triples_multiply_and_are_fresh() {
    let (_, servers) = keys(small(|_| ()), 1);
    let triples = [1, 2].map(|seed| {
        let triples = play(&servers, seed, |key, seed| Triple::session(key, 1 << 64, &mut rng(seed)));
        let [leader, helper] = triples.map(|triple| *triple.into_shares().expose());
        [0, 1, 2].map(|part| leader[part].wrapping_add(helper[part]))
    });
    assert!(triples.iter().all(|&[a, b, c]| a.wrapping_mul(b) == c) && triples[0][0] != triples[1][0]);
}

#[test]
fn a_truth_table_gives_the_function_of_both_inputs() {
    let (_, servers) = keys(small(|_| ()), 1);
    let function: Vec<Vec<u64>> = (0..5).map(|x| (0..7).map(|y| !(100 * x + y)).collect()).collect();
    let mut shifts = Vec::new();
    for (seed, inputs) in [[0, 0], [4, 6], [2, 5], [3, 0]].into_iter().enumerate() {
        let [leader, helper] =
            play(&servers, seed as u64, |key, seed| TruthTable::session(key, &function, &mut rng(seed)));
        let ((leaders, leader), (helpers, helper)) = (leader.mask(inputs[0]).unwrap(), helper.mask(inputs[1]).unwrap());
        assert_eq!(leader.finish(helpers).unwrap() ^ helper.finish(leaders).unwrap(), function[inputs[0]][inputs[1]]);
        shifts.push([leaders != inputs[0], helpers != inputs[1]]);
    }
    assert!(shifts.contains(&[true, true]));
    assert_refused(TruthTable::session(&servers[0], &[vec![1], vec![]], &mut rng(1)), "ragged");
}

#[test]
fn servers_with_different_keys_stop() {
    let ((_, [leader, _]), (_, [_, helper])) = (keys(small(|_| ()), 1), keys(small(|_| ()), 2));
    let [leader, helper] = [leader, helper].map(|key| Triple::session(&key, 7, &mut rng(1)).unwrap());
    assert_eq!(play_both(leader, helper).err(), Some(veilsum_twoparty::Error::Mismatch));
}

//! The stateless forms of the weighted and lattice schemes, against plain arithmetic.

use std::collections::HashSet;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_core::codec::{Decode, DecodeWith, Encode};
use veilsum_sfss::lattice::stateless::Total;
use veilsum_sfss::lattice::{self, Family, Function, Parameters, Scheme};
use veilsum_sfss::stateless::Ciphertext;
use veilsum_sfss::weighted::{self, PRIME};
use veilsum_sfss::{Error, Tree};

/// Checks that `is_read` holds for `bytes`, and not once any one of them is changed or the last is cut off.
pub(crate) fn refuses_damage(bytes: &[u8], is_read: impl Fn(&[u8]) -> bool) {
    assert!(is_read(bytes) && !is_read(&bytes[..bytes.len() - 1]));
    for place in (0..bytes.len()).step_by(1 + bytes.len() / 500) {
        let mut damaged = bytes.to_vec();
        damaged[place] ^= 4;
        assert!(!is_read(&damaged), "byte {place}");
    }
}

#[test]
fn copies_of_a_weighted_secret_give_the_plain_total_and_never_repeat_a_mask() {
    let (tree, rng) = (Tree::new([0; 32], 0, 3).unwrap(), &mut ChaCha8Rng::seed_from_u64(1));
    for (point, weight) in [(0, 1), (3, 2), (5, 1 << 40), (7, PRIME - 1)] {
        let (encryptor, keys) = weighted::stateless::enrol(&tree, point, weight, rng).unwrap();
        let (stored, values) = (encryptor.encode_secret(), [9, 9, 0, PRIME - 1]);
        let copy = || weighted::stateless::Encryptor::decode(stored.expose()).unwrap();
        let sent = values.map(|value| Ciphertext::decode(&copy().encrypt(value, rng).unwrap().encode()).unwrap());
        assert_ne!(sent[0].word, sent[1].word);
        for (input, count) in (0..8).flat_map(|input| [0, 1, 4].map(|count| (input, count))) {
            let share = |key| weighted::stateless::sum_share(&tree, key, input, &sent[..count]).unwrap();
            let plain = values[..count].iter().map(|&value| u128::from(value) * u128::from(weight)).sum::<u128>();
            let total = keys.iter().map(share).sum::<u64>() % PRIME;
            assert_eq!(u128::from(total), plain % u128::from(PRIME) * u128::from(input == point));
        }

        let share = |sent: &[Ciphertext]| weighted::stateless::sum_share(&tree, &keys[0], 0, sent);
        assert_eq!(share(&[sent[0], sent[1], sent[0]]), Err(Error::RepeatedCiphertext));
        assert_eq!(share(&[Ciphertext { word: PRIME, ..sent[0] }]), Err(Error::ForeignCiphertext));
        assert_eq!(encryptor.encrypt(PRIME, rng), Err(Error::OutsideField));
        refuses_damage(stored.expose(), |bytes| weighted::stateless::Encryptor::decode(bytes).is_ok());
        refuses_damage(&sent[0].encode(), |bytes| Ciphertext::decode(bytes).is_ok());
    }
}

#[test]
fn lattice_totals_of_several_streams_are_right_at_every_input() {
    let (parameters, rng) = (Parameters::secure(32, 8).unwrap(), &mut ChaCha8Rng::seed_from_u64(2));
    let points = [vec![], vec![(0, 5), (7, 2)], vec![(7, 3), (2, 4)]].map(Function::Points);
    let thresholds = [Function::Below(0, 1), Function::Below(3, 5), Function::Below(7, 2)];
    for (family, functions) in [(Family::points(3, 2), points), (Family::below(3), thresholds)] {
        let scheme = Scheme::new([1; 32], parameters, family.up_to(5)).unwrap();
        let streams = functions.map(|function| {
            let (encryptor, keys) = lattice::stateless::enrol(&scheme, &function, rng).unwrap();
            let (stored, value) = (encryptor.encode_secret(), rng.random_range(-9000..9000));
            let copy = |bytes: &[u8]| lattice::stateless::Encryptor::decode_with(scheme.prf(), bytes);
            let sent = [(); 3].map(|()| copy(stored.expose()).unwrap().encrypt(value, rng).unwrap());
            assert_eq!(sent.iter().map(|ciphertext| ciphertext.word).collect::<HashSet<_>>().len(), 3);
            refuses_damage(stored.expose(), |bytes| copy(bytes).is_ok());
            (function, keys, 3 * value, sent)
        });
        for input in 0..8 {
            let (mut totals, mut plain) = (Role::BOTH.map(|role| Total::new(&scheme, role, input).unwrap()), 0);
            for (function, keys, sum, sent) in &streams {
                let output = match function {
                    Function::Points(points) => points.iter().find(|point| point.0 == input).map_or(0, |point| point.1),
                    Function::Below(threshold, output) => output * u32::from(input < *threshold),
                    _ => unreachable!(),
                };
                plain += sum * i64::from(output);
                for (total, key) in totals.iter_mut().zip(keys) {
                    total.add(key, sent).unwrap();
                }
            }
            let [leader, helper] = totals.map(Total::finish);
            assert_eq!(parameters.decode(leader.wrapping_add(helper)), plain);
        }
    }
}

#[test]
fn a_lattice_total_is_exact_up_to_its_most_ciphertexts_and_a_refusal_leaves_it_whole() {
    let (parameters, rng) = (Parameters::secure(32, 3).unwrap(), &mut ChaCha8Rng::seed_from_u64(3));
    let (scheme, most) =
        (Scheme::new([3; 32], parameters, Family::points(1, 1)).unwrap(), parameters.max_total() as i64);
    for _ in 0..200 {
        let (encryptor, keys) = lattice::stateless::enrol(&scheme, &Function::Points(vec![(0, 1)]), rng).unwrap();
        let sent = [-most, 1, 1].map(|value| encryptor.encrypt(value, rng).unwrap());
        assert_eq!(encryptor.encrypt(most + 1, rng), Err(Error::ValueTooLarge(most as u64)));
        let [leader, helper] = Role::BOTH.map(|role| {
            let (mut total, key) = (Total::new(&scheme, role, 0).unwrap(), &keys[role.index()]);
            assert_eq!(total.add(&keys[1 - role.index()], &sent[..1]), Err(Error::ForeignKey));
            assert_eq!(total.add(key, &[sent[0]; 2]), Err(Error::RepeatedCiphertext));
            assert_eq!(total.add(key, &[Ciphertext { word: 1 << 32, ..sent[0] }]), Err(Error::ForeignCiphertext));
            total.add(key, &sent[..2]).unwrap();
            assert_eq!(total.add(key, &sent[2..]), Err(Error::TooManyRuns));
            total.finish()
        });
        assert_eq!(parameters.decode(leader.wrapping_add(helper)), 1 - most);
    }
}

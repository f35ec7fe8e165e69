//! Supplements, evidence, shares and residues, against the vectors of `scripts/validity_vectors.py`.

use std::convert::Infallible;
use std::fmt::Debug;
use std::str::FromStr;
use std::sync::Arc;

use rand_core::{TryCryptoRng, TryRng};
use serde_json::Value;
use veilsum_core::Role;
use veilsum_core::codec::DecodeWith;
use veilsum_core::tile::Backend;
use veilsum_sfss::{Key, Tree};
use veilsum_validity::wide::{Paths, Piece};
use veilsum_validity::{
    Bounds, Constraint, Declared, Measure, PlainCopy, Prover, Scheme, Shape, Share, Term, Verifier,
};

use crate::common::Upload;

/// Hands out a vector's seeds, one for each request.
struct Seeds<I>(I);

impl<I: Iterator<Item = Vec<u8>>> TryRng for Seeds<I> {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        unreachable!()
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        unreachable!()
    }

    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Infallible> {
        out.copy_from_slice(&self.0.next().unwrap());
        Ok(())
    }
}

impl<I: Iterator<Item = Vec<u8>>> TryCryptoRng for Seeds<I> {}

fn hex(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

/// Large numbers are written as text.
fn number<T: FromStr<Err: Debug>>(value: &Value) -> T {
    value.to_string().trim_matches('"').parse().unwrap()
}

fn list<T>(value: &Value, read: impl FnMut(&Value) -> T) -> Vec<T> {
    value.as_array().unwrap().iter().map(read).collect()
}

fn bounds(value: &Value) -> Bounds {
    Bounds::new(number(&value["low"])..=number(&value["high"]))
}

fn scheme(case: &Value, trees: &[Tree]) -> Scheme {
    let mut own = trees.iter();
    let shapes = list(&case["trees"], |tree| {
        let (tail_bits, last_tail) = (number(&tree["tail_bits"]), number(&tree["last_tail"]));
        let declared = Declared { heads: list(&tree["heads"], number), tail_bits, last_tail };
        Arc::new(Shape::new(own.next().unwrap(), declared, number(&case["full_lane_nodes"])))
    });
    let copy = |copy: &Value| PlainCopy {
        bounds: bounds(copy),
        value: number(&copy["value"]),
        trees: list(&copy["trees"], |pair| (number(&pair[0]), number(&pair[1]))),
    };
    let measures =
        list(&case["measures"], |own| Measure { width: number(&own["width"]), copies: list(&own["copies"], copy) });
    let term = |term: &Value| Term {
        tree: number(&term["tree"]),
        is_negative: number(&term["is_negative"]),
        shift: number(&term["shift"]),
        bits: number(&term["bits"]),
    };
    let constraints =
        list(&case["constraints"], |own| Constraint { bounds: bounds(own), terms: list(&own["terms"], term) });
    Scheme::new(hex(&case["context"]).try_into().unwrap(), shapes, measures, constraints)
}

fn upload(upload: &Value) -> Upload {
    let run = |run: &Value| {
        (number(&run["measure"]), number(&run["generation"]), number(&run["first"]), list(&run["ciphertexts"], number))
    };
    Upload { runs: list(&upload["runs"], run), values: list(&upload["values"], number) }
}

#[test]
fn every_message_matches_the_second_implementation() {
    let (vectors, mut residues): (Value, _) = (serde_json::from_str(include_str!("data/vectors-v1.json")).unwrap(), 0);
    for case in vectors["cases"].as_array().unwrap() {
        let (context, mut numbers) = (hex(&case["context"]).try_into().unwrap(), 0..);
        let trees = list(&case["trees"], |tree| {
            let plain = Tree::new(context, numbers.next().unwrap(), number(&tree["depth"])).unwrap();
            list(&tree["lanes"], number).into_iter().try_fold(plain, Tree::with_lane).unwrap()
        });
        let keys = [0, 1].map(|role| {
            let encoded = list(&case["trees"], |tree| hex(&tree["keys"][role]));
            trees.iter().zip(encoded).map(|(tree, key)| Key::decode_with(tree, &key).unwrap()).collect::<Vec<Key>>()
        });
        let (scheme, points) = (scheme(case, &trees), list(&case["trees"], |tree| number(&tree["point"])));
        let pairs: Vec<_> =
            keys[0].iter().zip(&keys[1]).map(|(leader, helper)| [leader.pack(), helper.pack()]).collect();
        let seeds = &mut Seeds(list(&case["seeds"], hex).into_iter());
        let (prover, supplements) = Prover::enrol(scheme.relation(), &pairs, &points, seeds).unwrap();
        assert_eq!(list(&case["supplements"], hex), supplements.each_ref().map(|own| own.expose().clone()));

        let [leader, helper] = [0, 1]
            .map(|role| Verifier::new(&scheme, Role::BOTH[role], &keys[role], supplements[role].expose()).unwrap());
        let share = Share(hex(&case["enrolment_share"]).try_into().unwrap());
        assert_eq!(leader.check_enrolment(&scheme).unwrap().share(), Ok(share));
        assert_eq!(helper.check_enrolment(&scheme).unwrap().judge(&share), Ok(()));
        for vector in case["uploads"].as_array().unwrap() {
            let (upload, evidence) = (upload(vector), hex(&vector["evidence"]));
            let share = Share(hex(&vector["share"]).try_into().unwrap());
            assert_eq!(prover.prove(scheme.relation(), &upload.runs(), &upload.values).unwrap(), evidence);
            assert_eq!(leader.check_upload(&scheme, &upload.runs(), &evidence).unwrap().share(), Ok(share));
            assert_eq!(helper.check_upload(&scheme, &upload.runs(), &evidence).unwrap().judge(&share), Ok(()));
        }

        for query in case["queries"].as_array().unwrap() {
            let walked = number(&query["trees"][0])..number(&query["trees"][1]);
            let visited = list(&query["visited"], |node| (number(&node[0]), number(&node[1])));
            let Some(paths) = Paths::new(&scheme.shapes()[walked.start], visited.into_iter()).unwrap() else {
                assert!(
                    list(&query["residues"], |residue| residue["words"] == serde_json::json!([]))
                        .iter()
                        .all(|&own| own)
                );
                continue;
            };
            let descent = paths.descent();
            assert_eq!(descent.key_digest(&scheme, &helper, walked)[..], hex(&query["key_digest"]));
            for residue in query["residues"].as_array().unwrap() {
                let [tree, own, run, copy] =
                    ["tree", "upload", "run", "copy"].map(|field| number::<usize>(&residue[field]));
                let (measure, generation, first, words) = upload(&case["uploads"][own]).runs.remove(run);
                let Measure { width, copies } = &scheme.measures()[usize::from(measure)];
                let (_, first_word) = copies[copy].trees.iter().find(|&&(own, _)| own == tree).unwrap();
                let piece = Piece {
                    value: copies[copy].value,
                    generation,
                    rounds: first..first + (words.len() / width) as i64,
                };
                let sum = |_, lane: usize| {
                    words.chunks(*width).fold(0u64, |sum, round| sum.wrapping_add(round[first_word + lane]))
                };
                let mut found = Vec::new();
                descent.residues(Backend::fastest(), &pairs[tree][0], &[piece], sum, |_, _, word| found.push(word));
                assert_eq!(found, list(&residue["words"], number::<u64>));
                residues += 1;
            }
        }
    }
    assert!(residues > 0);
}

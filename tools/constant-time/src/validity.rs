//! The checks of verified devices: the points, the values, the keys and the seeds of the pads are secret.

use std::sync::Arc;

use veilsum_core::Role;
use veilsum_core::codec::{DecodeWith, Encode};
use veilsum_core::taint::{mark_public, public};
use veilsum_core::tile::Backend;
use veilsum_sfss::{Channel, Key, Tree, enrol};
use veilsum_validity::wide::{Paths, Piece};
use veilsum_validity::{Bounds, Constraint, Declared, Measure, PlainCopy, Prover, Run, Scheme, Shape, Term, Verifier};

use crate::sfss::delivered;
use crate::{Outcome, rng, secret, secret_below, sent};

const DEPTH: u32 = 9;
const POINT: u128 = 0x15a;
const ROUNDS: usize = 11;

pub(crate) fn run() -> Outcome {
    Backend::available().into_iter().try_for_each(checks)
}

fn checks(backend: Backend) -> Outcome {
    // One full lane, and one wide.
    let (tree, rng) = (Tree::new([0; 32], 0, DEPTH)?.with_lane(5)?, &mut rng());
    let shape = Arc::new(Shape::new(&tree, Declared { heads: vec![0], tail_bits: DEPTH, last_tail: 400 }, 0));
    let copies = vec![PlainCopy { bounds: Bounds::new(-5..=1000), value: 0, trees: vec![(0, 0)] }];
    let terms = vec![Term { tree: 0, is_negative: true, shift: 1, bits: 4 }];
    let (measures, constraints) =
        (vec![Measure { width: 2, copies }], vec![Constraint { bounds: Bounds::new(-12..=0), terms }]);
    let scheme = &Scheme::new([0; 32], vec![Arc::clone(&shape)], measures, constraints).with_backend(backend);

    let point = secret_below(DEPTH, POINT);
    let (mut encryptor, keys) = enrol(&tree, point, rng)?;
    let (prover, supplements) = Prover::enrol(scheme.relation(), &[keys.each_ref().map(Key::pack)], &[point], rng)?;
    let mut verifiers = Vec::new();
    for ((role, key), supplement) in Role::BOTH.into_iter().zip(&keys).zip(supplements) {
        let key = Key::decode_with(&tree, delivered(key.encode_secret(), 0).expose())?;
        verifiers.push(Verifier::new(scheme, role, &[key], supplement.expose())?);
    }
    verifiers[1].check_enrolment(scheme)?.judge(&verifiers[0].check_enrolment(scheme)?.share()?)?;

    let values = secret([-5, 1000, 0, 511, 512, 506, 507, 1, 2, 3, 999]);
    let [upper, lower] =
        [5, DEPTH].map(|depth| encryptor.encrypt(Channel { depth, value: 0, generation: 0 }, 0, &values));
    let ciphertexts = sent(upper?.into_iter().zip(lower?).flat_map(<[u64; 2]>::from).collect());
    let runs = [Run { measure: 0, generation: 0, first: 0, ciphertexts: &ciphertexts }];
    let evidence = sent(prover.prove(scheme.relation(), &runs, &values)?);
    let share = verifiers[0].check_upload(scheme, &runs, &evidence)?.share()?;
    verifiers[1].check_upload(scheme, &runs, &evidence)?.judge(&share)?;

    let descent = Paths::new(&shape, [(DEPTH, POINT), (DEPTH, 7)].into_iter())?.ok_or("the leaves are wide")?.descent();
    let pieces = (0..ROUNDS as i64).map(|round| Piece { value: 0, generation: 0, rounds: round..round + 1 });
    let pieces: Vec<Piece> = pieces.collect();
    let [leaders, helpers] = [0, 1].map(|role| {
        let mut residues = [0; ROUNDS];
        let sum = |round: usize, lane: usize| ciphertexts[2 * round + lane];
        descent.residues(backend, &keys[role].pack(), &pieces, sum, |round, _, residue| residues[round] = residue);
        mark_public(&mut residues);
        (public(descent.key_digest(scheme, &verifiers[role], 0..1)), residues)
    });
    assert_eq!(leaders, helpers);
    Ok(())
}

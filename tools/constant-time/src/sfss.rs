//! Streaming FSS: the point, the weight, the values and the keys are secret.

use veilsum_core::codec::DecodeWith;
use veilsum_core::codec::Encode;
use veilsum_core::taint::{mark_public, public};
use veilsum_core::tile::Backend;
use veilsum_core::{Role, Secret};
use veilsum_sfss::lattice::{self, Parameters, Pool, Prf, VectorKey};
use veilsum_sfss::{Channel, Evaluator, Key, KeyStore, Node, NodeSet, Tree, enrol, stateless, weighted};

use crate::{Outcome, rng, secret, secret_below, sent};

const DEPTH: u32 = 8;
const POINT: u128 = 0x5a;

pub(crate) fn run() -> Outcome {
    let tree = Tree::new([0; 32], 0, DEPTH)?.with_lane(4)?;
    Backend::available().into_iter().try_for_each(|backend| lanes(&tree, backend))?;
    Backend::available().into_iter().try_for_each(|backend| lattice(&tree, backend))?;
    weighted(&Tree::new([0; 32], 0, DEPTH)?)?;
    stateless(&tree)
}

/// Of a key that starts at `offset`, only the role and the nonce are public.
pub(crate) fn delivered(mut key: Secret<Vec<u8>>, offset: usize) -> Secret<Vec<u8>> {
    mark_public(&mut key.expose_mut()[..offset + 19]);
    key
}

fn sum(words: &[u64]) -> u64 {
    words.iter().fold(0, |sum, &word| sum.wrapping_add(word))
}

fn lanes(tree: &Tree, backend: Backend) -> Outcome {
    let (mut stores, mut sums, rng) = (Role::BOTH.map(|role| KeyStore::new(tree.clone(), role)), vec![], &mut rng());
    // More than a tile.
    for _ in 0..40 {
        let (mut encryptor, keys) = enrol(tree, secret_below(DEPTH, POINT), rng)?;
        sums.push(sum(&sent(encryptor.encrypt(
            Channel { depth: DEPTH, value: 0, generation: 0 },
            0,
            &secret([20, -3, 25]),
        )?)));
        for (store, key) in stores.iter_mut().zip(keys) {
            store.insert(&Key::decode_with(tree, delivered(key.encode_secret(), 0).expose())?)?;
        }
    }
    let nodes = NodeSet::new(tree, DEPTH, (0x50..0x60).map(|node| (node, 0)))?;
    let shares = stores.map(|store| {
        let mut evaluator = Evaluator::new(backend, &store, &nodes, 1);
        for (stream, &sum) in sums.iter().enumerate() {
            evaluator.add_run(stream, 0, 0..3, sum, 0);
        }
        evaluator.finish()[0].sum
    });
    assert_eq!(public(sum(&shares)), 40 * 42);
    Ok(())
}

fn lattice(tree: &Tree, backend: Backend) -> Outcome {
    let (parameters, rng) = (Parameters::secure(32, 8)?, &mut rng());
    let (prf, nodes) = (Prf::new([0; 32], parameters), NodeSet::new(tree, DEPTH, [(POINT, 0)])?);
    let mut encryptor = lattice::Encryptor::new(&prf, rng)?;
    let ciphertexts = sum(&sent(encryptor.encrypt(0, 0, &secret([20, -3, 25]))?));
    let mut shares = vec![];
    for (key, role) in encryptor.share_at(tree, secret_below(DEPTH, POINT), rng)?.iter().zip(Role::BOTH) {
        let key = VectorKey::decode_with((tree, parameters.dimension()), delivered(key.encode_secret(), 6).expose())?;
        let mut pool = Pool::new(backend, &prf, role);
        let indicator = pool.add(&key, &nodes, &(0..3).into())?;
        let mask = pool.masks(0, std::slice::from_ref(&(0..3)))[0];
        shares.push(parameters.share(role, indicator.wrapping_mul(ciphertexts), mask));
    }
    assert_eq!(parameters.decode(public(sum(&shares))), 42);
    Ok(())
}

fn weighted(tree: &Tree) -> Outcome {
    let (mut encryptor, keys) = weighted::enrol(tree, secret_below(DEPTH, POINT), secret(3), &mut rng())?;
    let (ciphertexts, mut total) = (sent(encryptor.encrypt(0, &secret([9, 5]))?), 0);
    for key in keys {
        let key = weighted::Key::decode_with(tree, delivered(key.encode_secret(), 6).expose())?;
        total += public(key.sum_share(tree, POINT, 0, &ciphertexts)?);
    }
    assert_eq!(total % weighted::PRIME, 42);
    Ok(())
}

fn stateless(tree: &Tree) -> Outcome {
    let rng = &mut rng();
    let (encryptor, keys) = stateless::enrol(tree, secret_below(DEPTH, POINT), rng)?;
    let (ciphertext, mut shares) = (public(encryptor.encrypt(secret(42), rng)?), vec![]);
    for key in keys {
        let key = Key::decode_with(tree, delivered(key.encode_secret(), 0).expose())?;
        shares.push(ciphertext.share(&Node::reach(tree, &key, DEPTH, POINT)?));
    }
    assert_eq!(public(sum(&shares)), 42);
    Ok(())
}

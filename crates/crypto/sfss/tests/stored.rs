//! States and keys that the first release wrote: its ciphertext for round 0 and a new one for round 1 add up under its keys.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_core::codec::DecodeWith;
use veilsum_sfss::lattice::{self, Family, Parameters, Scheme};
use veilsum_sfss::{Error, Key, Node, Tree, stateless, weighted};

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/data/v1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn word(name: &str) -> u64 {
    u64::from_le_bytes(stored(name).try_into().unwrap())
}

fn tree() -> Tree {
    Tree::new([7; 32], 0, 4).unwrap()
}

#[test]
fn a_weighted_stream_goes_on() {
    let mut encryptor = weighted::Encryptor::decode(&stored("weighted.state")).unwrap();
    assert_eq!(encryptor.encrypt(0, &[1]), Err(Error::Spent(0)));
    let words = [word("weighted.word"), encryptor.encrypt(1, &[4]).unwrap()[0]];
    let [leader, helper] = Role::BOTH.map(|role| {
        let key = weighted::Key::decode_with(&tree(), &stored(&format!("weighted.{role}"))).unwrap();
        key.sum_share(&tree(), 9, 0, &words).unwrap()
    });
    assert_eq!((leader + helper) % weighted::PRIME, 3 * (10 + 4));
}

#[test]
fn a_stateless_stream_goes_on() {
    let encryptor = stateless::Encryptor::decode(&stored("stateless.state")).unwrap();
    let ciphertext = encryptor.encrypt(42, &mut ChaCha8Rng::seed_from_u64(1)).unwrap();
    let [leader, helper] = Role::BOTH.map(|role| {
        let key = Key::decode_with(&tree(), &stored(&format!("stateless.{role}"))).unwrap();
        ciphertext.share(&Node::reach(&tree(), &key, 4, 9).unwrap())
    });
    assert_eq!(leader.wrapping_add(helper), 42);
}

#[test]
fn a_lattice_stream_goes_on() {
    let parameters = Parameters::secure(32, 8).unwrap();
    let scheme = Scheme::new([7; 32], parameters, Family::points(2, 1)).unwrap();
    let mut encryptor = lattice::Encryptor::decode_with(scheme.prf(), &stored("lattice.state")).unwrap();
    assert_eq!(encryptor.encrypt(0, 0, &[1]), Err(Error::Spent(0)));
    let words = [word("lattice.word"), encryptor.encrypt(0, 1, &[32]).unwrap()[0]];
    let [leader, helper] = Role::BOTH.map(|role| {
        let mut total = scheme.total(role, 1, 0).unwrap();
        total
            .add(
                &lattice::FunctionKey::decode_with(&scheme, &stored(&format!("lattice.{role}"))).unwrap(),
                &[(0, &words[..])],
            )
            .unwrap();
        total.finish().unwrap()
    });
    assert_eq!(parameters.decode(leader.wrapping_add(helper)), 10 + 32);
}

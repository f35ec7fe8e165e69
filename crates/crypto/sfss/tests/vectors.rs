//! Keys and ciphertexts, against the vectors of `scripts/sfss_vectors.py`.

use std::convert::Infallible;

use rand_core::{TryCryptoRng, TryRng};
use serde_json::Value;
use veilsum_core::codec::DecodeWith;
use veilsum_core::codec::Encode;
use veilsum_sfss::{Channel, Key, Tree, enrol};

/// Hands out a vector's recorded randomness.
struct Replay(Vec<u8>);

impl TryRng for Replay {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Infallible> {
        out.copy_from_slice(self.0.drain(..out.len()).as_slice());
        Ok(())
    }
}

impl TryCryptoRng for Replay {}

fn vectors(kind: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(include_str!("data/vectors-v1.json")).unwrap();
    all[kind].as_array().unwrap().clone()
}

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

fn number(value: &Value) -> u32 {
    value.as_u64().unwrap().try_into().unwrap()
}

fn lanes(vector: &Value) -> impl Iterator<Item = u32> {
    vector["lanes"].as_array().unwrap().iter().map(number)
}

fn tree(vector: &Value) -> Tree {
    let digest = bytes(&vector["task_digest"]).try_into().unwrap();
    let tree = Tree::new(digest, number(&vector["tree_index"]), number(&vector["depth"])).unwrap();
    lanes(vector).try_fold(tree, Tree::with_lane).unwrap()
}

#[test]
fn keys_and_ciphertexts_match() {
    for vector in vectors("valid") {
        let tree = tree(&vector);
        let point = u128::from_str_radix(vector["point"].as_str().unwrap(), 16).unwrap();
        let (mut encryptor, keys) = enrol(&tree, point, &mut Replay(bytes(&vector["randomness"]))).unwrap();
        for (party, key) in keys.iter().enumerate() {
            let expected = bytes(&vector["keys"][party]);
            assert_eq!(key.encode_secret().expose(), &expected);
            assert_eq!(tree.key_len(), expected.len());
            assert_eq!(Key::decode_with(&tree, &expected).unwrap().encode_secret().expose(), &expected);
        }

        let values: Vec<i64> = serde_json::from_value(vector["values"].clone()).unwrap();
        for (lane, depth) in lanes(&vector).enumerate() {
            let channel = Channel { depth, value: number(&vector["value_index"]), generation: 0 };
            let words = encryptor.encrypt(channel, vector["first_round"].as_i64().unwrap(), &values).unwrap();
            let sent: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            assert_eq!(sent, bytes(&vector["ciphertexts_by_lane"][lane]));
        }
    }
}

#[test]
fn damaged_keys_are_refused_by_name() {
    let tree = tree(&vectors("valid")[0]);
    for vector in vectors("damaged") {
        let error = Key::decode_with(&tree, &bytes(&vector["bytes"])).unwrap_err().to_string();
        assert!(error.contains(vector["error"].as_str().unwrap()), "{error}");
    }
}

#[test]
fn a_key_for_a_32_bit_point_fits_in_620_bytes_even_with_eight_lanes() {
    let tree = Tree::new([0; 32], 0, 32).unwrap();
    assert_eq!(tree.key_len(), 559);
    assert_eq!((4..32).step_by(4).try_fold(tree, Tree::with_lane).unwrap().key_len(), 615);
}

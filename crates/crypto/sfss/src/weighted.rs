//! The streaming point function with a secret weight, over a prime field (the paper's appendix A.1).
//!
//! At the stream's point the servers hold shares of its weight β in place of 1. The device divides its
//! masks by β, so that they cancel once the ciphertext is multiplied by it. That takes a field: here,
//! the integers modulo [`PRIME`].
//!
//! ```
//! use veilsum_sfss::weighted::{self, PRIME};
//! use veilsum_sfss::Tree;
//!
//! let tree = Tree::new([0; 32], 0, 4)?;
//! let (mut encryptor, [leader, helper]) = weighted::enrol(&tree, 11, 3, &mut getrandom::SysRng)?;
//! let ciphertexts = encryptor.encrypt(100, &[20, 5])?;
//!
//! for (asked, expected) in [(11, 3 * 25), (12, 0)] {
//!     let shares = leader.sum_share(&tree, asked, 100, &ciphertexts)? + helper.sum_share(&tree, asked, 100, &ciphertexts)?;
//!     assert_eq!(shares % PRIME, expected);
//! }
//! # Ok::<(), veilsum_sfss::Error>(())
//! ```

pub mod stateless;

use alloc::vec::Vec;

use rand_core::TryCryptoRng;
use subtle::{ConditionallySelectable, ConstantTimeLess};
use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer, require};
use veilsum_core::formatted;
use veilsum_core::message;
use veilsum_core::taint::public;
use veilsum_core::{AesHash, Role, Secret, tweak};

use crate::encryptor::rounds;
use crate::generate::generate;
use crate::{Error, Node, Round, RoundSet, Tree};

/// 2^61 − 1.
pub const PRIME: u64 = (1 << 61) - 1;

/// Without a division, whose time could depend on the operand. 2^61 is 1 in the field.
fn reduce(wide: u128) -> u64 {
    let fold = |wide: u128| (wide & u128::from(PRIME)) + (wide >> 61);
    let small = fold(fold(wide)) as u64;
    u64::conditional_select(&small.wrapping_sub(PRIME), &small, small.ct_lt(&PRIME))
}

fn multiply(one: u64, other: u64) -> u64 {
    reduce(u128::from(one) * u128::from(other))
}

fn subtract(one: u64, other: u64) -> u64 {
    reduce((one + PRIME - other).into())
}

/// Inverts `element`, by Fermat's little theorem.
fn inverse(element: u64) -> u64 {
    let step =
        |power: u64, bit: u32| multiply(multiply(power, power), if (PRIME - 2) >> bit & 1 == 1 { element } else { 1 });
    (0..61).rev().fold(1, step)
}

fn mask(hash: &AesHash, mask_key: u128, round: Round) -> u64 {
    reduce(hash.hash(mask_key, tweak::mask(0, 0, round)))
}

fn pad(hash: &AesHash, mask_key: u128) -> u64 {
    reduce(hash.hash(mask_key, tweak::payload(0)))
}

/// One server's key for one stream.
#[derive(Debug)]
pub struct Key {
    tree: crate::Key,
    /// What a set control bit adds to a leaf's share of the weight.
    output: u64,
}

/// A stream's secret state on the device. Like [`crate::Encryptor`], it spends each round once.
#[derive(Debug)]
pub struct Encryptor {
    aes_key: u128,
    mask_keys: Secret<[u128; 2]>,
    inverse_weight: Secret<u64>,
    spent: RoundSet,
}

/// Enrols a stream at `point` with a `weight` from 1 to [`PRIME`] − 1.
pub fn enrol<R: TryCryptoRng + ?Sized>(
    tree: &Tree,
    point: u128,
    weight: u64,
    rng: &mut R,
) -> Result<(Encryptor, [Key; 2]), Error> {
    if public(weight.wrapping_sub(1) >= PRIME - 1) {
        return Err(Error::OutsideField);
    }
    let (generated, leaves) = (generate(tree, point, 0, rng)?, tree.lanes().len() - 1);
    let (aes_key, mask_keys) = (generated.keys[0].public.aes_key, Secret::new(generated.mask_keys.expose()[leaves]));
    let [leader, helper] = mask_keys.expose().map(|key| pad(&AesHash::new(aes_key), key));
    let shortfall = subtract(weight, subtract(leader, helper));
    let output = u64::conditional_select(&shortfall, &subtract(0, shortfall), generated.helper_corrects(leaves));
    let encryptor =
        Encryptor { aes_key, mask_keys, inverse_weight: Secret::new(inverse(weight)), spent: RoundSet::default() };
    Ok((encryptor, generated.keys.map(|tree| Key { tree, output })))
}

impl Encryptor {
    /// Encrypts `values`, each below [`PRIME`], for the consecutive rounds from `first` on.
    pub fn encrypt(&mut self, first: Round, values: &[u64]) -> Result<Vec<u64>, Error> {
        if public(values.iter().fold(false, |any, &value| any | (value >= PRIME))) {
            return Err(Error::OutsideField);
        }
        let (rounds, hash) = (rounds(first, values.len())?, AesHash::new(self.aes_key));
        self.spent.insert(rounds.clone()).map_err(Error::Spent)?;
        let [leader, helper] = self.mask_keys.expose();
        let difference = |round: Round| subtract(mask(&hash, *leader, round), mask(&hash, *helper, round));
        let pad =
            |round: Round| multiply(subtract(difference(round), difference(round + 1)), *self.inverse_weight.expose());
        Ok(rounds.zip(values).map(|(round, &value)| subtract(value, pad(round))).collect())
    }
}

impl Key {
    /// A share of the weight times the total of the ciphertexts of the rounds from `first` on, if the
    /// stream's point is `input`, and of zero otherwise.
    pub fn sum_share(&self, tree: &Tree, input: u128, first: Round, ciphertexts: &[u64]) -> Result<u64, Error> {
        let (node, rounds) = (Node::reach(tree, &self.tree, tree.depth(), input)?, rounds(first, ciphertexts.len())?);
        let [start, end] = [rounds.start, rounds.end].map(|round| mask(&node.hash, node.mask_key(), round));
        Ok(self.unmasked(&node, ciphertexts.iter().copied(), subtract(start, end)))
    }

    /// (−1)^b (the share of the weight · the sum of `words` + `mask`).
    fn unmasked(&self, node: &Node, words: impl Iterator<Item = u64>, mask: u64) -> u64 {
        let weight = pad(&node.hash, node.mask_key()) + u64::conditional_select(&0, &self.output, node.control_bit());
        let share = reduce((multiply(weight, reduce(words.map(u128::from).sum())) + mask).into());
        if node.role == Role::Leader { share } else { subtract(0, share) }
    }
}

message!(Encryptor = WeightedState.secret() { aes_key, mask_keys, inverse_weight, spent } if |state| check_element(*state.inverse_weight.expose()));

formatted!(Key = WeightedKey.secret());

impl Encode for Key {
    fn write_fields(&self, writer: &mut Writer) {
        writer.nested(&self.tree);
        writer.put(&self.output);
    }
}

impl DecodeWith<&Tree> for Key {
    type Error = DecodeError;

    fn read_fields(tree: &Tree, reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        let key = Key { tree: crate::Key::decode_with(tree, reader.bytes()?)?, output: reader.get()? };
        check_element(key.output).map(|()| key)
    }
}

fn check_element(element: u64) -> Result<(), DecodeError> {
    require(public(element < PRIME), "element of the field")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_agrees_with_division() {
        let prime = u128::from(PRIME);
        for wide in [0, 1, prime - 1, prime, prime + 1, 2 * prime, prime * prime, 1 << 122, u128::MAX] {
            assert_eq!(u128::from(reduce(wide)), wide % prime);
        }
        for element in [1, 2, 12_345, PRIME - 1] {
            assert_eq!(multiply(element, inverse(element)), 1);
        }
    }
}

//! The key-homomorphic function of Boneh, Lewi, Montgomery and Raghunathan (2013), from learning with rounding.

use alloc::vec;
use alloc::vec::Vec;

use sha2::{Digest, Sha256};
use veilsum_core::AesHash;

use super::Parameters;
use crate::Round;

/// The public part of the function. All streams whose keys are to be added up must share it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prf {
    context: [u8; 32],
    parameters: Parameters,
}

impl Prf {
    /// The function for a task's digest, or another `context`.
    pub fn new(context: [u8; 32], parameters: Parameters) -> Prf {
        Prf { context, parameters }
    }

    /// The PRF's sizes.
    pub fn parameters(&self) -> Parameters {
        self.parameters
    }

    /// F(`key`, j) for the start of `round`, for a stream's `value`-th value. It is below p.
    pub fn evaluate(&self, key: &[u128], value: u32, round: Round) -> u64 {
        self.parameters.round(inner_product(&self.public_vector(value, round), key))
    }

    /// H(j): AES in counter mode, under a key that is a hash of j.
    pub(super) fn public_vector(&self, value: u32, round: Round) -> Vec<u128> {
        let hash = Sha256::new().chain_update(b"veilsum/sfss/v1/lwr").chain_update(self.context);
        let digest = hash.chain_update(value.to_le_bytes()).chain_update(round.to_le_bytes()).finalize();
        let mut vector = vec![0; self.parameters.dimension()];
        AesHash::new(u128::from_le_bytes(core::array::from_fn(|byte| digest[byte])))
            .hash_each(&mut vector, |index| index as u128);
        vector
    }

    /// H(`counter`), for a stateless stream. Half of the hash is the AES key and half masks its blocks, so that two
    /// counters give one vector only if all 256 bits collide.
    pub(super) fn counter_vector(&self, counter: &[u8; 32]) -> Vec<u128> {
        let digest = veilsum_core::prf::hash("veilsum/sfss/v1/stateless-lwr", &[&self.context, counter]);
        let [key, offset] = [0, 16].map(|start| u128::from_le_bytes(core::array::from_fn(|byte| digest[start + byte])));
        let mut vector = vec![offset; self.parameters.dimension()];
        AesHash::new(key).hash_each(&mut vector, |index| index as u128);
        vector
    }
}

pub(super) fn inner_product(one: &[u128], other: &[u128]) -> u128 {
    one.iter().zip(other).fold(0, |sum, (one, other)| sum.wrapping_add(one.wrapping_mul(*other)))
}

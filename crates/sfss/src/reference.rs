//! Evaluation of one key at one node, written to be read rather than to be fast.
//!
//! Tests hold [`Evaluator`](crate::Evaluator) to these results, bit for bit. Unlike it, this code
//! makes no effort to run in constant time.

use core::ops::Range;

use veilsum_core::tweak::{self, INDICATOR, MASK_KEY, SEED_BITS};
use veilsum_core::{AesHash, Role, Secret};

use crate::tree::{check_node, turn};
use crate::{Error, Key, Round, Tree};

/// One server's view of one node of one stream's tree.
#[derive(Debug)]
pub struct Node {
    role: Role,
    hash: AesHash,
    mask_key: Secret<u128>,
    indicator: Secret<u64>,
}

impl Node {
    /// Walks from the root to `node`, in the lane at `depth`.
    pub fn reach(tree: &Tree, key: &Key, depth: u32, node: u128) -> Result<Node, Error> {
        let lane = tree.lane(depth)?;
        check_node(node, depth)?;
        if !key.belongs_to(tree) {
            return Err(Error::ForeignKey);
        }
        let hash = AesHash::new(key.public.aes_key);
        let (mut seed, mut control) = (key.root.expose() & SEED_BITS, key.root.expose() & 1);
        for level in 0..depth {
            let side = turn(node, depth, level);
            let correction = key.public.corrections[level as usize] ^ (side & key.public.flips >> level);
            let child = hash.hash(seed, side) ^ (control * correction);
            (seed, control) = (child & SEED_BITS, child & 1);
        }
        let mask_key = hash.hash(seed, MASK_KEY);
        let pad = hash.hash(mask_key, INDICATOR) as u64;
        let indicator = pad.wrapping_add(control as u64 * key.public.outputs[lane]);
        Ok(Node { role: key.role, hash, mask_key: Secret::new(mask_key), indicator: Secret::new(indicator) })
    }

    /// A share of `count` if the stream's point is under this node, and of zero otherwise.
    pub fn count_share(&self, count: u64) -> u64 {
        self.signed(self.indicator.expose().wrapping_mul(count))
    }

    /// A share of the total of the stream's `value`-th value over `rounds` if its point is under
    /// this node, and of zero otherwise. `ciphertext_sum` must hold every one of these rounds.
    pub fn sum_share(&self, value: u32, rounds: Range<Round>, ciphertext_sum: u64) -> u64 {
        let mask = |round: Round| self.hash.hash(*self.mask_key.expose(), tweak::mask(value, round)) as u64;
        let masked = self.indicator.expose().wrapping_mul(ciphertext_sum);
        self.signed(masked.wrapping_add(mask(rounds.start)).wrapping_sub(mask(rounds.end)))
    }

    fn signed(&self, word: u64) -> u64 {
        match self.role {
            Role::Leader => word,
            Role::Helper => word.wrapping_neg(),
        }
    }
}

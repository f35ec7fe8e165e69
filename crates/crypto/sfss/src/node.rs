//! One server's view of one node of one stream's tree.
//!
//! This follows the formulas line by line. Tests hold [`Evaluator`](crate::Evaluator), which is made
//! for many streams at once, to its results bit for bit.

use alloc::vec::Vec;
use core::ops::Range;

use subtle::{Choice, ConditionallySelectable};
use veilsum_core::tweak::{self, INDICATOR, MASK_KEY, SEED_BITS};
use veilsum_core::{AesHash, Role, Secret};

use crate::tree::{check_node, turn};
use crate::{Error, Key, Round, Tree};

/// One server's view of one node of one stream's tree.
///
/// # Conditional transciphering
///
/// Stored ciphertexts become additive shares of their single values, for any further computation,
/// if the stream's point is under the node. Otherwise they become shares of zero, and neither server
/// can tell which.
///
/// ```
/// use veilsum_sfss::{Channel, Node, Tree, enrol};
///
/// let tree = Tree::new([0; 32], 0, 8)?;
/// let (mut encryptor, keys) = enrol(&tree, 77, &mut getrandom::SysRng)?;
/// let ciphertexts = encryptor.encrypt(Channel { depth: 8, value: 0, generation: 0 }, 10, &[61, 64, -2])?;
///
/// for (asked, expected) in [(77, [61, 64, -2]), (78, [0, 0, 0])] {
///     let leader = Node::reach(&tree, &keys[0], 8, asked)?.transcipher(0, 10, &ciphertexts)?;
///     let helper = Node::reach(&tree, &keys[1], 8, asked)?.transcipher(0, 10, &ciphertexts)?;
///     assert_eq!([0, 1, 2].map(|n| leader.expose()[n].wrapping_add(helper.expose()[n]) as i64), expected);
/// }
/// # Ok::<(), veilsum_sfss::Error>(())
/// ```
#[derive(Debug)]
pub struct Node {
    pub(crate) role: Role,
    pub(crate) hash: AesHash,
    mask_key: Secret<u128>,
    indicator: Secret<u64>,
    control: Secret<u8>,
}

/// A child of `parent`. A node is its seed, with the control bit as its low bit.
pub(crate) fn child(hash: &AesHash, key: &Key, parent: u128, level: u32, side: u128) -> u128 {
    let correction = key.public.corrections[level as usize] ^ (side & key.public.flips >> level);
    hash.hash(parent & SEED_BITS, side) ^ u128::conditional_select(&0, &correction, control_bit(parent))
}

pub(crate) fn control_bit(node: u128) -> Choice {
    Choice::from((node & 1) as u8)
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
        let step = |parent: u128, level: u32| child(&hash, key, parent, level, turn(node, depth, level));
        let reached = (0..depth).fold(*key.root.expose(), step);
        let mask_key = hash.hash(reached & SEED_BITS, MASK_KEY);
        let output = u64::conditional_select(&0, &key.public.outputs[lane], control_bit(reached));
        let indicator = (hash.hash(mask_key, INDICATOR) as u64).wrapping_add(output);
        Ok(Node {
            role: key.role,
            hash,
            mask_key: Secret::new(mask_key),
            indicator: Secret::new(indicator),
            control: Secret::new(reached as u8 & 1),
        })
    }

    /// A share of `count` if the stream's point is under this node, and of zero otherwise.
    pub fn count_share(&self, count: u64) -> u64 {
        self.unmasked(count, 0)
    }

    /// A share of the total of the stream's `value`-th value over `rounds` if its point is under
    /// this node, and of zero otherwise. `ciphertext_sum` must hold every one of these rounds.
    pub fn sum_share(&self, value: u32, rounds: Range<Round>, ciphertext_sum: u64) -> u64 {
        let mask = |round: Round| self.hash.hash(self.mask_key(), tweak::mask(value, 0, round)) as u64;
        self.unmasked(ciphertext_sum, mask(rounds.start).wrapping_sub(mask(rounds.end)))
    }

    /// The same for each single one of the ciphertexts of the rounds from `first` on.
    pub fn transcipher(&self, value: u32, first: Round, ciphertexts: &[u64]) -> Result<Secret<Vec<u64>>, Error> {
        let rounds = crate::encryptor::rounds(first, ciphertexts.len())?;
        Ok(Secret::new(
            rounds.zip(ciphertexts).map(|(round, &word)| self.sum_share(value, round..round + 1, word)).collect(),
        ))
    }

    pub(crate) fn mask_key(&self) -> u128 {
        *self.mask_key.expose()
    }

    pub(crate) fn control_bit(&self) -> Choice {
        Choice::from(*self.control.expose())
    }

    /// (−1)^b (e_b · `word` + `mask`).
    pub(crate) fn unmasked(&self, word: u64, mask: u64) -> u64 {
        let share = self.indicator.expose().wrapping_mul(word).wrapping_add(mask);
        if self.role == Role::Leader { share } else { share.wrapping_neg() }
    }
}

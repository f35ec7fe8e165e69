//! The public parameters that a device and both servers agree on.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use sha2::{Digest, Sha256};
use veilsum_core::codec::require;
use veilsum_core::fields;

use crate::Error;

const AES_KEY_TAG: &[u8] = b"veilsum/sfss/v1/tree-key";

/// The shape of a tree, and the task that its keys are bound to.
///
/// A *lane* is a depth at which the tree can be evaluated. A mask cancels at one depth only, so
/// each lane takes its own ciphertexts. The leaves are always a lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    task_digest: [u8; 32],
    index: u32,
    depth: u32,
    /// Rising, and ending with `depth`.
    lanes: Vec<u32>,
}

fields!(Tree { task_digest, index, depth, lanes } if |Tree { depth, lanes, .. }| {
    require(*depth <= Tree::MAX_DEPTH && lanes.last() == Some(depth) && lanes.is_sorted_by(|one, next| one < next), "lanes")
});

impl Tree {
    /// The most bits that a point can have.
    pub const MAX_DEPTH: u32 = 128;

    /// The `index`-th tree of a task, for points of `depth` bits, with one lane at the leaves.
    ///
    /// Keys are bound to the digest and the index, so these must determine the depth and the lanes.
    pub fn new(task_digest: [u8; 32], index: u32, depth: u32) -> Result<Tree, Error> {
        if depth > Tree::MAX_DEPTH {
            return Err(Error::TooDeep(depth));
        }
        Ok(Tree { task_digest, index, depth, lanes: [depth].into() })
    }

    /// The same with a lane at every level, so that a threshold takes at most one node for each bit.
    pub fn for_comparison(task_digest: [u8; 32], index: u32, depth: u32) -> Result<Tree, Error> {
        (1..depth).try_fold(Tree::new(task_digest, index, depth)?, Tree::with_lane)
    }

    /// Adds a lane at the inner nodes of `depth`.
    pub fn with_lane(mut self, depth: u32) -> Result<Tree, Error> {
        if depth > self.depth {
            return Err(Error::TooDeep(depth));
        }
        if let Err(position) = self.lanes.binary_search(&depth) {
            self.lanes.insert(position, depth);
        }
        Ok(self)
    }

    /// The bits in a point.
    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// The bytes in an encoded [`Key`](crate::Key), whatever its point and role.
    pub fn key_len(&self) -> usize {
        let depth = self.depth as usize;
        2 + 1 + 16 + 16 + 16 * depth + depth.div_ceil(8) + 8 * self.lanes.len()
    }

    /// The depths of its lanes, rising. The last is that of the leaves.
    pub fn lanes(&self) -> &[u32] {
        &self.lanes
    }

    /// The fewest nodes of its lanes under which lie exactly `points`, in order, each as a depth and a node.
    ///
    /// With a lane every four levels, a range takes at most 30 nodes in each lane. So a stream can hide a
    /// threshold as its point, and count for the requests below it:
    ///
    /// ```
    /// use veilsum_sfss::{Channel, Node, Tree, enrol};
    ///
    /// let tree = Tree::new([0; 32], 0, 8)?.with_lane(4)?;
    /// let (mut encryptor, keys) = enrol(&tree, 200, &mut getrandom::SysRng)?;
    /// let [coarse, fine] = [4, 8].map(|depth| encryptor.encrypt(Channel { depth, value: 0, generation: 0 }, 0, &[42]).unwrap()[0]);
    ///
    /// for (request, expected) in [(3, 42), (199, 42), (200, 0)] {
    ///     let mut sum = 0u64;
    ///     for (depth, node) in tree.cover(request + 1..=255) {
    ///         for key in &keys {
    ///             let ciphertext = if depth == 4 { coarse } else { fine };
    ///             sum = sum.wrapping_add(Node::reach(&tree, key, depth, node)?.sum_share(0, 0..1, ciphertext));
    ///         }
    ///     }
    ///     assert_eq!(sum, expected);
    /// }
    /// # Ok::<(), veilsum_sfss::Error>(())
    /// ```
    pub fn cover(&self, points: RangeInclusive<u128>) -> impl Iterator<Item = (u32, u128)> {
        let (mut next, last) = (Some(*points.start()), *points.end().min(&low_bits(self.depth)));
        core::iter::from_fn(move || {
            let first = next.filter(|&first| first <= last)?;
            let fits = |below: u128| first & below == 0 && first | below <= last;
            let depth = *self.lanes.iter().find(|&&lane| fits(low_bits(self.depth - lane)))?;
            next = (first | low_bits(self.depth - depth)).checked_add(1);
            Some((depth, first.checked_shr(self.depth - depth).unwrap_or(0)))
        })
    }

    /// The cover of the points above `input`.
    pub(crate) fn above(&self, input: u128) -> Result<impl Iterator<Item = (u32, u128)>, Error> {
        check_node(input, self.depth)?;
        Ok(input.checked_add(1).into_iter().flat_map(|first| self.cover(first..=u128::MAX)))
    }

    /// The position of the lane at `depth` among the lanes.
    pub(crate) fn lane(&self, depth: u32) -> Result<usize, Error> {
        self.lanes.binary_search(&depth).map_err(|_| Error::NoLane(depth))
    }

    /// One enrolment's public AES key. Under a key shared by the fleet, one guess at a seed would
    /// be tested against every stream at once.
    pub(crate) fn aes_key(&self, nonce: &[u8; 16]) -> u128 {
        let digest = Sha256::new()
            .chain_update(AES_KEY_TAG)
            .chain_update(self.task_digest)
            .chain_update(nonce)
            .chain_update(self.index.to_le_bytes())
            .finalize();
        u128::from_le_bytes(core::array::from_fn(|byte| digest[byte]))
    }
}

fn low_bits(bits: u32) -> u128 {
    u128::MAX.checked_shr(u128::BITS - bits).unwrap_or(0)
}

/// Checks that `node` has at most `depth` bits.
pub(crate) fn check_node(node: u128, depth: u32) -> Result<(), Error> {
    match node.checked_shr(depth) {
        None | Some(0) => Ok(()),
        Some(_) => Err(Error::OutsideTree(depth)),
    }
}

/// The turn, 0 or 1, that the path to `node` at `depth` takes below `level`.
#[inline]
pub(crate) fn turn(node: u128, depth: u32, level: u32) -> u128 {
    node >> (depth - 1 - level) & 1
}

//! The plain point and comparison functions, which spend a pair of keys on one value. They are what
//! the streaming ones are measured against.
//!
//! ```
//! use veilsum_sfss::plain::{below_share, point_share, share_below, share_point};
//! use veilsum_sfss::Tree;
//!
//! // 9 at the point 700, and zero elsewhere.
//! let tree = Tree::new([0; 32], 0, 10)?;
//! let [leader, helper] = share_point(&tree, 700, 9, &mut getrandom::SysRng)?;
//! for (input, output) in [(699, 0), (700, 9), (701, 0)] {
//!     assert_eq!(point_share(&tree, &leader, input)?.wrapping_add(point_share(&tree, &helper, input)?), output);
//! }
//!
//! // 9 below 700, and zero from there on.
//! let tree = Tree::for_comparison([0; 32], 1, 10)?;
//! let [leader, helper] = share_below(&tree, 700, 9, &mut getrandom::SysRng)?;
//! for (input, output) in [(0, 9), (699, 9), (700, 0), (1023, 0)] {
//!     assert_eq!(below_share(&tree, &leader, input)?.wrapping_add(below_share(&tree, &helper, input)?), output);
//! }
//! # Ok::<(), veilsum_sfss::Error>(())
//! ```

use rand_core::TryCryptoRng;

use crate::generate::generate;
use crate::{Error, Key, Node, Tree};

/// Keys for the function that is `value` at `point`, and zero elsewhere.
///
/// For many keys at once, give [`Evaluator::add_count`](crate::Evaluator::add_count) a count of 1 for each.
pub fn share_point<R: TryCryptoRng + ?Sized>(
    tree: &Tree,
    point: u128,
    value: i64,
    rng: &mut R,
) -> Result<[Key; 2], Error> {
    generate(tree, point, value as u64, rng).map(|generated| generated.keys)
}

/// One server's share of that function at `input`.
pub fn point_share(tree: &Tree, key: &Key, input: u128) -> Result<u64, Error> {
    Ok(Node::reach(tree, key, tree.depth(), input)?.count_share(1))
}

/// Keys for the function that is `value` below `threshold`, and zero from there on. They are those
/// of the point `threshold`, in a tree with lanes: an input is below it if it lies above the input.
pub fn share_below<R: TryCryptoRng + ?Sized>(
    tree: &Tree,
    threshold: u128,
    value: i64,
    rng: &mut R,
) -> Result<[Key; 2], Error> {
    share_point(tree, threshold, value, rng)
}

/// One server's share of that function at `input`.
pub fn below_share(tree: &Tree, key: &Key, input: u128) -> Result<u64, Error> {
    tree.above(input)?
        .try_fold(0u64, |sum, (depth, node)| Ok(sum.wrapping_add(Node::reach(tree, key, depth, node)?.count_share(1))))
}

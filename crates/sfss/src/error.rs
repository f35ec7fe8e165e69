//! What can go wrong.

use crate::Round;

/// Why an operation was refused. All but [`Error::Randomness`] are the caller's fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A tree was asked to be deeper than [`Tree::MAX_DEPTH`](crate::Tree::MAX_DEPTH).
    #[error("a tree of {0} levels is too deep; use at most 128")]
    TooDeep(u32),
    /// The tree has no lane at this depth.
    #[error("the tree has no lane at depth {0}; use a depth that it was made with")]
    NoLane(u32),
    /// A point or node needs more bits than its depth has.
    #[error("the point does not fit in {0} bits; use a deeper tree")]
    OutsideTree(u32),
    /// A node was listed twice, which would count its streams twice.
    #[error("a node is listed twice; list each node once")]
    RepeatedNode,
    /// The round was used before.
    #[error("round {0} is already spent; send the first ciphertext again, or put a correction in a later round")]
    Spent(Round),
    /// The rounds run past the largest round number.
    #[error("the rounds run past the largest round number; start at an earlier round")]
    RoundOverflow,
    /// The key was made for the other server, or for another tree.
    #[error("the key is for the other server or another tree; give each server its own key")]
    ForeignKey,
    /// The generator failed.
    #[error("the random generator failed, so no key was made; check the system's entropy source")]
    Randomness,
}

//! What can go wrong.

use alloc::string::String;

use crate::Round;

/// Why an operation was refused. All but [`Error::Randomness`] are the caller's fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A tree was asked to be deeper than [`Tree::MAX_DEPTH`](crate::Tree::MAX_DEPTH).
    #[error("a tree of {0} levels is too deep")]
    TooDeep(u32),
    /// The tree has no lane at this depth.
    #[error("the tree has no lane at depth {0}")]
    NoLane(u32),
    /// A point or node needs more bits than its depth has.
    #[error("the point does not fit in {0} bits")]
    OutsideTree(u32),
    /// A node was listed twice, or under another, which would count its streams twice.
    #[error("a node is listed twice, or lies under another")]
    RepeatedNode,
    /// The round was used before.
    #[error("round {0} is already spent")]
    Spent(Round),
    /// The rounds run past the largest round number.
    #[error("the rounds run past the largest round number")]
    RoundOverflow,
    /// The generation does not fit a mask's tweak.
    #[error("the reading has been revised too often")]
    GenerationOverflow,
    /// The key was made for the other server, or for another tree.
    #[error("the key is for the other server or another tree")]
    ForeignKey,
    /// A weight or a value is not an element of the prime field, or the weight is zero.
    #[error("the number is outside the field")]
    OutsideField,
    /// The function is not one of its scheme's family.
    #[error("the function is not of the family")]
    OutsideFamily,
    /// There is no such set of lattice parameters.
    #[error("there are no such parameters")]
    Parameters,
    /// The rounding errors could reach the total.
    #[error("the total has more runs than its scale allows for")]
    TooManyRuns,
    /// A stateless ciphertext's word is not below its scheme's modulus.
    #[error("the ciphertext is of another scheme")]
    ForeignCiphertext,
    /// Two stateless ciphertexts have one counter, which would count a value twice.
    #[error("a ciphertext is listed twice")]
    RepeatedCiphertext,
    /// Two messages are not the leader's and the helper's for one key and one total.
    #[error("the two servers' messages do not belong together")]
    Mismatch,
    /// A server's offer of a key does not prove that it knows the secret.
    #[error("a server's offer of a key has no valid proof")]
    UnprovenKey,
    /// A search was asked to cover more than it can.
    #[error("a search up to {0} is too large")]
    SearchTooLarge(u64),
    /// No total within the search's bound fits the decryption.
    #[error("the total is not between -{0} and {0}")]
    OutsideSearch(u64),
    /// A value would wrap around the lattice scheme's modulus.
    #[error("the value is not between -{0} and {0}")]
    ValueTooLarge(u64),
    /// The generator failed.
    #[error("the random generator failed, so no key was made")]
    Randomness,
}

impl veilsum_core::Remedy for Error {
    fn fix(&self) -> String {
        let fix = match self {
            Error::TooDeep(_) => "use at most 128",
            Error::NoLane(_) => "use a depth that it was made with",
            Error::OutsideTree(_) => "use a deeper tree",
            Error::RepeatedNode => "list each point once",
            Error::Spent(_) => "send the first ciphertext again, or use a higher generation",
            Error::RoundOverflow => "start at an earlier round",
            Error::GenerationOverflow => "enrol the stream again",
            Error::ForeignKey => "give each server its own key",
            Error::OutsideField => "keep values below 2^61 - 1, and weights above 0 too",
            Error::OutsideFamily => "check its kind, its outputs, and that its points are few and different",
            Error::Parameters => "give the modulus up to 64 bits, and the scale from 3 to fewer than these",
            Error::TooManyRuns => "add up fewer, or give the scale more bits",
            Error::ForeignCiphertext => "evaluate it with the scheme and parameters that encrypted it",
            Error::RepeatedCiphertext => "keep one ciphertext for each counter",
            Error::Mismatch => "give the leader's and then the helper's, for the same key and total",
            Error::UnprovenKey => "have both servers make their offers for the same context",
            Error::SearchTooLarge(_) => "use a bound of at most 2^36, or a scheme that needs no search",
            Error::OutsideSearch(_) => "raise the bound, and check that both servers added the same ciphertexts",
            Error::ValueTooLarge(_) => "give the modulus more bits, or the scale fewer",
            Error::Randomness => "check the system's entropy source",
        };
        fix.into()
    }
}

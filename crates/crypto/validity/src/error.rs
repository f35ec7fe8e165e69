//! What can go wrong.

use alloc::string::String;

/// Why something was not proved, or not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Keys, runs, values or nodes are not those of the scheme.
    #[error("the data does not fit the scheme of its checks")]
    Unfitting,
    /// A supplement or some evidence has the wrong length, or bytes that no prover writes.
    #[error("the evidence is malformed")]
    Malformed,
    /// The two servers' checks do not agree.
    #[error("the servers' checks have failed")]
    Invalid,
    /// Only the leader gives a share, and only the helper judges one.
    #[error("this step is the other server's")]
    OtherRole,
    /// The generator failed.
    #[error("the random generator failed, so no key was made")]
    Randomness,
}

impl veilsum_core::Remedy for Error {
    fn fix(&self) -> String {
        let fix = match self {
            Error::Unfitting => "give every party the same task",
            Error::Malformed | Error::Invalid => "have the device's maker look into its software",
            Error::OtherRole => "send the leader's share to the helper",
            Error::Randomness => "try again",
        };
        fix.into()
    }
}

//! What can go wrong.

use veilsum_core::codec::DecodeError;

/// Why a session cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not a step's message. The session is unchanged.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// The message is not the next one. The session is unchanged.
    #[error("a message between the servers came twice or out of turn")]
    OutOfTurn,
    /// The parties differ in their context, their program or the sizes of their inputs.
    #[error("the servers are not computing the same thing")]
    Mismatch,
    /// The program called an operation wrongly.
    #[error("a two-party operation was given an invalid {0}")]
    Argument(&'static str),
    /// The random generator failed.
    #[error("the random generator failed")]
    Randomness,
}

impl veilsum_core::Remedy for Error {
    fn fix(&self) -> String {
        let fix = match self {
            Error::Decode(error) => return error.fix(),
            Error::OutOfTurn => "pass each one on once, in order",
            Error::Mismatch => "check that they run the same version and task",
            Error::Argument(_) => "see its documentation",
            Error::Randomness => "check the system's entropy source",
        };
        fix.into()
    }
}

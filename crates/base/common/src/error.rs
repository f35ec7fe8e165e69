//! The error of every veilsum product. Programs go by its kind, and its text is only for people.

use std::fmt::{self, Display};
use std::time::Duration;

use veilsum_core::Remedy;
use veilsum_core::codec::DecodeError;

use crate::Reason;

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Something that the caller gave is wrong: a task, a file, a query, an argument or a party's folder.
    Input,
    /// This party's own database or archive cannot be read or written.
    Storage,
    /// This party's own database is not what was written.
    Damaged,
    /// Another party refused, cannot be reached, or sent a message that cannot be used.
    Refused(Reason),
}

/// A failure, with its kind, its cause and its fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Parts {
    kind: ErrorKind,
    cause: String,
    /// Takes the place of a cause that other parties must not see.
    public_cause: Option<String>,
    fix: String,
    retry_after: Option<Duration>,
    is_remote: bool,
}

impl Error {
    /// An error of [`ErrorKind::Input`]. Pass users' text through [`quote`](crate::text::quote).
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Error {
        Error::of_kind(ErrorKind::Input, cause.into(), fix.into())
    }

    /// An error of [`ErrorKind::Storage`].
    pub fn storage(cause: impl Display, fix: impl Into<String>) -> Error {
        Error::of_kind(ErrorKind::Storage, cause.to_string(), fix.into())
    }

    /// An error of [`ErrorKind::Damaged`].
    pub fn damaged(what: impl Display) -> Error {
        let fix = "see \"Backup and restore\" in docs/operations.md";
        Error::of_kind(ErrorKind::Damaged, format!("the database is damaged: {what}"), fix.into())
    }

    /// The error for a stored value that does not decode. It is damaged, unless a newer version wrote it.
    pub fn unreadable(error: DecodeError) -> Error {
        match error {
            DecodeError::Version { .. } => Error::storage(&error, error.fix()),
            _ => Error::damaged(error),
        }
    }

    /// A refusal with a cause of its own, and the usual fix for `reason`.
    pub fn refused(reason: Reason, cause: impl Display) -> Error {
        Error::of_kind(ErrorKind::Refused(reason), cause.to_string(), reason.fix().into())
    }

    fn of_kind(kind: ErrorKind, cause: String, fix: String) -> Error {
        Error(Box::new(Parts { kind, cause, public_cause: None, fix, retry_after: None, is_remote: false }))
    }

    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is wrong, and where.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// What to do about the error.
    pub fn fix(&self) -> &str {
        &self.0.fix
    }

    /// The cause and the fix on one line, for a log or a status.
    pub fn to_line(&self) -> String {
        format!("{}; {}", self.cause(), self.fix())
    }

    /// The reason of a refusal. For any other error, it is the reason that a server would give for it.
    pub fn reason(&self) -> Reason {
        match self.kind() {
            ErrorKind::Input => Reason::Invalid,
            ErrorKind::Storage | ErrorKind::Damaged => Reason::Storage,
            ErrorKind::Refused(reason) => reason,
        }
    }

    /// Whether the kind is [`ErrorKind::Refused`].
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind(), ErrorKind::Refused(_))
    }

    /// Whether this is a refusal after which the same request may succeed.
    pub fn is_temporary(&self) -> bool {
        self.is_refusal() && self.reason().is_temporary()
    }

    /// How long a server that refused asks to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Whether the error came from a server, in a reply.
    pub fn is_remote(&self) -> bool {
        self.0.is_remote
    }

    /// Marks the error as a server's reply.
    pub fn remote(mut self, retry_after: Option<Duration>) -> Error {
        (self.0.is_remote, self.0.retry_after) = (true, retry_after);
        self
    }

    /// Puts `place` before the cause.
    pub fn at(mut self, place: impl Display) -> Error {
        self.0.cause = format!("{place}: {}", self.cause());
        self
    }

    /// Replaces the fix.
    pub fn with_fix(mut self, fix: impl Into<String>) -> Error {
        self.0.fix = fix.into();
        self
    }

    /// Makes the error a refusal for `reason`, in the same words.
    pub fn with_reason(mut self, reason: Reason) -> Error {
        self.0.kind = ErrorKind::Refused(reason);
        self
    }

    /// Sets the cause that other parties are told, where the real one would show them too much.
    pub fn with_public_cause(mut self, cause: impl Into<String>) -> Error {
        self.0.public_cause = Some(cause.into());
        self
    }

    /// Advises `fix` in place of a restore, for a damaged database that must never go back.
    pub fn if_damaged(self, fix: &str) -> Error {
        if self.kind() == ErrorKind::Damaged { self.with_fix(fix) } else { self }
    }

    /// The error as a server tells it to another party: a refusal, with only the public cause.
    pub fn into_refusal(mut self) -> Error {
        if let Some(cause) = self.0.public_cause.take() {
            self.0.cause = cause;
        }
        let reason = self.reason();
        self.with_reason(reason)
    }
}

impl From<Reason> for Error {
    fn from(reason: Reason) -> Error {
        Error::refused(reason, reason.cause())
    }
}

/// A message that does not decode is its sender's fault. For a stored value, use [`Error::unreadable`].
impl<E: Remedy> From<E> for Error {
    fn from(error: E) -> Error {
        match error.as_decode_error() {
            Some(DecodeError::Truncated) => Reason::Truncated.into(),
            Some(error) => Error::refused(Reason::Malformed, error),
            None => Error::new(error.to_string(), error.fix()),
        }
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.cause())?;
        if let ErrorKind::Refused(reason) = self.kind() {
            write!(formatter, " ({})", reason.slug())?;
        }
        write!(formatter, "\n  fix: {}", self.fix())
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_party_is_told_only_the_public_cause() {
        let error = Error::storage("a file is missing: shard-7", "put it back").with_public_cause("a file is missing");
        assert_eq!(error.to_string(), "a file is missing: shard-7\n  fix: put it back");
        assert!(!error.is_temporary());
        let told = error.at("shard-7").into_refusal();
        assert_eq!(told.to_string(), "a file is missing (storage)\n  fix: put it back");
        assert!(told.is_temporary() && !format!("{told:?}").contains("shard-7"));
    }

    #[test]
    fn bytes_that_do_not_decode_are_blamed_on_their_source() {
        let newer = DecodeError::Version { name: "a share", found: 9, known: 1 };
        assert_eq!(Error::from(DecodeError::Truncated).kind(), ErrorKind::Refused(Reason::Truncated));
        assert_eq!(Error::from(newer.clone()).kind(), ErrorKind::Refused(Reason::Malformed));
        assert_eq!(Error::unreadable(DecodeError::Truncated).kind(), ErrorKind::Damaged);
        assert_eq!(Error::unreadable(newer).kind(), ErrorKind::Storage);
    }
}

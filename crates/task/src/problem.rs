//! The error for anything that a user wrote.

use std::fmt;

/// What is wrong with a task, a file or a query, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    cause: String,
    fix: String,
}

impl Problem {
    /// A problem with its cause and its fix. Pass users' text through [`quote`](crate::text::quote).
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem { cause: cause.into(), fix: fix.into() }
    }

    /// Says where the problem is.
    pub fn at(self, place: impl fmt::Display) -> Problem {
        Problem { cause: format!("{place}: {}", self.cause), ..self }
    }

    /// What is wrong, and where.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What to do about it.
    pub fn fix(&self) -> &str {
        &self.fix
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n  fix: {}", self.cause, self.fix)
    }
}

impl std::error::Error for Problem {}

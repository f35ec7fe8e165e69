//! Errors of the archive. A file's name says something of who reported when, so only the server's operator is told it.

use std::fmt::Display;

use veilsum_common::Error;
use veilsum_core::message;

/// An error of which other parties learn only `what`.
pub(super) fn private(what: &'static str, details: impl Display, fix: &str) -> Error {
    Error::storage(format_args!("{what}: {details}"), fix).with_public_cause(what)
}

/// An error on its way from an executor to its server.
#[derive(Debug)]
pub struct ExecutorFault {
    cause: String,
    public_cause: String,
    fix: String,
}

message!(ExecutorFault = ExecutorFault { cause, public_cause, fix });

impl From<Error> for ExecutorFault {
    fn from(error: Error) -> ExecutorFault {
        let (cause, fix) = (error.cause().into(), error.fix().into());
        ExecutorFault { cause, public_cause: error.into_refusal().cause().into(), fix }
    }
}

impl From<ExecutorFault> for Error {
    fn from(fault: ExecutorFault) -> Error {
        Error::storage(fault.cause, fault.fix).with_public_cause(fault.public_cause)
    }
}

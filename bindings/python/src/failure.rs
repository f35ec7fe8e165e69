//! The libraries' errors as the classes of `veilsum.errors`, with the command line's messages.

use std::fmt::Display;

use pyo3::prelude::*;
use veilsum_common::{Error, ErrorKind, Reason};
use veilsum_core::codec::Encode;
use veilsum_engine::archive::ExecutorFault;

#[derive(Debug)]
pub(crate) struct Failure {
    class: &'static str,
    message: String,
    detail: Option<Detail>,
}

/// An exception's second argument.
#[derive(Debug, IntoPyObject)]
enum Detail {
    Reason(&'static str),
    /// An encoded [`ExecutorFault`], which Spark's driver hands to the server.
    Fault(Vec<u8>),
}

impl Failure {
    pub(crate) fn new(class: &'static str, message: impl Display) -> Failure {
        Failure { class, message: message.to_string(), detail: None }
    }

    pub(crate) fn of_task(problem: Error) -> Failure {
        Failure::new("TaskError", problem)
    }

    pub(crate) fn of_archive(error: Error) -> Failure {
        Failure {
            detail: Some(Detail::Fault(ExecutorFault::from(error.clone()).encode())),
            ..Failure::new("StorageError", error)
        }
    }

    /// For an error at a step whose only input is the query.
    pub(crate) fn of_query(error: impl Into<Failure>) -> Failure {
        let failure = error.into();
        if failure.class == "InputError" { Failure { class: "QueryError", ..failure } } else { failure }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error.kind() {
            ErrorKind::Storage | ErrorKind::Damaged => Failure::new("StorageError", error),
            ErrorKind::Refused(Reason::Invalid) => Failure::new("QueryError", error),
            ErrorKind::Refused(reason) => {
                let class = if reason.is_temporary() { "UnavailableError" } else { "RefusedError" };
                Failure { detail: Some(Detail::Reason(reason.slug())), ..Failure::new(class, error) }
            }
            _ => Failure::new("InputError", error),
        }
    }
}

impl From<Failure> for PyErr {
    fn from(Failure { class, message, detail }: Failure) -> PyErr {
        Python::attach(|py| {
            let class = py.import("veilsum.errors").and_then(|errors| errors.getattr(class));
            let exception = class.and_then(|class| match detail {
                Some(detail) => class.call1((message, detail)),
                None => class.call1((message,)),
            });
            exception.map_or_else(|error| error, PyErr::from_value)
        })
    }
}

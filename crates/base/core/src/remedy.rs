//! What the errors of the constructions have in common.

use alloc::string::String;

use crate::codec::DecodeError;

/// An error of a construction, which works without `std` and so has a small type of its own. With this trait, `?` turns
/// it into the one error of the products.
pub trait Remedy: core::error::Error {
    /// What to do about the error.
    fn fix(&self) -> String;

    /// The error itself, if its type is [`DecodeError`].
    fn as_decode_error(&self) -> Option<&DecodeError> {
        None
    }
}

impl Remedy for DecodeError {
    fn fix(&self) -> String {
        match self {
            DecodeError::Version { .. } => "use the version that wrote it".into(),
            _ => "get it again from whoever made it".into(),
        }
    }

    fn as_decode_error(&self) -> Option<&DecodeError> {
        Some(self)
    }
}

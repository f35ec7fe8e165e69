//! The crate's tests, as one binary.

mod common;
mod honest;
mod privacy;
mod vectors;

//! The tests of `veilsum-psa`, in one binary so that they are compiled and linked once.

mod common;
mod dropouts;
mod embedding;
mod setup;
mod sums;
mod vectors;

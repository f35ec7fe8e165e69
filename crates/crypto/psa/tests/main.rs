//! The tests of `veilsum-psa`, in one binary so that they are compiled and linked once.

mod chains;
mod common;
mod dropouts;
mod embedding;
mod setup;
mod sums;
mod vectors;

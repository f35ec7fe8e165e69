//! The tests of `veilsum-psa`, in one binary so that they are compiled and linked once.

mod common;
mod dropouts;
mod setup;
mod sums;
mod vectors;

//! The tests of `veilsum-protocol`, in one binary so that they are compiled and linked once.

mod messages;
mod proofs;

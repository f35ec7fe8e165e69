//! The tests of `veilsum-client`, in one binary so that they are compiled and linked once.

mod common;
mod rules;
mod simulation;

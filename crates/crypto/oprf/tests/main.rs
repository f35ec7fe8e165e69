//! The tests of `veilsum-oprf`, in one binary so that they are compiled and linked once.

mod circuits;
mod evaluation;
mod threshold;

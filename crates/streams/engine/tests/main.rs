//! The tests of `veilsum-engine`, in one binary so that they are compiled and linked once.

mod archive;
mod consent;
mod engine;
mod sensitivity;

//! The tests of `veilsum-sum`, in one binary so that they are compiled and linked once.

mod deployment;
mod drand;
mod file;

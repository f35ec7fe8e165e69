//! The tests of `veilsum-core`, in one binary so that they are compiled and linked once.

mod noise;
mod ring;

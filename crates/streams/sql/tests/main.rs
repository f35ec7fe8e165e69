//! The tests of `veilsum-sql`, in one binary so that they are compiled and linked once.

mod plans;
mod plausible;
mod series;
mod window;

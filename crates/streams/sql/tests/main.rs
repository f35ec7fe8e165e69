//! The tests of `veilsum-sql`, in one binary so that they are compiled and linked once.

mod limits;
mod names;
mod plans;
mod plausible;
mod ratios;
mod series;
mod window;

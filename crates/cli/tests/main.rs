//! The tests of `veilsum`, in one binary so that they are compiled and linked once.

mod common;
mod hss;
mod layers;
mod oprf;
mod ranges;
mod run;
mod service;
mod sum;

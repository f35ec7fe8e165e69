//! The tests of `veilsum-sfss`, in one binary so that they are compiled and linked once.

mod elgamal;
mod evaluation;
mod functions;
mod hiding;
mod stateless;
mod stored;
mod vectors;

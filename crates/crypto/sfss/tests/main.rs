//! The tests of `veilsum-sfss`, in one binary so that they are compiled and linked once.

mod evaluation;
mod functions;
mod hiding;
mod stored;
mod vectors;

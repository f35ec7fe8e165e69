//! The tests of `veilsum-pseudonym`, in one binary so that they are compiled and linked once.

mod servers;
mod site;

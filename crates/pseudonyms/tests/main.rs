//! The tests of `veilsum-pseudonym`, in one binary so that they are compiled and linked once.

mod forecasts;
mod servers;
mod site;

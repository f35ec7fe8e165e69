//! The tests of `veilsum-local`, in one binary so that they are compiled and linked once.

mod common;
mod consent;
mod dimensions;
mod duckdb;
mod planning;
mod real_data;
mod slt;
mod sql;
mod sqlite;
mod statistics;

//! The tests of `veilsum-ingest`, in one binary so that they are compiled and linked once.

mod cells;
mod common;
mod dimensions;
mod exports;
mod files;
mod formats;
mod init;
mod parquet;
mod registers;

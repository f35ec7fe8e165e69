//! The task file, and its accounting.

mod file;
mod opendp;

//! The service, as real processes.

#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;
mod crashes;
mod http;
mod site;
mod usage;

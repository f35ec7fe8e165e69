//! The service, as real processes.

#![cfg(unix)]

mod agent;
mod budget;
mod cancelling;
mod certificates;
mod changes;
mod consent;
mod crashes;
mod devices;
mod dimensions;
mod exports;
mod fixtures;
mod http;
mod manual;
mod proxies;
mod pseudonyms;
mod restores;
mod site;
mod sums;
mod uploads;
mod usage;
mod verification;
mod views;

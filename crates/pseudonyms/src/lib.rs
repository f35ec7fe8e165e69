//! Pseudonyms from any t of T servers: the protocol around [`veilsum_oprf`], with its durable state.
//!
//! A [`Client`] asks each [`Server`] what it has left, picks a quorum, and carries that quorum's messages between its
//! members, which never connect to each other. Both have their storage behind a trait, and are passed the time.
//! [`Pseudonymizer`] and [`serve`] put them on HTTPS, each with its [`folder`]. `docs/pseudonyms.md` is the manual.

mod cache;
mod client;
pub mod folder;
mod journal;
mod marks;
mod message;
mod pseudonymizer;
pub mod routes;
mod server;
mod service;
mod status;
mod survey;
mod tables;
mod usage;

use std::fmt;
use std::sync::LazyLock;

pub use client::{Client, Pseudonym};
pub use journal::Journal;
pub use pseudonymizer::{Pseudonymized, Pseudonymizer};
pub use server::{Report, Server, Supply};
pub use service::serve;
pub use status::{Material, ServerStatus, server_status};
pub use survey::Survey;
pub use usage::Forecast;
use veilsum_common::{Error, Reason};
use veilsum_oprf::{Circuit, Protocol};

/// How the servers compute AES. Both give the same pseudonyms, and each needs material of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Backend {
    /// [`Protocol::tables`].
    Tables,
    /// [`Protocol::lwe`], on [`Circuit::aes`].
    Lwe,
}

impl Backend {
    /// Every back end.
    pub const ALL: &[Backend] = &[Backend::Tables, Backend::Lwe];

    /// What material for it is dealt with.
    pub fn protocol(self) -> &'static Protocol {
        static TABLES: LazyLock<Protocol> = LazyLock::new(Protocol::tables);
        static LWE: LazyLock<Protocol> = LazyLock::new(|| Protocol::lwe(&Circuit::aes()));
        match self {
            Backend::Tables => &TABLES,
            Backend::Lwe => &LWE,
        }
    }

    fn of(protocol: [u8; 32]) -> Option<Backend> {
        Backend::ALL.iter().copied().find(|backend| backend.protocol().id() == protocol)
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Backend::Tables => "tables",
            Backend::Lwe => "lwe",
        })
    }
}

fn malformed(error: veilsum_oprf::Error) -> Error {
    Error::from(error).with_reason(Reason::Malformed)
}

fn storage(error: veilsum_common::Error) -> Error {
    error.if_damaged("have its operator read \"Material\" in docs/pseudonyms.md, and never restore it")
}

//! Statistics over data that no server can read. This is the one crate for Rust programs, with a feature for each product.
//!
//! | Feature and module | Product | Manual |
//! |---|---|---|
//! | `streams` | SQL over encrypted streams, on two servers or in one process | `docs/service.md` |
//! | `sums` | sums of vectors through one aggregator | `docs/sums.md` |
//! | `pseudonyms` | pseudonyms from any t of T servers | `docs/pseudonyms.md` |
//! | `rules` | secret rules, votes and searches, by homomorphic secret sharing | `docs/hss.md` |
//!
//! The default feature, `command`, builds the `veilsum` command and turns on all four, so a program sets
//! `default-features = false`. `examples/first_query.rs` is a whole program.
//!
//! What this crate exports keeps working in later releases, except for methods whose signatures name a type that it
//! does not export. `api.txt` lists all that is promised.

#[doc(inline)]
pub use veilsum_common::time::{Instant, now};
#[doc(inline)]
pub use veilsum_common::{Cancellation, Error, ErrorKind, Progress, Reason, Route, Silent, Stage, Transport};

/// The operating system's generator, for the functions that take one.
pub use getrandom::SysRng;

/// SQL over encrypted streams.
///
/// A [`Deployment`](streams::Deployment) plays every role in one process. With real servers, open a party's
/// [`Folder`](streams::Folder), [`connect`](streams::connect) to the leader, and then [`upload`](streams::upload) files,
/// record readings through a [`Gateway`](streams::Gateway), sign vouchers as an [`Issuer`](streams::Issuer), or ask as an [`Analyst`](streams::Analyst).
/// [`Views`](streams::Views) keeps an analyst's answers, one bucket of time after the other.
#[cfg(feature = "streams")]
pub mod streams {
    #[doc(inline)]
    pub use {
        veilsum_client::{Admitted, Amended, Analyst, Preview, UploadOptions, Uploaded},
        veilsum_client::{Refreshed, View, Views},
        veilsum_client::{
            admit, amend, connect, erase, open_gateway, round_of, stream_id, upload, upload_with, withdraw,
        },
        veilsum_device::gateway::{Gateway, Readings, Remembered, Report},
        veilsum_folder::{Folder, Issuer},
        veilsum_http::{Connection, Retry},
        veilsum_local::Deployment,
        veilsum_sql::{Cell, Column, Inquiry, Kind, Query, Split, Table, Tolerance},
        veilsum_tabular::Source,
        veilsum_task::{Devices, Epsilon, Task},
    };
}

/// One whole device that encrypts for itself, as a state machine with no I/O. Without an operating system, depend on
/// `veilsum-device` with no default features, which has the same module as `reporter`.
#[cfg(feature = "streams")]
pub mod device {
    #[doc(inline)]
    pub use veilsum_device::reporter::{Counts, Error, Fault, Options, Phase, Recorded, Reporter, Status, Step};
}

/// Sums of vectors through one aggregator, which reads none of them.
///
/// A [`Run`](sums::Run) plays every role in one process. With a real aggregator, a party is a [`Sender`](sums::Sender),
/// and an [`Operator`](sums::Operator) fetches the totals.
#[cfg(feature = "sums")]
pub mod sums {
    #[doc(inline)]
    pub use veilsum_sum::{
        Charter, Drand, Fate, GroupFolder, Operator, Outcome, Relay, RoundStatus, Run, Sender, Step,
    };
}

/// Pseudonyms that no single server can compute. Open a [`Pseudonymizer`](pseudonyms::Pseudonymizer) on a client's folder.
#[cfg(feature = "pseudonyms")]
pub mod pseudonyms {
    #[doc(inline)]
    pub use {
        veilsum_oprf::{Committee, Quorum},
        veilsum_pseudonym::{Backend, Pseudonym, Pseudonymizer, folder::ClientFolder},
    };
}

/// Rules over secret bits, evaluated by two servers that never talk.
///
/// A [`SecretKey`](rules::SecretKey) gives each server a key, an [`Evaluator`](rules::Evaluator) applies a compiled
/// [`Formula`](rules::Formula) to encrypted inputs, and two [`Share`](rules::Share)s combine to its result.
#[cfg(feature = "rules")]
pub mod rules {
    #[doc(inline)]
    pub use veilsum_hss::{Accuracy, Backend, Catalog, Error as RuleError, Evaluator, Formula, Inputs, Job, Ledger};
    #[doc(inline)]
    pub use veilsum_hss::{Parameters, Program, PublicKey, Role, SecretKey, ServerKey, Share, feed, search, vault};
}

// The rest is the command, which `main.rs` and the Python package run. None of it is promised.

#[cfg(feature = "command")]
#[doc(hidden)]
pub mod command;

#[cfg(feature = "command")]
mod arguments;
#[cfg(feature = "command")]
mod check;
#[cfg(feature = "command")]
mod demo;
#[cfg(feature = "command")]
mod files;
#[cfg(feature = "command")]
mod hss;
#[cfg(feature = "command")]
mod init;
#[cfg(feature = "command")]
mod oprf;
#[cfg(feature = "command")]
mod output;
#[cfg(feature = "command")]
mod plot;
#[cfg(feature = "command")]
mod progress;
#[cfg(feature = "command")]
mod service;
#[cfg(feature = "command")]
mod sum;

#[cfg(feature = "command")]
use command::{Outcome, draw, present, print, read_task, say, show, tell};

//! Sums through one untrusted aggregator: the protocol around [`veilsum_psa`], with its durable state.
//!
//! A [`Participant`] asks the [`Aggregator`] what it is waited for, and does that. So only the aggregator needs an
//! address, and either side can stop and start again at any point. Both have their storage behind a trait, and are
//! passed the time. [`Run`] plays every role in one process, and the feature `https` adds folders, clients and a server.
//! `docs/sums.md` is the manual.
//!
//! ```
//! use veilsum_sum::{Charter, Run};
//!
//! let charter = Charter::parse(
//!     "name = 'beds'\nscheme = 'pairwise'\nparties = ['north', 'south', 'west']\n\
//!      values = ['free', 'taken']\nrange = [0, 900]\nbeacon = 'commit-reveal'",
//! )?;
//! let vectors = [vec![12, 108], vec![0, 45], vec![7, 300]];
//! let outcome = Run::new(&charter).sum(&vectors.each_ref().map(|vector| Some(&vector[..])), &|_, _| {})?;
//! assert_eq!(outcome.totals, [19, 453]);
//! # Ok::<(), veilsum_common::Error>(())
//! ```

mod aggregator;
mod budget;
mod charter;
#[cfg(feature = "https")]
mod client;
#[cfg(feature = "https")]
mod drand;
mod file;
#[cfg(feature = "https")]
mod folder;
mod keys;
mod label_order;
mod message;
mod outcome;
mod participant;
mod public;
mod rounding;
pub mod routes;
mod run;
#[cfg(feature = "https")]
mod server;
mod tables;

pub use aggregator::{Aggregator, Awaited, Status};
pub use budget::{Budget, Loss};
pub use charter::{Charter, check_label};
pub use label_order::sort_by_label;
pub use message::Step;
pub use outcome::{Fate, Outcome, Page};
pub use participant::{Participant, RoundStatus, Surroundings};
pub use public::{Checked, Relay};
pub use rounding::check_rounding;
pub use run::Run;
pub use veilsum_common::Error;
#[cfg(feature = "https")]
pub use {
    client::{Operator, Sender, SumStatus, Waiting, labels_sent},
    drand::Drand,
    folder::{AggregatorSettings, GroupCard, GroupFolder, Holder, Owner},
    server::serve,
};

/// Stored state that cannot be used is damaged, unless a newer version wrote it.
fn unreadable(error: veilsum_psa::Error) -> Error {
    if let veilsum_psa::Error::Decode(error) = error { Error::unreadable(error) } else { Error::damaged(error) }
}

//! Reports on long work.

use crate::Cancellation;

/// A part of the work, in the order in which they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading the files, counted in bytes.
    Reading,
    /// Enrolling devices and encrypting their readings, counted in streams.
    Encrypting,
    /// Sending the outbox to a deployment, counted in streams.
    Sending,
    /// Computing shares, counted in streams on both servers.
    Answering,
    /// Dealing one-time material, counted in evaluations.
    Dealing,
    /// Getting pseudonyms, counted in distinct values.
    Evaluating,
    /// Writing a file with them, counted in bytes.
    Writing,
}

/// Listens to the progress of long work, from any thread.
pub trait Progress: Sync {
    /// Says that `done` of the stage's `total` is done.
    fn report(&self, stage: Stage, done: u64, total: u64);

    /// What stops a query that is being answered. By default nothing does.
    fn cancellation(&self) -> Cancellation {
        Cancellation::default()
    }
}

/// Ignores progress.
#[derive(Clone, Copy, Debug)]
pub struct Silent;

impl Progress for Silent {
    fn report(&self, _: Stage, _: u64, _: u64) {}
}

/// A closure hears how much is done, and of how much, in whatever stage.
impl<F: Fn(u64, u64) + Sync> Progress for F {
    fn report(&self, _: Stage, done: u64, total: u64) {
        self(done, total);
    }
}

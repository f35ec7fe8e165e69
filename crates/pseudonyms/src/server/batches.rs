//! The batches that are under way. They are in memory alone, so a restart ends them for good.

use std::collections::HashMap;

use veilsum_common::time::Instant;
use veilsum_common::{Error, Reason};
use veilsum_oprf::Evaluation;
use veilsum_party::PublicKey;

use crate::message::BatchId;

/// The most batches under way at once. Each takes up to about 5 MiB.
const MAX_BATCHES: usize = 64;
const MAX_BATCHES_OF_A_CLIENT: usize = 16;
const IDLE_MICROS: u64 = 30_000_000;

#[derive(Debug)]
struct Open {
    client: PublicKey,
    touched: Instant,
    /// `None` while a thread works on it.
    evaluation: Option<Evaluation>,
}

#[derive(Debug, Default)]
pub(super) struct Batches(HashMap<BatchId, Open>);

impl Batches {
    pub(super) fn expire(&mut self, now: Instant) {
        self.0.retain(|_, open| open.touched.abs_diff(now) < IDLE_MICROS);
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn check_room(&mut self, client: &PublicKey, now: Instant) -> Result<(), Error> {
        self.expire(now);
        let own = self.0.values().filter(|open| open.client == *client).count();
        if own < MAX_BATCHES_OF_A_CLIENT && self.0.len() < MAX_BATCHES {
            return Ok(());
        }
        Err(Error::refused(Reason::Busy, "too many batches are under way"))
    }

    /// Without an evaluation, this only holds the batch's place.
    pub(super) fn put(&mut self, batch: BatchId, client: PublicKey, evaluation: Option<Evaluation>, now: Instant) {
        self.0.insert(batch, Open { client, touched: now, evaluation });
    }

    pub(super) fn take(&mut self, batch: &BatchId, client: &PublicKey) -> Result<Evaluation, Error> {
        let open = self.0.get_mut(batch).filter(|open| open.client == *client);
        let evaluation = open.and_then(|open| open.evaluation.take());
        let over = || Error::refused(Reason::OutOfTurn, "the batch is over, or the server has restarted");
        evaluation.ok_or_else(|| over().with_fix(Reason::Spent.fix()))
    }

    pub(super) fn end(&mut self, batch: &BatchId) {
        self.0.remove(batch);
    }
}

//! Building a server's rollups in the background, and keeping them in its database.
//!
//! A stored block is always that of the data at the checkpoint, as both are written in one transaction. A start loads it, and
//! replaying the log then keeps it right, as applying the log did.

use std::sync::Arc;

use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_store::{ALL, Change, Store};
use veilsum_task::Version;

use super::holdings::Holdings;
use super::{Replica, State, tables};
use crate::archive::configured;
use crate::rollup::{Filed, Turn};

/// A row's key has the task's version above these bits, and below them the block's number, counted from the lowest.
const BLOCK_BITS: u32 = 44;
const LOWEST_BLOCK: i64 = -1 << (BLOCK_BITS - 1);

impl Replica {
    /// Builds the rollups that it lacks, as far as its policy gives them room. Before each turn, in which uploads wait, it
    /// asks whether it `may_go_on`. It also stops while a query runs.
    pub fn build_rollups(&self, now: Instant, may_go_on: &dyn Fn() -> bool) -> Result<(), Error> {
        let (mut filed, mut has_built) = (None, false);
        while may_go_on() {
            let mut state = self.state()?;
            let (steady, State { ledger, journal, admission, .. }) = (state.steady(now), &mut *state);
            let Some(engine) = ledger.holdings.catch_up() else { break };
            engine.set_rollup_limit(admission.policy.rollup_bytes);
            has_built |= engine.stores.iter().any(|store| store.rollups.unbuilt() > 0);
            match engine.build_rollups(admission.policy.rollup_turn, filed.as_ref()) {
                Turn::Idle => return if has_built { journal.checkpoint(ledger, steady) } else { Ok(()) },
                Turn::Worked => {}
                Turn::Needs(version, part) => {
                    let (archive, task) = (Arc::clone(configured(engine)?), Arc::clone(&ledger.task));
                    drop((state, filed.take()));
                    filed = Some(Filed::read(&archive, task.as_of(version), part)?);
                }
            }
        }
        Ok(())
    }
}

impl Holdings {
    /// Takes the stored blocks, while it has the data of the checkpoint.
    pub(super) fn load_rollups(&mut self, store: &dyn Store, limit: usize) -> Result<(), Error> {
        let engine = self.catch_up().expect("no query runs during a start");
        engine.set_rollup_limit(limit);
        for stored in store.scan(tables::ROLLUPS, ALL) {
            let (key, stored) = stored?;
            let own = engine.stores.get_mut((key >> BLOCK_BITS) as usize);
            let own = own.ok_or_else(|| Error::damaged("a block of rollups has no version of the task"))?;
            own.rollups.load((key % (1 << BLOCK_BITS)) as i64 + LOWEST_BLOCK, veilsum_store::decode(&stored)?);
        }
        Ok(())
    }

    pub(super) fn has_unsaved_rollups(&self) -> bool {
        self.stores().iter().any(|store| store.rollups.has_unsaved())
    }

    /// Has `write` store the changes that bring the stored blocks to the present data. A block that waits for the backlog is
    /// removed, and stored by a later call.
    pub(super) fn save_rollups(&mut self, write: impl FnOnce(Vec<Change>) -> Result<(), Error>) -> Result<(), Error> {
        let (is_up_to_date, mut changes) = (self.catch_up().is_some(), Vec::new());
        for (store, version) in self.stores().iter().zip(0..=Version::MAX) {
            for (number, block) in store.rollups.unsaved(&self.outdated(version)) {
                let key = u64::from(version) << BLOCK_BITS | number.abs_diff(LOWEST_BLOCK);
                changes.push(
                    block.map_or(Change::remove(tables::ROLLUPS, key), |block| {
                        Change::put(tables::ROLLUPS, key, &block)
                    }),
                );
            }
        }
        write(changes)?;
        if let Some(engine) = is_up_to_date.then(|| self.catch_up()).flatten() {
            engine.stores.iter_mut().for_each(|store| store.rollups.note_saved());
        }
        Ok(())
    }
}

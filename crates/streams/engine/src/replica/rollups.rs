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

/// About the most that one checkpoint stores of blocks, as uploads wait for it. The others are removed, and stored later.
const BYTES_AT_ONCE: usize = 8 << 20;

impl Replica {
    /// Builds the rollups that it lacks, as far as its policy gives them room. Before each turn, in which uploads wait, it
    /// asks whether it `may_go_on`. It also stops when a query runs, unless it has read files that it would have to read again.
    pub fn build_rollups(&self, now: Instant, may_go_on: &dyn Fn() -> bool) -> Result<(), Error> {
        let (mut filed, mut has_built) = (None, false);
        while may_go_on() {
            let mut state = self.state()?;
            let (steady, State { ledger, journal, admission, .. }) = (state.steady(now), &mut *state);
            let engine = match ledger.holdings.catch_up() {
                Some(engine) => engine,
                None if filed.is_some() => continue,
                None => break,
            };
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

    /// Whether [`Holdings::save_rollups`] would store or remove any block, and note that.
    pub(super) fn has_unsaved_rollups(&mut self) -> bool {
        let has_unstored = !self.unstored.is_empty();
        self.catch_up()
            .is_some_and(|engine| has_unstored || engine.stores.iter().any(|store| store.rollups.has_unsaved()))
    }

    /// Has `write` store `changes`, with those after which every stored block is that of the present data.
    pub(super) fn save_rollups(
        &mut self,
        mut changes: Vec<Change>,
        mut write: impl FnMut(&[Change]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // While a query has the engine, nothing can be noted there, and the backlog may be ahead of it.
        let is_exclusive = self.catch_up().is_some();
        let key = |version: Version, number: i64| u64::from(version) << BLOCK_BITS | number.abs_diff(LOWEST_BLOCK);
        let mut stale = Vec::new();
        for store in self.stores() {
            stale.extend(store.rollups.stale(&self.outdated(store)).into_iter().map(|own| (store.task.version(), own)));
        }
        changes.extend(stale.iter().map(|&(version, number)| Change::remove(tables::ROLLUPS, key(version, number))));
        let (needed, mut bytes) = (changes.len(), if is_exclusive { BYTES_AT_ONCE } else { 0 });
        let mut stored = vec![Vec::new(); self.stores().len()];
        for (store, stored) in self.stores().iter().zip(&mut stored).rev() {
            for (number, block) in store.rollups.unsaved(&mut bytes) {
                changes.push(Change::put(tables::ROLLUPS, key(store.task.version(), number), &block));
                stored.push(number);
            }
        }
        // A nearly full disk must not hold up a purge for the sake of blocks that can be built again.
        if changes.len() == needed || write(&changes).is_err() {
            stored.iter_mut().for_each(Vec::clear);
            write(&changes[..needed])?;
        }
        self.unstored.extend(stale);
        if is_exclusive {
            let unstored = std::mem::take(&mut self.unstored);
            for (store, stored) in self.catch_up().into_iter().flat_map(|engine| &mut engine.stores).zip(stored) {
                let own = unstored.iter().filter(|(version, _)| *version == store.task.version());
                store.rollups.note_saved(own.map(|&(_, number)| number), &stored);
            }
        }
        Ok(())
    }
}

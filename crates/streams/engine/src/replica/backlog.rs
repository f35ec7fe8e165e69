//! Changes to the engine that wait while a query has it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use veilsum_protocol::EncryptedRun;
use veilsum_sfss::RoundSet;
use veilsum_task::{Round, Task, Version};

use super::holdings::Slot;
use crate::Engine;
use crate::archive::Offload;
use crate::keys::Keys;
use crate::store::Store;

/// Past this many AES blocks, a backlog's rollups are built again in turns, unless it has no more words than one record may.
const MAX_WORK: usize = 1 << 28;
const RECORD_WORDS: usize = 2 << 20;

pub(super) enum Change {
    Amend(Arc<Task>),
    Enrol { version: Version, keys: Option<Keys>, device: u32, predecessor: Option<usize> },
    Insert(Slot, Vec<EncryptedRun>),
    Remove(Slot, RoundSet),
    WipeKeys(Slot),
    Purge(Round),
    Offload(Version, Box<Offload>),
    Archived(RoundSet),
}

impl Change {
    pub(super) fn apply_to(self, engine: &mut Engine) {
        engine.extent.take();
        let stores = &mut engine.stores;
        match self {
            Change::Amend(task) => amend(engine, &task),
            Change::Enrol { version, keys, device, predecessor } => {
                stores[usize::from(version)].enrol(keys, device, predecessor);
            }
            Change::Insert(slot, runs) => stores[usize::from(slot.version)].insert(slot.stream, &runs),
            Change::Remove(slot, rounds) => stores[usize::from(slot.version)].remove(slot.stream, &rounds),
            Change::WipeKeys(slot) => {
                stores[usize::from(slot.version)].wipe_keys(slot.stream);
                engine.walk_cache().clear();
                engine.key_digests().clear();
            }
            Change::Purge(first_kept) => stores.iter_mut().for_each(|store| store.purge(first_kept)),
            Change::Offload(version, offload) => stores[usize::from(version)].offload(*offload),
            Change::Archived(rounds) => stores.iter_mut().for_each(|store| store.set_archived(rounds.clone())),
        }
    }

    /// The same for a hollow copy of `whole`, which has no use for files.
    fn apply_to_hollow(&self, hollow: &mut Engine, whole: &Engine) {
        hollow.extent.take();
        let stores = &mut hollow.stores;
        let mut with_ciphertexts = |slot: &Slot, rounds: &RoundSet, change: &dyn Fn(&mut Store)| {
            let store = &mut stores[usize::from(slot.version)];
            if let Some(whole) = whole.stores.get(usize::from(slot.version)) {
                store.fetch(whole, slot.stream, rounds);
            }
            change(store);
        };
        match self {
            Change::Amend(task) => amend(hollow, task),
            Change::Enrol { version, keys, device, predecessor } => {
                stores[usize::from(*version)].enrol_in_trees(keys.as_ref(), *device, *predecessor);
            }
            Change::Insert(slot, runs) => {
                let rounds = runs.iter().map(EncryptedRun::rounds).collect();
                with_ciphertexts(slot, &rounds, &|store| store.insert(slot.stream, runs));
            }
            Change::Remove(slot, rounds) => with_ciphertexts(slot, rounds, &|store| store.remove(slot.stream, rounds)),
            Change::WipeKeys(slot) => {
                with_ciphertexts(slot, &(Round::MIN..Round::MAX).into(), &|store| store.wipe_keys(slot.stream));
            }
            Change::Purge(first_kept) => stores.iter_mut().for_each(|store| store.purge(*first_kept)),
            Change::Offload(..) | Change::Archived(_) => {}
        }
    }
}

fn amend(engine: &mut Engine, task: &Task) {
    engine.stores.push(Store::new(task, engine.role()));
    engine.set_rollup_limit(engine.rollup_limit);
}

/// A state of the data, as the number of changes that have waited before it.
pub(super) type Mark = usize;

#[derive(Default)]
pub(super) struct Backlog {
    /// That of the engine, which has every change before these.
    start: Mark,
    /// Each with about the bytes of its keys or ciphertexts.
    changes: Vec<(Change, usize)>,
    /// For each enrolment, the marks before its insertions.
    insertions: HashMap<Slot, Vec<Mark>>,
    bytes: usize,
}

impl Backlog {
    /// From the engine's mark to that of the newest data.
    pub(super) fn marks(&self) -> Range<Mark> {
        self.start..self.start + self.changes.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn changes_files(&self) -> bool {
        self.changes.iter().any(|(change, _)| matches!(change, Change::Purge(_) | Change::Offload(..)))
    }

    pub(super) fn push(&mut self, change: Change, bytes: usize) {
        if let Change::Insert(slot, _) = change {
            let mark = self.marks().end;
            self.insertions.entry(slot).or_default().push(mark);
        }
        self.changes.push((change, bytes));
        self.bytes += size_of::<Change>() + bytes;
    }

    /// Brings the engine to `mark`.
    pub(super) fn apply(&mut self, engine: &mut Engine, mark: Mark) {
        self.spare_rollups(engine, self.start..mark);
        let mut changes = std::mem::replace(self, Backlog { start: mark, ..Backlog::default() });
        let later = changes.changes.split_off(mark - changes.start);
        changes.changes.into_iter().for_each(|(change, _)| change.apply_to(engine));
        later.into_iter().for_each(|(change, bytes)| self.push(change, bytes));
    }

    /// Brings a hollow copy of the `whole` engine from one mark to another.
    pub(super) fn apply_to_hollow(&self, hollow: &mut Engine, whole: &Engine, marks: Range<Mark>) {
        self.spare_rollups(hollow, marks.clone());
        self.between(marks).iter().for_each(|(change, _)| change.apply_to_hollow(hollow, whole));
    }

    fn between(&self, marks: Range<Mark>) -> &[(Change, usize)] {
        &self.changes[marks.start - self.start..marks.end - self.start]
    }

    /// Drops the rollups that would take too long to bring up to date while uploads wait.
    fn spare_rollups(&self, engine: &mut Engine, marks: Range<Mark>) {
        let words = self.between(marks.clone()).iter().map(|(_, bytes)| bytes).sum::<usize>() / size_of::<u64>();
        let is_slow = |store: &&mut Store| words > RECORD_WORDS && words * store.rollups.nodes() > MAX_WORK;
        for store in engine.stores.iter_mut().filter(is_slow) {
            store.rollups.discard(0, &self.outdated(store, marks.clone()));
        }
    }

    /// The rounds in which the changes between two marks may alter any of a store's readings.
    pub(super) fn outdated(&self, store: &Store, marks: Range<Mark>) -> RoundSet {
        let is_own = |slot: &Slot| slot.version == store.task.version();
        let rows_of = |slot: &Slot| store.rows().get(slot.stream).filter(|_| is_own(slot));
        let mut outdated = Vec::new();
        for (change, _) in self.between(marks) {
            match change {
                Change::Insert(slot, runs) if is_own(slot) => outdated.extend(runs.iter().map(EncryptedRun::rounds)),
                Change::Remove(slot, rounds) => {
                    outdated.extend(rows_of(slot).and_then(|rows| rounds.shared_with(rows).hull()))
                }
                Change::WipeKeys(slot) => outdated.extend(rows_of(slot).and_then(RoundSet::hull)),
                Change::Purge(first_kept) => outdated.push(Round::MIN..*first_kept),
                _ => {}
            }
        }
        outdated.into_iter().collect()
    }

    /// The runs that wait for an enrolment.
    pub(super) fn runs(&self, slot: Slot) -> impl Iterator<Item = &EncryptedRun> {
        self.insertions.get(&slot).into_iter().flatten().flat_map(|&mark| match &self.changes[mark - self.start].0 {
            Change::Insert(_, runs) => &runs[..],
            _ => &[],
        })
    }
}

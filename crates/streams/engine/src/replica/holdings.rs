//! The engine, shared with a running query and still taking changes.
//!
//! A query holds the engine for as long as it computes. Changes that come meanwhile wait in a
//! backlog, so a long query holds up no upload, and sums the data as it was at the query's record.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use veilsum_protocol::EncryptedRun;
use veilsum_sfss::RoundSet;
use veilsum_task::{Round, Task, Version};

use crate::Engine;
use crate::archive::Offload;
use crate::keys::Keys;
use crate::store::Store;

/// About the most memory that a backlog takes.
const MAX_BACKLOG_BYTES: usize = 256 << 20;

/// Past this many AES blocks, a backlog's rollups are built again in turns, and not brought up to date while uploads wait.
const MAX_BACKLOG_WORK: usize = 1 << 28;

/// Where the engine keeps an enrolment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    pub(super) version: Version,
    /// The enrolment's number in that version's store.
    pub(super) stream: usize,
}

enum Change {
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
    fn apply_to(self, engine: &mut Engine) {
        engine.extent.take();
        let (role, stores) = (engine.role(), &mut engine.stores);
        match self {
            Change::Amend(task) => {
                stores.push(Store::new(&task, role));
                engine.set_rollup_limit(engine.rollup_limit);
            }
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
}

#[derive(Default)]
struct Backlog {
    changes: Vec<Change>,
    /// For each enrolment, the positions of its insertions among the changes.
    insertions: HashMap<Slot, Vec<usize>>,
    bytes: usize,
}

impl Backlog {
    fn outdated(&self, store: &Store) -> RoundSet {
        let is_own = |slot: &Slot| slot.version == store.task.version();
        let rows_of = |slot: &Slot| store.rows().get(slot.stream).filter(|_| is_own(slot));
        let mut outdated = Vec::new();
        for change in &self.changes {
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
}

pub(super) struct Holdings {
    engine: Arc<Engine>,
    backlog: Backlog,
    /// The blocks of rollups that have left the database while the engine could not be told.
    pub(super) unstored: BTreeSet<(Version, i64)>,
}

impl Holdings {
    pub(super) fn new(engine: Engine) -> Holdings {
        Holdings { engine: Arc::new(engine), backlog: Backlog::default(), unstored: BTreeSet::new() }
    }

    /// The engine with every change so far, unless a query is keeping some waiting.
    pub(super) fn snapshot(&mut self) -> Option<Arc<Engine>> {
        self.catch_up();
        self.backlog.changes.is_empty().then(|| Arc::clone(&self.engine))
    }

    pub(super) fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Each version's data without the backlog.
    pub(super) fn stores(&self) -> &[Store] {
        &self.engine.stores
    }

    /// Whether new entries should wait for the query to end.
    pub(super) fn is_congested(&mut self) -> bool {
        self.catch_up();
        self.backlog.bytes > MAX_BACKLOG_BYTES
    }

    /// Applies the backlog and returns the engine, if no query holds it.
    pub(super) fn catch_up(&mut self) -> Option<&mut Engine> {
        let engine = Arc::get_mut(&mut self.engine)?;
        if !self.backlog.changes.is_empty() {
            let words = self.backlog.bytes / size_of::<u64>();
            for store in engine.stores.iter_mut().filter(|store| words * store.rollups.nodes() > MAX_BACKLOG_WORK) {
                store.rollups.discard(0, &self.backlog.outdated(store));
            }
            for change in std::mem::take(&mut self.backlog).changes {
                change.apply_to(engine);
            }
        }
        Some(engine)
    }

    /// An enrolment's runs in memory that have any of `rounds`, in no order. Those that the backlog replaces are among them.
    pub(super) fn runs(&self, slot: Slot, rounds: &RoundSet) -> Vec<EncryptedRun> {
        let mut runs = Vec::new();
        if let Some(store) = self.stores().get(usize::from(slot.version)).filter(|store| slot.stream < store.streams())
        {
            for measure in store.measures() {
                runs.extend(rounds.ranges().flat_map(|rounds| store.runs(measure, slot.stream, rounds)));
            }
        }
        for &position in self.backlog.insertions.get(&slot).into_iter().flatten() {
            if let Change::Insert(_, waiting) = &self.backlog.changes[position] {
                runs.extend(waiting.iter().filter(|run| rounds.first_within(&run.rounds()).is_some()).cloned());
            }
        }
        runs
    }

    /// The rounds in which the backlog may change any of a store's readings.
    pub(super) fn outdated(&self, store: &Store) -> RoundSet {
        self.backlog.outdated(store)
    }

    pub(super) fn amend(&mut self, task: &Arc<Task>) {
        self.change(Change::Amend(Arc::clone(task)), 0);
    }

    pub(super) fn enrol(&mut self, version: Version, keys: Option<Keys>, device: u32, predecessor: Option<usize>) {
        let task = self.engine.task();
        let bytes = task.tree_layouts().map(|layout| task.key_len(layout)).sum();
        self.change(Change::Enrol { version, keys, device, predecessor }, bytes);
    }

    pub(super) fn insert(&mut self, slot: Slot, runs: &[EncryptedRun]) {
        if let Some(engine) = self.catch_up() {
            engine.extent.take();
            return engine.stores[usize::from(slot.version)].insert(slot.stream, runs);
        }
        self.backlog.insertions.entry(slot).or_default().push(self.backlog.changes.len());
        let bytes = runs.iter().map(|run| 64 + 8 * run.ciphertexts.len()).sum();
        self.wait(Change::Insert(slot, runs.to_vec()), bytes);
    }

    pub(super) fn remove(&mut self, slot: Slot, rounds: RoundSet) {
        self.change(Change::Remove(slot, rounds), 0);
    }

    pub(super) fn wipe_keys(&mut self, slot: Slot) {
        self.change(Change::WipeKeys(slot), 0);
    }

    pub(super) fn purge(&mut self, first_kept: Round) {
        self.change(Change::Purge(first_kept), 0);
    }

    pub(super) fn offload(&mut self, version: Version, offload: Offload) {
        self.change(Change::Offload(version, Box::new(offload)), 0);
    }

    pub(super) fn set_archived(&mut self, rounds: RoundSet) {
        self.change(Change::Archived(rounds), 0);
    }

    fn change(&mut self, change: Change, bytes: usize) {
        match self.catch_up() {
            Some(engine) => change.apply_to(engine),
            None => self.wait(change, bytes),
        }
    }

    fn wait(&mut self, change: Change, bytes: usize) {
        self.backlog.changes.push(change);
        self.backlog.bytes += size_of::<Change>() + bytes;
    }
}

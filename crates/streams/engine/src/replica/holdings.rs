//! The engine, shared with running queries and still taking changes.
//!
//! A query holds the engine for as long as it computes. Changes that come meanwhile wait in a
//! backlog, so a long query holds up no upload, and sums the data as it was at the query's record. A later query that
//! reads no stream gets a hollow copy of the engine with those changes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use veilsum_common::time::{Instant, SECOND};
use veilsum_protocol::EncryptedRun;
use veilsum_sfss::RoundSet;
use veilsum_task::{Round, Task, Version};

use super::backlog::{Backlog, Change, Mark};
use crate::Engine;
use crate::archive::Offload;
use crate::keys::Keys;
use crate::store::Store;

/// About the most memory that a backlog takes.
const MAX_BACKLOG_BYTES: usize = 256 << 20;

/// How long the data is kept as it was at a question's record, for a query that does not come for it.
const PIN_LIFE: i64 = 10 * SECOND;

/// Where the engine keeps an enrolment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    pub(super) version: Version,
    /// The enrolment's number in that version's store.
    pub(super) stream: usize,
}

/// The data at a question's record, which the engine does not pass.
struct Pin {
    mark: Mark,
    /// When housekeeping first saw it.
    since: Option<Instant>,
}

/// What a hollow copy is to be made from. That takes long, so it is done outside the lock.
pub(super) struct Original {
    pub(super) mark: Mark,
    pub(super) engine: Arc<Engine>,
    /// Keeps the backlog from being applied meanwhile.
    _whole: Arc<Engine>,
}

pub(super) struct Holdings {
    engine: Arc<Engine>,
    backlog: Backlog,
    /// By the positions of their records.
    pins: BTreeMap<u64, Pin>,
    /// The hollow copies nearest to each pin and to the newest data, until the engine moves on.
    hollows: BTreeMap<Mark, Arc<Engine>>,
    /// The blocks of rollups that have left the database while the engine could not be told.
    pub(super) unstored: BTreeSet<(Version, i64)>,
}

impl Holdings {
    pub(super) fn new(engine: Engine) -> Holdings {
        let (engine, backlog) = (Arc::new(engine), Backlog::default());
        Holdings { engine, backlog, pins: BTreeMap::new(), hollows: BTreeMap::new(), unstored: BTreeSet::new() }
    }

    /// The engine with every change so far, unless a query is keeping some waiting.
    pub(super) fn snapshot(&mut self) -> Option<Arc<Engine>> {
        self.whole_at(self.newest())
    }

    pub(super) fn newest(&self) -> Mark {
        self.backlog.marks().end
    }

    /// The engine, if it can be brought to exactly `mark`.
    pub(super) fn whole_at(&mut self, mark: Mark) -> Option<Arc<Engine>> {
        self.catch_up();
        (self.backlog.marks().start == mark).then(|| Arc::clone(&self.engine))
    }

    pub(super) fn has_hollow(&self) -> bool {
        !self.hollows.is_empty()
    }

    /// A hollow copy of the data at `mark`, which is the newest or a pin's, unless making one takes a further copy.
    pub(super) fn hollow_at(&mut self, mark: Mark) -> Result<Arc<Engine>, Original> {
        let Some((&from, nearest)) = self.hollows.range(..=mark).next_back() else {
            return Err(self.original(self.backlog.marks().start, &self.engine));
        };
        if from == mark {
            return Ok(Arc::clone(nearest));
        }
        if Arc::strong_count(nearest) > 1 || self.pins.values().any(|pin| (from..mark).contains(&pin.mark)) {
            return Err(self.original(from, nearest));
        }
        let nearest = self.hollows.remove(&from).and_then(Arc::into_inner).expect("nothing else has it");
        Ok(self.advance_hollow(nearest, from..mark))
    }

    fn original(&self, mark: Mark, engine: &Arc<Engine>) -> Original {
        Original { mark, engine: Arc::clone(engine), _whole: Arc::clone(&self.engine) }
    }

    /// Brings a hollow copy from one mark to another, and keeps it for later queries.
    pub(super) fn advance_hollow(&mut self, mut hollow: Engine, marks: Range<Mark>) -> Arc<Engine> {
        self.backlog.apply_to_hollow(&mut hollow, &self.engine, marks.clone());
        let hollow = Arc::new(hollow);
        self.hollows.insert(marks.end, Arc::clone(&hollow));
        let wanted = self.pins.values().map(|pin| pin.mark).chain([self.newest()]);
        let nearest: Vec<Mark> = wanted.filter_map(|mark| Some(*self.hollows.range(..=mark).next_back()?.0)).collect();
        self.hollows.retain(|mark, _| nearest.contains(mark));
        hollow
    }

    /// Keeps the newest data for the question at `position`.
    pub(super) fn pin(&mut self, position: u64) {
        let mark = self.newest();
        self.pins.entry(position).or_insert(Pin { mark, since: None });
    }

    /// A pin lives on for as long as its query asks after it.
    pub(super) fn pinned(&mut self, position: u64) -> Option<Mark> {
        let pin = self.pins.get_mut(&position)?;
        pin.since = None;
        Some(pin.mark)
    }

    pub(super) fn unpin(&mut self, position: u64) {
        self.pins.remove(&position);
    }

    /// Lets the engine go on to `mark`. The queries that wanted it earlier have mostly been given up, and any other is tried again.
    pub(super) fn unpin_before(&mut self, mark: Mark) {
        self.pins.retain(|_, pin| pin.mark >= mark);
    }

    pub(super) fn expire_pins(&mut self, now: Instant) {
        self.pins.retain(|_, pin| now.abs_diff(*pin.since.get_or_insert(now)) < PIN_LIFE as u64);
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
        if self.backlog.bytes() > MAX_BACKLOG_BYTES {
            self.unpin_before(self.newest());
        }
        self.catch_up();
        self.backlog.bytes() > MAX_BACKLOG_BYTES
    }

    /// Whether no query can read a file that the archive has given up.
    pub(super) fn has_current_files(&mut self) -> bool {
        self.catch_up();
        !self.backlog.changes_files()
    }

    /// Applies as much of the backlog as no query minds, and returns the engine if none has or awaits it.
    pub(super) fn catch_up(&mut self) -> Option<&mut Engine> {
        let (marks, engine) = (self.backlog.marks(), Arc::get_mut(&mut self.engine)?);
        let mark = self.pins.values().map(|pin| pin.mark).min().unwrap_or(marks.end);
        if mark > marks.start {
            self.hollows.clear();
            self.backlog.apply(engine, mark);
        }
        self.pins.is_empty().then_some(engine)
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
        runs.extend(self.backlog.runs(slot).filter(|run| rounds.first_within(&run.rounds()).is_some()).cloned());
        runs
    }

    /// The rounds in which the backlog may change any of a store's readings.
    pub(super) fn outdated(&self, store: &Store) -> RoundSet {
        self.backlog.outdated(store, self.backlog.marks())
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
        let bytes = runs.iter().map(|run| 64 + 8 * run.ciphertexts.len()).sum();
        self.backlog.push(Change::Insert(slot, runs.to_vec()), bytes);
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
            None => self.backlog.push(change, bytes),
        }
    }
}

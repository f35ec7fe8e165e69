//! Moving a server's old rounds to its archive, and taking erased streams out of it.
//!
//! A shard's files are durable before the database names them, and the database names them before their ciphertexts leave
//! memory or the segments. So a crash at any step leaves each value in exactly one place that counts.

mod cross_check;
mod record;

use std::collections::BTreeMap;
use std::ops::{Deref, Range};
use std::sync::{Arc, MutexGuard};

pub(super) use record::{ArchiveProgress, load_shards};
use record::{enrolments_in_shards, shard_key};
use veilsum_common::Error;
use veilsum_common::time::{DAY, Instant, SECOND};
use veilsum_sfss::RoundSet;
use veilsum_store::{Change, Durability};
use veilsum_task::{Round, Version};

use super::ledger::Life;
use super::{Replica, State, lock, tables};
use crate::archive::{Archive, Export, File, configured};
use crate::store::Store;

/// What one call of [`Replica::archive`] leaves for the next.
pub(super) struct Archiving {
    /// The round before which the archive's files have been removed.
    cleared: Round,
    /// The rounds whose new readings no pass has moved yet.
    unmoved: RoundSet,
    /// When the last pass ended, and how long changes to archived rounds then wait for the next. The wait doubles until a
    /// new period is due, so a trickle of late readings makes few files.
    last_pass: Instant,
    wait: i64,
}

impl Default for Archiving {
    fn default() -> Archiving {
        Archiving { cleared: Round::MIN, unmoved: RoundSet::default(), last_pass: Instant::MIN, wait: 0 }
    }
}

/// The work of one pass.
struct Due {
    /// The progress once it is done.
    progress: ArchiveProgress,
    /// For each version of the task, the enrolments that each shard is to have.
    shards: Vec<Vec<Range<usize>>>,
}

struct LockedStore<'a>(MutexGuard<'a, State>, Version);

impl Deref for LockedStore<'_> {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.0.ledger.holdings.stores()[usize::from(self.1)]
    }
}

impl Replica {
    /// Gives it its archive, once. Without one it cannot answer for rounds that it has archived before. It refuses an
    /// archive which shows that the database has lost readings.
    pub fn set_archive(&self, archive: Archive) -> Result<(), Error> {
        let state = &mut *self.state()?;
        if state.journal.progress.enrolments.is_none() {
            self.compare_with_files(state, &archive.directory)?;
        }
        state.ledger.holdings.engine().set_archive(archive);
        Ok(())
    }

    /// What the archive's folder is marked with.
    fn archive_owner(&self) -> String {
        let hex = |bytes: &[u8; 32]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let [task, key, _] = self.identity.owner().each_ref().map(hex);
        format!("task {task}\n{} {key}", self.identity.role)
    }

    /// Checks that the archive is there, moves to it the rounds that are old enough, and removes purged rounds and erased
    /// streams. It holds no lock while it writes, and stops early, between two shards, once `is_stopping`.
    pub fn archive(&self, now: Instant, is_stopping: &dyn Fn() -> bool) -> Result<(), Error> {
        let archiving = &mut *lock(&self.archiving)?;
        let (archive, first_kept, is_in_use) = {
            let State { ledger, journal, .. } = &mut *self.state()?;
            let is_in_use = enrolments_in_shards(ledger) > 0;
            if ledger.holdings.engine().archive.get().is_none() && !is_in_use {
                return Ok(());
            }
            // A running query may be older than the last purge.
            let first_kept = if ledger.holdings.has_current_files() { journal.first_kept() } else { archiving.cleared };
            (Arc::clone(configured(ledger.holdings.engine())?), first_kept, is_in_use)
        };
        archive.directory.claim(&self.archive_owner(), is_in_use)?;
        let mut removed = Ok(());
        if first_kept > archiving.cleared {
            removed = archive.directory.remove_before(first_kept).map(|()| archiving.cleared = first_kept);
        }
        let erased = self.erase_from_files(&archive, now, is_stopping);
        // Files that cannot be removed are no reason to let memory fill.
        self.move_rounds(archiving, &archive, now, is_stopping).and(erased).and(removed)
    }

    fn move_rounds(
        &self,
        archiving: &mut Archiving,
        archive: &Archive,
        now: Instant,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<(), Error> {
        let Some(Due { progress, shards }) = self.begin_pass(archiving, archive, now)? else { return Ok(()) };
        for (shards, version) in shards.into_iter().zip(0..) {
            for (number, streams) in shards.into_iter().enumerate() {
                if is_stopping() {
                    return Ok(());
                }
                let mut export = self.export(version, number)?.unwrap_or(Export::empty(version, number, streams.start));
                let store = || self.state().map(|state| LockedStore(state, version));
                if export.extend(streams.end, &progress.archived, archive, store)? {
                    self.record_export(&export, archive, now)?;
                }
            }
        }
        let State { ledger, journal, .. } = &mut *self.state()?;
        journal.write(&[progress.put()], Durability::Now)?;
        ledger.holdings.set_archived(progress.archived.clone());
        let is_new_period = progress.archived != journal.progress.archived;
        archiving.wait = if is_new_period { 0 } else { (2 * archiving.wait).clamp(SECOND, DAY) };
        (archiving.last_pass, archiving.unmoved) = (now, archiving.unmoved.without(&progress.archived));
        journal.progress = progress;
        Ok(())
    }

    /// The work that is due, if any is.
    fn begin_pass(&self, archiving: &mut Archiving, archive: &Archive, now: Instant) -> Result<Option<Due>, Error> {
        let State { ledger, journal, admission, .. } = &mut *self.state()?;
        archiving.unmoved = archiving.unmoved.with(&std::mem::take(&mut ledger.unarchived));
        let old_enough = self.task().calendar().round_of(now.saturating_sub(archive.after));
        let end = archive.period_of(old_enough.min(admission.task.first_in_grace(now))).start;
        let archived = journal.progress.archived.with(&(Round::MIN..end).into());
        let is_waiting =
            archived == journal.progress.archived && now.abs_diff(archiving.last_pass) < archiving.wait as u64;
        // Behind a running query, some readings of these rounds may still wait to be applied.
        if !archiving.unmoved.meets(&archived) || is_waiting || ledger.holdings.snapshot().is_none() {
            return Ok(None);
        }
        // From here on, the segments have every reading that this pass must move.
        journal.checkpoint(ledger, now)?;
        let progress = ArchiveProgress {
            archived,
            unswept: 0..journal.segments(),
            admitted: ledger.summary.admitted,
            enrolments: Some(ledger.members().len() as u64),
            erased: journal.progress.erased,
        };
        Ok(Some(Due { progress, shards: ledger.holdings.stores().iter().map(|store| archive.shards(store)).collect() }))
    }

    /// A shard as the database has it, without what has been purged.
    fn export(&self, version: Version, number: usize) -> Result<Option<Export>, Error> {
        let journal = &self.state()?.journal;
        let mut export: Option<Export> = journal.store.load(tables::STATE, shard_key(version, number))?;
        export.iter_mut().for_each(|export| export.purge(journal.first_kept()));
        Ok(export)
    }

    fn record_export(&self, export: &Export, archive: &Archive, now: Instant) -> Result<(), Error> {
        // Had the mount gone meanwhile, the files would be in the bare folder, and hidden once it is back.
        archive.directory.claim(&self.archive_owner(), true)?;
        let State { ledger, journal, .. } = &mut *self.state()?;
        // Files are loaded before the log is replayed, so they must hold nothing that the checkpoint lacks.
        journal.checkpoint(ledger, now)?;
        let key = shard_key(export.version, export.shard.number);
        journal.write(&[Change::put(tables::STATE, key, export)], Durability::Now)?;
        ledger.offload(export);
        Ok(())
    }

    /// Writes anew the files that have anything of an erased enrolment, and removes the old ones.
    fn erase_from_files(&self, archive: &Archive, now: Instant, is_stopping: &dyn Fn() -> bool) -> Result<(), Error> {
        let mut by_shard = BTreeMap::<(Version, usize), Vec<usize>>::new();
        let (task, total) = {
            let State { ledger, journal, high_water, .. } = &mut *self.state()?;
            // Until a restored database is repaired, a newer backup with the present files may be the only way back.
            let is_behind = high_water.is_above(journal.head) || high_water.loss().is_some();
            if is_behind || journal.progress.erased == ledger.forgotten() || ledger.holdings.snapshot().is_none() {
                return Ok(());
            }
            // No file may lose a stream whose erasure a power cut could undo.
            journal.checkpoint(ledger, now)?;
            for slot in ledger.members().iter().filter(|member| member.life == Life::Erased).map(|member| member.slot) {
                let mut shards = ledger.holdings.stores()[usize::from(slot.version)].catalog.shards();
                if let Some(shard) = shards.find(|shard| shard.streams.contains(&slot.stream)) {
                    by_shard.entry((slot.version, shard.number)).or_default().push(slot.stream);
                }
            }
            (Arc::clone(&ledger.task), ledger.forgotten())
        };
        for ((version, number), erased) in by_shard {
            if is_stopping() {
                return Ok(());
            }
            if let Some(mut export) = self.export(version, number)?.filter(|export| export.erased < erased.len()) {
                let mut blank = Store::new(task.as_of(version), self.identity.role);
                blank.enrol(None, 0, None);
                export.erase(&erased, total, &blank, &archive.directory)?;
                self.record_export(&export, archive, now)?;
            }
        }
        let named: Vec<File> = {
            // A running query may still read the old files.
            let mut state = self.state()?;
            if !state.ledger.holdings.has_current_files() {
                return Ok(());
            }
            (state.ledger.holdings.stores())
                .iter()
                .flat_map(|store| store.catalog.shards())
                .flat_map(|shard| shard.files())
                .cloned()
                .collect()
        };
        archive.directory.remove_all_but(&named)?;
        let journal = &mut self.state()?.journal;
        let progress = ArchiveProgress { erased: total, ..journal.progress.clone() };
        journal.write(&[progress.put()], Durability::Now).map(|()| journal.progress = progress)
    }
}

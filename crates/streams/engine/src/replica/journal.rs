//! The ledger on disk: segments of facts up to a checkpoint, and the log from somewhat before it.

mod scrubbing;

use scrubbing::Scrubbing;
use veilsum_common::Error;
use veilsum_common::time::{HOUR, Instant};
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer};
use veilsum_core::{fields, formatted};
use veilsum_protocol::{Append, Head};
use veilsum_sfss::RoundSet;
use veilsum_store::{Change, Durability, Store};
use veilsum_task::Round;

use super::archiving::{self, ArchiveProgress};
use super::ledger::Summary;
use super::segments::{self, RecentFacts};
use super::{Policy, StreamLedger, tables};

/// A large fleet gets rarer checkpoints, so that each joins about ten single readings a stream.
const CHECKPOINT_BYTES_PER_STREAM: u64 = 800;

/// The least time that a record stays in the log. The leader does not wait for its own copy of a
/// record to be durable, so after a power cut it asks for the last few again.
const LOG_LIFE: i64 = HOUR;

/// Segments rewritten by one call of [`Journal::maintain`], while uploads wait.
const SEGMENTS_PER_TURN: usize = 64;

/// A probe must make the file grow as a record would, and an unchanged value is not written at all.
const PROBE_BYTES: usize = 16 << 10;
const PROBE_KEY: u64 = 1;

/// The records between two checkpoints.
#[derive(Clone)]
struct Epoch {
    last_position: u64,
    bytes: u64,
    ended: Instant,
    /// The first round of any reading accepted in it.
    oldest: Round,
}

fields!(Epoch { last_position, bytes, ended, oldest });

#[derive(Clone, Default)]
struct Checkpoint {
    head: Head,
    summary: Summary,
    /// For each segment, its oldest round.
    segments: Vec<Round>,
    /// Those whose records are still in the log.
    epochs: Vec<Epoch>,
    /// When the last epoch that is gone from it ended.
    log_starts: Option<Instant>,
    scrubbing: Scrubbing,
}

// Version 1 had only the sealed rounds and the first kept one of the summary, and no erasures.
formatted!(Checkpoint = Checkpoint.versions(1..=2));

impl Encode for Checkpoint {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.head);
        writer.put(&self.summary);
        writer.put(&self.segments);
        writer.put(&self.epochs);
        writer.put(&(self.log_starts, self.scrubbing));
    }
}

impl Decode<'_> for Checkpoint {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<Checkpoint, DecodeError> {
        Ok(Checkpoint {
            head: reader.get()?,
            summary: match version {
                1 => Summary { sealed: reader.get()?, first_kept: reader.get()?, ..Summary::default() },
                _ => reader.get()?,
            },
            segments: reader.get()?,
            epochs: reader.get()?,
            log_starts: reader.get()?,
            scrubbing: if version == 1 { Scrubbing::default() } else { reader.get()? },
        })
    }
}

pub(super) struct Journal {
    pub(super) store: Box<dyn Store>,
    pub(super) head: Head,
    /// How much of the log the other server was last seen to have. The rest is never trimmed.
    pub(super) confirmed: u64,
    /// Why the last write failed, if it did.
    pub(super) fault: Option<Error>,
    pub(super) progress: ArchiveProgress,
    checkpoint: Checkpoint,
    bytes_since_checkpoint: u64,
    /// When the database's files were last written anew, or that was tried, and how long the next time waits.
    last_scrub: (Instant, i64),
}

impl Journal {
    /// Loads the segments into `ledger`. The records after it are left to [`Journal::next_stored`].
    pub(super) fn open(store: Box<dyn Store>, ledger: &mut StreamLedger) -> Result<Journal, Error> {
        let checkpoint: Checkpoint = store.load(tables::STATE, 0)?.unwrap_or_default();
        let (progress, mut drops) = (ArchiveProgress::load(&*store)?, Vec::new());
        ledger.summary = checkpoint.summary.clone();
        for number in 0..checkpoint.segments.len() {
            segments::load(&segment(&*store, number)?, ledger, &mut drops).map_err(Error::unreadable)?;
        }
        archiving::load_shards(&*store, &progress, ledger, drops)?;
        ledger.purge(checkpoint.summary.first_kept);
        if !checkpoint.summary.has_final_seals {
            // The segments also have readings that were dropped under version 1, which this leaves out.
            ledger.summary.reported = checkpoint.summary.reported.clone();
        }
        ledger.is_sealed_data_new = false;
        Ok(Journal {
            store,
            head: checkpoint.head,
            confirmed: 0,
            fault: None,
            progress,
            checkpoint,
            bytes_since_checkpoint: 0,
            last_scrub: (0, 0),
        })
    }

    /// The stored record that follows the head, and the head after it.
    pub(super) fn next_stored(&self) -> Result<Option<(Append, Head)>, Error> {
        let Some((_, stored)) = self.store.first(tables::LOG, self.head.position + 1..u64::MAX)? else {
            return Ok(None);
        };
        let record: Append = veilsum_store::decode(&stored)?;
        let verdicts = record.verdicts.as_ref().filter(|_| record.after == self.head);
        let verdicts = verdicts.ok_or_else(|| Error::damaged("a record of the log is missing"))?;
        let head = self.head.next(&self.head.with_batch(&record.batch), &verdicts.outcomes);
        Ok(Some((record, head)))
    }

    pub(super) fn advance(&mut self, head: Head, bytes: usize) {
        self.head = head;
        self.bytes_since_checkpoint += bytes as u64;
    }

    /// The record that follows the first `position`, if the log still has it.
    pub(super) fn record_after(&self, position: u64) -> Result<Option<Append>, Error> {
        self.store.load(tables::LOG, position.saturating_add(1))
    }

    pub(super) fn append(
        &mut self,
        record: &Append,
        head: Head,
        more: Option<Change>,
        durability: Durability,
    ) -> Result<(), Error> {
        let put = Change::put(tables::LOG, head.position, record);
        self.write(&[put].into_iter().chain(more).collect::<Vec<Change>>(), durability)?;
        self.advance(head, record.batch.len());
        Ok(())
    }

    pub(super) fn write(&mut self, changes: &[Change], durability: Durability) -> Result<(), Error> {
        let written = self.store.commit(changes, durability);
        self.fault = written.clone().err();
        written
    }

    pub(super) fn maintain(&mut self, ledger: &mut StreamLedger, policy: &Policy, now: Instant) -> Result<(), Error> {
        // First what makes room, as the disk may be full.
        self.trim_log(policy, now)?;
        self.purge_segments()?;
        self.sweep_segments()?;
        let due = policy.checkpoint_bytes.max(CHECKPOINT_BYTES_PER_STREAM * ledger.streams() as u64);
        if self.bytes_since_checkpoint >= due || ledger.summary.first_kept > self.first_kept() {
            self.checkpoint(ledger, now)?;
        }
        self.save_rollups(ledger)?;
        // Without a write, a server that is no longer sent any would never see the fault pass.
        if self.fault.is_some() { self.probe() } else { Ok(()) }
    }

    /// Finds out whether the disk takes a write.
    pub(super) fn probe(&mut self) -> Result<(), Error> {
        let (filler, key) = (Secret::new(vec![0; PROBE_BYTES]), PROBE_KEY);
        self.write(
            &[Change::Put(tables::STATE, key, filler), Change::Remove(tables::STATE, key..key + 1)],
            Durability::Later,
        )
    }

    /// The first round that is kept, as far as no power cut can undo.
    pub(super) fn first_kept(&self) -> Round {
        self.checkpoint.summary.first_kept
    }

    /// How many segments there are.
    pub(super) fn segments(&self) -> u64 {
        self.checkpoint.segments.len() as u64
    }

    pub(super) fn log_starts(&self) -> Option<Instant> {
        self.checkpoint.log_starts
    }

    pub(super) fn checkpoint(&mut self, ledger: &mut StreamLedger, now: Instant) -> Result<(), Error> {
        if self.head == self.checkpoint.head {
            return self.save_rollups(ledger);
        }
        let head = self.head;
        let mut next = Checkpoint { head, summary: ledger.summary.clone(), ..self.checkpoint.clone() };
        let (mut changes, mut oldest) = (Vec::new(), Round::MAX);
        for segment in ledger.recent_facts.segments() {
            changes.push(Change::Put(tables::SEGMENTS, next.segments.len() as u64, segment.value));
            next.segments.push(segment.oldest);
            oldest = oldest.min(segment.oldest);
        }
        next.epochs.push(Epoch {
            last_position: head.position,
            bytes: self.bytes_since_checkpoint,
            ended: now,
            oldest,
        });
        let has_purged = next.summary.first_kept > self.first_kept();
        changes.push(Change::put(tables::STATE, 0, &next));
        ledger.holdings.save_rollups(changes, |changes| self.write(changes, Durability::Now))?;
        (self.checkpoint, ledger.recent_facts, self.bytes_since_checkpoint) = (next, RecentFacts::default(), 0);
        // Purged rollups would stay in the free pages.
        if has_purged { self.store.shrink() } else { Ok(()) }
    }

    /// Stores some of the rollups that checkpoints have left out, if the data is still that of the last one.
    pub(super) fn save_rollups(&mut self, ledger: &mut StreamLedger) -> Result<(), Error> {
        if self.head != self.checkpoint.head || !ledger.holdings.has_unsaved_rollups() {
            return Ok(());
        }
        ledger.holdings.save_rollups(Vec::new(), |changes| self.write(changes, Durability::Later))
    }

    /// Drops the oldest epochs while the log is too long, or holds a purged reading.
    fn trim_log(&mut self, policy: &Policy, now: Instant) -> Result<(), Error> {
        let Checkpoint { epochs, summary: Summary { first_kept, .. }, .. } = &self.checkpoint;
        let with_purged = epochs.iter().rposition(|epoch| epoch.oldest < *first_kept).map_or(0, |last| last + 1);
        let mut bytes: u64 = epochs.iter().map(|epoch| epoch.bytes).sum();
        let goes = |(index, epoch): &(usize, &Epoch)| {
            let is_unwanted =
                (*index < with_purged && epoch.ended + policy.repair_time <= now) || bytes > policy.repair_bytes;
            bytes -= epoch.bytes;
            is_unwanted && epoch.last_position <= self.confirmed && epoch.ended + LOG_LIFE <= now
        };
        let Some((index, last)) = epochs.iter().enumerate().take_while(goes).last() else { return Ok(()) };
        let removal = Change::Remove(tables::LOG, 0..last.last_position + 1);
        self.save(
            Checkpoint {
                epochs: epochs[index + 1..].to_vec(),
                log_starts: Some(last.ended),
                ..self.checkpoint.clone()
            },
            vec![removal],
        )?;
        if with_purged > 0 { self.store.shrink() } else { Ok(()) }
    }

    fn purge_segments(&mut self) -> Result<(), Error> {
        let Checkpoint { segments, summary: Summary { first_kept, .. }, .. } = &self.checkpoint;
        let stale: Vec<usize> = (0..segments.len()).filter(|&number| segments[number] < *first_kept).collect();
        if stale.is_empty() {
            return Ok(());
        }
        self.prune(&stale, &(Round::MIN..*first_kept).into(), u64::MAX, None)
    }

    /// Takes the readings that are in the archive out of the segments.
    fn sweep_segments(&mut self) -> Result<(), Error> {
        let (ArchiveProgress { archived, unswept, .. }, segments) = (&self.progress, &self.checkpoint.segments);
        let end = archived.hull().map_or(Round::MIN, |rounds| rounds.end);
        let unswept = unswept.start as usize..segments.len().min(unswept.end as usize);
        let stale: Vec<usize> = unswept.filter(|&number| segments[number] < end).collect();
        let Some(&last) = stale.iter().take(SEGMENTS_PER_TURN).next_back() else { return Ok(()) };
        let progress = ArchiveProgress { unswept: last as u64 + 1..self.progress.unswept.end, ..self.progress.clone() };
        self.prune(&stale, &progress.archived, progress.admitted, Some(progress.put()))?;
        self.progress = progress;
        Ok(())
    }

    /// Rewrites a turn's worth of the `stale` segments without `rounds`, but for changes held after position `admitted`.
    fn prune(&mut self, stale: &[usize], rounds: &RoundSet, admitted: u64, more: Option<Change>) -> Result<(), Error> {
        let (mut next, mut changes) = (self.checkpoint.clone(), Vec::from_iter(more));
        for &number in stale.iter().take(SEGMENTS_PER_TURN) {
            let rest =
                segments::pruned(&segment(&*self.store, number)?, rounds, admitted).map_err(Error::unreadable)?;
            next.segments[number] = rest.oldest;
            changes.push(Change::Put(tables::SEGMENTS, number as u64, rest.value));
        }
        self.save(next, changes)?;
        if stale.len() <= SEGMENTS_PER_TURN { self.store.shrink() } else { Ok(()) }
    }

    fn save(&mut self, next: Checkpoint, mut changes: Vec<Change>) -> Result<(), Error> {
        changes.push(Change::put(tables::STATE, 0, &next));
        self.write(&changes, Durability::Now)?;
        self.checkpoint = next;
        Ok(())
    }
}

fn segment(store: &dyn Store, number: usize) -> Result<veilsum_store::Value, Error> {
    store.get(tables::SEGMENTS, number as u64)?.ok_or_else(|| Error::damaged("a segment is missing"))
}

//! Taking erased streams off the disk: out of the segments, the log, and what the database has left of both.

use veilsum_common::Error;
use veilsum_common::time::{Instant, MINUTE};
use veilsum_core::fields;
use veilsum_store::Change;

use super::{Checkpoint, Journal, LOG_LIFE, SEGMENTS_PER_TURN, segment};
use crate::replica::{StreamLedger, segments, tables};

/// How far that has got. Erasures are counted in enrolments, as [`StreamLedger::forgotten`] does.
#[derive(Clone, Copy, Default)]
pub(super) struct Scrubbing {
    /// No segment has anything of so many erased enrolments.
    done: usize,
    /// The same for the segments before `next_segment`.
    begun: usize,
    next_segment: usize,
    /// The log's records up to this position are gone.
    log_trimmed: u64,
    /// Whether the database's files may still have traces of what was removed.
    has_traces: bool,
    /// The position of a record with a stray, and when it was noticed.
    stray: Option<(u64, Instant)>,
}

fields!(Scrubbing { done, begun, next_segment, log_trimmed, has_traces, stray });

impl Journal {
    /// Does a turn's worth of that. The log keeps a stream that was erased after `log_cutoff`, since older backups cannot be
    /// repaired without those records.
    pub(in crate::replica) fn scrub(
        &mut self,
        ledger: &mut StreamLedger,
        log_cutoff: Instant,
        now: Instant,
    ) -> Result<(), Error> {
        let last_erasure = ledger.erasures.last().map_or(0, |erasure| erasure.position);
        // Replaying the log must meet the same facts as applying it did, so nothing is scrubbed ahead of the checkpoint.
        if self.checkpoint.head.position < last_erasure || self.checkpoint.scrubbing.done < ledger.forgotten() {
            self.checkpoint(ledger, now)?;
        }
        self.scrub_segments(ledger)?;
        let due = ledger
            .erasures
            .iter()
            .rev()
            .find(|erasure| erasure.requested <= log_cutoff && erasure.position <= self.confirmed);
        if let Some(erasure) = due.filter(|erasure| erasure.position > self.checkpoint.scrubbing.log_trimmed) {
            self.trim_log_through(erasure.position)?;
        }
        Ok(())
    }

    /// Writes the database's files anew if they have traces. Uploads wait for that, so it is done once in `interval` at most.
    pub(in crate::replica) fn remove_traces(&mut self, interval: i64, now: Instant) -> Result<(), Error> {
        let (scrubbing, (last, wait)) = (self.checkpoint.scrubbing, self.last_scrub);
        if !scrubbing.has_traces || scrubbing.done < scrubbing.begun || now.abs_diff(last) < wait.unsigned_abs() {
            return Ok(());
        }
        self.last_scrub = (now, interval.min(MINUTE));
        self.store.scrub()?;
        self.last_scrub = (now, interval);
        let scrubbing = Scrubbing { has_traces: false, ..scrubbing };
        self.save(Checkpoint { scrubbing, ..self.checkpoint.clone() }, Vec::new())
    }

    /// Takes refused enrolments and their uploads out of the log. Each waits for `life` at least, and twice that at most.
    pub(in crate::replica) fn drop_strays(
        &mut self,
        ledger: &mut StreamLedger,
        life: i64,
        now: Instant,
    ) -> Result<(), Error> {
        let Scrubbing { stray, log_trimmed, .. } = self.checkpoint.scrubbing;
        match stray.filter(|&(position, _)| position > log_trimmed) {
            Some((position, noticed))
                if position <= self.confirmed && noticed.saturating_add(life.max(LOG_LIFE)) <= now =>
            {
                self.trim_log_through(position)
            }
            None if ledger.summary.last_stray > log_trimmed => {
                self.checkpoint(ledger, now)?;
                let mut next = self.checkpoint.clone();
                next.scrubbing.stray = Some((ledger.summary.last_stray, now));
                self.save(next, Vec::new())
            }
            _ => Ok(()),
        }
    }

    /// Whether a completed erasure has yet to leave the segments or the files.
    pub(in crate::replica) fn is_scrubbing(&self, ledger: &StreamLedger) -> bool {
        self.checkpoint.scrubbing.has_traces || self.checkpoint.scrubbing.done < ledger.forgotten()
    }

    /// The position up to which no record is left of any erased stream.
    pub(in crate::replica) fn log_trimmed(&self) -> u64 {
        self.checkpoint.scrubbing.log_trimmed
    }

    fn scrub_segments(&mut self, ledger: &StreamLedger) -> Result<(), Error> {
        if self.checkpoint.scrubbing.done == ledger.forgotten() {
            return Ok(());
        }
        let (mut next, mut changes) = (self.checkpoint.clone(), Vec::new());
        let Checkpoint { scrubbing, segments: oldest, .. } = &mut next;
        if scrubbing.begun == scrubbing.done {
            (scrubbing.begun, scrubbing.next_segment) = (ledger.forgotten(), 0);
        }
        for number in (scrubbing.next_segment..oldest.len()).take(SEGMENTS_PER_TURN) {
            let old = segment(&*self.store, number)?;
            let rest = segments::scrubbed(&old, ledger).map_err(Error::unreadable)?;
            if rest.value.expose().len() != old.expose().len() {
                oldest[number] = rest.oldest;
                changes.push(Change::Put(tables::SEGMENTS, number as u64, rest.value));
            }
            scrubbing.next_segment = number + 1;
        }
        if scrubbing.next_segment == oldest.len() {
            (scrubbing.done, scrubbing.has_traces) = (scrubbing.begun, true);
        }
        self.save(next, changes)
    }

    /// The other server has made an erasure's record durable once it has confirmed it, so it needs none up to there again.
    fn trim_log_through(&mut self, position: u64) -> Result<(), Error> {
        let mut next = self.checkpoint.clone();
        let is_in_log = self.store.first(tables::LOG, 0..position + 1)?.is_some();
        let last = next.epochs.iter().find(|epoch| epoch.last_position >= position).filter(|_| is_in_log);
        next.log_starts = last.map(|epoch| epoch.ended).or(next.log_starts);
        next.epochs.retain(|epoch| epoch.last_position > position);
        (next.scrubbing.log_trimmed, next.scrubbing.has_traces) = (position, true);
        self.save(next, vec![Change::Remove(tables::LOG, 0..position + 1)])
    }
}

//! Changes to readings: which count at once, and which are held until both operators admit them.
//!
//! In exact mode, two answers that differ by one stream's late, revised or withdrawn reading would show that reading. So
//! a change to a sealed round is stored and acknowledged, while queries go on adding up what they did before.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use veilsum_common::Reason;
use veilsum_core::{fields, variants};
use veilsum_protocol::{EncryptedRun, Outcome, Stretches, Upload};
use veilsum_sfss::RoundSet;
use veilsum_task::Round;

use super::{StreamLedger, refuse_if};
use crate::archive::{Export, Offload, Part};
use crate::replica::holdings::Slot;
use crate::store::check_runs;

/// The most uploads of one enrolment that are held.
const MAX_HOLDS: usize = 4096;

/// About how many times over all its values may be.
const MAX_HELD_COPIES: u64 = 8;

/// A change to one enrolment's readings.
#[derive(Clone)]
pub(in crate::replica) enum Change {
    /// Late or revised values, sorted as in an upload.
    Readings(Vec<EncryptedRun>),
    /// These rounds lose their values.
    Drop(RoundSet),
}

variants!(Change, "held change" { 0 => Readings(runs), 1 => Drop(rounds) });

/// A change that awaits admission, and the position of its record in the log.
#[derive(Clone)]
pub(in crate::replica) struct Hold {
    pub(in crate::replica) position: u64,
    pub(in crate::replica) change: Change,
}

fields!(Hold { position, change });

/// How much awaits admission.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeldChanges {
    /// Pairs of a stream and a round that would gain, change or lose a value.
    pub readings: u64,
    /// The streams that these belong to.
    pub streams: u64,
    /// The streams that are to be erased.
    pub erasures: u64,
}

impl Change {
    fn rounds(&self) -> RoundSet {
        match self {
            Change::Readings(runs) => runs.iter().map(EncryptedRun::rounds).collect(),
            Change::Drop(rounds) => rounds.clone(),
        }
    }
}

impl StreamLedger {
    fn held_runs(&self, number: usize) -> impl Iterator<Item = &EncryptedRun> {
        self.held.get(&number).into_iter().flatten().flat_map(|hold| match &hold.change {
            Change::Readings(runs) => &runs[..],
            Change::Drop(_) => &[],
        })
    }

    /// The newest values that a member has, admitted or not.
    pub(in crate::replica) fn stored(&self, number: usize) -> Cow<'_, Stretches> {
        let mut stored = Cow::Borrowed(&self.members[number].counted);
        for run in self.held_runs(number) {
            stored.to_mut().raise(&run.stretch());
        }
        stored
    }

    /// The ciphertexts of [`StreamLedger::stored`] for `rounds`, except those in the archive.
    pub(in crate::replica) fn ciphertexts(&self, number: usize, rounds: &RoundSet) -> Upload {
        let (member, stored) = (&self.members[number], self.stored(number).within(rounds));
        let mut runs = self.holdings.runs(member.slot, rounds);
        runs.extend(self.held_runs(number).filter(|run| rounds.first_within(&run.rounds()).is_some()).cloned());
        Upload::sorted(member.id, Upload { enrolment: member.id, runs }.same_as(&stored).runs)
    }

    /// A value counts only in a higher generation than is stored. Older ones are passed over, so that uploads may come in
    /// any order. A replay is told from a conflict, so that a device that lost its receipt learns the truth.
    pub(in crate::replica) fn judge_upload(&self, upload: &Upload) -> Result<(), Reason> {
        let number = self.live_number(&upload.enrolment)?;
        let (member, stored) = (&self.members[number], self.stored(number));
        refuse_if(member.is_expelled, Reason::Expelled)?;
        check_runs(self.task.as_of(member.slot.version), &upload.runs).map_err(|_| Reason::Malformed)?;
        let mut is_conflict = false;
        if upload.meets(&stored) {
            let same = upload.same_as(&stored);
            is_conflict = !same.runs.is_empty();
            if upload.newer_than(&stored).runs.is_empty() {
                // What the engine has at hand decides only the reason for a refusal.
                let theirs = self.ciphertexts(number, &same.rounds()).same_as(&same.stretches());
                let is_same = same.same_as(&theirs.stretches()).words().eq(theirs.words());
                return Err(if is_same { Reason::Replay } else { Reason::Conflict });
            }
        }
        let rounds = upload.rounds().hull().ok_or(Reason::Malformed)?;
        refuse_if(rounds.start < self.summary.first_kept, Reason::Purged)?;
        refuse_if(rounds.start < member.from || rounds.end > member.until, Reason::Withdrawn)?;
        refuse_if(rounds.end > self.task.rounds_of(member.slot.version).end, Reason::Amended)?;
        refuse_if(is_conflict, Reason::Conflict)?;
        refuse_if(self.is_overheld(number, &stored) && self.summary.sealed.meets(&upload.rounds()), Reason::TooManyHeld)
    }

    /// Keeps a device that revises the same rounds for ever from filling the memory.
    fn is_overheld(&self, number: usize, stored: &Stretches) -> bool {
        let Some(holds) = self.held.get(&number) else { return false };
        let count = |rounds: &Range<Round>| rounds.end.abs_diff(rounds.start);
        let held: u64 = self.held_runs(number).map(|run| count(&run.rounds())).sum();
        let values: u64 = stored.iter().map(|stretch| count(&stretch.rounds)).sum();
        holds.len() >= MAX_HOLDS || held > MAX_HELD_COPIES * values + MAX_HOLDS as u64
    }

    /// Takes an upload that has been judged.
    pub(super) fn accept(&mut self, mut upload: Upload) -> Outcome {
        let (number, mut outcome) = (self.numbers[&upload.enrolment], Outcome::Accepted);
        let stored = self.stored(number);
        if upload.meets(&stored) {
            upload = upload.newer_than(&stored);
        }
        let sealed = &self.summary.sealed;
        if self.task.holds_changes() && upload.runs.iter().any(|run| sealed.first_within(&run.rounds()).is_some()) {
            let held = upload.within(sealed);
            (upload, outcome) = (upload.within(&upload.rounds().without(sealed)), Outcome::Held);
            self.hold(number, Change::Readings(held.runs));
        }
        if !upload.runs.is_empty() {
            self.note_change(|| upload.rounds());
            self.add_readings(number, &upload.runs);
            self.recent_facts.add_readings(upload);
        }
        outcome
    }

    /// Counts the part of an upload that is newer than what the member has.
    pub(in crate::replica) fn add_newer_readings(&mut self, number: usize, upload: &Upload) {
        let counted = &self.members[number].counted;
        if upload.meets(counted) {
            self.add_readings(number, &upload.newer_than(counted).runs);
        } else {
            self.add_readings(number, &upload.runs);
        }
    }

    fn add_readings(&mut self, number: usize, runs: &[EncryptedRun]) {
        let member = &mut self.members[number];
        for run in runs {
            member.counted.set(run.stretch());
            self.summary.reported.cover(run.rounds());
            self.unarchived.cover(run.rounds());
            self.newest = self.newest.max(Some(run.rounds().end));
        }
        self.holdings.insert(member.slot, runs);
    }

    pub(super) fn drop_readings(&mut self, number: usize, rounds: &RoundSet) {
        let lost = self.members[number].counted.within(rounds).rounds();
        self.is_sealed_data_new |= self.summary.sealed.meets(&lost);
        self.note_change(|| lost);
        self.remove_readings(number, rounds);
    }

    /// Stops counting a member's values in `rounds`.
    pub(in crate::replica) fn remove_readings(&mut self, number: usize, rounds: &RoundSet) {
        self.members[number].counted.remove(rounds);
        self.holdings.remove(self.members[number].slot, rounds.clone());
    }

    /// In dp mode, an answer can be worked out again only while none of its rounds has changed.
    fn note_change(&mut self, rounds: impl FnOnce() -> RoundSet) {
        if self.task.budget().is_none() {
            return;
        }
        for rounds in rounds().shared_with(&self.summary.sealed).ranges() {
            let changed = &mut self.summary.changed;
            let after = changed.range(..=rounds.end).next_back().map_or(0, |(_, &position)| position);
            for round in Vec::from_iter(changed.range(rounds.clone()).map(|(&round, _)| round)) {
                changed.remove(&round);
            }
            changed.extend([(rounds.start, self.position), (rounds.end, after)]);
        }
    }

    /// In dp mode, whether any of `rounds`, which were sealed by `position`, has changed since.
    pub(in crate::replica) fn has_changed(&self, rounds: &RoundSet, position: u64) -> bool {
        rounds.ranges().any(|rounds| {
            let at_start = self.summary.changed.range(..=rounds.start).next_back();
            at_start.into_iter().chain(self.summary.changed.range(rounds)).any(|(_, &changed)| changed > position)
        })
    }

    pub(super) fn hold(&mut self, number: usize, change: Change) {
        let hold = Hold { position: self.position, change };
        self.recent_facts.add_hold(self.members[number].id, &hold);
        self.add_hold(number, hold);
    }

    pub(in crate::replica) fn add_hold(&mut self, number: usize, hold: Hold) {
        self.held.entry(number).or_default().push(hold);
    }

    /// Lets the changes count that were held up to position `through`, in their order.
    pub(super) fn admit(&mut self, through: u64) {
        for (number, holds) in std::mem::take(&mut self.held) {
            for hold in holds {
                match hold.change {
                    _ if hold.position > through => self.add_hold(number, hold),
                    Change::Readings(runs) => self.add_readings(number, &runs),
                    Change::Drop(rounds) => self.drop_readings(number, &rounds),
                }
            }
        }
        self.complete_erasures(|erasure| erasure.position <= through);
        (self.summary.admitted, self.is_sealed_data_new) = (through, true);
    }

    /// Whether anything is held that the log had by `position`.
    pub(in crate::replica) fn holds_through(&self, position: u64) -> bool {
        let firsts = self.held.values().filter_map(|holds| holds.first()).map(|hold| hold.position);
        firsts.chain(self.pending_erasures().map(|erasure| erasure.position)).any(|own| own <= position)
    }

    /// What is held in `rounds`.
    pub(in crate::replica) fn held_in(&self, rounds: &RoundSet) -> HeldChanges {
        let holds =
            self.held.iter().flat_map(|(&number, holds)| holds.iter().map(move |hold| (number, hold.change.rounds())));
        let erasing = self.pending_erasures().flat_map(|erasure| &erasure.members);
        let mut by_device = HashMap::<u32, RoundSet>::new();
        for (number, changed) in holds.chain(erasing.map(|&number| (number, self.members[number].counted.rounds()))) {
            for changed in changed.shared_with(rounds).ranges() {
                by_device.entry(self.members[number].device).or_default().cover(changed);
            }
        }
        let (readings, streams) = (by_device.values().map(RoundSet::count).sum(), by_device.len() as u64);
        HeldChanges { readings, streams, erasures: self.pending_erasures().count() as u64 }
    }

    pub(in crate::replica) fn purge(&mut self, before: Round) {
        let (purged, kept) = (RoundSet::from(Round::MIN..before), RoundSet::from(before..Round::MAX));
        (self.summary.first_kept, self.is_sealed_data_new) = (before, true);
        self.summary.reported = self.summary.reported.shared_with(&kept);
        for member in &mut self.members {
            member.counted.remove(&purged);
        }
        for Hold { change, .. } in self.held.values_mut().flatten() {
            *change = match std::mem::replace(change, Change::Readings(Vec::new())) {
                Change::Readings(runs) => Change::Readings(Upload { enrolment: [0; 16], runs }.within(&kept).runs),
                Change::Drop(rounds) => Change::Drop(rounds.shared_with(&kept)),
            };
        }
        self.holdings.purge(before);
    }

    /// While loading, counts what a shard's files have, as far as nothing newer is known.
    pub(in crate::replica) fn add_filed(&mut self, export: &Export) {
        for (stream, filed) in export.shard.streams.clone().zip(&export.filed) {
            let number = self.number_at(Slot { version: export.version, stream });
            for stretch in filed {
                self.members[number].counted.raise(stretch);
                self.summary.reported.cover(stretch.rounds.clone());
                self.newest = self.newest.max(Some(stretch.rounds.end));
            }
        }
    }

    /// Has the engine read a shard from its files, apart from the values there that no longer count.
    pub(in crate::replica) fn offload(&mut self, export: &Export) {
        let (measures, streams) = (self.task.as_of(export.version).measures().len(), &export.shard.streams);
        let (mut live, mut superseded) = (vec![vec![RoundSet::default(); streams.len()]; measures], Vec::new());
        for (stream, filed) in streams.clone().zip(&export.filed) {
            let counted = &self.members[self.number_at(Slot { version: export.version, stream })].counted;
            for stretch in filed {
                let own =
                    counted.rounds_where(stretch.measure, &stretch.rounds, |counted| counted == stretch.generation);
                for rounds in RoundSet::from(stretch.rounds.clone()).without(&own).ranges() {
                    let mut dead = stretch.over(rounds);
                    dead.generation += 1;
                    superseded.push((stream, dead));
                }
                let live = &mut live[usize::from(stretch.measure)][stream - streams.start];
                own.ranges().for_each(|rounds| live.cover(rounds));
            }
        }
        self.holdings.offload(export.version, Offload { part: Part { shard: export.shard.clone(), superseded }, live });
    }
}

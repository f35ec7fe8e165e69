//! Erasing a stream. Its unsealed readings go at once. Its id, keys and other readings go when the erasure is *complete*:
//! in exact mode on admission or after `erase_within`, and otherwise at once.

use veilsum_common::time::Instant;
use veilsum_core::Secret;
use veilsum_protocol::{EnrolmentId, Erasure, ErasureMark, Mark};
use veilsum_sfss::RoundSet;
use veilsum_task::Round;

use super::{Life, StreamLedger};

/// One stream's erasure.
pub(in crate::replica) struct ErasureRecord {
    /// The position of its record. No later record names the stream.
    pub(in crate::replica) position: u64,
    pub(in crate::replica) requested: Instant,
    pub(in crate::replica) members: Vec<usize>,
}

impl StreamLedger {
    /// Whether the enrolment's erasure has begun.
    pub(in crate::replica) fn is_erased(&self, id: &EnrolmentId) -> bool {
        self.member(id).map_or_else(|| self.is_forgotten(id), |member| member.life != Life::Live)
    }

    /// Whether the erasure has begun of a device that enrolled itself as `stream`, with this mark.
    pub(in crate::replica) fn has_erased(&self, stream: &str, mark: Mark) -> bool {
        let has_mark = |erasure: &ErasureRecord| erasure.members.iter().any(|&own| mark.is_on(&self.members[own].id));
        self.erased.range(mark.ids()).next().is_some()
            || (self.erasing.contains(stream) && self.pending_erasures().any(has_mark))
    }

    /// Whether the enrolment's erasure is complete.
    pub(in crate::replica) fn is_forgotten(&self, id: &EnrolmentId) -> bool {
        self.erased.contains(id)
    }

    /// The number of enrolments whose erasure is complete.
    pub(in crate::replica) fn forgotten(&self) -> usize {
        self.erased.len()
    }

    pub(in crate::replica) fn pending_erasures(&self) -> impl Iterator<Item = &ErasureRecord> {
        self.erasures
            .iter()
            .filter(|erasure| erasure.members.iter().any(|&own| self.members[own].life == Life::Erasing))
    }

    /// Erases the stream of a live member.
    fn erase_stream(&mut self, number: usize, requested: Instant) {
        let members: Vec<usize> = self.lineage(self.latest[&self.members[number].stream]).collect();
        let mut dropped = RoundSet::from(Round::MIN..Round::MAX);
        if self.task.holds_changes() {
            dropped = dropped.without(&self.summary.sealed);
        }
        let (position, ids) = (self.position, members.iter().map(|&own| self.members[own].id).collect());
        self.recent_facts.add_erasure(position, requested, ids, &dropped);
        for &number in &members {
            self.drop_readings(number, &dropped);
        }
        let is_complete = members.iter().all(|&own| self.members[own].counted.is_empty());
        self.add_erasure(ErasureRecord { position, requested, members: members.clone() });
        if is_complete {
            self.complete_erasures(|erasure| erasure.members == members);
        }
    }

    /// Takes an erasure as far as the mark says. One of an enrolment that the log lacks keeps it out for good.
    pub(super) fn erase(&mut self, ErasureMark { erasure, is_complete }: ErasureMark) {
        let number = self.number(&erasure.enrolment);
        if let Some(number) = number.filter(|&number| self.members[number].life == Life::Live) {
            self.erase_stream(number, erasure.requested);
        }
        match number {
            Some(number) if is_complete => self.complete_erasures(|own| own.members.contains(&number)),
            None if !self.is_forgotten(&erasure.enrolment) => self.complete(erasure),
            _ => {}
        }
    }

    /// Ends the stream's life, and leaves its readings to the caller.
    pub(in crate::replica) fn add_erasure(&mut self, erasure: ErasureRecord) {
        for &number in &erasure.members {
            let member = &mut self.members[number];
            // While loading, the id may already belong to a stream that enrolled after the erasure.
            if self.latest.get(&member.stream) == Some(&number) {
                self.latest.remove(&member.stream);
            }
            (member.tag_key, member.verifier) = (Secret::new([0; 32]), None);
            if member.life == Life::Live {
                member.life = Life::Erasing;
                self.erasing.insert(member.stream.clone());
            }
            let erasure = Erasure { enrolment: member.id, requested: erasure.requested };
            self.new_commitments.erasures.push(ErasureMark { erasure, is_complete: false });
        }
        self.erasures.push(erasure);
    }

    pub(super) fn complete_erasures(&mut self, is_due: impl Fn(&ErasureRecord) -> bool) {
        let mut due = Vec::new();
        for ErasureRecord { requested, members, .. } in self.pending_erasures().filter(|erasure| is_due(erasure)) {
            due.extend(members.iter().map(|&own| Erasure { enrolment: self.members[own].id, requested: *requested }));
        }
        for erasure in due {
            self.complete(erasure);
        }
    }

    fn complete(&mut self, erasure: Erasure) {
        let mark = ErasureMark { erasure, is_complete: true };
        self.recent_facts.add(&mark);
        if let Some(number) = self.forget(mark) {
            self.drop_readings(number, &(Round::MIN..Round::MAX).into());
        }
    }

    /// Wipes an enrolment's keys and held changes, and leaves its readings to the caller. Returns its number, if the log
    /// has it.
    pub(in crate::replica) fn forget(&mut self, mark: ErasureMark) -> Option<usize> {
        let id = mark.erasure.enrolment;
        self.erased.insert(id);
        self.new_commitments.erasures.push(mark);
        let number = self.number(&id)?;
        self.members[number].life = Life::Erased;
        self.erasing.remove(&std::mem::take(&mut self.members[number].stream));
        self.held.remove(&number);
        self.holdings.wipe_keys(self.members[number].slot);
        Some(number)
    }
}

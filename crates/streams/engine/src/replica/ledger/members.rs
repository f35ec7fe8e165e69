//! Enrolments: how they begin, follow each other and end.

use std::sync::Arc;

use veilsum_common::Reason;
use veilsum_core::codec::{Decode, DecodeError};
use veilsum_core::prf::SymmetricKey;
use veilsum_core::{Role, Secret};
use veilsum_protocol::{DeviceKeys, Ending, Enrolment, EnrolmentId, HeldEnrolment, Stretches, Terms};
use veilsum_sfss::RoundSet;
use veilsum_task::{Round, Task, Version};
use veilsum_validity::Verifier;

use super::{Change, StreamLedger, refuse_if};
use crate::keys::Keys;
use crate::replica::holdings::Slot;
use crate::replica::verification::Subject;

pub(in crate::replica) const UNFITTING: DecodeError = DecodeError::Invalid("enrolment");

/// The contents of this server's envelope.
pub(in crate::replica) struct Opened {
    pub(in crate::replica) keys: DeviceKeys,
    pub(in crate::replica) trees: Keys,
    pub(in crate::replica) version: Version,
}

impl Opened {
    /// Reads encoded [`DeviceKeys`] for one version of the task, and checks them against the public terms.
    pub(in crate::replica) fn new(
        task: &Task,
        role: Role,
        terms: &Terms,
        contents: &[u8],
    ) -> Result<Opened, DecodeError> {
        let keys = DeviceKeys::decode(contents)?;
        let enrolment = Enrolment::decode(keys.enrolment.expose())?;
        let trees = Keys::decode(task, role, &enrolment)?;
        ((enrolment.task, enrolment.id, &enrolment.stream) == (task.digest(), terms.id, &terms.stream))
            .then_some(Opened { keys, trees, version: task.version() })
            .ok_or(UNFITTING)
    }

    pub(in crate::replica) fn subject(&self) -> Subject {
        Subject { version: self.version, verifier: self.trees.verifier().cloned() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::replica) enum Life {
    Live,
    /// It takes nothing more, and its readings in sealed rounds count until the erasure is admitted.
    Erasing,
    Erased,
}

/// One enrolment.
pub(in crate::replica) struct Member {
    pub(in crate::replica) stream: String,
    pub(in crate::replica) tag_key: SymmetricKey,
    /// If its version's devices are verified.
    pub(in crate::replica) verifier: Option<Arc<Verifier>>,
    pub(in crate::replica) life: Life,
    /// Whether its stream has failed a query's check.
    pub(in crate::replica) is_expelled: bool,
    pub(in crate::replica) slot: Slot,
    /// The number of its stream's first enrolment.
    pub(in crate::replica) device: u32,
    /// The values that queries add up, in memory or in the archive.
    pub(in crate::replica) counted: Stretches,
    pub(in crate::replica) id: EnrolmentId,
    pub(super) from: Round,
    /// It takes no reading from this round on.
    pub(super) until: Round,
    /// Each value that `until` has had.
    ends: Vec<Round>,
    predecessor: Option<usize>,
}

impl StreamLedger {
    pub(in crate::replica) fn streams(&self) -> usize {
        self.latest.len()
    }

    pub(in crate::replica) fn has_stream(&self, stream: &str) -> bool {
        self.latest.contains_key(stream)
    }

    pub(in crate::replica) fn streams_left(&self) -> usize {
        self.latest.values().filter(|&&number| self.members[number].until < Round::MAX).count()
    }

    pub(in crate::replica) fn members(&self) -> &[Member] {
        &self.members
    }

    pub(in crate::replica) fn member(&self, id: &EnrolmentId) -> Option<&Member> {
        self.number(id).map(|number| &self.members[number])
    }

    /// A live stream's last enrolment.
    pub(in crate::replica) fn last_member(&self, stream: &str) -> Option<&Member> {
        self.latest.get(stream).map(|&number| &self.members[number])
    }

    pub(in crate::replica) fn number(&self, id: &EnrolmentId) -> Option<usize> {
        self.numbers.get(id).copied()
    }

    pub(in crate::replica) fn number_at(&self, slot: Slot) -> usize {
        self.by_version[usize::from(slot.version)][slot.stream]
    }

    pub(super) fn live_number(&self, id: &EnrolmentId) -> Result<usize, Reason> {
        refuse_if(self.is_erased(id), Reason::Erased)?;
        self.number(id).ok_or(Reason::NotEnrolled)
    }

    /// A member, and its stream's enrolments before it, newest first.
    pub(super) fn lineage(&self, number: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(number), |&later| self.members[later].predecessor)
    }

    /// A stream's enrolments, oldest first.
    pub(in crate::replica) fn enrolments(&self, stream: &str) -> Vec<HeldEnrolment> {
        let describe = |number: usize| {
            let (Member { id, from, until, ends, slot, .. }, stored) = (&self.members[number], self.stored(number));
            HeldEnrolment {
                id: *id,
                version: slot.version,
                rounds: *from..*until,
                ends: ends.clone(),
                readings_end: stored.iter().map(|stretch| stretch.rounds.end).max().unwrap_or(Round::MIN),
                generation: stored.iter().map(|stretch| stretch.generation).max().unwrap_or(0),
            }
        };
        let numbers = self.latest.get(stream).into_iter().flat_map(|&latest| self.lineage(latest));
        let mut enrolments: Vec<HeldEnrolment> = numbers.map(describe).collect();
        enrolments.reverse();
        enrolments
    }

    pub(in crate::replica) fn judge_enrolment(&self, terms: &Terms) -> Result<(), Reason> {
        refuse_if(self.is_erased(&terms.id), Reason::Erased)?;
        refuse_if(self.numbers.contains_key(&terms.id), Reason::Replay)?;
        refuse_if(self.erasing.contains(&terms.stream), Reason::BeingErased)?;
        let replaced = terms.replaces.map(|earlier| self.live_number(&earlier)).transpose()?;
        refuse_if(replaced.is_some_and(|earlier| self.members[earlier].is_expelled), Reason::Expelled)?;
        refuse_if(replaced != self.latest.get(&terms.stream).copied(), Reason::AlreadyEnrolled)
    }

    pub(super) fn judge_ending(&self, number: usize, from: Round) -> Result<(), Reason> {
        refuse_if(self.lineage(number).all(|earlier| self.members[earlier].until <= from), Reason::Replay)
    }

    pub(super) fn enrol(&mut self, terms: Terms, Opened { keys, trees, version }: Opened) {
        if let Some(earlier) = terms.replaces {
            self.end(self.numbers[&earlier], terms.from, Some(version));
        }
        self.recent_facts.add_enrolment(&terms, &keys);
        self.add_member(terms, version, Some((keys.tag_key, trees)));
    }

    /// Without `keys`, it holds the place of an enrolment that has been erased from the disk.
    pub(in crate::replica) fn add_member(
        &mut self,
        terms: Terms,
        version: Version,
        keys: Option<(SymmetricKey, Keys)>,
    ) {
        let (Terms { id, stream, from, replaces }, number) = (terms, self.members.len());
        let predecessor = replaces.and_then(|earlier| self.number(&earlier));
        let device = predecessor.map_or(number as u32, |earlier| self.members[earlier].device);
        let slots = predecessor.into_iter().flat_map(|earlier| self.lineage(earlier)).map(|own| self.members[own].slot);
        let in_store = slots.filter(|slot| slot.version == version).map(|slot| slot.stream).next();

        let slot = Slot { version, stream: self.by_version[usize::from(version)].len() };
        self.by_version[usize::from(version)].push(number);
        self.numbers.insert(id, number);
        let (life, (tag_key, trees)) = (if keys.is_some() { Life::Live } else { Life::Erased }, keys.unzip());
        match life {
            Life::Live => _ = self.latest.insert(stream.clone(), number),
            _ => _ = self.erased.insert(id),
        }
        let (tag_key, counted) = (tag_key.unwrap_or(Secret::new([0; 32])), Stretches::default());
        self.members.push(Member {
            stream,
            tag_key,
            verifier: trees.as_ref().and_then(Keys::verifier).cloned(),
            life,
            is_expelled: false,
            slot,
            device,
            counted,
            id,
            from,
            until: Round::MAX,
            ends: Vec::new(),
            predecessor,
        });
        self.holdings.enrol(version, trees, device, in_store);
    }

    /// Ends an enrolment and those before it, or only those for one `version` of the task.
    pub(super) fn end(&mut self, number: usize, from: Round, version: Option<Version>) {
        for number in self.lineage(number).collect::<Vec<usize>>() {
            let member = &self.members[number];
            if from < member.until && version.is_none_or(|version| version == member.slot.version) {
                self.end_one(number, from, &(Round::MIN..Round::MAX).into());
            }
        }
    }

    /// Drops the member's readings from `from` on: at once if they are `unheld` and nothing holds them, and otherwise on
    /// admission. Two answers that differed by one stream would give it away.
    pub(super) fn end_one(&mut self, number: usize, from: Round, unheld: &RoundSet) {
        let (member, is_final) = (&self.members[number], self.summary.has_final_seals);
        let mut dropped = RoundSet::from(from..member.until);
        if is_final || self.task.holds_changes() {
            dropped = dropped.shared_with(unheld).without(&self.summary.sealed);
        }
        let kept = self.stored(number).rounds().within(&(from..member.until)).without(&dropped);
        let ending = Ending { id: member.id, from, dropped };
        self.recent_facts.add(&ending);
        self.drop_readings(number, &ending.dropped);
        self.add_ending(ending);
        if kept.count() > 0 && !is_final {
            self.hold(number, Change::Drop(kept));
        }
    }

    /// Ends an enrolment, and leaves its readings to the caller. Returns its number.
    pub(in crate::replica) fn add_ending(&mut self, ending: Ending) -> Option<usize> {
        let number = self.number(&ending.id)?;
        self.members[number].until = ending.from;
        self.members[number].ends.push(ending.from);
        self.new_commitments.endings.push(ending);
        Some(number)
    }
}

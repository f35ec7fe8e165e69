//! Putting back what both servers have lost, and telling whether answered rounds have their readings again.

use veilsum_core::fields;
use veilsum_protocol::{Charge, Commitments, Ending, ErasureMark};
use veilsum_sfss::RoundSet;
use veilsum_task::Round;

use super::StreamLedger;

/// The readings that count in the sealed rounds from `first_kept` on.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::replica) struct SealedData {
    pub(in crate::replica) first_kept: Round,
    /// Pairs of an enrolment and a round that have any value.
    pub(in crate::replica) readings: u64,
    /// A checksum of each value's enrolment, measure, round and generation. It guards against accidents only.
    pub(in crate::replica) checksum: u64,
}

fields!(SealedData { first_kept, readings, checksum });

impl StreamLedger {
    /// Those of `commitments` that are not in force.
    pub(in crate::replica) fn lacking(&self, commitments: &Commitments) -> Commitments {
        let goes_on = |ending: &&Ending| {
            !self.is_erased(&ending.id) && self.member(&ending.id).is_none_or(|member| ending.from < member.until)
        };
        let is_undone = |ErasureMark { erasure, is_complete }: &&ErasureMark| match is_complete {
            true => !self.is_forgotten(&erasure.enrolment),
            false => !self.is_erased(&erasure.enrolment),
        };
        let amendments = commitments.amendments.iter().filter(|signed| signed.amendment.version > self.task.version());
        Commitments {
            sealed: commitments.sealed.without(&self.summary.sealed),
            charges: commitments.charges.iter().filter(|charge| !self.accounts.has(charge)).cloned().collect(),
            endings: commitments.endings.iter().filter(goes_on).cloned().collect(),
            erasures: commitments.erasures.iter().filter(is_undone).cloned().collect(),
            amendments: amendments.cloned().collect(),
        }
    }

    /// Each ending drops the rounds that it dropped the first time, so it goes before the seals that came after it.
    /// Amendments and erasures are not put back here: gateways need them before they can send anything again.
    pub(super) fn recover(&mut self, lost: Commitments) {
        for Ending { id, from, dropped } in lost.endings {
            if let Some(number) = self.live_number(&id).ok().filter(|&number| from < self.members[number].until) {
                self.end_one(number, from, &dropped);
            }
        }
        self.seal(&lost.sealed);
        self.recent_facts.add(&Commitments { charges: lost.charges.clone(), ..Commitments::default() });
        self.forfeit(lost.charges);
    }

    pub(in crate::replica) fn add_charge(&mut self, charge: Charge) {
        self.accounts.record(&charge);
        self.new_commitments.charges.push(charge);
    }

    pub(in crate::replica) fn forfeit(&mut self, charges: Vec<Charge>) {
        for charge in charges {
            if !self.accounts.has(&charge) {
                self.accounts.forfeit(&charge);
                self.new_commitments.charges.push(charge);
            }
        }
    }

    pub(in crate::replica) fn sealed_data(&self, first_kept: Round) -> SealedData {
        let (sealed, mut data) = (self.sealed().within(&(first_kept..Round::MAX)), SealedData::default());
        for member in &self.members {
            let (counted, id) = (member.counted.within(&sealed), u128::from_le_bytes(member.id) as u64);
            data.readings += counted.rounds().count();
            for stretch in counted.iter() {
                let key = mix(id ^ u64::from(stretch.measure) << 32 ^ u64::from(stretch.generation));
                let [start, end] = [stretch.rounds.start, stretch.rounds.end].map(|round| mix(key ^ round as u64));
                data.checksum = data.checksum.wrapping_add(end.wrapping_sub(start));
            }
        }
        SealedData { first_kept, ..data }
    }

    /// The pairs of an enrolment and one of `rounds` that have any value, admitted or not.
    pub(in crate::replica) fn readings_in(&self, rounds: &RoundSet) -> u64 {
        (0..self.members.len()).map(|number| self.stored(number).rounds().shared_with(rounds).count()).sum()
    }
}

/// Spreads a word's bits. It is stored, so it must never change.
fn mix(word: u64) -> u64 {
    let product = u128::from(word ^ 0x5851_f42d_4c95_7f2d) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

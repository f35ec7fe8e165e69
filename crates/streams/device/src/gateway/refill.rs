//! Putting entries that both servers have lost into the outbox again, with the ciphertexts that they had.

use std::collections::{BTreeMap, HashSet};

use veilsum_common::{Error, Transport};
use veilsum_protocol::{EnrolmentId, Finding, Lookup, Statement};
use veilsum_sfss::RoundSet;
use veilsum_store::{Change, Durability};
use veilsum_task::{Devices, Round};

use super::catch_up::DEVICES_AT_ONCE;
use super::outbox::{Intent, Payload, Stage, StoredEntry};
use super::state::DeviceState;
use super::{Gateway, tables};

/// Rounds, by the position of their term.
type Adopted = BTreeMap<usize, RoundSet>;

impl Gateway {
    /// Makes the next flush compare every entry with what the servers hold, and send what they lack. A gateway does so
    /// by itself when it finds that their log has gone back.
    pub fn queue_again(&mut self) -> Result<(), Error> {
        let mut known = self.known.clone();
        known.must_refill = true;
        self.set_known(known)
    }

    /// Whether, as last heard, both servers were restored and wait for this gateway to send again what they lost. Their
    /// seals come back only after that, so a flush should come before any late reading is recorded.
    pub fn owes_refill(&self) -> bool {
        self.owes_refill
    }

    pub(super) fn refill(&mut self, leader: &dyn Transport, numbers: &[u32]) -> Result<(), Error> {
        for numbers in numbers.chunks(DEVICES_AT_ONCE) {
            let mut devices =
                numbers.iter().map(|&number| self.load(number)).collect::<Result<Vec<DeviceState>, _>>()?;
            devices.retain(|device| device.barred.is_none());
            let mut lookups: Vec<Lookup> = Vec::new();
            for device in &devices {
                for term in &device.terms {
                    let spent = term.spent().hull();
                    lookups.push(self.lookup(&device.stream, term.id, &term.tag_keys, spent.into_iter().collect()));
                }
            }
            let holdings = self.survey(leader, &lookups, false)?;
            let mut findings = &holdings.findings[..];
            for device in &mut devices {
                let own = findings.split_off(..device.terms.len()).unwrap_or_default();
                let (mut changes, adopted) = self.missing_entries(device, own, holdings.first_kept)?;
                for (position, rounds) in &adopted {
                    let sent = self.sent(device, &device.terms[*position], rounds, &changes)?;
                    let (values, rows) = self.recollect(&sent, rounds).into_parts();
                    self.encrypt(device, *position, (&values, rows.as_deref()), Intent::Revise, &mut changes)?;
                }
                if !adopted.is_empty() {
                    changes.push(device.put());
                    self.store.commit(&changes, Durability::Now)?;
                } else if !changes.is_empty() {
                    self.store.commit(&changes, Durability::Later)?;
                }
            }
        }
        Ok(())
    }

    /// Returns the changes that queue a device's missing entries, and what it must encrypt anew since it
    /// [may not prove](StoredEntry::has_adopted) the old ciphertexts. `findings` has one for each of its terms.
    fn missing_entries(
        &self,
        device: &DeviceState,
        findings: &[Finding],
        first_kept: Round,
    ) -> Result<(Vec<Change>, Adopted), Error> {
        let waiting = self.store.scan(tables::OUTBOX, device.keys()).map(|stored| stored.map(|(key, _)| key));
        let waiting: HashSet<u64> = waiting.collect::<Result<_, _>>()?;
        let finding = |id: &EnrolmentId| {
            device.terms.iter().zip(findings).find(|(term, _)| term.id == *id).map(|(_, finding)| finding)
        };
        let end_of = |id: &EnrolmentId| Some(finding(id)?.enrolments.iter().find(|held| held.id == *id)?.rounds.end);

        let (mut changes, mut adopted) = (Vec::new(), Adopted::new());
        for stored in self.store.scan(tables::HISTORY, device.keys()) {
            let (key, stored) = stored?;
            let mut entry = StoredEntry { stage: Stage::Resent, ..veilsum_store::decode(&stored)? };
            if entry.intent == Intent::Reserve {
                // Its masks may have served other values.
                (entry.stage, entry.intent) = (Stage::Unscreened(None), Intent::Add);
            }
            let is_missing = match &entry.payload {
                _ if waiting.contains(&key) => false,
                Payload::Admission(terms, _) => end_of(&terms.id).is_none(),
                Payload::Statement(Statement::Withdrawal { enrolment, from }) => {
                    let earlier = &device.terms[..device.position(enrolment).map_or(0, |position| position + 1)];
                    earlier.iter().any(|term| end_of(&term.id).is_none_or(|end| end > *from))
                }
                // The end that counts is the servers': they may have lost what ended the enrolment.
                Payload::Statement(Statement::Upload(upload)) => {
                    let taken = first_kept..end_of(&upload.enrolment).unwrap_or(Round::MAX).max(first_kept);
                    let rest = upload.within(&taken.into());
                    entry.payload = finding(&upload.enrolment)
                        .map_or(rest.clone(), |finding| rest.newer_than(&finding.stored))
                        .into();
                    entry.payload.rounds().count() > 0
                }
                Payload::Statement(_) | Payload::Erasure(_) => false,
            };
            let is_verified =
                |&position: &usize| self.task.as_of(device.terms[position].version).devices() == Devices::Verified;
            match entry.payload.author().and_then(|id| device.position(&id)).filter(is_verified) {
                Some(position) if is_missing && entry.has_adopted => {
                    let rounds = adopted.entry(position).or_default();
                    *rounds = rounds.with(&entry.payload.rounds());
                }
                _ => changes.extend(is_missing.then(|| entry.in_outbox(key))),
            }
        }
        Ok((changes, adopted))
    }
}

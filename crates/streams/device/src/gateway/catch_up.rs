//! Learning the enrolments, withdrawals and erasures that a later state of this store has made.

use rand_core::TryCryptoRng;
use veilsum_common::{Digest, Error, Reason, Transport};
use veilsum_protocol::{EnrolmentId, Finding, HeldEnrolment, Lookup, Statement};
use veilsum_sfss::RoundSet;
use veilsum_store::Change;
use veilsum_store::Durability;
use veilsum_task::Round;

use super::outbox::{Intent, Payload, StoredEntry};
use super::state::{DeviceState, Term};
use super::transaction::Transaction;
use super::{Gateway, Readings, Report, tables};

/// The devices that are compared with the servers in one go.
pub(super) const DEVICES_AT_ONCE: usize = 2000;

impl Gateway {
    /// Compares the store with what the servers hold, in case either was put back from a copy: it learns the amendments,
    /// enrolments, withdrawals and erasures that it lacks, and puts entries that the servers lack into the outbox again.
    ///
    /// [`Gateway::flush`] begins with this. Calling it before [`Gateway::record`] or [`Gateway::withdraw`] too lets
    /// these go by what the servers know, and by their rules for the time zone.
    pub fn catch_up<R: TryCryptoRng + ?Sized>(
        &mut self,
        leader: &dyn Transport,
        rng: &mut R,
        report: &mut Report,
    ) -> Result<(), Error> {
        self.level_with(leader, rng, report).map(drop)
    }

    /// Learns of `stream` from the servers, if a later state of this store has enrolled it and this one has not.
    pub fn recall(&mut self, leader: &dyn Transport, stream: &str) -> Result<(), Error> {
        if self.numbers.contains_key(stream)
            || stream.len() > veilsum_protocol::MAX_STREAM_ID_BYTES
            || self.awaits_erasure(stream)?
        {
            return Ok(());
        }
        let mut devices = [DeviceState::new(self.streams.len() as u32, stream)];
        let held = self.find_enrolments(leader, &devices)?.remove(0).enrolments;
        devices[0].has_rejoined = self.is_erased(stream);
        devices[0].terms.extend(held.iter().map(|held| self.learnt_term(held)));
        if !held.is_empty() {
            self.store.commit(&[devices[0].put()], Durability::Now)?;
            self.add_stream(stream);
        }
        Ok(())
    }

    /// Catches up, and returns the loss that the servers wait for this gateway to make good, if there is one.
    pub(super) fn level_with<R: TryCryptoRng + ?Sized>(
        &mut self,
        leader: &dyn Transport,
        rng: &mut R,
        report: &mut Report,
    ) -> Result<Option<Digest>, Error> {
        let refill = self.survey(leader, &[], false)?.refill;
        let (must_learn, must_refill) = (self.known.must_learn, self.known.must_refill || refill.is_some());
        if must_learn || must_refill {
            // All of them, so that the servers cannot tell which the gateway is unsure of.
            let all = self.sorted(self.numbers.values().copied());
            self.learn_enrolments(leader, &all, rng, report)?;
            let all = self.sorted(self.numbers.values().copied());
            if refill.is_some() && refill != self.known.retired_after {
                self.retire_all(&all)?;
            }
            if must_refill {
                self.refill(leader, &all)?;
            }
            let mut known = self.known.clone();
            (known.must_learn, known.must_refill) = (false, known.must_refill && !must_refill);
            known.retired_after = refill.or(known.retired_after);
            self.set_known(known)?;
        }
        self.scrub().map(|()| refill)
    }

    /// Servers that have lost records cannot say whether a later state of this store sent them any.
    fn retire_all(&mut self, numbers: &[u32]) -> Result<(), Error> {
        for numbers in numbers.chunks(DEVICES_AT_ONCE) {
            let mut changes = Vec::new();
            for &number in numbers {
                let mut device = self.load(number)?;
                device.terms.iter_mut().for_each(|term| term.must_retire = true);
                changes.push(device.put());
            }
            self.store.commit(&changes, Durability::Now)?;
        }
        Ok(())
    }

    pub(super) fn learn_enrolments<R: TryCryptoRng + ?Sized>(
        &mut self,
        leader: &dyn Transport,
        numbers: &[u32],
        rng: &mut R,
        report: &mut Report,
    ) -> Result<(), Error> {
        for numbers in numbers.chunks(DEVICES_AT_ONCE) {
            let devices = numbers.iter().map(|&number| self.load(number)).collect::<Result<Vec<DeviceState>, _>>()?;
            let (findings, mut transaction) = (self.find_enrolments(leader, &devices)?, Transaction::new(report));
            let mut erased = Vec::new();
            for (mut device, finding) in devices.into_iter().zip(findings) {
                transaction.begin_device();
                if finding.is_erased {
                    erased.push(device.number);
                // An operator's expulsion is no withdrawal, and its rows are refused as revoked.
                } else if finding.barred.is_none()
                    && self.adopt(&mut device, &finding.enrolments, rng, &mut transaction)?
                {
                    transaction.changes.push(device.put());
                }
            }
            self.finish(transaction, report)?;
            erased.into_iter().try_for_each(|number| self.erase_device(number, false))?;
        }
        Ok(())
    }

    /// A finding for each device, with no enrolments if its stream has none or is another gateway's.
    fn find_enrolments(&mut self, leader: &dyn Transport, devices: &[DeviceState]) -> Result<Vec<Finding>, Error> {
        let by_id = |gateway: &Gateway, device: &DeviceState, id: EnrolmentId| match device.term(&id) {
            Some(term) => gateway.lookup(&device.stream, id, &term.tag_keys, RoundSet::default()),
            None => gateway.lookup(&device.stream, id, &gateway.enrolment_keys.tag_keys(&id), RoundSet::default()),
        };
        let first_of = |device: &DeviceState| device.terms.first().map(|term| term.id).unwrap_or_default();
        let lookups: Vec<Lookup> = devices.iter().map(|device| by_id(self, device, first_of(device))).collect();
        let mut findings = self.survey(leader, &lookups, false)?.findings;

        let (mut unproven, mut lookups) = (Vec::new(), Vec::new());
        for (finding, device) in findings.iter_mut().zip(devices) {
            if let Some(first) = finding.first {
                lookups.push(by_id(self, device, first));
                unproven.push(finding);
            }
        }
        if !lookups.is_empty() {
            for (finding, proven) in unproven.into_iter().zip(self.survey(leader, &lookups, false)?.findings) {
                *finding = proven;
            }
        }
        Ok(findings)
    }

    fn learnt_term(&self, held: &HeldEnrolment) -> Term {
        let term = Term::new(held.id, held.version, held.rounds.clone(), self.enrolment_keys.tag_keys(&held.id));
        Term { held_end: held.readings_end, must_retire: true, ..term }
    }

    /// Makes the device's terms fit the enrolments that the servers hold. Returns whether that has changed it.
    fn adopt<R: TryCryptoRng + ?Sized>(
        &self,
        device: &mut DeviceState,
        held: &[HeldEnrolment],
        rng: &mut R,
        transaction: &mut Transaction,
    ) -> Result<bool, Error> {
        let shared = device.terms.iter().zip(held).take_while(|(term, held)| term.id == held.id).count();
        // Sent as it is, a re-enrolment that overlooks readings would drop them, and one that overlooks a withdrawal
        // would undo it.
        let is_overtaken = device.terms[shared..].iter().any(|next| {
            let overlooks = |(term, held): (&Term, &HeldEnrolment)| {
                let has_more =
                    term.version == next.version && held.readings_end > next.rounds.start.max(term.known_end());
                has_more || held.rounds.end < term.rounds.end
            };
            device.terms.iter().zip(held).any(overlooks)
        });
        let mut has_changed = false;
        for (term, held) in device.terms.iter_mut().zip(held).take(shared) {
            has_changed |= term.compare(held) || held.rounds.end < term.rounds.end;
            term.rounds.end = term.rounds.end.min(held.rounds.end);
        }
        if held.len() == shared && !is_overtaken {
            return Ok(has_changed);
        }
        let void = device.terms.split_off(shared);
        for (term, held) in device.terms.iter_mut().zip(held) {
            term.rounds.end = held.rounds.end;
        }
        device.terms.extend(held[shared..].iter().map(|held| self.learnt_term(held)));
        self.record_again(device, &void, held, rng, transaction)?;
        Ok(true)
    }

    /// Takes back the entries that rest on `void` terms, which the servers will never accept, and records what they
    /// said under the device's present terms.
    fn record_again<R: TryCryptoRng + ?Sized>(
        &self,
        device: &mut DeviceState,
        void: &[Term],
        held: &[HeldEnrolment],
        rng: &mut R,
        transaction: &mut Transaction,
    ) -> Result<(), Error> {
        let (stream, keys) = (device.stream.clone(), device.keys());
        device.barred.take_if(|reason| *reason == Reason::AlreadyEnrolled);
        let void_term = |id: &EnrolmentId| void.iter().find(|term| term.id == *id);
        let removal = |key: u64| [Change::remove(tables::HISTORY, key), Change::remove(tables::OUTBOX, key)];
        for stored in self.store.scan(tables::HISTORY, keys) {
            let (key, stored) = stored?;
            let StoredEntry { payload, intent, rows, .. } = veilsum_store::decode(&stored)?;
            let (term, re_enrol_from, sent) = match payload {
                Payload::Admission(terms, _) => {
                    let Some(term) = void_term(&terms.id) else { continue };
                    // The first in a version changes nothing, and is made again if readings need it.
                    let is_earlier = |other: &&Term| other.id != term.id;
                    let mut earlier = device.terms.iter().chain(void.iter().take_while(is_earlier));
                    let is_change = terms.replaces.is_some() && earlier.any(|other| other.version == term.version);
                    (term, is_change.then_some(terms.from), Vec::new())
                }
                Payload::Statement(Statement::Upload(upload)) => {
                    let Some(term) = void_term(&upload.enrolment) else { continue };
                    (term, None, self.open_upload(term, upload, rows.as_ref())?)
                }
                Payload::Statement(Statement::Withdrawal { enrolment, from }) => {
                    // One that the servers have applied may have been followed by a rejoining.
                    let is_applied = held.iter().any(|held| held.id == enrolment && held.ends.contains(&from));
                    if !is_applied
                        && (void_term(&enrolment).is_some() || self.store.get(tables::OUTBOX, key)?.is_some())
                    {
                        transaction.changes.extend(removal(key));
                        device.withdraw(from, &mut transaction.changes);
                    }
                    continue;
                }
                Payload::Statement(_) | Payload::Erasure(_) => continue,
            };
            transaction.changes.extend(removal(key));
            let Some(attributes) = self.task.codes_from(self.task.as_of(term.version), term.attributes.expose()) else {
                continue;
            };
            let (values, rows) = self.recollect(&sent, &(Round::MIN..Round::MAX).into()).into_parts();
            let readings = Readings::new(&stream, &attributes, &values)
                .or_re_enrol_from(re_enrol_from)
                .revising(matches!(intent, Intent::Revise | Intent::Extend));
            let first = transaction.changes.len();
            self.record_one(
                device,
                &Readings { rows: rows.as_deref(), extends: intent == Intent::Extend, ..readings },
                Round::MAX,
                rng,
                transaction,
            )?;
            transaction.restate(first, self.never_sent.contains(&key));
        }
        Ok(())
    }
}

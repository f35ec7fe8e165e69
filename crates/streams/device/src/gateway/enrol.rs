//! When a device enrols: for the first time, in another version of the task, or with other attributes.

use std::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_common::{Error, Transport};
use veilsum_core::Secret;
use veilsum_protocol::{Lookup, Terms, Upload};
use veilsum_sfss::RoundSet;
use veilsum_store::Change;
use veilsum_task::{Code, Round, Task, Version};

use super::history::Recollection;
use super::outbox::{Intent, Payload, StoredEntry};
use super::record::rounds_of;
use super::state::{DeviceState, Term};
use super::transaction::Transaction;
use super::{Fault, Gateway, Readings, Report, tables};
use crate::author::device_keys;

type Codes = Secret<Vec<Code>>;

impl Gateway {
    /// Fetches what the servers hold of the streams that would enrol again from a past round, since all their readings from
    /// then on are to be sent under the new enrolment. The store may have forgotten some of them.
    ///
    /// Call it after [`Gateway::flush`], and before [`Gateway::record`] gets the same `streams`.
    pub fn recall_readings(&mut self, leader: &dyn Transport, streams: &[Readings<'_>]) -> Result<(), Error> {
        let (mut devices, mut lookups): (_, Vec<Lookup>) = (Vec::new(), Vec::new());
        for readings in streams.iter().filter(|readings| readings.re_enrol_from.is_some()) {
            let Some(&number) = self.numbers.get(readings.stream) else { continue };
            let mut device = self.load(number)?;
            let from = self.in_latest_version(readings, |readings| {
                self.recover_masks(&mut device, readings.attributes);
                Ok(self.re_enrols_from(&device, readings))
            })?;
            if let Some(from) = from.filter(|_| matches!(self.store.first(tables::OUTBOX, device.keys()), Ok(None))) {
                let since = |term: &Term| RoundSet::from(term.own_rounds(&self.task)).within(&(from..Round::MAX));
                lookups.extend(
                    device.terms.iter().map(|term| self.lookup(&device.stream, term.id, &term.tag_keys, since(term))),
                );
                devices.push((device, from));
            }
        }
        if lookups.is_empty() {
            return Ok(());
        }
        let (mut findings, mut transaction) =
            (self.survey(leader, &lookups, true)?.findings.into_iter(), Transaction::new(&Report::default()));
        let mut recalled = Vec::new();
        for (mut device, from) in devices {
            let mut is_whole = true;
            for (position, finding) in (0..device.terms.len()).zip(&mut findings) {
                let term = &mut device.terms[position];
                if let Some(held) = finding.enrolments.iter().find(|held| held.id == term.id) {
                    term.compare(held);
                    term.held_end = term.held_end.max(held.readings_end);
                }
                let (term, id) = (&device.terms[position], device.terms[position].id);
                let sent = self.sent(&device, term, &finding.stored.rounds(), &[])?;
                let mut known = Upload::sorted(id, sent.into_iter().map(|sent| sent.run).collect()).stretches();
                let theirs = Upload { enrolment: id, runs: finding.runs }.newer_than(&known);
                theirs.runs.iter().for_each(|run| known.set(run.stretch()));
                is_whole &= finding.received.count() == 0
                    && (term.device.is_some() || finding.stored.is_empty())
                    && finding.stored.iter().all(|stored| {
                        known.rounds_where(stored.measure, &stored.rounds, |own| own >= stored.generation)
                            == stored.rounds.clone().into()
                    });
                if !theirs.runs.is_empty() && term.device.is_some() {
                    let key = device.next_key(&theirs.rounds());
                    transaction
                        .changes
                        .push(StoredEntry { has_adopted: true, ..StoredEntry::new(theirs.into()) }.in_history(key));
                }
            }
            transaction.changes.push(device.put());
            recalled.extend(is_whole.then_some((device.number, (from, device.keys().end))));
        }
        self.finish(transaction, &mut Report::default())?;
        self.recalled.extend(recalled);
        Ok(())
    }

    /// Works out the masks of the terms that were learnt from the servers, if these are their attributes. Returns whether
    /// there were any.
    pub(super) fn recover_masks(&self, device: &mut DeviceState, attributes: &[Code]) -> bool {
        let mut has_recovered = false;
        for term in device.terms.iter_mut().filter(|term| term.device.is_none()) {
            let version = self.task.as_of(term.version);
            let Some(codes) = version.codes_from(&self.task, attributes).map(Secret::new) else { continue };
            term.device = self.enrolment_keys.recover(version, &device.stream, codes.expose(), &term.id);
            if term.device.is_some() {
                (term.attributes, has_recovered) = (codes, true);
            }
        }
        has_recovered
    }

    /// The round from which the readings make an enrolled device enrol again, if they do.
    fn re_enrols_from(&self, device: &DeviceState, readings: &Readings<'_>) -> Option<Round> {
        let (current, rejoins) = (device.current()?, readings.rejoins && device.withdrawn_from().is_some());
        let has_changed =
            |from: Round| from < current.rounds.end && !current.has_attributes(&self.task, readings.attributes);
        readings.re_enrol_from.filter(|&from| rejoins || has_changed(from))
    }

    /// Makes the enrolments that the readings ask for, and that the `due` rounds need. Gives a fault if none of the readings
    /// can be sent.
    pub(super) fn enrol<R: TryCryptoRng + ?Sized>(
        &self,
        device: &mut DeviceState,
        readings: &Readings<'_>,
        due: &RoundSet,
        first_future: Round,
        rng: &mut R,
        transaction: &mut Transaction,
    ) -> Result<Option<Fault>, Error> {
        let (task, again) = (&self.task, self.re_enrols_from(device, readings));
        let given = |version: Version| task.as_of(version).codes_from(task, readings.attributes).map(Secret::new);
        if let Some(from) = again {
            let is_recalled = self
                .recalled
                .get(&device.number)
                .is_some_and(|&(since, end)| since <= from && end == device.keys().end);
            if !is_recalled && device.terms.iter().any(|term| term.has_readings_from(task, from)) {
                return Ok(Some(Fault::UnrecalledReadings));
            }
            if given(task.version_of(from)).is_none() {
                return Ok(Some(Fault::OutsideVersion));
            }
        }
        let ends = due.hull().into_iter().flat_map(|rounds| [rounds.start, rounds.end - 1]).chain(again);
        let needed: Vec<Version> = ends.map(|round| task.version_of(round)).collect();
        let changes = &mut transaction.changes;
        if device.terms.is_empty() {
            let rejoining = readings.re_enrol_from.filter(|_| readings.rejoins);
            let usual = [task.version_of(rejoining.unwrap_or(first_future.saturating_sub(1)))];
            let versions = if needed.is_empty() || rejoining.is_some() { &usual[..] } else { &needed };
            // An enrolment without readings, in the first version that has a stream's values, would show that these are new.
            match (versions[0]..=versions[versions.len() - 1]).find_map(|version| Some((version, given(version)?))) {
                Some((version, codes)) => {
                    self.add_term(device, version, rejoining.unwrap_or(Round::MIN), codes, rng, changes)?
                }
                None => return Ok(None),
            }
        }
        let withdrawal = device.withdrawn_from().filter(|_| !(readings.rejoins && again.is_some()));
        let enrolled =
            |device: &DeviceState| device.terms.iter().map(|term| term.version).collect::<Vec<Version>>().into_iter();
        let (lowest, highest) = (enrolled(device).min().unwrap_or(0), enrolled(device).max().unwrap_or(0));
        for version in (needed.iter().copied().min().filter(|_| !device.has_rejoined).unwrap_or(lowest)..lowest).rev() {
            self.extend_back(device, version, given(version), rng, changes)?;
        }
        for version in highest + 1..=needed.iter().copied().max().unwrap_or(0) {
            if again.is_none_or(|from| from > task.as_of(version).start()) {
                self.extend_forward(device, version, (given(version), again.is_none()), rng, changes)?;
            }
        }
        if let Some(from) = again {
            for version in task.version_of(from)..=needed.iter().copied().fold(highest, Version::max) {
                let codes = given(version).expect("a later version keeps every value");
                self.re_enrol(device, version, from..withdrawal.unwrap_or(Round::MAX), codes, rng, transaction)?;
            }
        }
        // New attributes do not undo a withdrawal from a later round.
        if let Some(from) = withdrawal {
            device.withdraw(from, &mut transaction.changes);
        }
        Ok(None)
    }

    /// Enrols for late readings in the version before its earliest, with the attributes that it began with.
    fn extend_back<R: TryCryptoRng + ?Sized>(
        &self,
        device: &mut DeviceState,
        version: Version,
        given: Option<Codes>,
        rng: &mut R,
        changes: &mut Vec<Change>,
    ) -> Result<(), Error> {
        let start = self.task.as_of(version + 1).start();
        let Some(first) = device.terms.iter().find(|term| (term.version, term.rounds.start) == (version + 1, start))
        else {
            return Ok(());
        };
        let codes = if first.device.is_some() { carried(&self.task, first, version, None) } else { given };
        let Some(codes) = codes else { return Ok(()) };
        // It may have withdrawn from a round of that version, and rejoined since.
        let end = device.terms.iter().map(|term| term.rounds.end).filter(|&end| end < start).min();
        self.add_term(device, version, Round::MIN, codes, rng, changes)?;
        if let Some((added, end)) = device.terms.last_mut().zip(end) {
            added.rounds.end = end;
        }
        Ok(())
    }

    /// Enrols in a later version, with each change and withdrawal that reaches into it. Every device does so with its first
    /// reading there, changed or not, so the `given` attributes can hold from the start if they `are_current`.
    fn extend_forward<R: TryCryptoRng + ?Sized>(
        &self,
        device: &mut DeviceState,
        version: Version,
        (given, are_current): (Option<Codes>, bool),
        rng: &mut R,
        changes: &mut Vec<Change>,
    ) -> Result<(), Error> {
        let (start, before) = (self.task.as_of(version).start(), device.current().map(|current| current.version));
        let reaches_in = |term: &&Term| Some(term.version) == before && term.rounds.end > start.max(term.rounds.start);
        let sources: Vec<&Term> = device.terms.iter().filter(reaches_in).collect();
        let mut timeline: Vec<(Range<Round>, Option<Codes>)> = Vec::new();
        for (position, source) in sources.iter().enumerate() {
            let copy = || given.as_ref().map(|codes| Secret::new(codes.expose().clone()));
            let carry = || carried(&self.task, source, version, given.as_ref());
            let codes = if are_current && position + 1 == sources.len() {
                copy().or_else(carry)
            } else {
                carry().or_else(copy)
            };
            timeline.push((source.rounds.clone(), codes));
        }
        let mut end = None;
        for (rounds, codes) in timeline {
            if let Some(withdrawn) = end.replace(rounds.end).filter(|&end| end < rounds.start) {
                device.withdraw(withdrawn, changes);
            }
            if let Some(codes) = codes {
                self.add_term(device, version, rounds.start, codes, rng, changes)?;
            }
        }
        end.into_iter().for_each(|end| device.withdraw(end, changes));
        Ok(())
    }

    /// Enrols again in one version for `rounds`, and sends under the new enrolment what the old ones have for them.
    fn re_enrol<R: TryCryptoRng + ?Sized>(
        &self,
        device: &mut DeviceState,
        version: Version,
        rounds: Range<Round>,
        codes: Codes,
        rng: &mut R,
        transaction: &mut Transaction,
    ) -> Result<(), Error> {
        if rounds.end <= self.task.as_of(version).start() {
            return Ok(());
        }
        let mut since = Recollection::new(self.task.measures().len());
        for term in device.terms.iter().filter(|term| term.version == version) {
            let own = RoundSet::from(term.own_rounds(&self.task))
                .within(&(rounds.start.max(self.leaders_first_kept)..Round::MAX));
            since.overlay(self.recollect(&self.sent(device, term, &own, transaction.own_changes())?, &own), &own);
        }
        self.add_term(device, version, rounds.start, codes, rng, &mut transaction.changes)?;
        let (values, rows) = since.into_parts();
        transaction.report.re_enrolled += rounds_of(&values).count();
        self.encrypt(device, device.terms.len() - 1, (&values, rows.as_deref()), Intent::Add, &mut transaction.changes)
    }

    /// Enrols in `version` from round `from` or that version's start, and ends its other terms there.
    fn add_term<R: TryCryptoRng + ?Sized>(
        &self,
        device: &mut DeviceState,
        version: Version,
        from: Round,
        attributes: Codes,
        rng: &mut R,
        changes: &mut Vec<Change>,
    ) -> Result<(), Error> {
        let (task, replaces) = (self.task.as_of(version), device.terms.last().map(|last| last.id));
        let from = from.max(task.start());
        for term in device.terms.iter_mut().filter(|term| term.version == version) {
            term.rounds.end = term.rounds.end.min(from);
        }
        let (enrolled, [leaders, helpers]) =
            self.enrolment_keys.enrol(task, &device.stream, attributes.expose(), rng)?;
        let (id, tag_keys) = (enrolled.id, self.enrolment_keys.tag_keys(&enrolled.id));
        let keys = [device_keys(&tag_keys[0], leaders), device_keys(&tag_keys[1], helpers)];
        let terms = Terms { id, stream: device.stream.clone(), from, replaces };
        device.queue(&StoredEntry::new(Payload::Admission(terms, keys)), changes);
        device.terms.push(Term {
            device: Some(enrolled),
            attributes,
            ..Term::new(id, version, from..Round::MAX, tag_keys)
        });
        Ok(())
    }
}

/// A term's attributes in another `version`. Those that its own version lacks come from the `given` ones, or are NULL.
fn carried(task: &Task, term: &Term, version: Version, given: Option<&Codes>) -> Option<Codes> {
    let (from, to) = (task.as_of(term.version), task.as_of(version));
    let mut codes = Secret::new(to.codes_from(from, term.device.as_ref().map(|_| term.attributes.expose())?)?);
    for (position, attribute) in to.attributes().iter().enumerate() {
        if let Some(given) = given.filter(|_| from.attribute_named(&attribute.name).is_none()) {
            codes.expose_mut()[position] = given.expose()[position];
        }
    }
    Some(codes)
}

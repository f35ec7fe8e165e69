//! The last check before a ciphertext leaves: that its mask cannot have been used.
//!
//! A store that was put back from a copy takes used masks for new ones, and two ciphertexts under one mask show the
//! difference of their values. So each value of an upload is compared with what the leader has for it. Where the leader has
//! more than the store remembers, the later state may also have sent ciphertexts that no server kept. The enrolment's masks
//! are then retired, and whatever is left to send is encrypted again.

use std::collections::{BTreeMap, HashMap, HashSet};

use rand_core::TryCryptoRng;
use veilsum_common::{Error, Reason};
use veilsum_protocol::{EncryptedRun, Finding, Holdings, Lookup, Stretches, Upload};
use veilsum_sfss::{Generation, RoundSet};
use veilsum_store::{Change, Durability};
use veilsum_task::{Round, Task};

use super::flush::{Flush, Item};
use super::history::is_absent;
use super::outbox::{Intent, Stage, StoredEntry};
use super::record::Values;
use super::state::Term;
use super::{Fault, tables};
use crate::Device;

/// Retired masks end at least this many generations above the highest that is known. A later state would have had to
/// revise one reading so often, with no server keeping it.
const RETIRED_MARGIN: Generation = 1 << 10;

/// They end up to this many further on, at random, so that two copies of one store do not go on in the same generation.
const RETIRED_SPREAD: Generation = 1 << 18;

/// A measure and a round.
type Place = (u16, Round);

/// What to do with one value of an upload.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    /// The servers lack it, or have an earlier generation that it revises.
    Send,
    /// It revises a value that the servers have in its own generation or a higher one.
    SendAnew,
    /// The servers have it, or a later entry replaces it.
    Done,
    /// The servers have another value, which stays.
    Changed,
    /// The servers have a value in their archive, where it cannot be compared.
    Skipped,
}

impl<R: TryCryptoRng + ?Sized> Flush<'_, R> {
    /// Returns what may be sent of `items`, and deals with the rest.
    pub(super) fn screen(&mut self, items: Vec<Item>) -> Result<Vec<Item>, Error> {
        let lookups: Vec<Lookup> = items.iter().filter_map(|item| self.lookup(item)).collect();
        let holdings = self.gateway.survey(self.leader, &lookups, true)?;
        let (mut findings, mut passed, mut changes) = (holdings.findings.iter(), Vec::new(), Vec::new());
        for item in items {
            match item.unscreened().and_then(|_| findings.next()) {
                Some(finding) => passed.extend(self.screen_upload(item, finding, &holdings, &mut changes)?),
                None => passed.push(item),
            }
        }
        if !changes.is_empty() {
            // New ciphertexts may be among them, whose masks must be marked as spent before they leave.
            self.gateway.store.commit(&changes, Durability::Now)?;
        }
        Ok(passed)
    }

    fn lookup(&self, item: &Item) -> Option<Lookup> {
        let (upload, device) = (item.unscreened()?, &self.devices[&item.device()]);
        let derived = || self.gateway.enrolment_keys.tag_keys(&upload.enrolment);
        Some(match device.term(&upload.enrolment) {
            Some(term) => self.gateway.lookup(&device.stream, term.id, &term.tag_keys, upload.rounds()),
            None => self.gateway.lookup(&device.stream, upload.enrolment, &derived(), upload.rounds()),
        })
    }

    fn screen_upload(
        &mut self,
        item: Item,
        finding: &Finding,
        holdings: &Holdings,
        changes: &mut Vec<Change>,
    ) -> Result<Option<Item>, Error> {
        let (Some(upload), Stage::Unscreened(zone)) = (item.unscreened(), item.entry.stage) else {
            return Ok(Some(item));
        };
        let (gateway, rounds) = (&*self.gateway, upload.rounds());
        let Some(device) = self.devices.get_mut(&item.device()) else { return Ok(None) };
        let Some(position) = device.position(&upload.enrolment) else {
            // Only a confirmation outlives an enrolment that turned out to be void.
            changes.push(Change::remove(tables::OUTBOX, item.key));
            return Ok(None);
        };
        let (hull, term) = (rounds.hull().unwrap_or(0..0), &mut device.terms[position]);
        let is_disputed = zone.is_some_and(|zone| zone != gateway.leaders_zone_digest(&hull));
        // These stay in the outbox. It may be the leader whose rules or clock are wrong, and the next pass deals with the rest.
        let postponed = [
            (Reason::Erased, finding.is_erased),
            (Reason::OtherZone, is_disputed && zone == Some(gateway.zone_digest(&hull))),
            (Reason::Early, hull.end > holdings.first_future),
            (Reason::Amended, hull.end > gateway.task.rounds_of(term.version).end),
        ];
        if let Some((reason, _)) = postponed.into_iter().find(|&(_, holds)| holds) {
            self.postpone(&item, reason);
            return Ok(None);
        }

        let held = finding.enrolments.iter().find(|held| held.id == upload.enrolment);
        held.into_iter().for_each(|held| _ = term.compare(held));
        let must_retire = term.must_retire;
        if must_retire {
            term.retire(held.map_or(0, |held| held.generation), self.rng)?;
        }
        let end = held.map_or(Round::MAX, |held| held.rounds.end);
        let closed = [
            (
                Fault::Refused(finding.barred.unwrap_or(Reason::Revoked)),
                if finding.barred.is_some() { rounds.clone() } else { RoundSet::default() },
            ),
            (Fault::OutdatedZone, if is_disputed { rounds.clone() } else { RoundSet::default() }),
            (Fault::Refused(Reason::Purged), rounds.within(&(Round::MIN..holdings.first_kept))),
            (Fault::Refused(Reason::Withdrawn), rounds.within(&(end..Round::MAX))),
        ];
        let is_plain = upload.runs.iter().all(|run| run.generation >= term.floor)
            && closed.iter().all(|(_, rounds)| rounds.count() == 0);
        changes.extend(must_retire.then(|| device.put()));
        if finding.received.count() > 0 {
            // Once the helper has judged what waits at the leader, its ciphertexts can be compared.
            self.wait(&item);
            return Ok(None);
        }
        let has = |test: fn(Generation, Generation) -> bool| {
            let has = |run: &EncryptedRun| {
                finding
                    .stored
                    .meeting(run.measure, &run.rounds())
                    .iter()
                    .any(|theirs| test(theirs.generation, run.generation))
            };
            upload.runs.iter().any(has)
        };
        match item.entry.intent {
            Intent::Add | Intent::Revise | Intent::Extend if is_plain && !has(|_, _| true) => Ok(Some(item)),
            // With dimensions it replaces whole rounds, of which the servers may have cells that the store lacks.
            Intent::Revise if is_plain && !gateway.has_dimensions() && !has(|theirs, own| theirs >= own) => {
                Ok(Some(item))
            }
            Intent::Confirm if !has(|theirs, own| theirs > own) => {
                self.report.repeated += rounds.count();
                changes.push(Change::remove(tables::OUTBOX, item.key));
                Ok(None)
            }
            _ => self.sort_out(&item, (upload, position), finding, &closed, changes),
        }
    }

    /// Settles the part of an upload that the servers have or would refuse, and returns the part that is left to send.
    fn sort_out(
        &mut self,
        item: &Item,
        (upload, position): (&Upload, usize),
        finding: &Finding,
        closed: &[(Fault, RoundSet)],
        changes: &mut Vec<Change>,
    ) -> Result<Option<Item>, Error> {
        let (gateway, intent, is_new_here) =
            (&*self.gateway, item.entry.intent, self.gateway.never_sent.contains(&item.key));
        let Some(device) = self.devices.get_mut(&item.device()) else { return Ok(None) };
        let mut earlier = gateway.entries(tables::HISTORY, device.keys_for(&upload.rounds()), changes)?;
        let mut history = earlier.split_off(&item.key);
        let (rows, mut replaced) = (history.remove(&item.key).and_then(|entry| entry.rows), Stretches::default());
        let later = history
            .values()
            .filter(|entry| entry.intent != Intent::Reserve)
            .filter_map(|entry| entry.payload.upload())
            .filter(|later| later.enrolment == upload.enrolment);
        later.flat_map(|later| &later.runs).for_each(|run| replaced.set(run.stretch()));

        let (term, task) = (&device.terms[position], gateway.task.as_of(device.terms[position].version));
        let enrolled = term.device.as_ref().ok_or_else(|| Error::damaged("an upload has no masks"))?;
        // A leader that passed off an older ciphertext as the stored one could test a guess at what a revision changes.
        let theirs = Upload { enrolment: upload.enrolment, runs: finding.runs.clone() }.same_as(&finding.stored);
        let theirs =
            theirs.select(|run| if run.fits(task.schema()) { run.rounds().into() } else { RoundSet::default() });
        let (own_values, their_values) = (decrypted(task, enrolled, upload)?, decrypted(task, enrolled, &theirs)?);
        let mut forgotten = HashSet::new();
        if gateway.has_dimensions() || intent == Intent::Extend {
            forgotten = forgotten_rounds((task, enrolled), upload, &earlier, &their_values)?;
        }
        let (mut verdicts, mut is_behind) = (HashMap::<Place, Verdict>::new(), false);
        for (&place @ (measure, round), &(generation, value)) in &own_values {
            let stored = finding.stored.meeting(measure, &(round..round + 1)).first().map(|theirs| theirs.generation);
            let is_replaced = !replaced.meeting(measure, &(round..round + 1)).is_empty();
            let is_same = their_values.get(&place).map(|&(_, theirs)| theirs == value);
            // It may have waited in the outbox when the store was copied, and must not undo what came after it.
            let may_be_stale = !is_new_here && stored > Some(generation);
            let is_unfounded = intent == Intent::Extend && forgotten.contains(&round);
            let intent = if may_be_stale || is_unfounded { Intent::Add } else { intent };
            let verdict = if is_replaced { Verdict::Done } else { verdict(intent, generation, stored, is_same) };
            let is_unexpected =
                verdict != Verdict::Send && (verdict != Verdict::Done || (is_new_here && intent != Intent::Confirm));
            is_behind |= is_unexpected && !is_replaced && stored >= Some(term.floor);
            // A row that lacks one of the servers' cells is a repeat all the same.
            let is_lacking = verdict == Verdict::Changed && is_absent(&task.measures()[usize::from(measure)], value);
            verdicts.insert(place, if is_lacking { Verdict::Done } else { verdict });
        }
        if gateway.has_dimensions() {
            send_whole_rounds(&mut verdicts);
        }
        let rounds_with = |wanted: &[Verdict]| -> RoundSet {
            verdicts
                .iter()
                .filter(|(_, verdict)| wanted.contains(verdict))
                .map(|(&(_, round), _)| round..round + 1)
                .collect()
        };

        // A row with a changed value is refused whole, as it would have been had the store remembered it.
        let changed = rounds_with(&[Verdict::Changed]);
        let mut open = rounds_with(&[Verdict::Send, Verdict::SendAnew]).without(&changed);
        let skipped = rounds_with(&[Verdict::Skipped]).without(&changed).without(&open);
        let done = upload.rounds().without(&changed).without(&open).without(&skipped);
        *if is_new_here { &mut self.report.repeated } else { &mut self.report.accepted } += done.count();
        self.report.note_any(Fault::Changed, &device.stream, &changed);
        self.report.note_any(Fault::Refused(Reason::Replay), &device.stream, &skipped);
        for (fault, rounds) in closed {
            self.report.note_any(*fault, &device.stream, &open.shared_with(rounds));
            open = open.without(rounds);
        }
        device.barred = device.barred.or(finding.barred);

        let pick = |upload: &Upload, test: &dyn Fn(Place) -> bool| {
            upload.select(|run| {
                run.rounds().filter(|&round| test((run.measure, round))).map(|round| round..round + 1).collect()
            })
        };
        let is_sent = |place: Place| {
            matches!(verdicts.get(&place), Some(Verdict::Send | Verdict::SendAnew))
                && open.first_within(&(place.1..place.1 + 1)).is_some()
        };
        let (mut to_send, term) = (pick(upload, &is_sent), &mut device.terms[position]);
        term.skipped = term.skipped.with(&skipped);
        if is_behind {
            term.retire(
                finding.enrolments.iter().find(|held| held.id == term.id).map_or(0, |held| held.generation),
                self.rng,
            )?;
        }
        // A confirmation's ciphertexts come from the history, which may have them from the leader.
        // A forgotten round is encrypted again whatever its cells, so that its generation says nothing of them.
        let is_stale = |run: &EncryptedRun| {
            run.generation < term.floor
                || intent == Intent::Confirm
                || run.rounds().any(|round| forgotten.contains(&round))
        };
        if let Some(enrolled) = term.device.as_mut().filter(|_| to_send.runs.iter().any(is_stale)) {
            let mut values: Values = vec![Vec::new(); task.measures().len()];
            for (&(measure, round), &(_, value)) in own_values.iter().filter(|(place, _)| is_sent(**place)) {
                let is_lacking = is_absent(&task.measures()[usize::from(measure)], value) && forgotten.contains(&round);
                let theirs = their_values.get(&(measure, round)).filter(|_| is_lacking);
                values[usize::from(measure)].push((round, theirs.map_or(value, |&(_, theirs)| theirs)));
            }
            to_send = enrolled.encrypt(task, &values, term.floor)?;
        }
        // The history takes the servers' ciphertexts, so that a refill sends no other, and later files are compared with them.
        let is_adopted = |(measure, round): Place| {
            intent != Intent::Confirm
                && matches!(verdicts.get(&(measure, round)), Some(Verdict::Done | Verdict::Changed))
                && replaced.meeting(measure, &(round..round + 1)).is_empty()
        };
        let adopted = pick(&theirs, &is_adopted);
        let has_adopted = !adopted.words().eq(upload.same_as(&adopted.stretches()).words());
        let kept = Upload::sorted(upload.enrolment, [adopted.runs, to_send.runs.clone()].concat());
        let reserve = pick(upload, &|place| verdicts.get(&place) == Some(&Verdict::Skipped));
        if !reserve.runs.is_empty() && intent != Intent::Confirm {
            let key = device.next_key(&reserve.rounds());
            changes.push(StoredEntry { intent: Intent::Reserve, ..StoredEntry::new(reserve.into()) }.in_history(key));
        }
        let intent = if intent == Intent::Confirm { Intent::Revise } else { intent };
        let stage = Stage::Unscreened(to_send.rounds().hull().map(|hull| gateway.leaders_zone_digest(&hull)));
        let (is_empty, entry) =
            (to_send.runs.is_empty(), StoredEntry { stage, intent, ..StoredEntry::new(to_send.into()) });
        changes.extend([
            StoredEntry { payload: kept.into(), stage, intent, rows, has_adopted }.in_history(item.key),
            entry.in_outbox(item.key),
            device.put(),
        ]);
        Ok((!is_empty).then_some(Item { key: item.key, entry }))
    }
}

impl Term {
    /// Raises its floor far above the generations that it has used, and the `highest` that the servers have.
    fn retire<R: TryCryptoRng + ?Sized>(&mut self, highest: Generation, rng: &mut R) -> Result<(), Error> {
        let spread = rng.try_next_u32().map_err(|_| veilsum_sfss::Error::Randomness)? % RETIRED_SPREAD;
        let own = self.device.as_ref().map_or(0, |device| device.masks.highest_generation());
        (self.floor, self.must_retire) =
            (highest.max(own).max(self.floor).saturating_add(RETIRED_MARGIN + spread), false);
        Ok(())
    }
}

/// For a value in its `own` generation. The servers have `theirs`, and `is_same` says how it compares, if that can be told.
fn verdict(intent: Intent, own: Generation, theirs: Option<Generation>, is_same: Option<bool>) -> Verdict {
    match (intent, theirs, is_same) {
        (Intent::Confirm, ..) if theirs <= Some(own) => Verdict::Done,
        (_, None, _) => Verdict::Send,
        (Intent::Revise | Intent::Extend, ..) if theirs < Some(own) => Verdict::Send,
        (_, _, Some(true)) => Verdict::Done,
        (Intent::Add | Intent::Reserve, _, Some(false)) => Verdict::Changed,
        (Intent::Add | Intent::Reserve, _, None) => Verdict::Skipped,
        (Intent::Revise | Intent::Extend | Intent::Confirm, ..) => Verdict::SendAnew,
    }
}

/// With dimensions, the cells that a revision leaves as they are go with the others.
fn send_whole_rounds(verdicts: &mut HashMap<Place, Verdict>) {
    let revised = verdicts.iter().filter(|(_, verdict)| **verdict == Verdict::SendAnew);
    let revised: HashSet<Round> = revised.map(|(&(_, round), _)| round).collect();
    for (_, verdict) in verdicts.iter_mut().filter(|((_, round), _)| revised.contains(round)) {
        *verdict = Verdict::SendAnew;
    }
}

/// The rounds of `upload` for which the servers have values that none of the `earlier` entries sent.
fn forgotten_rounds(
    (task, device): (&Task, &Device),
    upload: &Upload,
    earlier: &BTreeMap<u64, StoredEntry>,
    theirs: &BTreeMap<Place, (Generation, i64)>,
) -> Result<HashSet<Round>, Error> {
    let (mut unknown, rounds) = (theirs.clone(), upload.rounds());
    let sent = earlier.values().filter_map(|entry| entry.payload.upload());
    for sent in sent.filter(|sent| sent.enrolment == upload.enrolment) {
        let values = decrypted(task, device, &sent.within(&rounds))?;
        unknown.retain(|place, value| values.get(place) != Some(value));
    }
    Ok(unknown.into_keys().map(|(_, round)| round).collect())
}

fn decrypted(task: &Task, device: &Device, upload: &Upload) -> Result<BTreeMap<Place, (Generation, i64)>, Error> {
    let mut all = BTreeMap::new();
    for run in &upload.runs {
        let values = device.masks.decrypt(task, run)?;
        all.extend(
            run.rounds().zip(values.expose()).map(|(round, &value)| ((run.measure, round), (run.generation, value))),
        );
    }
    Ok(all)
}

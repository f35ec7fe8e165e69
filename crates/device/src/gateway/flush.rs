//! Sending the outbox, and acting on each entry's outcome.

use std::collections::hash_map::Entry as Slot;
use std::collections::{HashMap, HashSet};

use rand_core::TryCryptoRng;
use veilsum_core::Role;
use veilsum_protocol::{
    Announcement, Batch, EnrolmentId, Entry, Outcome, Purpose, Reason, Receipt, Refusal, Route, Statement, Transport,
    seal,
};
use veilsum_sfss::RoundSet;
use veilsum_store::{ALL, Change, Durability, Shelf};
use veilsum_task::Round;

use super::outbox::{Payload, put_lost};
use super::state::DeviceState;
use super::{Fault, Gateway, Report};
use crate::Error;

/// A batch is closed at this many bytes or entries, well within the servers' limits.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_ENTRIES: usize = 2000;

struct Item {
    key: u64,
    payload: Payload,
    is_received: bool,
}

impl Item {
    fn device(&self) -> u32 {
        (self.key >> 32) as u32
    }
}

/// What to do with an entry.
#[derive(Clone, Copy)]
enum Fate {
    Done,
    Wait,
    /// Send it again now.
    Again,
    /// Report it, and keep it for the next flush, as the cause can be mended.
    Keep(Reason),
    /// Report it, and give it up.
    Lose(Reason),
}

struct Flush<'a, R: ?Sized> {
    gateway: &'a mut Gateway,
    leader: &'a dyn Transport,
    rng: &'a mut R,
    report: &'a mut Report,
    helper_is_up: Option<bool>,
    has_fetched_keys: bool,
    /// The enrolments that the servers lack so far. Whatever depends on one shares its fate.
    unenrolled: HashMap<EnrolmentId, Fate>,
    /// The devices of the current batch.
    devices: HashMap<u32, DeviceState>,
}

impl Gateway {
    /// Sends everything in the outbox to `leader`. `progress` is told how many of the devices are
    /// done, and how many there are. After an error, what is left stays in the outbox.
    pub fn flush<R: TryCryptoRng + ?Sized>(
        &mut self,
        leader: &dyn Transport,
        rng: &mut R,
        report: &mut Report,
        progress: &dyn Fn(u64, u64),
    ) -> Result<(), Error> {
        let (unenrolled, devices) = (HashMap::new(), HashMap::new());
        let mut flush = Flush {
            gateway: self,
            leader,
            rng,
            report,
            helper_is_up: None,
            has_fetched_keys: false,
            unenrolled,
            devices,
        };
        let mut next_key = 0;
        loop {
            let mut items = flush.next_batch(&mut next_key)?;
            if items.is_empty() {
                return Ok(());
            }
            while !items.is_empty() {
                items = flush.send(items)?;
            }
            progress(next_key >> 32, flush.gateway.numbers.len() as u64);
        }
    }
}

impl<R: TryCryptoRng + ?Sized> Flush<'_, R> {
    fn next_batch(&mut self, next_key: &mut u64) -> Result<Vec<Item>, Error> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        self.devices.clear();
        while bytes < BATCH_BYTES
            && items.len() < BATCH_ENTRIES
            && let Some((key, stored)) = self.gateway.store.first(Shelf::Outbox, *next_key..ALL.end)?
        {
            *next_key = key + 1;
            let (payload, is_received) = Payload::decode(&stored)?;
            let item = Item { key, payload, is_received };
            if is_received && !self.helper_is_up()? {
                self.note_enrolment(&item, Fate::Wait);
                self.wait(&item);
                continue;
            }
            if let Slot::Vacant(slot) = self.devices.entry(item.device()) {
                slot.insert(self.gateway.load(item.device())?);
            }
            bytes += stored.expose().len();
            items.push(item);
        }
        Ok(items)
    }

    fn helper_is_up(&mut self) -> Result<bool, Refusal> {
        self.helper_is_up.map_or_else(|| self.post(Vec::new()).map(|receipt| receipt.helper_is_up), Ok)
    }

    fn post(&mut self, entries: Vec<Entry>) -> Result<Receipt, Refusal> {
        let batch = Batch { task: self.gateway.task.digest(), entries };
        let receipt = Receipt::decode(&self.leader.call(Route::Uploads, &batch.encode())?)?;
        if receipt.outcomes.len() != batch.entries.len() {
            return Err(Refusal::new(Reason::Malformed, "the leader's receipt is for another batch"));
        }
        self.helper_is_up = Some(receipt.helper_is_up);
        Ok(receipt)
    }

    /// Returns whether either server has a newer key.
    fn fetch_keys(&mut self) -> Result<bool, Error> {
        let announcements = Announcement::decode(&self.leader.call(Route::Keys, &[])?).map_err(Refusal::from)?;
        self.has_fetched_keys = true;
        let Some(change) = self.gateway.learn_keys(announcements) else { return Ok(false) };
        self.gateway.store.commit(&[change], Durability::Later)?;
        Ok(true)
    }

    /// Returns the entries to send again.
    fn send(&mut self, items: Vec<Item>) -> Result<Vec<Item>, Error> {
        if !self.has_fetched_keys && items.iter().any(|item| matches!(item.payload, Payload::Admission(..))) {
            self.fetch_keys()?;
        }
        let entries = items.iter().map(|item| self.entry(item)).collect::<Result<_, _>>()?;
        let receipt = self.post(entries)?;
        let has_new_keys = receipt.outcomes.contains(&Outcome::Refused(Reason::StaleKey)) && self.fetch_keys()?;

        let (mut changes, mut again, mut changed_devices) = (Vec::new(), Vec::new(), HashSet::new());
        for (mut item, &outcome) in items.into_iter().zip(&receipt.outcomes) {
            let fate = self.fate(&item, outcome, has_new_keys);
            self.note_enrolment(&item, fate);
            let removal = Change::Remove(Shelf::Outbox, item.key..item.key + 1);
            match fate {
                Fate::Done => {
                    self.report.accepted += item.payload.rounds().count();
                    changes.push(removal);
                }
                Fate::Wait => {
                    self.wait(&item);
                    changes.extend(
                        (outcome == Outcome::Received && !item.is_received).then(|| item.payload.put(item.key, true)),
                    );
                }
                Fate::Again => again.push(item),
                Fate::Keep(reason) => self.report.note(
                    Fault::Refused(reason),
                    &self.devices[&item.device()].stream,
                    &item.payload.rounds(),
                ),
                Fate::Lose(reason) => {
                    changed_devices.insert(item.device());
                    let has_rest = self.lose(&mut item, reason, &receipt.closed, &mut changes);
                    changes.push(if has_rest { item.payload.put(item.key, false) } else { removal });
                    again.extend(has_rest.then_some(item));
                }
            }
        }
        changes.extend(changed_devices.iter().map(|number| self.devices[number].put()));
        // If a power cut undoes this, the entries are sent again, and the servers answer as before.
        // But once they hold the rest of a split upload, the whole would be a conflict.
        self.gateway.store.commit(&changes, if again.is_empty() { Durability::Later } else { Durability::Now })?;
        Ok(again)
    }

    fn entry(&mut self, item: &Item) -> Result<Entry, Refusal> {
        let Gateway { task, credential, servers, .. } = &*self.gateway;
        let entry = match &item.payload {
            Payload::Statement(statement) => Entry::new(statement.encode()),
            Payload::Admission(terms, keys) => {
                let mut envelope = |role: Role| {
                    let (server, keys) = (&servers[role.index()], keys[role.index()].expose());
                    let sealed =
                        seal(&server.key, &task.digest(), Purpose::Enrolment(role), &terms.context(), keys, self.rng);
                    sealed.map(|sealed| (server.generation, sealed))
                };
                let envelopes = [envelope(Role::Leader)?, envelope(Role::Helper)?];
                Entry::new(Statement::Admission { terms: terms.clone(), envelopes }.encode()).signed(credential)
            }
        };
        Ok(match item.payload.author().and_then(|id| self.devices[&item.device()].term(&id)) {
            Some(term) => entry.tagged(&term.tag_keys),
            None => entry,
        })
    }

    fn fate(&self, item: &Item, outcome: Outcome, has_new_keys: bool) -> Fate {
        let authors_fate = || item.payload.author().and_then(|id| self.unenrolled.get(&id)).copied();
        let barred = || self.devices[&item.device()].barred.map(Fate::Lose);
        match outcome {
            Outcome::Accepted | Outcome::Refused(Reason::Replay) => Fate::Done,
            Outcome::Received => Fate::Wait,
            Outcome::Refused(reason) => match reason {
                Reason::StaleKey if has_new_keys => Fate::Again,
                Reason::NotEnrolled => authors_fate().or_else(barred).unwrap_or(Fate::Keep(reason)),
                Reason::TryAgain => authors_fate().unwrap_or(Fate::Wait),
                Reason::Late
                | Reason::Purged
                | Reason::Withdrawn
                | Reason::Conflict
                | Reason::Revoked
                | Reason::AlreadyEnrolled => Fate::Lose(reason),
                _ => Fate::Keep(reason),
            },
        }
    }

    fn note_enrolment(&mut self, item: &Item, fate: Fate) {
        match (&item.payload, fate) {
            (Payload::Admission(terms, _), Fate::Done) => self.unenrolled.remove(&terms.id),
            (Payload::Admission(terms, _), _) => self.unenrolled.insert(terms.id, fate),
            _ => None,
        };
    }

    fn wait(&mut self, item: &Item) {
        self.report.waiting += item.payload.rounds().count();
        self.report.waiting_entries += 1;
    }

    /// Servers take an upload whole or not at all. Where only some of its rounds are at fault, this
    /// leaves the others in `item`, with the ciphertexts that they have, and returns true.
    fn lose(&mut self, item: &mut Item, reason: Reason, closed: &RoundSet, changes: &mut Vec<Change>) -> bool {
        let Some(device) = self.devices.get_mut(&item.device()) else { return false };
        let rounds = item.payload.rounds();
        let term = item.payload.author().and_then(|id| device.term(&id));
        let rest = match reason {
            Reason::Late | Reason::Purged => rounds.without(closed),
            Reason::Withdrawn => term.map(|term| rounds.within(&(Round::MIN..term.rounds.end))).unwrap_or_default(),
            _ => RoundSet::default(),
        };
        let rest = if rest == rounds { RoundSet::default() } else { rest };
        let lost = rounds.without(&rest);
        self.report.note(Fault::Refused(reason), &device.stream, &lost);
        changes.push(put_lost(device.next_key(), reason, &lost));
        if matches!(reason, Reason::Revoked | Reason::AlreadyEnrolled) {
            device.barred = Some(reason);
        }
        if let Some(upload) = item.payload.upload() {
            (item.payload, item.is_received) = (Payload::Statement(Statement::Upload(upload.within(&rest))), false);
        }
        rest.count() > 0
    }
}

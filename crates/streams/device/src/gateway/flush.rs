//! Sending the outbox, and acting on each entry's outcome.

use std::collections::hash_map::Entry as Slot;
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_common::{Error, Progress, Reason, Transport};
use veilsum_protocol::{EnrolmentId, Outcome, Receipt, Survey, Upload};
use veilsum_store::{ALL, Change, Durability};

use super::outbox::{Payload, Stage, StoredEntry};
use super::state::DeviceState;
use super::{Fault, Gateway, Report, tables};

/// A batch is closed at this many entries, well within the servers' limit.
const BATCH_ENTRIES: usize = 2000;

/// At most what an entry grows by on its way from the outbox into a batch, with its envelopes, signature and tags.
const PROOF_BYTES: usize = 256;

/// A batch is also closed once checking it costs a server this many AES blocks, so that its receipt comes in time.
const BATCH_WORK: u64 = 1 << 28;

/// The batches that are screened together, and then sent without waiting for each other. The next survey names the head of
/// each one's receipt, and that of the last survey.
const BATCHES_AT_ONCE: usize = Survey::MAX_HEADS - 1;

/// An entry of the outbox.
pub(super) struct Item {
    pub(super) key: u64,
    pub(super) entry: StoredEntry,
}

impl Item {
    pub(super) fn device(&self) -> u32 {
        (self.key >> 32) as u32
    }

    /// Its upload, if that must be compared with what the servers hold before it leaves.
    pub(super) fn unscreened(&self) -> Option<&Upload> {
        self.entry.payload.upload().filter(|_| matches!(self.entry.stage, Stage::Unscreened(_)))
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
    /// Servers take an upload whole or not at all, so find out which of its rounds are at fault, and send the others.
    Rescreen,
    /// Report it, and give up on its device.
    Bar(Reason),
    /// Send it again once the servers have been refilled.
    Defer,
}

pub(super) struct Flush<'a, R: ?Sized> {
    pub(super) gateway: &'a mut Gateway,
    pub(super) leader: &'a dyn Transport,
    pub(super) rng: &'a mut R,
    pub(super) report: &'a mut Report,
    pub(super) helper_is_up: Option<bool>,
    pub(super) has_fetched_keys: bool,
    /// Whether either server's key has changed since the last batches were sealed.
    pub(super) has_new_keys: bool,
    /// The enrolments that the servers lack so far. Whatever depends on one shares its fate.
    unenrolled: HashMap<EnrolmentId, Fate>,
    /// The devices of the current batches.
    pub(super) devices: HashMap<u32, DeviceState>,
    /// The devices that have yet to be gone through, and what is left of the current one's keys.
    queue: (VecDeque<u32>, Range<u64>),
    /// While the servers wait for this gateway's refill, the entries that they take only after it.
    deferred: Option<Vec<Item>>,
    /// Whether the servers still lack an entry that they may once have had.
    is_short: bool,
    rescreened: HashSet<u64>,
    /// Whether a further pass is to deal with the entries that an amendment or an erasure has overtaken.
    may_repeat: bool,
    must_repeat: bool,
}

impl Gateway {
    /// Sends everything in the outbox to `leader`, in order of the streams' ids, after [`Gateway::catch_up`].
    /// `progress` is told how many of the devices are done, and how many there are. After an error, what is left
    /// stays in the outbox.
    pub fn flush<R: TryCryptoRng + ?Sized>(
        &mut self,
        leader: &dyn Transport,
        rng: &mut R,
        report: &mut Report,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        let before = (report.waiting, report.waiting_entries);
        if self.flush_once(leader, rng, report, progress, true)? {
            (report.waiting, report.waiting_entries) = before;
            self.flush_once(leader, rng, report, progress, false)?;
        }
        Ok(())
    }

    /// Returns whether it has left entries to a further pass, which it does only if it `may_repeat`.
    fn flush_once<R: TryCryptoRng + ?Sized>(
        &mut self,
        leader: &dyn Transport,
        rng: &mut R,
        report: &mut Report,
        progress: &dyn Progress,
        may_repeat: bool,
    ) -> Result<bool, Error> {
        let refill = self.level_with(leader, rng, report)?;
        let (mut waiting, mut enrolling) = (Vec::new(), Vec::new());
        for stored in self.store.scan(tables::OUTBOX, ALL) {
            let (key, stored) = stored?;
            let device = (key >> 32) as u32;
            waiting.extend((waiting.last() != Some(&device)).then_some(device));
            enrolling.extend(
                matches!(veilsum_store::decode::<StoredEntry>(&stored)?.payload, Payload::Admission(..))
                    .then_some(device),
            );
        }
        // A later state of this store may have enrolled them already.
        self.learn_enrolments(leader, &self.sorted(enrolling), rng, report)?;
        self.move_stranded(&waiting, rng, report)?;

        let (total, queue) = (waiting.len(), (self.sorted(waiting).into(), 0..0));
        let mut flush = Flush {
            gateway: self,
            leader,
            rng,
            report,
            helper_is_up: None,
            has_fetched_keys: false,
            has_new_keys: false,
            unenrolled: HashMap::new(),
            devices: HashMap::new(),
            queue,
            deferred: refill.map(|_| Vec::new()),
            is_short: false,
            rescreened: HashSet::new(),
            may_repeat,
            must_repeat: false,
        };
        while let batches = flush.next_batches()?
            && !batches.is_empty()
        {
            flush.deliver(batches)?;
            progress.report(veilsum_common::Stage::Sending, (total - flush.queue.0.len()) as u64, total as u64);
        }
        if let Some(refill) = refill.filter(|_| !flush.is_short) {
            flush.gateway.declare_refilled(leader, refill)?;
        }
        for items in flush.deferred.take().unwrap_or_default().into_iter().map(|item| vec![item]) {
            flush.load(items[0].device())?;
            flush.deliver(vec![items])?;
        }
        let must_repeat = flush.must_repeat;
        self.scrub().map(|()| must_repeat)
    }
}

impl<R: TryCryptoRng + ?Sized> Flush<'_, R> {
    /// Batches that have no device in common, and so may arrive in any order.
    fn next_batches(&mut self) -> Result<Vec<Vec<Item>>, Error> {
        let mut batches = Vec::new();
        self.devices.clear();
        while batches.len() < BATCHES_AT_ONCE {
            let items = self.next_batch()?;
            let Some(last_device) = items.last().map(Item::device) else { break };
            batches.push(items);
            if self.queue.1.start >> 32 == u64::from(last_device) {
                break;
            }
        }
        Ok(batches)
    }

    /// A device's entries go in one batch if they fit one, so that no query sees its new enrolment without its readings.
    fn next_batch(&mut self) -> Result<Vec<Item>, Error> {
        let (mut items, mut bytes, mut work) = (Vec::<Item>::new(), 0, 0);
        loop {
            let Some((key, stored)) = self.gateway.store.first(tables::OUTBOX, self.queue.1.clone())? else {
                let Some(device) = self.queue.0.pop_front() else { break };
                self.queue.1 = self.load(device)?.keys();
                continue;
            };
            let (item, size) =
                (Item { key, entry: veilsum_store::decode(&stored)? }, stored.expose().len() + PROOF_BYTES);
            if item.entry.stage == Stage::Received && !self.helper_is_up()? {
                self.note_enrolment(&item, Fate::Wait);
                self.wait(&item);
                (self.queue.1.start, self.is_short) = (key + 1, true);
                continue;
            }
            let (evidence_bytes, own_work) = self.cost_of_checks(&item)?;
            (bytes, work) = (bytes + size + evidence_bytes, work + own_work);
            let is_full = bytes > self.gateway.request_bytes || items.len() == BATCH_ENTRIES || work > BATCH_WORK;
            if is_full && !items.is_empty() {
                let others = items.iter().rposition(|other| other.device() != item.device());
                if let Some(last) = others.filter(|last| last + 1 < items.len() && self.helper_is_up != Some(false)) {
                    self.queue.1.start = items[last + 1].key;
                    items.truncate(last + 1);
                }
                break;
            }
            self.queue.1.start = key + 1;
            items.push(item);
        }
        Ok(items)
    }

    /// The bytes of an item's evidence, and a server's work in checking it. This loads its device.
    fn cost_of_checks(&mut self, item: &Item) -> Result<(usize, u64), Error> {
        let (id, upload) = match &item.entry.payload {
            Payload::Admission(terms, _) => (Some(terms.id), None),
            payload => (payload.upload().map(|upload| upload.enrolment), payload.upload()),
        };
        let device = self.load(item.device())?;
        let Some(version) = id.and_then(|id| device.term(&id)).map(|term| term.version) else { return Ok((0, 0)) };
        let Some(scheme) = self.gateway.task.as_of(version).checks()? else { return Ok((0, 0)) };
        Ok(match upload {
            Some(upload) => (scheme.evidence_len(upload.lengths()), scheme.upload_work(upload.lengths())),
            None => (0, scheme.enrolment_work()),
        })
    }

    fn load(&mut self, number: u32) -> Result<&DeviceState, Error> {
        Ok(match self.devices.entry(number) {
            Slot::Occupied(slot) => slot.into_mut(),
            Slot::Vacant(slot) => slot.insert(self.gateway.load(number)?),
        })
    }

    /// Screens and sends batches, and then what is left of each by itself, until every item has met its fate.
    fn deliver(&mut self, batches: Vec<Vec<Item>>) -> Result<(), Error> {
        let mut left = self.try_to_deliver(batches)?;
        while let Some(items) = left.pop() {
            left.extend(self.try_to_deliver(vec![items])?);
        }
        Ok(())
    }

    /// Returns the batches that are left, the last first.
    fn try_to_deliver(&mut self, batches: Vec<Vec<Item>>) -> Result<Vec<Vec<Item>>, Error> {
        let mut batches = batches.into_iter().map(|items| self.screen(items)).collect::<Result<Vec<_>, _>>()?;
        batches.retain(|items| !items.is_empty());
        let (mut receipts, mut left, mut stopped) = (self.send(&batches)?.into_iter(), Vec::new(), Ok(()));
        for mut items in batches {
            match receipts.next() {
                None => left.push(items),
                Some(Ok(receipt)) => left.push(self.settle(items, &receipt)?),
                // A proxy may take less than the leader would.
                Some(Err(refusal)) if refusal.reason() == Reason::TooLarge && items.len() > 1 => {
                    let second_half = items.split_off(items.len() / 2);
                    left.extend([items, second_half]);
                }
                Some(Err(refusal)) => stopped = stopped.and(Err(refusal)),
            }
        }
        stopped.map(|()| left.into_iter().rev().filter(|items| !items.is_empty()).collect())
    }

    /// Acts on a receipt, and returns the entries to send again.
    fn settle(&mut self, items: Vec<Item>, receipt: &Receipt) -> Result<Vec<Item>, Error> {
        if receipt.outcomes.contains(&Outcome::Refused(Reason::StaleKey)) && !self.has_new_keys {
            self.fetch_keys()?;
        }

        let (mut changes, mut again, mut changed_devices) = (Vec::new(), Vec::new(), HashSet::new());
        for (mut item, &outcome) in items.into_iter().zip(&receipt.outcomes) {
            let fate = self.fate(&item, outcome);
            self.note_enrolment(&item, fate);
            let removal = Change::remove(tables::OUTBOX, item.key);
            let (rounds, is_old) = (item.entry.payload.rounds(), !matches!(item.entry.stage, Stage::Unscreened(_)));
            self.is_short |= matches!(fate, Fate::Wait | Fate::Keep(_)) && is_old;
            match fate {
                Fate::Done => {
                    let held = if outcome == Outcome::Held { rounds.shared_with(&receipt.sealed).count() } else { 0 };
                    self.report.held += held;
                    self.report.accepted += rounds.count() - held;
                    changes.push(removal);
                    // An enrolment's id would let whoever has this store work out its attributes and masks.
                    if let (Payload::Erasure(id), Some(device)) =
                        (&item.entry.payload, self.devices.get_mut(&item.device()))
                    {
                        device.terms.retain(|term| term.id != *id);
                        changed_devices.insert(device.number);
                        self.gateway.known.must_scrub = true;
                        changes.push(self.gateway.known.put());
                    }
                }
                Fate::Wait => {
                    self.wait(&item);
                    if outcome == Outcome::Received && item.entry.stage != Stage::Received {
                        item.entry.stage = Stage::Received;
                        changes.push(item.entry.in_outbox(item.key));
                    }
                }
                Fate::Again => again.push(item),
                Fate::Rescreen => {
                    self.rescreened.insert(item.key);
                    item.entry.stage = Stage::Unscreened(None);
                    again.push(item);
                }
                Fate::Defer => self.deferred.get_or_insert_default().push(item),
                Fate::Keep(reason) => self.postpone(&item, reason),
                Fate::Bar(reason) => {
                    if let Some(device) = self.devices.get_mut(&item.device()) {
                        self.report.note(Fault::Refused(reason), &device.stream, &rounds);
                        device.barred = Some(reason);
                        changed_devices.insert(device.number);
                    }
                    changes.push(removal);
                }
            }
        }
        changes.extend(changed_devices.iter().map(|number| self.devices[number].put()));
        changes.extend(receipt.head.map(|head| self.gateway.known.add(head)));
        // If a power cut undoes this, the entries are sent again, and the servers answer as before.
        self.gateway.store.commit(&changes, Durability::Later)?;
        Ok(again)
    }

    fn fate(&self, item: &Item, outcome: Outcome) -> Fate {
        let (payload, device) = (&item.entry.payload, &self.devices[&item.device()]);
        let authors_fate = || payload.author().and_then(|id| self.unenrolled.get(&id)).copied();
        match outcome {
            Outcome::Accepted | Outcome::Held | Outcome::Refused(Reason::Replay) => Fate::Done,
            Outcome::Received => Fate::Wait,
            Outcome::Refused(reason) => match reason {
                Reason::Refilling if self.deferred.is_some() => Fate::Defer,
                Reason::StaleKey if self.has_new_keys => Fate::Again,
                // A server that does not know this gateway has none of its enrolments.
                Reason::NotEnrolled if device.erased.is_some() => Fate::Done,
                Reason::NotEnrolled => authors_fate().or(device.barred.map(Fate::Bar)).unwrap_or(Fate::Keep(reason)),
                Reason::TryAgain => authors_fate().unwrap_or(Fate::Wait),
                Reason::Purged | Reason::Withdrawn | Reason::Conflict | Reason::Amended
                    if payload.upload().is_some() && !self.rescreened.contains(&item.key) =>
                {
                    Fate::Rescreen
                }
                Reason::Revoked | Reason::Expelled | Reason::AlreadyEnrolled => Fate::Bar(reason),
                _ => Fate::Keep(reason),
            },
        }
    }

    fn note_enrolment(&mut self, item: &Item, fate: Fate) {
        match (&item.entry.payload, fate) {
            (Payload::Admission(terms, _), Fate::Done) => self.unenrolled.remove(&terms.id),
            (Payload::Admission(terms, _), _) => self.unenrolled.insert(terms.id, fate),
            _ => None,
        };
    }

    pub(super) fn wait(&mut self, item: &Item) {
        self.report.waiting += item.entry.payload.rounds().count();
        self.report.waiting_entries += 1;
    }

    /// Leaves an entry in the outbox, and reports it unless a further pass is to deal with it.
    pub(super) fn postpone(&mut self, item: &Item, reason: Reason) {
        if self.may_repeat && matches!(reason, Reason::Amended | Reason::Erased) {
            self.gateway.known.must_learn |= reason == Reason::Erased;
            self.must_repeat = true;
        } else {
            self.report.note(
                Fault::Refused(reason),
                &self.devices[&item.device()].stream,
                &item.entry.payload.rounds(),
            );
        }
    }
}

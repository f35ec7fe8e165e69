//! What the leader has on disk and the helper has yet to judge: numbered *parcels*, one for each
//! write. They get their place in the log only from the helper's reply, so a leader that was
//! restored from a backup cannot fork the log by taking uploads before it is repaired.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use veilsum_common::Error;
use veilsum_core::Secret;
use veilsum_core::codec::Encode;
use veilsum_protocol::{Batch, EnrolmentId, Entry, Head, Outcome, Receipt, Statement};
use veilsum_sfss::RoundSet;
use veilsum_store::{ALL, Change, Durability};

use super::journal::Journal;
use super::ledger::StreamLedger;
use super::verification::Due;
use super::{State, tables};

/// Entries are sent to the helper together, until they have this many bytes, are this many, or take this many AES blocks to check.
const FORWARD_BYTES: usize = 2 << 20;
const FORWARD_ENTRIES: usize = 5000;
const FORWARD_WORK: u64 = 1 << 28;

/// The fate of a parcel's entries.
#[derive(Debug)]
pub(super) struct Settled {
    pub(super) outcomes: Vec<Outcome>,
    sealed: RoundSet,
    head: Head,
}

/// Holds `None` if the helper did not answer.
pub(super) type Slot = Arc<OnceLock<Option<Settled>>>;

/// A batch that the leader has dealt with, and that the helper may be about to.
#[derive(Debug)]
pub struct Ticket {
    pub(super) receipt: Receipt,
    /// Where the received entries start in their parcel.
    pub(super) place: Option<(Slot, usize)>,
}

impl Ticket {
    /// Whether [`Leader::exchange`](super::Leader::exchange) may still improve the receipt.
    pub fn is_waiting(&self) -> bool {
        self.place.as_ref().is_some_and(|(slot, _)| slot.get().is_none())
    }

    /// Whether the helper was answering when the batch came in.
    pub fn helper_was_up(&self) -> bool {
        self.receipt.helper_is_up
    }

    /// What is known so far.
    pub fn receipt(self) -> Receipt {
        let Ticket { mut receipt, place } = self;
        let Some((slot, first)) = place else { return receipt };
        match slot.get() {
            Some(Some(settled)) => {
                let received = receipt.outcomes.iter_mut().filter(|outcome| **outcome == Outcome::Received);
                for (outcome, settled) in received.zip(&settled.outcomes[first..]) {
                    *outcome = *settled;
                }
                receipt.sealed = settled.sealed.clone();
                receipt.helper_is_up = true;
                receipt.head = receipt.outcomes.iter().any(|outcome| outcome.is_stored()).then_some(settled.head);
            }
            Some(None) => receipt.helper_is_up = false,
            None => {}
        }
        receipt
    }
}

/// Entries from the front of the inbox that are in one parcel.
pub(super) struct Parcel {
    entries: usize,
    /// The parcel's size, if they are the last of it.
    finished_bytes: Option<usize>,
}

/// Entries that go to the helper together.
#[derive(Default)]
pub(super) struct Front {
    pub(super) entries: Vec<Entry>,
    /// For each entry from the inbox, the check that it needs.
    pub(super) due: Vec<Option<Due>>,
    pub(super) parcels: Vec<Parcel>,
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) parcels: Range<u64>,
    pub(super) bytes: u64,
    waiting: VecDeque<(u64, Slot)>,
    /// The outcomes so far of the first parcel's entries, while it is sent in parts. After a restart these entries
    /// are sent again, as replays.
    judged: Vec<Outcome>,
    /// How often the size of a request has been halved, for a proxy in front of the helper.
    halvings: u32,
    /// For each enrolment with uploads here, their rounds and the last parcel that has one.
    received: HashMap<EnrolmentId, (RoundSet, u64)>,
}

impl Inbox {
    pub(super) fn open(state: &mut State) -> Result<Inbox, Error> {
        let mut inbox = Inbox::default();
        for parcel in state.journal.store.scan(tables::INBOX, ALL) {
            let (number, stored) = parcel?;
            let mut uploads = Vec::new();
            for entry in &veilsum_store::decode::<Batch>(&stored)?.entries {
                if entry.signature.is_some() {
                    let action = state.admission.reopen_entry(entry, &state.ledger.task)?;
                    state.admission.remember(entry, &action, number);
                }
                if let Statement::Upload(upload) = Statement::decode(&entry.statement)? {
                    uploads.push((upload.enrolment, upload.rounds()));
                }
            }
            inbox.parcels = if inbox.parcels.is_empty() { number } else { inbox.parcels.start }..number + 1;
            inbox.bytes += stored.expose().len() as u64;
            inbox.note_received(uploads);
        }
        Ok(inbox)
    }

    /// Notes the uploads of the last parcel.
    pub(super) fn note_received(&mut self, uploads: Vec<(EnrolmentId, RoundSet)>) {
        for (enrolment, rounds) in uploads {
            let (received, parcel) = self.received.entry(enrolment).or_default();
            for rounds in rounds.ranges() {
                received.cover(rounds);
            }
            *parcel = self.parcels.end - 1;
        }
    }

    /// Those of `rounds` in which an upload of `enrolment` may be waiting.
    pub(super) fn received(&self, enrolment: &EnrolmentId, rounds: &RoundSet) -> RoundSet {
        self.received.get(enrolment).map(|(received, _)| rounds.shared_with(received)).unwrap_or_default()
    }

    /// Keeps later requests below half of `bytes`, which were too many.
    pub(super) fn halve(&mut self, bytes: usize) {
        self.halvings = (self.halvings + 1).max((2 * FORWARD_BYTES / bytes.max(1)).max(1).ilog2()).min(usize::BITS - 1);
    }

    /// Returns once the batch is on the disk.
    pub(super) fn push(&mut self, journal: &mut Journal, batch: &Batch, slot: &Slot) -> Result<(), Error> {
        let (number, stored) = (self.parcels.end, batch.encode());
        let bytes = stored.len() as u64;
        journal.write(&[Change::Put(tables::INBOX, number, Secret::new(stored))], Durability::Now)?;
        self.parcels.end += 1;
        self.bytes += bytes;
        self.waiting.push_back((number, Arc::clone(slot)));
        Ok(())
    }

    /// The entries to send next.
    pub(super) fn front(&self, State { journal, admission, ledger, .. }: &State) -> Result<Front, Error> {
        let (mut front, mut bytes, mut work) = (Front::default(), 0, 0);
        front.parcels = self.take_while(journal, |entry| {
            let (due, own_work) = Due::of(&entry, admission, ledger).unzip();
            (bytes, work) = (bytes + entry.size(), work + own_work.unwrap_or(0));
            let has_room = bytes <= FORWARD_BYTES >> self.halvings && front.entries.len() < FORWARD_ENTRIES;
            let is_taken = (has_room && work <= FORWARD_WORK) || front.entries.is_empty();
            if is_taken {
                front.entries.push(entry);
                front.due.push(due);
            }
            is_taken
        })?;
        Ok(front)
    }

    /// The front of the inbox, as far as a record's `entries` start with it.
    pub(super) fn matching(&self, journal: &Journal, entries: &[Entry]) -> Result<Vec<Parcel>, Error> {
        let mut entries = entries.iter();
        self.take_while(journal, |entry| entries.next() == Some(&Entry { evidence: None, ..entry }))
    }

    fn take_while(&self, journal: &Journal, mut takes: impl FnMut(Entry) -> bool) -> Result<Vec<Parcel>, Error> {
        let (mut parcels, mut judged) = (Vec::new(), self.judged.len());
        for number in self.parcels.clone() {
            let stored = journal.store.get(tables::INBOX, number)?;
            let stored = stored.ok_or_else(|| veilsum_common::Error::damaged("a parcel of the inbox is missing"))?;
            let rest = veilsum_store::decode::<Batch>(&stored)?.entries.into_iter().skip(std::mem::take(&mut judged));
            let (all, entries) = (rest.len(), rest.map(&mut takes).take_while(|&is_taken| is_taken).count());
            let finished_bytes = (entries == all).then_some(stored.expose().len());
            parcels.extend((entries > 0).then_some(Parcel { entries, finished_bytes }));
            if entries < all {
                break;
            }
        }
        Ok(parcels)
    }

    pub(super) fn removal(&self, parcels: &[Parcel]) -> Change {
        let finished = parcels.iter().filter(|parcel| parcel.finished_bytes.is_some()).count();
        Change::Remove(tables::INBOX, self.parcels.start..self.parcels.start + finished as u64)
    }

    /// Drops the parcels that are judged to their end, and tells those who wait for them.
    pub(super) fn settle(&mut self, parcels: &[Parcel], mut outcomes: &[Outcome], ledger: &StreamLedger, head: Head) {
        for parcel in parcels {
            self.judged.extend(outcomes.split_off(..parcel.entries).unwrap_or_default());
            let Some(bytes) = parcel.finished_bytes else { continue };
            let outcomes = std::mem::take(&mut self.judged);
            if self.waiting.front().is_some_and(|(number, _)| *number == self.parcels.start)
                && let Some((_, slot)) = self.waiting.pop_front()
            {
                let sealed = if outcomes.contains(&Outcome::Held) { ledger.sealed() } else { RoundSet::default() };
                slot.get_or_init(|| Some(Settled { sealed, outcomes, head }));
            }
            self.parcels.start += 1;
            self.bytes -= bytes as u64;
        }
        self.received.retain(|_, (_, parcel)| *parcel >= self.parcels.start);
        if self.received.is_empty() {
            self.received.shrink_to(FORWARD_ENTRIES);
        }
    }

    /// Tells everyone to stop waiting for the helper.
    pub(super) fn give_up(&mut self) {
        for (_, slot) in self.waiting.drain(..) {
            slot.get_or_init(|| None);
        }
    }
}

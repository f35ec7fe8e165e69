//! What the leader has on disk and the helper has yet to judge: numbered *parcels*, one for each
//! write. They get their place in the log only from the helper's reply, so a leader that was
//! restored from a backup cannot fork the log by taking uploads before it is repaired.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use veilsum_core::Secret;
use veilsum_protocol::{Batch, Entry, Outcome, Receipt, Refusal};
use veilsum_sfss::RoundSet;
use veilsum_store::{ALL, Change, Durability, Shelf};

use super::journal::Journal;
use super::ledger::Ledger;
use super::{State, storage};

/// Parcels are sent to the helper together, until they have this many bytes or entries.
const FORWARD_BYTES: usize = 2 << 20;
const FORWARD_ENTRIES: usize = 5000;

/// The fate of a parcel's entries.
#[derive(Debug)]
pub(super) struct Settled {
    pub(super) outcomes: Vec<Outcome>,
    closed: RoundSet,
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
                received.zip(&settled.outcomes[first..]).for_each(|(outcome, settled)| *outcome = *settled);
                receipt.closed = receipt.closed.ranges().chain(settled.closed.ranges()).collect();
                receipt.helper_is_up = true;
            }
            Some(None) => receipt.helper_is_up = false,
            None => {}
        }
        receipt
    }
}

/// The size of one of the first parcels.
pub(super) struct Parcel {
    entries: usize,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) parcels: Range<u64>,
    pub(super) bytes: u64,
    waiting: VecDeque<(u64, Slot)>,
}

impl Inbox {
    pub(super) fn open(state: &mut State) -> Result<Inbox, Refusal> {
        let mut inbox = Inbox::default();
        for parcel in state.journal.store.scan(Shelf::Inbox, ALL) {
            let (number, stored) = parcel.map_err(storage)?;
            for entry in Batch::decode(stored.expose())?.entries.iter().filter(|entry| entry.signature.is_some()) {
                let action = state.gate.reopen_entry(entry)?;
                state.gate.remember(&action, number);
            }
            inbox.parcels = if inbox.parcels.is_empty() { number } else { inbox.parcels.start }..number + 1;
            inbox.bytes += stored.expose().len() as u64;
        }
        Ok(inbox)
    }

    /// Returns once the batch is on the disk.
    pub(super) fn push(&mut self, journal: &mut Journal, batch: &Batch, slot: &Slot) -> Result<(), Refusal> {
        let (number, stored) = (self.parcels.end, batch.encode());
        let bytes = stored.len() as u64;
        journal.write(&[Change::Put(Shelf::Inbox, number, Secret::new(stored))], Durability::Now).map_err(storage)?;
        self.parcels.end += 1;
        self.bytes += bytes;
        self.waiting.push_back((number, Arc::clone(slot)));
        Ok(())
    }

    /// The entries to send next, and the parcels that they make up.
    pub(super) fn front(&self, journal: &Journal) -> Result<(Vec<Entry>, Vec<Parcel>), Refusal> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        let parcels = self.take_while(journal, |parcel, size| {
            let has_room = bytes < FORWARD_BYTES && entries.len() < FORWARD_ENTRIES;
            if has_room {
                entries.extend(parcel);
                bytes += size;
            }
            has_room
        })?;
        Ok((entries, parcels))
    }

    /// The first parcels, as far as `entries` start with theirs.
    pub(super) fn matching(&self, journal: &Journal, mut entries: &[Entry]) -> Result<Vec<Parcel>, Refusal> {
        self.take_while(journal, |parcel, _| entries.strip_prefix(&parcel[..]).map(|rest| entries = rest).is_some())
    }

    fn take_while(
        &self,
        journal: &Journal,
        mut takes: impl FnMut(Vec<Entry>, usize) -> bool,
    ) -> Result<Vec<Parcel>, Refusal> {
        let mut parcels = Vec::new();
        for number in self.parcels.clone() {
            let stored = journal.store.get(Shelf::Inbox, number).map_err(storage)?;
            let stored =
                stored.ok_or_else(|| storage(veilsum_store::Error::damaged("a parcel of the inbox is missing")))?;
            let entries = Batch::decode(stored.expose())?.entries;
            let parcel = Parcel { entries: entries.len(), bytes: stored.expose().len() };
            if !takes(entries, parcel.bytes) {
                break;
            }
            parcels.push(parcel);
        }
        Ok(parcels)
    }

    pub(super) fn removal(&self, parcels: &[Parcel]) -> Change {
        Change::Remove(Shelf::Inbox, self.parcels.start..self.parcels.start + parcels.len() as u64)
    }

    /// Drops the first parcels, and tells those who wait for them.
    pub(super) fn settle(&mut self, parcels: &[Parcel], mut outcomes: &[Outcome], ledger: &Ledger) {
        for parcel in parcels {
            let own;
            (own, outcomes) = outcomes.split_at(parcel.entries);
            if self.waiting.front().is_some_and(|(number, _)| *number == self.parcels.start)
                && let Some((_, slot)) = self.waiting.pop_front()
            {
                slot.get_or_init(|| Some(Settled { outcomes: own.to_vec(), closed: ledger.closed_for(own) }));
            }
            self.parcels.start += 1;
            self.bytes -= parcel.bytes as u64;
        }
    }

    /// Tells everyone to stop waiting for the helper.
    pub(super) fn give_up(&mut self) {
        for (_, slot) in self.waiting.drain(..) {
            slot.get_or_init(|| None);
        }
    }
}

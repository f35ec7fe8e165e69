//! Which items of which preprocessing batches a server has spent.
//!
//! Each preprocessing batch has one durable counter, which only grows. A preprocessing batch's entry outlives its parcel, so a parcel that is
//! delivered again is never stocked again.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use veilsum_common::{Error, Reason};
use veilsum_core::Secret;
use veilsum_core::codec::require;
use veilsum_core::message;
use veilsum_oprf::PreprocessingBatch;
use veilsum_store::{ALL, Change, Durability, Store, Value};

use crate::{storage, tables};

#[derive(Debug)]
struct Entry {
    /// The entry's key on both tables.
    place: u64,
    preprocessing: PreprocessingBatch,
    /// On the disk, every item below this is spent.
    next: u32,
    /// Items below `next` that another batch overtook. A restart forgets them, and so loses them.
    overtaken: BTreeSet<u32>,
}

struct StoredEntry {
    preprocessing: PreprocessingBatch,
    next: u32,
}

message!(StoredEntry = MaterialLedgerEntry { preprocessing, next } if |entry| require(entry.next <= entry.preprocessing.count, "count of spent items"));

#[derive(Debug)]
pub(super) struct MaterialLedger(HashMap<[u8; 16], Entry>);

/// Items that are spent on the disk. Only [`MaterialLedger::spend`] makes one, and an evaluation starts only from one.
#[derive(Debug)]
pub(super) struct Spent(Range<u32>);

impl Spent {
    pub(super) fn into_items(self) -> Range<u32> {
        self.0
    }
}

impl MaterialLedger {
    pub(super) fn load(store: &dyn Store) -> Result<MaterialLedger, Error> {
        let entry = |stored: Result<(u64, Value), Error>| {
            let (place, value) = stored?;
            let StoredEntry { preprocessing, next } = veilsum_store::decode(&value)?;
            Ok((preprocessing.id, Entry { place, preprocessing, next, overtaken: BTreeSet::new() }))
        };
        store.scan(tables::LEDGER, ALL).map(entry).collect::<Result<_, Error>>().map(MaterialLedger)
    }

    /// Every preprocessing batch that it has ever had, with the items that are left.
    pub(super) fn preprocessed(&self) -> impl Iterator<Item = (PreprocessingBatch, u32)> {
        self.0.values().map(|entry| (entry.preprocessing, entry.preprocessing.count - entry.next))
    }

    /// Returns false, and changes nothing, if it has had the preprocessing batch before.
    pub(super) fn stock(
        &mut self,
        store: &mut dyn Store,
        preprocessing: PreprocessingBatch,
        parcel: Vec<u8>,
    ) -> Result<bool, Error> {
        if self.0.contains_key(&preprocessing.id) {
            return Ok(false);
        }
        let place = self.0.values().map(|entry| entry.place + 1).max().unwrap_or(0);
        let entry = Entry { place, preprocessing, next: 0, overtaken: BTreeSet::new() };
        store.commit(&[entry.change(), Change::Put(tables::PARCELS, place, Secret::new(parcel))], Durability::Now)?;
        self.0.insert(preprocessing.id, entry);
        Ok(true)
    }

    pub(super) fn parcel(&self, store: &dyn Store, preprocessing: &[u8; 16]) -> Result<Value, Error> {
        let entry = self.0.get(preprocessing).ok_or(Reason::Spent)?;
        Ok(store.get(tables::PARCELS, entry.place).map_err(storage)?.ok_or(Reason::Spent)?)
    }

    /// Spends `count` items from `first`, or else the next ones, in one durable transaction with `records`.
    pub(super) fn spend(
        &mut self,
        store: &mut dyn Store,
        preprocessing: &[u8; 16],
        (first, count): (Option<u32>, u32),
        records: [Change; 2],
    ) -> Result<Spent, Error> {
        let entry = self.0.get_mut(preprocessing).ok_or(Reason::Spent)?;
        let first = first.unwrap_or(entry.next);
        let items =
            first..first.checked_add(count).filter(|&end| end <= entry.preprocessing.count).ok_or(Reason::Spent)?;
        if items.clone().any(|item| item < entry.next && !entry.overtaken.contains(&item)) {
            return Err(Reason::Spent.into());
        }
        // A commit that reports failure may still have reached the disk, so memory goes first and is never undone.
        entry.overtaken.extend(entry.next..first);
        entry.overtaken.retain(|item| !items.contains(item));
        entry.next = entry.next.max(items.end);
        let mut changes = Vec::from_iter([entry.change()].into_iter().chain(records));
        if entry.next == entry.preprocessing.count {
            entry.overtaken.clear();
            changes.push(Change::Remove(tables::PARCELS, entry.place..entry.place + 1));
        }
        store.commit(&changes, Durability::Now).map_err(storage)?;
        Ok(Spent(items))
    }
}

impl Entry {
    fn change(&self) -> Change {
        Change::put(tables::LEDGER, self.place, &StoredEntry { preprocessing: self.preprocessing, next: self.next })
    }
}

//! Changes to a gateway's store that are made together.

use std::collections::BTreeMap;
use std::ops::Range;

use veilsum_common::Error;
use veilsum_store::{Change, Durability, Table};

use super::outbox::StoredEntry;
use super::{Gateway, Report, tables};

/// Changes to the store, and the report as it will be once they are made.
pub(super) struct Transaction {
    pub(super) changes: Vec<Change>,
    pub(super) report: Report,
    /// The changes before this one are to other devices than the current one.
    first_own: usize,
    /// The positions of the changes that only restate what was recorded before the gateway was opened, or has been sent.
    restated: Vec<Range<usize>>,
}

impl Transaction {
    pub(super) fn new(report: &Report) -> Transaction {
        Transaction { changes: Vec::new(), report: report.clone(), first_own: 0, restated: Vec::new() }
    }

    /// Says that the changes from here on are to a device that has had none.
    pub(super) fn begin_device(&mut self) {
        self.first_own = self.changes.len();
    }

    /// Says that the changes from position `first` on restate an entry, which `is_new` if it has never left the gateway.
    pub(super) fn restate(&mut self, first: usize, is_new: bool) {
        self.restated.extend((!is_new).then_some(first..self.changes.len()));
    }

    /// The current device's changes.
    pub(super) fn own_changes(&self) -> &[Change] {
        &self.changes[self.first_own..]
    }
}

impl Gateway {
    /// The entries with these keys, as they will be after the `pending` changes.
    pub(super) fn entries(
        &self,
        table: Table,
        keys: impl IntoIterator<Item = Range<u64>>,
        pending: &[Change],
    ) -> Result<BTreeMap<u64, StoredEntry>, Error> {
        let (keys, mut entries) = (Vec::from_iter(keys), BTreeMap::new());
        for stored in keys.iter().flat_map(|keys| self.store.scan(table, keys.clone())) {
            let (key, stored) = stored?;
            entries.insert(key, veilsum_store::decode(&stored)?);
        }
        for change in pending {
            match change {
                Change::Put(own, key, value) if *own == table && keys.iter().any(|keys| keys.contains(key)) => {
                    entries.insert(*key, veilsum_store::decode(value)?);
                }
                Change::Remove(own, keys) if *own == table => entries.retain(|key, _| !keys.contains(key)),
                _ => {}
            }
        }
        Ok(entries)
    }

    /// Makes a transaction durable.
    pub(super) fn finish(&mut self, transaction: Transaction, report: &mut Report) -> Result<(), Error> {
        if !transaction.changes.is_empty() {
            self.store.commit(&transaction.changes, Durability::Now)?;
        }
        let key_of = |change: &Change| if let Change::Put(tables::OUTBOX, key, _) = change { Some(*key) } else { None };
        self.never_sent.extend(transaction.changes.iter().filter_map(key_of));
        for key in transaction.restated.into_iter().flat_map(|changes| &transaction.changes[changes]).filter_map(key_of)
        {
            self.never_sent.remove(&key);
        }
        *report = transaction.report;
        Ok(())
    }
}

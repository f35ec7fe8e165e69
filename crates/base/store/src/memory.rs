//! A store without a disk, for simulations.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use veilsum_common::Error;
use veilsum_core::Secret;

use crate::{Change, Durability, Store, Table, Value};

type Values = BTreeMap<(Table, u64), Arc<Value>>;

/// A handle on a pretend disk, which can fill up, lose power and be copied. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Memory(Arc<Mutex<Disk>>);

#[derive(Clone, Debug, Default)]
struct Disk {
    values: Values,
    /// What a power cut would leave, if that is other than `values`.
    durable: Option<Values>,
    is_full: bool,
}

impl Memory {
    /// While full, every commit fails.
    pub fn set_full(&self, is_full: bool) {
        self.disk().is_full = is_full;
    }

    /// Undoes what was not yet durable.
    pub fn cut_power(&self) {
        let mut disk = self.disk();
        if let Some(durable) = disk.durable.take() {
            disk.values = durable;
        }
    }

    /// A separate disk with the same contents.
    pub fn duplicate(&self) -> Memory {
        let values = self.disk().values.clone();
        Memory(Arc::new(Mutex::new(Disk { durable: None, values, is_full: false })))
    }

    fn disk(&self) -> MutexGuard<'_, Disk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store for Memory {
    type Location = Memory;

    fn back_up(database: &Memory, copy: &Memory) -> Result<(), Error> {
        let values = database.disk().values.clone();
        *copy.disk() = Disk { values, ..Disk::default() };
        Ok(())
    }

    fn restore(backup: &Memory, database: &Memory, owner: &[[u8; 32]]) -> Result<Option<Memory>, Error> {
        <dyn Store>::check_owner(backup, owner)?;
        let replaced = database.duplicate();
        Memory::back_up(backup, database).map(|()| Some(replaced))
    }

    fn commit(&mut self, changes: &[Change], durability: Durability) -> Result<(), Error> {
        let mut disk = self.disk();
        if disk.is_full {
            return Err(Error::storage("the disk is full", "make room"));
        }
        disk.durable =
            (durability == Durability::Later).then(|| disk.durable.take().unwrap_or_else(|| disk.values.clone()));
        for change in changes {
            match change {
                Change::Put(table, key, value) => {
                    disk.values.insert((*table, *key), Arc::new(Secret::new(value.expose().clone())));
                }
                Change::Remove(table, keys) => disk.values.retain(|(own, key), _| own != table || !keys.contains(key)),
            }
        }
        Ok(())
    }

    fn first(&self, table: Table, keys: Range<u64>) -> Result<Option<(u64, Value)>, Error> {
        let disk = self.disk();
        let first = disk.values.range((table, keys.start)..).next().filter(|(key, _)| **key < (table, keys.end));
        Ok(first.map(|(&(_, key), value)| (key, Secret::new(value.expose().clone()))))
    }
}

//! The pseudonyms that a client keeps for good, if it chooses to.
//!
//! Each value has a row of its own, so a job reads only the rows that it needs. One PRF of the value gives the row's key,
//! a check and a pad for the pseudonym. So the rows say nothing without the client's secret, and with it only what
//! a guess at a value confirms. The PRF's key depends on the deployment, so no row fits another deal.

use veilsum_common::Error;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::{Secret, message};
use veilsum_party::Identity;
use veilsum_store::{ALL, Change, Durability, Store};

use crate::{Pseudonym, tables};

/// Bounds the memory of a transaction.
const ROWS_PER_COMMIT: usize = 1 << 16;

const START_AFRESH: &str =
    "erase the cache with `veilsum oprf cache off`, and turn it on again; pseudonyms stay the same";

pub(crate) struct Cache {
    store: Box<dyn Store>,
    key: SymmetricKey,
}

/// Where a value's pseudonym is kept, and how it is hidden.
struct Slot {
    place: u64,
    /// Tells apart two values with one place, of which the cache keeps the later.
    check: [u8; 8],
    pad: Secret<[u8; 16]>,
}

struct Row {
    check: [u8; 8],
    padded: [u8; 16],
}

message!(Row = CachedPseudonyms { check, padded });

impl Cache {
    /// Opens the cache of the client with this identity, or a new one.
    pub(crate) fn open(identity: &Identity, store: Result<Box<dyn Store>, Error>) -> Result<Cache, Error> {
        let (mut store, key) = (store.map_err(unusable)?, identity.private_key("cached pseudonyms"));
        let owner = *prf(&key, "veilsum/v1/oprf/owner", &[]).expose();
        store.claim(&[owner]).map_err(|error| error.at("the cache").with_fix(START_AFRESH))?;
        Ok(Cache { store, key })
    }

    pub(crate) fn is_empty(&self) -> Result<bool, Error> {
        Ok(self.store.first(tables::CACHED, ALL).map_err(unusable)?.is_none())
    }

    /// The pseudonym of each of `values` that it has.
    pub(crate) fn get(&self, values: &[&str]) -> Result<Vec<Option<Pseudonym>>, Error> {
        let mut found = vec![None; values.len()];
        for (slot, index) in self.slots(values.iter().copied().zip(0..)) {
            found[index] = self.read(&slot)?;
        }
        Ok(found)
    }

    /// Keeps the pseudonyms of these values, durably.
    pub(crate) fn insert<'a>(&mut self, pairs: impl Iterator<Item = (&'a str, Pseudonym)>) -> Result<(), Error> {
        let put = |(slot, pseudonym): &(Slot, Pseudonym)| {
            Change::put(tables::CACHED, slot.place, &Row { check: slot.check, padded: slot.apply_pad(pseudonym.0) })
        };
        for pairs in self.slots(pairs).chunks(ROWS_PER_COMMIT) {
            self.store.commit(&Vec::from_iter(pairs.iter().map(put)), Durability::Now).map_err(unusable)?;
        }
        Ok(())
    }

    /// Leaves no trace of `values` in the database. Returns how many of them it had.
    pub(crate) fn forget(&mut self, values: &[&str]) -> Result<usize, Error> {
        let (mut slots, mut changes) = (self.slots(values.iter().map(|&value| (value, ()))), Vec::new());
        slots.dedup_by_key(|(slot, ())| (slot.place, slot.check));
        for (slot, ()) in slots {
            if self.read(&slot)?.is_some() {
                changes.push(Change::remove(tables::CACHED, slot.place));
            }
        }
        // It scrubs even if it had none, as an earlier call may have been killed between the two steps.
        self.store.commit(&changes, Durability::Now).and_then(|()| self.store.scrub()).map_err(unusable)?;
        Ok(changes.len())
    }

    fn read(&self, slot: &Slot) -> Result<Option<Pseudonym>, Error> {
        let row: Option<Row> = self.store.load(tables::CACHED, slot.place).map_err(unusable)?;
        Ok(row.filter(|row| row.check == slot.check).map(|row| Pseudonym(slot.apply_pad(row.padded))))
    }

    /// They are in the order of the rows, so that each page of the database is visited once.
    fn slots<'a, T>(&self, values: impl Iterator<Item = (&'a str, T)>) -> Vec<(Slot, T)> {
        let mut slots = Vec::from_iter(values.map(|(value, attached)| (Slot::new(&self.key, value), attached)));
        slots.sort_unstable_by_key(|(slot, _)| (slot.place, slot.check));
        slots
    }
}

impl Slot {
    fn new(key: &SymmetricKey, value: &str) -> Slot {
        let output = prf(key, "veilsum/v1/oprf/cache", &[value.as_bytes()]);
        let bytes = output.expose();
        Slot {
            place: u64::from_le_bytes(std::array::from_fn(|byte| bytes[byte])) % ALL.end,
            check: std::array::from_fn(|byte| bytes[8 + byte]),
            pad: Secret::new(std::array::from_fn(|byte| bytes[16 + byte])),
        }
    }

    fn apply_pad(&self, bytes: [u8; 16]) -> [u8; 16] {
        std::array::from_fn(|byte| bytes[byte] ^ self.pad.expose()[byte])
    }
}

/// An erasure that was interrupted leaves a file that is no database at all, so every fault names the way out.
fn unusable(error: Error) -> Error {
    let fix = format!("{}; or {START_AFRESH}", error.fix());
    error.with_fix(fix).if_damaged(START_AFRESH)
}

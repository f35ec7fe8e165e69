//! What the fuzz targets share. `scripts/fuzz.sh` runs them.
//!
//! Text is fuzzed as it is. Random bytes would seldom get past a binary format's lengths, hashes and signatures, so there
//! the input names one value of an honest, seeded run, and says how to damage it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;
use veilsum_common::Error;
use veilsum_core::Secret;
use veilsum_store::{Change, Durability, Memory, Store, Table, Value};

/// A seeded generator.
pub fn rng() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(1)
}

/// Damages one of the values that pass it.
#[derive(Debug)]
pub struct Damage {
    countdown: AtomicIsize,
    edits: Vec<u8>,
}

impl Damage {
    /// The input's first byte is the value's number. Each edit is then an offset (`u16`), the numbers of bytes to remove and
    /// to insert, and those to insert.
    pub fn new(input: &[u8]) -> Arc<Damage> {
        let (&number, edits) = input.split_first().unwrap_or((&0, &[]));
        Arc::new(Damage { countdown: isize::from(number).into(), edits: edits.to_vec() })
    }

    /// The value, if its turn has come and it is now damaged.
    pub fn strike(&self, value: &[u8]) -> Option<Vec<u8>> {
        let mut value = (self.countdown.fetch_sub(1, Ordering::Relaxed) == 0).then(|| value.to_vec())?;
        let mut edits = &self.edits[..];
        while let Some((&[low, high, removed, inserted], rest)) = edits.split_first_chunk() {
            let start = usize::from(u16::from_le_bytes([low, high])) % (value.len() + 1);
            // Most edits keep the length, which keeps the rest readable.
            let removed = if removed < 192 { inserted % 17 } else { removed - 192 };
            let (new, end) =
                (rest.len().min(usize::from(inserted % 17)), value.len().min(start + usize::from(removed)));
            value.splice(start..end, rest[..new].iter().copied());
            edits = &rest[new..];
        }
        Some(value)
    }

    /// The value, damaged or not.
    pub fn pass(&self, value: &[u8]) -> Vec<u8> {
        self.strike(value).unwrap_or_else(|| value.to_vec())
    }

    /// A store whose values pass it as they are read.
    pub fn store(self: &Arc<Self>, disk: &Memory) -> Box<dyn Store> {
        Box::new(Rotting(disk.clone(), Arc::clone(self)))
    }
}

struct Rotting(Memory, Arc<Damage>);

impl Store for Rotting {
    type Location = Memory;

    fn back_up(database: &Memory, copy: &Memory) -> Result<(), Error> {
        Memory::back_up(database, copy)
    }

    fn restore(backup: &Memory, database: &Memory, owner: &[[u8; 32]]) -> Result<Option<Memory>, Error> {
        Memory::restore(backup, database, owner)
    }

    fn commit(&mut self, changes: &[Change], durability: Durability) -> Result<(), Error> {
        self.0.commit(changes, durability)
    }

    fn first(&self, table: Table, keys: Range<u64>) -> Result<Option<(u64, Value)>, Error> {
        Ok(self.0.first(table, keys)?.map(|(key, value)| (key, Secret::new(self.1.pass(value.expose())))))
    }
}

/// Any error ends a run. Only a panic, a hang or a large allocation is a finding.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Runs a target. With nothing damaged it must succeed, or the fuzzer would never see its later steps.
pub fn run_damaged(input: &[u8], run: impl Fn(&Arc<Damage>) -> Outcome) {
    let outcome = run(&Damage::new(input)).map_err(|error| error.to_string());
    assert!(input.len() > 1 || outcome.is_ok(), "{outcome:?}");
}

/// The input as text, less a first byte that chooses among `choices`.
pub fn choose<'a, T>(input: &'a [u8], choices: &'a [T]) -> Option<(&'a T, &'a str)> {
    let (&choice, text) = input.split_first()?;
    Some((&choices[usize::from(choice) % choices.len()], str::from_utf8(text).ok()?))
}

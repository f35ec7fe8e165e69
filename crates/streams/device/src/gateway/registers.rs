//! The readings of a device's registers that its next upload goes on from.

use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_core::{Secret, message};
use veilsum_store::Change;
use veilsum_task::Version;

use super::versions::by_version;
use super::{Gateway, tables};

/// Lists of times and values, as the reader of files has left them.
pub(super) type Register = Vec<Vec<(Instant, i64)>>;

/// With the version of the task whose measures they are listed by.
struct StoredRegisters(Version, Secret<Vec<Register>>);

message!(StoredRegisters = Registers.secret() { 0, 1 });

pub(super) fn key(device: u32) -> u64 {
    1 << u32::BITS | u64::from(device)
}

impl Gateway {
    /// What [`Readings::with_registers`](super::Readings::with_registers) last gave for `stream`, if anything.
    #[doc(hidden)]
    pub fn registers(&self, stream: &str) -> Result<Vec<Register>, Error> {
        let stored = self.numbers.get(stream).map(|&number| self.store.load(tables::OPEN_ROUNDS, key(number)));
        Ok(stored.transpose()?.flatten().map_or_else(Vec::new, |StoredRegisters(version, mut registers)| {
            by_version(self.task.as_of(version), self.task(), std::mem::take(registers.expose_mut()))
        }))
    }

    pub(super) fn put_registers(&self, device: u32, registers: &[Register]) -> Change {
        let stored = StoredRegisters(self.callers_version, Secret::new(registers.to_vec()));
        Change::put(tables::OPEN_ROUNDS, key(device), &stored)
    }
}

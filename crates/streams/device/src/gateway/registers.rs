//! The readings of a device's registers that its next upload goes on from.

use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_core::{Secret, message};
use veilsum_store::Change;
use veilsum_task::{Task, Version};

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

/// Stores a device's `registers`, which are listed by the measures of `task`.
pub(super) fn put(task: &Task, device: u32, registers: &[Register]) -> Change {
    Change::put(tables::OPEN_ROUNDS, key(device), &StoredRegisters(task.version(), Secret::new(registers.to_vec())))
}

impl Gateway {
    /// What [`Readings::with_registers`](super::Readings::with_registers) last gave for `stream`, if anything.
    #[doc(hidden)]
    pub fn registers(&self, stream: &str) -> Result<Vec<Register>, Error> {
        self.numbers.get(stream).map_or(Ok(Vec::new()), |&number| self.registers_in(self.task(), number))
    }

    /// What is remembered for each measure of a version of the `task`.
    pub(super) fn registers_in(&self, task: &Task, device: u32) -> Result<Vec<Register>, Error> {
        let stored = self.store.load(tables::OPEN_ROUNDS, key(device))?;
        Ok(stored.map_or_else(Vec::new, |StoredRegisters(version, mut registers)| {
            by_version(self.task.as_of(version), task, std::mem::take(registers.expose_mut()))
        }))
    }
}

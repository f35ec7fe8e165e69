//! An agent's events into the outbox, for the agent itself or for an upload that finds them waiting.

use getrandom::SysRng;
use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_device::gateway::{Combined, EventHost, Gateway, Report};
use veilsum_ingest::LiveRegisters;
use veilsum_task::{Round, Task};

struct Host<'a> {
    registers: LiveRegisters,
    refuse: &'a mut dyn FnMut(Error, u64),
}

impl EventHost for Host<'_> {
    fn rises(
        &mut self,
        of: (&Task, &str, u16),
        remembered: &mut Vec<Vec<(Instant, i64)>>,
        readings: &[(Instant, i128)],
    ) -> Vec<(Instant, i128)> {
        let rises = self.registers.rises(of, remembered, readings);
        for (problem, count) in self.registers.refusals.drain(..) {
            (self.refuse)(problem, count);
        }
        rises
    }

    fn refuse(&mut self, problem: Error) {
        (self.refuse)(problem, 1);
    }
}

/// Encrypts all that waits for a round before `first_open`, and returns notes on it. `refuse` hears why events are left
/// out, and how many.
pub(crate) fn record_ended(
    gateway: &mut Gateway,
    first_open: Round,
    report: &mut Report,
    refuse: &mut dyn FnMut(Error, u64),
) -> Result<Vec<String>, Error> {
    let (mut host, mut counts) = (Host { registers: LiveRegisters::default(), refuse }, Combined::default());
    gateway.record_events(first_open, &mut host, &mut SysRng, report, &mut counts)?;
    gateway.record_ended(first_open, &mut SysRng, report)?;
    Ok([host.registers.notes(), counts.notes()].concat())
}

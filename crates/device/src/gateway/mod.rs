//! Devices whose state is durable: one, or a gateway's many.
//!
//! [`Gateway::record`] encrypts readings and, in one transaction, marks their rounds as spent and
//! puts the ciphertexts in an outbox. Only then can [`Gateway::flush`] send them, and it sends the
//! stored ciphertexts until both servers hold them. So a crash at any point loses nothing that was
//! recorded, and no round ever leaves with two values.

mod flush;
mod outbox;
mod record;
mod report;
mod state;

use std::collections::HashMap;
use std::ops::Range;

pub use record::Readings;
pub use report::{Fault, Report};
use veilsum_core::Secret;
use veilsum_protocol::{Announcement, Identity, Statement};
use veilsum_sfss::RoundSet;
use veilsum_store::{ALL, Change, Durability, Shelf, Store};
use veilsum_task::{Round, Task};

use crate::Error;
use outbox::{Payload, decode_lost};
use state::DeviceState;

/// A store of devices, and the credential that enrols them.
pub struct Gateway {
    task: Task,
    credential: Identity,
    /// The leader's and the helper's newest known keys.
    servers: [Announcement; 2],
    store: Box<dyn Store>,
    numbers: HashMap<String, u32>,
}

veilsum_core::opaque_debug!(Gateway);

impl Gateway {
    /// Loads the devices in `store`, which may be none. `servers` come from the leader's and the
    /// helper's cards; later keys are taken only if the same servers signed them.
    pub fn open(
        task: Task,
        credential: Identity,
        servers: [Announcement; 2],
        mut store: Box<dyn Store>,
    ) -> Result<Gateway, Error> {
        store.claim(&[task.digest(), servers[0].signature.signer, servers[1].signature.signer])?;
        let index = |(number, stored): (u64, Secret<Vec<u8>>)| {
            Ok((DeviceState::decode(&task, number as u32, &stored)?.stream, number as u32))
        };
        let numbers = store.scan(Shelf::Devices, ALL).map(|row| row.and_then(index)).collect::<Result<_, _>>()?;
        let known = store.get(Shelf::State, 0)?;
        let mut gateway = Gateway { task, credential, servers, store, numbers };
        if let Some(known) = known {
            gateway.learn_keys(Announcement::decode(known.expose()).map_err(veilsum_store::Error::from)?);
        }
        Ok(gateway)
    }

    /// Its task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Records that `stream` leaves from round `from` on, for [`Gateway::flush`] to send. Its readings
    /// from then on stop counting, except in rounds that are sealed. Returns the round that is in
    /// effect, which is an earlier one if it has left already.
    pub fn withdraw(&mut self, stream: &str, from: Round) -> Result<Round, Error> {
        let mut device = self.load(*self.numbers.get(stream).ok_or_else(|| Error::UnknownStream(stream.into()))?)?;
        if let Some(enrolment) = device.end(from) {
            let [history, outbox] =
                Payload::Statement(Statement::Withdrawal { enrolment, from }).queue(device.next_key());
            self.store.commit(&[history, outbox, device.put()], Durability::Now)?;
        }
        Ok(device.terms.last().map_or(from, |latest| latest.rounds.end))
    }

    /// Puts all that still counts into the outbox again, with the ciphertexts that it had. This
    /// refills servers that were both restored from backups, and changes nothing on others.
    pub fn queue_again(&mut self) -> Result<(), Error> {
        for number in 0..self.numbers.len() as u32 {
            let (device, mut lost, mut changes) = (self.load(number)?, RoundSet::default(), Vec::new());
            for stored in self.store.scan(Shelf::Lost, keys_of(number)) {
                let (_, rounds) = decode_lost(&stored?.1).map_err(veilsum_store::Error::from)?;
                rounds.ranges().for_each(|rounds| lost.cover(rounds));
            }
            for stored in self.store.scan(Shelf::Spent, keys_of(number)).filter(|_| device.barred.is_none()) {
                let (key, stored) = stored?;
                let (mut payload, _) = Payload::decode(&stored)?;
                if let Some((upload, term)) =
                    payload.upload().and_then(|upload| Some((upload, device.term(&upload.enrolment)?)))
                {
                    let rest = upload.within(&upload.rounds().within(&term.rounds).without(&lost));
                    if rest.runs.is_empty() {
                        continue;
                    }
                    payload = Payload::Statement(Statement::Upload(rest));
                }
                changes.push(payload.put(key, false));
            }
            self.store.commit(&changes, Durability::Later)?;
        }
        Ok(())
    }

    fn load(&self, number: u32) -> Result<DeviceState, veilsum_store::Error> {
        let stored = self.store.get(Shelf::Devices, number.into())?;
        DeviceState::decode(
            &self.task,
            number,
            &stored.ok_or_else(|| veilsum_store::Error::damaged("a device is missing"))?,
        )
    }

    /// Returns the change that keeps any newer keys among `announcements`.
    fn learn_keys(&mut self, announcements: Vec<Announcement>) -> Option<Change> {
        let before = self.servers.clone();
        for announced in announcements {
            let is_newer = |known: &&mut Announcement| {
                announced.generation > known.generation
                    && announced.is_from(&known.signature.signer, &self.task.digest())
            };
            if let Some(known) = self.servers.iter_mut().find(is_newer) {
                *known = announced;
            }
        }
        (self.servers != before).then(|| Change::Put(Shelf::State, 0, Secret::new(Announcement::encode(&self.servers))))
    }
}

/// A device's values on every shelf but its own have its number as their upper half.
fn keys_of(device: u32) -> Range<u64> {
    u64::from(device) << 32..(u64::from(device) + 1) << 32
}

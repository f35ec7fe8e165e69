//! Devices whose state is durable: one, or a gateway's many.
//!
//! [`Gateway::record`] encrypts readings and, in one transaction, marks their rounds as spent and
//! puts the ciphertexts in an outbox. Only then can [`Gateway::flush`] send them, and it sends the
//! stored ciphertexts until both servers hold them. So a crash at any point loses nothing that was
//! recorded, and no mask ever serves two values: a revision is encrypted in a higher generation.
//!
//! The store may be an old copy, which has forgotten rounds whose masks are used. Recording works while the leader is
//! down, so it is the flush that guards against this: no ciphertext leaves before the leader has said what it holds
//! for its round. If that is more than the store remembers, its masks are retired, and it goes on in a generation that it
//! cannot have used.

mod catch_up;
mod deliveries;
mod enrol;
mod enrolment_keys;
mod erasure;
mod events;
mod flush;
mod history;
mod journal;
mod journal_index;
mod migration;
mod open_rounds;
mod outbox;
mod record;
mod refill;
mod registers;
mod report;
mod requests;
mod round_rows;
mod screen;
mod source_rows;
mod state;
mod survey;
mod tables;
mod transaction;
mod versions;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

#[doc(hidden)]
pub use deliveries::Deliveries;
#[doc(hidden)]
pub use events::{Combined, EventHost};
#[doc(hidden)]
pub use journal::Arrival;
pub use record::Readings;
pub use report::{Fault, Report};
pub use versions::Remembered;

use crate::error;
use enrolment_keys::EnrolmentKeys;
use journal_index::JournalIndex;
use state::DeviceState;
use survey::KnownHeads;
use veilsum_common::time::Instant;
use veilsum_common::{Digest, Error};
use veilsum_party::Identity;
use veilsum_protocol::{Announcement, Announcements};
use veilsum_store::{ALL, Change, Durability, Store};
use veilsum_task::{Offsets, Round, Task, Version, ZoneDigest};

/// The size of a request until one is refused as too large. It is within nginx's default of 1 MiB.
const REQUEST_BYTES: usize = 1_000_000;

/// A store of devices, and the credential that enrols them.
pub struct Gateway {
    /// The latest version of the task that it has seen.
    task: Task,
    /// The version that it was opened with, in whose terms its caller speaks.
    callers_version: Version,
    credential: Identity,
    /// The leader's and the helper's newest known keys.
    servers: [Announcement; 2],
    store: Box<dyn Store>,
    enrolment_keys: EnrolmentKeys,
    /// Each device's stream, by its number. That of an erased one is empty.
    streams: Vec<String>,
    numbers: HashMap<String, u32>,
    /// The hash of each erased stream's id, and its last device.
    erased: HashMap<Digest, u32>,
    /// For the devices whose history is known to be whole from some round on: that round, and the end of their keys then.
    recalled: HashMap<u32, (Round, u64)>,
    known: KnownHeads,
    journal: JournalIndex,
    /// This build's rules for the task's zone.
    offsets: Offsets,
    /// The leader's rules for the task's zone, if it has said that they differ from this build's.
    leaders_offsets: Option<Offsets>,
    /// The first round that has not begun by the leader's clock, once it has said.
    leaders_first_future: Option<Round>,
    /// The time by that clock at the last survey.
    leaders_time: Instant,
    /// The first round that is not past retention, as far as the leader has said.
    leaders_first_kept: Round,
    owes_refill: bool,
    request_bytes: usize,
    /// The keys of entries that were recorded since the gateway was opened, and have not been in any request.
    never_sent: HashSet<u64>,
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
        task.as_of(0).checks()?;
        store.claim(&[task.deployment(), servers[0].signature.signer, servers[1].signature.signer])?;
        let known = store.load(tables::SERVERS, 0)?;
        let mut gateway = Gateway {
            enrolment_keys: EnrolmentKeys::new(&credential),
            streams: Vec::new(),
            numbers: HashMap::new(),
            erased: HashMap::new(),
            recalled: HashMap::new(),
            known: KnownHeads::load(&*store, store.first(tables::DEVICES, ALL)?.is_some())?,
            journal: journal::load_index(&*store)?,
            offsets: Offsets::of(task.calendar().zone()),
            leaders_offsets: None,
            leaders_first_future: None,
            leaders_time: Instant::MIN,
            leaders_first_kept: Round::MIN,
            owes_refill: false,
            request_bytes: REQUEST_BYTES,
            never_sent: HashSet::new(),
            callers_version: task.version(),
            task,
            credential,
            servers,
            store,
        };
        gateway.load_amendments()?;
        for stored in gateway.store.scan(tables::DEVICES, ALL) {
            let (number, stored) = stored?;
            let DeviceState { stream, erased, number, .. } =
                DeviceState::decode(&gateway.task, number as u32, &stored)?;
            match erased {
                Some(hash) => _ = gateway.erased.insert(hash, number),
                None => _ = gateway.numbers.insert(stream.clone(), number),
            }
            gateway.streams.push(stream);
        }
        gateway.drop_refused_rounds()?;
        if let Some(Announcements(known)) = known {
            gateway.learn_keys(known);
        }
        Ok(gateway)
    }

    /// The task that it was opened with. It follows later amendments by itself, and what they add is NULL in its readings.
    pub fn task(&self) -> &Task {
        self.task.as_of(self.callers_version)
    }

    /// Records that `stream` leaves from round `from` on, for [`Gateway::flush`] to send. Its readings
    /// from then on stop counting, in sealed rounds once that is admitted. Returns the round that is in
    /// effect, which is an earlier one if it has left already.
    pub fn withdraw(&mut self, stream: &str, from: Round) -> Result<Round, Error> {
        let mut device = self.load(*self.numbers.get(stream).ok_or_else(|| error::unknown_stream(stream))?)?;
        let mut changes = Vec::new();
        device.withdraw(from, &mut changes);
        if !changes.is_empty() {
            changes.push(device.put());
            self.store.commit(&changes, Durability::Now)?;
        }
        Ok(device.withdrawn_from().unwrap_or(from))
    }

    /// Whether each round is sent whole or not at all, with a value or its absence for every cell.
    fn has_dimensions(&self) -> bool {
        !self.task.dimensions().is_empty()
    }

    fn add_stream(&mut self, stream: &str) {
        self.numbers.insert(stream.into(), self.streams.len() as u32);
        self.streams.push(stream.into());
    }

    /// Puts devices in order of their streams' ids. Servers see the order of every request, and the order in which
    /// streams were recorded may follow something secret.
    fn sorted(&self, numbers: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let mut numbers = Vec::from_iter(numbers);
        numbers.sort_unstable_by_key(|&number| (&self.streams[number as usize], number));
        numbers.dedup();
        numbers
    }

    fn zone_digest(&self, rounds: &Range<Round>) -> ZoneDigest {
        self.offsets.digest(&self.task.calendar().times(rounds))
    }

    fn leaders_zone_digest(&self, rounds: &Range<Round>) -> ZoneDigest {
        self.leaders_offsets.as_ref().unwrap_or(&self.offsets).digest(&self.task.calendar().times(rounds))
    }

    fn load(&self, number: u32) -> Result<DeviceState, Error> {
        let stored = self.store.get(tables::DEVICES, number.into())?;
        DeviceState::decode(&self.task, number, &stored.ok_or_else(|| Error::damaged("a device is missing"))?)
    }

    /// Returns the change that keeps any newer keys among `announcements`.
    fn learn_keys(&mut self, announcements: Vec<Announcement>) -> Option<Change> {
        let has_learnt = crate::author::learn_keys(&mut self.servers, announcements, &self.task.deployment());
        has_learnt.then(|| Change::put(tables::SERVERS, 0, &Announcements(self.servers.to_vec())))
    }
}

/// A device's values on every table but its own have its number as their upper half.
fn keys_of(device: u32) -> Range<u64> {
    u64::from(device) << 32..(u64::from(device) + 1) << 32
}

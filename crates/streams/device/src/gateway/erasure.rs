//! Erasing a stream from the gateway, and asking the servers to do the same.

use rand_core::TryCryptoRng;
use veilsum_common::{Error, Transport};
use veilsum_protocol::EnrolmentId;
use veilsum_sfss::RoundSet;
use veilsum_store::{Change, Durability};

use super::outbox::{Payload, StoredEntry};
use super::{Gateway, Report, tables};
use crate::error;

impl Gateway {
    /// Removes the id, masks, attributes and readings of `stream` from the store, and records for [`Gateway::flush`] that
    /// the servers are to erase it too. Later readings of the stream are left out, unless it
    /// [rejoins](super::Readings::rejoins).
    ///
    /// It first asks `leader` for the stream's enrolments, which the store may lack if it was put back from a copy.
    pub fn erase<R: TryCryptoRng + ?Sized>(
        &mut self,
        leader: &dyn Transport,
        stream: &str,
        rng: &mut R,
        report: &mut Report,
    ) -> Result<(), Error> {
        self.catch_up(leader, rng, report)?;
        self.learn_enrolments(leader, &Vec::from_iter(self.numbers.get(stream).copied()), rng, report)?;
        self.recall(leader, stream)?;
        match self.numbers.get(stream) {
            Some(&number) => self.erase_device(number, true)?,
            None if self.is_erased(stream) => {}
            None => return Err(error::unknown_stream(stream)),
        }
        self.scrub()
    }

    /// Whether `stream` is erased here, and the servers have yet to acknowledge that.
    pub(super) fn awaits_erasure(&self, stream: &str) -> Result<bool, Error> {
        let number = self.erased.get(&self.enrolment_keys.hash(stream));
        number.map_or(Ok(false), |&number| Ok(!self.load(number)?.terms.is_empty()))
    }

    /// Whether `stream` was erased from here, and has not rejoined.
    pub fn is_erased(&self, stream: &str) -> bool {
        !self.erased.is_empty()
            && !self.numbers.contains_key(stream)
            && self.erased.contains_key(&self.enrolment_keys.hash(stream))
    }

    pub(super) fn erase_device(&mut self, number: u32, tells_servers: bool) -> Result<(), Error> {
        let mut device = self.load(number)?;
        let (hash, keys, mut known) = (self.enrolment_keys.hash(&device.stream), device.keys(), self.known.clone());
        let mut changes = vec![
            Change::Remove(tables::HISTORY, keys.clone()),
            Change::Remove(tables::OUTBOX, keys),
            Change::remove(tables::OPEN_ROUNDS, number.into()),
            Change::remove(tables::OPEN_ROUNDS, super::registers::key(number)),
        ];
        changes.extend(self.removal_of_events(number).chain(self.removal_of_deliveries(&hash)?));
        device.erase(hash);
        device.terms.retain(|_| tells_servers);
        // Any one erases the whole stream, but the servers may have only some of its enrolments.
        for enrolment in device.terms.iter().map(|term| term.id).collect::<Vec<EnrolmentId>>() {
            changes
                .push(StoredEntry::new(Payload::Erasure(enrolment)).in_outbox(device.next_key(&RoundSet::default())));
        }
        known.must_scrub = true;
        changes.extend([device.put(), known.put()]);
        self.store.commit(&changes, Durability::Now)?;
        self.known = known;
        self.journal.remove_device(number);
        self.numbers.remove(&std::mem::take(&mut self.streams[number as usize]));
        self.erased.insert(hash, number);
        Ok(())
    }

    /// Rids the store's files of the traces of erased streams, if they have any.
    pub(super) fn scrub(&mut self) -> Result<(), Error> {
        let mut known = self.known.clone();
        if std::mem::take(&mut known.must_scrub) {
            self.store.scrub()?;
        }
        self.set_known(known)
    }
}

//! The last messages whose events are on disk, by which a message that is delivered again is known.
//!
//! A broker repeats a message under the same id until it is acknowledged, and then uses that id for others. So each id
//! has the digest of its last message, and is forgotten well before a broker that counts up comes round to it.

use std::collections::{HashMap, VecDeque};

use veilsum_common::{Digest, Error};
use veilsum_core::message;
use veilsum_store::{ALL, Change};

use super::{Gateway, tables};

/// The fewest messages that are remembered: a quarter of MQTT's ids.
const REMEMBERED: usize = 1 << 14;

/// The owner of a message that is not of one known stream. Any erasure takes its digest.
const NO_OWNER: u32 = 0;

/// One transaction's messages: each one's id, digest and owner.
struct StoredDeliveries(Vec<(u16, (u64, u32))>);

message!(StoredDeliveries = Deliveries { 0 });

/// The messages that a gateway has recorded. Changes are stored by [`Gateway::append`].
#[derive(Default)]
pub struct Deliveries {
    /// For each id, the digest of its last message and the key that has it.
    last: HashMap<u16, (u64, u64)>,
    /// Each key, with its ids.
    stored: VecDeque<(u64, Vec<u16>)>,
    count: usize,
    next_key: u64,
    new: Vec<(u16, (u64, u32))>,
    is_cleared: bool,
}

veilsum_core::opaque_debug!(Deliveries);

impl Deliveries {
    /// Whether the last message under `id` had this digest.
    pub fn has(&self, id: u16, digest: u64) -> bool {
        self.last.get(&id).is_some_and(|&(last, _)| last == digest)
    }

    /// Adds a message, with what [`Gateway::owner_of`] gives for it.
    pub fn add(&mut self, id: u16, digest: u64, owner: u32) {
        self.last.insert(id, (digest, self.next_key));
        self.new.push((id, (digest, owner)));
    }

    /// Forgets them all, as their sender has. Returns whether there were any.
    pub fn clear(&mut self) -> bool {
        let had_any = !self.last.is_empty();
        *self = Deliveries { is_cleared: self.is_cleared || had_any, ..Deliveries::default() };
        had_any
    }

    pub(super) fn take_changes(&mut self) -> Vec<Change> {
        let mut changes =
            Vec::from_iter(std::mem::take(&mut self.is_cleared).then_some(Change::Remove(tables::DELIVERIES, ALL)));
        if !self.new.is_empty() {
            changes.push(Change::put(tables::DELIVERIES, self.next_key, &StoredDeliveries(self.new.clone())));
            self.close_entry();
        }
        while let Some((key, ids)) = self.stored.front().filter(|(_, ids)| self.count - ids.len() >= REMEMBERED) {
            for id in ids {
                if self.last.get(id).is_some_and(|(_, own)| own == key) {
                    self.last.remove(id);
                }
            }
            changes.push(Change::remove(tables::DELIVERIES, *key));
            self.count -= ids.len();
            self.stored.pop_front();
        }
        changes
    }

    fn close_entry(&mut self) {
        self.count += self.new.len();
        self.stored.push_back((self.next_key, self.new.drain(..).map(|(id, _)| id).collect()));
        self.next_key += 1;
    }
}

impl Gateway {
    /// The messages that the store has.
    #[doc(hidden)]
    pub fn deliveries(&self) -> Result<Deliveries, Error> {
        let mut deliveries = Deliveries::default();
        for stored in self.store.scan(tables::DELIVERIES, ALL) {
            let (key, stored) = stored?;
            let StoredDeliveries(messages) = veilsum_store::decode(&stored)?;
            deliveries.next_key = key;
            for (id, (digest, owner)) in messages {
                deliveries.add(id, digest, owner);
            }
            deliveries.close_entry();
        }
        Ok(deliveries)
    }

    /// Whose erasure takes the digest of a message with readings of `streams`. There is none to keep if they are erased.
    #[doc(hidden)]
    pub fn owner_of(&self, streams: &[&str]) -> Option<u32> {
        match streams {
            [first, others @ ..] if others.iter().all(|other| other == first) => {
                (!self.is_erased(first)).then(|| owner(&self.enrolment_keys.hash(first)))
            }
            _ => Some(NO_OWNER),
        }
    }

    /// Blanks the digests of the messages of the stream with this `hash`, as a reading could be guessed from one.
    pub(super) fn removal_of_deliveries(&self, hash: &Digest) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        for stored in self.store.scan(tables::DELIVERIES, ALL) {
            let (key, stored) = stored?;
            let StoredDeliveries(mut messages) = veilsum_store::decode(&stored)?;
            let own = messages.iter_mut().filter(|(_, (_, own))| [owner(hash), NO_OWNER].contains(own));
            if own.map(|(_, kept)| std::mem::take(kept)).fold(false, |has_any, (digest, _)| has_any | (digest != 0)) {
                changes.push(Change::put(tables::DELIVERIES, key, &StoredDeliveries(messages)));
            }
        }
        Ok(changes)
    }
}

fn owner(hash: &Digest) -> u32 {
    u32::from_le_bytes(hash.as_chunks().0[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_forgotten_before_it_comes_round_again() {
        let mut deliveries = Deliveries::default();
        for id in 1..=u16::MAX {
            deliveries.add(id, 7, NO_OWNER);
            if id % 100 == 0 {
                deliveries.take_changes();
            }
        }
        let oldest = u16::MAX - REMEMBERED as u16;
        assert!(deliveries.has(oldest, 7) && !deliveries.has(oldest, 8) && !deliveries.has(oldest - 200, 7));
        assert!(deliveries.clear() && !deliveries.has(oldest, 7));
        assert!(matches!(deliveries.take_changes()[..], [Change::Remove(..)]));
    }
}

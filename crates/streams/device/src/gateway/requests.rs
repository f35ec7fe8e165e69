//! A flush's requests to the leader: entries that are sealed, signed, proven and tagged, and the receipts for them.

use std::sync::Arc;

use chacha20::ChaCha20Rng;
use rand_core::{SeedableRng, TryCryptoRng};
use rayon::prelude::*;
use veilsum_common::time::Instant;
use veilsum_common::{Cancellation, Error, Reason, random_key};
use veilsum_core::codec::{Decode, Encode};
use veilsum_party::Identity;
use veilsum_protocol::{Announcement, Announcements, Batch, Entry, Erasure, Receipt, routes};
use veilsum_store::Durability;
use veilsum_task::Task;

use super::Gateway;
use super::flush::{Flush, Item};
use super::outbox::Payload;
use super::state::DeviceState;
use crate::author;

/// Fewer are not worth another thread.
const ENTRIES_AT_ONCE: usize = 16;

impl<R: TryCryptoRng + ?Sized> Flush<'_, R> {
    pub(super) fn helper_is_up(&mut self) -> Result<bool, Error> {
        if self.helper_is_up.is_none() {
            let empty = Batch { task: self.gateway.task.deployment(), entries: Vec::new() };
            let reply = self.gateway.call(self.leader, routes::UPLOADS, &empty)?;
            self.read_receipt(&reply, 0)?;
        }
        Ok(self.helper_is_up == Some(true))
    }

    fn read_receipt(&mut self, reply: &[u8], entries: usize) -> Result<Receipt, Error> {
        let receipt = Receipt::decode(reply)?;
        if receipt.outcomes.len() != entries {
            return Err(Error::refused(Reason::Malformed, "the leader's receipt is for another batch"));
        }
        self.helper_is_up = Some(receipt.helper_is_up);
        Ok(receipt)
    }

    pub(super) fn fetch_keys(&mut self) -> Result<(), Error> {
        let Announcements(announcements) = Announcements::decode(&self.leader.call(routes::KEYS, &[])?)?;
        self.has_fetched_keys = true;
        let Some(change) = self.gateway.learn_keys(announcements) else { return Ok(()) };
        self.has_new_keys = true;
        self.gateway.store.commit(&[change], Durability::Later)
    }

    /// Returns what came of each batch, as far as they were sent. Each is sealed and proven while earlier ones are under way.
    pub(super) fn send(&mut self, batches: &[Vec<Item>]) -> Result<Vec<Result<Receipt, Error>>, Error> {
        let enrols = |item: &Item| matches!(item.entry.payload, Payload::Admission(..));
        if !self.has_fetched_keys && batches.iter().flatten().any(enrols) {
            self.fetch_keys()?;
        }
        self.has_new_keys = false;
        let (leader, mut sizes, mut fault) = (self.leader, Vec::new(), None);
        let mut requests = batches
            .iter()
            .map_while(|items| {
                let request = self.request(items).map_err(|error| fault = Some(error)).ok()?;
                sizes.push(request.len());
                Some(request)
            })
            .fuse();
        let replies = leader.call_each(routes::UPLOADS, &mut requests, &Cancellation::default());
        let receipts = replies.into_iter().zip(sizes).zip(batches).map(|((reply, bytes), items)| {
            let reply = reply.inspect_err(|refusal| self.gateway.note_refusal(refusal, bytes))?;
            self.read_receipt(&reply, items.len())
        });
        Ok(receipts.chain(fault.map(Err)).collect())
    }

    fn request(&mut self, items: &[Item]) -> Result<Arc<[u8]>, Error> {
        let (Gateway { task, credential, servers, leaders_time, .. }, devices) = (&*self.gateway, &self.devices);
        let (author, seed) = (Author { task, credential, servers, leaders_time: *leaders_time }, random_key(self.rng)?);
        let entry = |(number, item): (usize, &Item)| {
            let mut rng = ChaCha20Rng::from_seed(*seed.expose());
            rng.set_stream(number as u64);
            author.entry(&item.entry.payload, &devices[&item.device()], &mut rng)
        };
        let entries =
            items.par_iter().enumerate().with_min_len(ENTRIES_AT_ONCE).map(entry).collect::<Result<_, _>>()?;
        for item in items {
            self.gateway.never_sent.remove(&item.key);
        }
        Ok(Batch { task: self.gateway.task.deployment(), entries }.encode().into())
    }
}

/// What an entry takes of its gateway.
struct Author<'a> {
    task: &'a Task,
    credential: &'a Identity,
    servers: &'a [Announcement; 2],
    leaders_time: Instant,
}

impl Author<'_> {
    fn entry(&self, payload: &Payload, device: &DeviceState, rng: &mut ChaCha20Rng) -> Result<Entry, Error> {
        let Author { task, credential, servers, leaders_time } = *self;
        let entry = match payload {
            Payload::Statement(statement) => Entry::new(statement.encode()),
            Payload::Erasure(enrolment) => {
                Entry::new(Erasure { enrolment: *enrolment, requested: leaders_time }.encode()).signed(credential)
            }
            Payload::Admission(terms, keys) => {
                let version = device.term(&terms.id).map_or(0, |term| term.version);
                author::admission(terms.clone(), (version, &task.as_of(version).digest()), keys, servers, rng)?
                    .signed(credential)
            }
        };
        Ok(match payload.author().and_then(|id| device.term(&id)) {
            Some(term) => {
                let proven = term.device.as_ref().zip(payload.upload());
                let evidence = proven.map(|(device, upload)| device.prove(task.as_of(term.version), upload));
                Entry { evidence: evidence.transpose()?.flatten(), ..entry }.tagged(&term.tag_keys)
            }
            None => entry,
        })
    }
}

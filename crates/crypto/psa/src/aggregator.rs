//! What the aggregator has for one epoch.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

use veilsum_core::Secret;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::message;

use crate::lattice::Lattice;
use crate::party::{key_round, read_masked, round, write_masked};
use crate::tally::unset;
use crate::{Design, Digest, Epoch, Error, Group, Tally};

/// What the aggregator has for one epoch. Under the lattice scheme that includes the sum of the parties' keys,
/// which opens totals and nothing less.
#[derive(Clone)]
pub struct Aggregator {
    pub(crate) group: Group,
    pub(crate) design: Design,
    /// The epoch. There is none if a dealer made the keys.
    pub(crate) epoch: Option<Epoch>,
    pub(crate) key: Arc<Secret<Vec<u64>>>,
    id: Digest,
    has_key: Vec<bool>,
}

veilsum_core::opaque_debug!(Aggregator);

impl Aggregator {
    /// It is ready once every party's key has been added.
    pub fn new(epoch: &Epoch) -> Aggregator {
        Aggregator { epoch: Some(epoch.clone()), ..Aggregator::empty(epoch.group(), epoch.design(), epoch.id) }
    }

    fn empty(group: &Group, design: Design, id: Digest) -> Aggregator {
        let key = Arc::new(Secret::new(vec![0; group.lattice().map_or(0, Lattice::key_words)]));
        Aggregator { group: group.clone(), design, epoch: None, key, id, has_key: vec![false; design.size as usize] }
    }

    /// Takes the message from [`Joiner::link`](crate::Joiner::link).
    pub fn add_key(&mut self, position: u32, message: &[u8]) -> Result<(), Error> {
        let words = read_masked(&key_round(&self.id), position, self.key.expose().len(), message)?;
        let has_key = self.has_key.get_mut(position as usize).filter(|has_key| !**has_key).ok_or(Error::OutOfTurn)?;
        if let Some(lattice) = self.group.lattice() {
            let mut key = Secret::new(self.key.expose().clone());
            lattice.add(key.expose_mut(), words)?;
            self.key = Arc::new(key);
        }
        *has_key = true;
        Ok(())
    }

    /// The positions whose keys it lacks.
    pub fn missing(&self) -> Vec<u32> {
        unset(self.has_key.iter().copied())
    }

    /// Starts adding up the vectors under `label`.
    pub fn tally(&self, label: &str) -> Result<Tally, Error> {
        match self.missing() {
            missing if missing.is_empty() => Ok(Tally::new(self.clone(), round(&self.id, label))),
            missing => Err(Error::Missing(missing)),
        }
    }

    pub(crate) fn encode_dealt(group: &Group, id: &Digest, key: &[u64]) -> Secret<Vec<u8>> {
        let message = Secret::new(write_masked(&key_round(id), 0, key));
        DealtKey(group.digest(), *id, message.expose()).encode_secret()
    }

    /// Reads what [`deal`](crate::deal) gave.
    pub fn decode(group: &Group, bytes: &[u8]) -> Result<Aggregator, Error> {
        let DealtKey(digest, id, message) = DealtKey::decode(bytes)?;
        if digest != group.digest() || group.lattice().is_none() {
            return Err(Error::Foreign);
        }
        let mut aggregator = Aggregator::empty(group, group.design(group.terms().parties)?, id);
        aggregator.add_key(0, message)?;
        aggregator.has_key.fill(true);
        Ok(aggregator)
    }
}

/// The group's digest, the epoch's id, and the aggregator's key as a masked vector.
struct DealtKey<'a>(Digest, Digest, &'a [u8]);

message!(DealtKey<'a> = AggregatorKey.secret() { 0, 1, 2 });

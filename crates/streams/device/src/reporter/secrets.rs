//! The keys that follow from a device's seed.

use alloc::vec::Vec;

use chacha20::ChaCha20Rng;
use rand_core::SeedableRng;
use veilsum_common::Reason;
use veilsum_core::codec::Writer;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::{Role, Secret};
use veilsum_party::Identity;
use veilsum_validity::{Prover, Supplement};
use veilsum_wire::{Blueprint, EnrolmentId, Instant, Version};

use super::codes;
use super::state::State;
use super::terms::Term;
use crate::lanes::Lanes;

/// One enrolment's secrets. They are worked out again for each request, and never stored.
pub(super) struct Keys {
    pub(super) lanes: Lanes,
    pub(super) prover: Option<Prover>,
    /// For each server, its keys for the trees, and their supplement if devices are verified.
    pub(super) trees: [Secret<Vec<u8>>; 2],
    pub(super) supplements: [Option<Supplement>; 2],
}

impl State {
    pub(super) fn identity(&self) -> Identity {
        Identity::new(self.task, prf(&self.seed, "veilsum/v2/device-identity", &[]))
    }

    /// All its enrolments share these, so that an old copy of the state can still withdraw or erase the later ones.
    pub(super) fn tag_keys(&self) -> [SymmetricKey; 2] {
        Role::BOTH.map(|role| prf(&self.seed, "veilsum/v2/device-tag-key", &[&[role.index() as u8]]))
    }

    /// How long after a round's end it reports. It is the same in every round, and says nothing of any reading.
    pub(super) fn delay(&self) -> Instant {
        let random = u32::from_le_bytes(prf(&self.seed, "veilsum/v2/device-delay", &[]).expose().as_chunks().0[0]);
        ((u64::from(random) * u64::from(self.spread_seconds)) >> u32::BITS) as Instant * 1_000_000
    }

    pub(super) fn enrolment_id(&self, term: &Term, version: Version) -> EnrolmentId {
        self.mark.id(self.derive("veilsum/v2/device-enrolment-id", term, version).expose().as_chunks().0[0])
    }

    pub(super) fn keys(&self, term: &Term, blueprint: &Blueprint) -> Result<Keys, Reason> {
        let Blueprint { version, schema, relation, .. } = blueprint;
        let rng = &mut ChaCha20Rng::from_seed(*self.derive("veilsum/v2/device-enrolment", term, *version).expose());
        let points = term
            .fields()
            .and_then(|(attributes, consent)| schema.points(codes::nearest(schema, &attributes, consent).expose()));
        let points = Secret::new(points.ok_or(Reason::Internal)?);
        let (lanes, keys) = Lanes::enrol(schema, points.expose(), rng).map_err(|_| Reason::Internal)?;
        let (prover, supplements) =
            keys.prove(relation.as_ref(), points.expose(), rng).map_err(|_| Reason::Internal)?;
        Ok(Keys { lanes, prover, trees: keys.encoded, supplements })
    }

    /// Other attributes give other keys, so no two sets of keys share their randomness.
    fn derive(&self, purpose: &str, term: &Term, version: Version) -> SymmetricKey {
        let term = Secret::new(Writer::collect(|writer| writer.put(term)));
        prf(&self.seed, purpose, &[self.stream.as_bytes(), &version.to_le_bytes(), term.expose()])
    }
}

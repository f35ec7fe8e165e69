//! The digests that pin a device to its keys and its ciphertexts before it sees any challenge.

use veilsum_core::Role;
use veilsum_sfss::PackedKey;

use crate::digest::{Digest, Fingerprint, Hasher};
use crate::range::Seed;
use crate::{Relation, Run};

/// Covers all that only one server has.
pub(crate) fn commitment<'a>(role: Role, seed: &Seed, keys: impl Iterator<Item = &'a PackedKey>) -> Digest {
    let mut hasher = Hasher::new("commitment");
    hasher.bytes(&[role.index() as u8]);
    hasher.bytes(seed.expose());
    keys.for_each(|key| hasher.bytes(&key.root().to_le_bytes()));
    hasher.finish()
}

/// Covers all that both servers must have alike. `keys` are either server's.
pub(crate) fn enrolment<'a>(
    relation: &Relation,
    keys: impl Iterator<Item = &'a PackedKey>,
    fixes: &[Fingerprint],
    commitments: &[Digest; 2],
) -> Digest {
    let mut hasher = Hasher::new("enrolment");
    hasher.bytes(&relation.context);
    for (key, tree) in keys.zip(&relation.trees) {
        hasher.bytes(&key.aes_key().to_le_bytes());
        for correction in (0..tree.depth()).flat_map(|level| key.corrections(level)) {
            hasher.bytes(&correction.to_le_bytes());
        }
        (0..tree.lanes.len()).for_each(|lane| hasher.bytes(&key.output(lane).to_le_bytes()));
    }
    hasher.bytes(fixes.as_flattened());
    hasher.bytes(commitments.as_flattened());
    hasher.finish()
}

pub(crate) fn constraints(enrolment: &Digest) -> Digest {
    Hasher::of("constraints", &[enrolment])
}

/// The runs must fit the relation.
pub(crate) fn upload(relation: &Relation, enrolment: &Digest, runs: &[Run<'_>]) -> Digest {
    let mut hasher = Hasher::new("upload");
    hasher.bytes(enrolment);
    for run in runs {
        hasher.bytes(&run.measure.to_le_bytes());
        hasher.bytes(&run.generation.to_le_bytes());
        hasher.bytes(&run.first.to_le_bytes());
        hasher.bytes(&(relation.rounds_in(run) as u32).to_le_bytes());
        hasher.words(run.ciphertexts);
    }
    hasher.finish()
}

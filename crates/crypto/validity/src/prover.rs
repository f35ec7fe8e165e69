//! The device's side. No branch or address depends on a point, a value or a seed.

use alloc::vec::Vec;

use rand_core::TryCryptoRng;
use subtle::ConditionallySelectable;
use veilsum_core::taint::{mark_public, public};
use veilsum_core::tweak::SEED_BITS;
use veilsum_core::{AesHash, Role, Secret, fields};
use veilsum_sfss::PackedKey;

use crate::digest::{Digest, Fingerprint, fingerprint};
use crate::frontier::control_bit;
use crate::range::{self, Seed};
use crate::relation::Outline;
use crate::{Constraint, Error, Relation, Run, Term, binding};

/// What one server needs of an enrolment beside its keys. It is as secret as those.
pub type Supplement = Secret<Vec<u8>>;

/// What a device keeps of one enrolment in order to prove its uploads. Proving does not change it.
#[derive(Debug)]
pub struct Prover {
    pub(crate) seeds: [Seed; 2],
    pub(crate) enrolment: Digest,
}

fields!(Prover { seeds, enrolment });

impl Prover {
    /// Takes the leader's and the helper's key of each tree, and the point that they were made for. Returns each server's
    /// supplement.
    pub fn enrol<R: TryCryptoRng + ?Sized>(
        relation: &Relation,
        keys: &[[PackedKey; 2]],
        points: &[u128],
        rng: &mut R,
    ) -> Result<(Prover, [Supplement; 2]), Error> {
        let fits = |(pair, tree): (&[PackedKey; 2], &Outline)| pair.iter().all(|key| key.fits(&tree.lanes));
        if [keys.len(), points.len()] != [relation.trees.len(); 2] || !keys.iter().zip(&relation.trees).all(fits) {
            return Err(Error::Unfitting);
        }
        let mut seeds = [(); 2].map(|()| Secret::new([0; 32]));
        for seed in &mut seeds {
            rng.try_fill_bytes(seed.expose_mut()).map_err(|_| Error::Randomness)?;
        }
        let mut fixes = Vec::with_capacity(relation.trees.iter().map(|tree| tree.lanes.len()).sum());
        for ((pair, tree), &point) in keys.iter().zip(&relation.trees).zip(points) {
            add_fixes(pair, tree, point, &mut fixes);
        }
        mark_public(&mut fixes[..]);
        let keys_of = |role: Role| keys.iter().map(move |pair| &pair[role.index()]);
        let commitments = public(Role::BOTH.map(|role| binding::commitment(role, &seeds[role.index()], keys_of(role))));
        let enrolment = binding::enrolment(relation, keys_of(Role::Leader), &fixes, &commitments);

        let worth = |term: &Term| term.worth(points[term.tree] >> relation.trees[term.tree].unchecked_levels);
        let value = |constraint: &Constraint| constraint.terms.iter().map(worth).fold(0, u64::wrapping_add) as i64;
        let values = Secret::new(relation.constraints.iter().map(value).collect::<Vec<i64>>());
        let (statement, layout) = (binding::constraints(&enrolment), relation.constraints_layout());
        let evidence = range::prove(relation.backend, &seeds, &statement, &layout, values.expose());

        let supplements = Role::BOTH.map(|role| {
            let (seed, commitment) = (seeds[role.index()].expose(), &commitments[role.peer().index()]);
            Secret::new([seed, commitment, fixes.as_flattened(), &evidence].concat())
        });
        Ok((Prover { seeds, enrolment }, supplements))
    }

    /// The evidence that `runs` encrypt `values`, and that these are in range. The values are in order of run, plain copy and
    /// round. The same runs give the same evidence.
    ///
    /// Only the device's own ciphertexts may be given. If a server could choose them, the verdict would tell it whether a
    /// reading that it has shifted is still in range. The values should come from decrypting them, as the same runs with other
    /// values would get the same pads.
    pub fn prove(&self, relation: &Relation, runs: &[Run<'_>], values: &[i64]) -> Result<Vec<u8>, Error> {
        let layout = relation.upload_layout(runs)?;
        if values.len() != layout.values {
            return Err(Error::Unfitting);
        }
        Ok(range::prove(
            relation.backend,
            &self.seeds,
            &binding::upload(relation, &self.enrolment, runs),
            &layout,
            values,
        ))
    }
}

/// Walks both keys to `point`, and adds the difference of their fingerprints in each lane.
fn add_fixes(keys: &[PackedKey; 2], tree: &Outline, point: u128, fixes: &mut Vec<Fingerprint>) {
    let (aes_key, mut level) = (keys[0].aes_key(), 0);
    let (hash, mut nodes) = (AesHash::new(aes_key), Secret::new(keys.each_ref().map(PackedKey::root)));
    for &depth in &tree.lanes {
        while level < depth {
            let (side, [left, right]) = (point >> (tree.depth() - 1 - level) & 1, keys[0].corrections(level));
            let correction = u128::conditional_select(&left, &right, control_bit(side));
            for node in nodes.expose_mut() {
                *node =
                    hash.hash(*node & SEED_BITS, side) ^ u128::conditional_select(&0, &correction, control_bit(*node));
            }
            level += 1;
        }
        let position = point >> (tree.depth() - depth);
        let own = Secret::new(nodes.expose().map(|node| fingerprint(aes_key, depth, position, node)));
        fixes.push(core::array::from_fn(|byte| own.expose()[0][byte] ^ own.expose()[1][byte]));
    }
}

//! A tree whose nodes give shares of a whole vector.

use alloc::vec;
use alloc::vec::Vec;

use rand_core::TryCryptoRng;
use subtle::ConditionallySelectable;
use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer};
use veilsum_core::formatted;
use veilsum_core::tile::Backend;
use veilsum_core::tweak::{self, INDICATOR, MASK_KEY, SEED_BITS};
use veilsum_core::{AesHash, Corrections, Keystream, Role, Secret};

use crate::generate::generate;
use crate::node::{child, control_bit};
use crate::tree::turn;
use crate::{Error, Key, NodeSet, Tree};

/// One server's key for one tree of one stream: a [`Key`], and a vector for each lane.
#[derive(Debug)]
pub struct VectorKey {
    key: Key,
    /// For each lane in turn, what a set control bit adds to a node's expansion. Both servers have these.
    corrections: Vec<u128>,
}

impl VectorKey {
    pub(super) fn generate<R: TryCryptoRng + ?Sized>(
        tree: &Tree,
        point: u128,
        payload: &[u128],
        rng: &mut R,
    ) -> Result<[VectorKey; 2], Error> {
        let generated = generate(tree, point, 1, rng)?;
        let hash = AesHash::new(generated.keys[0].public.aes_key);
        let mut corrections = Vec::with_capacity(tree.lanes().len() * payload.len());
        let mut expansions = Role::BOTH.map(|_| Secret::new(vec![0; payload.len()]));
        for (lane, mask_keys) in generated.mask_keys.expose().iter().enumerate() {
            for (expansion, &mask_key) in expansions.iter_mut().zip(mask_keys) {
                expansion.expose_mut().fill(mask_key);
                hash.hash_each(expansion.expose_mut(), tweak::payload);
            }
            // (t₀ − t₁)(payload − G₀ + G₁), where exactly one control bit is set.
            let negate = u128::conditional_select(&0, &u128::MAX, generated.helper_corrects(lane));
            let pads = expansions[0].expose().iter().zip(expansions[1].expose());
            corrections.extend(payload.iter().zip(pads).map(|(element, (&leader, &helper))| {
                (element.wrapping_sub(leader).wrapping_add(helper) ^ negate).wrapping_sub(negate)
            }));
        }
        let [leader, helper] = generated.keys;
        Ok([VectorKey { key: leader, corrections: corrections.clone() }, VectorKey { key: helper, corrections }])
    }

    /// The part that gives shares of 1.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Adds to `vector` the expansions of all `nodes`, whatever their groups, and returns the sum of their
    /// indicators. The leader's less the helper's are the payload and 1 if the point is under any of the
    /// nodes, and zero otherwise.
    pub(super) fn add_nodes(&self, backend: Backend, nodes: &NodeSet, vector: &mut [u128]) -> Result<u64, Error> {
        let (key, depth) = (&self.key, self.key.public.corrections.len());
        if nodes.tree_lanes.last() != Some(&(depth as u32))
            || self.corrections.len() != nodes.tree_lanes.len() * vector.len()
        {
            return Err(Error::ForeignKey);
        }
        let (hash, mut path, mut indicator) = (AesHash::new(key.public.aes_key), Secret::new(vec![0; depth + 1]), 0u64);
        path.expose_mut()[0] = *key.root.expose();
        let (keystream, dimension) = (Keystream::new(backend, key.public.aes_key), vector.len());
        let corrections_at = |position: usize| {
            let lane = nodes.visits.get(position).map(|visit| nodes.lanes[visit.lane as usize]);
            lane.map_or(&[][..], |lane| &self.corrections[lane * dimension..][..dimension])
        };
        corrections_at(0).iter().step_by(4).for_each(veilsum_core::prefetch);
        for (position, visit) in nodes.visits.iter().enumerate() {
            let (path, lane) = (path.expose_mut(), nodes.lanes[visit.lane as usize]);
            for level in visit.shared_levels..visit.depth {
                path[level as usize + 1] =
                    child(&hash, key, path[level as usize], level, turn(visit.node, visit.depth, level));
            }
            let reached = path[visit.depth as usize];
            let (mask_key, control) = (hash.hash(reached & SEED_BITS, MASK_KEY), control_bit(reached));
            let output = u64::conditional_select(&0, &key.public.outputs[lane], control);
            indicator = indicator.wrapping_add(hash.hash(mask_key, INDICATOR) as u64).wrapping_add(output);
            let corrections = Corrections {
                values: corrections_at(position),
                choice: control,
                upcoming: corrections_at(position + 1),
            };
            keystream.add_expansion(mask_key, tweak::payload(0), corrections, vector);
        }
        Ok(indicator)
    }

    /// The bytes in an encoded key of `tree`, with vectors of `dimension`.
    pub fn encoded_len(tree: &Tree, dimension: usize) -> usize {
        6 + tree.key_len() + 16 * tree.lanes().len() * dimension
    }
}

formatted!(VectorKey = LatticeKey.secret());

impl Encode for VectorKey {
    fn write_fields(&self, writer: &mut Writer) {
        writer.nested(&self.key);
        writer.put_all(&self.corrections);
    }
}

impl DecodeWith<(&Tree, usize)> for VectorKey {
    type Error = DecodeError;

    fn read_fields((tree, dimension): (&Tree, usize), reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        Ok(VectorKey {
            key: Key::decode_with(tree, reader.bytes()?)?,
            corrections: reader.get_all(tree.lanes().len() * dimension)?,
        })
    }
}

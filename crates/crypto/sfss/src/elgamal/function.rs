//! Point and comparison functions whose outputs are shared modulo the group's order.

use alloc::vec::Vec;

use curve25519_dalek::Scalar;
use rand_core::TryCryptoRng;
use subtle::ConditionallySelectable;
use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer};
use veilsum_core::{AesHash, Role, Secret, formatted, tweak};

use super::group::{Exponent, signed_scalar};
use crate::generate::generate;
use crate::{Error, Node, Tree};

/// One server's key for one stream.
#[derive(Debug)]
pub struct Key {
    tree: crate::Key,
    /// For each lane, what a set control bit adds to a node's share of the weight.
    outputs: Vec<Exponent>,
}

/// Four blocks, so that the bias modulo the order is negligible.
fn pad(hash: &AesHash, mask_key: u128) -> Scalar {
    let mut bytes = Secret::new([0; 64]);
    for (index, block) in bytes.expose_mut().chunks_exact_mut(16).enumerate() {
        block.copy_from_slice(&hash.hash(mask_key, tweak::payload(index)).to_le_bytes());
    }
    Scalar::from_bytes_mod_order_wide(bytes.expose())
}

/// The leader's and the helper's keys for a stream with a secret `point` and `weight`.
pub fn share_function<R: TryCryptoRng + ?Sized>(
    tree: &Tree,
    point: u128,
    weight: i64,
    rng: &mut R,
) -> Result<[Key; 2], Error> {
    let generated = generate(tree, point, 0, rng)?;
    let hash = AesHash::new(generated.keys[0].public.aes_key);
    let correction = |(lane, &[leader, helper]): (usize, &[u128; 2])| {
        let shortfall = signed_scalar(weight) - pad(&hash, leader) + pad(&hash, helper);
        Exponent(Scalar::conditional_select(&shortfall, &-shortfall, generated.helper_corrects(lane)))
    };
    let outputs: Vec<Exponent> = generated.mask_keys.expose().iter().enumerate().map(correction).collect();
    Ok(generated.keys.map(|tree| Key { tree, outputs: outputs.clone() }))
}

impl Key {
    /// The server that this key is for.
    pub fn role(&self) -> Role {
        self.tree.role()
    }

    /// A share of the weight if the point is under one of `nodes`, each with its depth, and of zero otherwise.
    pub(super) fn share(&self, tree: &Tree, nodes: &[(u32, u128)]) -> Result<Secret<Scalar>, Error> {
        let mut share = Secret::new(Scalar::ZERO);
        for &(depth, node) in nodes {
            let node = Node::reach(tree, &self.tree, depth, node)?;
            let output =
                Scalar::conditional_select(&Scalar::ZERO, &self.outputs[tree.lane(depth)?].0, node.control_bit());
            *share.expose_mut() += pad(&node.hash, node.mask_key()) + output;
        }
        Ok(if self.role() == Role::Leader { share } else { Secret::new(-share.expose()) })
    }
}

formatted!(Key = ElGamalFunctionKey.secret().checksummed());

impl Encode for Key {
    fn write_fields(&self, writer: &mut Writer) {
        writer.nested(&self.tree);
        writer.put_all(&self.outputs);
    }
}

impl DecodeWith<&Tree> for Key {
    type Error = DecodeError;

    fn read_fields(tree: &Tree, reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        Ok(Key { tree: crate::Key::decode_with(tree, reader.bytes()?)?, outputs: reader.get_all(tree.lanes().len())? })
    }
}

//! One server's key for one stream, and its encoding.

use alloc::vec::Vec;

use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer, require};
use veilsum_core::formatted;
use veilsum_core::{Role, Secret};

use crate::Tree;

/// One server's key for one stream. Alone it says nothing; the two keys together give the point
/// and every value.
#[derive(Debug)]
pub struct Key {
    pub(crate) role: Role,
    /// The root's seed, with the role as its control bit.
    pub(crate) root: Secret<u128>,
    pub(crate) public: PublicPart,
}

/// What both servers' keys have in common.
#[derive(Clone, Debug)]
pub(crate) struct PublicPart {
    pub(crate) nonce: [u8; 16],
    /// Derived from the nonce and the tree; not encoded.
    pub(crate) aes_key: u128,
    /// For each level: the seed's correction, with the left child's control correction as its
    /// low bit.
    pub(crate) corrections: Vec<u128>,
    /// Bit `level` is set where the right child's control correction differs from the left one's.
    pub(crate) flips: u128,
    /// For each lane: what a set control bit adds to the indicator share.
    pub(crate) outputs: Vec<u64>,
}

impl Key {
    /// The server that this key is for.
    pub fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn new(role: Role, seed: u128, public: PublicPart) -> Key {
        Key { role, root: Secret::new(seed | u128::from(role == Role::Helper)), public }
    }

    pub(crate) fn belongs_to(&self, tree: &Tree) -> bool {
        self.public.corrections.len() == tree.depth() as usize
            && self.public.outputs.len() == tree.lanes().len()
            && self.public.aes_key == tree.aes_key(&self.public.nonce)
    }
}

formatted!(Key = StreamKey.secret());

/// A key takes [`Tree::key_len`] bytes.
impl Encode for Key {
    fn write_fields(&self, writer: &mut Writer) {
        let PublicPart { nonce, corrections, flips, outputs, .. } = &self.public;
        writer.put(&self.role);
        writer.array(nonce);
        writer.put(&(self.root.expose() & !1));
        writer.put_all(corrections);
        writer.array(&flips.to_le_bytes()[..corrections.len().div_ceil(8)]);
        writer.put_all(outputs);
    }
}

impl DecodeWith<&Tree> for Key {
    type Error = DecodeError;

    fn read_fields(tree: &Tree, reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        let (role, nonce, seed): (Role, _, Secret<u128>) = (reader.get()?, reader.get()?, reader.get()?);
        require(seed.expose() & 1 == 0, "root seed")?;
        let corrections = reader.get_all(tree.depth() as usize)?;
        let flip_bytes = reader.take(tree.depth().div_ceil(8) as usize)?;
        let flips = flip_bytes.iter().rev().fold(0, |flips, &byte| flips << 8 | u128::from(byte));
        require(crate::tree::check_node(flips, tree.depth()).is_ok(), "padding")?;
        let outputs = reader.get_all(tree.lanes().len())?;
        let public = PublicPart { nonce, aes_key: tree.aes_key(&nonce), corrections, flips, outputs };
        Ok(Key::new(role, *seed.expose(), public))
    }
}

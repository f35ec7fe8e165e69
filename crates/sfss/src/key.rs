//! One server's key for one stream, and its encoding.

use alloc::vec::Vec;

use veilsum_core::codec::{DecodeError, Format, Reader, Writer};
use veilsum_core::{Role, Secret};

use crate::Tree;

const FORMAT: Format = Format { name: "a stream's key", kind: b'K', version: 1 };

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

    /// The key in [`Tree::key_len`] bytes.
    pub fn encode(&self) -> Secret<Vec<u8>> {
        let PublicPart { nonce, corrections, flips, outputs, .. } = &self.public;
        let flip_bytes = &flips.to_le_bytes()[..corrections.len().div_ceil(8)];
        let mut writer = Writer::new(FORMAT, 33 + 16 * corrections.len() + flip_bytes.len() + 8 * outputs.len());
        self.role.write(&mut writer);
        writer.array(nonce);
        writer.u128(self.root.expose() & !1);
        corrections.iter().for_each(|&correction| writer.u128(correction));
        writer.array(flip_bytes);
        outputs.iter().for_each(|&output| writer.u64(output));
        Secret::new(writer.finish())
    }

    /// Reads a key of `tree`.
    pub fn decode(tree: &Tree, bytes: &[u8]) -> Result<Key, DecodeError> {
        Reader::decode(FORMAT, bytes, |reader| {
            let role = Role::read(reader)?;
            let nonce = reader.array()?;
            let seed = Secret::new(reader.u128()?);
            if seed.expose() & 1 == 1 {
                return Err(DecodeError::Invalid("root seed"));
            }
            let corrections = (0..tree.depth()).map(|_| reader.u128()).collect::<Result<_, _>>()?;
            let mut flips = 0;
            for byte in 0..tree.depth().div_ceil(8) {
                flips |= u128::from(reader.u8()?) << (8 * byte);
            }
            crate::tree::check_node(flips, tree.depth()).map_err(|_| DecodeError::Invalid("padding"))?;
            let outputs = tree.lanes().iter().map(|_| reader.u64()).collect::<Result<_, _>>()?;
            let public = PublicPart { nonce, aes_key: tree.aes_key(&nonce), corrections, flips, outputs };
            Ok(Key::new(role, *seed.expose(), public))
        })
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

//! One server's part of a preprocessing batch of one-time material, and the parcel that it travels and rests in.

use chacha20poly1305::aead::Aead;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit, Nonce};
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::fields;
use veilsum_core::message;
use veilsum_core::prf::{SymmetricKey, prf};

use crate::{Error, Quorum, ServerKey};

/// What is public about some material.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct PreprocessingBatch {
    /// The batch's random id.
    pub id: [u8; 16],
    /// The [`Protocol::id`](crate::Protocol::id) that it is for.
    pub protocol: [u8; 32],
    /// The only servers that have a part of it.
    pub quorum: Quorum,
    /// The preprocessing batch's items, each of which serves one evaluation.
    pub count: u32,
}

fields!(PreprocessingBatch { id, protocol, quorum, count });

/// One server's part of a preprocessing batch.
pub struct Material {
    pub(crate) preprocessing: PreprocessingBatch,
    /// What the quorum tags its messages with.
    pub(crate) link: SymmetricKey,
    pub(crate) seed: SymmetricKey,
    /// The bulk of the material. Only one member, the *holder*, has it.
    pub(crate) bulk: Option<Secret<Vec<u8>>>,
}

message!(Material = Material.secret() { preprocessing, link, seed, bulk });

/// Sealed material, with its id.
struct Parcel<'a>([u8; 16], &'a [u8]);

message!(Parcel<'a> = Parcel { 0, 1 });

veilsum_core::opaque_debug!(Material);

/// Each preprocessing batch has a key of its own, so the nonce can be fixed.
fn cipher(delivery: &SymmetricKey, preprocessing: &[u8; 16]) -> ChaCha20Poly1305 {
    ChaCha20Poly1305::new(prf(delivery, "veilsum/v1/oprf/parcel", &[preprocessing]).expose().into())
}

impl Material {
    /// What is public about the material.
    pub fn preprocessing(&self) -> PreprocessingBatch {
        self.preprocessing
    }

    /// Opens a parcel from [`Dealer::deal`](crate::Dealer::deal).
    pub fn open(key: &ServerKey, parcel: &[u8]) -> Result<Material, Error> {
        let Parcel(preprocessing, sealed) = Parcel::decode(parcel)?;
        let opened = cipher(&key.delivery, &preprocessing)
            .decrypt(&Nonce::default(), sealed)
            .map(Secret::new)
            .map_err(|_| {
                let cause = format!("the material is damaged, or was not dealt for this server {}", key.number());
                Error::new(cause, "give each server its own file from its own dealer")
            })?;
        Ok(Material::decode(opened.expose())?)
    }

    pub(crate) fn seal(&self, delivery: &SymmetricKey) -> Vec<u8> {
        let plain = self.encode_secret();
        let sealed = cipher(delivery, &self.preprocessing.id).encrypt(&Nonce::default(), &plain.expose()[..]);
        let sealed = sealed.expect("the material is far shorter than the cipher's limit");
        Parcel(self.preprocessing.id, &sealed).encode()
    }

    pub(crate) fn is_holder(&self) -> bool {
        self.bulk.is_some()
    }

    /// The bulk of the material, which is empty except at the holder.
    pub(crate) fn bulk(&self) -> &[u8] {
        self.bulk.as_ref().map_or(&[], |bulk| bulk.expose())
    }
}

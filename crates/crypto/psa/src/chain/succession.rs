//! One link of a chain: a signing key names the next.

use alloc::vec::Vec;

use ed25519_dalek::{Signature, VerifyingKey};
use veilsum_core::codec::DecodeError;

use crate::{Digest, Error, Signer, hash};

/// A member's statement that `next` replaces `previous`, and serves for `epoch`.
#[derive(Clone, Debug)]
pub(super) struct Succession {
    pub(super) member: u32,
    pub(super) epoch: u64,
    pub(super) previous: [u8; 32],
    pub(super) next: [u8; 32],
    /// By both keys. The second keeps a member from naming a key that is somebody else's.
    signatures: [[u8; 64]; 2],
}

impl Succession {
    const BYTES: usize = 4 + 8 + 2 * 32 + 2 * 64;

    /// `founders` is the digest of the group's first [`Members`](crate::Members).
    pub(super) fn sign(founders: &Digest, member: u32, epoch: u64, signers: [&Signer; 2]) -> Succession {
        let [previous, next] = signers.map(Signer::public_key);
        let unsigned = Succession { member, epoch, previous, next, signatures: [[0; 64]; 2] };
        Succession { signatures: signers.map(|signer| signer.sign(&unsigned.statement(founders))), ..unsigned }
    }

    pub(super) fn verify(&self, founders: &Digest) -> Result<(), Error> {
        let statement = self.statement(founders);
        for (key, signature) in [&self.previous, &self.next].into_iter().zip(&self.signatures) {
            VerifyingKey::from_bytes(key)
                .and_then(|key| key.verify_strict(&statement, &Signature::from_bytes(signature)))
                .map_err(|_| Error::Signature)?;
        }
        Ok(())
    }

    fn statement(&self, founders: &Digest) -> Digest {
        let (member, epoch) = (self.member.to_le_bytes(), self.epoch.to_le_bytes());
        hash("veilsum/psa/v1/succession", &[founders, &member, &epoch, &self.previous, &self.next])
    }

    /// Links have one size and no header, so lists of them can be joined end to end.
    pub(super) fn write_all<'a>(links: impl IntoIterator<Item = &'a Succession>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for link in links {
            bytes.extend(link.member.to_le_bytes());
            bytes.extend(link.epoch.to_le_bytes());
            bytes.extend([link.previous, link.next].as_flattened());
            bytes.extend(link.signatures.as_flattened());
        }
        bytes
    }

    pub(super) fn read_all(bytes: &[u8]) -> Result<Vec<Succession>, DecodeError> {
        let read = |mut bytes: &[u8]| {
            Ok(Succession {
                member: u32::from_le_bytes(take(&mut bytes)?),
                epoch: u64::from_le_bytes(take(&mut bytes)?),
                previous: take(&mut bytes)?,
                next: take(&mut bytes)?,
                signatures: [take(&mut bytes)?, take(&mut bytes)?],
            })
        };
        bytes.chunks(Succession::BYTES).map(read).collect()
    }
}

pub(super) fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], DecodeError> {
    let (taken, rest) = bytes.split_first_chunk().ok_or(DecodeError::Truncated)?;
    *bytes = rest;
    Ok(*taken)
}

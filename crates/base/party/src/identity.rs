//! A party's long-term secret, and what follows from it.

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use veilsum_core::codec::Paired;
use veilsum_core::fields;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::{Role, Secret};
use x25519_dalek::StaticSecret;

use veilsum_common::Digest;

const SIGNATURE_TAG: &[u8] = b"veilsum/v1/signature";

/// An Ed25519 or X25519 public key.
pub type PublicKey = [u8; 32];

/// A party's secret, for one task or one deployment.
pub struct Identity {
    task: Digest,
    seed: SymmetricKey,
    signing: SigningKey,
}

veilsum_core::opaque_debug!(Identity);

/// An Ed25519 signature, with the key that made it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The signer's [`Identity::signing_key`].
    pub signer: PublicKey,
    bytes: [u8; 64],
}

fields!(Signature { signer, bytes });

impl Paired for Signature {}

impl Identity {
    /// The identity that 32 random bytes give under a task's digest.
    pub fn new(task: Digest, seed: SymmetricKey) -> Identity {
        Identity { task, signing: SigningKey::from_bytes(prf(&seed, "veilsum/v1/signing", &[]).expose()), seed }
    }

    /// What others know this party by.
    pub fn signing_key(&self) -> PublicKey {
        self.signing.verifying_key().to_bytes()
    }

    /// What the other server needs for [`Identity::common_key`].
    pub fn exchange_key(&self) -> PublicKey {
        x25519_dalek::PublicKey::from(&self.exchange_secret()).to_bytes()
    }

    /// Signs an encoded message, whose first bytes say what it is, for this task alone.
    pub fn sign(&self, message: &[u8]) -> Signature {
        let bytes = self.signing.sign(&[SIGNATURE_TAG, &self.task, message].concat()).to_bytes();
        Signature { signer: self.signing_key(), bytes }
    }

    /// A key that only this party has.
    pub fn private_key(&self, purpose: &str) -> SymmetricKey {
        prf(&self.seed, "veilsum/v1/private", &[&self.task, purpose.as_bytes()])
    }

    /// The key that only the two servers have, or `None` if the peer's key is degenerate.
    pub fn common_key(&self, own: Role, peer: &PublicKey) -> Option<SymmetricKey> {
        let shared = self.exchange_secret().diffie_hellman(&(*peer).into());
        let mut keys = [self.exchange_key(), *peer];
        keys.rotate_left(own.index());
        let derive = || prf(&Secret::new(shared.to_bytes()), "veilsum/v1/common", &[&self.task, &keys[0], &keys[1]]);
        shared.was_contributory().then(derive)
    }

    fn exchange_secret(&self) -> StaticSecret {
        (*prf(&self.seed, "veilsum/v1/exchange", &[]).expose()).into()
    }
}

impl Signature {
    /// Whether [`Signature::signer`] signed `message` for `task`.
    pub fn is_valid(&self, task: &Digest, message: &[u8]) -> bool {
        let (signed, signature) = ([SIGNATURE_TAG, task, message].concat(), self.bytes.into());
        VerifyingKey::from_bytes(&self.signer).and_then(|key| key.verify_strict(&signed, &signature)).is_ok()
    }
}

//! Who may take part. Every party must learn these keys by a channel that the aggregator does not control,
//! or it could fill a roster with parties of its own.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;

use ed25519_dalek::{Signer as _, SigningKey, VerifyingKey};
use veilsum_core::codec::{DecodeError, Writer};
use veilsum_core::prf::{SymmetricKey, prf};

use crate::{Digest, Error, Group, hash};

/// A member's Ed25519 key. It protects no vector, and outlives the epochs unless an [`Identity`](crate::Identity)
/// replaces it.
pub struct Signer(SigningKey);

veilsum_core::opaque_debug!(Signer);

impl Signer {
    /// The key that 32 random bytes give.
    pub fn new(seed: &SymmetricKey) -> Signer {
        Signer(SigningKey::from_bytes(prf(seed, "veilsum/psa/v1/signing", &[]).expose()))
    }

    /// What the others know it by.
    pub fn public_key(&self) -> [u8; 32] {
        self.0.verifying_key().to_bytes()
    }

    pub(crate) fn sign(&self, digest: &Digest) -> [u8; 64] {
        self.0.sign(digest).to_bytes()
    }
}

/// A group with its members' keys. A member's *number* is its place among these. Clones share them.
#[derive(Clone, Debug)]
pub struct Members {
    group: Group,
    digest: Digest,
    /// The one epoch that keys from chains serve. Founding keys serve any.
    epoch: Option<u64>,
    /// A member whose chain gives it no key for the epoch has none.
    keys: Arc<[Option<VerifyingKey>]>,
    numbers: Arc<BTreeMap<[u8; 32], u32>>,
}

impl Members {
    /// Takes a different key for each of the group's parties, in an order that all agree on.
    pub fn new(group: &Group, keys: &[[u8; 32]]) -> Result<Members, Error> {
        let numbers: BTreeMap<[u8; 32], u32> = keys.iter().copied().zip(0..).collect();
        let parsed: Arc<[_]> = keys.iter().map(|key| VerifyingKey::from_bytes(key).ok()).collect();
        let is_one_each = numbers.len() == keys.len() && keys.len() == group.terms().parties as usize;
        if !is_one_each || parsed.contains(&None) {
            return Err(Error::terms("the members' keys are not valid", "give each party its own"));
        }
        let digest = hash("veilsum/psa/v1/members", &[&group.digest(), keys.as_flattened()]);
        Ok(Members { group: group.clone(), digest, epoch: None, keys: parsed, numbers: Arc::new(numbers) })
    }

    /// The same members in `epoch`, each with the key that `successor` gives for its number, if any.
    pub(crate) fn succeeded(&self, epoch: u64, successor: impl Fn(u32) -> Option<[u8; 32]>) -> Members {
        let keys: Vec<Option<[u8; 32]>> = (0..self.group.terms().parties).map(successor).collect();
        let listed = Writer::collect(|writer| writer.put(&keys));
        Members {
            group: self.group.clone(),
            digest: hash("veilsum/psa/v1/successors", &[&self.digest, &epoch.to_le_bytes(), &listed]),
            epoch: Some(epoch),
            keys: keys.iter().map(|key| VerifyingKey::from_bytes(key.as_ref()?).ok()).collect(),
            numbers: Arc::new(keys.iter().zip(0..).filter_map(|(&key, number)| Some((key?, number))).collect()),
        }
    }

    pub(crate) fn check_epoch(&self, epoch: u64) -> Result<(), Error> {
        self.epoch.is_none_or(|own| own == epoch).then_some(()).ok_or(Error::Foreign)
    }

    pub(crate) fn key(&self, number: u32) -> Option<[u8; 32]> {
        self.keys.get(number as usize)?.as_ref().map(VerifyingKey::to_bytes)
    }

    /// The group that the members form.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// A hash of the terms and the keys. Parties that have the same one agree on both.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The number of the member that has this key.
    pub fn number(&self, signer: &Signer) -> Result<u32, Error> {
        self.numbers.get(&signer.public_key()).copied().ok_or(Error::Signature)
    }

    /// Appends the signer's number and a signature to an encoded message, whose first bytes say what it is.
    pub fn sign(&self, signer: &Signer, mut message: Vec<u8>) -> Result<Vec<u8>, Error> {
        message.extend(self.number(signer)?.to_le_bytes());
        message.extend(signer.sign(&self.signed(&message)));
        Ok(message)
    }

    /// The signer's number and the message, if the signature holds.
    pub fn verify<'a>(&self, signed: &'a [u8]) -> Result<(u32, &'a [u8]), Error> {
        let (numbered, signature) = signed.split_last_chunk::<64>().ok_or(DecodeError::Truncated)?;
        let (message, number) = numbered.split_last_chunk().ok_or(DecodeError::Truncated)?;
        let (number, signature) = (u32::from_le_bytes(*number), ed25519_dalek::Signature::from_bytes(signature));
        let is_valid = |key: &VerifyingKey| key.verify_strict(&self.signed(numbered), &signature).is_ok();
        let key = self.keys.get(number as usize).and_then(Option::as_ref);
        key.is_some_and(is_valid).then_some((number, message)).ok_or(Error::Signature)
    }

    fn signed(&self, numbered: &[u8]) -> Digest {
        hash("veilsum/psa/v1/signature", &[&self.digest, numbered])
    }
}

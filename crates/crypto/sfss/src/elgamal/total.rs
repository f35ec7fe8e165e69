//! The servers' steps: adding up, one exchange, and decryption in shares.

use alloc::vec;
use alloc::vec::Vec;

use curve25519_dalek::RistrettoPoint;
use rand_core::TryCryptoRng;
use veilsum_core::codec::Encode;
use veilsum_core::prf::hash;
use veilsum_core::{Role, Secret, message};

use super::ciphertext::Pair;
use super::group::{Element, random_scalar};
use super::keys::Parts;
use super::{Ciphertext, Key, KeyShare, PublicKey};
use crate::tree::check_node;
use crate::{Error, Tree};

/// One server's side of Σ f(input) × value over many streams.
#[derive(Debug)]
pub struct Total<'a> {
    tree: &'a Tree,
    role: Role,
    nodes: Vec<(u32, u128)>,
    /// Until it is randomised, the other server could test guesses at the functions against it.
    sum: Secret<[RistrettoPoint; 2]>,
}

/// What a server sends the other: its part of the encrypted total.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contribution {
    role: Role,
    key: Parts,
    part: Pair,
}

message!(Contribution = ElGamalContribution.checksummed() { role, key, part });

/// What a server sends to whoever may learn the total. The two add up to the total times G.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecryptionShare {
    role: Role,
    /// A hash of both contributions.
    total: [u8; 32],
    share: Element,
}

message!(DecryptionShare = ElGamalDecryptionShare.checksummed() { role, total, share });

impl<'a> Total<'a> {
    /// Starts a weighted total of the streams whose point is `input`.
    pub fn at(tree: &'a Tree, role: Role, input: u128) -> Result<Total<'a>, Error> {
        check_node(input, tree.depth())?;
        Ok(Total { tree, role, nodes: vec![(tree.depth(), input)], sum: Secret::new(Default::default()) })
    }

    /// Starts a weighted total of the streams whose point is above `input`, in a tree from
    /// [`Tree::for_comparison`].
    pub fn above(tree: &'a Tree, role: Role, input: u128) -> Result<Total<'a>, Error> {
        for depth in 1..=tree.depth() {
            tree.lane(depth)?;
        }
        Ok(Total { tree, role, nodes: tree.above(input)?.collect(), sum: Secret::new(Default::default()) })
    }

    /// Adds the ciphertexts that were decoded for the stream whose `key` this is. After an error the total is as it was.
    pub fn add(&mut self, key: &Key, ciphertexts: &[Ciphertext]) -> Result<(), Error> {
        if key.role() != self.role {
            return Err(Error::ForeignKey);
        }
        let share = key.share(self.tree, &self.nodes)?;
        let [ephemeral, masked] = self.sum.expose_mut();
        *ephemeral += share.expose() * ciphertexts.iter().map(|own| own.pair.ephemeral.0).sum::<RistrettoPoint>();
        *masked += share.expose() * ciphertexts.iter().map(|own| own.pair.masked.0).sum::<RistrettoPoint>();
        Ok(())
    }

    /// Adds a fresh encryption of zero, after which the sum may go to the other server.
    pub fn finish<R: TryCryptoRng + ?Sized>(self, key: &PublicKey, rng: &mut R) -> Result<Contribution, Error> {
        let (mut part, [ephemeral, masked]) = (key.mask(0, &random_scalar(rng)?), self.sum.expose());
        part.ephemeral.0 += ephemeral;
        part.masked.0 += masked;
        Ok(Contribution { role: self.role, key: key.parts, part })
    }
}

impl KeyShare {
    /// This server's share of the decryption of the leader's and the helper's contributions.
    pub fn decrypt(&self, [leader, helper]: &[Contribution; 2]) -> Result<DecryptionShare, Error> {
        if [leader.role, helper.role] != Role::BOTH || leader.key != helper.key {
            return Err(Error::Mismatch);
        }
        if !self.belongs_to(&leader.key) {
            return Err(Error::ForeignKey);
        }
        let mask = self.secret.expose() * (leader.part.ephemeral.0 + helper.part.ephemeral.0);
        let share = if self.role == Role::Leader { -mask } else { leader.part.masked.0 + helper.part.masked.0 - mask };
        let total = hash("veilsum/sfss/v1/elgamal-total", &[&leader.encode(), &helper.encode()]);
        Ok(DecryptionShare { role: self.role, total, share: Element(share) })
    }
}

/// The total times G.
pub(super) fn combine([leader, helper]: &[DecryptionShare; 2]) -> Result<RistrettoPoint, Error> {
    if [leader.role, helper.role] != Role::BOTH || leader.total != helper.total {
        return Err(Error::Mismatch);
    }
    Ok(leader.share.0 + helper.share.0)
}

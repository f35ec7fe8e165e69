//! The parties of one epoch, with their keys for it.
//!
//! Whoever could choose the roster after seeing the randomness could surround a victim. So a roster names a future
//! round of the beacon and holds a commitment from each party, and every party signs it before either is opened.

use alloc::sync::Arc;
use alloc::vec::Vec;

use ml_kem::{EncapsulationKey, MlKem768, TryKeyInit};

use crate::{Design, Digest, Error, Members, hash};
use veilsum_core::codec::{Decode, DecodeError, Encode};
use veilsum_core::message;

/// One party's public keys for one epoch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Offer {
    pub(crate) epoch: u64,
    pub(crate) exchange_key: [u8; 32],
    /// The ML-KEM key, which is empty unless the group is post-quantum.
    pub(crate) kem_key: Vec<u8>,
    pub(crate) commitment: Digest,
}

message!(Offer = KeyOffer { epoch, exchange_key, kem_key, commitment });

/// The epoch, the beacon's round and the signed offers.
struct Proposal<'a>(u64, u64, Vec<&'a [u8]>);

message!(Proposal<'a> = Roster { 0, 1, 2 });

/// The digest of a roster, and the value that its endorser had committed to.
struct Endorsement(Digest, [u8; 32]);

message!(Endorsement = Endorsement { 0, 1 });

impl Offer {
    fn verify(members: &Members, epoch: u64, signed: &[u8]) -> Result<(u32, Offer), Error> {
        members.check_epoch(epoch)?;
        let (member, message) = members.verify(signed)?;
        let offer = Offer::decode(message)?;
        if members.group().terms().post_quantum {
            offer.encapsulation_key()?;
        }
        let is_ours = offer.epoch == epoch && offer.kem_key.is_empty() != members.group().terms().post_quantum;
        is_ours.then_some((member, offer)).ok_or(Error::Foreign)
    }

    pub(crate) fn encapsulation_key(&self) -> Result<EncapsulationKey<MlKem768>, DecodeError> {
        EncapsulationKey::new_from_slice(&self.kem_key).map_err(|_| DecodeError::Invalid("ML-KEM key"))
    }
}

pub(crate) fn commitment(reveal: &[u8; 32]) -> Digest {
    hash("veilsum/psa/v1/commitment", &[reveal])
}

/// A roster whose every signature holds. A party's *position* is its place in it. Clones share it.
#[derive(Clone, Debug)]
pub struct Roster {
    members: Members,
    pub(crate) design: Design,
    pub(crate) offers: Arc<[Offer]>,
    numbers: Arc<[u32]>,
    digest: Digest,
    beacon_round: u64,
}

/// A roster that all its parties have signed, with what they revealed.
#[derive(Clone, Debug)]
pub struct Ratified {
    pub(crate) roster: Roster,
    pub(crate) reveals: Digest,
}

impl Roster {
    /// The number of the member that made this offer for `epoch`.
    pub fn check_offer(members: &Members, epoch: u64, offer: &[u8]) -> Result<u32, Error> {
        Ok(Offer::verify(members, epoch, offer)?.0)
    }

    /// The aggregator's roster of `offers`, in the order of their members. Without drand, `beacon_round` is 0.
    pub fn propose(epoch: u64, beacon_round: u64, offers: &[&[u8]]) -> Vec<u8> {
        Proposal(epoch, beacon_round, offers.into()).encode()
    }

    /// Reads a proposal, and checks its signatures and its size.
    pub fn verify(members: &Members, proposal: &[u8]) -> Result<Roster, Error> {
        let Proposal(epoch, beacon_round, offers) = Proposal::decode(proposal)?;
        let design = members.group().design(offers.len() as u32)?;
        let (numbers, offers): (Vec<u32>, Vec<Offer>) =
            offers.into_iter().map(|offer| Offer::verify(members, epoch, offer)).collect::<Result<_, _>>()?;
        if !numbers.is_sorted_by(|one, next| one < next) {
            return Err(Error::Roster("repeats a party, or is out of order"));
        }
        let digest = hash("veilsum/psa/v1/roster", &[&members.digest(), proposal]);
        Ok(Roster {
            members: members.clone(),
            design,
            offers: offers.into(),
            numbers: numbers.into(),
            digest,
            beacon_round,
        })
    }

    /// A hash of the group, the members and the proposal.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The members that the roster is drawn from.
    pub fn members(&self) -> &Members {
        &self.members
    }

    /// The round of drand that will shuffle it.
    pub fn beacon_round(&self) -> u64 {
        self.beacon_round
    }

    /// For each position, its member's number. They rise.
    pub fn numbers(&self) -> &[u32] {
        &self.numbers
    }

    /// A member's position, if it has one.
    pub fn position(&self, member: u32) -> Option<u32> {
        self.numbers.binary_search(&member).ok().map(|position| position as u32)
    }

    pub(crate) fn endorsement(&self, reveal: &[u8; 32]) -> Vec<u8> {
        Endorsement(self.digest, *reveal).encode()
    }

    /// What the party at `position` revealed, if this is its endorsement.
    pub fn check_endorsement(&self, position: u32, signed: &[u8]) -> Result<[u8; 32], Error> {
        let (member, message) = self.members.verify(signed)?;
        let Endorsement(digest, reveal) = Endorsement::decode(message)?;
        if digest != self.digest || self.position(member) != Some(position) {
            return Err(Error::Roster("is not the one that a party signed"));
        }
        let is_committed = commitment(&reveal) == self.offers[position as usize].commitment;
        is_committed.then_some(reveal).ok_or(Error::Roster("has a commitment that its party did not keep"))
    }

    /// Checks every party's endorsement, in the order of their positions.
    pub fn ratify(&self, endorsements: &[impl AsRef<[u8]>]) -> Result<Ratified, Error> {
        if endorsements.len() != self.offers.len() {
            return Err(Error::Roster("is not signed by all its parties"));
        }
        let reveals =
            endorsements.iter().zip(0..).map(|(signed, position)| self.check_endorsement(position, signed.as_ref()));
        let reveals: Vec<[u8; 32]> = reveals.collect::<Result<_, _>>()?;
        Ok(Ratified { roster: self.clone(), reveals: hash("veilsum/psa/v1/reveals", &[reveals.as_flattened()]) })
    }
}

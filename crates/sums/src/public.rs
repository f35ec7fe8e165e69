//! A party's checks of what is public: the roster, its endorsements and the beacon.

use std::sync::{Arc, Mutex, PoisonError};

use veilsum_common::Error;
use veilsum_core::codec::Decode;
use veilsum_psa::beacon::{self, Pulse, Signature};
use veilsum_psa::{Beacon, Epoch, Members, Roster};

use crate::message::{Ask, List};

/// A source of drand's signatures. It need not be trusted.
pub trait Relay {
    /// The signature of `round`, or `None` if it is not to be had yet.
    fn signature(&self, round: u64) -> Result<Option<Signature>, Error>;
}

/// The last roster and epoch that passed. Parties in one process can share a clone, and check each once.
#[derive(Clone, Debug, Default)]
pub struct Checked(Arc<Mutex<Passed>>);

#[derive(Debug, Default)]
struct Passed {
    roster: Option<Roster>,
    epoch: Option<(Epoch, Option<Signature>)>,
}

pub(crate) type Fetch<'a> = &'a dyn Fn(Ask) -> Result<Vec<u8>, Error>;

impl Checked {
    /// `digest` only tells whether it is the last one.
    pub(crate) fn roster(&self, members: &Members, digest: &[u8], fetch: Fetch<'_>) -> Result<Roster, Error> {
        let known = &mut self.0.lock().unwrap_or_else(PoisonError::into_inner).roster;
        match known {
            Some(roster) if roster.digest() == digest && roster.members().digest() == members.digest() => {
                Ok(roster.clone())
            }
            _ => Ok(known.insert(Roster::verify(members, &fetch(Ask::Roster)?)?).clone()),
        }
    }

    /// With any signature of the beacon's; or `None` while that is still to come. `now` is in seconds.
    pub(crate) fn epoch(
        &self,
        roster: &Roster,
        relay: Option<&dyn Relay>,
        now: u64,
        fetch: Fetch<'_>,
    ) -> Result<Option<(Epoch, Option<Signature>)>, Error> {
        let known = &mut self.0.lock().unwrap_or_else(PoisonError::into_inner).epoch;
        if known.as_ref().is_some_and(|(epoch, _)| epoch.roster().digest() == roster.digest()) {
            return Ok(known.clone());
        }
        let (round, mut signature) = (roster.beacon_round(), None);
        if roster.members().group().terms().beacon == Beacon::Drand {
            let relay = relay.ok_or_else(|| Error::new("the group uses drand", "give the party a relay"))?;
            signature = if now < beacon::due(round) { None } else { relay.signature(round)? };
            if signature.is_none() {
                return Ok(None);
            }
        }
        let pulse = signature.map(|signature| Pulse::verify(round, &signature)).transpose()?;
        let endorsements = fetch(Ask::Endorsements)?;
        let ratified = roster.ratify(&List::decode(&endorsements)?.0)?;
        *known = Some((Epoch::draw(&ratified, pulse.as_ref())?, signature));
        Ok(known.clone())
    }
}

//! The aggregator's side of one epoch's set-up.

use veilsum_common::time::Instant;
use veilsum_core::codec::Encode;
use veilsum_psa::beacon::Pulse;
use veilsum_psa::{Aggregator, Epoch, Error, Members, Roster};

use crate::Step;
use crate::message::{Ask, Directive, List, Request};

/// One message from each of some parties. None is empty.
#[derive(Debug, Default)]
struct Slots {
    messages: Vec<Vec<u8>>,
    filled: usize,
}

impl Slots {
    fn new(count: usize) -> Slots {
        Slots { messages: vec![Vec::new(); count], filled: 0 }
    }

    fn has(&self, slot: u32) -> bool {
        !self.messages[slot as usize].is_empty()
    }

    fn fill(&mut self, slot: u32, message: &[u8]) {
        (self.messages[slot as usize], self.filled) = (message.into(), self.filled + 1);
    }

    fn is_full(&self) -> bool {
        self.filled == self.messages.len()
    }
}

#[derive(Debug)]
pub(super) struct Setup {
    members: Members,
    pub(super) number: u64,
    /// When the roster was frozen.
    pub(super) frozen: Instant,
    /// The offers, by member. The other messages are kept by position.
    offers: Slots,
    /// The roster, with its proposal.
    roster: Option<(Roster, Vec<u8>)>,
    endorsements: Slots,
    drawn: Option<(Epoch, Aggregator)>,
    greetings: Slots,
    /// Only a mark of each, as masked keys are added up as they come.
    links: Slots,
}

impl Setup {
    pub(super) fn new(members: &Members, number: u64) -> Setup {
        let offers = Slots::new(members.group().terms().parties as usize);
        let [endorsements, greetings, links] = <[Slots; 3]>::default();
        Setup {
            members: members.clone(),
            number,
            frozen: 0,
            offers,
            roster: None,
            endorsements,
            drawn: None,
            greetings,
            links,
        }
    }

    /// What it waits for, unless it is done.
    pub(super) fn step(&self) -> Option<Step> {
        self.current().map(|(step, _)| step)
    }

    fn current(&self) -> Option<(Step, &Slots)> {
        let later = [(Step::Endorse, &self.endorsements), (Step::Greet, &self.greetings), (Step::Link, &self.links)];
        if self.roster.is_none() {
            Some((Step::Offer, &self.offers))
        } else {
            later.into_iter().find(|(_, slots)| !slots.is_full())
        }
    }

    pub(super) fn offers(&self) -> usize {
        self.offers.filled
    }

    pub(super) fn roster(&self) -> Option<&Roster> {
        self.roster.as_ref().map(|(roster, _)| roster)
    }

    pub(super) fn ready(&self) -> Option<&(Epoch, Aggregator)> {
        self.drawn.as_ref().filter(|_| self.step().is_none())
    }

    /// A member's slot in the current step, if it has one.
    pub(super) fn slot(&self, member: u32) -> Option<u32> {
        self.roster().map_or(Some(member), |roster| roster.position(member))
    }

    /// The slot of a member that it is waiting for.
    pub(super) fn awaits(&self, member: u32) -> Option<u32> {
        self.slot(member).filter(|&slot| self.current().is_some_and(|(_, slots)| !slots.has(slot)))
    }

    /// `None` once it is done.
    pub(super) fn order(&self, member: u32) -> Result<Option<Directive>, Error> {
        let (Some(step), slot) = (self.step(), self.awaits(member)) else { return Ok(None) };
        let mut payload = self.roster().map_or_else(Vec::new, |roster| roster.digest().into());
        if let (Step::Link, Some(position), Some((epoch, _))) = (step, slot, &self.drawn) {
            payload.extend(epoch.deliver(position, &self.greetings.messages)?);
        }
        Ok(Some(if slot.is_some() { Directive::Take(step, payload) } else { Directive::Wait(step) }))
    }

    pub(super) fn fetch(&self, ask: Ask) -> Result<Vec<u8>, Error> {
        match (&self.roster, ask) {
            (Some((_, proposal)), Ask::Roster) => Ok(proposal.clone()),
            (Some(_), _) if self.endorsements.is_full() => Ok(List(self.endorsements.messages.clone()).encode()),
            _ => Err(Error::OutOfTurn),
        }
    }

    pub(super) fn freeze(&mut self, beacon_round: u64, time: Instant) -> Result<(), Error> {
        let offers: Vec<&[u8]> =
            self.offers.messages.iter().map(Vec::as_slice).filter(|offer| !offer.is_empty()).collect();
        let proposal = Roster::propose(self.number, beacon_round, &offers);
        (self.roster, self.frozen) = (Some((Roster::verify(&self.members, &proposal)?, proposal)), time);
        [self.endorsements, self.greetings, self.links] = [(); 3].map(|()| Slots::new(offers.len()));
        Ok(())
    }

    /// Takes a member's step, or changes nothing that matters.
    pub(super) fn take(&mut self, member: u32, request: &Request<'_>) -> Result<(), Error> {
        let slot =
            self.awaits(member).filter(|_| self.step().map(Ask::Take) == Some(request.ask)).ok_or(Error::OutOfTurn)?;
        let Some((roster, _)) = &self.roster else {
            let is_own = Roster::check_offer(&self.members, self.number, request.payload)? == member;
            return is_own.then(|| self.offers.fill(slot, request.payload)).ok_or(Error::Foreign);
        };
        if request.ask == Ask::Take(Step::Endorse) {
            return roster
                .check_endorsement(slot, request.payload)
                .map(|_| self.endorsements.fill(slot, request.payload));
        }
        // The first party to greet brings the pulse, so the aggregator needs no relay.
        let (epoch, aggregator) = match &mut self.drawn {
            Some(drawn) => drawn,
            undrawn => {
                let pulse =
                    request.pulse.map(|signature| Pulse::verify(roster.beacon_round(), &signature)).transpose()?;
                let epoch = Epoch::draw(&roster.ratify(&self.endorsements.messages)?, pulse.as_ref())?;
                undrawn.insert((epoch.clone(), Aggregator::new(&epoch)))
            }
        };
        if request.ask == Ask::Take(Step::Link) {
            return aggregator.add_key(slot, request.payload).map(|()| self.links.fill(slot, &[1]));
        }
        let checked = epoch.check_greetings(slot, request.payload).map(|()| self.greetings.fill(slot, request.payload));
        // A restart must find the pulse in the first greeting that was kept.
        self.drawn.take_if(|_| self.greetings.filled == 0);
        checked
    }
}

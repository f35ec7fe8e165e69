//! A seeded group, set up with no dealer.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use veilsum_core::Secret;
use veilsum_core::tile::Backend;
use veilsum_psa::*;

pub(crate) fn rng() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(1)
}

pub(crate) fn terms(scheme: Scheme, parties: u32, length: usize, change: impl FnOnce(&mut Terms)) -> Terms {
    let mut terms = Terms::new("test", scheme, parties, length, -1000..=1000);
    terms.beacon = Beacon::CommitReveal;
    change(&mut terms);
    terms
}

pub(crate) struct Joining {
    pub(crate) members: Members,
    pub(crate) signers: Vec<Signer>,
    pub(crate) joiners: Vec<Joiner>,
    pub(crate) offers: Vec<Vec<u8>>,
}

impl Joining {
    pub(crate) fn new(terms: Terms) -> Joining {
        Joining::on(terms, Backend::fastest())
    }

    pub(crate) fn on(terms: Terms, backend: Backend) -> Joining {
        let (group, rng) = (Group::new(terms, backend).unwrap(), &mut rng());
        let seed = |number: u32| Secret::new(std::array::from_fn(|byte| number.to_le_bytes()[byte % 4]));
        let signers: Vec<Signer> = (0..group.terms().parties).map(|number| Signer::new(&seed(number))).collect();
        let members = Members::new(&group, &signers.iter().map(Signer::public_key).collect::<Vec<_>>()).unwrap();
        let joiners: Vec<Joiner> = signers.iter().map(|_| Joiner::new(1, rng).unwrap()).collect();
        let offers =
            joiners.iter().zip(&signers).map(|(joiner, signer)| joiner.offer(&members, signer).unwrap()).collect();
        Joining { members, signers, joiners, offers }
    }

    pub(crate) fn roster(&self, round: u64, members: impl IntoIterator<Item = usize>) -> Result<Roster, Error> {
        let offers: Vec<&[u8]> = members.into_iter().map(|member| &self.offers[member][..]).collect();
        Roster::verify(&self.members, &Roster::propose(1, round, &offers))
    }

    pub(crate) fn endorse(&mut self, roster: &Roster, now: u64) -> Result<Vec<Vec<u8>>, Error> {
        roster
            .numbers()
            .iter()
            .map(|&member| self.joiners[member as usize].endorse(roster, &self.signers[member as usize], now))
            .collect()
    }

    pub(crate) fn link(self, epoch: &Epoch) -> (Vec<Party>, Aggregator) {
        let greetings: Vec<Vec<u8>> = self.joiners.iter().map(|joiner| joiner.greet(epoch).unwrap()).collect();
        let mut aggregator = Aggregator::new(epoch);
        let link = |(joiner, position): (Joiner, u32)| {
            let joiner = Joiner::decode(joiner.encode().expose()).unwrap();
            let (party, key) = joiner.link(epoch, &epoch.deliver(position, &greetings).unwrap()).unwrap();
            assert!(aggregator.tally("early").is_err());
            aggregator.add_key(position, &key).unwrap();
            Party::decode(self.members.group(), party.encode().expose()).unwrap()
        };
        (self.joiners.into_iter().zip(0..).map(link).collect(), aggregator)
    }

    pub(crate) fn finish(mut self) -> (Vec<Party>, Aggregator) {
        let roster = self.roster(0, 0..self.offers.len()).unwrap();
        let ratified = roster.ratify(&self.endorse(&roster, 0).unwrap()).unwrap();
        self.link(&Epoch::draw(&ratified, None).unwrap())
    }
}

/// The tally of everyone's vectors, with their messages.
pub(crate) fn tally(
    parties: &mut [Party],
    aggregator: &Aggregator,
    label: &str,
    vectors: &[Vec<i64>],
) -> (Tally, Vec<Vec<u8>>) {
    let (mut tally, rng) = (aggregator.tally(label).unwrap(), &mut ChaCha8Rng::seed_from_u64(label.len() as u64));
    let send = |(party, vector): (&mut Party, &Vec<i64>)| {
        let message = party.encrypt(label, vector, rng).unwrap();
        tally.add(party.position(), &message).unwrap();
        message
    };
    let messages = parties.iter_mut().zip(vectors).map(send).collect();
    (tally, messages)
}

pub(crate) fn plain<'a>(vectors: impl IntoIterator<Item = &'a Vec<i64>>) -> Vec<i64> {
    vectors
        .into_iter()
        .cloned()
        .reduce(|sum, vector| sum.iter().zip(vector).map(|(sum, value)| sum + value).collect())
        .unwrap()
}

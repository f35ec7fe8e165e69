//! A group with its keys, and a checked round.

use getrandom::SysRng;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_common::random_key;
use veilsum_psa::{
    Aggregator, Beacon, Epoch, Graph, Group, Joiner, Members, Party, Ratified, Roster, Scheme, Signer, Terms, deal,
};

use crate::{Outcome, check, timing};

pub(super) const LABEL: &str = "checked";

pub(super) fn terms(scheme: Scheme, parties: u32, length: usize, graph: Graph) -> Terms {
    let mut terms = Terms::new("bench", scheme, parties, length, 0..=u16::MAX.into());
    (terms.beacon, terms.graph) = (Beacon::CommitReveal, graph);
    terms
}

pub(super) fn vector(party: usize, length: usize) -> Vec<i64> {
    let mut rng = ChaCha8Rng::seed_from_u64(party as u64);
    (0..length).map(|_| rng.random::<u16>().into()).collect()
}

/// Parties that have all signed their roster.
pub(super) struct Signed {
    pub(super) signers: Vec<Signer>,
    pub(super) joiners: Vec<Joiner>,
    pub(super) members: Members,
    pub(super) ratified: Ratified,
    /// What checking the offers and the endorsements took.
    pub(super) checks_ns: f64,
}

impl Signed {
    pub(super) fn new(group: &Group, beacon_round: u64) -> Outcome<Signed> {
        let parties = 0..group.terms().parties;
        let signers: Vec<Signer> =
            parties.clone().map(|_| Ok(Signer::new(&random_key(&mut SysRng)?))).collect::<Outcome<_>>()?;
        let members = Members::new(group, &Vec::from_iter(signers.iter().map(Signer::public_key)))?;
        let mut joiners: Vec<Joiner> = parties.map(|_| Joiner::new(1, &mut SysRng)).collect::<Result<_, _>>()?;
        let offers = joiners.iter().zip(&signers).map(|(joiner, signer)| joiner.offer(&members, signer));
        let offers: Vec<Vec<u8>> = offers.collect::<Result<_, _>>()?;
        let proposal = Roster::propose(1, beacon_round, &Vec::from_iter(offers.iter().map(Vec::as_slice)));
        let (roster, offers_ns) = timing::once(|| Roster::verify(&members, &proposal));
        let roster = roster?;
        let endorsements = joiners.iter_mut().zip(&signers).map(|(joiner, signer)| joiner.endorse(&roster, signer, 0));
        let endorsements: Vec<Vec<u8>> = endorsements.collect::<Result<_, _>>()?;
        let (ratified, endorsements_ns) = timing::once(|| roster.ratify(&endorsements));
        Ok(Signed { signers, joiners, members, ratified: ratified?, checks_ns: offers_ns + endorsements_ns })
    }
}

pub(super) struct Site {
    length: usize,
    has_roll_call: bool,
    pub(super) parties: Vec<Party>,
    pub(super) aggregator: Aggregator,
}

/// One round's nanoseconds.
#[derive(Default)]
pub(super) struct Costs {
    /// The mean.
    pub(super) party: f64,
    pub(super) aggregator: f64,
}

impl Site {
    pub(super) fn dealt(group: &Group) -> Outcome<Site> {
        let dealt = deal(group, &mut SysRng)?;
        let parties = dealt.parties.iter().map(|key| Party::decode(group, key.expose())).collect::<Result<_, _>>()?;
        Ok(Site {
            length: group.terms().length,
            has_roll_call: false,
            parties,
            aggregator: Aggregator::decode(group, dealt.aggregator.expose())?,
        })
    }

    pub(super) fn without_a_dealer(group: &Group) -> Outcome<Site> {
        let Signed { joiners, ratified, .. } = Signed::new(group, 0)?;
        let epoch = Epoch::draw(&ratified, None)?;
        let greetings: Vec<Vec<u8>> = joiners.iter().map(|joiner| joiner.greet(&epoch)).collect::<Result<_, _>>()?;
        let (mut aggregator, mut parties) = (Aggregator::new(&epoch), Vec::new());
        for (joiner, position) in joiners.into_iter().zip(0..) {
            let (party, key) = joiner.link(&epoch, &epoch.deliver(position, &greetings)?)?;
            aggregator.add_key(position, &key)?;
            parties.push(party);
        }
        Ok(Site { length: group.terms().length, has_roll_call: epoch.design().dropouts > 0, parties, aggregator })
    }

    /// A round under [`LABEL`] among the first `senders`, checked against their plain sum. `keep` gets their messages.
    pub(super) fn round(&mut self, senders: usize, mut keep: impl FnMut(Vec<u8>)) -> Outcome<Costs> {
        let (mut tally, mut plain, mut costs) = (self.aggregator.tally(LABEL)?, vec![0; self.length], Costs::default());
        let (Costs { party: party_ns, aggregator: aggregator_ns }, parties) =
            (&mut costs, &mut self.parties[..senders]);
        for (party, position) in parties.iter_mut().zip(0..) {
            let values = vector(position as usize, self.length);
            for (sum, value) in plain.iter_mut().zip(&values) {
                *sum += value;
            }
            let message = timed(party_ns, || party.encrypt(LABEL, &values, &mut SysRng))?;
            timed(aggregator_ns, || tally.add(position, &message))?;
            keep(message);
        }
        if self.has_roll_call {
            let absent = tally.call()?;
            for (party, position) in parties.iter_mut().zip(0..) {
                let answer = timed(party_ns, || party.answer(LABEL, &absent))?;
                timed(aggregator_ns, || tally.answer(position, &answer))?;
            }
            for (party, position) in parties.iter_mut().zip(0..) {
                let mail = timed(aggregator_ns, || tally.mail(position))?;
                let release = timed(party_ns, || party.release(LABEL, &mail))?;
                timed(aggregator_ns, || tally.release(position, &release))?;
            }
        }
        check("a round's total", timed(aggregator_ns, || tally.finish())?, plain)?;
        Ok(Costs { party: costs.party / senders as f64, ..costs })
    }
}

fn timed<T>(total: &mut f64, work: impl FnOnce() -> T) -> T {
    let (result, nanoseconds) = timing::once(work);
    *total += nanoseconds;
    result
}

/// Encrypts `values` under a new label at each call.
pub(super) fn encrypting<'a>(party: &'a mut Party, values: &'a [i64]) -> impl FnMut() -> Option<Vec<u8>> {
    let mut labels = 0u64..;
    move || party.encrypt(&labels.next()?.to_string(), values, &mut SysRng).ok()
}

//! Sums, from key agreement to a party's last message: its seeds and its vector are secret. The lattice scheme runs the NTT.

use veilsum_core::Secret;
use veilsum_core::tile::Backend;
use veilsum_psa::{Aggregator, Beacon, Epoch, Group, Joiner, Members, Party, Roster, Scheme, Signer, Terms, Variant};

use crate::{Outcome, rng, secret, sent};

const PARTIES: u8 = 3;

pub(crate) fn run() -> Outcome {
    for backend in Backend::available() {
        let terms = |scheme: Scheme, change: fn(&mut Terms)| {
            let mut terms = Terms::new("", scheme, PARTIES.into(), 40, -99..=99);
            (terms.beacon, terms.max_l1) = (Beacon::CommitReveal, Some(3000));
            change(&mut terms);
            Group::new(terms, backend)
        };
        round(&terms(Scheme::Pairwise, |terms| (terms.dropouts, terms.min_group) = (0.34, Some(2)))?)?;
        round(&terms(Scheme::Lattice, |_| ())?)?;
        round(&terms(Scheme::Lattice, |terms| terms.variant = Variant::MessageScaled)?)?;
    }
    Ok(())
}

fn set_up(group: &Group) -> Outcome<(Aggregator, Vec<Party>)> {
    let signers: Vec<Signer> = (0..PARTIES).map(|byte| Signer::new(&Secret::new([byte; 32]))).collect();
    let members = Members::new(group, &signers.iter().map(Signer::public_key).collect::<Vec<_>>())?;
    let (rng, mut joiners, mut offers, mut endorsements) = (&mut rng(), vec![], vec![], vec![]);
    for signer in &signers {
        let joiner = Joiner::new(1, rng)?;
        offers.push(sent(joiner.offer(&members, signer)?));
        joiners.push(joiner);
    }
    let roster = Roster::verify(&members, &Roster::propose(1, 0, &Vec::from_iter(offers.iter().map(Vec::as_slice))))?;
    for (joiner, signer) in joiners.iter_mut().zip(&signers) {
        endorsements.push(sent(joiner.endorse(&roster, signer, 0)?));
    }
    let epoch = Epoch::draw(&roster.ratify(&endorsements)?, None)?;
    let greetings = joiners.iter().map(|joiner| joiner.greet(&epoch)).collect::<Result<Vec<_>, _>>()?;
    let (mut aggregator, mut parties) = (Aggregator::new(&epoch), vec![]);
    for (position, joiner) in (0..).zip(joiners) {
        let (party, key) = joiner.link(&epoch, &epoch.deliver(position, &greetings)?)?;
        aggregator.add_key(position, &sent(key))?;
        parties.push(party);
    }
    Ok((aggregator, parties))
}

fn round(group: &Group) -> Outcome {
    let (aggregator, mut parties) = set_up(group)?;
    let (mut tally, recovers) = (aggregator.tally("")?, group.terms().dropouts > 0.0);
    parties.truncate(if recovers { 2 } else { 3 });
    for party in &mut parties {
        tally.add(party.position(), &sent(party.encrypt("", &secret([-7; 40]), &mut rng())?))?;
    }
    if recovers {
        let absent = tally.call()?;
        for party in &mut parties {
            tally.answer(party.position(), &sent(party.answer("", &absent)?))?;
        }
        for party in &mut parties {
            tally.release(party.position(), &sent(party.release("", &tally.mail(party.position())?)?))?;
        }
    }
    assert_eq!(tally.finish()?, [-7 * parties.len() as i64; 40]);
    Ok(())
}

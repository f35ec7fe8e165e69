//! Chains of signing keys expose a thief, and nobody else.

use rand_chacha::ChaCha8Rng;
use veilsum_core::Secret;
use veilsum_core::tile::Backend;
use veilsum_psa::*;

use crate::common::{rng, terms};

const LINK: usize = 204;

struct Founded {
    founders: Members,
    identities: Vec<Identity>,
    chains: Chains,
    rng: ChaCha8Rng,
}

impl Founded {
    /// Four members, who have all advanced through `epochs`.
    fn new(name: &str, epochs: &[u64]) -> Founded {
        let terms = terms(Scheme::Pairwise, 4, 1, |terms| (terms.name, terms.min_group) = (name.into(), Some(3)));
        let seeds = [1, 2, 3, 4].map(|byte| Secret::new([byte; 32]));
        let keys = seeds.each_ref().map(|seed| Signer::new(seed).public_key());
        let founders = Members::new(&Group::new(terms, Backend::fastest()).unwrap(), &keys).unwrap();
        let identities = seeds.map(|seed| Identity::new(&founders, seed).unwrap()).into();
        let mut founded = Founded { chains: Chains::new(&founders), founders, identities, rng: rng() };
        for &epoch in epochs {
            founded.advance(epoch);
        }
        founded
    }

    fn advance(&mut self, epoch: u64) {
        for identity in &mut self.identities {
            self.chains.accept(&identity.advance(epoch, &mut self.rng).unwrap()).unwrap();
        }
    }

    fn copy(&self, member: usize) -> Identity {
        Identity::decode(&self.founders, self.identities[member].encode().expose()).unwrap()
    }

    /// Sets up `epoch` among these members, and adds up ten times each one's number.
    fn sum(&mut self, epoch: u64, numbers: &[usize]) -> Result<Vec<i64>, Error> {
        let (members, mut parties, mut offers) = (self.chains.members(epoch), Vec::new(), Vec::new());
        for &number in numbers {
            let (joiner, signer) = (Joiner::new(epoch, &mut self.rng)?, self.identities[number].signer());
            offers.push(joiner.offer(&members, &signer)?);
            parties.push((joiner, signer));
        }
        let proposal = Roster::propose(epoch, 0, &Vec::from_iter(offers.iter().map(Vec::as_slice)));
        let roster = Roster::verify(&members, &proposal)?;
        let endorsements = parties.iter_mut().map(|(joiner, signer)| joiner.endorse(&roster, signer, 0).unwrap());
        let epoch = Epoch::draw(&roster.ratify(&Vec::from_iter(endorsements))?, None)?;
        let (mut aggregator, mut messages) = (Aggregator::new(&epoch), Vec::new());
        for (((joiner, _), &number), position) in parties.into_iter().zip(numbers).zip(0..) {
            let (mut party, key) = joiner.link(&epoch, &epoch.deliver(position, &[[0u8; 0]; 0])?)?;
            aggregator.add_key(position, &key)?;
            messages.push(party.encrypt("a", &[10 * number as i64], &mut self.rng)?);
        }
        let mut tally = aggregator.tally("a")?;
        messages.iter().zip(0..).try_for_each(|(message, position)| tally.add(position, message))?;
        tally.finish()
    }
}

#[test]
fn honest_chains_give_plain_sums_and_each_key_serves_one_epoch() {
    let mut group = Founded::new("a", &[]);
    for epoch in [0, 1, 5] {
        let (old, old_state) = (group.identities[0].signer(), group.identities[0].encode());
        assert_eq!(group.sum(epoch, &[0, 1, 2, 3]), Err(Error::Signature));
        group.advance(epoch);
        assert_eq!(group.sum(epoch, &[0, 1, 2, 3]), Ok(vec![60]));
        assert_eq!(group.chains.members(epoch).number(&old), Err(Error::Signature));
        assert!(!group.identities[0].encode().expose().windows(32).any(|bytes| bytes == &old_state.expose()[..32]));
    }
    // A member that restarts and sends its link again has not forked.
    group.identities[0] = group.copy(0);
    group.advance(5);
    group.chains.accept(&group.identities[0].links()).unwrap();
    assert_eq!(group.chains.forks().count(), 0);
    assert_eq!(group.identities[0].advance(4, &mut group.rng), Err(Error::Chain("is past that epoch")));
}

#[test]
fn the_members_of_one_epoch_refuse_offers_and_rosters_for_another() {
    let mut group = Founded::new("a", &[3]);
    let (members, signers) = (group.chains.members(3), Vec::from_iter(group.identities.iter().map(Identity::signer)));
    for (epoch, expected) in [(3, Ok(())), (2, Err(Error::Foreign)), (4, Err(Error::Foreign))] {
        let joiner = Joiner::new(epoch, &mut group.rng).unwrap();
        assert_eq!(joiner.offer(&members, &signers[0]).map(drop), expected);

        // Whoever holds the keys can sign such an offer without a joiner's consent.
        let founding = joiner.offer(&group.founders, &Signer::new(&Secret::new([1; 32]))).unwrap();
        let unsigned = group.founders.verify(&founding).unwrap().1;
        let offers = Vec::from_iter(signers.iter().map(|signer| members.sign(signer, unsigned.into()).unwrap()));
        assert_eq!(Roster::check_offer(&members, epoch, &offers[0]).map(drop), expected);
        let proposal = Roster::propose(epoch, 0, &Vec::from_iter(offers.iter().map(Vec::as_slice)));
        assert_eq!(Roster::verify(&members, &proposal).map(drop), expected);
    }
}

#[test]
fn a_thief_is_exposed_whoever_comes_first_and_whichever_epoch_it_names() {
    for (thief_is_first, named) in [(true, 3), (false, 3), (true, 9), (false, 4)] {
        let mut group = Founded::new("a", &[1, 2]);
        let mut thief = group.copy(1);
        let stolen = thief.advance(named, &mut group.rng).unwrap();
        if thief_is_first {
            group.chains.accept(&stolen).unwrap();
        }
        group.advance(3);
        group.advance(4);
        group.chains.accept(&stolen).unwrap();

        let forks: Vec<Fork> = group.chains.forks().cloned().collect();
        assert_eq!(Vec::from_iter(forks.iter().map(|fork| (fork.member(), fork.epoch()))), [(1, 3)]);
        assert_eq!(Fork::verify(&group.founders, forks[0].proof()).as_ref(), Ok(&forks[0]));
        assert_eq!(group.chains.members(named).number(&thief.signer()), Err(Error::Signature));
        assert_eq!(group.sum(4, &[0, 1, 2, 3]), Err(Error::Signature));
        assert_eq!(group.sum(4, &[0, 2, 3]), Ok(vec![50]));

        let mut restored = Chains::new(&group.founders);
        restored.accept(&group.chains.links()).unwrap();
        assert!(restored.forks().eq(&forks) && restored.members(4).digest() == group.chains.members(4).digest());
    }
}

#[test]
fn parties_shown_different_branches_refuse_each_other_until_they_compare() {
    let mut group = Founded::new("a", &[1]);
    let (mut thief, mut deceived) = (group.copy(1), group.chains.clone());
    group.advance(2);
    deceived.accept(&thief.advance(2, &mut group.rng).unwrap()).unwrap();
    for member in [0, 2, 3] {
        deceived.accept(&group.identities[member].links()).unwrap();
    }
    let offer = Joiner::new(2, &mut group.rng).unwrap().offer(&deceived.members(2), &group.identities[0].signer());
    assert_eq!(Roster::check_offer(&group.chains.members(2), 2, &offer.unwrap()), Err(Error::Signature));

    group.chains.accept(&deceived.links()).unwrap();
    deceived.accept(group.chains.forks().next().unwrap().proof()).unwrap();
    assert_eq!(deceived.members(2).digest(), group.chains.members(2).digest());
}

#[test]
fn nobody_is_framed() {
    let (mut group, elsewhere) = (Founded::new("a", &[1]), Founded::new("b", &[7]));
    let stolen = group.copy(1).advance(2, &mut group.rng).unwrap();
    group.advance(2);
    let honest = group.identities[1].links();
    let refusal = |parts: &[&[u8]]| Fork::verify(&group.founders, &parts.concat()).unwrap_err();
    assert_eq!([refusal(&[]), refusal(&[&honest]), refusal(&[&honest, &honest[LINK..]])], [const { Error::NoFork }; 3]);
    // The same founding key has a successor in another group.
    assert_eq!(refusal(&[&honest[..LINK], &elsewhere.identities[1].links()]), Error::Signature);
    // Two successors of a key that is not shown to be the member's.
    assert_eq!(refusal(&[&honest[LINK..], &stolen]), Error::Chain("lacks an earlier link"));

    assert!(Fork::verify(&group.founders, &[&honest[..], &stolen].concat()).is_ok());
    for byte in 0..LINK {
        let mut changed = honest[LINK..].to_vec();
        changed[byte] ^= 1;
        assert_eq!(refusal(&[&honest, &changed]), Error::Signature);
        assert!(matches!(refusal(&[&honest, &stolen[..byte]]), Error::Decode(_) | Error::NoFork));
    }
}

#[test]
fn a_damaged_or_foreign_state_is_refused() {
    let group = Founded::new("a", &[1, 2]);
    let state = group.identities[2].encode().expose().clone();
    for length in [0, 31, 32, 33, 32 + LINK, state.len() - 1] {
        assert!(Identity::decode(&group.founders, &state[..length]).is_err());
    }
    assert!(Identity::decode(&Founded::new("b", &[]).founders, &state).is_err());
}

//! A thief copies a member's signing key, and takes its place for one epoch. The member's own next link exposes that.
//!
//! `cargo run -p veilsum-psa --example stolen_identity`

use getrandom::SysRng;
use veilsum_core::prf::random_key;
use veilsum_core::tile::Backend;
use veilsum_psa::*;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn main() -> Outcome<()> {
    let mut terms = Terms::new("beds", Scheme::Pairwise, 4, 1, 0..=900);
    (terms.beacon, terms.min_group) = (Beacon::CommitReveal, Some(3));
    let seeds: Vec<_> = (0..4).map(|_| random_key(&mut SysRng)).collect::<Result<_, _>>()?;
    let keys: Vec<_> = seeds.iter().map(|seed| Signer::new(seed).public_key()).collect();
    let founders = Members::new(&Group::new(terms, Backend::fastest())?, &keys)?;
    let identities: Vec<_> = seeds.into_iter().map(|seed| Identity::new(&founders, seed)).collect::<Result<_, _>>()?;
    let Ok([mut ann, mut bo, mut cy, mut di]) = <[Identity; 4]>::try_from(identities) else { unreachable!() };
    // Each party would keep its own copy of this.
    let mut chains = Chains::new(&founders);

    let total = play(&mut chains, 1, &mut [(&mut ann, 100), (&mut bo, 20), (&mut cy, 3), (&mut di, 4)])?;
    println!("epoch 1: the total is {total}");

    let mut thief = Identity::decode(&founders, bo.encode().expose())?;
    let total = play(&mut chains, 2, &mut [(&mut ann, 100), (&mut thief, 0), (&mut cy, 3), (&mut di, 4)])?;
    println!("epoch 2: member 1 is away, a thief has its key, and the total is {total}");

    chains.accept(&bo.advance(3, &mut SysRng)?)?;
    let proof = chains.forks().next().ok_or("the theft went unnoticed")?.proof();
    let fork = Fork::verify(&founders, proof)?;
    let (member, epoch, bytes) = (fork.member(), fork.epoch(), proof.len());
    println!("epoch 3: member {member} is back, and {bytes} bytes prove that its chain forked in epoch {epoch}");

    chains.accept(&thief.advance(3, &mut SysRng)?)?;
    let refusal = chains.members(3).number(&thief.signer()).err().ok_or("the thief is still a member")?;
    println!("epoch 3: the thief is refused: {refusal}");
    let total = play(&mut chains, 3, &mut [(&mut ann, 100), (&mut cy, 3), (&mut di, 4)])?;
    println!("epoch 3: the others' total is {total}");
    Ok(())
}

/// Moves each party to a new key, sets up the epoch, and adds up their values.
fn play(chains: &mut Chains, number: u64, parties: &mut [(&mut Identity, i64)]) -> Outcome<i64> {
    for (identity, _) in parties.iter_mut() {
        chains.accept(&identity.advance(number, &mut SysRng)?)?;
    }
    let (members, mut joiners, mut offers) = (chains.members(number), Vec::new(), Vec::new());
    for (identity, _) in parties.iter() {
        let joiner = Joiner::new(number, &mut SysRng)?;
        offers.push(joiner.offer(&members, &identity.signer())?);
        joiners.push(joiner);
    }
    let proposal = Roster::propose(number, 0, &Vec::from_iter(offers.iter().map(Vec::as_slice)));
    let (roster, mut endorsements) = (Roster::verify(&members, &proposal)?, Vec::new());
    for (joiner, (identity, _)) in joiners.iter_mut().zip(parties.iter()) {
        endorsements.push(joiner.endorse(&roster, &identity.signer(), 0)?);
    }
    let epoch = Epoch::draw(&roster.ratify(&endorsements)?, None)?;
    let greetings: Vec<_> = joiners.iter().map(|joiner| joiner.greet(&epoch)).collect::<Result<_, _>>()?;

    let (mut aggregator, mut messages) = (Aggregator::new(&epoch), Vec::new());
    for ((joiner, (_, value)), position) in joiners.into_iter().zip(parties.iter()).zip(0..) {
        let (mut party, key) = joiner.link(&epoch, &epoch.deliver(position, &greetings)?)?;
        aggregator.add_key(position, &key)?;
        messages.push(party.encrypt("today", &[*value], &mut SysRng)?);
    }
    let mut tally = aggregator.tally("today")?;
    for (message, position) in messages.iter().zip(0..) {
        tally.add(position, message)?;
    }
    Ok(tally.finish()?[0])
}

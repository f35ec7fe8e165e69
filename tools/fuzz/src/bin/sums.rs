//! A sum's requests, which are signed after the damage, its instructions, and what each side stores.

#![no_main]

use std::cell::Cell;
use std::sync::Arc;

use veilsum_common::{Error, Reason, Route, Transport};
use veilsum_core::Secret;
use veilsum_core::codec::Encode;
use veilsum_fuzz::{Damage, Outcome, rng, run_damaged};
use veilsum_psa::{Members, Signer};
use veilsum_store::Memory;
use veilsum_sum::{Aggregator, Charter, Checked, Page, Participant, RoundStatus, Surroundings};

const GROUP: &str = "name = 't'\nparties = ['a', 'b', 'c']\nlength = 2\nrange = [-9, 9]\nbeacon = 'commit-reveal'\n";
const SCHEMES: [&str; 3] = [
    "scheme = 'pairwise'\ndropouts = 0.34\nmin_group = 2",
    "scheme = 'pairwise'\npost_quantum = true",
    "scheme = 'lattice'",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, input)) = input.split_first() else { return };
    let charter = Charter::parse(&format!("{GROUP}{}", SCHEMES[usize::from(choice) % 3])).unwrap();
    run_damaged(input, |damage| round(&charter, damage));
});

fn signer(member: u32) -> Signer {
    Signer::new(&Secret::new([member as u8; 32]))
}

struct Way<'a>(&'a Aggregator, &'a Members, &'a Damage, &'a Cell<i64>);

impl Transport for Way<'_> {
    fn call(&self, _: Route, signed: &[u8]) -> Result<Vec<u8>, Error> {
        let (Way(aggregator, members, damage, now), unsigned) = (self, |_| Error::from(Reason::Malformed));
        let (member, request) = members.verify(signed).map_err(unsigned)?;
        let damaged = damage.strike(request).map(|request| members.sign(&signer(member), request));
        let damaged = damaged.transpose().map_err(unsigned)?;
        Ok(damage.pass(&aggregator.handle(damaged.as_deref().unwrap_or(signed), now.get())?))
    }
}

fn round(charter: &Charter, damage: &Arc<Damage>) -> Outcome {
    let members = Members::new(charter.group(), &[0, 1, 2].map(|member| signer(member).public_key()))?;
    let (disks, now, checked, rng) = (<[Memory; 4]>::default(), Cell::new(0), Checked::default(), &mut rng());
    let (open, clock) = (|| Aggregator::open(charter, &members, damage.store(&disks[3]), now.get()), || now.get());
    let (mut aggregator, mut live) = (open()?, vec![0, 1, 2]);
    for turn in 0..20 {
        if turn == 5 {
            aggregator = open()?;
        }
        for member in std::mem::take(&mut live) {
            let store = damage.store(&disks[member as usize]);
            let mut party = Participant::open(charter, &members, signer(member), &checked, store)?;
            let way = Way(&aggregator, &members, damage, &now);
            let progress = party.step(Some(("day", &[1, -1])), Surroundings::new(&way, None, &clock), rng)?;
            live.extend((!matches!(progress, RoundStatus::Closed(_))).then_some(member));
        }
    }
    let outcomes = open()?.outcomes(&damage.pass(&Page::new(0, None).encode()), now.get())?;
    Ok(Page::read_reply(&damage.pass(&outcomes))?.pop().ok_or("the round is open")?.check(charter)?)
}

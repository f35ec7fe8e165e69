//! The roster and the beacon leave the aggregator no say in the committees.

use crate::common::{Joining, rng, tally, terms};
use hex_literal::hex;
use veilsum_psa::beacon::{self, Pulse};
use veilsum_psa::*;

const ROUND_123: [u8; 48] =
    hex!("b75c69d0b72a5d906e854e808ba7e2accb1542ac355ae486d591aa9d43765482e26cd02df835d3546d23c4b13e0dfc92");
const ROUND_1000: [u8; 48] =
    hex!("b44679b9a59af2ec876b1a6b1ad52ea9b1615fc3982b19576350f93447cb1125e342b73a8dd2bacbe47e4b6b63ed5e39");

fn with_drand(parties: u32) -> Joining {
    Joining::new(terms(Scheme::Pairwise, parties, 1, |terms| (terms.beacon, terms.corrupt) = (Beacon::Drand, 0.1)))
}

#[test]
fn published_rounds_verify_and_forged_ones_do_not() {
    assert_ne!(
        Pulse::verify(123, &ROUND_123).unwrap().randomness(),
        Pulse::verify(1000, &ROUND_1000).unwrap().randomness()
    );
    let [mut negated, mut infinity] = [ROUND_1000, [0; 48]];
    (negated[0], infinity[0]) = (negated[0] ^ 0x20, 0xc0);
    for forged in [ROUND_123, negated, infinity, [0xff; 48]] {
        assert_eq!(Pulse::verify(1000, &forged), Err(Error::Beacon(1000)));
    }
    assert_eq!([beacon::due(1), beacon::due(1000)], [1_692_803_367, 1_692_806_364]);
    assert_eq!([0, 1, 3, 4].map(|later| beacon::round_from(beacon::due(1000) + later)), [1000, 1001, 1001, 1002]);
}

#[test]
fn the_roster_must_come_before_its_round_and_takes_no_other() {
    let mut joining = with_drand(3);
    let (roster, last_moment) = (joining.roster(1000, 0..3).unwrap(), beacon::due(1000) - beacon::MARGIN);
    assert!(joining.endorse(&roster, last_moment + 1).unwrap_err().to_string().contains("may be known already"));
    let ratified = roster.ratify(&joining.endorse(&roster, last_moment).unwrap()).unwrap();
    for pulse in [None, Pulse::verify(123, &ROUND_123).ok()] {
        assert_eq!(Epoch::draw(&ratified, pulse.as_ref()).unwrap_err(), Error::Beacon(1000));
    }
    let (mut parties, aggregator) =
        joining.link(&Epoch::draw(&ratified, Pulse::verify(1000, &ROUND_1000).ok().as_ref()).unwrap());
    assert_eq!(tally(&mut parties, &aggregator, "a", &[vec![1], vec![-20], vec![300]]).0.finish(), Ok(vec![281]));
}

#[test]
fn a_changed_roster_is_refused() {
    let mut joining = with_drand(5);
    let refusal = |result: Result<Roster, Error>| result.unwrap_err().to_string();
    assert!(
        refusal(joining.roster(9, [0, 2, 1])).contains("out of order")
            && refusal(joining.roster(9, [0, 1, 1])).contains("repeats")
    );
    assert!(refusal(joining.roster(9, [0])).contains("minimum"));

    let roster = joining.roster(9, 0..5).unwrap();
    let endorsements = joining.endorse(&roster, 0).unwrap();
    joining.joiners[0] = Joiner::decode(joining.joiners[0].encode().expose()).unwrap();
    for other in [joining.roster(9, 0..4).unwrap(), joining.roster(10, 0..5).unwrap()] {
        assert!(joining.endorse(&other, 0).unwrap_err().to_string().contains("not the one that this party signed"));
        assert!(other.ratify(&endorsements[..other.numbers().len()]).is_err());
    }
    assert!(roster.ratify(&endorsements[..4]).is_err());

    // A key of the aggregator's own, a member's key from another draw, and one for another epoch.
    joining.offers[1][20] ^= 1;
    assert_eq!(joining.roster(9, 0..5).unwrap_err(), Error::Signature);
    let mut fresh = Joiner::new(1, &mut getrandom::SysRng).unwrap();
    assert!(fresh.endorse(&roster, &joining.signers[1], 0).unwrap_err().to_string().contains("this party's keys"));
    joining.offers[1] = Joiner::new(2, &mut rng()).unwrap().offer(&joining.members, &joining.signers[1]).unwrap();
    assert_eq!(joining.roster(9, 0..5).unwrap_err(), Error::Foreign);
}

/// Taking the r-th permutation, as the paper does, would leave all but the last 58 parties where they were.
#[test]
fn the_shuffle_moves_every_party_evenly() {
    let (mut beside_the_first, parties) = ([0; 100], 100);
    for round in 0..20 {
        let mut joining = Joining::new(terms(Scheme::Pairwise, parties, 1, |_| {}));
        let roster = joining.roster(round, 0..100).unwrap();
        let epoch = Epoch::draw(&roster.ratify(&joining.endorse(&roster, 0).unwrap()).unwrap(), None).unwrap();
        assert_eq!(epoch.committee(0).len(), 36);
        for other in epoch.committee(0) {
            beside_the_first[other as usize] += 1;
        }
    }
    assert!(beside_the_first[1..].iter().all(|count| (1..16).contains(count)), "{beside_the_first:?}");
}

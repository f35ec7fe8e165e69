//! One party of 10,000 under DIPSAUCE, against the same code with a key for every pair.

use getrandom::SysRng;
use veilsum_core::codec::Encode;
use veilsum_core::tile::Backend;
use veilsum_psa::beacon::{Pulse, Signature};
use veilsum_psa::{Beacon, Epoch, Graph, Group, Joiner, Party, Scheme};

use super::site::{Signed, Site, encrypting, terms, vector};
use crate::report::{Report, Row};
use crate::{Outcome, check, timing};

const PARTIES: u32 = 10_000;
const LENGTH: usize = 1024;

/// drand quicknet's signature for this round, as published.
const ROUND: u64 = 1000;
const SIGNATURE: Signature = hex_literal::hex!(
    "b44679b9a59af2ec876b1a6b1ad52ea9b1615fc3982b19576350f93447cb1125e342b73a8dd2bacbe47e4b6b63ed5e39"
);

/// Making and signing its keys, shuffling the roster, and agreeing on a key with each neighbour.
fn set_up(signed: &Signed, pulse: &Pulse) -> Outcome<Party> {
    Joiner::new(1, &mut SysRng)?.offer(&signed.members, &signed.signers[0])?;
    let (epoch, joiner) =
        (Epoch::draw(&signed.ratified, Some(pulse))?, Joiner::decode(signed.joiners[0].encode_secret().expose())?);
    // Without ML-KEM, greetings are empty both ways.
    let greetings = joiner.greet(&epoch)?;
    Ok(joiner.link(&epoch, &greetings)?.0)
}

pub(super) fn rows(report: &Report, backend: Backend) -> Outcome {
    let prepare = |graph: Graph, degree: u32| {
        // A whole round of 10,000 with all pairs would take an hour, so the sum is checked among 100.
        Site::without_a_dealer(&Group::new(terms(Scheme::Pairwise, 100, LENGTH, graph), backend)?)?.round(100, drop)?;
        let mut terms = terms(Scheme::Pairwise, PARTIES, LENGTH, graph);
        terms.beacon = Beacon::Drand;
        let group = Group::new(terms, backend)?;
        check("the committee's size", group.design(PARTIES)?.degree, degree)?;
        Signed::new(&group, ROUND)
    };
    let (sparse, complete) = (prepare(Graph::Circulant, 64)?, prepare(Graph::Complete, PARTIES - 1)?);
    let (pulse, baseline) = (Pulse::verify(ROUND, &SIGNATURE)?, "keys with all the others");
    let (mut ours, mut theirs, values) = (set_up(&sparse, &pulse)?, set_up(&complete, &pulse)?, vector(0, LENGTH));

    let (ours_ns, baseline_ns) =
        timing::in_turns(3, || set_up(&sparse, &pulse).is_ok(), || set_up(&complete, &pulse).is_ok());
    report.row(&Row { name: "pairwise_setup", unit: "party", ours_ns, baseline, baseline_ns });
    let (ours_ns, baseline_ns) = timing::in_turn(encrypting(&mut ours, &values), encrypting(&mut theirs, &values));
    report.row(&Row { name: "pairwise_encrypt", unit: "vector", ours_ns, baseline, baseline_ns });
    let (beacon_ms, signatures_ms) =
        (timing::fastest(5, || Pulse::verify(ROUND, &SIGNATURE)) / 1e6, sparse.checks_ns / 1e6);
    report.text(&format!(
        "  Checking the beacon takes {beacon_ms:.1} ms more, and the roster's 20,000 signatures {signatures_ms:.0} ms."
    ));
    Ok(())
}

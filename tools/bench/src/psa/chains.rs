//! What chains of signing keys add to a party's set-up.

use getrandom::SysRng;
use veilsum_common::random_key;
use veilsum_core::tile::Backend;
use veilsum_psa::{Chains, Graph, Group, Identity, Members, Scheme, Signer};

use super::site::{Signed, terms};
use crate::report::Report;
use crate::{Outcome, timing};

pub(super) fn table(report: &Report, backend: Backend) -> Outcome {
    let rows = [100, 1000].into_iter().map(|parties| row(parties, backend)).collect::<Outcome<_>>()?;
    let header = ["parties", "making a link, ms", "all links, bytes", "checking them, ms", "checking the roster, ms"];
    report.table("Chains of signing keys: one party's work for an epoch", &header, rows);
    Ok(())
}

fn row(parties: u32, backend: Backend) -> Outcome<Vec<String>> {
    let group = Group::new(terms(Scheme::Pairwise, parties, 1, Graph::Circulant), backend)?;
    let seeds: Vec<_> = (0..parties).map(|_| random_key(&mut SysRng)).collect::<Result<_, _>>()?;
    let founders = Members::new(&group, &Vec::from_iter(seeds.iter().map(|seed| Signer::new(seed).public_key())))?;
    let (mut links, mut making_ns) = (Vec::new(), f64::INFINITY);
    for seed in seeds {
        let mut identity = Identity::new(&founders, seed)?;
        let (link, nanoseconds) = timing::once(|| identity.advance(1, &mut SysRng));
        links.extend(link?);
        making_ns = making_ns.min(nanoseconds);
    }
    let mut chains = Chains::new(&founders);
    let (members, checking_ns) = timing::once(|| chains.accept(&links).map(|()| chains.members(1)));
    members?;
    let times = [making_ns, checking_ns, Signed::new(&group, 0)?.checks_ns];
    let [making, checking, roster] = times.map(|time| format!("{:.2}", time / 1e6));
    Ok(vec![parties.to_string(), making, links.len().to_string(), checking, roster])
}

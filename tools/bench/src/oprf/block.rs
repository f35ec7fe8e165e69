//! One block, with each party's time and bytes.

use getrandom::SysRng;
use veilsum_oprf::{Batch, Committee, Dealer, Evaluation, Material, Protocol, Step, block_of, combine, split};

use super::{KEY, plain};
use crate::timing::once;
use crate::{Outcome, check};

#[derive(Clone, Copy)]
pub(super) struct Costs {
    /// The slower server's, from its sealed parcel to its share of the output.
    pub(super) online_ns: f64,
    pub(super) dealer_ns: f64,
    /// Both ways.
    pub(super) traffic: usize,
    /// For both servers.
    pub(super) material: usize,
}

impl Costs {
    pub(super) const WORST: Costs =
        Costs { online_ns: f64::INFINITY, dealer_ns: f64::INFINITY, traffic: 0, material: 0 };

    pub(super) fn or_better(self, other: Costs) -> Costs {
        Costs {
            online_ns: self.online_ns.min(other.online_ns),
            dealer_ns: self.dealer_ns.min(other.dealer_ns),
            ..other
        }
    }
}

pub(super) fn evaluate(protocol: &Protocol) -> Outcome<Costs> {
    let (quorum, block) = (Committee::new(2, 2)?.quorum(&[1, 2])?, block_of(b"MAC000002"));
    let dealer = Dealer::with_key(quorum.committee(), &KEY, &mut SysRng)?;
    let (parcels, dealer_ns) = once(|| dealer.deal(protocol, quorum, 1, &mut SysRng));
    let (parcels, shares) = (parcels?, split(protocol, quorum, &block, &mut SysRng)?);

    let (batch, mut steps, mut times, mut traffic) = (Batch::new(0..1, &[]), Vec::new(), [0.0; 2], 0);
    for (server, key) in dealer.server_keys().enumerate() {
        let (step, time) = once(|| {
            let material = Material::open(&key, &parcels[server])?;
            Evaluation::begin(&key, protocol, material, &batch, shares[server].expose(), &mut SysRng)
        });
        times[server] += time;
        steps.push(step?);
    }
    for _ in 0..protocol.rounds() {
        let (evaluations, sent): (Vec<_>, Vec<_>) =
            steps.drain(..).map(|Step { next, bytes, .. }| (next, bytes)).unzip();
        for (server, evaluation) in evaluations.into_iter().flatten().enumerate() {
            let (step, time) = once(|| evaluation.step(&[&sent[1 - server]]));
            times[server] += time;
            traffic += sent[server].len();
            steps.push(step?);
        }
    }
    let ends: Vec<&[u8]> = steps.iter().map(|step| &step.bytes[..]).collect();
    check("the block", combine(protocol, quorum, &ends)?, plain(block).to_vec())?;
    Ok(Costs { online_ns: times[0].max(times[1]), dealer_ns, traffic, material: parcels.iter().map(Vec::len).sum() })
}

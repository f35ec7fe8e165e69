//! The baseline: Prio3Sum from `prio`, on 16-bit values.

use prio::codec::Encode;
use prio::vdaf::prio3::{Prio3, Prio3PrepareMessage, Prio3Sum};
use prio::vdaf::{Aggregatable, Aggregator, Client, Collector, PrepareTransition, Vdaf};

use crate::service::site::value;
use crate::{Outcome, check};

const CONTEXT: &[u8] = b"bench";
const VERIFY_KEY: [u8; 32] = [3; 32];

type Shards = (<Prio3Sum as Vdaf>::PublicShare, Vec<<Prio3Sum as Vdaf>::InputShare>);

pub(super) struct Prio3Reports {
    scheme: Prio3Sum,
    count: usize,
    shards: Vec<Shards>,
    /// What the two servers' exchange came to for each report; making it is not timed.
    messages: Vec<Prio3PrepareMessage<32>>,
}

fn nonce(report: usize) -> [u8; 16] {
    (report as u128).to_le_bytes()
}

fn measurement(report: usize) -> u64 {
    value(report as i64, 0) as u64
}

impl Prio3Reports {
    pub(super) fn new(count: usize) -> Outcome<Self> {
        let mut peer =
            Prio3Reports { scheme: Prio3::new_sum(2, 65_535)?, count, shards: Vec::new(), messages: Vec::new() };
        peer.shards = peer.shard()?;
        for (report, (public, inputs)) in peer.shards.iter().enumerate() {
            let prepare = |server: usize| {
                peer.scheme.prepare_init(&VERIFY_KEY, CONTEXT, server, &(), &nonce(report), public, &inputs[server])
            };
            peer.messages.push(peer.scheme.prepare_shares_to_prepare_message(
                CONTEXT,
                &(),
                [prepare(0)?.1, prepare(1)?.1],
            )?);
        }
        let total = peer.scheme.unshard(&(), [peer.aggregate(0)?, peer.aggregate(1)?], count)?;
        check("Prio3Sum", total, (0..count).map(measurement).sum()).map(|()| peer)
    }

    /// A client's work on every report.
    pub(super) fn shard(&self) -> Outcome<Vec<Shards>> {
        (0..self.count).map(|report| Ok(self.scheme.shard(CONTEXT, &measurement(report), &nonce(report))?)).collect()
    }

    /// One server's work on every report.
    pub(super) fn aggregate(&self, server: usize) -> Outcome<<Prio3Sum as Vdaf>::AggregateShare> {
        let mut total = self.scheme.aggregate_init(&());
        for (report, ((public, inputs), message)) in self.shards.iter().zip(&self.messages).enumerate() {
            let (state, _) =
                self.scheme.prepare_init(&VERIFY_KEY, CONTEXT, server, &(), &nonce(report), public, &inputs[server])?;
            let PrepareTransition::Finish(output) = self.scheme.prepare_next(CONTEXT, state, message.clone())? else {
                return Err("Prio3 took a second round".into());
            };
            total.accumulate(&output)?;
        }
        Ok(total)
    }

    /// The bytes of one report's shares, before they are encrypted to the servers.
    pub(super) fn bytes(&self) -> Outcome<usize> {
        let (public, inputs) = &self.shards[0];
        Ok(public.get_encoded()?.len() + inputs[0].get_encoded()?.len() + inputs[1].get_encoded()?.len())
    }
}

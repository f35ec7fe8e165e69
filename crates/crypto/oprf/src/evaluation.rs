//! One server's evaluation of a batch, as steps.
//!
//! A message is all uniform or smudged, so anyone may carry it. But one that was changed would inject a fault into
//! AES, which gives away the key, so each has a tag that only the quorum can make.

use std::ops::Range;

use rand_core::TryCryptoRng;
use subtle::ConstantTimeEq;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::message;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::taint::{mark_public, public};

use crate::{Error, Material, Protocol, Quorum, ServerKey, fresh_seed, lwe, tables};

const TAG_BYTES: usize = 16;

/// What all servers of a quorum must start an evaluation with alike.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// The preprocessing batch's items that it uses, one for each block. **They must never have been used before.**
    pub items: Range<u32>,
    /// Anything else that it is bound to, such as the client.
    pub context: &'a [u8],
}

impl<'a> Batch<'a> {
    /// A batch that spends `items` and is bound to `context`.
    pub fn new(items: Range<u32>, context: &'a [u8]) -> Batch<'a> {
        Batch { items, context }
    }

    fn link(&self, material: &Material) -> SymmetricKey {
        let [start, end] = [self.items.start, self.items.end].map(u32::to_le_bytes);
        prf(&material.link, "veilsum/v1/oprf/batch", &[&start, &end, self.context])
    }

    /// Whether `message` shows that `server` has begun this very batch.
    pub fn is_begun_by(&self, material: &Material, server: u8, message: &[u8]) -> bool {
        unseal(&self.link(material), server, 0, message).is_ok()
    }
}

/// What a step gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Step {
    /// The evaluation, unless it is over.
    pub next: Option<Evaluation>,
    /// A message for every other server of the quorum. At the end it is a share of the outputs, for the client alone.
    pub bytes: Vec<u8>,
}

enum Backend {
    Lwe(Box<lwe::Evaluator>),
    Tables(tables::Evaluator),
}

/// A server between two rounds. It can be neither copied nor rewound.
pub struct Evaluation {
    rounds: usize,
    backend: Backend,
    quorum: Quorum,
    server: u8,
    link: SymmetricKey,
    round: usize,
    /// What it has sent in this round.
    own: Vec<u8>,
}

veilsum_core::opaque_debug!(Evaluation);

impl Evaluation {
    /// Begins with this server's part of what [`split`](crate::split) gave the client.
    pub fn begin<R: TryCryptoRng + ?Sized>(
        key: &ServerKey,
        protocol: &Protocol,
        material: Material,
        batch: &Batch<'_>,
        blocks: &[u8],
        rng: &mut R,
    ) -> Result<Step, Error> {
        let (preprocessing, items, server) = (material.preprocessing, batch.items.clone(), key.number());
        let len = protocol.preamble_bytes() + preprocessing.count as usize * protocol.item_bytes();
        if preprocessing.protocol != protocol.id() || material.is_holder() && material.bulk().len() != len {
            return Err(Error::new("the material is for another circuit or back end", "deal material for this one"));
        }
        if protocol.count_blocks(blocks)? != items.len() || items.end > preprocessing.count {
            return Err(Error::new("the material does not have an item for each block", "give fewer blocks"));
        }
        let link = batch.link(&material);
        let backend = match &protocol.plan {
            Some(plan) => {
                let secret = key.shares.share(preprocessing.quorum, server);
                Backend::Lwe(Box::new(lwe::Evaluator::new(plan, secret, material, items, blocks, &fresh_seed(rng)?)))
            }
            None => Backend::Tables(tables::Evaluator::new(material, items, blocks)),
        };
        let evaluation = Evaluation {
            rounds: protocol.rounds(),
            backend,
            quorum: preprocessing.quorum,
            server,
            link,
            round: 0,
            own: vec![],
        };
        Ok(evaluation.open())
    }

    /// Takes the other servers' messages for this round, in the order of their numbers.
    pub fn step(mut self, messages: &[&[u8]]) -> Result<Step, Error> {
        let others: Vec<u8> = self.quorum.members().filter(|&member| member != self.server).collect();
        let payloads =
            others.iter().zip(messages).map(|(&sender, message)| unseal(&self.link, sender, self.round, message));
        let payloads: Vec<&[u8]> = payloads.chain([Ok(&self.own[..])]).collect::<Result<_, _>>()?;
        if messages.len() != others.len() || payloads.iter().any(|payload| payload.len() != self.own.len()) {
            return Err(Error::new(
                "a round needs one message from each other server",
                "start again with fresh material",
            ));
        }
        match &mut self.backend {
            Backend::Lwe(evaluator) => evaluator.look_up(self.round, &payloads),
            Backend::Tables(evaluator) => evaluator.look_up(self.round, &payloads),
        }
        self.round += 1;
        Ok(self.open())
    }

    fn open(mut self) -> Step {
        self.own = match &mut self.backend {
            Backend::Lwe(evaluator) => evaluator.open(self.round),
            Backend::Tables(evaluator) => evaluator.open(self.round),
        };
        if self.round == self.rounds {
            return Step { next: None, bytes: self.own };
        }
        mark_public(&mut self.own[..]);
        let bytes = PeerMessage(&self.own, tag(&self.link, self.server, self.round, &self.own)).encode();
        Step { next: Some(self), bytes }
    }
}

fn tag(link: &SymmetricKey, sender: u8, round: usize, payload: &[u8]) -> [u8; TAG_BYTES] {
    let tag = prf(link, "veilsum/v1/oprf/message", &[&[sender], &(round as u64).to_le_bytes(), payload]);
    std::array::from_fn(|byte| tag.expose()[byte])
}

fn unseal<'a>(link: &SymmetricKey, sender: u8, round: usize, message: &'a [u8]) -> Result<&'a [u8], Error> {
    let PeerMessage(payload, shown) = PeerMessage::decode(message)?;
    if public(bool::from(shown.ct_eq(&tag(link, sender, round, payload)))) {
        return Ok(payload);
    }
    let cause = format!("the message of server {sender} was changed, or is of another batch or round");
    Err(Error::new(cause, "start again with fresh material"))
}

struct PeerMessage<'a>(&'a [u8], [u8; TAG_BYTES]);

message!(PeerMessage<'a> = OprfPeerMessage { 0, 1 });

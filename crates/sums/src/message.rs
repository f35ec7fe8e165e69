//! What a party and the aggregator say to each other.

use std::fmt;

use veilsum_core::codec::{Decode, DecodeError, Encode, Field, Reader, Writer};
use veilsum_core::formatted;
use veilsum_core::message;
use veilsum_core::variants;
use veilsum_psa::beacon::Signature;

/// What the aggregator can be waiting for. The first four set up an epoch, and the rest make a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// A party's public keys.
    Offer,
    /// A party's signature on the roster.
    Endorse,
    /// The beacon's pulse, and its ML-KEM ciphertexts.
    Greet,
    /// Word that it has its keys; under the lattice scheme, its own key, masked.
    Link,
    /// A party's masked vector.
    Send,
    /// A party's answer to a roll call.
    Answer,
    /// A party's shares of the survivors' self-masks.
    Release,
}

variants!(Step, "step" { 0 => Offer, 1 => Endorse, 2 => Greet, 3 => Link, 4 => Send, 5 => Answer, 6 => Release });

impl Step {
    /// Every step, in order.
    pub const ALL: &[Step] =
        &[Step::Offer, Step::Endorse, Step::Greet, Step::Link, Step::Send, Step::Answer, Step::Release];

    pub(crate) fn is_of_a_round(self) -> bool {
        matches!(self, Step::Send | Step::Answer | Step::Release)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["offer", "endorse", "greet", "link", "send", "answer", "release"][*self as usize])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ask {
    /// The party asks for an [`Instruction`].
    Poll,
    Roster,
    Endorsements,
    /// The party lacks this epoch's keys, or has had them too long.
    Renew,
    Take(Step),
}

/// A party signs it whole.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request<'a> {
    pub(crate) ask: Ask,
    /// In a poll, the one that the party has keys for, or 0.
    pub(crate) epoch: u64,
    /// Empty from a party that only wants its keys.
    pub(crate) label: &'a str,
    pub(crate) pulse: Option<Signature>,
    pub(crate) payload: &'a [u8],
}

const PLAIN_ASKS: [Ask; 4] = [Ask::Poll, Ask::Roster, Ask::Endorsements, Ask::Renew];

impl<'a> Request<'a> {
    pub(crate) fn new(ask: Ask, epoch: u64, label: &'a str) -> Request<'a> {
        Request { ask, epoch, label, pulse: None, payload: &[] }
    }

    fn asks() -> impl Iterator<Item = Ask> {
        PLAIN_ASKS.into_iter().chain(Step::ALL.iter().copied().map(Ask::Take))
    }
}

formatted!(Request<'a> = PartyRequest);

impl Encode for Request<'_> {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&(Request::asks().take_while(|&ask| ask != self.ask).count() as u8));
        writer.put(&(self.epoch, self.label));
        writer.put(&(self.pulse, self.payload));
    }
}

impl<'a> Decode<'a> for Request<'a> {
    fn read_fields(reader: &mut Reader<'a>, _: u8) -> Result<Self, DecodeError> {
        let ask = Request::asks().nth(reader.get::<u8>()?.into()).ok_or(DecodeError::Invalid("request"))?;
        Ok(Request { ask, epoch: reader.get()?, label: reader.get()?, pulse: reader.get()?, payload: reader.get()? })
    }
}

/// Inside an event, a request keeps its kind and version.
impl<'a> Field<'a> for Request<'a> {
    fn write(&self, writer: &mut Writer) {
        writer.nested(self);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Request::decode(reader.bytes()?)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Directive {
    /// The aggregator waits for others to take this step.
    Wait(Step),
    /// The keys are set up. Only a party with no label is told this.
    Ready,
    /// With the roster's digest for an endorsement or greetings, that and the party's greetings for a link, the absent
    /// for an answer, or the mail for a release.
    Take(Step, Vec<u8>),
    /// The round has closed, with this encoded outcome, less its totals.
    Closed(Vec<u8>),
    /// The others have not come to the party's label, whose round has not opened.
    PassedOver,
}

variants!(Directive, "instruction" { 0 => Wait(step), 1 => Ready, 2 => Take(step, payload), 3 => Closed(outcome), 4 => PassedOver });

#[derive(Debug)]
pub(crate) struct Instruction {
    pub(crate) epoch: u64,
    pub(crate) order: Directive,
}

message!(Instruction = Instruction { epoch, order });

/// Encoded endorsements or outcomes.
pub(crate) struct List(pub(crate) Vec<Vec<u8>>);

message!(List = SumList { 0 });

//! Paying for differentially private answers.

use sha2::{Digest as _, Sha256};
use veilsum_common::Digest;
use veilsum_common::time::Instant;
use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer, require};
use veilsum_core::{fields, formatted, message};
use veilsum_party::PublicKey;
use veilsum_sfss::RoundSet;
use veilsum_task::{Cost, Period};

use crate::Price;

/// The payment for an answer. In the log, it also fixes each server's noise in that answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    /// The [`Plan::digest`](crate::Plan::digest) of the plan that is answered.
    pub plan: Digest,
    /// What the plan costs.
    pub price: Price,
    /// The digest of the log's head at the question's record, which identifies the data that is summed.
    pub data: Digest,
    /// When that was. Version 1 did not say.
    pub answered: Option<Answered>,
}

/// The occasion of an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answered {
    /// The position of the question's record in the log.
    pub position: u64,
    /// The question's value of `now()`.
    pub time: Instant,
    /// The question's key for the reply, by which a request that is sent twice is told from a new one.
    pub reply_key: PublicKey,
}

fields!(Answered { position, time, reply_key });

formatted!(Charge = Charge.versions(1..=2));

impl Encode for Charge {
    fn version(&self) -> u8 {
        1 + u8::from(self.answered.is_some())
    }

    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.plan);
        writer.put(&self.price);
        writer.put(&self.data);
        writer.put_all(self.answered.as_slice());
    }
}

impl Decode<'_> for Charge {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<Charge, DecodeError> {
        let (plan, price, data) = (reader.get()?, reader.get()?, reader.get()?);
        Ok(Charge { plan, price, data, answered: (version > 1).then(|| reader.get()).transpose()? })
    }
}

impl Charge {
    /// The same for two charges exactly if they pay the same for the same question.
    pub fn question(&self) -> Digest {
        Sha256::digest(Charge { data: Digest::default(), answered: None, ..self.clone() }.encode()).into()
    }
}

/// An answer that was paid for, and that a repeated question gets again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EarlierAnswer {
    /// When it was given, unless that was under version 1.
    pub time: Option<Instant>,
    /// Whether readings in its window have changed since.
    pub is_outdated: bool,
}

fields!(EarlierAnswer { time, is_outdated });

/// Leader to helper: whether it can give its share of an earlier answer again. The reply is one byte, 1 if it can.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EarlierAnswerRequest {
    /// The [`Charge::question`].
    pub question: Digest,
    /// The [`Charge::data`].
    pub data: Digest,
    /// The question's rounds.
    pub window: RoundSet,
}

message!(EarlierAnswerRequest = EarlierAnswerRequest { question, data, window });

/// How a query stands with the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetStatus {
    /// The number of periods that it touches.
    pub periods: u64,
    /// The least that any of them has left.
    pub left: Cost,
    /// What it would take from each: nothing, if it has been paid for.
    pub due: Cost,
}

fields!(BudgetStatus { periods, left, due });

/// Leader to analyst: each period that has been charged, in order, and what it has spent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spending(pub Vec<(Period, Cost)>);

message!(Spending = Spending { 0 } if |Spending(periods)| require(periods.is_sorted_by(|one, next| one.0 < next.0), "order of periods"));

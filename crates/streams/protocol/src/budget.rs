//! Paying for differentially private answers.

use sha2::{Digest as _, Sha256};
use veilsum_common::Digest;
use veilsum_common::time::Instant;
use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer, require};
use veilsum_core::{fields, formatted, message};
use veilsum_party::PublicKey;
use veilsum_sfss::RoundSet;
use veilsum_task::{Accounting, Cost, Period};

use crate::Price;

/// The payment for an answer. In the log, it also fixes each server's noise in that answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    /// The [`Plan::digest`](crate::Plan::digest) of the plan that is answered.
    pub plan: Digest,
    /// What the plan costs.
    pub price: Price,
    /// What it loses of one stream over all those periods. Version 1 did not say.
    pub lifetime: Option<Cost>,
    /// The digest of the log's head at the question's record, which identifies the data that is summed.
    pub data: Digest,
    /// When that was. Version 1 did not say.
    pub answered: Option<Answered>,
}

/// The occasion of an answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answered {
    /// The position of the question's record in the log.
    pub position: u64,
    /// The question's value of `now()`.
    pub time: Instant,
    /// The question's key for the reply, by which a request that is sent twice is told from a new one.
    pub reply_key: PublicKey,
    /// Who asked.
    pub analyst: PublicKey,
    /// The start of the question's SQL.
    pub sql: String,
}

fields!(Answered { position, time, reply_key, analyst, sql });

impl Answered {
    /// The characters of SQL that are kept.
    pub const SQL_CHARACTERS: usize = 500;
}

formatted!(Charge = Charge.versions(1..=2));

impl Encode for Charge {
    fn version(&self) -> u8 {
        1 + u8::from(self.answered.is_some() || self.lifetime.is_some())
    }

    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.plan);
        writer.put(&self.price);
        writer.put(&self.data);
        if self.version() > 1 {
            writer.put(&self.lifetime);
            writer.put(&self.answered);
        }
    }
}

impl Decode<'_> for Charge {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<Charge, DecodeError> {
        let (plan, price, data) = (reader.get()?, reader.get()?, reader.get()?);
        let (lifetime, answered) = if version > 1 { (reader.get()?, reader.get()?) } else { (None, None) };
        let charge = Charge { plan, price, lifetime, data, answered };
        require(charge.version() == version, "version of a charge").map(|()| charge)
    }
}

impl Charge {
    /// The same for two charges exactly if they pay the same for the same question.
    pub fn question(&self) -> Digest {
        let (plan, price) = (self.plan, self.price.clone());
        Sha256::digest(Charge { plan, price, lifetime: None, data: Digest::default(), answered: None }.encode()).into()
    }

    /// What it takes from the lifetime. Where it does not say, that is the most that its price allows.
    pub fn lifetime_cost(&self, accounting: &Accounting) -> Cost {
        self.lifetime.unwrap_or_else(|| accounting.at_worst(self.price.cost, self.price.periods.count()))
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
    /// What a stream has lost so far, over all periods.
    pub lost: Cost,
    /// What the query would add to that.
    pub lifetime_due: Cost,
    /// The most that it may reach, by the task's latest version.
    pub cap: Option<Cost>,
}

fields!(BudgetStatus { periods, left, due, lost, lifetime_due, cap });

impl BudgetStatus {
    /// Whether the lifetime has room for the query.
    pub fn is_within_cap(&self) -> bool {
        self.cap.is_none_or(|cap| self.lifetime_due <= cap.saturating_sub(self.lost))
    }
}

/// Leader to analyst: what has been spent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spending {
    /// Each period that has been charged, in order, and what it has spent.
    pub periods: Vec<(Period, Cost)>,
    /// What a stream has lost over all of them.
    pub lifetime: Cost,
    /// The latest [`Spending::MAX_PURCHASES`] answers that were paid for, oldest first.
    pub purchases: Vec<Purchase>,
    /// How many came before those.
    pub unlisted: u64,
}

message!(Spending = Spending.versions(2..=2) { periods, lifetime, purchases, unlisted } if |own| {
    require(own.periods.is_sorted_by(|one, next| one.0 < next.0), "order of periods")
});

impl Spending {
    /// The most answers that are listed.
    pub const MAX_PURCHASES: usize = 10_000;
}

/// One answer that was paid for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Purchase {
    /// What it took from each of its periods.
    pub price: Price,
    /// What it took from the lifetime.
    pub lifetime: Cost,
    /// When it was asked, unless release 0.1.0 answered it.
    pub time: Option<Instant>,
    /// The name on its analyst's card, if that is known.
    pub analyst: String,
    /// The start of its SQL, if that is known.
    pub sql: String,
}

fields!(Purchase { price, lifetime, time, analyst, sql });

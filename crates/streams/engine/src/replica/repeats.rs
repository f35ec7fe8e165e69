//! dp mode: giving a repeated question its earlier answer.
//!
//! The same noise on other data would show the difference exactly. So each server stores its noisy totals before they
//! leave, and works them out again only while no reading in the window has changed. Failing both, the question pays again.

use veilsum_common::{Digest, Error, Reason, Transport};
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::{Secret, message};
use veilsum_party::PublicKey;
use veilsum_protocol::{Charge, EarlierAnswer, EarlierAnswerRequest, Inquiry, routes};
use veilsum_sfss::RoundSet;
use veilsum_store::{ALL, Change, Durability};
use veilsum_task::Round;

use super::{Helper, Leader, State, tables};

/// This server's part of the last answer to a question.
pub(super) struct StoredAnswer {
    pub(super) question: Digest,
    /// The [`Charge::data`] that paid for it.
    pub(super) data: Digest,
    /// Once this round is purged, the question cannot be asked again.
    pub(super) first_round: Round,
    /// The encoded coverage that it was planned on.
    pub(super) coverage: Vec<u8>,
    /// The shares of its totals, with this server's noise and no blinding.
    pub(super) words: Secret<Vec<u64>>,
}

message!(StoredAnswer = StoredAnswer.secret() { question, data, first_round, coverage, words });

/// Two questions with one key would only push each other out.
fn key(question: &Digest) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|byte| question[byte])) % ALL.end
}

/// An earlier answer that this server can give its share of.
pub(super) struct Repeatable {
    pub(super) data: Digest,
    /// That of the question which paid for it.
    pub(super) position: u64,
    pub(super) earlier: EarlierAnswer,
    /// Without this, the totals are worked out again.
    pub(super) stored: Option<StoredAnswer>,
}

impl State {
    /// The last paid answer to `question`, if this server can give it again.
    pub(super) fn repeatable(&self, question: &Digest, window: &RoundSet) -> Result<Option<Repeatable>, Error> {
        let Some(payment) = self.ledger.accounts.payment(question) else { return Ok(None) };
        let stored = self.journal.store.load::<StoredAnswer>(tables::ANSWERS, key(question))?;
        let stored = stored.filter(|stored| (stored.question, stored.data) == (*question, payment.data));
        // Under version 1 a sealed round never changed, so any change at all came later.
        let position = payment.answered.as_ref().map_or(0, |answered| answered.position);
        let is_outdated = self.ledger.has_changed(window, position);
        let earlier = EarlierAnswer { time: payment.answered.as_ref().map(|answered| answered.time), is_outdated };
        Ok((stored.is_some() || !is_outdated).then_some(Repeatable { data: payment.data, position, earlier, stored }))
    }

    /// [`State::repeatable`], unless the analyst wants a fresh answer. A request that is sent twice has one `reply_key`, and
    /// pays once even so.
    pub(super) fn to_repeat(
        &self,
        charge: &Charge,
        (inquiry, reply_key): (&Inquiry, Option<PublicKey>),
        window: &RoundSet,
    ) -> Result<Option<Repeatable>, Error> {
        let question = charge.question();
        let payer = self.ledger.accounts.payment(&question).and_then(|payment| payment.answered.as_ref());
        if inquiry.is_fresh && payer.is_none_or(|payer| Some(payer.reply_key) != reply_key) {
            return Ok(None);
        }
        self.repeatable(&question, window)
    }

    pub(super) fn store_answer(&mut self, answer: &StoredAnswer) -> Result<(), Error> {
        self.journal.write(&[Change::put(tables::ANSWERS, key(&answer.question), answer)], Durability::Now)
    }

    /// Removes the answers whose windows have been purged.
    pub(super) fn purge_answers(&mut self) -> Result<(), Error> {
        let mut removals = Vec::new();
        for stored in self.journal.store.scan(tables::ANSWERS, ALL) {
            let (key, stored) = stored?;
            if veilsum_store::decode::<StoredAnswer>(&stored)?.first_round < self.ledger.summary.first_kept {
                removals.push(Change::remove(tables::ANSWERS, key));
            }
        }
        if removals.is_empty() { Ok(()) } else { self.journal.write(&removals, Durability::Later) }
    }
}

impl Leader {
    /// The earlier answer that a question is to get, if both servers can give it.
    pub(super) fn agree_on_repeat(
        &self,
        charge: Option<&Charge>,
        asker: (&Inquiry, Option<PublicKey>),
        window: &RoundSet,
        helper: &dyn Transport,
    ) -> Result<Option<Repeatable>, Error> {
        let Some(charge) = charge else { return Ok(None) };
        let own = self.replica.state()?.to_repeat(charge, asker, window)?;
        let Some(own) = own else { return Ok(None) };
        if own.earlier.is_outdated {
            let request = EarlierAnswerRequest { question: charge.question(), data: own.data, window: window.clone() };
            if helper.call(routes::PEER_ANSWERS, &request.encode())? != [1] {
                return Ok(None);
            }
        }
        Ok(Some(own))
    }
}

impl Helper {
    /// Serves [`routes::PEER_ANSWERS`].
    pub fn has_answer(&self, request: &[u8]) -> Result<Vec<u8>, Error> {
        let EarlierAnswerRequest { question, data, window } = Decode::decode(request)?;
        let own = self.replica.state()?.repeatable(&question, &window)?;
        Ok(vec![own.is_some_and(|own| own.data == data).into()])
    }
}

pub(super) fn gone() -> Error {
    Error::refused(Reason::TryAgain, "the data changed while an earlier answer was being worked out again")
}

//! The leader's round trips to the helper, which extend, compare and repair the log.

use std::sync::Arc;

use veilsum_common::{Error, Reason, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_protocol::{Append, Batch, Entry, Head, Outcome, Proposal, Reply, SignedAmendment, Tag, routes};
use veilsum_store::Durability;

use super::inbox::{Front, Parcel};
use super::ledger::Action;
use super::{Leader, State, diverged, lock, verification};

/// How the leader stands with the helper.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    /// The logs have yet to be compared, or one is being repaired.
    Comparing,
    /// The logs were level at the last exchange.
    Level,
    /// The last exchange failed.
    Down(Error),
}

/// What one exchange leaves for the next. It is locked throughout each.
#[derive(Default)]
pub(super) struct ExchangeState {
    /// The helper's head, while that is behind.
    behind: Option<Head>,
    /// The MAC on the last question or charge sent, by which a lost reply is told from a lost record.
    question: Option<Tag>,
}

/// The outcomes of the entries that were sent, and the length of the log with them.
type Judged = (Vec<Outcome>, u64);

impl Leader {
    /// Makes one round trip to the helper: to pass on what waits, to repair either log, or only to
    /// compare them. Returns whether there is more to do.
    pub fn exchange(&self, helper: &dyn Transport) -> Result<bool, Error> {
        self.round_trip(helper, &mut *lock(&self.turn)?, None)?;
        lock(&self.desk).map(|desk| desk.link != Link::Level || !desk.inbox.parcels.is_empty())
    }

    pub(super) fn level(&self, helper: &dyn Transport) -> Result<(), Error> {
        while self.link()?.0 != Link::Level {
            self.exchange(helper)?;
        }
        Ok(())
    }

    /// Logs a question, a charge, an approval or a recovery after all that has been received, and returns the length of the
    /// log with it.
    ///
    /// It never waits in the inbox: after a refusal, it would seal its window or take its price
    /// whenever the helper came back.
    pub(super) fn log_now(&self, question: &Entry, helper: &dyn Transport) -> Result<u64, Error> {
        let (received, turn) = (lock(&self.desk).map(|desk| desk.inbox.parcels.end)?, &mut *lock(&self.turn)?);
        loop {
            let is_due =
                lock(&self.desk).map(|desk| desk.link == Link::Level && desk.inbox.parcels.start >= received)?;
            if is_due {
                // Nor may the helper log what the leader has no room to record.
                self.replica.state()?.journal.probe()?;
            }
            if let Some((outcomes, position)) = self.round_trip(helper, turn, is_due.then_some(question))?
                && is_due
            {
                return if let [Outcome::Refused(reason)] = outcomes[..] { Err(reason.into()) } else { Ok(position) };
            }
        }
    }

    fn round_trip(
        &self,
        helper: &dyn Transport,
        turn: &mut ExchangeState,
        question: Option<&Entry>,
    ) -> Result<Option<Judged>, Error> {
        let result = self.next_proposal(turn.behind.take(), question).and_then(|(proposal, parcels)| {
            let (request, append) = (proposal.encode(), proposal.record);
            turn.question = question.map(|_| append.mac).or(turn.question);
            match helper.call(routes::PEER_LOG, &request) {
                // A proxy may take less than the helper would.
                Err(refusal)
                    if refusal.reason() == Reason::TooLarge
                        && !parcels.is_empty()
                        && Batch::claimed_entries(&append.batch) > 1 =>
                {
                    lock(&self.desk)?.inbox.halve(request.len());
                    Ok((Link::Level, None))
                }
                reply => self.take_reply(turn, append, &parcels, Reply::decode(&reply?)?),
            }
        });
        let mut desk = lock(&self.desk)?;
        desk.link = result.as_ref().map_or_else(|refusal| Link::Down(refusal.clone()), |(link, _)| link.clone());
        desk.has_been_level |= desk.link == Link::Level;
        result.map(|(_, judged)| judged).inspect_err(|_| desk.inbox.give_up())
    }

    fn next_proposal(&self, behind: Option<Head>, question: Option<&Entry>) -> Result<(Proposal, Vec<Parcel>), Error> {
        let state = self.replica.state()?;
        let desk = lock(&self.desk)?;
        if let Some(head) = behind {
            let record = state.journal.record_after(head.position)?.filter(|record| record.after == head);
            let lacking =
                || diverged(format_args!("the leader's log does not go on from the helper's record {}", head.position));
            return Ok((Proposal { record: record.ok_or_else(lacking)?, checks: Vec::new() }, Vec::new()));
        }
        // A restored inbox may hold readings that a lost amendment had shut out, and that would now shut out the amendment.
        let is_next = |signed: &&SignedAmendment| state.ledger.amended(&signed.amendment).is_ok();
        let Front { mut entries, due, parcels } = match question {
            None if desk.link == Link::Level => match state.high_water.lost().amendments.iter().find(is_next) {
                Some(signed) => Front { entries: vec![Entry::new(signed.encode())], ..Front::default() },
                None => desk.inbox.front(&state)?,
            },
            _ => Front { entries: question.into_iter().cloned().collect(), ..Front::default() },
        };
        let (after, task) = (state.journal.head, Arc::clone(&state.ledger.task));
        drop((desk, state));
        let checks = verification::leaders_checks(&task, &mut entries, due);
        let batch = self.batch(entries).encode();
        let record = Append { after, mac: self.replica.mac(&after.with_batch(&batch)), batch, verdicts: None };
        Ok((Proposal { record, checks }, parcels))
    }

    fn take_reply(
        &self,
        turn: &mut ExchangeState,
        sent: Append,
        parcels: &[Parcel],
        reply: Reply,
    ) -> Result<(Link, Option<Judged>), Error> {
        let state = &mut *self.replica.state()?;
        let own = state.journal.head;
        match reply {
            Reply::Judged(verdicts) => {
                let outcomes = self.adopt(state, &Append { verdicts: Some(verdicts), ..sent }, parcels)?;
                state.journal.confirmed = state.journal.head.position;
                Ok((Link::Level, Some((outcomes, state.journal.head.position))))
            }
            // Only an empty batch makes the helper compare the log with its high-water mark.
            Reply::At(head) if head == own && sent.verdicts.is_some() => Ok((Link::Comparing, None)),
            Reply::At(head) if head == own => {
                state.journal.confirmed = own.position;
                state.high_water.level_at(own, &mut state.ledger)?;
                Ok((Link::Level, None))
            }
            Reply::Short(loss, mut lost) if sent.after == own => {
                // The helper's word alone amends nothing.
                let (key, task) = (self.replica.identity.keys.signing_key(), self.replica.task());
                lost.amendments.retain(|signed| signed.is_signed_by(Role::Leader, &key, task));
                state.high_water.level_at(own, &mut state.ledger)?;
                state.high_water.add_helpers(loss, lost, own, &state.ledger);
                Ok((Link::Level, None))
            }
            Reply::Short(..) => Ok((Link::Comparing, None)),
            Reply::At(head) if head.position < own.position => {
                (state.journal.confirmed, turn.behind) = (head.position, Some(head));
                Ok((Link::Comparing, None))
            }
            Reply::At(_) => Err(diverged(format_args!("they disagree on record {}", own.position))),
            // A late copy of a record for repair came first, so the helper is further on than it said.
            Reply::Ahead(_) if sent.after != own => Ok((Link::Comparing, None)),
            Reply::Ahead(record) => {
                let parcels =
                    lock(&self.desk)?.inbox.matching(&state.journal, &Batch::decode(&record.batch)?.entries)?;
                self.adopt(state, &record, &parcels)?;
                state.ledger.holdings.unpin(state.journal.head.position);
                state.repaired += u64::from(parcels.is_empty() && turn.question != Some(record.mac));
                Ok((Link::Comparing, None))
            }
        }
    }

    fn adopt(&self, state: &mut State, record: &Append, parcels: &[Parcel]) -> Result<Vec<Outcome>, Error> {
        let (own, desk) = (state.journal.head, &mut *lock(&self.desk)?);
        let digest = own.with_batch(&record.batch);
        let verdicts =
            record.verdicts.as_ref().filter(|_| record.after == own && record.mac == self.replica.mac(&digest));
        let verdicts = verdicts.ok_or_else(|| diverged("the helper's next record is not one that the leader sent"))?;
        let (head, actions) = (own.next(&digest, &verdicts.outcomes), state.admission.reopen(record, &state.ledger)?);
        // A record of parcels need not be durable yet, as the inbox has its entries until it is.
        // After an erasure the helper drops the records before it, and could not give them back.
        let has_erasure = actions.iter().flatten().any(|action| matches!(action, Action::Erase(_)));
        let durability = if parcels.is_empty() || has_erasure { Durability::Now } else { Durability::Later };
        let outcomes = state.commit(record, head, actions, Some(desk.inbox.removal(parcels)), durability)?;
        desk.inbox.settle(parcels, &outcomes, &state.ledger, head);
        state.admission.forget(desk.inbox.parcels.start);
        Ok(outcomes)
    }
}

//! From a question to two shares in the analyst's hands.
//!
//! The question's record fixes the data: each server keeps its engine as it was there, while uploads go on.
//! Both servers work out their totals first, and hold them. In exact mode they then take turns to
//! hide the small ones. In dp mode they log the charge, which each makes durable before its share
//! leaves; so a query that fails any earlier costs nothing.
//!
//! Where a query visits wide lanes, the servers first compare what they have found there. The leader logs the streams that have
//! failed, and asks the question again at a later place in the log. So the data that is summed is always that of one record.
//!
//! A cancellation stops the work, and the requests to the helper that are the query's own. It never breaks off
//! an exchange of the log, which uploads share: it is looked at just before the seal, and just before the charge.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::time::Duration;

use rand_core::TryCryptoRng;
use veilsum_common::time::Instant;
use veilsum_common::{Cancellation, Digest, Error, Reason, Transport, random_key};
use veilsum_core::codec::{Decode, Encode};
use veilsum_protocol::{
    Answer, Answered, AuditDigests, Charge, EnrolmentId, Entry, Outcome, Plan, Purpose, Question, ShareOrder,
    Statement, TwoPartyMessage, routes, seal,
};
use veilsum_task::{Round, Version};

use super::holdings::Slot;
use super::inquiry::Planned;
use super::repeats::{self, Repeatable, StoredAnswer};
use super::{Asked, Helper, Leader, Replica, lock};
use crate::audit::Findings;
use crate::release::{broken_off, internal};
use crate::{AwaitingCharge, Blinding, Draft, Paid, Pending};

/// The most streams that one record expels.
const MAX_FAILURES: usize = 100_000;

/// A query may expel this many streams, however few it checks.
const FEW_FAILURES: usize = 3;

/// A gateway that keeps adding invalid streams can make one query start this often, and other queries then get their turn.
const MAX_TRIES: usize = 4;

/// Above what a leader works on at once. Only answers that it has given up are pushed out.
const MAX_HELD: usize = 16;

/// How often a question looks whether its copy has been answered.
const COPY_PAUSE: Duration = Duration::from_millis(2);

/// An answer that the helper is working on.
pub(super) struct Held {
    session: [u8; 32],
    asked: Asked,
    logged: Logged,
    pending: Pending,
    cancellation: Cancellation,
}

/// A question that is in this server's log.
struct Logged {
    question: Question,
    /// The encoded coverage that its answer is planned on.
    coverage: Vec<u8>,
    /// What this server has found in the wide lanes. An earlier answer was checked when it was first given.
    findings: Findings,
}

/// A question's place among those that the leader is answering.
struct Answering<'a>(&'a Mutex<HashMap<Digest, bool>>, Digest);

impl Drop for Answering<'_> {
    fn drop(&mut self) {
        drop(lock(self.0).map(|mut all| all.remove(&self.1)));
    }
}

impl Replica {
    /// The digest of the head at the question that is this server's own record at `position`.
    fn head_at(&self, position: u64, request: &[u8]) -> Result<Digest, Error> {
        let mut state = self.state()?;
        state.save_high_water()?;
        let record = state.journal.record_after(position.wrapping_sub(1))?;
        let head = record.filter(|record| record.batch == request).and_then(|record| {
            let outcomes = record.verdicts.filter(|verdicts| verdicts.outcomes == [Outcome::Accepted])?.outcomes;
            Some(record.after.next(&record.after.with_batch(request), &outcomes))
        });
        Ok(head.ok_or_else(|| Error::refused(Reason::TryAgain, "the question is not in the log yet"))?.digest)
    }

    /// This server's totals on the data at the question's record, or those of the earlier answer that the order names.
    fn draft(&self, order: &ShareOrder, now: Instant, cancellation: &Cancellation) -> Result<(Logged, Draft), Error> {
        let mut blinding = Blinding::new(&self.common_key, &self.head_at(order.position, &order.request)?);
        let pinned = self.pinned(order.position)?;
        let engine = if order.is_long { pinned.whole(cancellation)? } else { pinned.data()? };
        drop(pinned);
        let (entry, question, planned) = self.examine(&order.request, engine, now, cancellation)?;
        let (position, time, reply_key) = (order.position, question.setting.now, question.reply_key);
        let analyst = entry.signature.ok_or(Reason::Credential)?.signer;
        let sql = question.inquiry.sql.chars().take(Answered::SQL_CHARACTERS).collect();
        blinding.answered = Some(Answered { position, time, reply_key, analyst, sql });
        let mut logged = Logged { question, coverage: planned.coverage.clone(), findings: Findings::default() };
        let Some((charge, data)) = planned.charge.clone().zip(order.repeats) else {
            self.check_budget(planned.charge.as_ref(), false)?;
            let (draft, findings) = planned.audited_draft(&blinding, cancellation)?;
            return Ok((Logged { findings, ..logged }, draft));
        };
        // The ledger is no older than the engine, so a window that it finds unchanged is so there too.
        let earlier = self.state()?.repeatable(&charge.question(), &logged.question.window)?;
        // A question from before the payment may have other data, which that noise must not serve.
        let fits = |own: &Repeatable| own.data == data && own.position <= order.position;
        let Repeatable { stored, .. } = earlier.filter(fits).ok_or_else(repeats::gone)?;
        blinding.repeat(&data);
        let share = match stored {
            Some(stored) => {
                logged.coverage = stored.coverage;
                blinding.pad(self.identity.role, Plan::digest(&planned.plan)).share(stored.words)
            }
            None => match planned.draft(&blinding, cancellation)? {
                Draft::AwaitingCharge(awaiting) => self.release(*awaiting, data, &logged)?,
                other => other.ready()?,
            },
        };
        Ok((logged, Draft::Ready(share)))
    }

    /// The noisy share, if this server's own log has the charge that this server worked out.
    fn release_new(&self, awaiting: AwaitingCharge, logged: &Logged) -> Result<Vec<u8>, Error> {
        // A restore must not be able to refund it.
        self.state()?.save_high_water()?;
        let (question, data) = (awaiting.charge().question(), awaiting.charge().data);
        if self.state()?.ledger.accounts.payment(&question).is_none_or(|payment| payment.data != data) {
            return Err(Error::refused(Reason::TryAgain, "the answer is not paid for yet"));
        }
        self.release(awaiting, data, logged)
    }

    /// Adds the noise of the payment for `data`, which the totals must be of, and stores the result before it leaves.
    fn release(&self, awaiting: AwaitingCharge, data: Digest, logged: &Logged) -> Result<Vec<u8>, Error> {
        let (question, noise_key) = (awaiting.charge().question(), self.identity.keys.private_key("noise"));
        let (pad, words) = awaiting.add_noise(Paid { question, data }, &noise_key).map_err(internal)?;
        let first_round = logged.question.window.hull().map_or(Round::MIN, |rounds| rounds.start);
        let stored = StoredAnswer { question, data, first_round, coverage: logged.coverage.clone(), words };
        self.state()?.store_answer(&stored)?;
        Ok(pad.share(stored.words))
    }

    fn envelope<R: TryCryptoRng + ?Sized>(
        &self,
        question: &Question,
        share: &[u8],
        rng: &mut R,
    ) -> Result<Vec<u8>, Error> {
        let purpose = Purpose::Share(self.identity.role);
        Ok(seal(&question.reply_key, &self.task().deployment(), purpose, &question.encode(), share, rng)?)
    }
}

impl Leader {
    /// Serves [`routes::QUERIES`]. The window is sealed only once both servers have agreed to answer. Once `cancellation`
    /// is cancelled, nothing more is sealed or charged.
    pub fn answer<R: TryCryptoRng + ?Sized>(
        &self,
        request: &[u8],
        now: Instant,
        helper: &(dyn Transport + Sync),
        rng: &mut R,
        cancellation: &Cancellation,
    ) -> Result<Vec<u8>, Error> {
        self.answer_if(&|| true, request, now, helper, rng, cancellation)?.ok_or_else(|| Reason::Internal.into())
    }

    /// Like [`Leader::answer`], beside other queries. One that is not quick on both servers goes on only if it `may_be_long`,
    /// and otherwise gives nothing and has had no effect. A long query waits until those that came before it are done.
    pub fn answer_if<R: TryCryptoRng + ?Sized>(
        &self,
        may_be_long: &dyn Fn() -> bool,
        request: &[u8],
        now: Instant,
        helper: &(dyn Transport + Sync),
        rng: &mut R,
        cancellation: &Cancellation,
    ) -> Result<Option<Vec<u8>>, Error> {
        self.replica.authorise(request)?;
        self.catch_up_with(helper)?;
        // The plan goes at once, as it holds the engine.
        let examined = self.examine_now(request, now, cancellation);
        let (entry, question, charge, is_quick) =
            examined.map(|(entry, question, planned)| (entry, question, planned.charge, planned.is_quick))?;
        if !is_quick && !may_be_long() {
            return Ok(None);
        }
        let identity = charge.as_ref().map_or_else(|| blake3::hash(request).into(), Charge::question);
        let Some(_answering) = self.begin_answering(identity, may_be_long, cancellation)? else { return Ok(None) };
        let mut repeats = self.check_price(&question, charge.as_ref(), helper)?;
        let is_long = helper.call_until(routes::PEER_CHECKS, request, cancellation)? != [1] || !is_quick;
        if is_long && !may_be_long() {
            return Ok(None);
        }
        lock(&self.answering)?.insert(identity, is_long);
        // A device that was revoked a moment ago must go before its rounds are sealed.
        self.order(None, now)?;
        let (mut tries, mut expelled) = (0..MAX_TRIES, HashSet::new());
        let (logged, draft, session) = loop {
            let still_failing = || Error::refused(Reason::TryAgain, "further streams keep failing the query's checks");
            tries.next().ok_or_else(still_failing)?;
            let position = self.log_unless_cancelled(&entry, helper, cancellation)?;
            let order = ShareOrder { position, request: request.to_vec(), repeats, is_long };
            let (logged, draft, helpers) = self.draft_on_both(&order, now, helper, cancellation)?;
            let failures = logged.findings.failures(&AuditDigests::decode(&helpers.step)?)?;
            if failures.is_empty() {
                break (logged, draft, helpers.session);
            }
            self.expel(&failures, &logged.findings, &mut expelled, helper)?;
            let charge = self.examine_now(request, now, cancellation)?.2.charge;
            repeats = self.check_price(&question, charge.as_ref(), helper)?;
        };
        let mut helpers = None;
        let take_turn = |step: Vec<u8>| {
            let turn = TwoPartyMessage { session, step, envelope: None }.encode();
            let reply = TwoPartyMessage::decode(&helper.call_until(routes::PEER_TURNS, &turn, cancellation)?)?;
            helpers = reply.envelope;
            Ok(reply.step)
        };
        let pay = |awaiting: AwaitingCharge| {
            self.pay(awaiting.charge(), helper, cancellation)?;
            self.replica.release_new(awaiting, &logged)
        };
        let share = Pending::new(draft, rng)?.lead(pay, take_turn)?;
        let helpers = helpers.ok_or_else(|| broken_off(veilsum_twoparty::Error::Mismatch))?;
        let envelopes = [self.replica.envelope(&logged.question, &share, rng)?, helpers];
        Ok(Some(Answer { coverage: logged.coverage, envelopes }.encode()))
    }

    /// Waits until no copy of the question is being answered. It gives nothing if that copy is long and this one may not be.
    fn begin_answering(
        &self,
        identity: Digest,
        may_be_long: &dyn Fn() -> bool,
        cancellation: &Cancellation,
    ) -> Result<Option<Answering<'_>>, Error> {
        loop {
            cancellation.check()?;
            let mut all = lock(&self.answering)?;
            let Some(&is_long) = all.get(&identity) else {
                all.insert(identity, false);
                return Ok(Some(Answering(&self.answering, identity)));
            };
            drop(all);
            if is_long && !may_be_long() {
                return Ok(None);
            }
            cancellation.sleep(COPY_PAUSE);
        }
    }

    fn examine_now(
        &self,
        request: &[u8],
        now: Instant,
        cancellation: &Cancellation,
    ) -> Result<(Entry, Question, Planned), Error> {
        self.replica.examine(request, self.replica.newest_data()?, now, cancellation)
    }

    /// Checks that a question can be paid for. Returns the data of any earlier answer that it is to get instead.
    fn check_price(
        &self,
        question: &Question,
        charge: Option<&Charge>,
        helper: &dyn Transport,
    ) -> Result<Option<Digest>, Error> {
        let asker = (&question.inquiry, Some(question.reply_key));
        let repeats = self.agree_on_repeat(charge, asker, &question.window, helper)?.map(|own| own.data);
        self.replica.check_budget(charge, repeats.is_some()).map(|()| repeats)
    }

    /// Logs the failures, unless they are too many with the streams that the query has `expelled` before. A faulty server or
    /// executor looks just like many invalid streams, and an expulsion is final.
    fn expel(
        &self,
        failures: &[(Version, usize)],
        findings: &Findings,
        expelled: &mut HashSet<u32>,
        helper: &dyn Transport,
    ) -> Result<(), Error> {
        let mut state = self.replica.state()?;
        let member = |(version, stream): (Version, usize)| {
            &state.ledger.members()[state.ledger.number_at(Slot { version, stream })]
        };
        let failures = failures.iter().map(|&slot| member(slot));
        let ids: Vec<EnrolmentId> =
            (failures.filter(|member| expelled.insert(member.device))).map(|member| member.id).collect();
        let checked: HashSet<u32> =
            findings.checked().map(|slot| member(slot).device).chain(expelled.clone()).collect();
        if expelled.len() > FEW_FAILURES.max(checked.len() * usize::from(state.admission.policy.expel_percent) / 100) {
            ids.into_iter().for_each(|id| state.note_suspect(id));
            let cause = "so many streams fail the query's check of wide lanes that a server may be faulty";
            let fix = "have the operators look at their servers and executors; if the streams are at fault, the leader's \
                       can raise `limits.expel_percent` in settings.toml";
            return Err(Error::refused(Reason::Internal, cause).with_fix(fix));
        }
        drop(state);
        (ids.chunks(MAX_FAILURES)).try_for_each(|ids| {
            self.log_now(&Entry::new(Statement::AuditFailures(ids.to_vec()).encode()), helper).map(drop)
        })
    }

    fn pay(&self, charge: &Charge, helper: &dyn Transport, cancellation: &Cancellation) -> Result<(), Error> {
        match self.log_unless_cancelled(&Entry::new(charge.encode()), helper, cancellation) {
            // A copy of the same request may have come first.
            Err(refusal) if refusal.reason() != Reason::Replay => Err(refusal),
            _ => Ok(()),
        }
    }

    /// A long backlog of uploads may have to go first, and a cancellation meanwhile still counts.
    fn log_unless_cancelled(
        &self,
        entry: &Entry,
        helper: &dyn Transport,
        cancellation: &Cancellation,
    ) -> Result<u64, Error> {
        let received = lock(&self.desk)?.inbox.parcels.end;
        loop {
            cancellation.check()?;
            if lock(&self.desk)?.inbox.parcels.start >= received {
                return self.log_now(entry, helper);
            }
            self.exchange(helper)?;
        }
    }

    /// The leader's totals, and the first turn of the helper, which holds its own. When either server fails, the other stops.
    fn draft_on_both(
        &self,
        order: &ShareOrder,
        now: Instant,
        helper: &(dyn Transport + Sync),
        cancellation: &Cancellation,
    ) -> Result<(Logged, Draft, TwoPartyMessage), Error> {
        let both = Cancellation::default();
        let (_hook, stop_both) = (cancellation.forward_to(&both), |refusal: &Error| both.cancel(refusal.clone()));
        let (own, helpers) = std::thread::scope(|scope| {
            let helpers =
                scope.spawn(|| helper.call_until(routes::PEER_SHARES, &order.encode(), &both).inspect_err(stop_both));
            (self.replica.draft(order, now, &both).inspect_err(stop_both), helpers.join())
        });
        let (logged, draft) = own?;
        Ok((logged, draft, TwoPartyMessage::decode(&helpers.map_err(|_| Reason::Internal)??)?))
    }
}

impl Helper {
    /// Serves [`routes::PEER_SHARES`]: works out its totals, and holds them in place of any others for that question.
    /// `cancellation` also holds for the turns that follow.
    pub fn share<R: TryCryptoRng + ?Sized>(
        &self,
        order: &ShareOrder,
        now: Instant,
        rng: &mut R,
        cancellation: &Cancellation,
    ) -> Result<TwoPartyMessage, Error> {
        let (asked, (logged, draft)) =
            (self.replica.asked(&order.request)?, self.replica.draft(order, now, cancellation)?);
        let (pending, step) = (Pending::new(draft, rng)?, logged.findings.digests.encode());
        let session = *random_key(rng)?.expose();
        self.hold(Some(Held { session, asked, logged, pending, cancellation: cancellation.clone() }))?;
        cancellation.check().map(|()| TwoPartyMessage { session, step, envelope: None })
    }

    /// Drops the totals whose queries have been cancelled, and from then on refuses their charges.
    pub fn drop_cancelled(&self) -> Result<(), Error> {
        self.hold(None)
    }

    fn hold(&self, new: Option<Held>) -> Result<(), Error> {
        let mut all = lock(&self.held)?;
        if let Some(new) = new {
            all.retain(|held| held.logged.question != new.logged.question);
            all.truncate(MAX_HELD - 1);
            all.insert(0, new);
        }
        all.retain(|held| !held.cancellation.is_cancelled());
        self.replica.state()?.admission.awaited_charges =
            all.iter().filter_map(|held| held.pending.charge().cloned()).collect();
        Ok(())
    }

    /// Serves [`routes::PEER_TURNS`]. With the reply that holds its share comes what that answers.
    pub fn turn<R: TryCryptoRng + ?Sized>(
        &self,
        TwoPartyMessage { session, step, .. }: TwoPartyMessage,
        rng: &mut R,
    ) -> Result<(Vec<u8>, Option<Asked>), Error> {
        let gone = || Error::refused(Reason::TryAgain, "the helper no longer has the query, as after a restart");
        let held = lock(&self.held)?.extract_if(.., |held| held.session == session).next().ok_or_else(gone)?;
        held.cancellation.check()?;
        match held.pending.follow(&step, |awaiting| self.replica.release_new(awaiting, &held.logged))? {
            (step, ControlFlow::Continue(pending)) => {
                self.hold(Some(Held { pending, ..held }))?;
                Ok((TwoPartyMessage { session, step, envelope: None }.encode(), None))
            }
            (step, ControlFlow::Break(share)) => {
                let envelope = Some(self.replica.envelope(&held.logged.question, &share, rng)?);
                Ok((TwoPartyMessage { session, step, envelope }.encode(), Some(held.asked)))
            }
        }
    }
}

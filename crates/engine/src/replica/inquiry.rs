//! Answering an analyst. Each server checks the credential, the window and the limits, and plans
//! the SQL, by itself.
//!
//! These calls compute for as long as the query takes, and hold no lock meanwhile. Make one at a
//! time on a server: a second is refused as busy if entries have come in since the first began.

use std::sync::Arc;
use std::time::Duration;

use rand_core::TryCryptoRng;
use veilsum_core::Role;
use veilsum_protocol::{
    Answer, Batch, Coverage, Entry, Head, Outlook, Purpose, Question, Reason, Refusal, Route, Setting, ShareOrder,
    Statement, Transport, Work, seal,
};
use veilsum_query::{NoWindow, Query};
use veilsum_sfss::RoundSet;
use veilsum_task::time::Instant;
use veilsum_task::{Problem, Round};

use super::{Credential, Helper, Leader, Replica, storage};
use crate::{Blinding, Engine, Error};

/// Who asked what, for the audit log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Asked {
    /// The name of the analyst's credential.
    pub analyst: String,
    /// Whether that is revoked, so that the request will be refused.
    pub is_revoked: bool,
    /// The query.
    pub sql: String,
    /// The rounds that it asks to seal; none for a preview.
    pub window: RoundSet,
}

/// A query as one server has planned it.
struct Planned {
    engine: Arc<Engine>,
    coverage: Vec<u8>,
    plan: Vec<u8>,
}

impl Replica {
    /// What an analyst's request says, if a known analyst signed it, revoked or not.
    pub fn asked(&self, request: &[u8]) -> Result<Asked, Refusal> {
        let (_, statement, Credential { name: analyst, is_revoked, .. }) = self.read_signed(request)?;
        match statement {
            Statement::Preview(sql) => Ok(Asked { analyst, is_revoked, sql, window: RoundSet::default() }),
            Statement::Question(Question { sql, window, .. }) => Ok(Asked { analyst, is_revoked, sql, window }),
            _ => Err(Reason::Malformed.into()),
        }
    }

    fn read_signed(&self, request: &[u8]) -> Result<(Entry, Statement, Credential), Refusal> {
        let not_one = || Refusal::new(Reason::Malformed, "an analyst's request holds one entry");
        if Batch::claimed_entries(request) > 1 {
            return Err(not_one());
        }
        let entry = self.decode_batch(request)?.entries.pop().ok_or_else(not_one)?;
        let gate = &self.state()?.gate;
        let analyst = gate.signer(&entry, &gate.policy.analysts).ok_or_else(|| self.distrust("does not know"))?;
        let statement = Statement::decode(&entry.statement)?;
        Ok((entry, statement, analyst.clone()))
    }

    fn authorise(&self, request: &[u8]) -> Result<(Entry, Statement), Refusal> {
        let (entry, statement, analyst) = self.read_signed(request)?;
        if analyst.is_revoked {
            Err(self
                .distrust("has revoked")
                .with_fix("ask its operator why; a new credential comes from `veilsum setup`"))
        } else {
            Ok((entry, statement))
        }
    }

    fn distrust(&self, how: &str) -> Refusal {
        Refusal::new(Reason::Credential, format_args!("the {} {how} this analyst's credential", self.founding.role))
    }

    /// Checks everything about a question but that its window is sealed.
    fn examine(&self, request: &[u8], now: Instant) -> Result<(Entry, Question, Planned), Refusal> {
        let (entry, Statement::Question(question)) = self.authorise(request)? else {
            return Err(Reason::Malformed.into());
        };
        let query = Query::parse(self.task(), &question.sql, question.setting.now).map_err(invalid)?;
        if query.is_explain() || self.window(&query, &question.setting)? != question.window {
            return Err(Refusal::new(Reason::Malformed, "the question's window is not that of its SQL"));
        }
        let planned = self.plan(&query, &question.window, now)?;
        planned.engine.check(&planned.plan).map_err(too_costly)?;
        Ok((entry, question, planned))
    }

    fn window(&self, query: &Query<'_>, setting: &Setting) -> Result<RoundSet, Refusal> {
        query.window(&setting.available).map(|window| window.rounds).map_err(|side| match side {
            NoWindow::Before => self.purged(setting.available.start),
            NoWindow::After => self.within_grace(setting.available.end),
            NoWindow::TooIntricate(problem) => invalid(problem),
        })
    }

    fn purged(&self, first_kept: Round) -> Refusal {
        let first = self.task().calendar().format(first_kept);
        Refusal::new(Reason::Purged, format_args!("the query names a round before {first}, which is past retention"))
            .with_fix(format!("start its window with time >= '{first}', or leave the start open"))
    }

    fn within_grace(&self, first_in_grace: Round) -> Refusal {
        let (role, first) = (self.founding.role, self.task().calendar().format(first_in_grace));
        Refusal::new(
            Reason::WithinGrace,
            format_args!("the query names a round from {first} on, which the {role} keeps open for readings"),
        )
        .with_fix(match role {
            Role::Leader => format!("end its window with time < '{first}', or leave the end open"),
            Role::Helper => format!("end its window with time < '{first}'; the servers' `grace` or clocks differ"),
        })
    }

    fn plan(&self, query: &Query<'_>, window: &RoundSet, now: Instant) -> Result<Planned, Refusal> {
        let mut state = self.state()?;
        let (first_kept, first_in_grace) = (state.ledger.first_kept, state.gate.clock(now).first_in_grace);
        match window.hull() {
            Some(rounds) if rounds.start < first_kept => return Err(self.purged(first_kept)),
            Some(rounds) if rounds.end > first_in_grace => return Err(self.within_grace(first_in_grace)),
            _ => {}
        }
        let engine =
            state.ledger.holdings.snapshot().ok_or_else(|| Refusal::new(Reason::Busy, "another query is running"))?;
        drop(state);
        let exact = engine.store.coverage(window);
        let coverage =
            Coverage { streams: roughly(exact.streams), readings: roughly(exact.readings), ..exact }.encode();
        let plan = query.plan(&coverage).map_err(invalid)?.message().to_vec();
        Ok(Planned { engine, coverage, plan })
    }

    /// Returns the coverage, and this server's share sealed to the analyst.
    fn share<R: TryCryptoRng + ?Sized>(
        &self,
        order: &ShareOrder,
        now: Instant,
        rng: &mut R,
    ) -> Result<(Vec<u8>, Vec<u8>), Refusal> {
        // Read first, so that the data planned on is no older.
        let (head, sealed) = self.sealed_at(order.position)?;
        let (_, question, planned) = self.examine(&order.request, now)?;
        if question.window.without(&sealed).count() > 0 {
            return Err(Refusal::new(Reason::TryAgain, "the question's window is not sealed yet"));
        }
        let blinding = Blinding::new(&self.common_key, &head.digest);
        let share = planned.engine.share(&planned.plan, &blinding, &|_| {}).map_err(too_costly)?;
        let purpose = Purpose::Share(self.founding.role);
        Ok((
            planned.coverage,
            seal(&question.reply_key, &self.task().digest(), purpose, &question.encode(), &share, rng)?,
        ))
    }

    /// This server's own head at `position`, and what it has sealed by now.
    fn sealed_at(&self, position: u64) -> Result<(Head, RoundSet), Refusal> {
        let state = self.state()?;
        let head = match state.journal.head {
            head if head.position == position => Some(head),
            _ => state.journal.record_after(position).map_err(storage)?.map(|record| record.after),
        };
        let head = head.ok_or_else(|| Refusal::new(Reason::TryAgain, "the servers' logs are not level yet"))?;
        Ok((head, state.ledger.sealed.clone()))
    }
}

impl Leader {
    /// Serves [`Route::Previews`], and seals nothing. `time_for` estimates, for `EXPLAIN`, how long
    /// a number of operations takes on a number of streams.
    pub fn preview(
        &self,
        request: &[u8],
        now: Instant,
        helper: &dyn Transport,
        time_for: &dyn Fn(u64, u64) -> Duration,
    ) -> Result<Vec<u8>, Refusal> {
        let replica = &self.replica;
        let (_, Statement::Preview(sql)) = replica.authorise(request)? else { return Err(Reason::Malformed.into()) };
        let query = Query::parse(replica.task(), &sql, now).map_err(invalid)?;
        self.level(helper)?;
        let (available, sealed) = replica.state().map(|state| {
            (state.ledger.first_kept..state.gate.clock(now).first_in_grace, state.ledger.sealed.clone())
        })?;
        let setting = Setting { now, available };
        let window = replica.window(&query, &setting)?;
        let Planned { engine, coverage, plan } = replica.plan(&query, &window, now)?;
        let mut outlook = Outlook {
            setting,
            unsealed: window.without(&sealed),
            coverage: Vec::new(),
            work: Vec::new(),
            microseconds: 0,
        };
        if query.is_explain() {
            let work = rough_work(Work::decode(&engine.work(&plan).map_err(too_costly)?)?);
            outlook.microseconds = time_for(work.operations(), engine.store.keys().streams() as u64).as_micros() as u64;
            (outlook.coverage, outlook.work) = (coverage, work.encode());
        } else {
            engine.check(&plan).map_err(too_costly)?;
        }
        Ok(outlook.encode())
    }

    /// Serves [`Route::Queries`]. The window is sealed only once both servers have agreed to answer.
    pub fn answer<R: TryCryptoRng + ?Sized>(
        &self,
        request: &[u8],
        now: Instant,
        helper: &(dyn Transport + Sync),
        rng: &mut R,
    ) -> Result<Vec<u8>, Refusal> {
        let (entry, ..) = self.replica.examine(request, now)?;
        helper.call(Route::PeerChecks, request)?;
        // A device that was expelled a moment ago must go before its rounds are sealed.
        self.level(helper)?;
        self.order(None, now)?;
        let order = ShareOrder { position: self.seal(&entry, helper)?, request: request.to_vec() };
        let (own, helpers) = std::thread::scope(|scope| {
            let helpers = scope.spawn(|| helper.call(Route::PeerShares, &order.encode()));
            (self.replica.share(&order, now, rng), helpers.join())
        });
        let (coverage, envelope) = own?;
        Ok(Answer { coverage, envelopes: [envelope, helpers.map_err(|_| Reason::Internal)??] }.encode())
    }
}

impl Helper {
    /// Serves [`Route::PeerChecks`].
    pub fn check(&self, request: &[u8], now: Instant) -> Result<(), Refusal> {
        self.replica.examine(request, now).map(drop)
    }

    /// Serves [`Route::PeerShares`].
    pub fn share<R: TryCryptoRng + ?Sized>(
        &self,
        order: &ShareOrder,
        now: Instant,
        rng: &mut R,
    ) -> Result<Vec<u8>, Refusal> {
        self.replica.share(order, now, rng).map(|(_, envelope)| envelope)
    }
}

/// Counts of who reported are for operators, so an analyst gets their order of size.
fn roughly(count: u64) -> u64 {
    if count == 0 { 0 } else { count.checked_next_power_of_two().unwrap_or(u64::MAX) }
}

/// Rounds without crossing the limit, so that `EXPLAIN` tells rightly whether a query is within it.
fn rough_work(exact: Work) -> Work {
    let operations = roughly(exact.operations());
    let aes_blocks = if exact.operations() <= Work::LIMIT { operations.min(Work::LIMIT) } else { operations };
    Work { nodes: exact.nodes, boundaries: roughly(exact.boundaries), aes_blocks, additions: 0 }
}

fn invalid(problem: Problem) -> Refusal {
    Refusal::new(Reason::Invalid, problem.cause()).with_fix(problem.fix())
}

fn too_costly(error: Error) -> Refusal {
    let text =
        if let Error::TooMuchWork(work) = error { Error::TooMuchWork(rough_work(work)) } else { error }.to_string();
    let (cause, fix) = text.split_once("\n  fix: ").unwrap_or((&text, Reason::Invalid.fix()));
    Refusal::new(Reason::Invalid, cause).with_fix(fix)
}

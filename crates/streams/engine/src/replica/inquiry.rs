//! Taking an analyst's request. Each server checks the credential, the window, the limits and the
//! budget, and plans the SQL, by itself.
//!
//! These calls compute for as long as the query takes, and hold no lock meanwhile, so several can run at once.
//! Each looks at its [`Cancellation`] between its stages.

use std::ops::Range;
use std::sync::Arc;

use veilsum_common::text::{quote, quote_list};
use veilsum_common::time::Instant;
use veilsum_common::{Cancellation, Error, Reason, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_party::PublicKey;
use veilsum_protocol::{
    Batch, Charge, Coverage, Entry, Inquiry, QueryPreview, Question, Setting, Statement, Work, ZoneRules, roughly,
};
use veilsum_sfss::RoundSet;
use veilsum_sql::{NoWindow, Query};
use veilsum_task::{Round, Task};

use super::{Credential, Helper, Leader, Replica};
use crate::audit::Findings;
use crate::{Blinding, Draft, Engine, outline};

/// Who asked what, for the audit log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Asked {
    /// The name of the analyst's credential.
    pub analyst: String,
    /// Whether that is revoked, so that the request will be refused.
    pub is_revoked: bool,
    /// The query.
    pub inquiry: Inquiry,
    /// The rounds that it covers; none for a preview.
    pub window: RoundSet,
}

/// A query as one server has planned it.
pub(super) struct Planned {
    engine: Arc<Engine>,
    /// Whether this server can answer it beside other queries. That is not known of a preview.
    pub(super) is_quick: bool,
    pub(super) coverage: Vec<u8>,
    pub(super) plan: Vec<u8>,
    pub(super) charge: Option<Charge>,
}

impl Planned {
    pub(super) fn draft(self, blinding: &Blinding, cancellation: &Cancellation) -> Result<Draft, Error> {
        self.in_its_pool(|| self.engine.share_until(&self.plan, blinding, &|_| {}, cancellation))
    }

    pub(super) fn audited_draft(
        self,
        blinding: &Blinding,
        cancellation: &Cancellation,
    ) -> Result<(Draft, Findings), Error> {
        self.in_its_pool(|| self.engine.audited_share(&self.plan, blinding, cancellation))
    }

    /// A long query gets threads of its own, as it would keep every shared one until it is done.
    fn in_its_pool<T: Send>(&self, work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
        if self.is_quick {
            return work();
        }
        let pool = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build();
        pool.map_err(|_| Error::refused(Reason::TryAgain, "a server cannot start a thread"))?.install(work)
    }
}

impl Replica {
    /// What an analyst's request says, if a known analyst signed it, revoked or not.
    pub fn asked(&self, request: &[u8]) -> Result<Asked, Error> {
        let (_, statement, Credential { name: analyst, is_revoked, .. }) = self.read_signed(request)?;
        match statement {
            Statement::Preview(inquiry) => Ok(Asked { analyst, is_revoked, inquiry, window: RoundSet::default() }),
            Statement::Question(Question { inquiry, window, .. }) => Ok(Asked { analyst, is_revoked, inquiry, window }),
            _ => Err(Reason::Malformed.into()),
        }
    }

    fn read_signed(&self, request: &[u8]) -> Result<(Entry, Statement, Credential), Error> {
        let not_one = || Error::refused(Reason::Malformed, "an analyst's request holds one entry");
        if Batch::claimed_entries(request) > 1 {
            return Err(not_one());
        }
        let entry = self.decode_batch(request)?.entries.pop().ok_or_else(not_one)?;
        let admission = &self.state()?.admission;
        let analyst =
            admission.signer(&entry, &admission.policy.analysts).ok_or_else(|| self.distrust("does not know"))?;
        let statement = Statement::decode(&entry.statement)?;
        if entry.evidence.is_some() {
            return Err(Reason::Malformed.into());
        }
        Ok((entry, statement, analyst.clone()))
    }

    pub(super) fn authorise(&self, request: &[u8]) -> Result<(Entry, Statement), Error> {
        let (entry, statement, analyst) = self.read_signed(request)?;
        if analyst.is_revoked {
            Err(self
                .distrust("has revoked")
                .with_fix("ask its operator why; a new credential comes from `veilsum setup`"))
        } else if let Statement::Preview(inquiry) | Statement::Question(Question { inquiry, .. }) = &statement
            && !analyst.may_ask(self.task(), inquiry)
        {
            let (role, request) = (self.identity.role, quote(inquiry.request.as_deref().unwrap_or_default()));
            let listed = if analyst.requests.is_empty() { "none".into() } else { quote_list(&analyst.requests) };
            Err(Error::refused(
                Reason::Unlisted,
                format_args!("the {role} does not let this analyst request {request}; its card lists {listed}"),
            ))
        } else {
            Ok((entry, statement))
        }
    }

    fn distrust(&self, how: &str) -> Error {
        Error::refused(Reason::Credential, format_args!("the {} {how} this analyst's credential", self.identity.role))
    }

    /// Checks everything about a question but its place in the log and its price, and plans it on `engine`.
    pub(super) fn examine(
        &self,
        request: &[u8],
        engine: Arc<Engine>,
        now: Instant,
        cancellation: &Cancellation,
    ) -> Result<(Entry, Question, Planned), Error> {
        cancellation.check()?;
        let (entry, Statement::Question(question)) = self.authorise(request)? else {
            return Err(Reason::Malformed.into());
        };
        question.zone.as_ref().ok_or(Reason::Malformed)?.check(self.task(), self.identity.role)?;
        if question.version != engine.task().version() {
            return Err(Reason::Amended.into());
        }
        let mut query = Query::parse_joint(engine.task(), question.inquiry.clone(), question.setting.now)?;
        let window = self.window(&query, &question.setting)?;
        if query.is_explain() || window != question.window {
            return Err(Error::refused(Reason::Malformed, "the question's window is not that of its SQL"));
        }
        query.end_before(question.setting.available.end);
        let planned = self.plan(&query, &engine, &window, now, cancellation)?;
        let is_quick = engine.are_quick(&engine.check(&planned.plan, cancellation)?);
        Ok((entry, question, Planned { is_quick, ..planned }))
    }

    /// Checks that a question can be paid for, unless it `is_repeat`.
    pub(super) fn check_budget(&self, charge: Option<&Charge>, is_repeat: bool) -> Result<(), Error> {
        let due = charge.filter(|_| !is_repeat);
        due.map_or(Ok(()), |charge| self.state()?.ledger.accounts.check_affordable(charge))
    }

    fn window(&self, query: &Query<'_>, setting: &Setting) -> Result<RoundSet, Error> {
        query.window(&setting.available).map(|window| window.rounds).map_err(|side| match side {
            NoWindow::Before => self.purged(setting.available.start),
            NoWindow::After => self.within_grace(setting.available.end),
            NoWindow::TooIntricate(problem) => problem,
        })
    }

    fn purged(&self, first_kept: Round) -> Error {
        let first = self.task().calendar().format(first_kept);
        Error::refused(Reason::Purged, format_args!("the query names a round before {first}, which is past retention"))
            .with_fix(format!("start its window with time >= '{first}'"))
    }

    fn within_grace(&self, first_in_grace: Round) -> Error {
        let (role, first) = (self.identity.role, self.task().calendar().format(first_in_grace));
        let (cause, fix) = match role {
            Role::Leader => ("only rounds", "start its window earlier, or wait until `grace` has passed".into()),
            Role::Helper => {
                ("a round", format!("end its window with time < '{first}'; the servers' `grace` or clocks differ"))
            }
        };
        let cause = format!("the query names {cause} from {first} on, which the {role} keeps open for readings");
        Error::refused(Reason::WithinGrace, cause).with_fix(fix)
    }

    fn plan(
        &self,
        query: &Query<'_>,
        engine: &Arc<Engine>,
        window: &RoundSet,
        now: Instant,
        cancellation: &Cancellation,
    ) -> Result<Planned, Error> {
        cancellation.check()?;
        let (first_kept, first_in_grace) =
            self.state().map(|state| (state.ledger.summary.first_kept, state.admission.clock(now).first_in_grace))?;
        match window.hull() {
            Some(rounds) if rounds.start < first_kept => return Err(self.purged(first_kept)),
            Some(rounds) if rounds.end > first_in_grace => return Err(self.within_grace(first_in_grace)),
            _ => {}
        }
        let coverage = engine.coverage(window);
        cancellation.check()?;
        let prepared = query.plan(&coverage)?;
        cancellation.check()?;
        Ok(Planned {
            engine: Arc::clone(engine),
            is_quick: false,
            coverage,
            plan: prepared.message().to_vec(),
            charge: prepared.charge(),
        })
    }
}

impl Leader {
    /// Serves [`PREVIEWS`](veilsum_protocol::routes::PREVIEWS), and seals nothing. It stops once `cancellation` is cancelled.
    pub fn preview(
        &self,
        request: &[u8],
        now: Instant,
        helper: &dyn Transport,
        cancellation: &Cancellation,
    ) -> Result<Vec<u8>, Error> {
        let replica = &self.replica;
        let (_, Statement::Preview(inquiry)) = replica.authorise(request)? else {
            return Err(Reason::Malformed.into());
        };
        self.catch_up_with(helper)?;
        let engine = replica.newest_data()?;
        let (task, mut query) = (engine.task(), Query::parse_joint(engine.task(), inquiry.clone(), now)?);
        let available =
            replica.state().map(|state| state.first_kept(now)..state.admission.clock(now).first_in_grace)?;
        // An open end does not follow a clock that may have jumped, as the rounds in between would be sealed too early.
        let believed = available.start..available.end.min(replica.state()?.believed_end(now));
        let fits = query.window(&believed).is_ok_and(|window| window.is_open_at_end && window.rounds.count() > 0);
        let setting = Setting { now, available: if fits { believed } else { available } };
        let window = replica.window(&query, &setting)?;
        query.end_before(setting.available.end);
        let plan = |query: &Query<'_>| -> Result<_, Error> {
            let planned = replica.plan(query, &engine, &window, now, cancellation)?;
            let repeat = self.agree_on_repeat(planned.charge.as_ref(), (&inquiry, None), &window, helper)?;
            Ok((planned, repeat.map(|own| own.earlier)))
        };
        let ((mut planned, mut earlier), mut is_first_release) = (plan(&query)?, inquiry.is_first_release);
        // An answer of release 0.1.0 is known by that release's plan.
        let has_first_release = replica.state()?.ledger.accounts.has_first_release();
        if earlier.is_none()
            && has_first_release
            && query.plan_as_first_release()
            && let Ok(repeat @ (_, Some(_))) = plan(&query)
        {
            ((planned, earlier), is_first_release) = (repeat, true);
        }

        let state = replica.state()?;
        let budget_status =
            planned.charge.as_ref().map(|charge| state.ledger.accounts.status_if(charge, earlier.is_some()));
        let (unsealed, held) =
            (window.without(&state.ledger.sealed()), roughly(state.ledger.held_in(&window).readings));
        drop(state);
        let unsealed = match task.holds_changes() {
            true => outline::well_attended(&engine.stores, &unsealed, task.min_streams().unwrap_or(1)),
            false => RoundSet::default(),
        };
        let mut preview = QueryPreview {
            setting,
            zone: ZoneRules::over(
                replica.task(),
                &concerned(replica.task(), &window, &Coverage::decode(&planned.coverage)?),
            ),
            version: task.version(),
            unsealed,
            held,
            coverage: Vec::new(),
            work: Vec::new(),
            microseconds: 0,
            budget_status,
            earlier,
            is_first_release,
        };
        if query.is_explain() {
            let Planned { engine, coverage, plan, .. } = planned;
            let work = Work::decode(&engine.work(&plan)?)?.rounded();
            preview.microseconds = engine.time_for(work.operations())?.as_micros() as u64;
            (preview.coverage, preview.work) = (coverage, work.encode());
        } else {
            engine.check(&planned.plan, cancellation)?;
            replica.check_budget(planned.charge.as_ref(), earlier.is_some())?;
        }
        Ok(preview.encode())
    }

    /// Brings the log to where a query may be asked: level, with all that the operators have approved, and recovered.
    pub(super) fn catch_up_with(&self, helper: &dyn Transport) -> Result<(), Error> {
        self.level(helper)?;
        self.apply_approvals(helper)?;
        self.recover(helper)?;
        self.replica.state()?.high_water.check_admitted().map_err(Error::from)
    }

    /// Serves [`BUDGET`](veilsum_protocol::routes::BUDGET).
    pub fn budget(&self, request: &[u8], helper: &dyn Transport) -> Result<Vec<u8>, Error> {
        let (_, Statement::Balance) = self.replica.authorise(request)? else { return Err(Reason::Malformed.into()) };
        self.level(helper)?;
        let state = self.replica.state()?;
        // Charges that were lost with both logs count even before the recovery has put them back.
        let mut accounts = state.ledger.accounts.clone();
        for charge in state.ledger.lacking(state.high_water.lost()).charges {
            accounts.forfeit(&charge);
        }
        let name_of = |key: &PublicKey| state.admission.policy.analysts.iter().find(|own| own.key == *key);
        Ok(accounts.spending(|key| name_of(key).map(|own| own.name.clone())).encode())
    }
}

impl Helper {
    /// Serves [`PEER_CHECKS`](veilsum_protocol::routes::PEER_CHECKS).
    pub fn check(&self, request: &[u8], now: Instant, cancellation: &Cancellation) -> Result<Vec<u8>, Error> {
        let engine = self.replica.newest_data()?;
        let (_, question, planned) = self.replica.examine(request, engine, now, cancellation)?;
        if let Some(charge) = &planned.charge {
            let asker = (&question.inquiry, Some(question.reply_key));
            let is_repeat = self.replica.state()?.to_repeat(charge, asker, &question.window)?.is_some();
            self.replica.check_budget(Some(charge), is_repeat)?;
        }
        Ok(vec![planned.is_quick.into()])
    }
}

/// The rounds whose times an answer depends on. Zone databases often correct old rules, so a window that reaches back
/// for ever counts only from its data on. In dp mode every round of the window gets its rows.
fn concerned(task: &Task, window: &RoundSet, coverage: &Coverage) -> Range<Round> {
    let window = window.hull().unwrap_or(0..0);
    let with_data = coverage.rounds.hull().map_or(window.end, |rounds| rounds.start);
    if task.budget().is_some() { window } else { with_data.max(window.start)..window.end }
}

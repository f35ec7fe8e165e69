//! Asking a deployment, in two steps: what the query would do, and then the answer.

use std::sync::OnceLock;
use std::time::Duration;

use rand_core::TryCryptoRng;
use veilsum_common::text::counted;
use veilsum_common::time::{Instant, SECOND};
use veilsum_common::{Error, Reason, Transport, random_key};
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::{Role, Secret};
use veilsum_folder::{Folder, Party};
use veilsum_party::{Identity, PublicKey};
use veilsum_protocol::{
    Answer, Batch, Charge, Coverage, Entry, Opener, Purpose, QueryPreview, Question, Spending, Statement, routes,
};
use veilsum_sfss::RoundSet;
use veilsum_sql::{Inquiry, Query, Table, Tolerance, Window};
use veilsum_task::{Budget, Round, Task};

/// A task, and a credential that both servers trust.
#[derive(Debug)]
pub struct Analyst {
    known: KnownTask,
    credential: Identity,
    /// The servers' signing keys, which vouch for amendments.
    servers: Result<Vec<PublicKey>, Error>,
    /// Where amendments are kept for the next time.
    folder: Option<Folder>,
}

/// A version of the task, and any later one that has been fetched. None is dropped, since previews borrow them.
#[derive(Debug)]
struct KnownTask {
    task: Task,
    later: OnceLock<Box<KnownTask>>,
}

/// A query that the leader would take. Nothing is sealed or spent yet.
#[derive(Debug)]
pub struct Preview<'a> {
    analyst: &'a Analyst,
    task: &'a Task,
    inquiry: Inquiry,
    query: Query<'a>,
    window: Window,
    preview: QueryPreview,
}

impl Analyst {
    /// An analyst from its parts. `servers` are the signing keys on the leader's and the helper's card.
    pub fn new(task: Task, credential: Identity, servers: [PublicKey; 2]) -> Analyst {
        Analyst {
            known: KnownTask { task, later: OnceLock::new() },
            credential,
            servers: Ok(servers.into()),
            folder: None,
        }
    }

    /// The analyst whose folder this is.
    pub fn open(folder: &Folder) -> Result<Analyst, Error> {
        folder.expect(Party::Analyst)?;
        let known = KnownTask { task: folder.task().clone(), later: OnceLock::new() };
        Ok(Analyst {
            known,
            credential: folder.identity()?,
            servers: folder.server_keys(),
            folder: Some(folder.clone()),
        })
    }

    /// The latest version of the task that it has seen. It fetches later ones by itself.
    pub fn task(&self) -> &Task {
        &self.latest().task
    }

    fn latest(&self) -> &KnownTask {
        std::iter::successors(Some(&self.known), |known| known.later.get().map(Box::as_ref))
            .last()
            .unwrap_or(&self.known)
    }

    /// Brings [`Analyst::task`] up to date.
    #[doc(hidden)]
    pub fn fetch_amendments(&self, leader: &dyn Transport) -> Result<(), Error> {
        let (known, amendments) = (self.latest(), crate::amendments(leader)?);
        if amendments.0.len() > known.task.version().into() {
            let task = amendments.apply_to(&known.task, &self.servers.clone()?)?;
            known.later.get_or_init(|| Box::new(KnownTask { task, later: OnceLock::new() }));
            // A folder that cannot be written only costs a request each time.
            self.folder.iter().for_each(|folder| drop(folder.amended(&amendments)));
        }
        Ok(())
    }

    /// Checks one `SELECT`, or `EXPLAIN` of one, with the leader, whose clock gives `now()`.
    pub fn preview(&self, leader: &dyn Transport, inquiry: impl Into<Inquiry>) -> Result<Preview<'_>, Error> {
        self.preview_as(Query::parse, leader, inquiry.into())
    }

    /// Like [`Analyst::preview`], for a [joint request](Query::parse_joint) of one or more `SELECT`s.
    pub fn preview_joint(&self, leader: &dyn Transport, inquiry: impl Into<Inquiry>) -> Result<Preview<'_>, Error> {
        self.preview_as(Query::parse_joint, leader, inquiry.into())
    }

    fn preview_as<'a>(
        &'a self,
        parse: impl Fn(&'a Task, Inquiry, Instant) -> Result<Query<'a>, Error>,
        leader: &dyn Transport,
        inquiry: Inquiry,
    ) -> Result<Preview<'a>, Error> {
        let check = || parse(self.task(), inquiry.clone(), veilsum_common::time::now()).map(drop);
        // The query may name what an amendment has added. A slip in the SQL is reported as such, even if no server is up.
        check().or_else(|slip| self.fetch_amendments(leader).map_or(Err(slip), |()| check()))?;
        let preview = leader.call(routes::PREVIEWS, &self.request(&Statement::Preview(inquiry.clone())))?;
        let preview = QueryPreview::decode(&preview)?;
        if preview.version > self.task().version() {
            self.fetch_amendments(leader)?;
        }
        let (task, mut inquiry) = (self.task().as_of(preview.version), inquiry);
        inquiry.is_first_release = preview.is_first_release;
        preview.zone.check(task, "analyst")?;
        let mut query = parse(task, inquiry.clone(), preview.setting.now)?;
        let window = query.window(&preview.setting.available).map_err(|_| unfitting("the leader's preview"))?;
        query.end_before(preview.setting.available.end);
        Ok(Preview { analyst: self, task, inquiry, query, window, preview })
    }

    /// Answers in dp mode at the least epsilon that keeps the error within `tolerance`. The table's notes say what was spent.
    /// That may take more than one question, and `before` sees each before it is asked.
    pub fn answer_within<R: TryCryptoRng + ?Sized>(
        &self,
        leader: &dyn Transport,
        inquiry: impl Into<Inquiry>,
        tolerance: Tolerance,
        before: &dyn Fn(&Preview<'_>),
        rng: &mut R,
    ) -> Result<Table, Error> {
        self.fetch_amendments(leader)?;
        let inquiry = Tolerance::at_most(self.task(), inquiry.into())?;
        let is_explain = Query::parse(self.task(), inquiry.clone(), veilsum_common::time::now())?.is_explain();
        // Explaining needs no budget, and tells where the leader would cut the window.
        let mut explained = inquiry.clone();
        explained.sql.insert_str(0, if is_explain { "" } else { "EXPLAIN " });
        let Preview { task, preview: QueryPreview { setting, .. }, .. } = self.preview(leader, explained)?;
        let mut query = Query::parse(task, inquiry.clone(), setting.now)?;
        query.end_before(setting.available.end);
        tolerance.answer((&query, &inquiry), &mut |inquiry| {
            let preview = self.preview(leader, inquiry)?;
            before(&preview);
            let mut table = preview.answer(leader, rng)?;
            preview.notes().into_iter().chain(preview.spending_note()).for_each(|note| table.add_note(note));
            Ok(table)
        })
    }

    /// What each period has spent and has left, in dp mode. Both servers keep the same record of it.
    pub fn budget(&self, leader: &dyn Transport) -> Result<Table, Error> {
        let spending = self.spending(leader)?;
        Ok(veilsum_sql::balance(self.task(), self.own_budget()?, &spending))
    }

    /// Which queries spent what, of every analyst.
    pub fn purchases(&self, leader: &dyn Transport) -> Result<Table, Error> {
        let spending = self.spending(leader)?;
        Ok(veilsum_sql::purchases(self.task(), self.own_budget()?, &spending))
    }

    /// The record behind [`Analyst::budget`].
    #[doc(hidden)]
    pub fn spending(&self, leader: &dyn Transport) -> Result<Spending, Error> {
        self.own_budget()?;
        let spending = Spending::decode(&leader.call(routes::BUDGET, &self.request(&Statement::Balance))?)?;
        self.fetch_amendments(leader).map(|()| spending)
    }

    /// The task's budget, or a refusal if it is not in dp mode.
    #[doc(hidden)]
    pub fn own_budget(&self) -> Result<&Budget, Error> {
        let no_budget = || {
            Error::new(
                "the task is not in dp mode, so it has no budget",
                "query without --epsilon; docs/privacy.md has the modes",
            )
        };
        self.task().budget().ok_or_else(no_budget)
    }

    fn request(&self, statement: &Statement) -> Vec<u8> {
        Batch { task: self.task().deployment(), entries: vec![Entry::new(statement.encode()).signed(&self.credential)] }
            .encode()
    }
}

impl Preview<'_> {
    /// The rounds that the answer covers.
    pub fn window(&self) -> &RoundSet {
        &self.window.rounds
    }

    /// For `EXPLAIN`, the encoded [`Coverage`] of the window.
    #[doc(hidden)]
    pub fn coverage(&self) -> &[u8] {
        &self.preview.coverage
    }

    /// The rounds that are past grace and not purged, by the leader's clock.
    pub(crate) fn available(&self) -> std::ops::Range<Round> {
        self.preview.setting.available.clone()
    }

    /// In words, the rounds that [`Preview::answer`] would seal, in exact mode. A later change to them is then held until
    /// both operators admit it.
    pub fn would_seal(&self) -> Option<String> {
        self.task.calendar().describe(&self.preview.unsealed).filter(|_| !self.query.is_explain())
    }

    /// What [`Preview::answer`] would be charged without any `EXPLAIN`, in dp mode, unless it repeats an earlier answer.
    pub(crate) fn charge(&self) -> Option<Charge> {
        self.preview.budget_status.filter(|status| status.due > 0)?;
        self.query.plan(&Coverage::default().encode()).ok()?.charge()
    }

    /// A sentence on what [`Preview::answer`] would take from the budget, in dp mode.
    pub fn spending_note(&self) -> Option<String> {
        let budget_status =
            self.preview.budget_status.filter(|budget_status| budget_status.periods > 0 && !self.query.is_explain())?;
        if let Some(earlier) = self.preview.earlier {
            let format =
                |time: Instant| format!(" at {}", self.task.calendar().zone().format(time - time.rem_euclid(SECOND)));
            let changed = if earlier.is_outdated {
                ". Its readings have changed since; --fresh pays for a new answer"
            } else {
                ""
            };
            let time = earlier.time.map(format).unwrap_or_default();
            return Some(format!(
                "this query spends nothing, as it was asked before{time}; it gets the same answer{changed}"
            ));
        }
        let left = self.task.budget()?.accounting().affordable(budget_status.left.saturating_sub(budget_status.due));
        let (epsilon, periods) = (self.inquiry.epsilon?, counted(budget_status.periods, "period"));
        Some(match budget_status.periods {
            1 => format!("this query spends epsilon {epsilon} of {periods}, which then has {left} left"),
            _ => format!(
                "this query spends epsilon {epsilon} of each of {periods}; the one with least then has {left} left"
            ),
        })
    }

    /// [`Preview::would_seal`] as a sentence.
    pub fn sealing_note(&self) -> Option<String> {
        self.would_seal().map(|rounds| {
            format!(
                "this query seals the rounds {rounds}; later changes to them are held until both operators admit them"
            )
        })
    }

    /// What the analyst should know of how the query is read.
    pub fn notes(&self) -> Vec<String> {
        let (calendar, available) = (self.task.calendar(), &self.preview.setting.available);
        let mut notes = self.query.notes().to_vec();
        if self.window.is_open_at_start && available.start > Round::MIN {
            notes.push(format!(
                "the window starts at {}, as earlier rounds are purged",
                calendar.format(available.start)
            ));
        }
        if self.window.is_cut_at_end {
            notes.push(format!(
                "the window ends before {}, as later rounds are within grace",
                calendar.format(available.end)
            ));
        }
        let request = self.task.consent().zip(self.inquiry.request.as_deref());
        if let Some(Err(unknown)) = request.map(|(consent, request)| consent.check_declared(request)) {
            notes.push(format!("{}, so only rounds from before they were declared can count", unknown.cause()));
        }
        if let Some(start) =
            self.task.verified_from().filter(|&start| self.window.rounds.first_within(&(Round::MIN..start)).is_some())
        {
            notes.push(format!(
                "the readings before {} are from devices that were not verified",
                calendar.format(start)
            ));
        }
        if self.preview.held > 0 {
            let readings = counted(self.preview.held, "reading");
            notes.push(format!(
                "changes to up to {readings} in this window are held, and count once both operators run `veilsum admit`"
            ));
        }
        if self.query.is_explain() {
            notes.push("streams, boundaries and operations are rounded up, so as not to tell who reported".into());
        }
        notes
    }

    /// Seals the window, spends any epsilon and answers the query; or only explains it. In dp mode, asking again
    /// gives the same answer and spends nothing, unless the inquiry is [fresh](Inquiry::fresh).
    pub fn answer<R: TryCryptoRng + ?Sized>(&self, leader: &dyn Transport, rng: &mut R) -> Result<Table, Error> {
        self.query.check_one_table()?;
        Ok(self.answer_each(leader, rng)?.remove(0))
    }

    /// Like [`Preview::answer`], with a table for each `SELECT` in order. `EXPLAIN` gives one for the whole request.
    pub fn answer_each<R: TryCryptoRng + ?Sized>(
        &self,
        leader: &dyn Transport,
        rng: &mut R,
    ) -> Result<Vec<Table>, Error> {
        let Preview { analyst, query, preview, .. } = self;
        if query.is_explain() {
            let time = Duration::from_micros(preview.microseconds);
            return Ok(vec![query.plan(&preview.coverage)?.explain(&preview.work, time, preview.budget_status)?]);
        }
        let opener = Opener::new(&random_key(rng)?);
        let (setting, window) = (preview.setting.clone(), self.window.rounds.clone());
        let question = Statement::Question(Question {
            inquiry: self.inquiry.clone(),
            setting,
            window,
            reply_key: opener.public_key(),
            zone: Some(preview.zone.clone()),
            version: self.task.version(),
        });
        let answer =
            leader.call(routes::QUERIES, &analyst.request(&question)).map_err(|refusal| self.advise(refusal))?;
        let answer = Answer::decode(&answer)?;
        let open = |role: Role| -> Result<Secret<Vec<u8>>, Error> {
            let share = opener.open(
                &self.task.deployment(),
                Purpose::Share(role),
                &question.encode(),
                &answer.envelopes[role.index()],
            );
            share.ok_or_else(|| unfitting(&format!("the {role}'s share")))
        };
        query.plan(&answer.coverage)?.combine_each(open(Role::Leader)?.expose(), open(Role::Helper)?.expose())
    }

    /// A server or a reply can be lost between the charge and the answer.
    fn advise(&self, refusal: Error) -> Error {
        let advice = match refusal.reason() {
            _ if self.preview.budget_status.is_none_or(|budget_status| budget_status.due == 0) => return refusal,
            reason if self.inquiry.is_fresh && (reason.is_temporary() || reason == Reason::Cancelled) => {
                "; if it was charged, asking it again without --fresh gets that answer for free"
            }
            Reason::Cancelled => "; if it was charged before that, asking it again is free",
            reason if reason.is_temporary() => ", with the same window and epsilon: if it was charged, that is free",
            _ => return refusal,
        };
        let fix = format!("{}{advice}", refusal.fix());
        refusal.with_fix(fix)
    }
}

fn unfitting(what: &str) -> Error {
    Error::refused(Reason::Malformed, format_args!("{what} is not for this query"))
}

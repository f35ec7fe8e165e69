//! Carrying messages between the roles.

use std::mem::replace;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use getrandom::SysRng;
use rayon::prelude::*;
use veilsum_common::{Error, Progress, Reason, Stage, random_key};
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_device::{Device, Enrolments};
use veilsum_engine::{Draft, Pending};
use veilsum_ingest::Dataset;
use veilsum_protocol::Work;
use veilsum_sql::{Inquiry, Prepared, Query, Sample, Table, Tolerance};
use veilsum_tabular::Source;
use veilsum_task::{Code, Round, Task};
use veilsum_twoparty::play_both;

use crate::server::Server;

/// What one device sends: an enrolment for each server, and one upload for both.
pub(crate) struct Sent {
    pub(crate) enrolments: Enrolments,
    pub(crate) upload: Vec<u8>,
}

impl Sent {
    /// Plays one device from its enrolment to its last reading.
    pub(crate) fn by_device(
        task: &Task,
        id: &str,
        attributes: &[Code],
        readings: &[Vec<(Round, i64)>],
    ) -> Result<Sent, Error> {
        let (mut device, enrolments) = Device::enrol(task, id, attributes, &mut SysRng)?;
        Ok(Sent { enrolments, upload: device.upload(task, readings)? })
    }
}

/// A leader and a helper that hold some files' readings, encrypted.
#[derive(Debug)]
pub struct Deployment {
    leader: Server,
    helper: Server,
    streams: u64,
    has_budget: bool,
    notes: Vec<String>,
    /// In dp mode, for advice on the ranges.
    sample: Option<Sample>,
}

impl Deployment {
    /// Reads the files, enrols a device for each stream, and sends its readings to both servers.
    /// Attributes come from `streams` where it has them.
    pub fn load(
        task: &Task,
        readings: &[Source],
        streams: Option<&Source>,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        // It makes every ciphertext itself, so there is nothing to prove.
        let task = &task.without_checks();
        let mut dataset = Dataset::read(task, readings, streams, progress)?;

        let mut deployment = Deployment::empty(task)?;
        let total = dataset.streams_left() as u64;
        if task.budget().is_some() {
            dataset.keep_unclamped();
            deployment.sample = Some(Sample::new(task));
        }
        while let Some(batch) = dataset.next_batch()? {
            if let Some(sample) = &mut deployment.sample {
                for stream in &batch {
                    sample.add(stream.unclamped());
                }
            }
            let sent = batch
                .into_par_iter()
                .map(|stream| Sent::by_device(task, &stream.id, &stream.attributes, &stream.readings));
            deployment.deliver(&sent.collect::<Result<Vec<Sent>, Error>>()?)?;
            progress.report(Stage::Encrypting, deployment.streams, total);
        }
        deployment.notes = dataset.notes();
        Ok(deployment)
    }

    /// What was skipped, rounded, clamped or assumed while the files were read.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Those, and what else the reader of an answer to `query` should know.
    pub fn notes_on(&self, query: &Query<'_>) -> Vec<String> {
        let unkept =
            "`run` keeps no record of the budget, and draws new noise each time; only a deployment enforces it";
        let unkept = (self.has_budget && !query.is_explain()).then(|| unkept.to_owned());
        self.notes.iter().chain(query.notes()).cloned().chain(unkept).collect()
    }

    /// In dp mode, what clamping does to the measures that `query` adds up, and any better ranges.
    #[doc(hidden)]
    pub fn notes_on_ranges(&self, query: &Query<'_>) -> Vec<String> {
        self.sample.as_ref().map(|sample| sample.notes_on(query)).unwrap_or_default()
    }

    /// Answers, or explains, a query over the same task. In dp mode the budget lasts as long as
    /// this deployment.
    pub fn answer(&self, query: &Query<'_>, progress: &dyn Progress) -> Result<Table, Error> {
        query.check_one_table()?;
        Ok(self.answer_each(query, progress)?.remove(0))
    }

    /// Like [`Deployment::answer`], with a table for each `SELECT` of a [joint request](Query::parse_joint), in order. `EXPLAIN`
    /// gives one for the whole request.
    pub fn answer_each(&self, query: &Query<'_>, progress: &dyn Progress) -> Result<Vec<Table>, Error> {
        if query.is_explain() {
            let engine = &self.leader.engine;
            // It refuses what an answer would, and then shows the exact counts.
            query.plan(&engine.coverage(&query.rounds()))?;
            let prepared = query.plan(&engine.unrounded_coverage(&query.rounds()))?;
            let work = engine.work(prepared.message())?;
            let budget_status = prepared.charge().map(|charge| self.leader.accounts().status(&charge));
            let time = engine.time_for(Work::decode(&work)?.operations())?;
            return Ok(vec![prepared.explain(&work, time, budget_status)?]);
        }
        let (prepared, [leader, helper]) = self.shares(query, progress)?;
        prepared.combine_each(&leader, &helper)
    }

    /// Like [`Deployment::answer`], in dp mode, at the least epsilon that keeps the error within `tolerance`.
    pub fn answer_within(
        &self,
        inquiry: impl Into<Inquiry>,
        tolerance: Tolerance,
        progress: &dyn Progress,
    ) -> Result<Table, Error> {
        let (task, now) = (self.leader.engine.task(), veilsum_common::time::now());
        let inquiry = Tolerance::at_most(task, inquiry.into())?;
        let query = Query::parse(task, inquiry.clone(), now)?;
        tolerance.answer((&query, &inquiry), &mut |inquiry| self.answer(&Query::parse(task, inquiry, now)?, progress))
    }

    /// The leader's encoded [`Coverage`](veilsum_protocol::Coverage) of the query's window.
    #[doc(hidden)]
    pub fn coverage(&self, query: &Query<'_>) -> Vec<u8> {
        self.leader.engine.coverage(&query.rounds())
    }

    /// Has one server build rollups. They pay only over many queries, so `run` does without.
    #[doc(hidden)]
    pub fn build_rollups(&mut self, role: Role) -> Result<(), Error> {
        if role == Role::Leader { &mut self.leader } else { &mut self.helper }.engine.build_rollups(usize::MAX)
    }

    pub(crate) fn empty(task: &Task) -> Result<Self, Error> {
        let common_key = random_key(&mut SysRng)?;
        let [leader, helper] = Role::BOTH.map(|role| Server::new(task, role, &common_key));
        Ok(Deployment {
            leader: leader?,
            helper: helper?,
            streams: 0,
            has_budget: task.budget().is_some(),
            notes: Vec::new(),
            sample: None,
        })
    }

    pub(crate) fn deliver(&mut self, sent: &[Sent]) -> Result<(), Error> {
        let for_leader = sent.iter().map(|Sent { enrolments: [own, _], upload }| (own, upload));
        let for_helper = sent.iter().map(|Sent { enrolments: [_, own], upload }| (own, upload));
        let (leader, helper) = rayon::join(|| self.leader.receive(for_leader), || self.helper.receive(for_helper));
        self.streams += sent.len() as u64;
        leader.and(helper)
    }

    pub(crate) fn shares<'q>(
        &self,
        query: &'q Query<'_>,
        progress: &dyn Progress,
    ) -> Result<(Prepared<'q>, [Vec<u8>; 2]), Error> {
        let prepared = query.plan(&self.leader.engine.coverage(&query.rounds()))?;
        prepared.charge().iter().try_for_each(|charge| self.leader.accounts().check(charge))?;
        let (plan, done) = (prepared.message(), AtomicU64::new(0));
        let total = 2 * self.streams * prepared.plans() as u64;
        let report = |streams: u64| {
            progress.report(Stage::Answering, done.fetch_add(streams, Ordering::Relaxed) + streams, total);
        };
        let cancellation = progress.cancellation();
        let draft = |server: &Server| server.draft(plan, &report, &cancellation);
        let (leader, helper) = rayon::join(|| draft(&self.leader), || draft(&self.helper));
        cancellation.check()?;
        let [leader, helper] = match (leader?, helper?) {
            (Draft::Untruncated(leader), Draft::Untruncated(helper)) => {
                play_both(leader.session(&mut SysRng)?, helper.session(&mut SysRng)?)?
            }
            (leader, helper) => [leader, helper],
        };
        let mut helper = ControlFlow::Continue(Pending::new(helper, &mut SysRng)?);
        let take_turn = |message: Vec<u8>| {
            let pending =
                replace(&mut helper, ControlFlow::Break(Vec::new())).continue_value().ok_or(Reason::OutOfTurn)?;
            let reply;
            (reply, helper) = pending.follow(&message, |awaiting| self.helper.pay_and_release(awaiting))?;
            Ok(reply)
        };
        let share =
            Pending::new(leader, &mut SysRng)?.lead(|awaiting| self.leader.pay_and_release(awaiting), take_turn)?;
        Ok((prepared, [share, helper.break_value().ok_or(Reason::OutOfTurn)?]))
    }
}

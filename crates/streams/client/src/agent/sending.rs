//! Rounds that have ended into the outbox, and the outbox to the leader.

use std::sync::Arc;

use getrandom::SysRng;
use veilsum_common::text::counted;
use veilsum_common::time::now;
use veilsum_common::{Cancellation, Error, Route, Silent, Transport};
use veilsum_device::gateway::Report;

use super::schedule::Work;
use super::{Notice, Run, Session, is_fatal};

/// Gives up on its requests once the agent is told to stop.
pub(super) struct Stoppable<'a>(pub(super) &'a dyn Transport, pub(super) &'a Cancellation);

impl Transport for Stoppable<'_> {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.0.call_until(route, body, self.1)
    }

    fn call_each(
        &self,
        route: Route,
        bodies: &mut dyn Iterator<Item = Arc<[u8]>>,
        _: &Cancellation,
    ) -> Vec<Result<Vec<u8>, Error>> {
        self.0.call_each(route, bodies, self.1)
    }
}

/// Takes a step, unless an earlier one has `stopped`. Only a fault of the gateway's own disk ends the agent.
fn go_on(stopped: &mut Option<Error>, step: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    match stopped.is_none().then(step) {
        Some(Err(problem)) if is_fatal(&problem) => return Err(problem),
        Some(Err(problem)) => *stopped = Some(problem),
        _ => {}
    }
    Ok(())
}

impl Run<'_> {
    /// Does `work`, and returns why anything is left unsent. With a `leader` that is known to be down, it only encrypts.
    pub(super) fn send(
        &mut self,
        session: &mut Session,
        leader: Result<&dyn Transport, Error>,
        work: Work,
    ) -> Result<Option<Error>, Error> {
        let Session { folder, gateway, reader, waiting_round, .. } = session;
        let (stop, mut report, mut stopped) =
            (self.agent.inlet.stop.clone(), Report::default(), leader.as_ref().err().cloned());
        let leader = leader.ok().map(|leader| Stoppable(leader, &stop));
        let mut notes = Vec::new();
        if work.combines {
            if let Some(leader) = &leader {
                go_on(&mut stopped, || gateway.catch_up(leader, &mut SysRng, &mut report))?;
                if gateway.owes_refill() {
                    go_on(&mut stopped, || gateway.flush(leader, &mut SysRng, &mut report, &Silent))?;
                }
            }
            // What the leader last said of the time is old once it is down.
            let current = folder.task().calendar().round_of(now());
            let first_open = if stopped.is_none() { gateway.first_open(current) } else { current };
            let mut failed = None;
            go_on(&mut failed, || {
                let refuse = &mut |problem: Error, count: u64| self.refuse(problem, count);
                crate::events::record_ended(gateway, first_open, &mut report, refuse).map(|own| notes = own)
            })?;
            (stopped, *waiting_round) = (stopped.or(failed), gateway.has_waiting_rows()?.then_some(first_open));
        }
        if let Some(leader) = &leader {
            (report.waiting, report.waiting_entries) = (0, 0);
            go_on(&mut stopped, || gateway.flush(leader, &mut SysRng, &mut report, &Silent))?;
        }

        let sent = (report.accepted > 0).then(|| format!("{} accepted", counted(report.accepted, "row")));
        for note in [reader.take_counts(), notes, report.notes()].into_iter().flatten().chain(sent) {
            (self.tell)(Notice::Note(note));
        }
        self.totals.add(&report);
        // An entry that stays in the outbox is refused again at every try.
        let problems = report.problems(folder.task().calendar());
        if work.combines || problems != self.last_problems {
            self.totals.refused_rows += report.refused() + report.late();
            for problem in &problems {
                (self.tell)(Notice::Refused(problem.clone()));
            }
        }
        self.last_problems = problems;
        self.totals.received = report.waiting;
        Ok(stopped.filter(|_| !stop.is_cancelled()))
    }
}

//! A sum's parties and its aggregator's operator.

use std::time::{Duration, Instant};

use getrandom::SysRng;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use veilsum_common::text::quote;
use veilsum_common::{Error, Route, Transport};
use veilsum_core::codec::Encode;
use veilsum_http::routes::STATUS;
use veilsum_http::{Connection, OwnServer, Retry};
use veilsum_party::file;
use veilsum_store::Sqlite;

use crate::{
    Charter, Checked, GroupFolder, Outcome, Page, Participant, Relay, RoundStatus, Step, Surroundings, routes,
};

const AGGREGATOR: &str = "aggregator";

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A party of a sum. One process at a time can use its folder.
#[derive(Debug)]
pub struct Sender {
    participant: Participant,
    aggregator: Connection,
    patience: Duration,
    /// Keeps it from sleeping through much of a step's time.
    longest_pause: Duration,
}

impl Sender {
    /// A request that fails for a passing reason is repeated for up to `patience`.
    pub fn open(folder: &GroupFolder, patience: Duration) -> Result<Sender, Error> {
        let (signer, members, (address, certificate)) = (folder.signer()?, folder.members()?, folder.aggregator()?);
        let longest_pause = LONGEST_PAUSE.min(Duration::from_micros(folder.charter().wait.unsigned_abs()) / 10);
        let aggregator = Connection::new(AGGREGATOR, &address, &certificate, None)?;
        let store = Box::new(Sqlite::open(&folder.directory().file(file::DATABASE))?);
        let participant = Participant::open(folder.charter(), &members, signer, &Checked::default(), store)?;
        Ok(Sender { participant, aggregator, patience, longest_pause })
    }

    /// What to do about a vector that was not counted.
    pub const GO_ON: &str = "go on with later labels; sending the same values under a new one could give them away";

    /// From what [`Sender::send`] gave: among how many parties its vector was counted, or why it was not.
    pub fn verdict(&self, charter: &Charter, end: &RoundStatus) -> Result<usize, Error> {
        let cause = match end {
            RoundStatus::Closed(outcome) => match outcome.check(charter) {
                Err(problem) => problem.cause().to_owned(),
                Ok(()) if !outcome.missing.contains(&self.participant.number()) => return Ok(outcome.parties(charter)),
                Ok(()) => "the round finished without this party".into(),
            },
            RoundStatus::Changed => "the label has been used for another vector, which is final".into(),
            RoundStatus::PassedOver => {
                let cause = "too few parties came to this label, so nothing was sent under it";
                return Err(Error::new(
                    cause,
                    "check that all parties have it and spell it alike, and send it again when they do",
                ));
            }
            _ => "it was encrypted under keys that are gone, and cannot be again".into(),
        };
        Err(Error::new(cause, Sender::GO_ON))
    }

    /// Takes part in any set-up and in the round, until that is closed or it can have no part in it. `watch` is told of
    /// each step, and with `None` of each request that is about to be made or repeated.
    ///
    /// A new label that would pass the group's `lifetime` is refused as `over-budget`, before anything is sent.
    pub fn send(
        &mut self,
        label: &str,
        values: &[i64],
        relay: Option<&dyn Relay>,
        timeout: Option<Duration>,
        watch: &dyn Fn(Option<&RoundStatus>),
    ) -> Result<RoundStatus, Error> {
        let aggregator =
            Retry::new(Watched(&self.aggregator, watch), self.patience).with_longest_pause(self.longest_pause);
        let (around, start) = (Surroundings::new(&aggregator, relay, &veilsum_common::time::now), Instant::now());
        let mut pause = FIRST_PAUSE;
        loop {
            let progress = self.participant.step(Some((label, values)), around, &mut SysRng)?;
            watch(Some(&progress));
            match progress {
                RoundStatus::Closed(_) | RoundStatus::Forfeited | RoundStatus::Changed | RoundStatus::PassedOver => {
                    return Ok(progress);
                }
                RoundStatus::Waiting(step) if timeout.is_some_and(|timeout| start.elapsed() > timeout) => {
                    return Err(gave_up(step));
                }
                RoundStatus::Took(_) => pause = FIRST_PAUSE,
                _ => {
                    std::thread::sleep(pause);
                    pause = self.longest_pause.min(pause.mul_f64(1.5));
                }
            }
        }
    }
}

/// How many labels the party whose folder this is has spent. No [`Sender`] may have the folder open.
pub fn labels_sent(folder: &GroupFolder) -> Result<u64, Error> {
    // Making the database would fix the cards that the folder trusts.
    if !folder.directory().has(file::DATABASE) {
        return Ok(0);
    }
    Sender::open(folder, Duration::ZERO)?.participant.labels_sent()
}

struct Watched<'a>(&'a Connection, &'a dyn Fn(Option<&RoundStatus>));

impl Transport for Watched<'_> {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.1(None);
        self.0.call(route, body)
    }
}

fn gave_up(step: Step) -> Error {
    Error::new(
        format!("the time ran out at the step \"{step}\""),
        "send the same again to go on; `veilsum sum status` shows the aggregator's operator who is waited for",
    )
}

/// What an aggregator tells its operator.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SumStatus {
    /// The group's name.
    pub group: String,
    /// The epoch's number.
    pub epoch: u64,
    /// The size of its roster, once that is frozen.
    pub roster: Option<u32>,
    /// The rounds that have totals.
    pub finished_rounds: u64,
    /// The rounds that ended without totals.
    pub abandoned_rounds: u64,
    /// The set-up's step, or that of each round that is open or that some parties have come to.
    pub waiting: Vec<Waiting>,
}

/// A step that is under way.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Waiting {
    /// The round's label, unless it is of the set-up.
    pub label: Option<String>,
    /// The step's name.
    pub step: String,
    /// The parties that have yet to take it.
    pub parties: Vec<String>,
}

/// The operator of a running aggregator.
#[derive(Debug)]
pub struct Operator(OwnServer);

impl Operator {
    /// `folder` is the aggregator's own.
    pub fn open(folder: &GroupFolder) -> Result<Operator, Error> {
        let (listen, (address, certificate)) = (folder.settings()?.listen, folder.aggregator()?);
        OwnServer::new((AGGREGATOR, "veilsum sum serve"), folder.directory(), Some(listen), (address, &certificate))
            .map(Operator)
    }

    /// The aggregator's state.
    pub fn status(&self) -> Result<SumStatus, Error> {
        self.0.report(STATUS)
    }

    /// The outcomes of the rounds that have closed, in that order; or only that of `label`.
    pub fn outcomes(&self, label: Option<&str>) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::new();
        loop {
            let page = Page::new(outcomes.len() as u64, label.map(str::to_owned));
            match Page::read_reply(&self.0.call(routes::OUTCOMES, &page.encode())?)? {
                more if more.is_empty() => return Ok(outcomes),
                more => outcomes.extend(more),
            }
        }
    }

    /// The outcome of the round with this label, which must have closed with totals.
    pub fn totals(&self, charter: &Charter, label: &str) -> Result<Outcome, Error> {
        let fix = "check the label; `veilsum sum status` shows the open ones";
        let unknown = || Error::new(format!("no round {} has closed", quote(label)), fix);
        let outcome = self.outcomes(Some(label))?.pop().ok_or_else(unknown)?;
        outcome.check(charter).map(|()| outcome)
    }
}

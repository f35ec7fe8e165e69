//! A gateway that runs for ever, and takes its readings as JSON lines.
//!
//! Other threads hand messages to an [`Inlet`]. The agent's own thread has the database. It appends all the messages that
//! are waiting to the gateway's journal in one transaction, and then acknowledges them. Once a round has ended and the
//! input has paused, it combines the round's events, encrypts it and sends it.
//!
//! Before it sends, another thread asks the leader for the task's amendments. So a leader that does not answer keeps no
//! message from the disk.

mod input;
mod outcome;
mod recording;
mod schedule;
mod sending;
mod streams_file;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use input::Input;
pub use input::{Delivery, Inlet};
pub use outcome::{Notice, Totals};
use schedule::{Schedule, Work};
use sending::Stoppable;
use streams_file::StreamsFile;
use veilsum_common::{Cancellation, Error, ErrorKind, Transport};
use veilsum_device::gateway::{Deliveries, Gateway};
use veilsum_folder::{Folder, Party};
use veilsum_ingest::EventReader;
use veilsum_protocol::Amendments;
use veilsum_task::{Layout, Round};

use crate::turns::Turns;
use crate::upload::gateway_on;

/// How often an idle agent looks at the clock, and for a command that wants the database.
const TICK: Duration = Duration::from_millis(100);

/// The messages that may wait in memory.
const QUEUED_MESSAGES: usize = 256;

/// A transaction takes no further message once it has this many bytes, or this many messages.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_MESSAGES: usize = 4096;

/// How an agent reads its lines, and when it sends.
#[derive(Clone, Debug)]
pub struct AgentOptions {
    /// The file with the streams' attributes and consent.
    pub streams: Option<PathBuf>,
    /// The label of that file's encoding.
    pub encoding: Option<String>,
    /// The one stream that all lines are of, where they have no key for it.
    pub stream: Option<String>,
    /// Whether a line without a time takes that of its arrival. Otherwise it is refused.
    pub takes_arrival_time: bool,
    /// How long the input must pause before a round that has ended is sent.
    pub pause: Duration,
    /// How long such a round waits at most, which is also the interval between requests for amendments.
    pub max_wait: Duration,
    /// How long to keep trying at the end of the input, while the leader is down or busy.
    pub retry_for: Duration,
}

/// The one agent of a gateway's folder.
pub struct Agent {
    path: PathBuf,
    options: AgentOptions,
    streams: Option<StreamsFile>,
    turns: Turns,
    leader: Arc<dyn Transport + Send + Sync>,
    inlet: Inlet,
    inputs: Receiver<Input>,
}

veilsum_core::opaque_debug!(Agent);

/// What an agent has while it holds the database, under one version of the task.
struct Session {
    folder: Folder,
    gateway: Gateway,
    deliveries: Deliveries,
    reader: EventReader,
    /// The round whose end an upload's rows wait for, as far as is known.
    waiting_round: Option<Round>,
}

/// A running agent.
struct Run<'a> {
    agent: Agent,
    tell: &'a mut dyn FnMut(Notice),
    schedule: Schedule,
    totals: Totals,
    last_arrival: veilsum_common::time::Instant,
    last_problems: Vec<Error>,
    /// Why the last try at sending failed, if it did.
    outage: Option<Error>,
}

impl Agent {
    /// Checks the folder and the file of streams, and claims the folder.
    pub fn open(folder: &Folder, options: AgentOptions) -> Result<Agent, Error> {
        folder.expect(Party::Devices)?;
        if options.takes_arrival_time
            && !matches!(folder.task().columns().layout, Layout::Long { time_of_day: None, .. })
        {
            let cause = "the task has no one column of times that the time of arrival could fill";
            return Err(Error::new(cause, "name only `time` under [columns], or leave out --time-on-arrival"));
        }
        let streams =
            options.streams.clone().map(|path| StreamsFile::open(path, options.encoding.clone())).transpose()?;
        EventReader::new(folder.task(), streams.as_ref().map(|streams| &streams.good))?;
        let (sender, inputs) = sync_channel(QUEUED_MESSAGES);
        Ok(Agent {
            path: folder.directory().path().to_owned(),
            leader: Arc::new(crate::connect(folder, Duration::ZERO)?),
            turns: Turns::claim(folder)?,
            inlet: Inlet { sender, stop: Cancellation::default() },
            options,
            streams,
            inputs,
        })
    }

    /// The way to give it input, and to stop it.
    pub fn inlet(&self) -> Inlet {
        self.inlet.clone()
    }

    /// Runs until the input ends or it is told to stop. It fails only if its own folder does.
    pub fn run(self, tell: &mut dyn FnMut(Notice)) -> Result<Totals, Error> {
        let schedule = Schedule::new(self.options.pause, self.options.max_wait, Instant::now());
        let (totals, last_problems) = Default::default();
        let mut run = Run { agent: self, tell, schedule, totals, last_arrival: 0, last_problems, outage: None };
        run.run().map(|()| run.totals)
    }
}

impl Run<'_> {
    fn run(&mut self) -> Result<(), Error> {
        let stop = self.agent.inlet.stop.clone();
        // The first lines may need a category that was added while no agent ran.
        let heard = crate::amendments(&Stoppable(&*self.agent.leader, &stop));
        if let Ok(amendments) = &heard {
            self.amend(&Folder::open(&self.agent.path)?, amendments)?;
        }
        let mut session = self.open_session()?;
        // A folder that was put back from a copy would refuse the lines of streams that have since enrolled again.
        if heard.is_ok() {
            self.send(&mut session, Ok(&*Arc::clone(&self.agent.leader)), Work { combines: false, sends: true })?;
        }
        self.schedule.note_sending(Instant::now(), session.gateway.has_unsent()?);
        loop {
            let (messages, other) = self.next_batch();
            let is_idle = messages.is_empty() && other.is_none();
            self.record(&mut session, messages)?;
            match other {
                Some(Input::NewSession) => self.begin_broker_session(&mut session)?,
                Some(Input::End(ending)) if !stop.is_cancelled() => return self.finish(session, ending),
                Some(Input::Heard(heard)) if !stop.is_cancelled() => {
                    let work = self.schedule.take_work();
                    session = self.follow(session, &heard)?;
                    self.work(&mut session, heard.map(drop), work)?;
                }
                _ => {}
            }
            if stop.is_cancelled() {
                if is_idle {
                    self.close(&mut session);
                    return Ok(());
                }
            } else if self.agent.turns.is_wanted()? {
                session = self.reopen(session)?;
            } else if self.schedule.must_ask(Instant::now(), session.is_due()) {
                let (leader, inlet) = (Arc::clone(&self.agent.leader), self.agent.inlet());
                std::thread::spawn(move || inlet.send(Input::Heard(crate::amendments(&*leader))));
            }
        }
    }

    /// The messages that are waiting, and any other input that follows them.
    fn next_batch(&self) -> (Vec<input::Message>, Option<Input>) {
        let (inputs, mut messages, mut bytes) = (&self.agent.inputs, Vec::new(), 0);
        for input in inputs.recv_timeout(TICK).into_iter().chain(inputs.try_iter()) {
            let Input::Message(message) = input else { return (messages, Some(input)) };
            bytes += message.bytes.len();
            messages.push(message);
            if bytes >= BATCH_BYTES || messages.len() == BATCH_MESSAGES {
                break;
            }
        }
        (messages, None)
    }

    fn open_session(&mut self) -> Result<Session, Error> {
        let Agent { path, turns, inlet, streams, .. } = &self.agent;
        let database = turns.open_database(&Folder::open(path)?, &inlet.stop)?;
        // The command that had the database may have amended the folder.
        let folder = Folder::open(path)?;
        let gateway = gateway_on(&folder, || Ok(database))?;
        let reader = EventReader::new(folder.task(), streams.as_ref().map(|streams| &streams.good))?;
        let waiting_round = gateway.has_waiting_rows()?.then_some(Round::MIN);
        Ok(Session { deliveries: gateway.deliveries()?, folder, gateway, reader, waiting_round })
    }

    /// Lets go of the database, and starts from what is on disk once it has it again.
    fn reopen(&mut self, mut session: Session) -> Result<Session, Error> {
        self.close(&mut session);
        drop(session);
        self.open_session()
    }

    fn close(&mut self, session: &mut Session) {
        self.totals.open = session.gateway.rounds_with_events();
        for note in session.reader.take_counts() {
            (self.tell)(Notice::Note(note));
        }
    }

    fn begin_broker_session(&mut self, session: &mut Session) -> Result<(), Error> {
        if session.deliveries.clear() {
            let cause = "the broker had no session for this agent, so it kept no messages while the agent was away";
            self.warn(Error::new(cause, "turn on the broker's persistence, and keep the same --client-id"));
        }
        session.gateway.append(&[], &mut session.deliveries, &mut getrandom::SysRng).map(drop)
    }

    /// Writes any new version of the task into the folder. Returns whether there is one.
    fn amend(&mut self, folder: &Folder, amendments: &Amendments) -> Result<bool, Error> {
        match folder.amended(amendments) {
            Ok(amended) if amended.task().version() > folder.task().version() => {
                self.note(&crate::upload::amendment_note(amended.task()));
                Ok(true)
            }
            Ok(_) => Ok(false),
            Err(problem) if is_fatal(&problem) => Err(problem),
            Err(problem) => {
                self.warn(problem);
                Ok(false)
            }
        }
    }

    fn follow(&mut self, session: Session, heard: &Result<Amendments, Error>) -> Result<Session, Error> {
        match heard {
            Ok(amendments) if self.amend(&session.folder, amendments)? => self.reopen(session),
            _ => Ok(session),
        }
    }

    /// Does what was scheduled, and tells of an outage when it begins and when it ends.
    fn work(&mut self, session: &mut Session, heard: Result<(), Error>, work: Work) -> Result<(), Error> {
        if !work.sends {
            return Ok(());
        }
        let leader = Arc::clone(&self.agent.leader);
        let outage = self.send(session, heard.map(|()| &*leader as &dyn Transport), work)?;
        self.schedule.note_sending(Instant::now(), session.gateway.has_unsent()?);
        let outage = outage.or((self.totals.received > 0).then(helper_is_behind));
        match (self.outage.take(), &outage) {
            (before, Some(problem)) if before.as_ref().map(Error::kind) != Some(problem.kind()) => {
                self.warn(
                    problem.clone().with_fix(format!("{}; the agent keeps recording, and tries again", problem.fix())),
                );
            }
            (Some(_), None) if !self.agent.inlet.is_stopped() => self.note("both servers are reached again"),
            _ => {}
        }
        self.outage = outage;
        Ok(())
    }

    /// Sends every round that has ended.
    fn finish(&mut self, session: Session, ending: Result<(), Error>) -> Result<(), Error> {
        // A wrong password, say, is reported without a wait for the leader.
        let retry_for = if ending.is_ok() { self.agent.options.retry_for } else { Duration::ZERO };
        let (leader, stop) = (crate::connect(&session.folder, retry_for)?, self.agent.inlet.stop.clone());
        let heard = crate::amendments(&Stoppable(&leader, &stop));
        let mut session = self.follow(session, &heard)?;
        let work = Work { combines: true, sends: true };
        let stopped = self.send(&mut session, heard.map(|_| &leader as &dyn Transport), work)?;
        self.totals.failure = ending.err().or(stopped.map(|problem| {
            let fix = format!("{}; nothing is lost, as the next agent or upload sends what is on disk", problem.fix());
            problem.with_fix(fix)
        }));
        self.close(&mut session);
        Ok(())
    }

    fn note(&mut self, note: &str) {
        (self.tell)(Notice::Note(note.to_owned()));
    }

    fn warn(&mut self, problem: Error) {
        (self.tell)(Notice::Warning(problem));
    }

    fn refuse(&mut self, problem: Error, lines: u64) {
        self.totals.refused += lines;
        (self.tell)(Notice::Refused(problem));
    }
}

impl Session {
    /// Whether anything waits for a round that has ended.
    fn is_due(&self) -> bool {
        let current = self.folder.task().calendar().round_of(veilsum_common::time::now());
        self.gateway.first_due().into_iter().chain(self.waiting_round).any(|round| round < current)
    }
}

/// Whether the agent's own disk has failed, so that it cannot go on.
fn is_fatal(problem: &Error) -> bool {
    matches!(problem.kind(), ErrorKind::Storage | ErrorKind::Damaged)
}

fn helper_is_behind() -> Error {
    Error::new("the helper has yet to accept what the leader received", "check that the helper is running")
}

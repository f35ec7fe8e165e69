//! Files to a gateway, and on to the leader.

use std::collections::BTreeSet;

use getrandom::SysRng;
use veilsum_common::{Error, Progress, Silent, Stage, Transport};
use veilsum_core::Role;
use veilsum_device::gateway::{Gateway, Readings, Remembered, Report};
use veilsum_folder::{Folder, Party};
use veilsum_ingest::Dataset;
use veilsum_store::Sqlite;
use veilsum_tabular::Source;
use veilsum_task::{Code, Round, Task, Version, show_stream};

/// What came of an upload.
#[derive(Debug)]
#[non_exhaustive]
pub struct Uploaded {
    /// The rows, by outcome.
    pub report: Report,
    /// What was skipped, rounded, clamped or assumed while the files were read.
    pub notes: Vec<String>,
    /// Why sending stopped, if it did. The rest is in the outbox.
    pub stopped: Option<Error>,
}

impl Uploaded {
    /// What to know if the helper lacks anything yet.
    pub fn waiting_note(&self) -> Option<&'static str> {
        (self.report.waiting_entries > 0).then_some(
            "the helper has yet to accept what the leader received; it stays in the outbox, and the next upload checks on it",
        )
    }

    /// Why it has failed, if it has.
    pub fn problems(&self, task: &Task) -> Vec<Error> {
        let mut problems = self.report.problems(task.calendar());
        problems.extend(self.stopped.as_ref().map(|refusal| {
            let cause = format!("{} ({})", refusal.cause(), refusal.reason().slug());
            Error::new(
                cause,
                format!("{}; nothing is lost, as the next upload sends what is in the outbox", refusal.fix()),
            )
        }));
        problems
    }
}

/// The gateway whose folder this is. No other process can open it until it is dropped. A running agent gives way.
pub fn open_gateway(folder: &Folder) -> Result<Gateway, Error> {
    gateway_on(folder, || crate::turns::open_database(folder))
}

/// Checks the folder before it asks for the `database`, which that may create.
pub(crate) fn gateway_on(folder: &Folder, database: impl FnOnce() -> Result<Sqlite, Error>) -> Result<Gateway, Error> {
    folder.expect(Party::Devices)?;
    let key = |role: Role| folder.server(role)?.0.announcement();
    let servers = [key(Role::Leader)?, key(Role::Helper)?];
    let store = database()?;
    Gateway::open(folder.task().clone(), folder.identity()?, servers, Box::new(store))
}

/// What an upload may change.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UploadOptions {
    /// Whether a changed value replaces the earlier one. Otherwise its row is refused.
    pub revises: bool,
    /// The round, past or future, from which each stream whose attributes or consent have changed enrols again.
    pub re_enrol_from: Option<Round>,
    /// The streams that also do so although they have withdrawn or been erased. The others stay out.
    pub rejoining: Vec<String>,
}

/// Reads and checks all the files, encrypts what is new in them, and sends the outbox. Attributes
/// come from `streams` where it has them, and from the gateway's memory where no file has. See [`Readings`] for `re_enrol_from`.
pub fn upload(
    folder: &Folder,
    leader: &dyn Transport,
    files: &[Source],
    streams: Option<&Source>,
    re_enrol_from: Option<Round>,
    progress: &dyn Progress,
) -> Result<Uploaded, Error> {
    upload_with(folder, leader, files, streams, &UploadOptions { re_enrol_from, ..UploadOptions::default() }, progress)
}

/// An [`upload`] that can also revise readings, and bring back streams that have left.
pub fn upload_with(
    folder: &Folder,
    leader: &dyn Transport,
    files: &[Source],
    streams: Option<&Source>,
    options: &UploadOptions,
    progress: &dyn Progress,
) -> Result<Uploaded, Error> {
    folder.expect(Party::Devices)?;
    let (mut report, mut notes, amendments) = (Report::default(), Vec::new(), crate::amendments(leader));
    let amended = folder.amended(amendments.as_ref().unwrap_or(&Default::default()))?;
    let (task, mut gateway, mut stopped) = (amended.task(), open_gateway(&amended)?, refusal_of(amendments.map(drop))?);
    if task.version() > folder.task().version() {
        notes.push(amendment_note(task));
    }
    // It may learn of erasures, which the files are then not blamed for.
    go_on(&mut stopped, || gateway.catch_up(leader, &mut SysRng, &mut report))?;

    let rejoining: BTreeSet<&str> = options.rejoining.iter().map(String::as_str).collect();
    let memory = |stream: &str| remembered(&gateway, stream, rejoining.contains(stream));
    let mut dataset = Dataset::read_with(task, files, streams, Some(&memory), progress)?;
    if options.re_enrol_from.is_some() {
        dataset.add_listed(&memory)?;
    }
    let (now, calendar) = (veilsum_common::time::now(), task.calendar());
    let first_future = calendar.round_of(now + folder.settings().clock_tolerance()?) + 1;
    dataset.go_on_from(&|stream| gateway.registers(stream), options.revises, calendar.start(first_future))?;
    // No part of a faulty file may be sent.
    dataset.check()?;
    dataset.keep_rows();
    if let Some(stream) = rejoining.iter().find(|stream| !dataset.has_stream(stream)) {
        let cause = format!("stream {} is to rejoin, but has no reading in the files", show_stream(stream));
        return Err(Error::new(cause, "check its id; ids are text, so 007 is not 7"));
    }
    if options.re_enrol_from.is_some() || gateway.owes_refill() {
        // A stream's past readings can move to a new enrolment only once the servers have settled what they are.
        go_on(&mut stopped, || gateway.flush(leader, &mut SysRng, &mut report, &Silent))?;
        // The last flush counts again whatever is still waiting.
        (report.waiting, report.waiting_entries) = (0, 0);
    }

    let first_open = gateway.first_open(calendar.round_of(now));
    let (total, mut done) = (dataset.streams_left() as u64, 0);
    dataset.for_each_batch(|batch| {
        let readings = batch.iter().map(|stream| {
            Readings::new(&stream.id, &stream.attributes, &stream.readings)
                .with_rows(&stream.rows, first_open)
                .with_registers(&stream.registers, &stream.spans)
                .or_re_enrol_from(options.re_enrol_from)
                .revising(options.revises)
                .rejoining(rejoining.contains(stream.id.as_str()))
        });
        let readings: Vec<Readings<'_>> = readings.collect();
        go_on(&mut stopped, || gateway.recall_readings(leader, &readings))?;
        gateway.record(&readings, first_future, &mut SysRng, &mut report)?;
        done += batch.len() as u64;
        progress.report(Stage::Encrypting, done, total);
        Ok(())
    })?;
    let refuse =
        &mut |problem: Error, _: u64| notes.push(format!("left out what an agent recorded: {}", problem.to_line()));
    match crate::events::record_ended(&mut gateway, first_open, &mut report, refuse) {
        Ok(own) => notes.extend(own),
        Err(problem) => stopped = refusal_of(Err(problem))?,
    }
    go_on(&mut stopped, || gateway.flush(leader, &mut SysRng, &mut report, progress))?;
    Ok(Uploaded { notes: [notes, dataset.notes(), report.notes()].concat(), report, stopped })
}

pub(crate) fn amendment_note(task: &Task) -> String {
    let (version, start) = (task.version() + 1, task.calendar().format(task.start()));
    format!("task.toml now has version {version} of the task, which starts at {start}; files are read as before")
}

/// An erased stream's rows are left out, so any attributes will do for it, unless it `rejoins`.
pub(crate) fn remembered(
    gateway: &Gateway,
    stream: &str,
    rejoins: bool,
) -> Result<Option<(Vec<Code>, Version)>, Error> {
    if gateway.is_erased(stream) && !rejoins {
        return Ok(Some((vec![0; gateway.task().code_count()], gateway.task().version())));
    }
    Ok(gateway.remembered(stream)?.map(|Remembered { codes, version, .. }| (codes, version)))
}

/// Withdraws `stream` from round `from` on, and sends the outbox. Also returns the round that is in effect, which is an
/// earlier one if the stream has left already.
pub fn withdraw(
    folder: &Folder,
    leader: &dyn Transport,
    stream: &str,
    from: Round,
) -> Result<(Round, Uploaded), Error> {
    let (mut gateway, mut report, mut stopped) = (open_gateway(folder)?, Report::default(), None);
    go_on(&mut stopped, || gateway.catch_up(leader, &mut SysRng, &mut report))?;
    go_on(&mut stopped, || gateway.recall(leader, stream))?;
    let from = gateway.withdraw(stream, from)?;
    Ok((from, send(&mut gateway, leader, report, stopped)?))
}

/// Erases `stream` from the gateway, and sends the outbox, which has the servers erase it within the task's
/// `erase_within`. Without the leader it erases nothing.
pub fn erase(folder: &Folder, leader: &dyn Transport, stream: &str) -> Result<Uploaded, Error> {
    let (mut gateway, mut report) = (open_gateway(folder)?, Report::default());
    gateway.erase(leader, stream, &mut SysRng, &mut report)?;
    send(&mut gateway, leader, report, None)
}

fn send(
    gateway: &mut Gateway,
    leader: &dyn Transport,
    mut report: Report,
    mut stopped: Option<Error>,
) -> Result<Uploaded, Error> {
    go_on(&mut stopped, || gateway.flush(leader, &mut SysRng, &mut report, &Silent))?;
    Ok(Uploaded { notes: report.notes(), report, stopped })
}

/// Takes a step that needs the leader, unless an earlier one has `stopped`.
fn go_on(stopped: &mut Option<Error>, step: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    if stopped.is_none() {
        *stopped = refusal_of(step())?;
    }
    Ok(())
}

/// A leader that refuses or is down stops the sending, and not the recording.
fn refusal_of(result: Result<(), Error>) -> Result<Option<Error>, Error> {
    match result {
        Err(refusal) if refusal.is_refusal() => Ok(Some(refusal)),
        other => other.map(|()| None),
    }
}

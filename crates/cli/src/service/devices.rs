//! `upload`, `withdraw` and `erase`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use veilsum_client::{UploadOptions, Uploaded, round_of, stream_id, stream_ids};
use veilsum_folder::{Folder, Party};
use veilsum_task::show_stream;

use super::arguments::duration;
use super::once_admitted;
use crate::files::Reading;
use crate::progress::Bar;
use crate::{Outcome, say, tell};

#[derive(Args)]
pub(crate) struct Upload {
    /// The gateway's folder, such as trial/devices
    folder: PathBuf,
    /// Files of readings (CSV, JSON Lines, Parquet or .xlsx), folders of them, or - for standard input; with none, only the outbox is sent
    pub(crate) readings: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) reading: Reading,
    /// Let a changed value replace the one that was sent for its round
    #[arg(long)]
    revise: bool,
    /// Enrol again, from this past or future time on, the streams whose attributes or consent have changed
    #[arg(long, value_name = "TIME")]
    re_enrol_from: Option<String>,
    /// Also enrol this stream again although it has withdrawn or been erased; may be repeated, and a composite id takes one for each part
    #[arg(long, value_name = "ID", requires = "re_enrol_from")]
    rejoin: Vec<String>,
    /// Compare all that was ever sent with what the servers hold, and send what they lack
    #[arg(long)]
    resend: bool,
    /// How long to keep trying while the leader is down or busy
    #[arg(long, value_name = "LENGTH", default_value = veilsum_common::defaults::RETRY_FOR, value_parser = duration)]
    retry_for: Duration,
}

#[derive(Args)]
pub(crate) struct Withdraw {
    /// The gateway's folder, such as trial/devices
    folder: PathBuf,
    /// The stream's id; for a composite one, give this for each part
    #[arg(long, value_name = "ID", required = true)]
    stream: Vec<String>,
    /// A time in the first round that no longer counts, such as 2026-03-01, or now
    #[arg(long, value_name = "TIME")]
    from: String,
    /// How long to keep trying while the leader is down or busy
    #[arg(long, value_name = "LENGTH", default_value = veilsum_common::defaults::RETRY_FOR, value_parser = duration)]
    retry_for: Duration,
}

#[derive(Args)]
pub(crate) struct Erase {
    /// The gateway's folder, such as trial/devices
    folder: PathBuf,
    /// The stream's id; for a composite one, give this for each part
    #[arg(long, value_name = "ID", required = true)]
    stream: Vec<String>,
    /// How long to keep trying while the leader is down or busy
    #[arg(long, value_name = "LENGTH", default_value = veilsum_common::defaults::RETRY_FOR, value_parser = duration)]
    retry_for: Duration,
}

pub(super) fn upload(arguments: &Upload) -> Outcome {
    let folder = Folder::open(&arguments.folder)?;
    folder.expect(Party::Devices)?;
    let mut options = UploadOptions::default();
    options.revises = arguments.revise;
    options.re_enrol_from = arguments.re_enrol_from.as_ref().map(|time| round_of(folder.task(), time)).transpose()?;
    options.rejoining = stream_ids(folder.task(), &arguments.rejoin)?;
    let leader = veilsum_client::connect(&folder, arguments.retry_for)?;
    let (readings, streams) = arguments.reading.open(&arguments.readings)?;
    if arguments.resend {
        veilsum_client::open_gateway(&folder)?.queue_again()?;
    }
    let uploaded = veilsum_client::upload_with(&folder, &leader, &readings, streams.as_ref(), &options, &Bar::new())?;

    for note in &uploaded.notes {
        tell("note", note);
    }
    let report = &uploaded.report;
    let rare = [
        (report.held, "held"),
        (report.waiting, "received"),
        (report.open, "open"),
        (report.withdrawn, "withdrawn"),
        (report.erased, "erased"),
        (report.skipped, "skipped"),
    ];
    let rare: String =
        rare.iter().filter(|(rows, _)| *rows > 0).map(|(rows, name)| format!(", {rows} {name}")).collect();
    say(&format!(
        "{} accepted, {} repeated, {} late, {} refused{rare}",
        report.accepted,
        report.repeated,
        report.late(),
        report.refused()
    ))?;
    conclude(&folder, uploaded)
}

pub(super) fn withdraw(arguments: &Withdraw) -> Outcome {
    let folder = Folder::open(&arguments.folder)?;
    let (stream, from) = (stream_id(folder.task(), &arguments.stream)?, round_of(folder.task(), &arguments.from)?);
    let leader = veilsum_client::connect(&folder, arguments.retry_for)?;
    let (asked, (from, uploaded)) = (from, veilsum_client::withdraw(&folder, &leader, &stream, from)?);
    if from < asked {
        tell("note", "the stream had withdrawn already, and that cannot be put off; it can rejoin");
    }
    conclude(&folder, uploaded)?;
    let from = folder.task().calendar().format(from);
    Ok(say(&format!("stream {} has withdrawn from {from} on{}", show_stream(&stream), once_admitted(folder.task())))?)
}

pub(super) fn erase(arguments: &Erase) -> Outcome {
    let folder = Folder::open(&arguments.folder)?;
    let (stream, leader) =
        (stream_id(folder.task(), &arguments.stream)?, veilsum_client::connect(&folder, arguments.retry_for)?);
    let (uploaded, stream) = (veilsum_client::erase(&folder, &leader, &stream)?, show_stream(&stream));
    if uploaded.stopped.is_some() {
        tell("note", &format!("stream {stream} is erased from this folder, but the servers have yet to hear of it"));
    }
    conclude(&folder, uploaded)?;
    let held = if folder.task().holds_changes() {
        ", or in sealed rounds once both operators run `veilsum admit`"
    } else {
        ""
    };
    Ok(say(&format!(
        "stream {stream} is erased from this folder. Its readings stop counting now{held}; \
         the servers remove all of it within their `erase_within`"
    ))?)
}

/// Fails with the last of the problems, after telling the others.
fn conclude(folder: &Folder, uploaded: Uploaded) -> Outcome {
    for note in uploaded.waiting_note().iter() {
        tell("note", note);
    }
    let mut problems = uploaded.problems(folder.task());
    let last = problems.pop();
    for problem in problems.iter() {
        tell("error", &problem.to_string());
    }
    last.map_or(Ok(()), |problem| Err(problem.into()))
}

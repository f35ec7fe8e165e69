//! `agent`.

mod broker;
mod mqtt;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use veilsum_client::agent::{AgentOptions, Inlet, Notice, Totals};
use veilsum_common::Error;
use veilsum_common::text::counted;
use veilsum_folder::{Folder, Party};

use super::arguments::duration;
use crate::files::Encoding;
use crate::{Outcome, say, tell};
use broker::Broker;

#[derive(Args)]
pub(crate) struct Agent {
    /// The gateway's folder, such as trial/devices
    folder: PathBuf,
    /// A table with a row of attributes and consent for each stream; it is read again when it changes
    #[arg(long, value_name = "FILE")]
    streams: Option<PathBuf>,
    /// The id of the one stream that all the lines are of, where they have no key for it
    #[arg(long, value_name = "ID")]
    stream: Option<String>,
    #[command(flatten)]
    encoding: Encoding,
    /// Give a line without a time the time at which it arrives
    #[arg(long)]
    time_on_arrival: bool,
    /// How long the input must pause before a round that has ended is sent
    #[arg(long, value_name = "LENGTH", default_value = "5s", value_parser = positive_duration)]
    pause: Duration,
    /// How long such a round waits at most; also how often the leader is asked for amendments
    #[arg(long, value_name = "LENGTH", default_value = "1m", value_parser = positive_duration)]
    max_wait: Duration,
    /// At the end of the input, how long to keep trying while the leader is down or busy
    #[arg(long, value_name = "LENGTH", default_value = veilsum_common::defaults::RETRY_FOR, value_parser = duration)]
    retry_for: Duration,
    #[command(flatten)]
    broker: Broker,
}

fn positive_duration(text: &str) -> Result<Duration, Error> {
    Some(duration(text)?)
        .filter(|length| !length.is_zero())
        .ok_or_else(|| Error::new("the length is 0", "give 1s or more"))
}

pub(super) fn run(arguments: &Agent) -> Outcome {
    let folder = Folder::open(&arguments.folder)?;
    folder.expect(Party::Devices)?;
    let subscription = arguments.broker.subscription(&folder)?;
    let options = AgentOptions {
        streams: arguments.streams.clone(),
        encoding: arguments.encoding.label.clone(),
        stream: arguments.stream.clone(),
        takes_arrival_time: arguments.time_on_arrival,
        pause: arguments.pause,
        max_wait: arguments.max_wait,
        retry_for: arguments.retry_for,
    };
    let agent = veilsum_client::agent::Agent::open(&folder, options)?;
    let inlet = agent.inlet();
    stop_on_signal(agent.inlet())
        .map_err(|error| Error::new(format!("cannot listen for signals: {error}"), "raise the limit on open files"))?;
    std::thread::spawn(move || match subscription {
        Some(subscription) => subscription.run(&inlet),
        None => inlet.read_lines("standard input", std::io::stdin()),
    });
    let stopper = agent.inlet();
    let totals = agent.run(&mut |notice| match notice {
        Notice::Note(note) => tell("note", &note),
        Notice::Warning(problem) => tell("warning", &problem.to_string()),
        Notice::Refused(problem) => tell("error", &problem.to_string()),
    })?;
    say(&summary(&totals))?;
    match (totals.failure, totals.refused, totals.refused_rows) {
        (Some(problem), ..) => Err(problem.into()),
        (_, 0, 0) => Ok(()),
        // A service that is told to stop has not failed, whatever it refused in its weeks of running.
        _ if stopper.is_stopped() => Ok(()),
        (_, lines, rows) => {
            let counts = [(lines, "line"), (rows, "row")].into_iter().filter(|&(count, _)| count > 0);
            let counts = Vec::from_iter(counts.map(|(count, noun)| counted(count, noun))).join(" and ");
            Err(Error::new(format!("refused {counts}"), "see the errors above; all the rest is recorded").into())
        }
    }
}

fn summary(totals: &Totals) -> String {
    let rare = |counts: &[(u64, &str)]| -> String {
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, name)| format!(", {count} {name}")).collect()
    };
    let lines = rare(&[
        (totals.skipped, "without a value"),
        (totals.left_out, "of withdrawn or erased streams"),
        (totals.redelivered, "delivered again"),
    ]);
    let rows = rare(&[
        (totals.revised, "revised"),
        (totals.held, "held"),
        (totals.received, "received"),
        (totals.refused_rows, "refused"),
        (totals.open, "open"),
    ]);
    format!("lines: {} read, {} refused{lines}\nrows: {} accepted{rows}", totals.lines, totals.refused, totals.accepted)
}

/// Stops the agent at SIGTERM or Ctrl-C.
fn stop_on_signal(inlet: Inlet) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let signal = runtime.block_on(async { veilsum_http::server::stop_signal() })?;
    std::thread::spawn(move || {
        runtime.block_on(signal);
        inlet.stop();
    });
    Ok(())
}

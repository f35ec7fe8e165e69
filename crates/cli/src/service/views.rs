//! `view`: saved queries, asked once for each new bucket of time.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use veilsum_client::{Refreshed, Views, connect, round_of};
use veilsum_common::Error;
use veilsum_common::text::counted;
use veilsum_folder::Folder;
use veilsum_sql::{Inquiry, Split};
use veilsum_task::Epsilon;

use super::arguments::duration;
use crate::arguments::svg_path;
use crate::output::Format;
use crate::progress::spinner;
use crate::{Outcome, draw, say, show, tell};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Save a query that is grouped by a bucket of time; this spends nothing yet
    #[command(after_help = "Example:\n  veilsum view add trial/analyst daily --epsilon 1 --from 2026-03-01 \\\n    \
                            --sql \"SELECT time::date AS day, SUM(kwh) AS kwh FROM readings GROUP BY day\"")]
    Add(Add),
    /// Ask for the buckets that have become complete; this is safe to repeat or interrupt
    #[command(after_help = "Example:\n  veilsum view refresh trial/analyst")]
    Refresh {
        #[command(flatten)]
        analyst: Analyst,
        /// The views to refresh [default: all]
        names: Vec<String>,
    },
    /// List the views, and say if the budget cannot pay for their next buckets
    #[command(after_help = "Example:\n  veilsum view list trial/analyst")]
    List {
        #[command(flatten)]
        analyst: Analyst,
        /// How to print the list
        #[arg(long, value_enum, default_value_t = Format::Table)]
        format: Format,
    },
    /// Print a view's rows, at no cost and with no server
    #[command(after_help = "Example:\n  veilsum view show trial/analyst daily --plot daily.svg")]
    Show {
        /// The analyst's folder
        folder: PathBuf,
        /// The view
        name: String,
        /// How to print the rows; notes always go to standard error
        #[arg(long, value_enum, default_value_t = Format::Table)]
        format: Format,
        /// Also draw the rows
        #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
        plot: Option<PathBuf>,
    },
    /// Delete a view and its rows; this refunds nothing
    #[command(after_help = "Example:\n  veilsum view drop trial/analyst daily")]
    Drop {
        /// The analyst's folder
        folder: PathBuf,
        /// The view
        name: String,
    },
}

#[derive(Args)]
pub(crate) struct Analyst {
    /// The analyst's folder
    folder: PathBuf,
    /// How long to keep trying while a server is down or busy
    #[arg(long, value_name = "LENGTH", default_value = "3s", value_parser = duration)]
    retry_for: Duration,
}

#[derive(Args)]
pub(crate) struct Add {
    #[command(flatten)]
    analyst: Analyst,
    /// What to call the view, in lower-case letters, digits, _ and -
    name: String,
    /// A SELECT that is grouped by time, time::date, date_trunc or time_bucket
    #[arg(long, allow_hyphen_values = true)]
    sql: String,
    /// In dp mode, the most to spend from each period, shared among its buckets [default: a quarter of the budget]
    #[arg(long, value_name = "E", allow_negative_numbers = true, value_parser = str::parse::<Epsilon>)]
    epsilon: Option<Epsilon>,
    /// In dp mode, a weight for each selected aggregate, by which they share epsilon
    #[arg(long, value_name = "WEIGHTS", value_parser = str::parse::<Split>)]
    split: Option<Split>,
    /// For a task with consent, what the view is for
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    request: Option<String>,
    /// Start with the bucket that holds this time [default: the SQL's lower bound, or the latest complete bucket]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
}

pub(super) fn run(command: &Command) -> Outcome {
    match command {
        Command::Add(arguments) => add(arguments),
        Command::Refresh { analyst, names } => refresh(analyst, names),
        Command::List { analyst, format } => {
            let folder = Folder::open(&analyst.folder)?;
            let views = Views::open(&folder)?;
            show(&views.list()?, *format)?;
            tell_notes(&views.warnings(&connect(&folder, analyst.retry_for)?));
            Ok(())
        }
        Command::Show { folder, name, format, plot } => {
            let view = Views::open(&Folder::open(folder)?)?.read(name)?;
            show(&view.table, *format)?;
            plot.as_ref().map_or(Ok(()), |path| draw(&view.table, name, &view.sql, path))
        }
        Command::Drop { folder, name } => Ok(Views::open(&Folder::open(folder)?)?.remove(name)?),
    }
}

fn add(arguments: &Add) -> Outcome {
    let folder = Folder::open(&arguments.analyst.folder)?;
    let (views, leader) = (Views::open(&folder)?, connect(&folder, arguments.analyst.retry_for)?);
    let from = arguments.from.as_ref().map(|time| round_of(folder.task(), time)).transpose()?;
    let inquiry = Inquiry::from(&arguments.sql).with_epsilon(arguments.epsilon);
    let inquiry = inquiry.with_split(arguments.split.clone().unwrap_or_default());
    tell_notes(&views.add(&leader, &arguments.name, inquiry.with_request(arguments.request.as_deref()), from)?);
    Ok(())
}

fn refresh(analyst: &Analyst, names: &[String]) -> Outcome {
    let folder = Folder::open(&analyst.folder)?;
    let (views, leader) = (Views::open(&folder)?, connect(&folder, analyst.retry_for)?);
    let names = if names.is_empty() { views.names()? } else { names.to_vec() };
    if names.is_empty() {
        tell("note", "there are no views; add one with `veilsum view add`");
    }
    let mut problems: Vec<Error> = Vec::new();
    for name in &names {
        let waiting = spinner("refreshing");
        let Refreshed { buckets, notes, problem, .. } = views.refresh(&leader, name, &mut getrandom::SysRng);
        drop(waiting);
        tell_notes(&notes);
        if buckets > 0 || problem.is_none() {
            say(&format!("{name}: {}", counted(buckets, "new bucket")))?;
        }
        problems.extend(problem);
    }
    let last = problems.pop();
    for problem in &problems {
        tell("error", &problem.to_string());
    }
    last.map_or(Ok(()), |problem| Err(problem.into()))
}

pub(super) fn tell_notes(notes: &[String]) {
    for note in notes {
        tell("note", note);
    }
}

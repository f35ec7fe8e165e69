//! The command line. Wrong usage exits with status 2.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use veilsum_sql::{Inquiry, Split, Tolerance};
use veilsum_task::Epsilon;

use crate::check::Check;
use crate::files::Files;
use crate::init::Init;
use crate::output::Format;
use crate::service::arguments as service;

/// SQL over data streams that no server can read
#[derive(Parser)]
#[command(name = "veilsum", version, max_term_width = 100, after_help = "Start with: veilsum demo")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Encrypt and query a made-up fleet of meters, and show what each party sees
    #[command(after_help = "Example:\n  veilsum demo")]
    Demo,
    /// Print a task file that fits some files
    #[command(after_help = "Examples:\n  veilsum init readings.csv --streams homes.csv > task.toml\n  \
                            veilsum init export.csv --id \"Supply point\" --timezone Europe/Paris > task.toml")]
    Init(Box<Init>),
    /// Show a task's sizes and costs, or compare ranges for dp mode on a sample
    #[command(after_help = "Examples:\n  veilsum check task.toml\n  \
                            veilsum check task.toml readings.csv --streams homes.csv --fleet 5000")]
    Check(Check),
    /// Encrypt some files and answer a query over them, with every role in this process
    #[command(after_help = "Example:\n  veilsum run task.toml readings.csv --streams homes.csv \\\n    \
                            --sql \"SELECT tariff, SUM(kwh) FROM readings GROUP BY tariff\"")]
    Run(Run),
    #[command(flatten)]
    Service(service::Command),
    /// Add up many parties' vectors through one aggregator that can read none of them
    #[command(subcommand, after_help = "Start with: veilsum sum run --help")]
    Sum(crate::sum::arguments::Command),
    /// Rules, votes and search over secrets, on two servers that never talk
    #[command(subcommand, after_help = "Start with: veilsum hss run --help")]
    Hss(crate::hss::Command),
    /// Set up and run the servers that give pseudonyms
    #[command(subcommand, after_help = "Start with: veilsum oprf deal --help")]
    Oprf(crate::oprf::arguments::Command),
    /// Replace a column by pseudonyms that no single server can compute or link
    #[command(after_help = "Example:\n  veilsum pseudonymize trial/client readings.csv --column meter --out safe.csv")]
    Pseudonymize(crate::oprf::arguments::Pseudonymize),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example:\n  veilsum completions bash > ~/.local/share/bash-completion/completions/veilsum")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[derive(Args)]
pub(crate) struct Run {
    /// The task file; `veilsum init` drafts one
    pub(crate) task: PathBuf,
    #[command(flatten)]
    pub(crate) files: Files,
    #[command(flatten)]
    pub(crate) asking: Asking,
}

#[derive(Args)]
pub(crate) struct Asking {
    /// A SELECT over the table `readings`, or EXPLAIN of one
    #[arg(long, allow_hyphen_values = true)]
    pub(crate) sql: String,
    /// For a task with consent, what the query is for; only the streams that admit it count
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    pub(crate) request: Option<String>,
    /// For a task in dp mode, what to spend from the budget of each period that the query touches
    #[arg(long, value_name = "E", allow_negative_numbers = true, value_parser = str::parse::<Epsilon>)]
    pub(crate) epsilon: Option<Epsilon>,
    /// In place of --epsilon, spend the least that keeps 95% of values within this error, such as 2% or 500
    #[arg(long, value_name = "SIZE", conflicts_with = "epsilon", allow_negative_numbers = true, value_parser = str::parse::<Tolerance>)]
    pub(crate) error: Option<Tolerance>,
    /// In dp mode, a weight for each selected aggregate's share of epsilon, such as 3,1
    #[arg(long, value_name = "WEIGHTS", allow_hyphen_values = true, value_parser = str::parse::<Split>)]
    pub(crate) split: Option<Split>,
    /// How to print the result; notes always go to standard error
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub(crate) format: Format,
    /// Also draw the result, as lines over time or as bars
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    pub(crate) plot: Option<PathBuf>,
}

impl Asking {
    pub(crate) fn inquiry(&self) -> Inquiry {
        Inquiry::from(&self.sql)
            .with_epsilon(self.epsilon)
            .with_request(self.request.as_deref())
            .with_split(self.split.clone().unwrap_or_default())
    }
}

/// Insisting on the extension also keeps a slip from overwriting the data.
pub(crate) fn svg_path(text: &str) -> Result<PathBuf, &'static str> {
    let is_svg = Path::new(text).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    if is_svg { Ok(text.into()) } else { Err("charts are SVG, so the name must end in .svg") }
}

pub(crate) fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "veilsum", &mut script);
    script
}

pub(crate) fn parse(words: impl IntoIterator<Item = OsString>) -> Command {
    let command = Arguments::parse_from(words).command;
    let (task, readings, streams) = match &command {
        Command::Init(init) => (None, &init.files.readings, &init.files.reading.streams),
        Command::Check(check) => (Some(&check.task), &check.readings, &check.reading.streams),
        Command::Run(Run { task, files, .. }) => (Some(task), &files.readings, &files.reading.streams),
        Command::Service(service::Command::Upload(upload)) => (None, &upload.readings, &upload.reading.streams),
        _ => return command,
    };
    if readings.iter().chain(streams).chain(task).filter(|path| *path == Path::new("-")).count() > 1 {
        Arguments::command()
            .error(ErrorKind::ArgumentConflict, "standard input (-) can stand for one file only")
            .exit();
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_help(command: &clap::Command, path: &str) {
        assert!(command.get_about().is_some() && command.get_arguments().all(|one| one.get_help().is_some()), "{path}");
        for inner in command.get_subcommands() {
            check_help(inner, &format!("{path} {}", inner.get_name()));
        }
        if command.has_subcommands() {
            return;
        }
        let help = command.get_after_help().map(|help| help.to_string().replace("\\\n", "")).unwrap_or_default();
        let examples: Vec<&str> = help.lines().map(str::trim).filter(|line| line.starts_with("veilsum ")).collect();
        assert!(examples.iter().any(|example| example.starts_with(path)), "{path} has no example");
        for example in examples {
            let words = shlex::split(example).unwrap().into_iter().take_while(|word| word != ">");
            Arguments::try_parse_from(words).map(drop).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }

    #[test]
    fn every_command_explains_its_options_and_has_an_example_that_parses() {
        check_help(&Arguments::command(), "veilsum");
    }
}

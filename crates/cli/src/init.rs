//! `init`.

use std::io::{self, IsTerminal, Write};

use clap::Args;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use veilsum_common::text::printable;
use veilsum_ingest::{DraftOptions, Question};
use veilsum_tabular::Source;

use crate::files::Files;
use crate::{Outcome, print, tell};

#[derive(Args)]
pub(crate) struct Init {
    #[command(flatten)]
    pub(crate) files: Files,
    /// The column of a stream's id, which servers see; repeat it for an id of several columns
    #[arg(long, value_name = "HEADER")]
    id: Vec<String>,
    /// Take each file for one stream, whose id is the file's name
    #[arg(long, value_name = "WHAT", value_parser = ["file_name"], conflicts_with = "id")]
    stream_from: Option<String>,
    /// The column of times; repeat it for the dates and then the times of day
    #[arg(long, value_name = "HEADER")]
    time: Vec<String>,
    /// How times are written, such as %d/%m/%Y, where the files do not show it
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// Which end of its interval a time is
    #[arg(long, value_name = "WHICH", value_parser = ["start", "end"])]
    time_marks: Option<String>,
    /// The length of a round, such as 1h [default: as the times suggest]
    #[arg(long, value_name = "LENGTH")]
    step: Option<String>,
    /// The zone of days, and of times without an offset, such as Europe/Paris
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Read a time that comes twice, as clocks go back, by the order of the rows
    #[arg(long, value_name = "HOW", value_parser = ["file_order"])]
    repeated_hour: Option<String>,
    /// What to make of several rows of one stream in one round
    #[arg(long, value_name = "HOW", value_parser = ["sum", "mean", "last", "min", "max", "count"])]
    combine: Option<String>,
    /// Whether rows with the same stream, time and values count once, or each
    #[arg(long, value_name = "HOW", value_parser = ["once", "each"], requires = "combine")]
    repeats: Option<String>,
    /// A secret category of each reading, such as a screen or an error code, for queries to filter and group by
    #[arg(long, value_name = "HEADER")]
    dimension: Vec<String>,
    /// A column each of whose values is a measure of its own, such as import and export
    #[arg(long, value_name = "HEADER")]
    split: Option<String>,
    /// A register that counts up, whose rise is the use
    #[arg(long, value_name = "HEADER")]
    cumulative: Vec<String>,
    /// A column that only looks like a register
    #[arg(long, value_name = "HEADER")]
    not_cumulative: Vec<String>,
    /// A value that stands for none, such as -999
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// A value that only looks like one
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    not_missing: Vec<String>,
    /// An attribute whose values are no secret, to be listed even if only a few streams have one
    #[arg(long, value_name = "HEADER")]
    public: Vec<String>,
    /// The column of consent, if it is not headed "consent"
    #[arg(long, value_name = "HEADER")]
    consent: Option<String>,
    /// A column to leave unread, such as one that only looks like consent
    #[arg(long, value_name = "HEADER")]
    ignore: Vec<String>,
}

impl Init {
    fn options(&self) -> DraftOptions {
        let mut options = DraftOptions::default();
        options.id = self.id.clone();
        options.time = self.time.clone();
        options.time_format = self.time_format.clone();
        options.timezone = self.timezone.clone();
        options.repeated_hour_in_file_order = self.repeated_hour.is_some();
        options.streams_are_files = self.stream_from.is_some();
        options.time_marks = setting(self.time_marks.as_ref());
        options.step = self.step.clone();
        options.combine = setting(self.combine.as_ref()).unwrap_or_default();
        options.repeats = setting(self.repeats.as_ref());
        options.dimensions = self.dimension.clone();
        options.split = self.split.clone();
        options.cumulative = self.cumulative.clone();
        options.not_cumulative = self.not_cumulative.clone();
        options.missing = self.missing.clone();
        options.not_missing = self.not_missing.clone();
        options.encoding = self.files.reading.encoding.label.clone();
        options.public = self.public.clone();
        options.consent = self.consent.clone();
        options.ignore = self.ignore.clone();
        options
    }
}

/// A flag's word, which means what it does in a task.
fn setting<T: DeserializeOwned>(word: Option<&String>) -> Option<T> {
    T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(word?.as_str())).ok()
}

pub(crate) fn run(arguments: &Init) -> Outcome {
    let (readings, streams) = arguments.files.open()?;
    let folder = Some(&arguments.files.readings[0]).filter(|path| path.is_dir()).and_then(|path| path.file_name());
    let name =
        folder.map(|name| name.to_string_lossy().into_owned()).or_else(|| readings.first().and_then(Source::stem));
    let (name, options) = (name.as_deref().unwrap_or("readings"), arguments.options());
    let draft = veilsum_ingest::draft_task_asking(name, &readings, streams.as_ref(), &options, &mut ask)?;
    print(|out| out.write_all(draft.toml.as_bytes()))?;
    for warning in &draft.warnings {
        tell("warning", warning);
    }
    Ok(())
}

/// The position of the choice that someone at a terminal makes.
fn ask(question: &Question) -> Option<usize> {
    let mut screen = Some(io::stderr()).filter(|screen| screen.is_terminal() && io::stdin().is_terminal())?;
    tell("question", &question.cause);
    for (choice, number) in question.choices.iter().zip(1..) {
        writeln!(screen, "  {number}: {} ({})", choice.meaning, printable(&choice.flag)).ok()?;
    }
    let last = question.choices.len();
    let others: Vec<String> = (1..last).map(|number| number.to_string()).collect();
    loop {
        write!(screen, "{} or {last}? ", others.join(", ")).ok()?;
        if let Ok(number) = io::stdin().lines().next()?.ok()?.trim().parse::<usize>()
            && (1..=last).contains(&number)
        {
            return Some(number - 1);
        }
    }
}

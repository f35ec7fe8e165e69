//! Drafting a task from the files that it is for.
//!
//! A survey gives each column a kind, and picks the stream's id and the attributes. Then the real
//! reader loads the files under a lenient draft, and the step and the ranges come from what it
//! read. So whatever would stop `run` stops this too, with the same message.
//!
//! A task is public and servers see ids, so a wrong guess is a leak. Where the files leave doubt,
//! drafting stops and names the option that settles it.

mod attributes;
mod bounds;
mod consent;
mod header;
mod ids;
mod outline;
mod roles;
mod step;
mod survey;
mod times;

use veilsum_common::Error;
use veilsum_common::text::{fold, quote_list};
use veilsum_common::time::Zone;
use veilsum_tabular::Source;
use veilsum_task::{ID_SEPARATOR, Task};

use crate::Dataset;
use survey::Survey;

const PUBLIC_WARNING: &str = "a task is public: every server, device and analyst sees its headers, categories and \
                              ranges. Read the draft before you share it";

/// Shorter ids turn up in a task's name by chance.
const SHORTEST_TELLING_ID: usize = 3;

/// A task file for some data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Draft {
    /// The file's text.
    pub toml: String,
    /// What to check before using it.
    pub warnings: Vec<String>,
}

/// What the files do not show. Problems name each as the flag of `veilsum init`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DraftOptions {
    /// `--id`: the headers that together identify a stream.
    pub id: Vec<String>,
    /// `--time`: the header of the times, or those of the dates and of the times of day.
    pub time: Vec<String>,
    /// `--time-format`: a `strptime` pattern.
    pub time_format: Option<String>,
    /// `--timezone`: the IANA zone whose days are wanted.
    pub timezone: Option<String>,
    /// `--repeated-hour file_order`: whether a time that comes twice is read by the order of the rows.
    pub repeated_hour_in_file_order: bool,
    /// `--combine sum`: whether rows of one stream and time are separate amounts.
    pub sums_rows: bool,
    /// `--public`: the headers whose values may be listed, however few streams have them.
    pub public: Vec<String>,
    /// `--consent`: the header of the policies, if that is not `consent`.
    pub consent: Option<String>,
    /// `--ignore`: the headers to leave unread.
    pub ignore: Vec<String>,
}

/// Drafts a task called `name` that accepts these files.
pub fn draft_task(
    name: &str,
    readings: &[Source],
    streams: Option<&Source>,
    time_format: Option<&str>,
) -> Result<Draft, Error> {
    let options = DraftOptions { time_format: time_format.map(str::to_owned), ..DraftOptions::default() };
    draft_task_with(name, readings, streams, &options)
}

/// Like [`draft_task`], with more options. A `name` that holds a stream's id or an e-mail address is replaced.
pub fn draft_task_with(
    name: &str,
    readings: &[Source],
    streams: Option<&Source>,
    options: &DraftOptions,
) -> Result<Draft, Error> {
    let zone = Zone::named(options.timezone.as_deref().unwrap_or("UTC")).map_err(|problem| problem.at("--timezone"))?;
    let survey = Survey::of(readings, options)?;
    let roster = streams.map(|source| Survey::of(std::slice::from_ref(source), options)).transpose()?;
    let mut outline = roles::assign(&survey, roster.as_ref(), &zone, options)?;
    if !survey.partial.is_empty() {
        outline.warnings.push(format!("left out, as not every file has them: {}", quote_list(&survey.partial)));
    }

    let lenient = Task::parse(&outline.to_lenient_toml())?;
    let dataset = Dataset::read(&lenient, readings, streams, &veilsum_common::Silent)?;
    outline.step = step::fit(&dataset, options)?;
    bounds::fit(&mut outline, &dataset)?;
    if !tells_on_a_stream(name, &dataset) {
        outline.name = name.to_owned();
    }
    drop(dataset);

    let toml = outline.to_toml();
    let task = Task::parse(&toml)?;
    if task.consent().is_some() {
        Dataset::read(&task, readings, streams, &veilsum_common::Silent)?;
    }
    outline.warnings.push(PUBLIC_WARNING.to_owned());
    Ok(Draft { toml, warnings: outline.warnings })
}

/// A task is named after its first file, and an export of one stream is often named after that stream.
fn tells_on_a_stream(name: &str, dataset: &Dataset<'_>) -> bool {
    let name = fold(name);
    let mut ids = dataset.streams.iter().flat_map(|stream| stream.id.split(ID_SEPARATOR));
    name.contains('@') || ids.any(|id| id.len() >= SHORTEST_TELLING_ID && name.contains(&fold(id)))
}

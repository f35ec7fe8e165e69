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
mod column;
mod consent;
mod dimensions;
mod doubts;
mod header;
mod ids;
mod measures;
mod options;
mod outline;
mod privacy;
mod roles;
mod step;
mod survey;
mod times;

use veilsum_common::text::{fold, quote_list};
use veilsum_common::{Error, Silent};
use veilsum_tabular::Source;
use veilsum_task::{ID_SEPARATOR, Task};

use crate::Dataset;
pub(crate) use header::names_an_end;
use options::Stop;
pub use options::{Choice, DraftOptions, Question};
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
    draft_task_asking(name, readings, streams, options, &mut |_| None)
}

/// Like [`draft_task_with`], but puts a question to `ask`, which may give the position of a choice. One without an answer
/// is an error.
pub fn draft_task_asking(
    name: &str,
    readings: &[Source],
    streams: Option<&Source>,
    options: &DraftOptions,
    ask: &mut dyn FnMut(&Question) -> Option<usize>,
) -> Result<Draft, Error> {
    let mut options = options.clone();
    options.streams_are_files |= options.id.is_empty() && readings.iter().any(|source| source.stream().is_some());
    let decoded = |source: &Source| source.clone().or_encoding(options.encoding.as_deref());
    let (readings, streams) =
        (readings.iter().map(decoded).collect::<Result<Vec<_>, _>>()?, streams.map(decoded).transpose()?);
    loop {
        match attempt(name, &readings, streams.as_ref(), &options) {
            Ok(draft) => return Ok(draft),
            Err(Stop::Refused(problem)) => return Err(problem),
            Err(Stop::Unsure(question)) => match ask(&question).and_then(|choice| question.choices.get(choice)) {
                Some(choice) => (choice.apply)(&mut options),
                None => return Err((*question).into()),
            },
        }
    }
}

fn attempt(name: &str, readings: &[Source], streams: Option<&Source>, options: &DraftOptions) -> Result<Draft, Stop> {
    let survey = Survey::of(readings, options)?;
    let roster = streams.map(|source| Survey::of(std::slice::from_ref(source), options)).transpose()?;
    let mut outline = roles::assign(&survey, roster.as_ref(), options)?;
    for (headers, reason) in
        [(&survey.partial, "not every file has them"), (&survey.unreadable, "they are nested, or head several columns")]
    {
        outline
            .warnings
            .extend((!headers.is_empty()).then(|| format!("left out, as {reason}: {}", quote_list(headers))));
    }
    // A pipe has no name, but the draft does not depend on one.
    let is_nameless =
        |source: &Source| outline.stream.is_empty() && source.stream().is_none() && source.stem().is_none();
    let named = |source: &Source| {
        if is_nameless(source) { source.clone().of_stream(Some(source.name())) } else { source.clone() }
    };
    let readings: Vec<Source> = readings.iter().map(named).collect();

    let lenient = Task::parse(&outline.to_lenient_toml())?;
    let mut dataset = Dataset::read(&lenient, &readings, streams, &Silent)?;
    doubts::check(&outline, &dataset)?;
    outline.step = step::fit(&dataset, options)?;
    let stepped = Task::parse(&outline.to_lenient_toml())?;
    dataset.task = &stepped;
    bounds::fit(&mut outline, &dataset)?;
    if !tells_on_a_stream(name, &dataset) {
        outline.name = name.to_owned();
    }
    drop(dataset);

    let toml = outline.to_toml();
    let task = Task::parse(&toml)?;
    if task.consent().is_some() {
        Dataset::read(&task, &readings, streams, &Silent)?;
    }
    outline.warnings.push(PUBLIC_WARNING.to_owned());
    Ok(Draft { toml, warnings: outline.warnings })
}

/// A task is named after its first file, and an export of one stream is often named after that stream.
fn tells_on_a_stream(name: &str, dataset: &Dataset<'_>) -> bool {
    let name = fold(name);
    let mut ids = dataset.streams.iter().flat_map(|stream| stream.id.split(ID_SEPARATOR));
    name.contains('@')
        || ids.any(|id| name == fold(id) || (id.len() >= SHORTEST_TELLING_ID && name.contains(&fold(id))))
}

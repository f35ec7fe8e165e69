//! What the files do not show, and the questions that ask for it.

use veilsum_common::Error;
use veilsum_common::text::fold;
use veilsum_task::{Combine, Repeats, TimeMarks};

/// What the files do not show. Problems name each as the flag of `veilsum init`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DraftOptions {
    /// `--id`: the headers that together identify a stream.
    pub id: Vec<String>,
    /// `--stream-from file_name`: whether each file is one stream.
    pub streams_are_files: bool,
    /// `--time`: the header of the times, or those of the dates and of the times of day.
    pub time: Vec<String>,
    /// `--time-format`: a `strptime` pattern.
    pub time_format: Option<String>,
    /// `--time-marks`: which end of its interval a time is.
    pub time_marks: Option<TimeMarks>,
    /// `--timezone`: the IANA zone whose days are wanted.
    pub timezone: Option<String>,
    /// `--step`: the length of a round.
    pub step: Option<String>,
    /// `--repeated-hour file_order`: whether a time that comes twice is read by the order of the rows.
    pub repeated_hour_in_file_order: bool,
    /// `--combine`: what the rows of one stream and round make, in every measure but a register.
    pub combine: Combine,
    /// `--repeats`: what rows with the same stream, time and values are.
    pub repeats: Option<Repeats>,
    /// `--dimension`: the headers of secret categories of each reading.
    pub dimensions: Vec<String>,
    /// `--split`: the header of a column each of whose values is a measure of its own.
    pub split: Option<String>,
    /// `--cumulative`: the headers of registers.
    pub cumulative: Vec<String>,
    /// `--not-cumulative`: the headers that only look like those.
    pub not_cumulative: Vec<String>,
    /// `--missing`: further spellings of a missing value.
    pub missing: Vec<String>,
    /// `--not-missing`: the values that only look like those.
    pub not_missing: Vec<String>,
    /// `--encoding`: that of text without a byte order mark.
    pub encoding: Option<String>,
    /// `--public`: the headers whose values may be listed, however few streams have them.
    pub public: Vec<String>,
    /// `--consent`: the header of the policies, if that is not `consent`.
    pub consent: Option<String>,
    /// `--ignore`: the headers to leave unread.
    pub ignore: Vec<String>,
}

pub(super) fn is_in(named: &[String], header: &str) -> bool {
    named.iter().any(|named| fold(named) == fold(header))
}

/// One way to read the files.
pub struct Choice {
    /// What it says of them, as in "if they are starts".
    pub meaning: &'static str,
    /// The flag that gives it.
    pub flag: String,
    pub(super) apply: Box<dyn Fn(&mut DraftOptions)>,
}

impl Choice {
    pub(super) fn new(
        meaning: &'static str,
        flag: impl Into<String>,
        apply: impl Fn(&mut DraftOptions) + 'static,
    ) -> Choice {
        Choice { meaning, flag: flag.into(), apply: Box::new(apply) }
    }
}

/// Evidence for two or more readings of the files that give different results.
pub struct Question {
    /// The evidence.
    pub cause: String,
    /// The readings.
    pub choices: Vec<Choice>,
}

veilsum_core::opaque_debug!(Choice, Question);

impl From<Question> for Error {
    fn from(Question { cause, choices }: Question) -> Error {
        let ways: Vec<String> = choices.iter().map(|choice| format!("{} if {}", choice.flag, choice.meaning)).collect();
        Error::new(cause, format!("add {}", ways.join(", or ")))
    }
}

/// Why an attempt at a draft ends.
pub(super) enum Stop {
    Refused(Error),
    Unsure(Box<Question>),
}

impl Stop {
    pub(super) fn asking(cause: String, choices: impl Into<Vec<Choice>>) -> Stop {
        Stop::Unsure(Box::new(Question { cause, choices: choices.into() }))
    }
}

impl From<Error> for Stop {
    fn from(problem: Error) -> Stop {
        Stop::Refused(problem)
    }
}

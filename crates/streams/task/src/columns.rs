//! How a task's input files are laid out.

use serde::Deserialize;
use veilsum_common::fixed_point::DecimalMark;

/// Where a file keeps its times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One row for each reading.
    Long {
        /// The header of the column of times, or of dates.
        time: String,
        /// The header of the column of times of day, where they are apart from the dates.
        time_of_day: Option<String>,
    },
    /// One row for each stream, and one column for each time.
    Wide,
    /// One row for each stream and day, and one column for each time of day.
    Slots {
        /// The header of the column of dates.
        date: String,
    },
}

/// Which end of its interval a time is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeMarks {
    /// A reading belongs to the round that holds its time.
    Start,
    /// A reading belongs to the round that holds the moment before its time.
    End,
}

/// How to read a time without an offset in the hour that repeats when clocks go back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RepeatedHour {
    /// Stop, if the two readings of the time fall in different rounds.
    #[default]
    Error,
    /// A stream's first row with that time is the earlier one, or the later one if its rows are newest first.
    FileOrder,
}

/// The `[columns]` section.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Columns {
    /// The headers that together identify a stream. With none, each file is one stream.
    pub stream: Vec<String>,
    /// Where the times are.
    pub layout: Layout,
    /// What its times mark, if the task says.
    pub time_marks: Option<TimeMarks>,
    /// Further spellings of a missing value.
    pub missing: Vec<String>,
    /// The label of the encoding of text without a byte order mark.
    pub encoding: Option<String>,
    /// A `strptime` pattern for times that detection cannot settle.
    pub time_format: Option<String>,
    /// The decimal mark, for numbers that detection cannot settle.
    pub decimal_mark: Option<DecimalMark>,
    /// How to read the repeated hour.
    pub repeated_hour: RepeatedHour,
    /// The headers that are left unread on purpose, though they may look like consent.
    pub ignore: Vec<String>,
}

impl Columns {
    /// How many parts a stream's id has.
    pub fn id_parts(&self) -> usize {
        self.stream.len().max(1)
    }

    /// The microseconds by which a reading's moment comes before its time.
    pub fn lead(&self) -> i64 {
        (self.time_marks == Some(TimeMarks::End)).into()
    }
}

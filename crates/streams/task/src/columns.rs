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
}

/// How to read a time without an offset in the hour that repeats when clocks go back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RepeatedHour {
    /// Stop, if the two readings of the time fall in different rounds.
    #[default]
    Error,
    /// A stream's first row with that time is the earlier one, and any other the later one.
    FileOrder,
}

/// The `[columns]` section.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Columns {
    /// The headers that together identify a stream. There is at least one.
    pub stream: Vec<String>,
    /// Where the times are.
    pub layout: Layout,
    /// A `strptime` pattern for times that detection cannot settle.
    pub time_format: Option<String>,
    /// The decimal mark, for numbers that detection cannot settle.
    pub decimal_mark: Option<DecimalMark>,
    /// How to read the repeated hour.
    pub repeated_hour: RepeatedHour,
    /// The headers that are left unread on purpose, though they may look like consent.
    pub ignore: Vec<String>,
}

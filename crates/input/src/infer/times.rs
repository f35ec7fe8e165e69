//! Which columns hold a reading's time.

use veilsum_task::text::{fold, quote};

use super::roles::has_word;
use super::survey::{Column, Survey};
use crate::date::{self, Moment};

const TIME_WORDS: [&str; 6] = ["time", "date", "day", "ts", "epoch", "hour"];

/// The column of times, followed by that of times of day if the first holds dates alone.
pub(super) fn columns(survey: &Survey<'_>) -> Vec<usize> {
    let columns = || survey.columns.iter().enumerate();
    // Long numbers can pass for Unix times, so a column of them must also be named like a time.
    let is_time = |column: &Column| column.is_temporal() && (!column.is_numeric() || has_word(column, &TIME_WORDS));
    // The one that changes most is the reading's own time, and not a date of joining.
    let found = columns().filter(|(_, column)| is_time(column)).rev().max_by_key(|(_, column)| column.values.len());
    let Some((time, dates)) = found else { return Vec::new() };

    let is_time_of_day = |column: &Column| {
        let is_clock = |text: &String| {
            (text.contains(':') || fold(&column.header) == "hour")
                && date::parse(&format!("2000-01-01 {text}"), 100).is_ok()
        };
        !column.values.is_empty() && column.values.values().all(is_clock)
    };
    let has_dates_alone = moments(dates).all(|(_, moment)| moment.time.is_none());
    let time_of_day = columns().find(|(_, column)| has_dates_alone && is_time_of_day(column));
    [time].into_iter().chain(time_of_day.map(|(position, _)| position)).collect()
}

/// A draft's days are UTC's, which moves a local midnight into the day before.
pub(super) fn offset_warning(survey: &Survey<'_>, time: &[usize]) -> Option<String> {
    let (text, _) = moments(&survey.columns[*time.first()?]).find(|(_, moment)| moment.offset.unwrap_or(0) != 0)?;
    Some(format!(
        "times such as {} are not in UTC; set `timezone`, and check `step`, so that days are local ones",
        quote(text)
    ))
}

fn moments(column: &Column) -> impl Iterator<Item = (&String, Moment)> {
    column.values.values().filter_map(|text| Some((text, date::parse(text, 100).ok()?)))
}

//! Which columns hold a reading's time, and in which zone.

use veilsum_common::Error;
use veilsum_common::text::fold;
use veilsum_common::time::Zone;
use veilsum_tabular::date;

use super::DraftOptions;
use super::column::Column;
use super::header::{self, Naming};
use super::survey::Survey;

const TIME_AFFIXES: [&str; 6] = ["time", "date", "day", "ts", "epoch", "hour"];

/// The column of times, followed by that of times of day if the first holds dates alone. The wide layout has none.
pub(super) fn columns(survey: &Survey<'_>, id: &[usize], options: &DraftOptions) -> Result<Vec<usize>, Error> {
    let given = survey.require(&options.time, "--time")?;
    if given.len() > 2 || given.iter().any(|position| id.contains(position)) {
        let cause = "--time names more than two columns, or one that --id names too";
        return Err(Error::new(cause, "name one column, or the dates' and then the times'"));
    }
    if !given.is_empty() {
        return Ok(given);
    }
    let timed: Vec<&Column> = survey.columns.iter().filter(|column| column.is_headed_by_time).collect();
    if timed.iter().any(|column| column.is_temporal() && (timed.len() == 1 || !column.is_numeric())) {
        return Err(survey.stop("the first row is a reading, and not a header", "add a row that names the columns"));
    }
    let found = if timed.len() > 1 && !survey.has_slots { Vec::new() } else { find(survey, id) };
    if found.is_empty() && (timed.is_empty() || survey.has_slots) {
        let fix = "write them like 2024-03-31 14:30, or give --time-format, or name their column with --time";
        return Err(survey.stop("no column holds dates or times", fix));
    }
    Ok(found)
}

fn find(survey: &Survey<'_>, id: &[usize]) -> Vec<usize> {
    let positions = || survey.plain_columns().filter(|position| !id.contains(position));
    let is_time = |column: &Column| {
        // Long numbers can pass for Unix times, so a column of them must also be named like a time.
        let header = fold(&column.header);
        let has_affix = TIME_AFFIXES.iter().any(|affix| header.starts_with(affix) || header.ends_with(affix));
        let is_named =
            header::names_a_time(&column.header) || (has_affix && header::naming(&column.header) == Naming::None);
        column.is_temporal() && (!column.is_numeric() || is_named)
    };
    // The one that changes most is the reading's own time, and not a date of joining. The ends of intervals can
    // touch one day more than their starts.
    let changes = |column: &Column| column.values.len() + usize::from(!header::names_an_end(&column.header));
    let times: Vec<usize> = positions().filter(|&position| is_time(&survey.columns[position])).collect();
    let Some(&time) = times.iter().rev().max_by_key(|&&position| changes(&survey.columns[position])) else {
        return Vec::new();
    };

    let is_time_of_day = |column: &Column| {
        let is_clock = |text: &String| {
            (text.contains(':') || (text.len() <= 2 && header::names_an_hour(&column.header)))
                && date::parse(&format!("2000-01-01 {text}"), 100).is_ok()
        };
        !column.values.is_empty() && column.values.values().all(is_clock)
    };
    let mut moments = survey.columns[time].values.values().filter_map(|text| date::parse(text, 100).ok());
    let has_dates_alone =
        !survey.has_slots && moments.all(|moment| moment.time.unwrap_or(0) == 0 && moment.offset.is_none());
    let time_of_day = (positions().filter(|&position| has_dates_alone && is_time_of_day(&survey.columns[position])))
        .min_by_key(|&position| {
            header::names_an_end(&survey.columns[position].header) != header::names_an_end(&survey.columns[time].header)
        });
    [time].into_iter().chain(time_of_day).collect()
}

/// The zone that is given, or that the times name. Only Europe's abbreviations each stand for one set of rules.
pub(super) fn zone(survey: &Survey<'_>, time: &[usize], options: &DraftOptions) -> Result<Option<Zone>, Error> {
    let named = time.iter().find_map(|&position| match survey.columns[position].zone.as_deref()? {
        "wet" | "west" => Some("WET"),
        "cet" | "cest" => Some("CET"),
        "eet" | "eest" => Some("EET"),
        _ => None,
    });
    options.timezone.as_deref().or(named).map(Zone::named).transpose().map_err(|problem| problem.at("--timezone"))
}

//! The step, from the readings' times, and whether their zone is in doubt.

use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_common::time::{DAY, HOUR, Instant, MINUTE, SECOND};
use veilsum_task::{Calendar, Combine};

use super::DraftOptions;
use crate::Dataset;
use crate::register::MAX_SPREAD_ROUNDS;

/// The steps below a day, longest first. Each is a fixed length from a midnight.
const SHORT_STEPS: [(&str, i64); 8] = [
    ("1h", HOUR),
    ("30m", 30 * MINUTE),
    ("15m", 15 * MINUTE),
    ("10m", 10 * MINUTE),
    ("5m", 5 * MINUTE),
    ("1m", MINUTE),
    ("30s", 30 * SECOND),
    ("10s", 10 * SECOND),
];

const ZONE_FIX: &str =
    "name the zone whose days you want with --timezone, such as --timezone Europe/Paris or --timezone UTC";

pub(super) fn fit(dataset: &Dataset<'_>, options: &DraftOptions) -> Result<String, Error> {
    // An offset does not say when clocks change, so it never settles the zone.
    let local = dataset.files.iter().find_map(|file| file.signs.first_local.as_ref());
    if let (Some((time, place)), None) = (local, &options.timezone) {
        let cause = format!("{} is not in UTC, and its offset does not say which zone it is in", quote(time));
        return Err(Error::new(cause, ZONE_FIX).at(place));
    }

    match &options.step {
        Some(step) => Calendar::new(step, dataset.task.calendar().zone().clone())
            .map(|_| step.clone())
            .map_err(|problem| problem.at("--step")),
        None => of_times(dataset, options).map(str::to_owned),
    }
}

fn of_times(dataset: &Dataset<'_>, options: &DraftOptions) -> Result<&'static str, Error> {
    let (zone, measures) = (dataset.task.calendar().zone(), dataset.task.measures());
    let (months, days) = (Calendar::new("1mo", zone.clone())?, Calendar::new("1d", zone.clone())?);
    let starts_a_round = |calendar: &Calendar, time: Instant| calendar.start(calendar.round_of(time)) == time;
    let (mut is_monthly, mut is_daily, mut days_part_times) = (true, true, true);
    // The longest part of an hour that every time is a multiple of, from a midnight.
    let (midnight, mut grid, mut shortest_gap, mut longest_gap) = (days.start(0), HOUR, i64::MAX, 0);
    for mut entries in dataset.streams.iter().flat_map(|stream| stream.log.entries(dataset.task)) {
        entries.iter_mut().for_each(|entry| entry.time += dataset.task.columns().lead());
        entries.dedup_by_key(|entry| entry.time.div_euclid(SECOND));
        for entry in &entries {
            is_monthly = is_monthly && starts_a_round(&months, entry.time);
            is_daily = is_daily && starts_a_round(&days, entry.time);
            grid = greatest_common_divisor(entry.time - midnight, grid);
        }
        for pair in entries.windows(2) {
            shortest_gap = shortest_gap.min(pair[1].time - pair[0].time);
            longest_gap = longest_gap.max(pair[1].time - pair[0].time);
            days_part_times = days_part_times && days.round_of(pair[0].time) != days.round_of(pair[1].time);
        }
    }
    let has_gaps = shortest_gap < i64::MAX;
    if is_daily {
        return Ok(if is_monthly && has_gaps { "1mo" } else { "1d" });
    }

    // Parquet and many exports turn local times into UTC, and lose the zone.
    let is_converted = dataset.files.iter().any(|file| file.signs.has_offset);
    if is_converted && options.timezone.is_none() && has_gaps && shortest_gap >= DAY - HOUR && grid % (15 * MINUTE) == 0
    {
        let cause =
            "the readings are days apart and not at midnight in UTC, so their days may be those of another zone";
        return Err(Error::new(cause, ZONE_FIX));
    }
    // Times on a grid keep it. Others take the longest step that always parts two of them.
    let on_grid = SHORT_STEPS.iter().find(|(_, length)| grid % length == 0);
    if on_grid.is_none() && shortest_gap >= DAY && days_part_times {
        return Ok("1d");
    }
    // Rows that are combined need no round each, and a register's gaps are spread only over so many rounds.
    let has_register = measures.iter().any(|measure| measure.register.is_some());
    let is_too_short = |length: i64| has_register && longest_gap / length >= MAX_SPREAD_ROUNDS;
    if measures.iter().all(|measure| measure.combine != Combine::Error)
        && on_grid.is_none_or(|&(_, length)| is_too_short(length))
    {
        return Ok(if is_too_short(HOUR) { "1d" } else { "1h" });
    }
    let step = on_grid.or_else(|| SHORT_STEPS.iter().find(|&&(_, length)| length <= shortest_gap));
    Ok(step.map_or("1s", |(step, _)| step))
}

fn greatest_common_divisor(one: i64, other: i64) -> i64 {
    if other == 0 { one } else { greatest_common_divisor(other, one.rem_euclid(other)) }
}

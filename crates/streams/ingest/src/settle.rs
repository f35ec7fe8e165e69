//! One stream's rows, to one value for each measure and round.

use veilsum_common::text::{printable, quote};
use veilsum_common::time::Instant;
use veilsum_common::{Error, fixed_point};
use veilsum_task::{Calendar, Combine, Measure, Repeats, Round, Task};

use crate::notes::Adjustments;
use crate::register::{self, Sequel};
use crate::row_log::{Amount, Entry};

/// Why a round has no one value. Of two rows, the earlier line comes first.
pub(crate) enum Conflict {
    /// Two rows that are not exact repeats.
    TwoValues(Entry, Entry),
    /// An exact repeat, which may or may not count.
    Repeat(Entry, Entry),
    /// A register goes on from another value.
    Fall(Entry, Entry),
    /// A register's reading, and the other value that the gateway has for its time.
    Remembered(Entry, i64),
    /// A register's reading is of a time that has not come.
    Future(Entry),
    /// The round's value, and its last row.
    OutOfRange(i64, Entry),
}

/// The rows that count of each of the task's `measures`, in order of time, or a measure's position and its conflict.
/// `registers` is empty where no later upload follows.
pub(crate) fn rows(
    task: &Task,
    measures: &[Measure],
    mut entries: Vec<Vec<Entry>>,
    registers: &mut [Sequel],
    adjustments: &mut [Adjustments],
) -> Result<Vec<Vec<Entry>>, (usize, Conflict)> {
    let repeats = |position: usize| {
        repeats(&measures[position], position, &entries, task.cells()).map_err(|conflict| (position, conflict))
    };
    let repeats: Vec<Vec<usize>> = (0..measures.len()).map(repeats).collect::<Result<_, _>>()?;
    for (position, ((measure, entries), repeats)) in measures.iter().zip(&mut entries).zip(repeats).enumerate() {
        let (adjustments, count) = (&mut adjustments[position], entries.len());
        if !repeats.is_empty() {
            adjustments.repeated += repeats.len() as u64;
            let mut positions = 0..;
            entries.retain(|_| positions.next().is_some_and(|own| repeats.binary_search(&own).is_err()));
        } else if measure.combine == Combine::Last {
            *entries = entries.chunk_by(|one, next| one.time == next.time).map(|rows| rows[rows.len() - 1]).collect();
            adjustments.replaced += (count - entries.len()) as u64;
        } else if let Some(register) = measure.register {
            // A register's reading is of the moment that it names, whatever the other measures' times mark.
            let readings = entries.iter().map(|&entry| Entry { time: entry.time + task.columns().lead(), ..entry });
            let rises = register::rises(
                task.calendar(),
                (measure, register),
                readings.collect(),
                registers.get_mut(position),
                adjustments,
            );
            *entries = rises.map_err(|conflict| (position, conflict))?;
        }
    }
    Ok(entries)
}

/// The rising positions of a measure's entries that are to be dropped, as their rows repeat another in time and in every measure.
fn repeats(measure: &Measure, position: usize, all: &[Vec<Entry>], cells: usize) -> Result<Vec<usize>, Conflict> {
    let counts_rows = [Combine::Sum, Combine::Count, Combine::Mean].contains(&measure.combine);
    if !counts_rows || measure.register.is_some() || measure.repeats == Some(Repeats::Each) {
        return Ok(Vec::new());
    }
    let row_of = |entry: &Entry| -> Vec<Option<Amount>> {
        let own = |entries: &Vec<Entry>| {
            let found = entries.binary_search_by_key(&(entry.time, entry.origin), |other| (other.time, other.origin));
            found.ok().map(|found| entries[found].amount)
        };
        [Some(entry.amount)].into_iter().chain(all[position % cells..].iter().step_by(cells).map(own)).collect()
    };
    let (entries, mut dropped, mut start) = (&all[position], Vec::new(), 0);
    for at_once in entries.chunk_by(|one, next| one.time == next.time) {
        if at_once.len() > 1 {
            let mut rows: Vec<_> = at_once.iter().map(row_of).zip(start..).collect();
            rows.sort_unstable();
            for pair in rows.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
                let (first, again) = (entries[pair[0].1], entries[pair[1].1]);
                if measure.repeats.is_none() && measure.combine != Combine::Mean && again.amount != Amount::whole(0) {
                    return Err(Conflict::Repeat(first, again));
                }
                dropped.push(pair[1].1);
            }
        }
        start += at_once.len();
    }
    dropped.sort_unstable();
    Ok(dropped)
}

/// `entries` are in order of time.
pub(crate) fn rounds(
    calendar: &Calendar,
    measure: &Measure,
    mut entries: &[Entry],
    adjustments: &mut Adjustments,
) -> Result<Vec<(Round, i64)>, Conflict> {
    let mut rounds: Vec<(Round, i64)> = Vec::with_capacity(entries.len());
    let mut end = Instant::MIN;
    while let [first, ..] = entries {
        // Finding a round takes several look-ups in the zone's table, and the next one is likely.
        let next =
            rounds.last().filter(|_| first.time >= end).map(|&(round, _)| (round + 1, calendar.start(round + 2)));
        let round;
        (round, end) = next.filter(|&(_, end)| end > first.time).unwrap_or_else(|| {
            let round = calendar.round_of(first.time);
            (round, calendar.start(round + 1))
        });
        let rows;
        (rows, entries) = entries.split_at(1 + entries[1..].iter().take_while(|entry| entry.time < end).count());

        let value = if measure.combine == Combine::Error {
            // Equal values at different times are two readings, and dropping one would lose it.
            match rows[1..].iter().find(|entry| (entry.time, entry.amount) != (first.time, first.amount)) {
                Some(other) if other.origin < first.origin => return Err(Conflict::TwoValues(*other, *first)),
                Some(other) => return Err(Conflict::TwoValues(*first, *other)),
                None => adjustments.repeated += rows.len() as u64 - 1,
            }
            first.amount.units
        } else {
            let combined = measure.combine.apply(rows.iter().map(|row| row.amount.in_billionths()), measure.decimals);
            let combined = combined.expect("a round has a row");
            adjustments.combined.add(combined);
            combined.units
        };
        let units = measure.bound(value.into()).ok_or_else(|| Conflict::OutOfRange(value, rows[rows.len() - 1]))?;
        adjustments.clamped += u64::from(units != value);
        rounds.push((round, units));
    }
    Ok(rounds)
}

/// The problem of a value, described by `what`, that is outside its measure's range.
pub(crate) fn out_of_range(measure: &Measure, what: &str) -> Error {
    let section = printable(&measure.name);
    Error::new(
        format!("{what} is outside the range {} of {}", measure.range_text(), quote(&measure.name)),
        format!(
            "correct the value, or under [measures.{section}] set out_of_range = \"clamp\" or widen `range`, which in a deployment takes `veilsum amend`"
        ),
    )
}

impl Conflict {
    /// The row to point at, and the problem. `line_of` says where another row is.
    pub(crate) fn describe(
        &self,
        calendar: &Calendar,
        measure: &Measure,
        stream: &str,
        line_of: impl Fn(&Entry) -> String,
    ) -> (Entry, Error) {
        let round = |entry: &Entry| calendar.format(calendar.round_of(entry.time));
        let value = |units: i64| fixed_point::format(units, measure.decimals);
        let section = format!("[measures.{}]", printable(&measure.name));
        let (entry, cause, fix) = match self {
            Conflict::OutOfRange(total, last) => {
                let noun = if measure.combine == Combine::Sum { "total" } else { "value" };
                let what = format!("stream {stream}'s {noun} of {} for the round at {}", value(*total), round(last));
                return (*last, out_of_range(measure, &what));
            }
            Conflict::TwoValues(first, second) => {
                let remedy = if first.time == second.time { "remove one" } else { "shorten `step`" };
                let (here, there) = (value(second.amount.units), value(first.amount.units));
                let ways = match measure.register {
                    Some(_) => "pick one register's rows with `where`",
                    None => {
                        "set combine = \"sum\" to add them up, or \"mean\", \"last\", \"min\" or \"max\", or pick one kind of row with `where`"
                    }
                };
                (
                    second,
                    format!(
                        "has two values for the round at {}: {here} here, and {there} at {}",
                        round(first),
                        line_of(first)
                    ),
                    format!("{remedy}; or under {section} {ways}"),
                )
            }
            Conflict::Repeat(first, again) => (
                again,
                format!("has the same time and values here as at {}, which may be one row or two", line_of(first)),
                format!(
                    "under {section} set repeats = \"once\" if rows were exported twice, or repeats = \"each\" if they are separate events"
                ),
            ),
            Conflict::Fall(before, after) => (
                after,
                format!(
                    "has a register that goes from {} at {} to {}",
                    value(before.amount.units),
                    line_of(before),
                    value(after.amount.units)
                ),
                format!("correct it, or under {section} set `rolls_over_at`, or falls = \"reset\" or \"skip\""),
            ),
            Conflict::Future(reading) => (
                reading,
                format!("has a register's reading for {}, which is in the future", round(reading)),
                "correct its time, or the task's timezone".to_owned(),
            ),
            Conflict::Remembered(reading, units) => (
                reading,
                format!(
                    "has {} here, but an earlier upload had {} at that time",
                    value(reading.amount.units),
                    value(*units)
                ),
                "if this one is right, upload it with --revise, together with the reading before it".to_owned(),
            ),
        };
        (*entry, Error::new(format!("stream {stream} {cause}"), fix))
    }
}

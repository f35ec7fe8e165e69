//! One stream's values of one measure, to one value for each round.

use veilsum_common::text::{printable, quote};
use veilsum_common::time::Instant;
use veilsum_common::{Error, fixed_point};
use veilsum_task::{Calendar, Combine, Measure, Round};

use crate::notes::Adjustments;
use crate::row_log::Entry;

/// Why a round has no one value.
pub(crate) enum Conflict {
    /// Two rows that are not exact repeats, the earlier line first.
    TwoValues(Entry, Entry),
    /// The round's total, and its last row.
    OutOfRange(i128, Entry),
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
        let next = rounds.last().filter(|_| first.time == end).map(|&(round, _)| round + 1);
        let round = next
            .filter(|&round| calendar.start(round + 1) > first.time)
            .unwrap_or_else(|| calendar.round_of(first.time));
        end = calendar.start(round + 1);
        let rows;
        (rows, entries) = entries.split_at(1 + entries[1..].iter().take_while(|entry| entry.time < end).count());

        let total: i128 = match measure.combine {
            Combine::Sum => rows.iter().map(|entry| i128::from(entry.units)).sum(),
            // Equal values at different times are two readings, and dropping one would lose it.
            Combine::Error => match rows.iter().find(|entry| (entry.time, entry.units) != (first.time, first.units)) {
                Some(other) if other.origin < first.origin => return Err(Conflict::TwoValues(*other, *first)),
                Some(other) => return Err(Conflict::TwoValues(*first, *other)),
                None => {
                    adjustments.repeated += rows.len() as u64 - 1;
                    first.units.into()
                }
            },
        };
        let units = measure.bound(total).ok_or(Conflict::OutOfRange(total, rows[rows.len() - 1]))?;
        adjustments.clamped += u64::from(i128::from(units) != total);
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
        let value = |units: i128| fixed_point::format(units, measure.decimals);
        match self {
            Conflict::OutOfRange(total, last) => {
                let what = format!("stream {stream}'s total of {} for the round at {}", value(*total), round(last));
                (*last, out_of_range(measure, &what))
            }
            Conflict::TwoValues(first, second) => {
                let cause = format!(
                    "stream {stream} has two values for the round at {}: {} here, and {} at {}",
                    round(first),
                    value(second.units.into()),
                    value(first.units.into()),
                    line_of(first)
                );
                let remedy = if first.time == second.time { "remove one" } else { "shorten `step`" };
                let fix = format!(
                    "{remedy}, or set combine = \"sum\" under [measures.{}] to add them up",
                    printable(&measure.name)
                );
                (*second, Error::new(cause, fix))
            }
        }
    }
}

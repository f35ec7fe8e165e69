//! The rows of a file that a round's value was made from.
//!
//! Two uploads can give a round the same value from different rows, and then the second is no repeat: adding it up
//! with the first would give another total.

use std::ops::Range;

use veilsum_common::fixed_point::BILLION;
use veilsum_common::time::Instant;
use veilsum_core::Secret;
use veilsum_core::fields;
use veilsum_task::{Calendar, Combine, Measure, Round};

/// A time, and a value in billionths of a unit.
pub(super) type Row = (Instant, i128);

/// The row that simply restates a round's value at its `start`.
pub(super) fn regular(start: Instant, units: i64) -> Row {
    (start, i128::from(units) * BILLION)
}

/// For each measure, rows in order of time.
pub(super) struct SourceRows(pub(super) Secret<Vec<Vec<Row>>>);

fields!(SourceRows { 0 });

impl SourceRows {
    pub(super) fn new(rows: Vec<Vec<Row>>) -> SourceRows {
        SourceRows(Secret::new(rows))
    }

    pub(super) fn of(&self, measure: usize) -> &[Row] {
        self.0.expose().get(measure).map_or(&[], Vec::as_slice)
    }

    /// Of the `rows` behind `values`, those that do not simply restate a value at its round's start.
    pub(super) fn irregular(calendar: &Calendar, values: &[Vec<(Round, i64)>], rows: &[Vec<Row>]) -> SourceRows {
        let of_measure = |(values, rows): (&Vec<(Round, i64)>, &Vec<Row>)| {
            let mut irregular = Vec::new();
            for (&(_, value), (start, own)) in values.iter().zip(by_round(calendar, values, rows)) {
                if own != [regular(start, value)] {
                    irregular.extend(own);
                }
            }
            irregular
        };
        SourceRows::new(values.iter().zip(rows).map(of_measure).collect())
    }
}

/// The positions of the pairs whose first parts are within `keys`. The pairs are sorted by these.
pub(super) fn span<T>(pairs: &[(i64, T)], keys: &Range<i64>) -> Range<usize> {
    let start = pairs.partition_point(|&(key, _)| key < keys.start);
    start..start + pairs[start..].partition_point(|&(key, _)| key < keys.end)
}

/// For each of `values`, when its round starts and which of `rows` are in it.
pub(super) fn by_round<'a>(
    calendar: &Calendar,
    values: &[(Round, i64)],
    mut rows: &'a [Row],
) -> impl Iterator<Item = (Instant, &'a [Row])> {
    let mut next: Option<(Round, Instant)> = None;
    values.iter().map(move |&(round, _)| {
        // A round's start takes several look-ups in the zone's table, and is usually the last one's end.
        let start = next.filter(|&(next, _)| next == round).map_or_else(|| calendar.start(round), |(_, start)| start);
        let end = calendar.start(round + 1);
        next = Some((round + 1, end));
        if rows.first().is_some_and(|&(time, _)| time < start) {
            rows = &rows[rows.partition_point(|&(time, _)| time < start)..];
        }
        let own;
        (own, rows) = rows.split_at(rows.iter().take_while(|&&(time, _)| time < end).count());
        (start, own)
    })
}

/// The value of a round with these rows, unless it is out of range.
pub(super) fn total(measure: &Measure, rows: &[Row]) -> Option<i64> {
    measure.bound(measure.combine.apply(rows.iter().map(|&(_, value)| value), measure.decimals)?.units.into())
}

/// Whether every one of `rows` is among the `earlier` rows of its round, and under `combine` no more often.
pub(super) fn is_repeat(measure: &Measure, rows: &[Row], earlier: &[Row]) -> bool {
    match measure.combine {
        _ if rows == earlier => true,
        Combine::Error => rows.first() == earlier.first(),
        _ => is_among(&sorted(rows), &sorted(earlier)),
    }
}

/// A round's rows from two uploads, with those that both have counted once.
///
/// There are none if the uploads disagree about one time: that may be a correction or a further row, and nothing tells
/// which. Without `combine` they must have the same one row.
pub(super) fn merge(measure: &Measure, earlier: &[Row], rows: &[Row]) -> Option<Vec<Row>> {
    if measure.combine == Combine::Error {
        return is_repeat(measure, rows, earlier).then(|| earlier.to_vec());
    }
    let (earlier, rows) = (sorted(earlier), sorted(rows));
    let mut times: Vec<Instant> = earlier.iter().chain(&rows).map(|&(time, _)| time).collect();
    times.sort_unstable();
    times.dedup();
    let mut merged = Vec::new();
    for time in times {
        let [old, new] = [&earlier, &rows].map(|rows| &rows[span(rows, &(time..time + 1))]);
        merged.extend([(old, new), (new, old)].into_iter().find(|(less, more)| is_among(less, more))?.1);
    }
    Some(merged)
}

/// A round's rows after a revision: `rows`, and the `earlier` ones for the times that these leave out, unless those are
/// `covered`.
pub(super) fn revised(earlier: &[Row], rows: &[Row], covered: &Range<Instant>) -> Vec<Row> {
    let is_kept = |(time, _): &&Row| !covered.contains(time) && span(rows, &(*time..time + 1)).is_empty();
    sorted(&earlier.iter().filter(is_kept).chain(rows).copied().collect::<Vec<Row>>())
}

fn sorted(rows: &[Row]) -> Vec<Row> {
    let mut rows = rows.to_vec();
    rows.sort_unstable();
    rows
}

/// Both are sorted.
fn is_among(some: &[Row], all: &[Row]) -> bool {
    let mut all = all.iter();
    some.iter().all(|row| all.any(|other| other == row))
}

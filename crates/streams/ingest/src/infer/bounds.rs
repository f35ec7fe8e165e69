//! The measures' decimals and ranges, from the readings themselves.

use foldhash::HashMap;
use veilsum_common::Error;
use veilsum_common::rounding::Rounding;
use veilsum_common::text::{counted, quote};
use veilsum_common::time::{self, DAY, HOUR};
use veilsum_task::{Combine, Measure, Repeats, show_stream};

use super::doubts::plain;
use super::options::{Choice, Stop};
use super::outline::{MeasureOutline, Outline};
use crate::Dataset;
use crate::notes::Adjustments;
use crate::row_log::Entry;
use crate::settle::{self, Conflict};

/// Later files have finer values than a sample, and a deployment cannot change its decimals.
const SPARE_DECIMALS: u32 = 1;
const LEAST_DECIMALS: u32 = 3;

/// Later files have larger values too.
const SPARE_RANGE: i128 = 2;

/// A register's rise of over so many times its usual one is taken for a jump.
const UNUSUAL_RISE: i64 = 1000;

/// What one measure's values show, over all streams.
#[derive(Clone, Default)]
struct Seen {
    /// The lowest and highest value of a round.
    extremes: (i64, i64),
    /// The fewest zeros that end any row's value.
    unused_decimals: u32,
}

pub(super) fn fit(outline: &mut Outline<'_>, dataset: &Dataset<'_>) -> Result<(), Stop> {
    let (task, measures) = (dataset.task, dataset.task.measures());
    let mut seen: Vec<Seen> =
        measures.iter().map(|measure| Seen { unused_decimals: measure.decimals, ..Seen::default() }).collect();
    let (mut adjustments, mut fitted) = (vec![Adjustments::default(); measures.len()], measures.to_vec());
    let first_cell = |position: usize| position - position % task.cells();
    for stream in &dataset.streams {
        let stop = |(position, conflict): (usize, Conflict)| doubt(outline, dataset, &stream.id, position, &conflict);
        let entries = stream.log.entries(task);
        for (measure, entries) in fitted.iter_mut().zip(&entries).filter(|(measure, _)| measure.register.is_some()) {
            measure.range = 0..=largest_rise(entries);
        }
        for (position, entries) in entries.iter().enumerate() {
            seen[first_cell(position)].include_rows(entries);
        }
        let rows = settle::rows(task, &fitted, entries, &mut [], &mut adjustments).map_err(stop)?;
        for (position, rows) in rows.iter().enumerate() {
            let seen = &mut seen[first_cell(position)];
            let rounds = settle::rounds(task.calendar(), &measures[position], rows, &mut adjustments[position]);
            for (_, value) in rounds.map_err(|conflict| stop((position, conflict)))? {
                seen.extremes = (seen.extremes.0.min(value), seen.extremes.1.max(value));
            }
        }
    }

    let mut drafts: HashMap<String, &mut MeasureOutline> =
        outline.measures.iter_mut().map(|draft| (draft.name.clone(), draft)).collect();
    for (position, measure) in task.declared_measures() {
        let position = usize::from(position);
        let tally = &dataset.notes.rounding[position];
        let mut adjustments = Adjustments::over_cells(task, &adjustments, position);
        let fix = "give the values in a smaller unit, or leave the column out with --ignore";
        tally.check(Rounding::Error, measure.decimals, fix).map_err(|problem| problem.at(quote(&measure.column)))?;
        drafts.get_mut(&measure.name).into_iter().for_each(|draft| seen[position].apply_to(draft));
        if measure.combine == Combine::Error && adjustments.repeated > 0 {
            let rows = counted(std::mem::take(&mut adjustments.repeated), "row");
            outline.warnings.push(format!(
                "{}: the task skips {rows} with the time and value of another; if they are separate amounts, add --combine sum",
                quote(&measure.name)
            ));
        }
        outline
            .warnings
            .extend(adjustments.lines(measure, if measure.combine == Combine::Mean { 0 } else { tally.rounded() }));
    }
    Ok(())
}

/// A register's largest rise, leaving out those from and to stray readings, which the range is to tell from use.
fn largest_rise(readings: &[Entry]) -> i64 {
    let units = |position: usize| readings[position.min(readings.len() - 1)].amount.units;
    let is_steady =
        |&to: &usize| units(to - 1) != 0 && units(to.saturating_sub(2)) <= units(to - 1) && units(to) <= units(to + 1);
    let rise = |to: usize| Some(units(to).saturating_sub(units(to - 1))).filter(|&rise| rise > 0);
    let mut rises: Vec<i64> = (1..readings.len()).filter(is_steady).filter_map(rise).collect();
    rises.sort_unstable();
    let most = rises.get(rises.len() / 2).map_or(i64::MAX, |usual| usual.saturating_mul(UNUSUAL_RISE));
    rises.into_iter().rfind(|&rise| rise <= most).unwrap_or(most)
}

fn doubt(outline: &Outline<'_>, dataset: &Dataset<'_>, stream: &str, position: usize, conflict: &Conflict) -> Stop {
    let (measure, zone): (&Measure, _) = (&dataset.task.measures()[position], dataset.task.calendar().zone());
    let (Conflict::TwoValues(first, second) | Conflict::Repeat(first, second)) = conflict else {
        return dataset.describe(stream, position, conflict).into();
    };
    let (stream, time) = (show_stream(stream), first.time + dataset.task.columns().lead());
    if matches!(conflict, Conflict::Repeat(..)) {
        let [first, second] = [first, second].map(|row| dataset.line_of(row.origin));
        return Stop::asking(
            format!("stream {stream} has the same time and values at {first} and at {second}"),
            [
                Choice::new("such rows were exported twice", "--repeats once", |options| {
                    options.repeats = Some(Repeats::Once)
                }),
                Choice::new("they are separate events", "--repeats each", |options| {
                    options.repeats = Some(Repeats::Each)
                }),
            ],
        );
    }
    let [one, other] = [first, second]
        .map(|row| format!("{} at {}", plain(row.amount.units, measure.decimals), dataset.line_of(row.origin)));
    let cause = format!(
        "stream {stream} has two values of {} for {}: {one}, and {other}",
        quote(&measure.column),
        zone.format(time)
    );
    let date = time::civil(time);
    let is_autumn_night = date.weekday() == jiff::civil::Weekday::Sunday
        && [4, 10, 11].contains(&date.month())
        && (HOUR..=4 * HOUR).contains(&time.rem_euclid(DAY));
    let zones = match outline.zone.is_none() && is_autumn_night {
        true => "if clocks went back that night, add --timezone ZONE --repeated-hour file_order; ",
        false => "",
    };
    let fix = format!(
        "{zones}if the later row replaces the earlier, add --combine last; if they are separate amounts, --combine sum; if they are \
         samples, --combine mean; if they are of different categories, such as screens, --dimension HEADER{}; if they are \
         different quantities, --split HEADER; if they are from different devices, name each part of their id with --id{}",
        outline.suggested_dimension, outline.wider_id
    );
    Error::new(cause, fix).into()
}

impl Seen {
    fn include_rows(&mut self, rows: &[Entry]) {
        for row in rows {
            while row.amount.units % 10i64.pow(self.unused_decimals) != 0 {
                self.unused_decimals -= 1;
            }
        }
    }

    fn apply_to(&self, measure: &mut MeasureOutline) {
        let decimals =
            (measure.decimals - self.unused_decimals + SPARE_DECIMALS).max(LEAST_DECIMALS).min(measure.decimals);
        let (scale, (low, high)) = (10i128.pow(measure.decimals - decimals), self.extremes);
        let bound = |size: i64| round_up(SPARE_RANGE * i128::from(size) / scale);
        // A column of zeros shows nothing of its size.
        let least = if self.extremes == (0, 0) { 10i64.pow(decimals) } else { 1 };
        (measure.decimals, measure.range) = (decimals, -bound(-low)..=bound(high).max(least));
    }
}

/// A round figure with room to spare, which also keeps the true extreme out of the task.
pub(super) fn round_up(size: i128) -> i64 {
    let figures = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10i128.pow(power)));
    [0].into_iter()
        .chain(figures)
        .find(|&figure| 4 * figure >= 5 * size)
        .map_or(1 << 62, |figure| figure.min(1 << 62) as i64)
}

//! The measures' decimals and ranges, from the readings themselves.

use veilsum_common::rounding::Rounding;
use veilsum_common::text::{counted, fold, quote};
use veilsum_common::time::SECOND;
use veilsum_common::{Error, fixed_point};
use veilsum_task::{Measure, show_stream};

use super::outline::{MeasureOutline, Outline};
use crate::Dataset;
use crate::row_log::Entry;

/// What one measure's values show, over all streams.
#[derive(Clone, Default)]
struct Seen {
    /// The lowest and highest value of a round.
    extremes: (i128, i128),
    /// The fewest zeros that end any value.
    spare_decimals: u32,
    /// Rows with the time and value of another.
    repeats: u64,
}

pub(super) fn fit(outline: &mut Outline<'_>, dataset: &Dataset<'_>) -> Result<(), Error> {
    let (measures, sums_rows) = (dataset.task.measures(), outline.options.sums_rows);
    let mut seen: Vec<Seen> =
        measures.iter().map(|measure| Seen { spare_decimals: measure.decimals, ..Seen::default() }).collect();
    for stream in &dataset.streams {
        for ((measure, seen), mut entries) in measures.iter().zip(&mut seen).zip(stream.log.entries(measures.len())) {
            // No step is shorter than a second, and the drafted one parts any two seconds.
            for rows in entries.chunk_by_mut(|one, next| one.time.div_euclid(SECOND) == next.time.div_euclid(SECOND)) {
                rows.sort_unstable_by_key(|row| (row.time, row.units, row.origin));
                if let Some(pair) = rows.windows(2).find(|pair| is_in_doubt(&pair[0], &pair[1], sums_rows)) {
                    return Err(doubt(outline, dataset, &stream.id, measure, [pair[0], pair[1]]));
                }
                seen.include(rows, sums_rows);
            }
        }
    }

    for ((measure, seen), tally) in measures.iter().zip(&seen).zip(&dataset.notes.rounding) {
        let Some(drafted) = outline.measures.iter_mut().find(|drafted| fold(&drafted.column) == fold(&measure.column))
        else {
            continue;
        };
        let name = quote(&drafted.column);
        let fix = "give the values in a smaller unit, or leave the column out with --ignore";
        tally.check(Rounding::Error, measure.decimals, fix).map_err(|problem| problem.at(&name))?;
        seen.apply_to(drafted);
        if seen.repeats > 0 {
            let rows = format!("{} with the time and value of another", counted(seen.repeats, "row"));
            outline.warnings.push(match sums_rows {
                true => format!("{name}: the task adds up {rows}"),
                false => format!("{name}: the task skips {rows}; if they are separate amounts, add --combine sum"),
            });
        }
        if tally.rounded() > 0 {
            let (values, decimals) = (counted(tally.rounded(), "value"), counted(drafted.decimals.into(), "decimal"));
            outline.warnings.push(format!("{name}: {values} will be rounded to {decimals}"));
        }
    }
    Ok(())
}

fn is_repeat(one: &Entry, other: &Entry) -> bool {
    (one.time, one.units) == (other.time, other.units)
}

/// Whether two rows of one second could make a wrong value. Exports that overlap repeat some rows and revise others.
fn is_in_doubt(one: &Entry, other: &Entry, sums_rows: bool) -> bool {
    let is_doubled = is_repeat(one, other) && one.units != 0 && one.origin.file() != other.origin.file();
    if sums_rows { is_doubled } else { !is_repeat(one, other) }
}

fn doubt(outline: &Outline<'_>, dataset: &Dataset<'_>, stream: &str, measure: &Measure, rows: [Entry; 2]) -> Error {
    let [first, second] = rows.map(|row| {
        let value = fixed_point::format(row.units, measure.decimals);
        let value = if measure.decimals > 0 { value.trim_end_matches('0').trim_end_matches('.') } else { &value };
        format!("{value} at {}", dataset.line_of(row.origin))
    });
    let cause = format!(
        "stream {} has two values of {} for {}: {first}, and {second}",
        show_stream(stream),
        quote(&measure.column),
        dataset.task.calendar().zone().format(rows[0].time),
    );
    let fix = match outline.options.sums_rows {
        true => "the files overlap, and a sum would count such rows twice; remove them from one file, or if they are \
                 separate amounts, join the files"
            .to_owned(),
        false => format!(
            "if exports overlap, remove the rows that are out of date; if these are different streams, name each part \
             of their id with --id{}; if they are separate amounts, add --combine sum",
            outline.wider_id
        ),
    };
    Error::new(cause, fix)
}

impl Seen {
    /// `rows` are those of one round, with repeats next to each other.
    fn include(&mut self, rows: &[Entry], sums_rows: bool) {
        let counted = if sums_rows { rows } else { &rows[..1] };
        let value: i128 = counted.iter().map(|row| i128::from(row.units)).sum();
        self.extremes = (self.extremes.0.min(value), self.extremes.1.max(value));
        self.repeats += rows.windows(2).filter(|pair| is_repeat(&pair[0], &pair[1])).count() as u64;
        for row in counted {
            while row.units % 10i64.pow(self.spare_decimals) != 0 {
                self.spare_decimals -= 1;
            }
        }
    }

    fn apply_to(&self, measure: &mut MeasureOutline) {
        let ((low, high), spare) = (self.extremes, 10i128.pow(self.spare_decimals));
        measure.decimals -= self.spare_decimals;
        measure.range = -round_up(-low / spare)..=round_up((high / spare).max(1));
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

//! Rows in the hour that comes twice as clocks go back. They wait for the end of their file, which shows whether their
//! stream's rows are oldest or newest first.

use std::collections::BTreeMap;

use foldhash::HashSet;
use veilsum_common::Error;
use veilsum_common::time::{DAY, Instant};

use crate::Dataset;
use crate::row_log::{Amount, Entry, Origin};

/// The cell and the measures that a row is for. Rows for others pass through the hour on their own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) cell: usize,
    pub(crate) picked: Vec<bool>,
}

pub(crate) struct Waiting {
    /// The earlier and the later instant that its time may be.
    pub(crate) times: (Instant, Instant),
    pub(crate) origin: Origin,
    pub(crate) target: Target,
    /// It may have none, and still be the first pass.
    pub(crate) values: Vec<Option<Amount>>,
}

#[derive(Default)]
pub(crate) struct RepeatedHours {
    /// By stream and night, in the order of the file.
    waiting: BTreeMap<(String, i64), Vec<Waiting>>,
    /// The instants that have had their row, in any file.
    taken: HashSet<(String, Target, Instant)>,
}

impl RepeatedHours {
    pub(crate) fn push(&mut self, stream: String, row: Waiting) {
        // One night's rows can lie on both sides of midnight in UTC.
        let day = row.times.0.div_euclid(DAY);
        let night = (day - 1..=day + 1).find(|&night| self.waiting.contains_key(&(stream.clone(), night)));
        self.waiting.entry((stream, night.unwrap_or(day))).or_default().push(row);
    }

    /// Gives the waiting rows to their streams. `position_of` finds one that has any value.
    pub(crate) fn place(
        &mut self,
        dataset: &mut Dataset<'_>,
        position_of: impl Fn(&str) -> Option<usize>,
    ) -> Result<(), Error> {
        let mut others: (Option<usize>, Vec<Entry>) = (None, Vec::new());
        for ((stream, _), rows) in std::mem::take(&mut self.waiting) {
            let (position, file) = (position_of(&stream), rows[0].origin.file());
            if others.0 != position {
                let entries = position.map(|position| dataset.streams[position].log.entries(dataset.task));
                others = (
                    position,
                    entries.into_iter().flatten().flatten().filter(|entry| entry.origin.file() == file).collect(),
                );
                others.1.sort_unstable_by_key(|entry| entry.origin);
            }
            let is_newest_first = is_newest_first(&rows, &others.1).ok_or_else(|| {
                let cause = "the time comes twice as clocks go back, and the stream's rows are neither oldest first nor newest first";
                Error::new(cause, "put them in order, or write times with their offsets").at(dataset.line_of(rows[0].origin))
            })?;
            // A file that has both passes needs no other, and may overlap one.
            let mut seen = HashSet::default();
            if !rows.iter().all(|row| seen.insert((&row.target, row.times))) {
                for (row, time) in rows.iter().flat_map(|row| [(row, row.times.0), (row, row.times.1)]) {
                    self.taken.remove(&(stream.clone(), row.target.clone(), time));
                }
            }
            drop(seen);
            for Waiting { times: (earlier, later), origin, target, values } in rows {
                let mut take = |time: &Instant| self.taken.insert((stream.clone(), target.clone(), *time));
                let passes = if is_newest_first { [later, earlier] } else { [earlier, later] };
                let time = passes.into_iter().find(&mut take).unwrap_or(passes[1]);
                if let Some(position) = position.filter(|_| values.iter().any(Option::is_some)) {
                    dataset.streams[position].log.push(time, origin, target.cell, &values);
                }
            }
        }
        Ok(())
    }
}

/// Goes by the stream's `others` just before and just after one night's `rows`, unless the two disagree.
fn is_newest_first(rows: &[Waiting], others: &[Entry]) -> Option<bool> {
    let (first, last) = (&rows[0], &rows[rows.len() - 1]);
    let before = others[..others.partition_point(|entry| entry.origin < first.origin)].last();
    let after = others.get(others.partition_point(|entry| entry.origin <= last.origin));
    match (before.map(|entry| entry.time > first.times.0), after.map(|entry| entry.time < last.times.0)) {
        (Some(one), Some(other)) => (one == other).then_some(one),
        (one, other) => Some(one.or(other).unwrap_or(false)),
    }
}

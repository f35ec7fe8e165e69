//! Adding events to the rows of one stream's round. No I/O.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use veilsum_common::fixed_point::Scaled;
use veilsum_common::time::Instant;
use veilsum_task::{Combine, Measure, Repeats};

use super::journal::Amounts;
use super::source_rows::Row;

/// An event whose values name the measures of its round's version.
pub(super) struct Event {
    pub(super) time: Instant,
    pub(super) may_be_copy: bool,
    pub(super) amounts: Amounts,
}

/// What became of an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Added,
    /// It took the place of another value.
    Replaced,
    /// It changed nothing.
    Repeated,
    /// It would take the measure at this position out of its range.
    OutOfRange(u16),
}

/// Whether a second row with the same time and value would change the measure's value.
pub(super) fn counts_rows(measure: &Measure) -> bool {
    [Combine::Sum, Combine::Count, Combine::Mean].contains(&measure.combine) && measure.register.is_none()
}

/// One measure's rows, with what it takes to tell their value at once.
#[derive(Clone)]
pub(super) struct MeasureRows<'a> {
    measure: &'a Measure,
    /// Each row, and how often it counts.
    rows: BTreeMap<Row, usize>,
    count: usize,
    /// The sum, the lowest or the highest of the values, as far as the measure needs one.
    summary: Option<i128>,
}

impl<'a> MeasureRows<'a> {
    pub(super) fn new(measure: &'a Measure, rows: &[Row]) -> MeasureRows<'a> {
        let mut all = MeasureRows { measure, rows: BTreeMap::new(), count: 0, summary: None };
        for &row in rows {
            all.insert(row);
        }
        all
    }

    /// In order of time.
    pub(super) fn rows(&self) -> impl Iterator<Item = Row> {
        self.rows.iter().flat_map(|(&row, &count)| std::iter::repeat_n(row, count))
    }

    /// The round's value before it is clamped, if it has a row.
    pub(super) fn value(&self) -> Option<Scaled> {
        self.value_of(self.summary?, self.count)
    }

    fn value_of(&self, summary: i128, count: usize) -> Option<Scaled> {
        match self.measure.combine {
            Combine::Mean => Some(Scaled::of_ratio(summary, count as u64)),
            combine => combine.apply(
                std::iter::repeat_n(summary, if combine == Combine::Count { count } else { 1 }),
                self.measure.decimals,
            ),
        }
    }

    fn summary_with(&self, (time, value): Row) -> i128 {
        let Some(summary) = self.summary else { return value };
        match self.measure.combine {
            Combine::Sum | Combine::Mean | Combine::Count => summary + value,
            Combine::Min => summary.min(value),
            Combine::Max => summary.max(value),
            Combine::Last if self.rows.last_key_value().is_some_and(|(last, _)| last.0 > time) => summary,
            Combine::Last | Combine::Error => value,
        }
    }

    /// On which side of the range a value lies, if that is a fault.
    fn fault(&self, value: Option<Scaled>) -> Option<Ordering> {
        let units = value?.units;
        self.measure.bound(units.into()).is_none().then(|| units.cmp(self.measure.range.start()))
    }

    fn fault_with(&self, row: Row) -> Option<Ordering> {
        self.fault(self.value_of(self.summary_with(row), self.count + 1))
    }

    fn insert(&mut self, row: Row) {
        (self.summary, self.count) = (Some(self.summary_with(row)), self.count + 1);
        *self.rows.entry(row).or_default() += 1;
    }

    /// The row that `row` would take the place of.
    fn rival(&self, (time, _): Row) -> Option<Row> {
        match self.measure.combine {
            Combine::Error => self.rows.keys().next().copied(),
            Combine::Last => self.rows.range((time, i128::MIN)..=(time, i128::MAX)).next_back().map(|(&row, _)| row),
            _ => None,
        }
    }

    /// Whether the `row` of an event changes anything. `is_repeat` says whether the round has had that very event.
    fn takes(&self, row: Row, is_repeat: bool, may_be_copy: bool) -> bool {
        match self.measure.combine {
            _ if self.measure.register.is_some() => true,
            Combine::Sum | Combine::Mean | Combine::Count => {
                !is_repeat || (self.measure.repeats == Some(Repeats::Each) && !may_be_copy)
            }
            Combine::Min | Combine::Max => !self.rows.contains_key(&row),
            Combine::Last | Combine::Error => self.rival(row).is_none_or(|(_, value)| value != row.1 && !may_be_copy),
        }
    }

    /// Returns whether it has replaced another row.
    fn add(&mut self, row: Row) -> bool {
        let rival = self.rival(row);
        self.insert(row);
        self.count -= rival.and_then(|rival| self.rows.remove(&rival)).unwrap_or(0);
        rival.is_some()
    }
}

/// Rows, each after the position of its measure.
type LooseRows = BTreeSet<(u16, Row)>;

/// A round's rows for every measure that its new events name.
#[derive(Clone, Default)]
pub(super) struct RoundRows<'a> {
    pub(super) measures: BTreeMap<u16, MeasureRows<'a>>,
    /// The events that it has had. Each measure's rows alone would not say which values came together.
    pub(super) events: BTreeSet<(Instant, Amounts)>,
}

impl RoundRows<'_> {
    /// The number of rows of the measure that has the most.
    pub(super) fn most_rows(&self) -> usize {
        self.measures.values().map(|rows| rows.count).max().unwrap_or(0)
    }

    /// Adds `events`, in order. The range applies to the outcome, so they are judged one by one only if that is outside it.
    pub(super) fn add_all(&mut self, events: &[Event]) -> Vec<Effect> {
        let (before, loose, mut guarded) = (self.clone(), self.loose_rows(), BTreeSet::new());
        loop {
            let effects = events.iter().map(|event| self.add(event, &loose, &guarded)).collect();
            let fault = |(&position, rows): (&u16, &MeasureRows<'_>)| Some((position, rows.fault(rows.value())?));
            let faults = BTreeSet::from_iter(self.measures.iter().filter_map(fault));
            let Some(&(position, _)) = faults.first() else { return effects };
            self.clone_from(&before);
            if faults.is_subset(&guarded) {
                return vec![Effect::OutOfRange(position); events.len()];
            }
            guarded.extend(faults);
        }
    }

    /// Leaves out an event that would take a `guarded` measure past that end of its range.
    fn add(&mut self, event: &Event, loose: &LooseRows, guarded: &BTreeSet<(u16, Ordering)>) -> Effect {
        let (time, is_repeat) = (event.time, self.has(event, loose));
        let takes = |&&(position, value): &&(u16, i128)| {
            self.measures[&position].takes((time, value), is_repeat, event.may_be_copy)
        };
        let taken: Amounts = event.amounts.iter().filter(takes).copied().collect();
        for &(position, value) in taken.iter().filter(|_| !guarded.is_empty()) {
            if self.measures[&position]
                .fault_with((time, value))
                .is_some_and(|side| guarded.contains(&(position, side)))
            {
                return Effect::OutOfRange(position);
            }
        }
        let mut effect = if taken.is_empty() { Effect::Repeated } else { Effect::Added };
        for (position, value) in taken {
            // An event of the wide layout can have one measure twice.
            let rows = self.measures.get_mut(&position).filter(|rows| rows.takes((time, value), false, false));
            if rows.is_some_and(|rows| rows.add((time, value))) {
                effect = Effect::Replaced;
            }
        }
        if !is_repeat {
            self.events.insert((time, event.amounts.clone()));
        }
        effect
    }

    /// The rows that no known event accounts for. They came from a file, or the task has one measure and keeps no events.
    fn loose_rows(&self) -> LooseRows {
        let mut counts = BTreeMap::new();
        for (&position, rows) in self.measures.iter().filter(|(_, rows)| counts_rows(rows.measure)) {
            counts.extend(rows.rows.iter().map(|(&row, &count)| ((position, row), count)));
        }
        for (time, amounts) in &self.events {
            for &(position, value) in amounts {
                counts.entry((position, (*time, value))).and_modify(|count| *count = count.saturating_sub(1));
            }
        }
        counts.into_iter().filter(|&(_, count)| count > 0).map(|(row, _)| row).collect()
    }

    /// Whether the round has had this very event, as far as it matters to any measure.
    fn has(&self, Event { time, amounts, .. }: &Event, loose: &LooseRows) -> bool {
        let mut counted = amounts.iter().filter(|(position, _)| counts_rows(self.measures[position].measure));
        counted.all(|&(position, value)| loose.contains(&(position, (*time, value))))
            || self.events.contains(&(*time, amounts.clone()))
    }
}

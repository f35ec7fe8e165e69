//! Counts of everything that was not taken exactly as written.

use veilsum_common::rounding::Tally;
use veilsum_common::text::{counted, printable, quote};
use veilsum_common::{Error, fixed_point};
use veilsum_tabular::Unit;
use veilsum_task::{Measure, Task};

/// What was changed in one measure's values.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Adjustments {
    pub(crate) clamped: u64,
    pub(crate) repeated: u64,
    pub(crate) replaced: u64,
    pub(crate) declared_missing: u64,
    /// How the values that were combined from rows were rounded.
    pub(crate) combined: Tally,
    /// A register's readings that it came back from, and those that no later one explains yet.
    pub(crate) strays: u64,
    pub(crate) undecided: u64,
    /// A register's falls across which the rise is known, and those across which it is not.
    pub(crate) restarts: u64,
    pub(crate) falls: u64,
    pub(crate) spread_gaps: u64,
    pub(crate) skipped_gaps: u64,
    pub(crate) skipped_units: i128,
}

impl Adjustments {
    pub(crate) fn merge(&mut self, other: &Adjustments) {
        self.clamped += other.clamped;
        self.repeated += other.repeated;
        self.replaced += other.replaced;
        self.declared_missing += other.declared_missing;
        self.combined.merge(&other.combined);
        self.strays += other.strays;
        self.undecided += other.undecided;
        self.restarts += other.restarts;
        self.falls += other.falls;
        self.spread_gaps += other.spread_gaps;
        self.skipped_gaps += other.skipped_gaps;
        self.skipped_units += other.skipped_units;
    }

    /// Those of a declared measure, whose cells start at position `first` among `all` the task's measures.
    pub(crate) fn over_cells(task: &Task, all: &[Adjustments], first: usize) -> Adjustments {
        let mut total = Adjustments::default();
        for own in &all[first..][..task.cells()] {
            total.merge(own);
        }
        total
    }

    /// `rounded` is the number of values that were rounded.
    pub(crate) fn lines(&self, measure: &Measure, rounded: u64) -> Vec<String> {
        let skipped = fixed_point::format(self.skipped_units, measure.decimals);
        let reports = [
            (self.declared_missing, "value", "taken as missing, as the task says"),
            (self.repeated, "exact repeat", "counted once"),
            (self.replaced, "row", "replaced by a later one for the same time"),
            (rounded, "value", &format!("rounded to {}", counted(measure.decimals.into(), "decimal"))),
            (self.clamped, "value", &format!("clamped to {}", measure.range_text())),
            (self.strays, "stray reading", "left out, as the register then went on from where it was"),
            (self.undecided, "last reading", "not used, as only a later one can show why the register fell or jumped"),
            (self.restarts, "fall", "read as a reset or a roll-over"),
            (
                self.falls,
                "lasting fall",
                "or jump of the register, with the use across it left out; `falls` and `rolls_over_at` can count it",
            ),
            (self.spread_gaps, "gap", "in the register's readings, with the rise spread evenly over its rounds"),
            (
                self.skipped_gaps,
                "gap",
                &format!("in the register's readings left out, with a rise of {skipped} in all"),
            ),
        ];
        let reports = reports.into_iter().filter(|(count, ..)| *count > 0);
        reports
            .map(|(count, noun, done)| format!("{}: {} {done}", quote(&measure.name), counted(count, noun)))
            .collect()
    }
}

/// Its lists have a place for each of [`Task::measures`]. Rounding and units are kept under a declared measure's first.
#[derive(Debug, Default)]
pub(crate) struct Notes {
    pub(crate) about_files: Vec<String>,
    pub(crate) measures: Vec<Adjustments>,
    /// How each measure's values were rounded.
    pub(crate) rounding: Vec<Tally>,
    pub(crate) units: Vec<Unit>,
}

impl Notes {
    pub(crate) fn new(task: &Task) -> Notes {
        let count = task.measures().len();
        Notes {
            about_files: Vec::new(),
            measures: vec![Adjustments::default(); count],
            rounding: vec![Tally::default(); count],
            units: vec![Unit::default(); count],
        }
    }

    /// Refuses rounding that changes what a measure's values say, over all the files.
    pub(crate) fn check_rounding(&self, task: &Task) -> Result<(), Error> {
        for (position, measure) in task.declared_measures() {
            let fix = format!(
                "under [measures.{}] raise `decimals`, or set rounding = \"allow\" to accept the loss",
                printable(&measure.name)
            );
            let checked = self.rounding[usize::from(position)].check(measure.rounding, measure.decimals, &fix);
            checked.map_err(|problem| problem.at(quote(&measure.name)))?;
        }
        Ok(())
    }

    fn about_unit(&self, position: usize, measure: &Measure) -> Option<String> {
        Some(format!("{}: the values are in {}", quote(&measure.name), quote(self.units[position].sign()?)))
    }

    pub(crate) fn about_units(&self, task: &Task) -> impl Iterator<Item = String> {
        task.declared_measures().filter_map(|(position, measure)| self.about_unit(position.into(), measure))
    }

    pub(crate) fn lines(&self, task: &Task) -> Vec<String> {
        let mut lines = self.about_files.clone();
        for (position, measure) in task.declared_measures() {
            let position = usize::from(position);
            lines.extend(self.about_unit(position, measure));
            let adjustments = Adjustments::over_cells(task, &self.measures, position);
            lines.extend(adjustments.lines(measure, self.rounding[position].rounded()));
        }
        lines
    }
}

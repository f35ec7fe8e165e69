//! Counts of everything that was not taken exactly as written.

use veilsum_common::Error;
use veilsum_common::rounding::Tally;
use veilsum_common::text::{counted, printable, quote};
use veilsum_task::Task;

/// What was changed in one measure's values.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Adjustments {
    pub(crate) clamped: u64,
    pub(crate) repeated: u64,
}

#[derive(Debug)]
pub(crate) struct Notes {
    pub(crate) about_files: Vec<String>,
    pub(crate) measures: Vec<Adjustments>,
    /// How each measure's values were rounded.
    pub(crate) rounding: Vec<Tally>,
}

impl Notes {
    pub(crate) fn new(task: &Task) -> Notes {
        let count = task.measures().len();
        Notes {
            about_files: Vec::new(),
            measures: vec![Adjustments::default(); count],
            rounding: vec![Tally::default(); count],
        }
    }

    /// Refuses rounding that changes what a measure's values say, over all the files.
    pub(crate) fn check_rounding(&self, task: &Task) -> Result<(), Error> {
        for (measure, tally) in task.measures().iter().zip(&self.rounding) {
            let fix = format!(
                "under [measures.{}] raise `decimals`, or set rounding = \"allow\" to accept the loss",
                printable(&measure.name)
            );
            let checked = tally.check(measure.rounding, measure.decimals, &fix);
            checked.map_err(|problem| problem.at(quote(&measure.name)))?;
        }
        Ok(())
    }

    pub(crate) fn lines(&self, task: &Task) -> Vec<String> {
        let mut lines = self.about_files.clone();
        for ((measure, adjustments), tally) in task.measures().iter().zip(&self.measures).zip(&self.rounding) {
            let reports = [
                (adjustments.repeated, "exact repeat", "counted once".to_owned()),
                (tally.rounded(), "value", format!("rounded to {}", counted(measure.decimals.into(), "decimal"))),
                (adjustments.clamped, "value", format!("clamped to {}", measure.range_text())),
            ];
            let reports = reports.into_iter().filter(|(count, ..)| *count > 0);
            lines.extend(
                reports.map(|(count, noun, done)| format!("{}: {} {done}", quote(&measure.name), counted(count, noun))),
            );
        }
        lines
    }
}

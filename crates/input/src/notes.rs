//! Counts of everything that was not taken exactly as written.

use veilsum_task::Task;
use veilsum_task::text::{counted, quote};

/// For one measure.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Adjustments {
    pub(crate) rounded: u64,
    pub(crate) clamped: u64,
    pub(crate) repeated: u64,
}

#[derive(Debug)]
pub(crate) struct Notes {
    pub(crate) about_files: Vec<String>,
    pub(crate) measures: Vec<Adjustments>,
}

impl Notes {
    pub(crate) fn new(task: &Task) -> Notes {
        Notes { about_files: Vec::new(), measures: vec![Adjustments::default(); task.measures().len()] }
    }

    pub(crate) fn lines(&self, task: &Task) -> Vec<String> {
        let mut lines = self.about_files.clone();
        for (measure, adjustments) in task.measures().iter().zip(&self.measures) {
            let reports = [
                (adjustments.repeated, "exact repeat", "counted once".to_owned()),
                (adjustments.rounded, "value", format!("rounded to {}", counted(measure.decimals.into(), "decimal"))),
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

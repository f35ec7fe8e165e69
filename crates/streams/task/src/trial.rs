//! Variations of a task, for trying ranges and periods on a sample. They keep its digest, so no party may use one.

use std::ops::RangeInclusive;

use veilsum_common::Error;
use veilsum_common::fixed_point::OutOfRange;
use veilsum_common::toml_text::parse_toml;

use crate::{Budget, Epsilon, Privacy, Task};

#[doc(hidden)]
impl Task {
    /// The same task, but no value is refused for its size.
    pub fn clamping(&self) -> Task {
        let mut task = self.clone();
        for measure in &mut task.measures {
            measure.out_of_range = OutOfRange::Clamp;
        }
        task
    }

    /// The task with no other measure than this one, which has this range.
    pub fn with_only(&self, name: &str, range: &RangeInclusive<i64>) -> Task {
        let mut task = self.clone();
        task.measures.retain(|measure| measure.name == name || measure.is_row_marker());
        for measure in task.measures.iter_mut().filter(|measure| measure.name == name) {
            measure.range = range.clone();
        }
        task
    }

    /// The task in dp mode, with this budget and its own `delta`, if it has one.
    pub fn with_budget(&self, epsilon: Epsilon, period: &str) -> Result<Task, Error> {
        let delta = self.budget().and_then(|budget| budget.accounting().delta());
        let delta = delta.map(|delta| format!("delta = {delta:e}")).unwrap_or_default();
        let text = format!("mode = 'dp'\nepsilon = {epsilon}\nperiod = '{period}'\n{delta}");
        let privacy = Privacy::new(parse_toml(&text, "task", "docs/task.md")?, &self.calendar, &text)?;
        Ok(Task { privacy: Some(privacy), ..self.clone() })
    }
}

#[doc(hidden)]
impl Budget {
    /// The period, in its shortest spelling.
    pub fn period_text(&self) -> String {
        self.periods.to_string()
    }
}

//! From a bound statement to the leaves, rounds and weights that servers work with.
//!
//! Attributes and time are planned apart. Each side is cut into *groups* by its `GROUP BY` keys,
//! and into *profiles* by the parts of the aggregates that depend on it. One example of each stands
//! for the rest, so the same evaluator gives the weights here and the result's cells later.

mod budget;
mod changes;
mod classes;
mod leaves;
mod overflow;
mod segments;
mod weights;
pub(crate) mod window;

pub(crate) use leaves::Leaves;
use veilsum_protocol::{Coverage, Plan};
use veilsum_task::time::Instant;
use veilsum_task::{Problem, Task};
pub(crate) use weights::{Recipe, Term};

use crate::select::Select;

#[derive(Debug)]
pub(crate) struct Planned {
    pub(crate) plan: Plan,
    /// A time in each time group.
    pub(crate) group_times: Vec<Instant>,
    /// For each of the statement's aggregates, how to make it from the plan's totals.
    pub(crate) recipes: Vec<Recipe>,
}

impl Planned {
    pub(crate) fn new(task: &Task, select: &Select, leaves: &Leaves, coverage: &Coverage) -> Result<Planned, Problem> {
        let (segments, times) = segments::select(task, select, coverage)?;
        let (totals, recipes) = weights::totals(task, select, &leaves.classes.profiles, &times.profiles)?;
        let plan = Plan {
            task: task.digest(),
            leaves: leaves.leaves.clone(),
            leaf_classes: leaves.classes.classes.clone(),
            segments,
            time_classes: times.classes,
            totals,
        };
        overflow::check(task, select, &plan, &recipes, coverage)?;
        Ok(Planned { plan, group_times: times.groups, recipes })
    }
}

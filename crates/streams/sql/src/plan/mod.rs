//! From a bound statement to the leaves, rounds and weights that servers work with.
//!
//! Attributes, time and dimensions are planned apart. Each side is cut into *groups* by its `GROUP BY` keys,
//! and into *profiles* by the parts of the aggregates that depend on it. One example of each stands
//! for the rest, so the same evaluator gives the weights here and the result's cells later.

mod atoms;
mod budget;
mod changes;
mod classes;
pub(crate) mod dimensions;
mod first_release;
mod gates;
pub(crate) mod joint;
mod leaves;
mod noise;
mod overflow;
mod pooling;
mod restrict;
pub(crate) mod segments;
mod sensitivity;
mod weights;
pub(crate) mod window;

pub(crate) use budget::Budget;
pub(crate) use leaves::{Leaves, MAX_LEAVES, all_nodes};
pub(crate) use noise::{Calibration, shares};
pub(crate) use overflow::{noise_margin, worst_case};
pub(crate) use weights::{Part, Recipe, RecipeBuilder, Term, Zeros};

use std::sync::Arc;

use crate::part::QueryPart;
use dimensions::CellGroups;
use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_protocol::{CellChecks, Coverage, Plan, Protection, Statistic, Total};
use veilsum_task::{Code, Measure, Task};

#[derive(Debug)]
pub(crate) struct Planned {
    pub(crate) plan: Arc<Plan>,
    /// A time in each time group.
    pub(crate) group_times: Vec<Instant>,
    /// The categories of a cell in each group of cells. A row of the plan gives a row of the result for each.
    pub(crate) group_categories: Vec<Vec<Code>>,
    /// For each group of cells and each of the statement's aggregates, how to make it from the plan's totals.
    pub(crate) recipes: Vec<Recipe>,
    pub(crate) cell_checks: CellChecks,
}

impl Planned {
    /// The plan of one part, before its gates or its noise.
    fn unprotected(part: &QueryPart<'_>, coverage: &Coverage, budget: &mut Budget) -> Result<Planned, Error> {
        let QueryPart { task, select, leaves, .. } = part;
        let (segments, times) = segments::select(task, select, leaves.classes.groups.len(), coverage, budget)?;
        let cells = CellGroups::select(task, select, &segments, budget)?;
        let (totals, recipes) =
            weights::totals(task, select, &leaves.classes.profiles, &times.profiles, &cells, budget)?;
        let plan = Plan {
            task: task.digest(),
            index: leaves.index,
            leaves: leaves.leaves.clone(),
            leaf_classes: leaves.classes.classes.clone(),
            segments,
            time_classes: times.classes,
            totals,
            protection: Protection::None,
            earlier: leaves.earlier.clone(),
        };
        Ok(Planned {
            plan: Arc::new(plan),
            group_times: times.groups,
            group_categories: cells.examples(),
            recipes,
            cell_checks: CellChecks::default(),
        })
    }

    /// How many rows the result can have. The group of cells changes fastest.
    pub(crate) fn rows(&self) -> usize {
        self.plan.rows().saturating_mul(self.group_categories.len())
    }

    /// The row of the plan that has the totals for this row of the result.
    pub(crate) fn plan_row(&self, row: usize) -> usize {
        row / self.group_categories.len()
    }

    /// The aggregates' recipes for this row of the result.
    pub(crate) fn recipes_of(&self, row: usize) -> &[Recipe] {
        let groups = self.group_categories.len();
        let aggregates = self.recipes.len() / groups;
        &self.recipes[row % groups * aggregates..][..aggregates]
    }
}

/// For each time profile, the size of the total's largest weight.
fn heaviest_weights(plan: &Plan, total: &Total) -> Vec<u128> {
    let mut heaviest = vec![0; plan.time_profiles()];
    for weights in total.weights.chunks(heaviest.len().max(1)) {
        for (heaviest, weight) in heaviest.iter_mut().zip(weights) {
            *heaviest = u128::from(weight.unsigned_abs()).max(*heaviest);
        }
    }
    heaviest
}

/// The most that one stream's round adds to a total before its weights, either way. It can have its extreme in every cell.
pub(crate) fn magnitude(task: &Task, total: &Total) -> u128 {
    let of_one = |statistic: Statistic| match statistic {
        Statistic::Sum(measure) => task.magnitude(measure, 0),
        Statistic::Squares(measure) => task.magnitude(measure, Measure::SQUARE),
        _ => 1,
    };
    total.statistics().map(of_one).fold(0, u128::saturating_add)
}

//! Exact mode: for each total, a count of the streams that go into it.

use std::collections::HashMap;

use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_protocol::{CellChecks, CountThresholds, Coverage, Plan, Protection, Statistic, Total, Weighting};
use veilsum_task::{Task, Version};

use super::Recipe;
use super::budget::{Budget, Resource};

/// Appends the gates to the plan's totals, and sets its protection. If `is_grouped`, whole rows can be hidden. If
/// `is_joint`, other parts of the request have totals too.
pub(super) fn add(
    task: &Task,
    plan: &mut Plan,
    min_streams: u32,
    (is_grouped, is_joint): (bool, bool),
    recipes: &mut [Recipe],
    coverage: &Coverage,
    budget: &mut Budget,
) -> Result<CellChecks, Error> {
    let (weighting, mut gates, mut numbers) = (Weighting::new(plan, &plan.totals), Vec::new(), HashMap::new());
    let first_versions = first_versions(task);
    let mut number_of = |total: &Total, guards_total: bool| {
        let measure = counted_measure(task, &first_versions, total);
        let weights = total.weights.iter().map(|&weight| (weight != 0).into()).collect();
        let gate = Total::new(Statistic::Streams(measure), weights);
        // A small cell closes the gate of a total. One that only asks for enough streams must not tell of that cell.
        let checks_cells = guards_total && (is_joint || weighting.may_split(&gate));
        *numbers.entry((gate, checks_cells)).or_insert_with_key(|(gate, _)| {
            gates.push(gate.clone());
            gates.len() as u32 - 1
        })
    };
    let gate_of = plan.totals.iter().map(|total| number_of(total, true)).collect();
    for zeros in recipes.iter_mut().flat_map(|recipe| &mut recipe.zeros) {
        zeros.gate = number_of(&zeros.count, false);
    }
    let whole_row = || Total::new(Statistic::Rows, vec![1; plan.cases()]);
    let row_gate = is_grouped.then(|| number_of(&whole_row(), false));

    check_count(task, plan.rows().saturating_mul(gates.len()), coverage)?;
    let split_gates = numbers.keys().filter(|(gate, checks_cells)| *checks_cells && weighting.may_split(gate)).count();
    plan.totals.extend(gates);
    let bits = coverage.streams.max(min_streams.into()).ilog2() as u8 + 1;
    plan.protection = Protection::CountThresholds(CountThresholds { min_streams, bits, gate_of, row_gate });
    let cell_checks = CellChecks::of(plan).ok_or_else(too_many_cells)?;
    budget.spend(Resource::Cases, (split_gates * plan.leaf_classes.len() * plan.time_classes.len()) as u64)?;
    budget.spend(Resource::Checks, (plan.rows() * plan.gates() + cell_checks.count()) as u64)?;
    Ok(cell_checks)
}

/// With dimensions, the version of the task that brought each measure.
fn first_versions(task: &Task) -> Vec<Version> {
    let first_version = |position: usize| {
        task.versions().find(|version| version.measure_from(task, position).is_some()).unwrap_or(task).version()
    };
    if task.dimensions().is_empty() { Vec::new() } else { (0..task.measures().len()).map(first_version).collect() }
}

/// The measure that a stream must have sent in order to count towards a total's gate, unless any will do.
///
/// With dimensions a stream sends all the measures of its version. One then stands for all that came with it, so any number
/// of categories share a gate.
fn counted_measure(task: &Task, first_versions: &[Version], total: &Total) -> Option<u16> {
    if task.dimensions().is_empty() {
        return total.statistic.measure().filter(|_| task.measures().len() > 1);
    }
    let versions = total.statistics().filter_map(Statistic::measure).map(|own| first_versions[usize::from(own)]);
    let oldest = versions.min().filter(|&version| version > 0)?;
    first_versions.iter().position(|&version| version == oldest).map(|position| position as u16)
}

pub(super) fn check_count(task: &Task, checks: usize, coverage: &Coverage) -> Result<(), Error> {
    if checks as u64 <= CountThresholds::LIMIT {
        return Ok(());
    }
    let (limit, rounds) =
        (thousands(CountThresholds::LIMIT), task.calendar().describe(&coverage.rounds).unwrap_or_default());
    Err(Error::new(
        format!(
            "the query needs more than {limit} checks against `min_streams`: one or more for each row, even an empty one, {rounds}"
        ),
        "bound `time` closely on both sides in WHERE, use wider time buckets, or group by less",
    ))
}

pub(super) fn too_many_cells() -> Error {
    let (checks, cases) = (thousands(CountThresholds::LIMIT), thousands(CellChecks::MAX_CASES));
    Error::new(
        format!(
            "the query's filters and factors split its rows into too many cells: each takes two checks against \
             `min_streams`, and the limit is {checks} checks over {cases} cases"
        ),
        "use fewer different factors inside aggregates, bound `time` closely on both sides in WHERE, or group by less",
    )
}

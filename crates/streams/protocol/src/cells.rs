//! Exact mode: the parts of a row that a query's totals can tell apart.
//!
//! In each row, streams go into one set if every total weighs them alike in all of the row's rounds. A *cell* is such a
//! set, with the rounds in which every total gives it the same weight. A total is shown only if each cell that it uses
//! has no stream, or has `min_streams`.
//!
//! A total has one weight in a cell, so it is a weighted sum of whole cells, and no two cells share a reading. Whatever
//! an analyst works out from an answer, by subtracting totals or by reading digits off a large factor, therefore follows
//! from the plain totals of large cells, and from which totals are hidden. No measure's value has a part in the latter.
//!
//! Cells could instead be all the readings that have the same weights. But then a filter such as
//! `occupants = 5 OR time = '2024-01-01 03:00'` would pad one stream's year with one round of the others. A cell is
//! some streams over some rounds, so a row shows no more than queries with only a `WHERE` clause would.
//!
//! Cells follow from a plan's weights. Each server finds them by itself, and no message names them.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use veilsum_core::fields;

use crate::{Class, CountThresholds, Plan, Protection, Total};

/// Where a plan's totals all agree. A *case* is a profile of attributes with a profile of time.
#[derive(Clone, Debug)]
pub struct Weighting {
    /// In the order of [`Total::weights`], numbers that are equal where every total's weights are.
    of_case: Vec<u32>,
    /// Likewise for each profile of attributes, over all of time.
    of_leaf_profile: Vec<u32>,
    time_profiles: usize,
}

/// Some of a row's streams over some of its rounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    /// Positions in [`Plan::leaf_classes`].
    pub leaf_classes: Vec<u32>,
    /// Positions in [`Plan::time_classes`], in order.
    pub time_classes: Vec<u32>,
}

fields!(Cell { leaf_classes, time_classes });

/// What a plan's gates need beyond their own counts. A gate that uses only one cell of a row needs nothing there.
#[derive(Clone, Debug, Default)]
pub struct CellChecks {
    /// The cells to count, row by row, each with any measure that a stream must have in order to count.
    pub counted: Vec<(Cell, Option<u16>)>,
    /// Pairs of a gate, numbered through all rows, and a position in `counted` that closes it by being small.
    pub vetoes: Vec<(u32, u32)>,
}

impl Weighting {
    /// That of `totals`, which are the plan's without its gates.
    pub fn new(plan: &Plan, totals: &[Total]) -> Weighting {
        let (mut of_case, time_profiles) = (vec![0; plan.cases()], plan.time_profiles().max(1));
        for total in totals {
            of_case = number_alike(of_case.iter().zip(&total.weights));
        }
        Weighting { of_leaf_profile: number_alike(of_case.chunks(time_profiles)), of_case, time_profiles }
    }

    /// A number that two cases share if every total weighs them alike.
    pub fn of_case(&self, case: usize) -> u32 {
        self.of_case[case]
    }

    /// Whether `gate` could use several cells of one row.
    pub fn may_split(&self, gate: &Total) -> bool {
        let cases = (0..self.of_case.len()).filter(|&case| gate.weights[case] != 0);
        let mut cells = cases.map(|case| (self.of_leaf_profile[case / self.time_profiles], self.of_case[case]));
        cells.next().is_some_and(|first| cells.any(|cell| cell != first))
    }

    /// The cells of the row that has these classes, each with one of its cases.
    fn cells(&self, plan: &Plan, leaf_classes: &[u32], time_classes: &[u32]) -> Vec<(Cell, usize)> {
        let case = |leaves: u32, rounds: u32| {
            plan.leaf_classes[leaves as usize].profile as usize * self.time_profiles
                + plan.time_classes[rounds as usize].profile as usize
        };
        let over_time =
            |leaves: u32| time_classes.iter().map(|&rounds| self.of_case[case(leaves, rounds)]).collect::<Vec<u32>>();
        let mut cells = Vec::new();
        for leaves in partition(leaf_classes, over_time) {
            for rounds in partition(time_classes, |rounds| self.of_case[case(leaves[0], rounds)]) {
                let example = case(leaves[0], rounds[0]);
                cells.push((Cell { leaf_classes: leaves.clone(), time_classes: rounds }, example));
            }
        }
        cells
    }
}

impl CellChecks {
    /// The most classes of leaves, times classes of time, times gates that may use several cells.
    pub const MAX_CASES: u64 = 1 << 24;

    /// The checks of a plan, or `None` if they pass [`CellChecks::MAX_CASES`] or [`CountThresholds::LIMIT`].
    pub fn of(plan: &Plan) -> Option<CellChecks> {
        let mut checks = CellChecks::default();
        let gate_of = match &plan.protection {
            Protection::CountThresholds(CountThresholds { gate_of, .. }) => gate_of,
            Protection::Census(cells) => return Some(CellChecks { counted: cells.clone(), ..checks }),
            Protection::None | Protection::Noise { .. } => return Some(checks),
        };
        let (totals, gates) = plan.totals.split_at(gate_of.len());
        let weighting = Weighting::new(plan, totals);
        // A gate with no total behind it only says whether there are enough streams.
        let may_split = |&(number, gate): &(u32, &Total)| gate_of.contains(&number) && weighting.may_split(gate);
        let split: Vec<(u32, &Total)> = (0..).zip(gates).filter(may_split).collect();
        if split.is_empty() {
            return Some(checks);
        }
        let cases = [plan.leaf_classes.len(), plan.time_classes.len(), split.len()];
        if cases.into_iter().fold(1u64, |product, size| product.saturating_mul(size as u64)) > CellChecks::MAX_CASES {
            return None;
        }

        let [by_leaves, by_time] = [&plan.leaf_classes, &plan.time_classes].map(|classes| by_group(classes));
        let own_checks = plan.rows().saturating_mul(gates.len());
        let rows = by_leaves.iter().flat_map(|leaves| by_time.iter().map(move |rounds| (leaves, rounds)));
        for (row, (leaves, rounds)) in (0..).zip(rows) {
            checks.add_row(&weighting.cells(plan, leaves, rounds), &split, row * gates.len() as u32);
            if own_checks.saturating_add(checks.count()) as u64 > CountThresholds::LIMIT {
                return None;
            }
        }
        Some(checks)
    }

    /// How many comparisons they take: for each cell, whether it has any reading and whether it has enough streams.
    pub fn count(&self) -> usize {
        2 * self.counted.len()
    }

    fn add_row(&mut self, cells: &[(Cell, usize)], split: &[(u32, &Total)], first_gate: u32) {
        let mut positions = HashMap::new();
        for (number, gate) in split {
            let used = cells.iter().filter(|(_, case)| gate.weights[*case] != 0);
            if used.clone().nth(1).is_none() {
                continue;
            }
            let measure = gate.statistic.measure();
            for (cell, case) in used {
                let position = *positions.entry((*case, measure)).or_insert_with(|| {
                    self.counted.push((cell.clone(), measure));
                    self.counted.len() as u32 - 1
                });
                self.vetoes.push((first_gate + number, position));
            }
        }
    }
}

/// Gives equal keys equal numbers.
fn number_alike<Key: Hash + Eq>(keys: impl Iterator<Item = Key>) -> Vec<u32> {
    let mut numbers = HashMap::new();
    let number = |key: Key| {
        let next = numbers.len() as u32;
        *numbers.entry(key).or_insert(next)
    };
    keys.map(number).collect()
}

/// The parts come in the order of their keys, so that both servers list them alike.
fn partition<Key: Ord>(classes: &[u32], key: impl Fn(u32) -> Key) -> impl Iterator<Item = Vec<u32>> {
    let mut parts = BTreeMap::<Key, Vec<u32>>::new();
    for &class in classes {
        parts.entry(key(class)).or_default().push(class);
    }
    parts.into_values()
}

/// For each group, the positions of its classes.
fn by_group(classes: &[Class]) -> Vec<Vec<u32>> {
    let mut groups = vec![Vec::new(); classes.iter().map(|class| class.group as usize + 1).max().unwrap_or(0)];
    for (class, position) in classes.iter().zip(0..) {
        groups[class.group as usize].push(position);
    }
    groups
}

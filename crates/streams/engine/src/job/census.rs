//! Exact mode: counting the devices and the readings in each of a plan's [cells](Cell).
//!
//! A device that has enrolled again counts only under its latest enrolment. That count can be too low, and even zero
//! where there are readings, so it can show that a cell is large but never that it is empty. The readings show that.
//!
//! Devices do not add up over time, so each cell's rounds take a column of their own. Cells with the same rounds share
//! the column, and those with no round in common share a pass, so a thousand prices take one.

use std::collections::{BTreeMap, HashMap, HashSet};

use veilsum_common::Error;
use veilsum_protocol::{Cell, CellChecks, Plan, Segment};
use veilsum_sfss::Tally;

use super::check_size;
use crate::pass::{Pass, Source};

/// Where a job's table has the counts for a plan's [`CellChecks::counted`].
#[derive(Debug)]
pub(super) struct Census(Vec<Counted>);

#[derive(Debug)]
struct Counted {
    cell: Cell,
    /// The column that counts devices over the cell's rounds.
    devices: usize,
    /// As in [`Counting`].
    readings: usize,
}

/// How the cells that need one measure are counted.
pub(super) struct Counting {
    pub(super) presence: Source,
    /// The first column of the pass that counts readings in each class of time.
    pub(super) readings: usize,
}

impl Census {
    /// For each measure that a counted cell needs, which time profiles such cells have.
    pub(super) fn wanted(plan: &Plan, checks: &CellChecks) -> BTreeMap<Option<u16>, Vec<bool>> {
        let mut wanted = BTreeMap::new();
        for (cell, measure) in &checks.counted {
            let profiles = wanted.entry(*measure).or_insert_with(|| vec![false; plan.time_profiles()]);
            for &class in &cell.time_classes {
                profiles[plan.time_classes[class as usize].profile as usize] = true;
            }
        }
        wanted
    }

    /// Appends the passes that count devices, with new columns from `columns` on.
    pub(super) fn new(
        plan: &Plan,
        checks: CellChecks,
        countings: &BTreeMap<Option<u16>, Counting>,
        passes: &mut Vec<Pass>,
        columns: &mut usize,
    ) -> Result<Census, Error> {
        let mut column_of = HashMap::new();
        for (measure, counting) in countings {
            let cells = checks.counted.iter().filter(|(_, own)| own == measure).map(|(cell, _)| cell);
            let layers = layers(plan, cells);
            check_size(&[passes.len() + layers.len(), plan.segments.len()])?;
            for layer in layers {
                let (first, mut by_class) = (*columns, vec![None; plan.time_classes.len()]);
                *columns += layer.len();
                for (time_classes, column) in layer.into_iter().zip(first..) {
                    column_of.insert((*measure, time_classes), column);
                    for &class in time_classes {
                        by_class[class as usize] = Some(column);
                    }
                }
                let column = |segment: &Segment| by_class[segment.class as usize];
                passes.push(Pass::new(counting.presence, first..*columns, &plan.segments, column));
            }
        }
        check_size(&[plan.leaf_classes.len(), *columns])?;

        let devices: Vec<usize> =
            checks.counted.iter().map(|(cell, measure)| column_of[&(*measure, &cell.time_classes[..])]).collect();
        let counted = checks.counted.into_iter().zip(devices).map(|((cell, measure), devices)| Counted {
            cell,
            devices,
            readings: countings[&measure].readings,
        });
        Ok(Census(counted.collect()))
    }

    /// The additions that [`Census::counts`] takes.
    pub(super) fn additions(&self) -> u64 {
        self.0.iter().map(|Counted { cell, .. }| (cell.leaf_classes.len() * (1 + cell.time_classes.len())) as u64).sum()
    }

    /// Shares of each cell's devices, and then of each cell's readings, from a table with this many `columns`.
    pub(super) fn counts(&self, table: &[Tally], columns: usize) -> Vec<u64> {
        let over_leaves = |cell: &Cell, column: usize| {
            // An earlier version's table has no rows for the last classes if none of its leaves is in them.
            let tallies = cell.leaf_classes.iter().filter_map(|&class| table.get(class as usize * columns + column));
            tallies.map(|tally| tally.count).fold(0, u64::wrapping_add)
        };
        let devices = self.0.iter().map(|counted| over_leaves(&counted.cell, counted.devices));
        let readings = self.0.iter().map(|Counted { cell, readings, .. }| {
            let counts = cell.time_classes.iter().map(|&class| over_leaves(cell, readings + class as usize));
            counts.fold(0, u64::wrapping_add)
        });
        devices.chain(readings).collect()
    }
}

/// The cells' distinct sets of time classes, each in the layer above all that have any of the same.
fn layers<'a>(plan: &Plan, cells: impl Iterator<Item = &'a Cell>) -> Vec<Vec<&'a [u32]>> {
    let (mut layers, mut heights, mut seen) = (Vec::new(), vec![0; plan.time_classes.len()], HashSet::new());
    for classes in cells.map(|cell| &cell.time_classes[..]).filter(|&classes| seen.insert(classes)) {
        let height = classes.iter().map(|&class| heights[class as usize]).max().unwrap_or(0);
        for &class in classes {
            heights[class as usize] = height + 1;
        }
        layers.resize_with(layers.len().max(height + 1), Vec::new);
        layers[height].push(classes);
    }
    layers
}

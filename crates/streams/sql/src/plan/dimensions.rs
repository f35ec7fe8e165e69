//! The cells of the task's dimensions that a query selects, in its groups.
//!
//! Servers know nothing of categories. Each cell has measures of its own, so a filter on a dimension only decides which
//! measures a total adds up, and each group of cells has its own totals in every row of the plan.

use veilsum_common::Error;
use veilsum_protocol::{Segment, Statistic};
use veilsum_task::{Code, Task};

use super::budget::Budget;
use super::classes::Classifier;
use crate::eval::Scope;
use crate::expr::Side;
use crate::select::Select;
use crate::size::Sizer;

/// The row markers come first among a task's measures.
const FIRST_ROW_MARKER: u16 = 0;

/// Cells that the query treats alike. A task without dimensions has one cell.
#[derive(Debug)]
pub(super) struct CellClass {
    /// The categories of the first.
    pub(super) example: Vec<Code>,
    pub(super) cells: Vec<u16>,
}

/// The selected cells. There is one group, which may be empty, unless the query groups by a dimension.
pub(super) struct CellGroups<'a> {
    task: &'a Task,
    /// The version of the last selected round. No selected round has what later ones have added.
    version: &'a Task,
    pub(super) groups: Vec<Vec<CellClass>>,
}

impl<'a> CellGroups<'a> {
    pub(super) fn select(
        task: &'a Task,
        select: &Select,
        segments: &[Segment],
        budget: &mut Budget,
    ) -> Result<CellGroups<'a>, Error> {
        let version = segments.last().map_or(task, |last| task.as_of(task.version_of(last.rounds.end - 1)));
        let mut selected = CellGroups { task, version, groups: Vec::new() };
        let (mut classifier, mut classes) = (Classifier::new(select, Side::Dimensions), Vec::<CellClass>::new());
        budget.evaluate(task.cells(), Sizer::new(task).work(classifier.exprs().chain([&select.filter.dimensions])))?;
        for cell in (0..task.cells() as u16).filter(|&cell| selected.is_sent(cell)) {
            let example = task.codes_of(cell.into());
            let scope = Scope { categories: &example, ..Scope::new(task) };
            if !scope.holds(&select.filter.dimensions) {
                continue;
            }
            match classes.get_mut(classifier.class_of(&scope, || (), budget)? as usize) {
                Some(class) => class.cells.push(cell),
                None => classes.push(CellClass { example, cells: vec![cell] }),
            }
        }
        let groups = if classifier.keys.is_empty() { 1 } else { classifier.groups() };
        selected.groups.resize_with(groups, Vec::new);
        for (class, cells) in classifier.finish().classes.iter().zip(classes) {
            selected.groups[class.group as usize].push(cells);
        }
        Ok(selected)
    }

    /// The categories of a cell in each group, if it has any.
    pub(super) fn examples(&self) -> Vec<Vec<Code>> {
        self.groups.iter().map(|group| group.first().map_or_else(Vec::new, |class| class.example.clone())).collect()
    }

    /// What servers add up for a declared measure's `statistic` over some `cells`: a statistic, and the further measures
    /// that it is taken of. There is nothing if no selected round can have a value.
    pub(super) fn spread(&self, statistic: Statistic, cells: &[u16]) -> Option<(Statistic, Vec<u16>)> {
        // Servers see only who reported. Which cells have a value is a secret, in a bucket that holds all values.
        let present = |first: u16| {
            Statistic::Buckets(first, [0, self.task.measures()[usize::from(first)].edges.len() as u16 + 1])
        };
        let statistic = match statistic {
            _ if self.task.dimensions().is_empty() => return Some((statistic, Vec::new())),
            Statistic::Streams(_) => return Some((statistic, Vec::new())),
            Statistic::Rows => present(FIRST_ROW_MARKER),
            Statistic::Values(first) => present(first),
            Statistic::Sum(_) | Statistic::Squares(_) | Statistic::Buckets(..) => statistic,
        };
        let first = statistic.measure()?;
        let mut measures: Vec<u16> = cells.iter().map(|cell| first + cell).filter(|&own| self.is_sent(own)).collect();
        measures.sort_unstable();
        let (&first, further) = measures.split_first()?;
        Some((statistic.of(first), further.to_vec()))
    }

    /// Whether any selected round can have the measure at this position. A cell's own number is that of its row marker.
    fn is_sent(&self, position: u16) -> bool {
        self.task.dimensions().is_empty() || self.version.measure_from(self.task, position.into()).is_some()
    }
}

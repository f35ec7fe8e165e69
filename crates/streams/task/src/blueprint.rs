//! A task, compiled for devices.

use veilsum_common::Error;
use veilsum_common::time::{Instant, MINUTE, SECOND, month_number, month_start};
use veilsum_wire::{Blueprint, Column, Policy, Quantity, Rule, Schema, Timetable, TreeSpec};

use crate::{Combine, Consent, Domain, Index, Measure, Task, TreeLayout};

/// About the most words in one upload, which keeps it far below the size of a batch.
const UPLOAD_WORDS: usize = 8192;

/// The years before and after the present one that a timetable lists. Each takes about 32 bytes of a device's memory.
const YEARS_BACK: i64 = 3;
const YEARS_AHEAD: i64 = 8;

const LONGEST_SPREAD: i64 = 15 * MINUTE;

#[doc(hidden)]
impl Task {
    /// What its streams send.
    pub fn schema(&self) -> &Schema {
        self.schema.get_or_init(|| {
            let attribute = |own: &crate::Attribute| Column { name: own.name.clone(), domain: own.domain.clone() };
            let dimension = |own: &crate::Dimension| Column {
                name: own.name.clone(),
                domain: Domain::Categories(own.values.clone()),
            };
            let trees =
                self.indexes.iter().flat_map(|index| index.tree_layouts().iter().map(|own| tree_spec(index, own)));
            Schema {
                digest: self.digest,
                attributes: self.attributes.iter().map(attribute).collect(),
                policy: self.consent().map_or(Policy::None, Consent::policy),
                dimensions: self.dimensions.iter().map(dimension).collect(),
                quantities: self.measures.iter().step_by(self.cells()).map(quantity).collect(),
                trees: trees.collect(),
            }
        })
    }

    /// This version, for a device that has no task file.
    pub fn blueprint(&self) -> Result<Blueprint, Error> {
        self.check_deployable()?;
        let words: usize = (0..self.measures.len() as u16).map(|measure| self.width(measure)).sum();
        let most_rounds = (UPLOAD_WORDS / words).min(self.most_checked_rounds().unwrap_or(usize::MAX)).max(1) as u32;
        let (schema, relation) = (self.schema().clone(), self.checks()?.map(|scheme| scheme.relation().clone()));
        Ok(Blueprint { version: self.version(), start: self.start, schema, relation, most_rounds })
    }

    /// Its rounds and periods. Whoever has the same rules for the zone makes the same table all year.
    pub fn timetable(&self, now: Instant) -> Timetable {
        let year = month_number(now).div_euclid(12);
        let years = |back: i64, ahead: i64| month_start((year - back) * 12)..month_start((year + ahead + 1) * 12);
        let rounds = self.calendar.steps(years(YEARS_BACK, YEARS_AHEAD));
        // Only changes from now on look at periods, and months take more room than days.
        let periods = self.budget().map(|budget| budget.periods.steps(years(1, YEARS_AHEAD / 2)));
        let is_timeless = periods.iter().chain([&rounds]).all(|steps| steps.runs.is_empty());
        Timetable { year: if is_timeless { 0 } else { (2000 + year) as u16 }, rounds, periods }
    }

    /// The start of the years that [`Task::timetable`] covers.
    pub fn timetable_start(now: Instant) -> Instant {
        month_start((month_number(now).div_euclid(12) - YEARS_BACK) * 12)
    }

    /// The seconds after a round's end over which devices spread their reports, well within grace.
    pub fn spread_seconds(&self) -> u32 {
        let round = self.calendar.usual_length();
        ((self.grace().unwrap_or(round).min(round) / 4).min(LONGEST_SPREAD) / SECOND) as u32
    }
}

fn tree_spec(index: &Index, layout: &TreeLayout) -> TreeSpec {
    let TreeLayout { tree, lanes_before, slot, weight_bit, .. } = layout.clone();
    TreeSpec { tree, lanes_before, attributes: index.attributes.clone(), slot, weight_bit }
}

fn quantity(measure: &Measure) -> Quantity {
    let rule = match measure.combine {
        _ if measure.register.is_some() => Rule::Register,
        Combine::Error => Rule::Single,
        Combine::Sum => Rule::Sum,
        Combine::Mean => Rule::Mean,
        Combine::Last => Rule::Last,
        Combine::Min => Rule::Min,
        Combine::Max => Rule::Max,
        Combine::Count if measure.column.is_empty() && measure.filter.is_empty() => Rule::CountAll,
        Combine::Count => Rule::Count,
    };
    let Measure { name, decimals, range, has_squares, mut edges, has_presence, .. } = measure.clone();
    edges.extend(has_presence.then_some(Quantity::ABSENT));
    Quantity { name, decimals, range, rule, has_squares, edges }
}

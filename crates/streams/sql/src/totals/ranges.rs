//! The values that an aggregate's argument can have in each row, which noise must not take a mean beyond.

use num_rational::BigRational;
use veilsum_protocol::Class;

use crate::part::PreparedPart;
use crate::plan::{Recipe, RecipeBuilder};
use crate::value::Value;

/// The least and the most of an argument, unless it is always NULL.
pub(crate) type Range = Option<[BigRational; 2]>;

/// In dp mode, the argument's range in each case of categories, attributes and time.
pub(crate) fn of_cases(builder: &RecipeBuilder<'_>) -> Vec<Range> {
    if builder.task.budget().is_none() {
        return Vec::new();
    }
    // An amendment can only widen it, so it holds for earlier rounds too.
    let range = &builder.task.measures()[usize::from(builder.measure)].range;
    let number = |values: &Vec<Value>, case: usize| values[case].clone().into_number();
    let of_case = |case: usize| {
        let mut values: Vec<BigRational> = builder.present.iter().filter_map(|own| number(own, case)).collect();
        if let ([offset, at_unit], false) = (&values[..], builder.aggregate.is_stepped) {
            let at = |units: i64| offset + (at_unit - offset) * BigRational::from_integer(units.into());
            values = vec![at(*range.start()), at(*range.end())];
        }
        values.extend(number(&builder.missing, case));
        Some([values.iter().min()?.clone(), values.into_iter().max()?])
    };
    (0..builder.missing.len()).map(of_case).collect()
}

/// Which cases occur in which rows of the plan.
pub(super) struct Cases {
    /// The profiles in each group of leaves, and in each group of time.
    leaves: Vec<Vec<usize>>,
    times: Vec<Vec<usize>>,
    leaf_profiles: usize,
    time_profiles: usize,
}

impl Cases {
    pub(super) fn new(prepared: &PreparedPart<'_>) -> Cases {
        let plan = &prepared.planned.plan;
        Cases {
            leaves: profiles_by_group(&plan.leaf_classes),
            times: profiles_by_group(&plan.time_classes),
            leaf_profiles: prepared.query.leaves.classes.profiles.len(),
            time_profiles: plan.time_profiles(),
        }
    }

    /// The range of a recipe's argument over the cases in one row.
    pub(super) fn range<'r>(&self, recipe: &'r Recipe, plan_row: usize) -> Option<[&'r BigRational; 2]> {
        let leaves = self.leaves.get(plan_row.checked_div(self.times.len())?)?;
        let times = &self.times[plan_row % self.times.len()];
        let cases = leaves.iter().flat_map(|leaf| times.iter().map(move |time| leaf * self.time_profiles + time));
        let in_all_cells = |case| recipe.ranges.iter().skip(case).step_by(self.leaf_profiles * self.time_profiles);
        let ranges = cases.flat_map(in_all_cells).flatten().map(<[BigRational; 2]>::each_ref);
        ranges.reduce(|[low, high], [other_low, other_high]| [low.min(other_low), high.max(other_high)])
    }
}

fn profiles_by_group(classes: &[Class]) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new(); classes.iter().map(|class| class.group as usize + 1).max().unwrap_or(0)];
    for class in classes {
        groups[class.group as usize].push(class.profile as usize);
    }
    groups
}

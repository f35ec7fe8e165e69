//! Spending the least that gives a query the error which the analyst asks for.
//!
//! The absolute error of a plain sum or count follows from the plan. Any other depends on the data, so it is sized from *pilots*:
//! noisy answers at far smaller epsilons, each paid for. The epsilons follow from the task and from those answers alone, so
//! nothing else is learnt, and asking again repeats every question for free.

use std::str::FromStr;

use num_rational::BigRational;
use num_traits::ToPrimitive;
use veilsum_common::Error;
use veilsum_common::text::{counted, quote};
use veilsum_core::codec::Encode;
use veilsum_protocol::{Coverage, Inquiry};
use veilsum_task::{Budget, Cost, Epsilon, Task};

use crate::expr::Expr;
use crate::interval::{in_squares, reach};
use crate::lifetime::as_epsilon;
use crate::plan::{Calibration, Recipe, Term};
use crate::spending::no_noise;
use crate::table::{Cell, Column, Table};
use crate::{Prepared, Query};

/// Each pilot has this many times less noise than the last.
const RUNG: f64 = 4.0;

/// The first pilot is this many rungs below the period's whole budget, and the last at least one.
const RUNGS: i32 = 8;

/// A value is sized once its interval is within this part of it. Noise alone does that in about one row in a million.
const CLEAR: f64 = 0.25;

/// How far from the truth a query's values may be, 95% of the time. It is read from text such as `2%` or `500`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    size: f64,
    is_relative: bool,
}

impl FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Tolerance, Error> {
        let percent = text.trim().strip_suffix('%');
        let size = percent.unwrap_or(text).trim().parse::<f64>().ok().filter(|size| size.is_finite() && *size > 0.0);
        let size = size.ok_or_else(|| {
            let fix = "write a percentage such as 2%, or a number above 0 in the aggregate's own unit, such as 500";
            Error::new(format!("{} is not an error", quote(text)), fix)
        })?;
        Ok(Tolerance { size: if percent.is_some() { size / 100.0 } else { size }, is_relative: percent.is_some() })
    }
}

/// A noisy value, and how far its interval reaches from it.
#[derive(Clone, Copy)]
struct Noisy {
    size: f64,
    error: f64,
}

impl Tolerance {
    /// `inquiry` at a period's whole budget, which is the query that [`Tolerance::answer`] takes.
    #[doc(hidden)]
    pub fn at_most(task: &Task, inquiry: Inquiry) -> Result<Inquiry, Error> {
        if inquiry.epsilon.is_some() {
            return Err(Error::new("an error decides the epsilon, and both are given", "give only one of them"));
        }
        Ok(inquiry.with_epsilon(task.budget().ok_or_else(no_noise)?.epsilon()))
    }

    /// Has `ask` answer any pilots, and then the query, which is `inquiry` parsed.
    #[doc(hidden)]
    pub fn answer(
        self,
        (query, inquiry): (&Query<'_>, &Inquiry),
        ask: &mut dyn FnMut(Inquiry) -> Result<Table, Error>,
    ) -> Result<Table, Error> {
        let (budget, most) = query.task.budget().zip(inquiry.epsilon).ok_or_else(no_noise)?;
        let prepared = query.plan(&Coverage::default().encode())?;
        let calibration = prepared.calibration()?;
        if prepared.planned.plan.totals.is_empty() {
            return ask(inquiry.clone());
        }
        if let Some(recipes) = prepared.plain_recipes().filter(|_| !self.is_relative) {
            let error_at = |epsilon: Epsilon| worst_error(&calibration, &recipes, budget.accounting().cost(epsilon));
            let least = most.least(|epsilon| error_at(epsilon) <= self.size).ok_or_else(|| {
                let cause = format!("even a period's whole epsilon of {most} leaves an error of {:.0}", error_at(most));
                Error::new(cause, "allow a larger error, or ask for fewer aggregates or a shorter window")
            })?;
            return ask(inquiry.clone().with_epsilon(least));
        }
        if query.is_explain() {
            let cause = "this error depends on the data, and EXPLAIN asks nothing of it";
            return Err(Error::new(
                cause,
                "give EXPLAIN an --epsilon, or an absolute --error for plain sums and counts",
            ));
        }
        let fits = |epsilon: &Epsilon| calibration.noise(budget.accounting().cost(*epsilon)).is_some();
        let mut rungs = (1..=RUNGS).rev().map(|rung| scaled(budget, most, RUNG.powi(-rung))).filter(fits);
        self.with_pilots(budget, (inquiry, most), rungs.next().unwrap_or(most), ask)
    }

    fn with_pilots(
        self,
        budget: &Budget,
        (inquiry, most): (&Inquiry, Epsilon),
        mut epsilon: Epsilon,
        ask: &mut dyn FnMut(Inquiry) -> Result<Table, Error>,
    ) -> Result<Table, Error> {
        let (accounting, mut spent) = (budget.accounting(), 0 as Cost);
        // A value that is not clear by then would need more than there is.
        let last = scaled(budget, most, if self.is_relative { self.size / CLEAR } else { 1.0 }.min(1.0 / RUNG));
        let pilots =
            |spent: Cost| format!("its pilots cost epsilon {} if they were new", as_epsilon(accounting, spent));
        let refused = |cause: String, spent: Cost| {
            Error::new(
                format!("{cause}; {}", pilots(spent)),
                "allow a larger error, ask for larger groups, or give --epsilon",
            )
        };
        let (mut table, before) = loop {
            let table = ask(inquiry.clone().with_epsilon(epsilon).fresh(false))?;
            let (before, measured) = (spent, measured(&table));
            spent += accounting.cost(epsilon);
            match self.excess(&measured) {
                Some(excess) if excess <= 1.0 && !inquiry.is_fresh => break (table, before),
                Some(excess) => {
                    epsilon = scaled(budget, epsilon, excess.max(1.0));
                    if epsilon > most {
                        let cause = format!("that error needs epsilon {epsilon}, and a period has {most}");
                        return Err(refused(cause, spent));
                    }
                    break (ask(inquiry.clone().with_epsilon(epsilon))?, spent);
                }
                None if epsilon >= last => {
                    return Err(refused(
                        format!("at epsilon {epsilon} an aggregate still cannot be told from noise"),
                        spent,
                    ));
                }
                None => epsilon = scaled(budget, epsilon, self.next_rung(&measured)).min(last),
            }
        };
        let values = measured(&table).concat();
        let missed = values.iter().filter(|own| own.error > self.allowed(own.size)).count() as u64;
        table.add_note(format!("the epsilon was sized from noisy answers, and {}", pilots(before)));
        if missed > 0 {
            table.add_note(format!(
                "the error is larger for {}, which the pilots could not size",
                counted(missed, "value")
            ));
        }
        Ok(table)
    }

    fn allowed(self, size: f64) -> f64 {
        if self.is_relative { self.size * size } else { self.size }
    }

    /// By what factor the noise must fall for every value that is clear, if each aggregate has one.
    fn excess(self, aggregates: &[Vec<Noisy>]) -> Option<f64> {
        let of_value = |&Noisy { size, error }: &Noisy| {
            if !self.is_relative && error <= self.size {
                return Some(error / self.size);
            }
            // The truth may be smaller by the error, and so may the count behind a mean.
            (error <= CLEAR * size).then(|| error / self.allowed(size) * size / (size - error))
        };
        let of_aggregate =
            |values: &Vec<Noisy>| values.iter().filter_map(of_value).filter(|own| !own.is_nan()).reduce(f64::max);
        aggregates.iter().try_fold(0.0, |worst: f64, values| Some(worst.max(of_aggregate(values)?)))
    }

    /// A whole rung would overshoot an absolute error that is nearly reached.
    fn next_rung(self, aggregates: &[Vec<Noisy>]) -> f64 {
        let least_error = |values: &Vec<Noisy>| values.iter().map(|own| own.error).fold(f64::INFINITY, f64::min);
        let excess = aggregates.iter().map(least_error).fold(0.0, f64::max) / self.size;
        if self.is_relative { RUNG } else { excess.clamp(1.05, RUNG) }
    }
}

/// The epsilon whose noise is that of `epsilon` divided by `factor`.
fn scaled(budget: &Budget, epsilon: Epsilon, factor: f64) -> Epsilon {
    let accounting = budget.accounting();
    let cost = accounting.cost(epsilon) as f64 * factor.powi(accounting.power() as i32);
    accounting.affordable(cost as Cost).rounded_up()
}

/// For each aggregate, its values that have an interval. A histogram's buckets go together.
fn measured(table: &Table) -> Vec<Vec<Noisy>> {
    let number = |cell: &Cell| if let Cell::Number(text) = cell { text.parse::<f64>().ok() } else { None };
    let of_column = |&(position, column): &(usize, &Column)| {
        let ends = column.interval;
        table.rows().iter().filter_map(move |row| {
            let (value, [low, high]) = (number(&row[position])?, ends?.map(|end| number(&row[end])));
            Some(Noisy { size: value.abs(), error: (value - low?).max(high? - value) })
        })
    };
    let noisy = Vec::from_iter(table.columns().iter().enumerate().filter(|(_, column)| column.interval.is_some()));
    let aggregates = noisy.chunk_by(|(_, one), (_, next)| one.histogram.is_some() && one.histogram == next.histogram);
    aggregates.map(|columns| columns.iter().flat_map(of_column).collect()).collect()
}

/// The largest error of these sums and counts at this cost.
fn worst_error(calibration: &Calibration<'_>, recipes: &[&Recipe], cost: Cost) -> f64 {
    let Some(noise) = calibration.noise(cost) else { return f64::INFINITY };
    let effect = |term: &Term| &term.factor * BigRational::from_integer(reach(noise[term.total]).into());
    let error = |recipe: &&Recipe| in_squares(recipe.terms().map(effect).collect()).and_then(|error| error.to_f64());
    recipes.iter().map(|recipe| error(recipe).unwrap_or(f64::INFINITY)).fold(0.0, f64::max)
}

impl Prepared<'_> {
    fn calibration(&self) -> Result<Calibration<'_>, Error> {
        let Query { task, select, spending, .. } = self.query;
        let (budget, spending) = task.budget().zip(spending.as_ref()).ok_or_else(no_noise)?;
        Calibration::new((task, budget), (select, spending), &self.planned.plan, &self.planned.recipes)
    }

    /// The recipes of all that is selected, if that is nothing but sums and counts as they stand.
    fn plain_recipes(&self) -> Option<Vec<&Recipe>> {
        let (select, mut recipes) = (&self.query.select, Vec::new());
        for output in select.outputs.iter().filter(|output| output.expr.has_aggregate()) {
            let Expr::Aggregate(position) = output.expr else { return None };
            select.aggregates[position].function.is_total().then_some(())?;
            recipes.extend(self.planned.recipes.iter().skip(position).step_by(select.aggregates.len()));
        }
        Some(recipes).filter(|recipes| !recipes.is_empty())
    }
}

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

use crate::Query;
use crate::expr::{Expr, Op};
use crate::interval::{in_squares, reach};
use crate::lifetime::as_epsilon;
use crate::part::PreparedPart;
use crate::plan::{Calibration, Recipe, Term};
use crate::spending::no_noise;
use crate::table::{Cell, Column, Table};
use crate::value::Type;

/// Each pilot has up to this many times less noise than the last.
const RUNG: f64 = 4.0;
const LEAST_STEP: f64 = 1.05;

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
    /// Whether the interval ends at a bound of a measure, so that the noise may reach much further.
    is_cut: bool,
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
        if query.parts.len() > 1 {
            let cause = "an error can decide the epsilon of only one SELECT, and the request has several";
            return Err(Error::new(cause, "give an epsilon; EXPLAIN shows the errors that it leaves"));
        }
        let parts = query.plan(&Coverage::default().encode())?.parts;
        let (calibration, prepared) = (Calibration::new(query.spending().ok_or_else(no_noise)?, &parts)?, &parts[0]);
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
        if !prepared
            .query
            .select
            .outputs
            .iter()
            .any(|own| own.expr.has_aggregate() && matches!(own.ty, Type::Number(_)))
        {
            return Err(Error::new(
                "the query selects no number that could have an error",
                "select its aggregate too, or give --epsilon",
            ));
        }
        let fits = |epsilon: &Epsilon| calibration.noise(0, budget.accounting().cost(*epsilon)).is_some();
        let mut rungs = (1..=RUNGS).rev().map(|rung| scaled(budget, most, RUNG.powi(-rung))).filter(fits);
        self.with_pilots((query.task, budget), (inquiry, most), rungs.next().unwrap_or(most), ask)
    }

    fn with_pilots(
        self,
        (task, budget): (&Task, &Budget),
        (inquiry, most): (&Inquiry, Epsilon),
        mut epsilon: Epsilon,
        ask: &mut dyn FnMut(Inquiry) -> Result<Table, Error>,
    ) -> Result<Table, Error> {
        let (accounting, mut spent, mut is_sized) = (budget.accounting(), 0 as Cost, false);
        // A value that is not clear by then would need more than there is.
        let last = scaled(budget, most, if self.is_relative { self.size / CLEAR } else { 1.0 }.min(1.0 / RUNG));
        let sizing = |spent: Cost| {
            format!("sizing it cost epsilon {}, unless that was asked before", as_epsilon(accounting, spent))
        };
        let refused = |cause: String, spent: Cost| {
            Error::new(
                format!("{cause}; {}", sizing(spent)),
                "allow a larger error, ask for larger groups, or give --epsilon",
            )
        };
        loop {
            let mut table = ask(inquiry.clone().with_epsilon(epsilon).fresh(inquiry.is_fresh && is_sized))?;
            let (aggregates, before) = (measured(task, &table), spent);
            let (excess, meets) = (self.excess(&aggregates), |own: &Noisy| own.error <= self.allowed(own.size));
            let is_done = match is_sized {
                true => aggregates.iter().all(|values| values.iter().any(meets)),
                false => excess.is_some_and(|excess| excess <= 1.0) && !inquiry.is_fresh,
            };
            if is_done {
                table.add_note(format!("the epsilon follows from noisy answers; {}", sizing(before)));
                if let missed @ 1.. = aggregates.iter().flatten().filter(|own| !meets(own)).count() {
                    table.add_note(format!(
                        "the error is larger for {}, too noisy to be sized",
                        counted(missed as u64, "value")
                    ));
                }
                return Ok(table);
            }
            spent += accounting.cost(epsilon);
            if excess.is_none() && (epsilon >= last || spent > accounting.cost(most) / 2) {
                return Err(refused(
                    format!("at epsilon {epsilon} an aggregate still cannot be told from noise"),
                    spent,
                ));
            }
            (epsilon, is_sized) = match excess {
                Some(excess) => (scaled(budget, epsilon, excess.max(LEAST_STEP)), true),
                None => (scaled(budget, epsilon, self.next_rung(&aggregates)).min(last), false),
            };
            if spent + accounting.cost(epsilon) > accounting.cost(most) {
                return Err(refused(
                    format!("that error needs epsilon {epsilon}, and a period has {most} in all"),
                    spent,
                ));
            }
        }
    }

    fn allowed(self, size: f64) -> f64 {
        if self.is_relative { self.size * size } else { self.size }
    }

    /// By what factor the noise must fall for every value that is clear, if each aggregate has one.
    fn excess(self, aggregates: &[Vec<Noisy>]) -> Option<f64> {
        let of_value = |&Noisy { size, error, is_cut }: &Noisy| {
            if error <= self.allowed(size) && (is_cut || !self.is_relative) {
                return Some(error / self.allowed(size));
            }
            // The truth may be smaller by the error, and so may the count behind a mean.
            (error <= CLEAR * size && !is_cut).then(|| error / self.allowed(size) * size / (size - error))
        };
        let of_aggregate =
            |values: &Vec<Noisy>| values.iter().filter_map(of_value).filter(|own| !own.is_nan()).reduce(f64::max);
        aggregates.iter().try_fold(0.0, |worst: f64, values| Some(worst.max(of_aggregate(values)?)))
    }

    /// A whole rung would overshoot where every aggregate is nearly clear, or nearly within an absolute error.
    fn next_rung(self, aggregates: &[Vec<Noisy>]) -> f64 {
        let of_value = |own: &Noisy| {
            let to_clear = if own.is_cut { RUNG } else { (own.error / own.size / (0.8 * CLEAR)).max(RUNG / 2.0) };
            if self.is_relative { to_clear } else { to_clear.min(own.error / self.size) }
        };
        let of_aggregate = |values: &Vec<Noisy>| values.iter().map(of_value).fold(RUNG, f64::min);
        aggregates.iter().map(of_aggregate).fold(LEAST_STEP, f64::max)
    }
}

/// The least epsilon whose noise is that of `epsilon` divided by `factor`.
fn scaled(budget: &Budget, epsilon: Epsilon, factor: f64) -> Epsilon {
    let accounting = budget.accounting();
    let cost = accounting.cost(epsilon) as f64 * factor.powi(accounting.power() as i32);
    Epsilon::MAX.least(|own| accounting.cost(own) as f64 >= cost).unwrap_or(Epsilon::MAX)
}

/// For each aggregate, its values that have an interval. A histogram's buckets go together.
fn measured(task: &Task, table: &Table) -> Vec<Vec<Noisy>> {
    let bounds = task.declared_measures().flat_map(|(_, measure)| {
        [measure.range.start(), measure.range.end()].map(|&units| units as f64 / 10f64.powi(measure.decimals as i32))
    });
    let bounds = &Vec::from_iter(bounds);
    let number = |cell: &Cell| if let Cell::Number(text) = cell { text.parse::<f64>().ok() } else { None };
    let of_column = |&(position, column): &(usize, &Column)| {
        let ends = column.interval;
        table.rows().iter().filter_map(move |row| {
            let (value, [low, high]) = (number(&row[position])?, ends?.map(|end| number(&row[end])));
            let (low, high) = low.zip(high)?;
            let is_cut = bounds.contains(&low) || bounds.contains(&high);
            Some(Noisy { size: value.abs(), error: (value - low).max(high - value), is_cut })
        })
    };
    let noisy = Vec::from_iter(table.columns().iter().enumerate().filter(|(_, column)| column.interval.is_some()));
    let aggregates = noisy.chunk_by(|(_, one), (_, next)| one.histogram.is_some() && one.histogram == next.histogram);
    aggregates.map(|columns| columns.iter().flat_map(of_column).collect()).collect()
}

/// The largest error of these sums and counts at this cost.
fn worst_error(calibration: &Calibration<'_>, recipes: &[&Recipe], cost: Cost) -> f64 {
    let Some(noise) = calibration.noise(0, cost) else { return f64::INFINITY };
    let effect = |term: &Term| &term.factor * BigRational::from_integer(reach(noise[term.total]).into());
    let error = |recipe: &&Recipe| in_squares(recipe.terms().map(effect).collect()).and_then(|error| error.to_f64());
    recipes.iter().map(|recipe| error(recipe).unwrap_or(f64::INFINITY)).fold(0.0, f64::max)
}

impl PreparedPart<'_> {
    /// The recipes of all that is selected, if that is nothing but sums and counts as they stand.
    fn plain_recipes(&self) -> Option<Vec<&Recipe>> {
        let (select, mut recipes) = (&self.query.select, Vec::new());
        for output in select.outputs.iter().filter(|output| output.expr.has_aggregate()) {
            let copies = match &output.expr {
                Expr::Apply(Op::ByBand, copies) => copies,
                only => std::slice::from_ref(only),
            };
            for copy in copies {
                let Expr::Aggregate(position) = *copy else { return None };
                select.aggregates[position].function.is_total().then_some(())?;
                recipes.extend(self.planned.recipes.iter().skip(position).step_by(select.aggregates.len()));
            }
        }
        Some(recipes).filter(|recipes| !recipes.is_empty())
    }
}

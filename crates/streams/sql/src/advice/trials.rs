//! The noise and the bias of one measure under several ranges.
//!
//! All are judged by one question: the measure's total for each day of a period, or for each round if those are longer. It is
//! planned as any query is, so its error is the one that `EXPLAIN` would give.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use num_rational::BigRational;
use num_traits::ToPrimitive;
use veilsum_common::Error;
use veilsum_common::time::{self, DAY, Instant};
use veilsum_protocol::{Coverage, Inquiry, Protection};
use veilsum_task::{Budget, Consent, Epsilon, Measure, Task};

use super::sample::{Clamping, Sample, Values, round_figures};
use crate::Query;
use crate::interval::{in_squares, reach};
use crate::plan::{Planned, Term, joint};

/// A high bound that takes more than this part of the total is not tried.
const MOST_TRIED_BIAS: f64 = 0.3;

/// Nor is one recommended that takes more than this, however large the noise: bias is in no interval, and never averages out.
const MOST_ADVISED_BIAS: f64 = 0.1;

/// The task's low bound is lowered if it adds more than this.
const MOST_LOW_BIAS: f64 = 0.01;

/// The task's range is kept unless another takes away this part of its error, and this part of the total as well.
const WORTH_A_CHANGE: [f64; 2] = [0.1, 0.001];

/// A register's rise of over so many times its high bound is left out as a jump, and not clamped.
const JUMP: i64 = 10;

/// One range's effect on a day's total.
pub(super) struct Trial {
    pub(super) range: RangeInclusive<i64>,
    pub(super) clamping: Clamping,
    /// What noise stays within 95% of the time, and that as a part of the total.
    pub(super) error: f64,
    pub(super) noise: f64,
}

impl Trial {
    /// The two bounds' biases may cancel in the sample, and need not in any one group.
    pub(super) fn off_by(&self) -> f64 {
        self.noise + self.clamping.added + self.clamping.removed
    }
}

/// A measure's trials under one period, by rising high bound.
pub(super) struct Trials {
    pub(super) all: Vec<Trial>,
    pub(super) best: usize,
    /// That of the task's own range, unless a query could not be answered with it.
    pub(super) present: Option<usize>,
}

/// The fleet that a sample stands for, and what the question spends.
pub(super) struct Setting<'a> {
    pub(super) task: &'a Task,
    pub(super) sample: &'a Sample,
    pub(super) fleet: u64,
    pub(super) epsilon: Epsilon,
    /// How many of the question's rows the sample has readings in.
    rows: usize,
}

/// A month of 31 days, in which few clocks change.
fn usual_time() -> Instant {
    time::month_start(23 * 12) + 15 * DAY
}

impl<'a> Setting<'a> {
    pub(super) fn new(task: &'a Task, sample: &'a Sample, fleet: u64, epsilon: Epsilon) -> Setting<'a> {
        let days: HashSet<i64> = sample.rounds().map(|round| day_of(task, round)).collect();
        Setting { task, sample, fleet, epsilon, rows: days.len() }
    }

    /// What one row of the question covers.
    pub(super) fn row_name(&self) -> &'static str {
        let round = self.task.calendar().round_of(usual_time());
        if day_of(self.task, round + 1) - day_of(self.task, round) > 1 { "round" } else { "day" }
    }

    /// The measures whose values are not all zero, with their positions.
    pub(super) fn measures(&self) -> impl Iterator<Item = (u16, &'a Measure)> {
        self.task.declared_measures().filter(|(position, _)| self.sample.measures[position].size() > 0.0)
    }

    pub(super) fn trials(&self, (position, measure): (u16, &Measure), period: &str) -> Result<Trials, Error> {
        let values = &self.sample.measures[&position];
        let units = values.size() / self.rows as f64 * self.fleet as f64 / self.sample.streams as f64;
        let total = units / 10f64.powi(measure.decimals as i32);

        let task = self.task.with_only(&measure.name, &measure.range).with_budget(self.epsilon, period)?;
        let ranges = ranges(measure, values);
        let tasks: Vec<Task> = ranges.iter().map(|range| task.with_only(&measure.name, range)).collect();
        // The leaves are the same for every range, and can be slow to find.
        let mut query = Query::parse(&task, self.question(&task, measure), 0)?;
        let (mut all, mut refusal) = (Vec::new(), None);
        for (range, task) in ranges.into_iter().zip(&tasks) {
            (query.task, query.parts[0].task) = (task, task);
            match self.error(&query) {
                Ok(error) => all.push(Trial { clamping: values.clamping(&range), range, error, noise: error / total }),
                Err(problem) => refusal = Some(problem),
            }
        }
        if let Some(problem) = refusal.filter(|_| all.is_empty()) {
            return Err(problem);
        }

        let present = all.iter().position(|trial| trial.range == measure.range);
        let rank = |own: usize| {
            let is_biased = all[own].clamping.added + all[own].clamping.removed > MOST_ADVISED_BIAS;
            let [of_error, of_total] = if Some(own) == present { WORTH_A_CHANGE } else { [0.0; 2] };
            (is_biased, all[own].off_by() * (1.0 - of_error) - of_total)
        };
        let best = (1..all.len()).fold(0, |best, own| if rank(own) < rank(best) { own } else { best });
        Ok(Trials { all, best, present })
    }

    fn question(&self, task: &Task, measure: &Measure) -> Inquiry {
        let (calendar, budget) = (task.calendar(), task.budget().expect("a trial is in dp mode"));
        let midnight = calendar.zone().shown(usual_time()).later();
        let period = budget.rounds_of(budget.period_of(calendar.round_of(midnight)));
        // A period may be shorter than a day.
        let end = period.end.max(calendar.round_of(midnight + DAY));
        let (name, [start, end]) =
            (measure.name.replace('"', "\"\""), [period.start, end].map(|own| calendar.format(own)));
        let sql = format!(
            "SELECT SUM(\"{name}\") FROM readings WHERE time >= '{start}' AND time < '{end}' GROUP BY date_trunc('day', time)"
        );
        Inquiry::from(sql)
            .with_epsilon(Some(self.epsilon))
            .with_request(task.consent().map(Consent::example).as_deref())
    }

    fn error(&self, query: &Query<'_>) -> Result<f64, Error> {
        let rounds = query.rounds();
        let coverage = Coverage { streams: self.fleet, readings: self.fleet.saturating_mul(rounds.count()), rounds };
        let Planned { plan, recipes, .. } = joint::plan(query, &coverage)?.0.remove(0).planned;
        let Protection::Noise { noise, .. } = &plan.protection else { unreachable!("a trial is in dp mode") };
        let effect = |term: &Term| &term.factor * BigRational::from_integer(reach(noise[term.total]).into());
        let error = in_squares(recipes.iter().flat_map(|recipe| &recipe.sum).map(effect).collect());
        Ok(error.and_then(|error| error.to_f64()).unwrap_or(f64::INFINITY))
    }
}

/// What a stream can lose in a year in which each period spends all of `budget`.
pub(super) fn yearly_loss(budget: &Budget) -> Epsilon {
    let accounting = budget.accounting();
    let cost = accounting.cost(budget.epsilon()).saturating_mul(budget.periods_in_a_year().into());
    accounting.affordable(cost).rounded_up()
}

fn day_of(task: &Task, round: i64) -> i64 {
    task.calendar().zone().wall(task.calendar().start(round)).div_euclid(DAY)
}

/// The task's own range, and round ones from one that clamps much to the first that clamps nothing.
fn ranges(measure: &Measure, values: &Values) -> Vec<RangeInclusive<i64>> {
    let (figures, own_low) = (round_figures(), *measure.range.start());
    let mut lows = [own_low].into_iter().chain(figures.range(..own_low).rev().copied());
    let added = |low: i64| values.clamping(&(low..=i64::MAX)).added;
    // A stream can always add zero, so a bound saves noise only on its way there.
    let tighter = figures.range(..=0).rev().copied().take_while(|&low| low > own_low).find(|&low| added(low) == 0.0);
    let low = tighter.or_else(|| lows.find(|&low| added(low) <= MOST_LOW_BIAS)).unwrap_or(own_low);
    let least_high = (low + 1).max(0);
    let removed = |high: i64| values.clamping(&(low..=high)).removed;
    let top = figures.range(least_high..).copied().find(|&high| removed(high) == 0.0).unwrap_or(i64::MAX);
    let is_tried = |&high: &i64| {
        let squares_fit = !measure.has_squares || low.abs().max(high.abs()) <= 1 << 31;
        squares_fit && removed(high) <= MOST_TRIED_BIAS && (measure.register.is_none() || high >= top / JUMP)
    };
    let mut ranges: Vec<_> = figures.range(least_high..=top).copied().filter(is_tried).map(|high| low..=high).collect();
    ranges.push(measure.range.clone());
    ranges.sort_by_key(|range| (*range.end(), *range.start()));
    ranges.dedup();
    ranges
}

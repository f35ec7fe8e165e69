//! Two shares to each row's totals, and totals to aggregates.

pub(crate) mod ranges;

use std::collections::HashMap;

use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive};
use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_protocol::{CountThresholds, JointPlan, Plan, Protection, Share, Total};
use veilsum_task::{Measure, Task};

use crate::interval::Noises;
use crate::part::PreparedPart;
use crate::plan::{Planned, Recipe, Term};
use crate::select::Select;
use crate::value::Value;
use crate::{Prepared, bad_reply, plausible};
use ranges::Cases;

/// The plan's totals in every row, as the servers released them. A `row` is one of the result's, and several of those share
/// a `plan_row` if the query groups by a dimension.
pub(crate) struct Totals<'a> {
    task: &'a Task,
    select: &'a Select,
    planned: &'a Planned,
    rows: usize,
    words: Vec<i64>,
    /// The gates, numbered through all rows, that the request's other parts can close.
    pooled_gates: Vec<usize>,
    /// For each total, the rows in which it has any weight, unless that is all of them.
    weighted_rows: Vec<Option<Vec<bool>>>,
    /// Present in dp mode.
    pub(crate) noises: Option<Noises>,
    cases: Cases,
    /// By position, the values in each row of the aggregates that come from a [companion](crate::companion).
    pub(crate) derived: HashMap<usize, Vec<Value>>,
}

impl<'a> Totals<'a> {
    /// `words` are those of all parts of the `joint` plan.
    pub(crate) fn new(prepared: &'a PreparedPart<'_>, joint: &JointPlan, words: &[i64]) -> Result<Totals<'a>, Error> {
        let (planned, plan) = (&prepared.planned, &prepared.planned.plan);
        let before = &joint.parts[..prepared.place.unwrap_or(0)];
        let first_word: usize = before.iter().map(|own| own.words()).sum();
        let first_gate: usize = before.iter().map(|own| own.rows() * own.gates()).sum();
        let own_gate = |&(gate, _): &(u32, u32)| {
            (gate as usize).checked_sub(first_gate).filter(|&gate| gate < plan.rows() * plan.gates())
        };
        let weighted_rows = plan.totals.iter().map(|total| weighted_rows(plan, total)).collect();
        let mut totals = Totals {
            task: prepared.query.task,
            select: &prepared.query.select,
            planned,
            rows: planned.rows(),
            words: words[first_word..][..plan.words()].to_vec(),
            pooled_gates: joint.pooling.vetoes.iter().filter_map(own_gate).collect(),
            weighted_rows,
            noises: match &plan.protection {
                Protection::Noise { noise, .. } => Some(Noises::new(noise, planned.rows())),
                _ => None,
            },
            cases: Cases::new(prepared),
            derived: HashMap::new(),
        };
        plausible::check(prepared, &totals.words)?;
        // The query itself makes these zero, so they are known without their noise.
        for (total, rows) in totals.weighted_rows.iter().enumerate() {
            for (row, _) in rows.iter().flatten().enumerate().filter(|(_, has_weight)| !**has_weight) {
                totals.words[row * plan.totals.len() + total] = 0;
            }
        }
        totals.check_aggregates()?;
        Ok(totals)
    }

    fn check_aggregates(&self) -> Result<(), Error> {
        // Totals need not agree if they are noisy, or if a device can send a value and say that there is none.
        if self.task.budget().is_some() || !self.task.dimensions().is_empty() {
            return Ok(());
        }
        for (position, aggregate) in self.select.aggregates.iter().enumerate() {
            let is_possible =
                |row: usize| aggregate.function.is_possible(&self.of_aggregate(position, row, self.of_row(row)));
            if !(0..self.rows).all(is_possible) {
                return Err(plausible::impossible(&aggregate.text));
            }
        }
        Ok(())
    }

    /// Whether this row is in the result, before `HAVING`.
    pub(crate) fn has_row(&self, row: usize) -> bool {
        // A small cell can hide the count of rows and leave other totals shown.
        let has_any = || {
            let mut terms = self.planned.recipes_of(row).iter().flat_map(Recipe::terms);
            terms.any(|term| self.of_row(row)[term.total] != 0)
        };
        self.has_enough_streams(self.planned.plan_row(row)) && (self.select.row_count.is_none() || has_any())
    }

    fn has_enough_streams(&self, plan_row: usize) -> bool {
        self.gates().and_then(|gates| gates.row_gate).is_none_or(|gate| self.is_open(plan_row, gate))
    }

    /// Whether a row of the result has a total that a small cell may have hidden.
    pub(crate) fn may_have_small_cells(&self) -> bool {
        self.planned.cell_checks.vetoes.iter().any(|&(gate, _)| self.is_closed_in_shown_row(gate as usize))
    }

    /// What to say if the request's other parts may have hidden a total.
    pub(crate) fn joint_note(&self) -> Option<String> {
        let least = thousands(self.task.min_streams()?);
        self.pooled_gates.iter().any(|&gate| self.is_closed_in_shown_row(gate)).then(|| {
            format!("a total is also NULL if, with the statement's other totals, it would set apart fewer than {least} streams")
        })
    }

    /// The gate is numbered through all rows.
    fn is_closed_in_shown_row(&self, gate: usize) -> bool {
        let gates_in_row = self.planned.plan.gates();
        let plan_row = gate / gates_in_row;
        self.has_enough_streams(plan_row) && !self.is_open(plan_row, (gate % gates_in_row) as u32)
    }

    pub(crate) fn of_row(&self, row: usize) -> &[i64] {
        self.of_plan_row(self.planned.plan_row(row))
    }

    fn of_plan_row(&self, plan_row: usize) -> &[i64] {
        let width = self.planned.plan.totals.len();
        &self.words[plan_row * width..][..width]
    }

    /// Whether any reading could go into this total in this row.
    pub(crate) fn has_weight(&self, row: usize, total: usize) -> bool {
        self.weighted_rows[total].as_ref().is_none_or(|rows| rows[self.planned.plan_row(row)])
    }

    /// The aggregate at this position in a row, were its totals `words`.
    pub(crate) fn aggregate(&self, position: usize, row: usize, words: &[i64]) -> Value {
        if let Some(values) = self.derived.get(&position) {
            return values[row].clone();
        }
        // A task with too few streams gets a plan with no rounds, whose totals would be wrong.
        let has_rounds = self.gates().is_none() || self.rows > 0;
        let value = || self.select.aggregates[position].function.value(&self.of_aggregate(position, row, words));
        has_rounds.then(value).flatten().map_or(Value::Null, Value::Number)
    }

    /// The interval of the noisy aggregate at this position, if it is a ratio and has this `value`.
    pub(crate) fn interval(&self, position: usize, row: usize, value: &BigRational) -> Option<[BigRational; 2]> {
        self.select.aggregates[position].function.interval(&self.of_aggregate(position, row, self.of_row(row)), value)
    }

    fn of_aggregate<'r>(&'r self, position: usize, row: usize, words: &'r [i64]) -> RowTotals<'r> {
        let (recipe, measure) =
            (&self.planned.recipes_of(row)[position], self.select.aggregates[position].measure_in(self.task));
        RowTotals { totals: self, row, words, recipe, measure }
    }

    fn gates(&self) -> Option<&CountThresholds> {
        if let Protection::CountThresholds(gates) = &self.planned.plan.protection { Some(gates) } else { None }
    }

    fn is_open(&self, plan_row: usize, gate: u32) -> bool {
        self.gates().is_none_or(|gates| self.of_plan_row(plan_row)[gates.gate_of.len() + gate as usize] == 1)
    }

    fn is_hidden(&self, row: usize, total: usize) -> bool {
        let plan_row = self.planned.plan_row(row);
        self.has_weight(row, total) && self.gates().is_some_and(|gates| !self.is_open(plan_row, gates.gate_of[total]))
    }
}

/// What one aggregate is worked out from, in one row.
#[derive(Clone, Copy)]
pub(crate) struct RowTotals<'a> {
    totals: &'a Totals<'a>,
    row: usize,
    pub(crate) words: &'a [i64],
    pub(crate) recipe: &'a Recipe,
    pub(crate) measure: Option<&'a Measure>,
}

impl<'a> RowTotals<'a> {
    /// The sum of `terms`, unless one is hidden: the rest would add up to a wrong number.
    pub(crate) fn total(&self, terms: &[Term]) -> Option<BigRational> {
        (!terms.iter().any(|term| self.totals.is_hidden(self.row, term.total))).then(|| add(terms, self.words))
    }

    /// The terms that count the argument's values.
    pub(crate) fn count_terms(&self) -> impl Iterator<Item = &'a Term> + use<'a> {
        self.recipe.count().iter().chain(self.recipe.buckets.iter().flatten())
    }

    /// How many values the argument has, unless that is hidden or not above zero.
    pub(crate) fn positive_count(&self) -> Option<BigRational> {
        let add_bucket = |count: BigRational, terms: &Vec<Term>| Some(count + self.total(terms)?);
        self.recipe.buckets.iter().try_fold(self.total(self.recipe.count())?, add_bucket).filter(Signed::is_positive)
    }

    /// The same, unless noise alone could have made it.
    pub(crate) fn clear_count(&self) -> Option<BigRational> {
        let is_clear = |count: &BigRational| {
            self.count_noise().is_none_or(|(noises, scale)| count.to_f64() > Some(noises.cutoff(scale)))
        };
        self.positive_count().filter(is_clear)
    }

    /// The [`Noises::stretch`] of a count that is clear.
    pub(crate) fn stretch(&self) -> Option<f64> {
        let (noises, scale) = self.count_noise()?;
        Some(noises.stretch(self.positive_count()?.to_f64()?, scale))
    }

    /// Several totals' noise is taken as one of the same variance, whose tails are no lighter.
    fn count_noise(&self) -> Option<(&Noises, f64)> {
        let noises = self.totals.noises.as_ref()?;
        let terms = self.count_terms().filter(|term| self.totals.has_weight(self.row, term.total));
        let scales = terms.filter_map(|term| Some(term.factor.to_f64()? * noises.scales[term.total]));
        Some((noises, scales.fold(0.0, f64::hypot)))
    }

    /// The [`Noises::smooth_reach`] of a total in this row.
    pub(crate) fn reach(&self, total: usize) -> f64 {
        let noises = self.totals.noises.as_ref().filter(|_| self.totals.has_weight(self.row, total));
        noises.map_or(0.0, |noises| noises.smooth_reach(total))
    }

    /// In dp mode, the least and the most that the argument of a mean or a variance can be in this row.
    pub(crate) fn range(&self) -> Option<[&'a BigRational; 2]> {
        self.totals.noises.as_ref()?;
        self.totals.cases.range(self.recipe, self.totals.planned.plan_row(self.row))
    }

    /// The same row, were its totals `words`.
    pub(crate) fn with_words<'w>(&'w self, words: &'w [i64]) -> RowTotals<'w> {
        RowTotals { words, ..*self }
    }

    /// Whether the argument has any value, as far as the released totals tell.
    pub(crate) fn has_values(&self) -> bool {
        let is_positive = |count: &[Term]| match count {
            [only] if only.factor.is_positive() => self.words[only.total] > 0,
            _ => add(count, self.words).is_positive(),
        };
        self.recipe.count.as_deref().is_none_or(is_positive)
            || self
                .recipe
                .zeros
                .iter()
                .any(|zeros| self.totals.is_open(self.totals.planned.plan_row(self.row), zeros.gate))
    }
}

fn add(terms: &[Term], words: &[i64]) -> BigRational {
    let product = |term: &Term| times(&term.factor, words[term.total]);
    if let [only] = terms { product(only) } else { terms.iter().map(product).sum() }
}

/// Nearly every factor is small, and reducing a fraction of big integers would take most of a large answer's time.
fn times(factor: &BigRational, word: i64) -> BigRational {
    let small = || {
        let (numerator, denominator) = factor.numer().to_i64().zip(factor.denom().to_i64())?;
        let common = (denominator > 1).then(|| (word % denominator).gcd(&denominator));
        let (word, denominator) = common.map_or((word, 1), |common| (word / common, denominator / common));
        Some(BigRational::new_raw(numerator.checked_mul(word)?.into(), denominator.into()))
    };
    small().unwrap_or_else(|| factor * BigRational::from_integer(word.into()))
}

fn weighted_rows(plan: &Plan, total: &Total) -> Option<Vec<bool>> {
    if plan.protection == Protection::None || !total.weights.contains(&0) {
        return None;
    }
    let (time_groups, time_profiles) = (plan.time_groups(), plan.time_profiles());
    let mut rows = vec![false; plan.rows()];
    for leaves in &plan.leaf_classes {
        let weights = &total.weights[leaves.profile as usize * time_profiles..];
        for rounds in plan.time_classes.iter().filter(|rounds| weights[rounds.profile as usize] != 0) {
            rows[leaves.group as usize * time_groups + rounds.group as usize] = true;
        }
    }
    Some(rows)
}

pub(crate) fn add_shares(prepared: &Prepared<'_>, shares: [&[u8]; 2]) -> Result<Vec<i64>, Error> {
    let digest = Plan::digest(&prepared.message);
    let mut totals = vec![0i64; prepared.joint.words()];
    let mut witnesses = Vec::new();
    for (share, role) in shares.into_iter().zip(Role::BOTH) {
        let share = Share::decode(share).map_err(bad_reply)?;
        if (share.role, share.plan, share.words.len()) != (role, digest, totals.len()) {
            let cause = format!("the {role}'s share is not its answer to this query");
            return Err(Error::new(cause, "send both servers the same plan, and pass the leader's share first"));
        }
        witnesses.push(share.witness);
        for (total, word) in totals.iter_mut().zip(share.words) {
            *total = total.wrapping_add(word as i64);
        }
    }
    if witnesses[0] != witnesses[1] {
        let cause = "the servers answered from different data, so their shares would add up to noise";
        return Err(Error::new(cause, "ask again; if it lasts, tell both servers' operators"));
    }
    Ok(totals)
}

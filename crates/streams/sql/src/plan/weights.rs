//! Aggregates as integer-weighted totals.
//!
//! For given attributes and time, a term is `a × value + b` where its measure has a value, and `c`
//! where it has none. Its sum is then `a × SUM + (b − c) × COUNT(measure) + c × COUNT(*)`, and
//! evaluating it at 1, 0 and NULL gives the three coefficients. Its square, and whether it is NULL, add up
//! likewise. A quadratic term takes one more evaluation, and the sum of squares. A term that tests the value on bucket edges is evaluated once in each bucket instead.
//!
//! With dimensions, each group of cells has a recipe of its own, in which cells with the same weights share a total.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};
use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_common::time::Instant;
use veilsum_protocol::{Statistic, Total};
use veilsum_task::{Code, Task};

use super::budget::{Budget, Resource};
use super::dimensions::{CellClass, CellGroups};
use crate::eval::Scope;
use crate::select::{Aggregate, Select, bucket_examples};
use crate::size::Sizer;
use crate::value::Value;

/// The most weights, over all aggregates.
pub(super) const MAX_WEIGHTS: usize = 1 << 20;

/// Stops a common denominator from growing long after the weights have ceased to fit.
const MAX_DENOMINATOR_BITS: u64 = 512;

/// A multiple of one of the plan's totals.
#[derive(Debug)]
pub(crate) struct Term {
    pub(crate) total: usize,
    pub(crate) factor: BigRational,
}

/// What an aggregate is made from.
#[derive(Debug, Default)]
pub(crate) struct Recipe {
    /// How many of the argument's values are not NULL, if the function needs to know.
    pub(crate) count: Option<Vec<Term>>,
    pub(crate) sum: Vec<Term>,
    pub(crate) squares: Vec<Term>,
    /// For a quantile, the count in each bucket.
    pub(crate) buckets: Vec<Vec<Term>>,
    /// For a sum in exact mode, the terms that are left out of `count`.
    pub(crate) zeros: Vec<Zeros>,
    /// For a mean or a variance in dp mode, the argument's range in each case.
    pub(crate) ranges: Vec<crate::totals::ranges::Range>,
}

/// Terms of a sum that the query itself makes zero. They only decide between 0 and NULL, for which it is enough to know
/// that many streams have one. Their count is never released, as its being hidden would tell of a small cell.
#[derive(Debug)]
pub(crate) struct Zeros {
    pub(super) count: Total,
    /// The number of the gate that says so, once the plan has gates.
    pub(crate) gate: u32,
}

impl Recipe {
    pub(crate) fn count(&self) -> &[Term] {
        self.count.as_deref().unwrap_or_default()
    }

    pub(crate) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.count.iter().chain([&self.sum, &self.squares]).chain(&self.buckets).flatten()
    }

    fn terms_mut(&mut self) -> impl Iterator<Item = &mut Term> {
        self.count.iter_mut().chain([&mut self.sum, &mut self.squares]).chain(&mut self.buckets).flatten()
    }
}

/// For each class of cells in a group, a weight for each case of attributes and time.
type Weights = Vec<BigRational>;

/// Each total so far, with the number that terms know it by.
type Numbered = BTreeMap<Total, usize>;

/// The totals, and for each group of `cells` a recipe for each aggregate. `leaves` and `times` hold an example of each profile.
pub(super) fn totals(
    task: &Task,
    select: &Select,
    leaves: &[Vec<Code>],
    times: &[Instant],
    cells: &CellGroups<'_>,
    budget: &mut Budget,
) -> Result<(Vec<Total>, Vec<Recipe>), Error> {
    let columns: usize = select.aggregates.iter().map(|aggregate| aggregate.buckets(task).max(1)).sum();
    let classes: usize = cells.groups.iter().map(Vec::len).sum();
    let weights = [leaves.len(), times.len(), classes].into_iter().fold(columns, usize::saturating_mul);
    if weights > MAX_WEIGHTS {
        let (weights, limit) = (thousands(weights as u64), thousands(MAX_WEIGHTS as u64));
        let sides = if classes > 1 { "attributes, categories and time" } else { "attributes and time" };
        let cause = format!("the aggregates tell {weights} cases of {sides} apart, and the limit is {limit}");
        return Err(Error::new(cause, "use fewer cases inside aggregates, or narrow WHERE"));
    }
    budget.spend(Resource::Weights, weights as u64)?;
    let sizer = Sizer::new(task);
    for aggregate in &select.aggregates {
        let values = weights / columns * aggregate.buckets(task).max(1);
        budget.evaluate(values, sizer.work([&aggregate.term]))?;
        budget.spend(Resource::KeptBytes, sizer.size(&aggregate.term, &[]).characters.saturating_mul(values as u64))?;
    }
    let (mut totals, mut recipes) = (Numbered::new(), Vec::new());
    for group in &cells.groups {
        let mut scopes: Vec<Scope<'_>> = Vec::new();
        for CellClass { example: categories, .. } in group {
            for codes in leaves {
                scopes.extend(times.iter().map(|&time| Scope { codes, categories, time, ..Scope::new(task) }));
            }
        }
        for aggregate in &select.aggregates {
            recipes.push(RecipeBuilder::new(task, aggregate, (cells, group), &scopes, &mut totals).build()?);
        }
    }

    // In one order, so that a question that is put in other words gets the same plan, and is free.
    let mut places = vec![0; totals.len()];
    for (place, before) in totals.values().enumerate() {
        places[*before] = place;
    }
    for term in recipes.iter_mut().flat_map(Recipe::terms_mut) {
        term.total = places[term.total];
    }
    Ok((totals.into_keys().collect(), recipes))
}

/// A statistic under some weights.
pub(crate) struct Part {
    pub(crate) statistic: Statistic,
    weights: Weights,
}

impl Part {
    pub(crate) fn is_zero(&self) -> bool {
        self.weights.iter().all(Zero::is_zero)
    }

    /// Takes out of this count the cases in which no part of `sum` has any weight.
    pub(crate) fn take_zeros(&mut self, sum: &[Part]) -> Option<Part> {
        let take = |(case, weight): (usize, &mut BigRational)| {
            let is_zero = sum.iter().all(|part| part.weights[case].is_zero());
            if is_zero { std::mem::take(weight) } else { BigRational::zero() }
        };
        let weights = self.weights.iter_mut().enumerate().map(take).collect();
        Some(Part { statistic: self.statistic, weights }).filter(|zeros| !zeros.is_zero())
    }
}

/// Turns one aggregate into totals. It has the aggregate's term in every case, at a few values of its measure.
pub(crate) struct RecipeBuilder<'a> {
    pub(crate) task: &'a Task,
    pub(crate) aggregate: &'a Aggregate,
    pub(crate) measure: u16,
    cells: &'a CellGroups<'a>,
    /// The one group of those that the recipe is for.
    group: &'a [CellClass],
    /// The totals of all the query's aggregates so far.
    totals: &'a mut Numbered,
    /// For a quadratic term, the factors of 1, of the value in units, and of its square.
    polynomial: Option<[Weights; 3]>,
    /// At zero and at one unit; or if the term is stepped, in each bucket; or if it is quadratic, where it can be most or least.
    pub(crate) present: Vec<Vec<Value>>,
    pub(crate) missing: Vec<Value>,
}

impl<'a> RecipeBuilder<'a> {
    fn new(
        task: &'a Task,
        aggregate: &'a Aggregate,
        (cells, group): (&'a CellGroups<'a>, &'a [CellClass]),
        scopes: &[Scope<'_>],
        totals: &'a mut Numbered,
    ) -> Self {
        let measure = aggregate.measure.or(task.declared_measures().next().map(|(first, _)| first)).unwrap_or(0);
        let declared = &task.measures()[usize::from(measure)];
        let at =
            |measure: &Value| scopes.iter().map(|scope| Scope { measure, ..*scope }.eval(&aggregate.term)).collect();
        let at_units = |units: i64| at(&Value::of_units(units, declared.decimals));
        let polynomial = aggregate.is_quadratic.then(|| quadratic_through([-1, 0, 1].map(at_units)));
        let present = match &polynomial {
            _ if aggregate.is_stepped => bucket_examples(declared).map(at_units).collect(),
            Some([_, slopes, curvatures]) => {
                let [low, high] = [*declared.range.start(), *declared.range.end()];
                let at_vertex = |((scope, slope), curvature): ((&Scope<'_>, &BigRational), &BigRational)| {
                    let vertex =
                        if curvature.is_zero() { BigRational::zero() } else { -slope / (curvature + curvature) };
                    let units = vertex.round().to_i64().map_or(low, |units| units.clamp(low, high));
                    Scope { measure: &Value::of_units(units, declared.decimals), ..*scope }.eval(&aggregate.term)
                };
                vec![at_units(low), at_units(high), scopes.iter().zip(slopes).zip(curvatures).map(at_vertex).collect()]
            }
            None => vec![at_units(0), at_units(1)],
        };
        let missing = if has_one_measure(task) { vec![Value::Null; scopes.len()] } else { at(&Value::Null) };
        RecipeBuilder { task, aggregate, measure, cells, group, totals, polynomial, present, missing }
    }

    fn build(mut self) -> Result<Recipe, Error> {
        let is_negative = |part: &Part| part.weights.iter().any(Signed::is_negative);
        if self.task.min_streams().is_some() && self.moment(0).iter().any(is_negative) {
            let text = &self.aggregate.text;
            return Err(Error::new(
                format!("{text} selects rows by a missing value, and small groups of those cannot be hidden"),
                "aggregate the rows that have the value, as with WHERE measure IS NOT NULL; COUNT(*) - COUNT(measure) counts the others",
            ));
        }
        self.aggregate.function.recipe(&mut self)
    }

    /// Adds `parts` to the plan's totals, and returns the multiples of those that make their sum.
    pub(crate) fn terms(&mut self, parts: Vec<Part>) -> Result<Vec<Term>, Error> {
        let mut terms = Vec::new();
        for part in parts.iter().filter(|part| !part.is_zero()) {
            let mut alike: BTreeMap<&[BigRational], Vec<u16>> = BTreeMap::new();
            for (weights, class) in part.weights.chunks(part.weights.len() / self.group.len()).zip(self.group) {
                if !weights.iter().all(Zero::is_zero) {
                    alike.entry(weights).or_default().extend(&class.cells);
                }
            }
            for (weights, cells) in alike {
                let Some((statistic, further_measures)) = self.cells.spread(part.statistic, &cells) else { continue };
                let (factor, weights) = in_lowest_terms(weights).ok_or_else(|| self.too_many_digits())?;
                let next = self.totals.len();
                let total = *self.totals.entry(Total { statistic, weights, further_measures }).or_insert(next);
                terms.push(Term { total, factor });
            }
        }
        Ok(terms)
    }

    fn too_many_digits(&self) -> Error {
        let cause = format!("the factors in {} do not fit 64 bits over a common denominator", self.aggregate.text);
        Error::new(cause, "give them fewer digits, or divide outside the aggregate")
    }

    /// [`RecipeBuilder::terms`] of a [`RecipeBuilder::moment`].
    pub(crate) fn sum_of_powers(&mut self, exponent: i32) -> Result<Vec<Term>, Error> {
        self.terms(self.moment(exponent))
    }

    /// The terms of `statistic` over the cases in which the aggregate's argument is not NULL.
    pub(crate) fn where_present(&mut self, statistic: Statistic) -> Result<Vec<Term>, Error> {
        self.terms(vec![Part { statistic, weights: power(&self.present[0], 0) }])
    }

    /// The sum of the term's `exponent`-th powers, for an exponent up to 2, or up to 1 if the term is quadratic.
    pub(crate) fn moment(&self, exponent: i32) -> Vec<Part> {
        let (measure, missing) = (self.measure, power(&self.missing, exponent));
        let values = if has_one_measure(self.task) { Statistic::Rows } else { Statistic::Values(measure) };
        let beyond_missing =
            |terms: &Vec<Value>| pairwise(&power(terms, exponent), &missing, |own, missing| own - missing);
        let mut parts = Vec::new();
        if self.aggregate.is_stepped {
            let (by_bucket, mut first): (Vec<Weights>, u16) = (self.present.iter().map(beyond_missing).collect(), 0);
            for alike in by_bucket.chunk_by(|one, next| one == next) {
                let end = first + alike.len() as u16;
                let statistic =
                    if alike.len() == by_bucket.len() { values } else { Statistic::Buckets(measure, [first, end]) };
                parts.push((statistic, alike[0].clone()));
                first = end;
            }
        } else if let (Some([constants, slopes, curvatures]), 1) = (&self.polynomial, exponent) {
            parts.push((Statistic::Sum(measure), slopes.clone()));
            parts.push((Statistic::Squares(measure), curvatures.clone()));
            parts.push((values, pairwise(constants, &missing, |constant, missing| constant - missing)));
        } else {
            let offsets = power(&self.present[0], 1);
            let slopes = pairwise(&power(&self.present[1], 1), &offsets, |at_unit, offset| at_unit - offset);
            parts.extend(match exponent {
                0 => vec![],
                1 => vec![(Statistic::Sum(measure), slopes)],
                _ => vec![
                    (Statistic::Sum(measure), pairwise(&slopes, &offsets, |slope, offset| (slope + slope) * offset)),
                    (Statistic::Squares(measure), pairwise(&slopes, &slopes, |slope, _| slope * slope)),
                ],
            });
            parts.push((values, beyond_missing(&self.present[0])));
        }
        parts.push((Statistic::Rows, missing));
        parts.into_iter().map(|(statistic, weights)| Part { statistic, weights }).collect()
    }
}

impl Zeros {
    /// From [`Part::take_zeros`], in a task without dimensions.
    pub(crate) fn new(zeros: &Part) -> Zeros {
        let weights = zeros.weights.iter().map(|weight| (!weight.is_zero()).into()).collect();
        Zeros { count: Total::new(zeros.statistic, weights), gate: 0 }
    }
}

/// A task's only measure is never missing from a row.
fn has_one_measure(task: &Task) -> bool {
    task.declared_measures().nth(1).is_none()
}

/// NULL gives 0, and for the exponent 0 anything else gives 1.
fn power(terms: &[Value], exponent: i32) -> Weights {
    let power = |term: &Value| match term {
        Value::Null => BigRational::zero(),
        Value::Number(number) if exponent > 0 => number.pow(exponent),
        _ => BigRational::one(),
    };
    terms.iter().map(power).collect()
}

/// The factors of 1, x and x² in the polynomials that have these values at -1, 0 and 1.
fn quadratic_through(values: [Vec<Value>; 3]) -> [Weights; 3] {
    let [before, constants, after] = values.map(|terms| power(&terms, 1));
    let slopes = pairwise(&after, &before, |after, before| (after - before) / BigInt::from(2));
    let rises = pairwise(&after, &constants, |after, constant| after - constant);
    let curvatures = pairwise(&rises, &slopes, |rise, slope| rise - slope);
    [constants, slopes, curvatures]
}

fn pairwise(one: &Weights, other: &Weights, combine: impl Fn(&BigRational, &BigRational) -> BigRational) -> Weights {
    one.iter().zip(other).map(|(one, other)| combine(one, other)).collect()
}

/// `weights`, which are not all zero, as a factor and the smallest integers, unless those pass 64 bits.
fn in_lowest_terms(weights: &[BigRational]) -> Option<(BigRational, Vec<i64>)> {
    let (mut numerator, mut denominator) = (BigInt::zero(), BigInt::one());
    for weight in weights {
        numerator = numerator.gcd(weight.numer());
        denominator = denominator.lcm(weight.denom());
        if denominator.bits() > MAX_DENOMINATOR_BITS {
            return None;
        }
    }
    let factor = BigRational::new(numerator, denominator);
    let weights = weights.iter().map(|weight| (weight / &factor).to_integer().to_i64()).collect::<Option<_>>()?;
    Some((factor, weights))
}

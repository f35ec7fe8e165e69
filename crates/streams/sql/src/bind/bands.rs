//! `GROUP BY` and `WHERE` on a measure's buckets.
//!
//! Servers cannot choose rows by a value. So each group of buckets, a *band*, gets a copy of the counts with the band as
//! their `FILTER`. The plan is the one that those filters would give, and so are its gates and its noise.

use std::mem;

use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_task::Measure;

use super::{Binder, Typed};
use crate::aggregate::{Count, Needs};
use crate::eval::Scope;
use crate::expr::{Expr, Op};
use crate::select::{Aggregate, Band, bucket_examples};
use crate::value::{Type, Value};

impl Binder<'_> {
    /// Copies the aggregates for each band of `keys`. `condition` is the part of `WHERE` that is in their terms already.
    pub(super) fn bands(&mut self, keys: &[Expr], condition: &Expr) -> Result<Vec<Band>, Error> {
        let Some(position) =
            keys.iter().chain([condition]).flat_map(Expr::measures).next().filter(|_| !keys.is_empty())
        else {
            return Ok(Vec::new());
        };
        if keys.iter().chain([condition]).flat_map(Expr::measures).any(|other| other != position) {
            let fix = "keep to one measure; servers count each one's buckets on their own";
            return Err(Error::new("GROUP BY and WHERE use more than one measure", fix));
        }
        let keys: Vec<Expr> = keys.iter().filter(|key| key.measures().next().is_some()).cloned().collect();
        if keys.is_empty() {
            return Ok(vec![Band::WHOLE]);
        }

        let (task, measure) = (self.task, &self.task.measures()[usize::from(position)]);
        let missing = (task.declared_measures().count() > 1).then_some(Value::Null);
        let examples: Vec<Value> =
            bucket_examples(measure).map(|units| Value::of_units(units, measure.decimals)).chain(missing).collect();
        let conditions = if let Expr::Apply(Op::And, all) = condition { all } else { std::slice::from_ref(condition) };
        let is_on_measure =
            |own: &&Expr| !own.parts().any(|part| matches!(part, Expr::Attribute(_) | Expr::Dimension(_) | Expr::Time));
        let conditions: Vec<&Expr> = conditions.iter().filter(is_on_measure).collect();

        let (aggregates, mut bands, mut seen) = (mem::take(&mut self.aggregates), Vec::new(), Vec::new());
        for example in &examples {
            let scope = Scope { measure: example, ..Scope::new(task) };
            let values = scope.eval_all(&keys);
            if seen.contains(&values) || !conditions.iter().all(|condition| scope.holds(condition)) {
                continue;
            }
            let is_same =
                |(key, value): (&Expr, &Value)| Expr::Apply(Op::Same, vec![key.clone(), Expr::Const(value.clone())]);
            let in_band = Expr::Apply(Op::And, keys.iter().zip(&values).map(is_same).collect());
            bands.push(Band { example: example.clone(), number: bands.len() });
            for aggregate in &aggregates {
                let count = [Count::Rows, Count::True].into_iter().find(|count| aggregate.is(count));
                let function = Box::new(count.ok_or_else(|| only_counts(aggregate, "GROUP BY", measure))?);
                let term = self.copy(&Typed { expr: aggregate.term.clone(), ty: Type::Null })?.expr;
                let copy = Aggregate { function, term, text: aggregate.text.clone(), ..*aggregate };
                let own = self.restricted(copy, &in_band, "GROUP BY")?;
                self.aggregates.push(own);
            }
            seen.push(values);
        }
        if bands.is_empty() {
            let cause = format!("WHERE holds for no value of {}", quote(&measure.name));
            return Err(Error::new(cause, "check its conditions"));
        }
        Ok(bands)
    }

    /// `aggregate`, with its term made NULL wherever the `condition` from `clause` does not hold.
    pub(super) fn restricted(
        &mut self,
        mut aggregate: Aggregate,
        condition: &Expr,
        clause: &str,
    ) -> Result<Aggregate, Error> {
        if let Some(position) = condition.measures().next() {
            let (needs, tests_value) = (aggregate.function.needs(), !only_tests_presence(condition));
            let adds_values =
                needs == Needs::Buckets || (needs == Needs::Values && (aggregate.is_linear || aggregate.is_quadratic));
            let has_other = aggregate.measure.is_some_and(|own| own != position);
            if needs == Needs::Nothing || has_other || (tests_value && adds_values) {
                return Err(only_counts(&aggregate, clause, &self.task.measures()[usize::from(position)]));
            }
            aggregate.measure = Some(position);
            if tests_value {
                (aggregate.is_stepped, aggregate.is_linear, aggregate.is_quadratic) = (true, false, false);
            }
        }
        let condition = self.copy(&Typed { expr: condition.clone(), ty: Type::Bool })?.expr;
        aggregate.term = Expr::Apply(Op::Case, vec![condition, aggregate.term, Expr::NULL]);
        Ok(aggregate)
    }
}

fn only_counts(aggregate: &Aggregate, clause: &str, measure: &Measure) -> Error {
    let (text, name) = (&aggregate.text, quote(&measure.name));
    Error::new(
        format!("{text} cannot be answered where {clause} tests {name}, as servers can only count its buckets"),
        format!("use COUNT(*), and ask for the rest without testing {name}; HAVING can filter on aggregates"),
    )
}

/// Makes each aggregate in `expr` stand for its copies, of which each of the `bands` has `count`.
pub(super) fn name_copies(expr: &mut Expr, bands: usize, count: usize) {
    match expr {
        Expr::Aggregate(first) => {
            *expr = Expr::Apply(Op::ByBand, (0..bands).map(|band| Expr::Aggregate(*first + band * count)).collect());
        }
        Expr::Apply(_, operands) => operands.iter_mut().for_each(|operand| name_copies(operand, bands, count)),
        _ => {}
    }
}

/// Whether `expr` uses a measure only to ask if it is NULL.
pub(super) fn only_tests_presence(expr: &Expr) -> bool {
    match expr {
        Expr::Apply(Op::IsNull, operands) if matches!(operands[..], [Expr::Measure(_)]) => true,
        Expr::Measure(_) => false,
        other => other.operands().iter().all(only_tests_presence),
    }
}

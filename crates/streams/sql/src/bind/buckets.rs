//! Conditions on a measure's value, which servers can answer where they fall on the edges of its buckets.

use num_rational::BigRational;
use num_traits::{One, ToPrimitive};
use sqlparser::ast;
use veilsum_common::text::{printable, quote};
use veilsum_common::{Error, fixed_point};
use veilsum_task::Measure;

use super::function::Call;
use super::{Binder, Typed, excerpt};
use crate::aggregate::Count;
use crate::expr::{Comparison, Expr, Op};
use crate::select::Output;
use crate::value::{Type, Value, power_of_ten};

impl Binder<'_> {
    /// Whether `term` uses its measure only to compare it with constants, and does so at least once.
    pub(super) fn is_stepped(&self, term: &Expr, text: &str) -> Result<bool, Error> {
        let mut tests = Vec::new();
        let mut nulls = 0;
        for part in term.parts() {
            match part {
                Expr::Apply(Op::Compare(comparison), operands) => {
                    if let [Expr::Measure(measure), Expr::Const(Value::Number(bound))] = &operands[..] {
                        let measure = &self.task.measures()[usize::from(*measure)];
                        tests.push((measure, is_on_edges(measure, *comparison, bound)));
                    }
                }
                Expr::Apply(Op::Lookup, operands) => {
                    if let [Expr::Measure(measure), Expr::Steps(steps)] = &operands[..] {
                        let measure = &self.task.measures()[usize::from(*measure)];
                        let is_edge = |edge: &Value| matches!(edge, Value::Number(edge) if is_on_edges(measure, Comparison::AT_LEAST, edge));
                        tests.push((measure, steps.edges().iter().all(is_edge)));
                    }
                }
                Expr::Apply(Op::IsNull, operands) => nulls += usize::from(matches!(operands[..], [Expr::Measure(_)])),
                _ => {}
            }
        }
        if tests.is_empty() || tests.len() + nulls < term.measures().count() {
            return Ok(false);
        }
        match tests.into_iter().find(|(_, is_on_edges)| !is_on_edges) {
            Some((measure, _)) => Err(off_the_edges(measure, text)),
            None => Ok(true),
        }
    }

    /// The one measure that is a call's first argument, which must have buckets.
    pub(crate) fn bucketed(&mut self, call: &Call<'_>) -> Result<u16, Error> {
        let first = call.arguments.first().filter(|_| !call.distinct).ok_or_else(|| call.misused())?;
        let outer = std::mem::replace(&mut self.per_row, true);
        let bound = self.expression(first);
        self.per_row = outer;
        let Expr::Measure(position) = bound?.expr else {
            return Err(Error::new(
                format!("{} needs a measure by itself", excerpt(call.source)),
                "name one, and scale the result; to count by an attribute, GROUP BY it",
            ));
        };
        let measure = &self.task.measures()[usize::from(position)];
        if measure.edges.is_empty() { Err(off_the_edges(measure, &excerpt(call.source))) } else { Ok(position) }
    }

    /// `histogram(measure)` is a count for each bucket. `prefix` goes before the columns' names.
    pub(super) fn histogram(
        &mut self,
        source: &ast::Function,
        item: usize,
        prefix: &str,
    ) -> Result<Vec<Output>, Error> {
        let call = Call::new(source)?;
        let position = self.bucketed(&call)?;
        if call.arguments.len() > 1 {
            return Err(call.misused());
        }
        let measure = &self.task.measures()[usize::from(position)];
        let test = |comparison: Comparison, edge: i64| {
            let edge = BigRational::from_integer(edge.into()) / power_of_ten(measure.decimals as i32);
            Expr::Apply(Op::Compare(comparison), vec![Expr::Measure(position), Expr::Const(Value::Number(edge))])
        };
        let ends: Vec<Option<i64>> =
            [None].into_iter().chain(measure.edges.iter().copied().map(Some)).chain([None]).collect();
        let column = |ends: &[Option<i64>]| {
            let name = match [ends[0], ends[1]].map(|edge| edge.map(|edge| edge_text(measure, edge))) {
                [Some(start), Some(end)] => format!("{start} <= {} < {end}", measure.name),
                [Some(start), None] => format!("{} >= {start}", measure.name),
                [_, end] => format!("{} < {}", measure.name, end.unwrap_or_default()),
            };
            let tests = [(Comparison::AT_LEAST, ends[0]), (Comparison::AT_LEAST.negated(), ends[1])];
            let within = Expr::Apply(
                Op::And,
                tests.into_iter().filter_map(|(comparison, edge)| Some(test(comparison, edge?))).collect(),
            );
            let one = Typed {
                expr: Expr::Apply(Op::Case, vec![within, Expr::Const(Value::integer(1)), Expr::NULL]),
                ty: Type::INTEGER,
            };
            let count = self.aggregate(Count::Rows, &call, Some(quote(&name)), |_| Ok(one))?;
            Ok(Output { name: format!("{prefix}{name}"), expr: count.expr, ty: count.ty, histogram: Some(item) })
        };
        ends.windows(2).map(column).collect()
    }
}

/// Whether the comparison's outcome changes only where a bucket starts.
fn is_on_edges(measure: &Measure, comparison: Comparison, bound: &BigRational) -> bool {
    let units = bound * power_of_ten(measure.decimals as i32);
    let changes = [
        (comparison.less != comparison.equal, units.ceil()),
        (comparison.equal != comparison.greater, units.floor() + BigRational::one()),
    ];
    let is_edge = |first_after: i64| {
        measure.edges.contains(&first_after)
            || first_after <= *measure.range.start()
            || first_after > *measure.range.end()
    };
    changes.into_iter().all(|(changes, at)| !changes || at.to_integer().to_i64().is_none_or(is_edge))
}

pub(crate) fn edge_text(measure: &Measure, edge: i64) -> String {
    let text = fixed_point::format(edge, measure.decimals);
    if measure.decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() }
}

fn off_the_edges(measure: &Measure, text: &str) -> Error {
    let name = printable(&measure.name);
    if measure.edges.is_empty() {
        let cause =
            format!("{text} cannot be answered, as no server sees single values and {} has no buckets", quote(&name));
        return Error::new(
            cause,
            format!("give [measures.{name}] in the task a key such as buckets = [0.1, 1, 5, 20]"),
        );
    }
    let edges: Vec<String> = measure.edges.iter().map(|&edge| edge_text(measure, edge)).collect();
    Error::new(
        format!("{text} cuts through a bucket of {}", quote(&name)),
        format!("compare it by < or >= with one of its edges: {}", edges.join(", ")),
    )
}

//! An aggregate's argument, and the rule that decides which arguments servers can compute on.
//!
//! Servers can add a measure's values and count them, each under a public weight. So a term can be
//! anything that is linear in one measure, with coefficients chosen by attributes, by time, or by
//! whether the measure has a value; or quadratic, if devices send squares. Or it can be a constant within each of that measure's buckets.

use std::mem;

use sqlparser::ast;
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_task::Consent;

use super::expression::same_name;
use super::function::Call;
use super::{Binder, Typed, excerpt};
use crate::aggregate::{Count, Function, Needs};
use crate::eval::Math;
use crate::expr::{Expr, Op};
use crate::select::Aggregate;
use crate::size::Size;
use crate::value::{Scale, Type, Value};

/// How an expression depends on the value of a measure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Degree {
    Constant,
    Linear,
    Quadratic,
    Other,
}

impl Binder<'_> {
    /// Refuses a function that divides by a count, if the task's consent has weights.
    pub(crate) fn unweighted(&mut self, call: &Call<'_>) -> Result<&mut Self, Error> {
        if self.task.consent().and_then(Consent::max_weight).is_none() {
            return Ok(self);
        }
        let cause =
            format!("{} cannot be answered, as the weights of consent scale sums and not counts", excerpt(call.source));
        Err(Error::new(cause, "ask for SUM, which is weighted, and COUNT, which is not"))
    }

    /// Binds a call whose only argument is a number.
    pub(crate) fn aggregate_of_number(
        &mut self,
        function: impl Function + 'static,
        call: &Call<'_>,
    ) -> Result<Typed, Error> {
        self.aggregate(function, call, None, |binder| {
            Ok(binder.number(call.only_argument()?.ok_or_else(|| call.misused())?)?.0)
        })
    }

    /// Binds `function` of what `argument` gives for each row, under the call's `FILTER`. Messages quote the call, unless
    /// there is a `text`.
    pub(crate) fn aggregate(
        &mut self,
        function: impl Function + 'static,
        call: &Call<'_>,
        text: Option<String>,
        argument: impl FnOnce(&mut Self) -> Result<Typed, Error>,
    ) -> Result<Typed, Error> {
        let source = call.source.to_string();
        let (text, has_lookup) = (text.unwrap_or_else(|| excerpt(&source)), source.contains("lookup("));
        let outer = mem::replace(&mut self.per_row, true);
        let bound = argument(self).and_then(|argument| self.filtered(argument, call));
        self.per_row = outer;
        let Typed { expr: term, ty } = bound?;
        if term.has_aggregate() {
            return Err(Error::new(
                format!("{text} has an aggregate inside another"),
                "use one, and work on the result",
            ));
        }
        let measure = term.measures().next();
        if term.measures().any(|other| Some(other) != measure) {
            let fix = "aggregate each measure on its own, and combine the results, as in SUM(a) + SUM(b)";
            return Err(Error::new(format!("{text} uses more than one measure"), fix));
        }
        let (degree, takes_measure) = (degree(&term), function.needs() != Needs::Nothing);
        let is_stepped = takes_measure && self.is_stepped(&term, &text)?;
        if (degree == Degree::Other && !is_stepped) || (measure.is_some() && !takes_measure) {
            return Err(Error::new(
                format!("{text} cannot be answered, as it tests or transforms single values, which no server sees"),
                "scale the measure by constants, and choose them, or FILTER, by attributes and time; COUNT can also test it on bucket edges",
            ));
        }
        let decimals = if let Type::Number(scale) = ty { scale.decimals() } else { 0 };
        let ty = match function.result_type(ty) {
            Type::Number(Scale::Ratio) if ty == Type::FLOAT => ty,
            result => result,
        };
        let (is_linear, is_quadratic) = (degree == Degree::Linear, degree == Degree::Quadratic);
        let size = self.size(&term);
        let size = if function.is_ratio() { size.of_ratio() } else { size.of_total() };
        let aggregate = Aggregate {
            function: Box::new(function),
            term,
            measure,
            is_linear,
            is_quadratic,
            is_stepped,
            decimals,
            size,
            has_lookup,
            text,
        };
        aggregate.function.check(self.task, &aggregate)?;
        if is_quadratic && aggregate.function.needs() == Needs::Values {
            self.unweighted(call)?;
            aggregate.check_squares(self.task)?;
        }
        Ok(Typed { expr: Expr::Aggregate(self.register(aggregate)), ty })
    }

    /// The position of a plain `COUNT(*)`.
    pub(super) fn row_count(&mut self) -> usize {
        let (function, term, text) = (Box::new(Count::Rows), Typed::one().expr, excerpt("COUNT(*)"));
        self.register(Aggregate {
            function,
            term,
            measure: None,
            is_linear: false,
            is_quadratic: false,
            is_stepped: false,
            decimals: 0,
            size: Size::default().of_total(),
            has_lookup: false,
            text,
        })
    }

    /// Has messages call aggregates by the aliases of their items, where a program probably wrote the SQL: in a joint request,
    /// or with a `lookup`. An item that does more with an aggregate has another error and range, so the name says so.
    pub(super) fn name_aggregates_by_alias(&mut self) {
        let mut names = vec![None; self.aggregates.len()];
        for (alias, item) in &self.aliases {
            if let Expr::Aggregate(position) = item.expr {
                names[position].get_or_insert_with(|| quote(alias));
            }
        }
        for (alias, item) in &self.aliases {
            for (position, number) in item.expr.aggregates().zip(1..) {
                names[position].get_or_insert_with(|| quote(&format!("aggregate {number} of {alias}")));
            }
        }
        for (aggregate, name) in self.aggregates.iter_mut().zip(names) {
            if let Some(name) = name.filter(|_| self.is_joint || aggregate.has_lookup) {
                aggregate.text = name;
            }
        }
    }

    fn register(&mut self, aggregate: Aggregate) -> usize {
        let is_same = |other: &Aggregate| other.term == aggregate.term && other.is(&*aggregate.function);
        self.aggregates.iter().position(is_same).unwrap_or_else(|| {
            self.aggregates.push(aggregate);
            self.aggregates.len() - 1
        })
    }

    /// `argument`, made NULL wherever the call's `FILTER` does not hold.
    fn filtered(&mut self, argument: Typed, call: &Call<'_>) -> Result<Typed, Error> {
        let (Some(filter), ty) = (call.filter, argument.ty) else { return Ok(argument) };
        let operands = [self.condition(filter)?, argument, Typed { expr: Expr::NULL, ty }];
        Ok(self.apply(Op::Case, operands, ty))
    }

    pub(crate) fn is_stream(&self, source: &ast::Expr) -> bool {
        match source {
            ast::Expr::Nested(inner) => self.is_stream(inner),
            ast::Expr::Identifier(name) => same_name(&name.value, "stream"),
            ast::Expr::CompoundIdentifier(names) => {
                matches!(&names[..], [table @ .., name] if self.is_table(table) && same_name(&name.value, "stream"))
            }
            _ => false,
        }
    }
}

fn degree(expr: &Expr) -> Degree {
    let Expr::Apply(op, operands) = expr else {
        return if matches!(expr, Expr::Measure(_)) { Degree::Linear } else { Degree::Constant };
    };
    let degrees: Vec<Degree> = operands.iter().map(degree).collect();
    let highest = degrees.iter().copied().max().unwrap_or(Degree::Constant);
    match (op, &degrees[..]) {
        _ if matches!(highest, Degree::Constant | Degree::Other) => highest,
        // A condition is never a polynomial, so only a `CASE`'s results can be.
        (Op::Add | Op::Subtract | Op::Case | Op::Coalesce, _) => highest,
        (Op::Multiply, [Degree::Constant, _]) | (Op::Multiply | Op::Divide, [_, Degree::Constant]) => highest,
        (Op::Multiply, [Degree::Linear, Degree::Linear]) => Degree::Quadratic,
        (Op::Math(Math::Power), [Degree::Linear, _]) if operands[1] == Expr::Const(Value::integer(2)) => {
            Degree::Quadratic
        }
        (Op::IsNull, _) => Degree::Constant,
        _ => Degree::Other,
    }
}

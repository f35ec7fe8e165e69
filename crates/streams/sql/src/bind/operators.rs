//! Binary operators.

use sqlparser::ast::{self, BinaryOperator};
use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_common::time::DAY;

use super::outer::outer_only;
use super::typing::scale;
use super::{Binder, Typed, excerpt, literal};
use crate::eval::Math;
use crate::expr::{Comparison, Expr, Op};
use crate::temporal::{Interval, Unit};
use crate::value::{MAX_BITS, Scale, Type, Value};

/// The most bits that a number could have, as an exact fraction. Each product of an alias with itself doubles them.
const MAX_EXPRESSION_BITS: u64 = 1 << 16;

/// What an arithmetical operator does, and how tightly DuckDB binds it. The parser has `^` too loose and `||` too tight.
fn arithmetical(operator: &BinaryOperator) -> Option<(Op, u8)> {
    Some(match operator {
        BinaryOperator::StringConcat => (Op::Concat, 0),
        BinaryOperator::Plus => (Op::Add, 1),
        BinaryOperator::Minus => (Op::Subtract, 1),
        BinaryOperator::Multiply => (Op::Multiply, 2),
        BinaryOperator::Divide => (Op::Divide, 2),
        BinaryOperator::DuckIntegerDivide => (Op::Quotient, 2),
        BinaryOperator::Modulo => (Op::Remainder, 2),
        BinaryOperator::BitwiseXor => (Op::Math(Math::Power), 3),
        _ => return None,
    })
}

/// The operands and the arithmetical operators between them, in the order written, as far as no bracket groups them.
fn flatten(source: &ast::Expr) -> (Vec<&ast::Expr>, Vec<(Op, u8)>) {
    let (mut operands, mut operators, mut pending) = (Vec::new(), Vec::new(), vec![(None, source)]);
    while let Some((before, next)) = pending.pop() {
        if let ast::Expr::BinaryOp { left, op, right } = next
            && let Some(operator) = arithmetical(op)
        {
            pending.extend([(Some(operator), &**right), (before, &**left)]);
        } else {
            operators.extend(before);
            operands.push(next);
        }
    }
    (operands, operators)
}

impl Binder<'_> {
    /// Binds `source`, which is `operator` between two `sides`.
    pub(super) fn binary(
        &mut self,
        source: &ast::Expr,
        operator: &BinaryOperator,
        sides: [&ast::Expr; 2],
    ) -> Result<Typed, Error> {
        let comparison = match operator {
            BinaryOperator::Eq => Comparison::EQUAL,
            BinaryOperator::NotEq => Comparison::EQUAL.negated(),
            BinaryOperator::GtEq => Comparison::AT_LEAST,
            BinaryOperator::Lt => Comparison::AT_LEAST.negated(),
            BinaryOperator::LtEq => Comparison::AT_MOST,
            BinaryOperator::Gt => Comparison::AT_MOST.negated(),
            _ if arithmetical(operator).is_some() => {
                let (operands, operators) = flatten(source);
                return self.chain(&operands, &operators);
            }
            _ => {
                let what = format!("the operator {}", excerpt(operator));
                return Err(self.beyond_core(source, what, "see docs/sql.md for those that are"));
            }
        };
        // A subquery can run outside, but its result cannot be compared with single values.
        if sides.iter().any(|side| matches!(side, ast::Expr::Subquery(_)))
            && let Some(refusal) = self.refusal_of_single_values(source)
        {
            return Err(refusal);
        }
        let (left, right) = (self.expression(sides[0])?, self.expression(sides[1])?);
        self.compare(comparison, left, right)
    }

    /// Splits at the last of the loosest operators, as all of them group to the left.
    fn chain(&mut self, operands: &[&ast::Expr], operators: &[(Op, u8)]) -> Result<Typed, Error> {
        let loosest = operators.iter().enumerate().rev().min_by_key(|(_, (_, tightness))| *tightness);
        let Some((split, &(op, _))) = loosest else { return self.expression(operands[0]) };
        let sides = [(&operands[..=split], &operators[..split]), (&operands[split + 1..], &operators[split + 1..])];
        let mut bind = |side: usize| match sides[side] {
            ([only], _) => self.expression(only),
            (operands, operators) => self.deeper(|binder| binder.chain(operands, operators)),
        };
        let (time, interval) = match (op, sides.map(|(operands, _)| operands)) {
            (Op::Add, [[left], _]) if literal::is_interval(left) => (bind(1)?, literal::interval(left)?),
            (Op::Add | Op::Subtract, [_, [right]]) if literal::is_interval(right) => {
                (bind(0)?, literal::interval(right)?)
            }
            (Op::Concat, _) => {
                let parts = [bind(0)?, bind(1)?];
                return self.grow(op, parts.map(|part| self.spelled(part)).into());
            }
            _ => {
                let (left, right) = (bind(0)?, bind(1)?);
                return self.arithmetic(op, left, right);
            }
        };
        let (time, ty) = self.as_moment(time)?;
        Ok(self.apply(Op::AddInterval(if op == Op::Add { interval } else { interval.negated() }), [time], ty))
    }

    pub(super) fn arithmetic(&self, op: Op, left: Typed, right: Typed) -> Result<Typed, Error> {
        if let (Op::Add | Op::Subtract, Type::Date, Expr::Const(Value::Number(days))) = (op, left.ty, &right.expr)
            && let Some(days) = Interval::parse(&format!("{days} days"))
        {
            let shift = Op::AddInterval(if op == Op::Add { days } else { days.negated() });
            return Ok(self.apply(shift, [left], Type::Date));
        }
        if (op, left.ty, right.ty) == (Op::Subtract, Type::Date, Type::Date) {
            return self.difference(Unit::Clock(DAY), vec![right, left]);
        }
        if [left.ty, right.ty].iter().any(|ty| matches!(ty, Type::Time | Type::Timestamp | Type::Date)) {
            let advice = "add or subtract an interval, such as INTERVAL '7 days', or use date_diff";
            return Err(outer_only("this arithmetic on times", advice));
        }
        let (left, right) = (self.convert(left, Type::INTEGER)?, self.convert(right, Type::INTEGER)?);
        let wider = scale(&left).max(scale(&right));
        let scale = match op {
            Op::Multiply => scale(&left).of_product(scale(&right)),
            Op::Divide => wider.max(Scale::Ratio),
            Op::Quotient => wider.rounded(0),
            Op::Math(_) => Scale::Float,
            _ => wider,
        };
        let result = self.apply(op, [left, right], Type::Number(scale));
        match &result.expr {
            Expr::Const(Value::Number(number)) if number.numer().bits() + number.denom().bits() > MAX_BITS => {
                Err(Error::new("a constant grows beyond a thousand digits", "use smaller numbers"))
            }
            expr if self.size(expr).bits() > MAX_EXPRESSION_BITS => Err(Error::new(
                format!("the query could build a number of more than {} bits", thousands(MAX_EXPRESSION_BITS)),
                "multiply, divide or raise to powers less, or round the steps between",
            )),
            _ => Ok(result),
        }
    }
}

//! Calls of mathematical functions.

use std::f64::consts::PI;

use num_traits::ToPrimitive;
use sqlparser::ast;
use veilsum_common::Error;

use super::{Binder, Typed};
use crate::eval::{Math, shortest_decimal};
use crate::expr::{Expr, Op};
use crate::value::{MAX_DECIMALS, Type, Value};

impl Binder<'_> {
    /// `None` if no mathematical function has this name and takes this many arguments.
    pub(super) fn math_function(&mut self, name: &str, arguments: &[&ast::Expr]) -> Result<Option<Typed>, Error> {
        let math = match (name, arguments) {
            ("pi", []) => return Ok(shortest_decimal(PI).map(|pi| Typed::constant(Value::Number(pi), Type::FLOAT))),
            ("round" | "trunc", [number, rest @ ..]) if rest.len() <= 1 => {
                let decimals = self.decimals(name, rest.first().copied())?;
                let op = if name == "round" { Op::Round(decimals) } else { Op::Math(Math::Truncate(decimals)) };
                return self.rounding(op, number, decimals.max(0).unsigned_abs()).map(Some);
            }
            ("ceiling", [number]) => return self.rounding(Op::Ceiling, number, 0).map(Some),
            ("abs", [number]) => {
                let (number, scale) = self.number(number)?;
                return Ok(Some(self.apply(Op::Abs, [number], Type::Number(scale))));
            }
            ("mod" | "power" | "pow", [left, right]) => {
                let (left, right) = (self.expression(left)?, self.expression(right)?);
                let op = if name == "mod" { Op::Remainder } else { Op::Math(Math::Power) };
                return self.arithmetic(op, left, right).map(Some);
            }
            ("sign", [_]) => Math::Sign,
            ("sqrt", [_]) => Math::SquareRoot,
            ("exp", [_]) => Math::Exp,
            ("ln", [_]) => Math::Ln,
            ("log2", [_]) => Math::Log2,
            ("log" | "log10", [_]) => Math::Log10,
            ("log", [_, _]) => Math::Log,
            _ => return Ok(None),
        };
        let operands: Vec<Typed> =
            arguments.iter().map(|argument| Ok(self.number(argument)?.0)).collect::<Result<_, Error>>()?;
        Ok(Some(self.apply(Op::Math(math), operands, if math == Math::Sign { Type::INTEGER } else { Type::FLOAT })))
    }

    /// `op` of a number, which leaves it with at most this many decimals.
    pub(super) fn rounding(&mut self, op: Op, number: &ast::Expr, decimals: u32) -> Result<Typed, Error> {
        let (number, scale) = self.number(number)?;
        Ok(self.apply(op, [number], Type::Number(scale.rounded(decimals))))
    }

    fn decimals(&mut self, function: &str, source: Option<&ast::Expr>) -> Result<i32, Error> {
        let decimals = source.map_or(Ok(Some(0)), |source| self.constant_integer(source))?;
        decimals.filter(|decimals| decimals.unsigned_abs() <= MAX_DECIMALS).ok_or_else(|| {
            let cause = format!("{function} needs a constant number of decimals");
            Error::new(cause, format!("give a whole number up to {MAX_DECIMALS}"))
        })
    }

    pub(super) fn constant_integer(&mut self, source: &ast::Expr) -> Result<Option<i32>, Error> {
        Ok(match self.expression(source)? {
            Typed { expr: Expr::Const(Value::Number(number)), ty: Type::INTEGER } => number.to_i32(),
            _ => None,
        })
    }
}

//! Which types go together, and the conversions between them.

use sqlparser::ast::{self, DataType, ExactNumberInfo};
use veilsum_common::Error;
use veilsum_common::text::{quote, quote_list};
use veilsum_task::Domain;

use super::outer::outer_only;
use super::{Binder, Typed, excerpt, literal};
use crate::expr::{Comparison, Expr, Op};
use crate::temporal::Interval;
use crate::value::{MAX_DECIMALS, Scale, Type, Value};

/// The most bits in a constant that arithmetic produces. Squaring an alias again and again would
/// otherwise fill the memory.
const MAX_CONSTANT_BITS: u64 = 4096;

impl Binder<'_> {
    pub(crate) fn typed_as(&mut self, source: &ast::Expr, ty: Type) -> Result<Typed, Error> {
        let typed = self.expression(source)?;
        self.convert_source(typed, ty, source)
    }

    pub(crate) fn condition(&mut self, source: &ast::Expr) -> Result<Typed, Error> {
        self.typed_as(source, Type::Bool)
    }

    pub(crate) fn number(&mut self, source: &ast::Expr) -> Result<(Typed, Scale), Error> {
        let number = self.typed_as(source, Type::INTEGER)?;
        let scale = scale(&number);
        Ok((number, scale))
    }

    /// The operand of a calendar function, and the type of a time that is made from it. One that is made from a date
    /// has no zone.
    pub(super) fn moment(&mut self, source: &ast::Expr) -> Result<(Typed, Type), Error> {
        let typed = self.expression(source)?;
        if matches!(typed.ty, Type::Date | Type::Timestamp) {
            return Ok((typed, Type::Timestamp));
        }
        Ok((self.convert_source(typed, Type::Time, source)?, Type::Time))
    }

    fn convert_source(&self, typed: Typed, ty: Type, source: &ast::Expr) -> Result<Typed, Error> {
        self.convert(typed, ty).map_err(|problem| problem.at(format_args!("in {}", excerpt(source))))
    }

    /// The conversions that SQL makes by itself. A number keeps its own scale.
    fn convert(&self, typed: Typed, ty: Type) -> Result<Typed, Error> {
        match (typed.ty, ty, typed.text()) {
            (from, to, _) if from == to => Ok(typed),
            (Type::Number(_), Type::Number(_), _) => Ok(typed),
            (Type::Null, ..) | (Type::Date, Type::Timestamp, _) => Ok(Typed { ty, ..typed }),
            (Type::Date | Type::Timestamp, Type::Time, _) => Ok(self.apply(Op::ToTime, [typed], ty)),
            (_, Type::Number(_), Some(text)) => literal::number(text),
            (_, Type::Time | Type::Timestamp | Type::Date, Some(text)) => {
                literal::moment(text, ty, self.task.calendar().zone())
            }
            (from, ..) => Err(Error::new(
                format!("found {} where {} is needed", from.name(), ty.name()),
                "compare like with like: 'text' and '2024-03-31' go in single quotes, and numbers in none",
            )),
        }
    }

    /// Converts values that must share a type, as in a comparison or the results of a `CASE`.
    pub(super) fn unify(&self, values: Vec<Typed>) -> Result<(Vec<Typed>, Type), Error> {
        // Quoted constants and NULL take the type of what they meet.
        let firmness = |typed: &&Typed| {
            (typed.ty != Type::Null, typed.text().is_none(), typed.ty == Type::Time, typed.ty == Type::Timestamp)
        };
        let ty = values.iter().max_by_key(firmness).map_or(Type::Null, |typed| typed.ty);
        let values: Vec<Typed> = values.into_iter().map(|typed| self.convert(typed, ty)).collect::<Result<_, _>>()?;
        match ty {
            Type::Number(_) => {
                let widest = values.iter().map(scale).max().unwrap_or(Scale::Exact(0));
                Ok((values, Type::Number(widest)))
            }
            _ => Ok((values, ty)),
        }
    }

    /// Puts a constant on the right, where the planner looks for it.
    pub(super) fn compare(&mut self, mut comparison: Comparison, left: Typed, right: Typed) -> Result<Typed, Error> {
        let (mut operands, _) = self.unify(vec![left, right])?;
        if matches!(operands[0].expr, Expr::Const(_)) {
            operands.reverse();
            comparison = comparison.mirrored();
        }
        if comparison.less == comparison.greater {
            self.note_undeclared(&operands[0], &operands[1]);
        }
        Ok(self.apply(Op::Compare(comparison), operands, Type::Bool))
    }

    fn note_undeclared(&mut self, column: &Typed, constant: &Typed) {
        let (holder, name, values) = match column.expr {
            Expr::Attribute(position) => {
                let attribute = &self.task.attributes()[position];
                let Domain::Categories(values) = &attribute.domain else { return };
                ("stream", &attribute.name, values)
            }
            Expr::Dimension(position) => {
                let dimension = &self.task.dimensions()[position];
                ("reading", &dimension.name, &dimension.values)
            }
            _ => return,
        };
        if let Some(text) = constant.text().filter(|text| !values.iter().any(|value| value == text)) {
            let (text, name, values) = (quote(text), quote(name), quote_list(values));
            let note =
                format!("no {holder} has {text} as its {name}: the values are {values}, and case matters in SQL");
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }

    pub(super) fn arithmetic(&self, op: Op, left: Typed, right: Typed) -> Result<Typed, Error> {
        if let (Op::Add | Op::Subtract, Type::Date, Expr::Const(Value::Number(days))) = (op, left.ty, &right.expr)
            && let Some(days) = Interval::parse(&format!("{days} days"))
        {
            let shift = Op::AddInterval(if op == Op::Add { days } else { days.negated() });
            return Ok(self.apply(shift, [left], Type::Date));
        }
        if [left.ty, right.ty].iter().any(|ty| matches!(ty, Type::Time | Type::Timestamp | Type::Date)) {
            return Err(outer_only(
                "this arithmetic on times",
                "add or subtract an interval, such as INTERVAL '7 days'",
            ));
        }
        let (left, right) = (self.convert(left, Type::INTEGER)?, self.convert(right, Type::INTEGER)?);
        let scale = match op {
            Op::Multiply => scale(&left).of_product(scale(&right)),
            Op::Divide => scale(&left).max(scale(&right)).max(Scale::Ratio),
            Op::Quotient => scale(&left).max(scale(&right)).rounded(0),
            _ => scale(&left).max(scale(&right)),
        };
        let result = self.apply(op, [left, right], Type::Number(scale));
        match &result.expr {
            Expr::Const(Value::Number(number)) if number.numer().bits() + number.denom().bits() > MAX_CONSTANT_BITS => {
                Err(Error::new("a constant grows beyond a thousand digits", "use smaller numbers"))
            }
            _ => Ok(result),
        }
    }

    pub(super) fn cast(&self, typed: Typed, target: &DataType) -> Result<Typed, Error> {
        let rounded = |typed: Typed, decimals: u32| {
            let number = self.convert(typed, Type::INTEGER)?;
            let ty = Type::Number(Scale::Exact(decimals));
            let is_exact = scale(&number) <= Scale::Exact(decimals);
            Ok(if is_exact { Typed { ty, ..number } } else { self.apply(Op::Round(decimals as i32), [number], ty) })
        };
        match target {
            DataType::Date if matches!(typed.ty, Type::Time | Type::Timestamp) => {
                Ok(self.apply(Op::ToDate, [typed], Type::Date))
            }
            DataType::Date => self.convert(typed, Type::Date),
            DataType::Timestamp(None, ast::TimezoneInfo::Tz | ast::TimezoneInfo::WithTimeZone) => {
                self.convert(typed, Type::Time)
            }
            // The planner could not tell which rounds a condition on `time::TIMESTAMP` selects, and would seal them all.
            DataType::Timestamp(None, _) | DataType::Datetime(None)
                if typed.ty != Type::Time || matches!(typed.expr, Expr::Const(_)) =>
            {
                match typed.expr {
                    Expr::Const(Value::Time(time)) => {
                        Ok(Typed::constant(Value::Wall(self.task.calendar().zone().wall(time)), Type::Timestamp))
                    }
                    _ => self.convert(typed, Type::Timestamp),
                }
            }
            DataType::Double(_)
            | DataType::DoublePrecision
            | DataType::Float(_)
            | DataType::Float4
            | DataType::Float8
            | DataType::Real => Ok(Typed { ty: Type::Number(Scale::Float), ..self.convert(typed, Type::INTEGER)? }),
            DataType::Int(None) | DataType::Integer(None) | DataType::BigInt(None) => rounded(typed, 0),
            DataType::Decimal(ExactNumberInfo::PrecisionAndScale(_, decimals))
            | DataType::Numeric(ExactNumberInfo::PrecisionAndScale(_, decimals))
                if (0..=MAX_DECIMALS.into()).contains(decimals) =>
            {
                rounded(typed, *decimals as u32)
            }
            other => Err(outer_only(
                format_args!("a cast to {}", excerpt(other)),
                "cast to DATE, TIMESTAMPTZ, INTEGER, DOUBLE or DECIMAL(width, decimals)",
            )),
        }
    }
}

fn scale(number: &Typed) -> Scale {
    match number.ty {
        Type::Number(scale) => scale,
        _ => Scale::Exact(0),
    }
}

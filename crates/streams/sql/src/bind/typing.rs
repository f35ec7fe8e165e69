//! Which types go together, and the conversions between them.

use num_rational::BigRational;
use num_traits::ToPrimitive;
use sqlparser::ast;
use veilsum_common::Error;
use veilsum_common::text::{quote, quote_list};
use veilsum_common::time::{EARLIEST, LATEST, SECOND};
use veilsum_task::Domain;

use super::expression::nearest;
use super::{Binder, Typed, excerpt, literal, unsupported};
use crate::expr::{Comparison, Expr, Op};
use crate::value::{Scale, Type, Value};

/// How many notes on undeclared categories get a suggestion, each of which takes a search.
const MAX_SUGGESTIONS: usize = 16;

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
        self.as_moment(typed).map_err(|problem| problem.at(format_args!("in {}", excerpt(source))))
    }

    pub(super) fn as_moment(&self, typed: Typed) -> Result<(Typed, Type), Error> {
        if matches!(typed.ty, Type::Date | Type::Timestamp) {
            return Ok((typed, Type::Timestamp));
        }
        Ok((self.convert(typed, Type::Time)?, Type::Time))
    }

    fn convert_source(&self, typed: Typed, ty: Type, source: &ast::Expr) -> Result<Typed, Error> {
        self.convert(typed, ty).map_err(|problem| problem.at(format_args!("in {}", excerpt(source))))
    }

    /// The conversions that SQL makes by itself. A number keeps its own scale.
    pub(super) fn convert(&self, typed: Typed, ty: Type) -> Result<Typed, Error> {
        match (typed.ty, ty, typed.text()) {
            (from, to, _) if from == to => Ok(typed),
            (Type::Number(_), Type::Number(_), _) => Ok(typed),
            (Type::Null, ..) | (Type::Date, Type::Timestamp, _) => Ok(Typed { ty, ..typed }),
            (Type::Date | Type::Timestamp, Type::Time, _) => Ok(self.apply(Op::ToTime, [typed], ty)),
            (_, Type::Bool, Some(text)) => literal::truth(text),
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
        let operands = match (left.ty, right.ty) {
            (Type::Bool, Type::Number(_)) | (Type::Number(_), Type::Bool) => {
                vec![self.numeric(left)?, self.numeric(right)?]
            }
            _ => vec![left, right],
        };
        let (mut operands, _) = self.unify(operands)?;
        if matches!(operands[0].expr, Expr::Const(_)) {
            operands.reverse();
            comparison = comparison.mirrored();
        }
        // The planner finds a query's rounds by its comparisons of time, and would otherwise seal or charge them all.
        match (&operands[0].expr, &operands[1].expr) {
            (Expr::Apply(Op::Epoch, time), Expr::Const(Value::Number(seconds))) if *time == [Expr::Time] => {
                let micros = Some(seconds * BigRational::from_integer(SECOND.into())).filter(BigRational::is_integer);
                if let Some(micros @ EARLIEST..=LATEST) = micros.and_then(|micros| micros.to_i64()) {
                    operands = vec![
                        Typed { expr: Expr::Time, ty: Type::Time },
                        Typed::constant(Value::Time(micros), Type::Time),
                    ];
                }
            }
            (Expr::Apply(Op::ToTime, wall), _) if matches!(wall[0], Expr::Apply(Op::ToWall, _)) => {
                return Err(unsupported("comparing time::TIMESTAMP with a time that has a zone", "leave out the cast"));
            }
            _ => {}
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
            let (quoted, name, list) = (quote(text), quote(name), quote_list(values));
            let mut note =
                format!("no {holder} has {quoted} as its {name}: the values are {list}, and case matters in SQL");
            if self.notes.iter().any(|earlier| earlier.starts_with(&note)) {
                return;
            }
            if self.notes.len() < MAX_SUGGESTIONS
                && let Some(nearest) = nearest(text, values.iter().map(String::as_str))
            {
                note += &format!("; did you mean {}?", quote(nearest));
            }
            self.notes.push(note);
        }
    }
}

pub(super) fn scale(number: &Typed) -> Scale {
    match number.ty {
        Type::Number(scale) => scale,
        _ => Scale::Exact(0),
    }
}

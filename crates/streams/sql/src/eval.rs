//! The value of an expression. Types were checked before, so evaluation cannot fail.

mod math;
mod text;

pub(crate) use math::{Math, shortest_decimal};
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};
pub(crate) use text::Text;
use veilsum_common::time::{self, DAY, Instant, SECOND, Zone};
use veilsum_task::{Attribute, Code, Domain, Task};

use crate::expr::{Expr, Op};
use crate::temporal::format;
use crate::value::{Value, power_of_ten};
use crate::{case, like};

/// The values of the names that an expression can use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope<'a> {
    pub(crate) task: &'a Task,
    pub(crate) codes: &'a [Code],
    /// The codes of the dimensions.
    pub(crate) categories: &'a [Code],
    pub(crate) time: Instant,
    /// An expression is only ever evaluated with one measure in it.
    pub(crate) measure: &'a Value,
    pub(crate) aggregates: &'a [Value],
}

pub(crate) fn attribute_value(attribute: &Attribute, code: Code) -> Value {
    match &attribute.domain {
        _ if code >= attribute.null_code() => Value::Null,
        _ if attribute.is_boolean() => Value::Bool(code == 1),
        Domain::Categories(values) => Value::Text(values[code as usize].clone()),
        Domain::Integers(range) => Value::integer(range.start().wrapping_add_unsigned(code)),
    }
}

impl<'a> Scope<'a> {
    /// A scope for expressions without names. Callers fill in the fields that they need.
    pub(crate) fn new(task: &'a Task) -> Self {
        Scope { task, codes: &[], categories: &[], time: 0, measure: &Value::Null, aggregates: &[] }
    }

    /// `op` applied to `operands`, worked out as far as constants allow.
    pub(crate) fn fold(&self, op: Op, mut operands: Vec<Expr>) -> Expr {
        if let Op::And | Op::Or = op {
            let [decisive, neutral] = [op == Op::Or, op == Op::And].map(|truth| Expr::Const(Value::Bool(truth)));
            if operands.contains(&decisive) {
                return decisive;
            }
            operands.retain(|operand| *operand != neutral);
            if operands.len() == 1 {
                return operands.remove(0);
            }
        }
        if operands.iter().all(Expr::is_constant) {
            return Expr::Const(self.apply(op, &operands));
        }
        Expr::Apply(op, operands)
    }

    /// The least and the most of `op`, with each operand anywhere between its two `ends`; unless it could be
    /// NULL, or is no number.
    pub(crate) fn extremes(&self, op: Op, ends: &[[BigRational; 2]]) -> Option<[BigRational; 2]> {
        // An operation turns, if at all, where an operand is zero. The exceptions come first below.
        let turns = |[low, high]: &[BigRational; 2]| {
            let zero = (low.is_negative() && high.is_positive()).then(BigRational::zero);
            [low.clone()]
                .into_iter()
                .chain(zero)
                .chain((low != high).then(|| high.clone()))
                .collect::<Vec<BigRational>>()
        };
        let cases: Vec<Vec<BigRational>> = match (op, ends) {
            (Op::Remainder, _) if ends.iter().any(|[low, high]| low != high) => return None,
            (Op::Math(math), _) if !math.is_bounded_by(ends) => return None,
            (Op::MakeDate | Op::Lookup, _) => return None,
            (_, [only]) => turns(only).into_iter().map(|value| vec![value]).collect(),
            (_, [left, right]) => turns(left)
                .iter()
                .flat_map(|left| turns(right).into_iter().map(|right| vec![left.clone(), right]))
                .collect(),
            _ => [0, 1].map(|end| ends.iter().map(|ends| ends[end].clone()).collect()).into(),
        };
        let apply = |case: Vec<BigRational>| {
            self.apply(op, &case.into_iter().map(Value::Number).map(Expr::Const).collect::<Vec<Expr>>()).into_number()
        };
        let values: Vec<BigRational> = cases.into_iter().map(apply).collect::<Option<_>>()?;
        Some([values.iter().min()?.clone(), values.into_iter().max()?])
    }

    pub(crate) fn holds(&self, condition: &Expr) -> bool {
        self.eval(condition) == Value::TRUE
    }

    pub(crate) fn eval_all(&self, exprs: &[Expr]) -> Vec<Value> {
        exprs.iter().map(|expr| self.eval(expr)).collect()
    }

    pub(crate) fn eval(&self, expr: &Expr) -> Value {
        match expr {
            Expr::Const(value) => value.clone(),
            Expr::Attribute(position) => attribute_value(&self.task.attributes()[*position], self.codes[*position]),
            Expr::Dimension(position) => {
                let category = self.task.dimensions()[*position].values.get(self.categories[*position] as usize);
                category.cloned().map_or(Value::Null, Value::Text)
            }
            Expr::Time => Value::Time(self.time),
            Expr::Measure(_) => self.measure.clone(),
            Expr::Aggregate(position) => self.aggregates[*position].clone(),
            Expr::Steps(_) => Value::Null,
            Expr::Apply(op, operands) => self.apply(*op, operands),
        }
    }

    fn apply(&self, op: Op, operands: &[Expr]) -> Value {
        let values = || operands.iter().map(|operand| self.eval(operand));
        let present = || values().filter(|value| *value != Value::Null);
        match (op, operands) {
            (Op::And | Op::Or, _) => {
                let mut result = Value::Bool(op == Op::And);
                for value in values() {
                    match value {
                        Value::Bool(truth) if truth == (op == Op::Or) => return value,
                        Value::Null => result = Value::Null,
                        _ => {}
                    }
                }
                result
            }
            (Op::Case, [branches @ .., otherwise]) => {
                let chosen = branches.chunks_exact(2).find(|branch| self.holds(&branch[0]));
                self.eval(chosen.map_or(otherwise, |branch| &branch[1]))
            }
            (Op::Lookup, [key, Expr::Steps(steps)]) => steps.at(&self.eval(key)),
            (Op::Coalesce, _) => present().next().unwrap_or(Value::Null),
            (Op::Least, _) => present().min().unwrap_or(Value::Null),
            (Op::Greatest, _) => present().max().unwrap_or(Value::Null),
            (Op::Concat, _) => {
                let parts: Option<String> = values().map(Value::into_text).collect();
                parts.map_or(Value::Null, Value::Text)
            }
            (Op::Math(math), _) => {
                let numbers: Option<Vec<BigRational>> = values().map(Value::into_number).collect();
                numbers.and_then(|numbers| math.apply(&numbers)).map_or(Value::Null, Value::Number)
            }
            (Op::Text(function), _) => function.apply(&self.eval_all(operands)).unwrap_or(Value::Null),
            (Op::MakeDate, _) => make_date(&self.eval_all(operands)).unwrap_or(Value::Null),
            (Op::Format, [time, Expr::Const(Value::Text(pattern))]) => {
                let zone = self.task.calendar().zone();
                let text = match self.eval(time) {
                    Value::Time(time) => format::strftime(pattern, zone.wall(time), Some((zone, time))),
                    Value::Wall(wall) => format::strftime(pattern, wall, None),
                    _ => None,
                };
                text.map_or(Value::Null, Value::Text)
            }
            (_, [operand]) => self.unary(op, self.eval(operand)),
            (_, [left, right]) => binary(op, self.eval(left), self.eval(right)),
            _ => Value::Null,
        }
    }

    fn unary(&self, op: Op, value: Value) -> Value {
        let zone = self.task.calendar().zone();
        match (op, value) {
            (Op::IsNull, value) => Value::Bool(value == Value::Null),
            (Op::Not, Value::Bool(truth)) => Value::Bool(!truth),
            (Op::Round(decimals), Value::Number(number)) => {
                Value::Number((number * power_of_ten(decimals)).round() / power_of_ten(decimals))
            }
            (Op::Floor, Value::Number(number)) => Value::Number(number.floor()),
            (Op::Ceiling, Value::Number(number)) => Value::Number(number.ceil()),
            (Op::Abs, Value::Number(number)) => Value::Number(number.abs()),
            (Op::Lower, Value::Text(text)) => Value::Text(text.chars().map(case::lower).collect()),
            (Op::Upper, Value::Text(text)) => Value::Text(text.chars().map(case::upper).collect()),
            (Op::Spell(ty), value) => text::spell(value, ty, zone).map_or(Value::Null, Value::Text),
            (Op::FromEpoch { is_zoned }, Value::Number(seconds)) => {
                let micros = (seconds * BigRational::from_integer(SECOND.into())).round().to_i64();
                let micros = micros.filter(|micros| (time::EARLIEST..=time::LATEST).contains(micros));
                micros.map_or(Value::Null, if is_zoned { Value::Time } else { Value::Wall })
            }
            (Op::ToTime, Value::Wall(wall)) => Value::Time(zone.shown(wall).later()),
            (Op::AddInterval(interval), Value::Time(time)) => Value::Time(interval.add_to_zoned(zone, time)),
            (op, Value::Time(time)) => calendar(op, zone, time, Value::Time),
            // No clock ever changes for a time without a zone.
            (op, Value::Wall(wall)) => calendar(op, &Zone::utc(), wall, Value::Wall),
            _ => Value::Null,
        }
    }
}

/// A calendar function of `time`. `like_operand` makes a value of the kind that `time` came from.
fn calendar(op: Op, zone: &Zone, time: Instant, like_operand: fn(i64) -> Value) -> Value {
    match op {
        Op::Truncate(unit) => like_operand(unit.truncate(zone, time)),
        Op::Bucket(width) => like_operand(width.bucket(zone, time)),
        Op::AddInterval(interval) => like_operand(interval.add_to(zone, time)),
        Op::Extract(field) => Value::integer(field.extract(zone, time)),
        Op::ToWall => Value::Wall(zone.wall(time)),
        Op::Epoch => Value::Number(BigRational::new(time.into(), SECOND.into())),
        Op::ToDate => Value::Wall(zone.wall(time).div_euclid(DAY) * DAY),
        _ => Value::Null,
    }
}

fn make_date(parts: &[Value]) -> Option<Value> {
    let [Value::Number(year), Value::Number(month), Value::Number(day)] = parts else { return None };
    let date = jiff::civil::Date::new(year.to_i16()?, month.to_i8()?, day.to_i8()?).ok()?;
    Some(time::wall(date.into())).filter(|wall| (time::EARLIEST..=time::LATEST).contains(wall)).map(Value::Wall)
}

fn binary(op: Op, left: Value, right: Value) -> Value {
    match (op, left, right) {
        (Op::Same, left, right) => Value::Bool(left == right),
        (_, Value::Null, _) | (_, _, Value::Null) => Value::Null,
        (Op::Compare(comparison), left, right) => Value::Bool(comparison.holds(left.cmp(&right))),
        (Op::Like { ignore_case: true, escape }, Value::Text(text), Value::Text(pattern)) => {
            let [text, pattern] = [text, pattern].map(|text| text.chars().map(case::lower).collect::<String>());
            Value::Bool(like::matches(&text, &pattern, escape.map(case::lower)))
        }
        (Op::Like { escape, .. }, Value::Text(text), Value::Text(pattern)) => {
            Value::Bool(like::matches(&text, &pattern, escape))
        }
        (op, Value::Number(left), Value::Number(right)) => Value::Number(match op {
            Op::Add => left + right,
            Op::Subtract => left - right,
            Op::Multiply => left * right,
            _ if right.is_zero() => return Value::Null,
            Op::Divide => left / right,
            Op::Quotient => (left / right).trunc(),
            Op::Remainder => left % right,
            _ => return Value::Null,
        }),
        _ => Value::Null,
    }
}

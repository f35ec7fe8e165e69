//! Simplifying an expression by knowing that one attribute lies in a range.

use std::cmp::Ordering;
use std::ops::Range;

use num_rational::BigRational;
use veilsum_task::{Code, Domain, Task};

use crate::eval::{Math, Scope, attribute_value};
use crate::expr::{Expr, Op};
use crate::value::Value;

/// That the attribute at `position` has one of `codes`, which are NULL's alone or all others.
pub(super) struct Restriction<'a> {
    pub(super) task: &'a Task,
    pub(super) position: usize,
    pub(super) codes: &'a Range<Code>,
}

impl Restriction<'_> {
    /// `steps` counts the parts looked at.
    pub(super) fn apply(&self, expr: &Expr, steps: &mut usize) -> Expr {
        *steps += 1;
        let is_single = self.codes.end - self.codes.start == 1;
        let Expr::Apply(op, operands) = expr else {
            let is_known = is_single && *expr == Expr::Attribute(self.position);
            return if is_known { Expr::Const(self.value(self.codes.start)) } else { expr.clone() };
        };
        let operands = operands.iter().map(|operand| self.apply(operand, steps)).collect();
        let folded = Scope::new(self.task).fold(*op, operands);
        if is_single { folded } else { self.constant(&folded).map_or(folded, Expr::Const) }
    }

    fn value(&self, code: Code) -> Value {
        attribute_value(&self.task.attributes()[self.position], code)
    }

    /// The value of `expr`, if its bounds show it to be the same throughout.
    fn constant(&self, expr: &Expr) -> Option<Value> {
        let Expr::Apply(op, operands) = expr else { return None };
        match (op, &operands[..]) {
            (Op::IsNull, [operand]) if *operand == Expr::Attribute(self.position) => Some(Value::Bool(false)),
            (Op::Compare(comparison), [left, right]) => {
                let ([left_low, left_high], [right_low, right_high]) = (self.bounds(left)?, self.bounds(right)?);
                let (least, most) = (left_low.cmp(&right_high), left_high.cmp(&right_low));
                let mut possible = [Ordering::Less, Ordering::Equal, Ordering::Greater]
                    .into_iter()
                    .filter(|ordering| (least..=most).contains(ordering));
                possible
                    .all(|ordering| comparison.holds(ordering) == comparison.holds(least))
                    .then_some(Value::Bool(comparison.holds(least)))
            }
            (Op::Same, [left, right]) => {
                let is_null = |expr: &Expr| *expr == Expr::NULL;
                let bounds = [left, right].map(|operand| self.bounds(operand));
                let are_apart = match bounds {
                    [Some([left_low, left_high]), Some([right_low, right_high])] => {
                        left_high < right_low || right_high < left_low
                    }
                    [left_bounds, right_bounds] => {
                        (left_bounds.is_some() && is_null(right)) || (right_bounds.is_some() && is_null(left))
                    }
                };
                are_apart.then_some(Value::Bool(false))
            }
            (Op::Lookup, [key, Expr::Steps(steps)]) => {
                let [low, high] = self.bounds(key)?.map(Value::Number);
                (steps.edges_up_to(&low) == steps.edges_up_to(&high)).then(|| steps.at(&low))
            }
            // Only these can turn a range into one value.
            (
                Op::Quotient
                | Op::Floor
                | Op::Ceiling
                | Op::Round(_)
                | Op::Least
                | Op::Greatest
                | Op::Math(Math::Sign | Math::Truncate(_)),
                _,
            ) => self.bounds(expr).filter(|[low, high]| low == high).map(|[value, _]| Value::Number(value)),
            _ => None,
        }
    }

    /// The least and the most of a number that depends on nothing but the attribute, and is never NULL.
    fn bounds(&self, expr: &Expr) -> Option<[BigRational; 2]> {
        match expr {
            Expr::Const(Value::Number(number)) => Some([number.clone(), number.clone()]),
            Expr::Attribute(position) if *position == self.position => {
                let Domain::Integers(_) = self.task.attributes()[*position].domain else { return None };
                Some([self.value(self.codes.start).into_number()?, self.value(self.codes.end - 1).into_number()?])
            }
            Expr::Apply(op, operands) => {
                let ends: Vec<[BigRational; 2]> =
                    operands.iter().map(|operand| self.bounds(operand)).collect::<Option<_>>()?;
                Scope::new(self.task).extremes(*op, &ends)
            }
            _ => None,
        }
    }
}

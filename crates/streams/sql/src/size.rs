//! Bounds on how large an expression's value can be, and on the work of one evaluation.
//!
//! Servers plan whatever an analyst sends. The binder refuses an expression whose values could be huge, and the planner
//! evaluates a costly one fewer times.

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive};
use veilsum_task::{Domain, Task};

use crate::eval::{Math, Text};
use crate::expr::{Expr, Op};
use crate::select::Aggregate;
use crate::temporal::format::LONGEST_FIELD;
use crate::value::{MAX_BITS, Scale, Type, Value};

/// The most characters in a time or a float that is cast to text.
const SPELLED_LENGTH: u64 = 64;

/// Going through this many characters is about as much work as evaluating one part of an ordinary expression.
const CHARACTERS_PER_PART: u64 = 64;

/// So is arithmetic on this many bits. Reducing a fraction takes the square of its length.
const BITS_PER_PART: u64 = 512;

/// Every float but zero lies between 2 to this power and its inverse.
const FLOAT_REACH: u64 = 1075;

/// A bound on some values. Text has no digits, and a number has no characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Size {
    pub(crate) characters: u64,
    /// The bits before the point.
    whole_bits: u64,
    /// The denominator divides ten to this power, times a number of `divisor_bits`. So a sum of decimals stays short.
    decimals: u64,
    divisor_bits: u64,
}

impl Size {
    const NOTHING: Size = Size { characters: 0, whole_bits: 0, decimals: 0, divisor_bits: 0 };

    fn text(characters: u64) -> Size {
        Size { characters, ..Size::NOTHING }
    }

    fn decimal(whole_bits: u64, decimals: u64) -> Size {
        Size { whole_bits, decimals, ..Size::NOTHING }
    }

    /// Of a float between 2 to the power `reach` and its inverse, which has up to 17 digits.
    fn float(reach: u64) -> Size {
        let reach = reach.min(FLOAT_REACH);
        Size::decimal(reach + 1, digits(reach) + 17)
    }

    pub(crate) fn of(value: &Value) -> Size {
        match value {
            Value::Text(text) => Size::text(text.chars().count() as u64),
            Value::Number(number) => Size::of_number(number),
            _ => Size::NOTHING,
        }
    }

    fn of_number(number: &BigRational) -> Size {
        let whole_bits = (number.numer().bits() + 1).saturating_sub(number.denom().bits());
        let Some(denominator) = number.denom().to_u128() else {
            return Size { whole_bits, divisor_bits: number.denom().bits(), ..Size::NOTHING };
        };
        let twos = denominator.trailing_zeros();
        let (mut rest, mut fives) = (denominator >> twos, 0);
        while rest.is_multiple_of(5) {
            (rest, fives) = (rest / 5, fives + 1);
        }
        let divisor_bits = (u128::BITS - (rest - 1).leading_zeros()).into();
        Size { divisor_bits, ..Size::decimal(whole_bits, twos.max(fives).into()) }
    }

    /// Of a sum of up to 2^64 such values.
    pub(crate) fn of_total(self) -> Size {
        self.times(Size::decimal(64, 0))
    }

    /// Of a mean or a variance of such values.
    pub(crate) fn of_ratio(self) -> Size {
        self.times(self).of_total().times(Size { divisor_bits: 128, ..Size::NOTHING })
    }

    /// The bits in the numerator and the denominator together.
    pub(crate) fn bits(self) -> u64 {
        self.numerator_bits().saturating_add(self.denominator_bits())
    }

    fn numerator_bits(self) -> u64 {
        self.whole_bits.saturating_add(self.denominator_bits())
    }

    fn denominator_bits(self) -> u64 {
        self.decimals.saturating_mul(10).div_ceil(3).saturating_add(self.divisor_bits)
    }

    fn zip(self, other: Size, join: impl Fn(u64, u64) -> u64) -> Size {
        Size {
            characters: join(self.characters, other.characters),
            whole_bits: join(self.whole_bits, other.whole_bits),
            decimals: join(self.decimals, other.decimals),
            divisor_bits: join(self.divisor_bits, other.divisor_bits),
        }
    }

    /// Of a value that is either.
    pub(crate) fn or(self, other: Size) -> Size {
        self.zip(other, u64::max)
    }

    fn times(self, other: Size) -> Size {
        self.zip(other, u64::saturating_add)
    }

    fn plus(self, other: Size) -> Size {
        let larger = self.or(other);
        Size { whole_bits: larger.whole_bits.saturating_add(1), divisor_bits: self.times(other).divisor_bits, ..larger }
    }

    fn inverse(self) -> Size {
        Size { whole_bits: self.denominator_bits() + 1, divisor_bits: self.numerator_bits(), ..Size::NOTHING }
    }

    fn rounded(self, decimals: i32) -> Size {
        Size::decimal(self.whole_bits.saturating_add(1), decimals.max(0).unsigned_abs().into())
    }

    /// A power is exact if its exponent is whole and it has at most [`MAX_BITS`], and is otherwise a float.
    fn power(self, exponent: &Expr) -> Size {
        let any = Size { whole_bits: MAX_BITS, divisor_bits: MAX_BITS, ..Size::NOTHING };
        let Expr::Const(Value::Number(exponent)) = exponent else { return any };
        let times = exponent.abs().ceil().to_u64().unwrap_or(u64::MAX);
        let base = if exponent.is_negative() { self.inverse() } else { self };
        match (base.bits() + 2).saturating_mul(times) {
            reach if !exponent.is_integer() => Size::float(reach),
            ..=MAX_BITS => base.zip(base, |own, _| own.saturating_mul(times)),
            _ => any,
        }
    }

    /// Of `op`'s result, where its `operands` have these `sizes`.
    pub(crate) fn of_result(op: Op, operands: &[&Expr], sizes: &[Size]) -> Size {
        let largest = || sizes.iter().copied().fold(Size::NOTHING, Size::or);
        match (op, sizes) {
            (Op::Not | Op::And | Op::Or | Op::IsNull | Op::Same | Op::Compare(_) | Op::Like { .. }, _) => Size::NOTHING,
            (Op::Text(Text::StartsWith | Text::EndsWith | Text::Contains), _) => Size::NOTHING,
            (Op::Lookup, &[_, values]) => values,

            (Op::Add | Op::Subtract | Op::Remainder, &[left, right]) => left.plus(right),
            (Op::Multiply, &[left, right]) => left.times(right),
            (Op::Divide, &[left, right]) => left.times(right.inverse()),
            (Op::Quotient, &[left, right]) => left.times(right.inverse()).rounded(0),
            (Op::Round(decimals) | Op::Math(Math::Truncate(decimals)), &[number]) => number.rounded(decimals),
            (Op::Floor | Op::Ceiling, &[number]) => number.rounded(0),
            (Op::Math(Math::Power), &[base, _]) => base.power(operands[1]),
            (Op::Math(Math::SquareRoot), &[number]) => Size::float(number.numerator_bits().div_ceil(2)),
            (Op::Math(Math::Exp), _) => Size::float(FLOAT_REACH),
            (Op::Math(Math::Ln | Math::Log2 | Math::Log10 | Math::Log), _) => Size::float(64),
            (Op::Math(Math::Sign) | Op::Extract(_) | Op::Text(Text::Length | Text::Position), _) => {
                Size::decimal(64, 0)
            }
            (Op::Epoch, _) => Size::decimal(64, 6),

            (Op::Concat, _) => Size::text(sizes.iter().map(|size| size.characters).fold(0, u64::saturating_add)),
            (Op::Text(Text::Replace), &[text, _, new]) => {
                Size::text(text.characters.saturating_mul(new.characters.max(1)))
            }
            (Op::Text(Text::Pad { length, .. }), _) => Size::text(length as u64),
            (Op::Text(_), &[text, ..]) => Size::text(text.characters),
            // A specifier takes at least two characters of its format.
            (Op::Format, &[_, format]) => Size::text(format.characters.saturating_mul(LONGEST_FIELD as u64 / 2)),
            (Op::Spell(Type::Number(Scale::Exact(decimals))), &[number]) => {
                Size::text(SPELLED_LENGTH.max(digits(number.whole_bits) + u64::from(decimals) + "-0.".len() as u64))
            }
            (Op::Spell(_), _) => Size::text(SPELLED_LENGTH),
            _ => largest(),
        }
    }

    /// The work of making or reading such a value, beyond that of an ordinary one.
    fn surcharge(self) -> u64 {
        (self.characters / CHARACTERS_PER_PART).saturating_add((self.bits() / BITS_PER_PART).saturating_pow(2))
    }
}

/// At least as many decimal digits as a number of this many bits has.
fn digits(bits: u64) -> u64 {
    bits.saturating_mul(31) / 100 + 1
}

/// The work of searching one text for another, beyond that of reading both.
pub(crate) fn search_surcharge(op: Op, sizes: &[Size]) -> u64 {
    match (op, sizes) {
        (Op::Like { .. } | Op::Text(Text::Trim { .. }), [text, pattern]) => {
            text.characters.saturating_mul(pattern.characters) / CHARACTERS_PER_PART
        }
        _ => 0,
    }
}

/// Finds the sizes of expressions over one task.
#[derive(Debug)]
pub(crate) struct Sizer<'a> {
    task: &'a Task,
    attributes: Vec<Size>,
    dimensions: Vec<Size>,
}

impl<'a> Sizer<'a> {
    pub(crate) fn new(task: &'a Task) -> Sizer<'a> {
        let longest = |values: &[String]| Size::text(values.iter().map(String::len).max().unwrap_or(0) as u64);
        let attributes = task.attributes().iter().map(|attribute| match &attribute.domain {
            Domain::Categories(values) => longest(values),
            Domain::Integers(range) => {
                Size::of(&Value::integer(*range.start())).or(Size::of(&Value::integer(*range.end())))
            }
        });
        let dimensions = task.dimensions().iter().map(|dimension| longest(&dimension.values));
        Sizer { task, attributes: attributes.collect(), dimensions: dimensions.collect() }
    }

    /// `aggregates` are those of the expression's statement.
    pub(crate) fn size(&self, expr: &Expr, aggregates: &[Aggregate]) -> Size {
        self.visit(expr, aggregates, &mut 0)
    }

    /// The work of evaluating `exprs` once, in parts of an ordinary expression. They have no aggregates.
    pub(crate) fn work<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> u64 {
        let of_one = |expr: &Expr| self.surcharge(expr).saturating_add(expr.parts().count() as u64);
        exprs.into_iter().map(of_one).fold(0, u64::saturating_add)
    }

    /// What long text and long numbers add to the [work](Sizer::work) of `expr`.
    pub(crate) fn surcharge(&self, expr: &Expr) -> u64 {
        let mut surcharge = 0;
        self.visit(expr, &[], &mut surcharge);
        surcharge
    }

    fn visit(&self, expr: &Expr, aggregates: &[Aggregate], surcharge: &mut u64) -> Size {
        let size = match expr {
            Expr::Const(value) => Size::of(value),
            Expr::Attribute(position) => self.attributes[*position],
            Expr::Dimension(position) => self.dimensions[*position],
            Expr::Time => Size::NOTHING,
            Expr::Measure(position) => Size::decimal(64, self.task.measures()[usize::from(*position)].decimals.into()),
            Expr::Aggregate(position) => aggregates.get(*position).map_or(Size::NOTHING, |own| own.size),
            Expr::Steps(steps) => steps.largest(),
            Expr::Apply(op, operands) => {
                let sizes = Vec::from_iter(operands.iter().map(|operand| self.visit(operand, aggregates, surcharge)));
                *surcharge = surcharge.saturating_add(search_surcharge(*op, &sizes));
                Size::of_result(*op, &Vec::from_iter(operands), &sizes)
            }
        };
        *surcharge = surcharge.saturating_add(size.surcharge());
        size
    }
}

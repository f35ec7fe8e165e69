//! SQL's values and types. Numbers are exact fractions, so nothing is rounded until it is shown.

use num_bigint::BigInt;
use num_rational::BigRational;
use veilsum_common::time::{Instant, Wall};

/// Decimals shown for a ratio.
const RATIO_DECIMALS: u32 = 6;

/// The most decimals that a number can be given, as in DuckDB.
pub(crate) const MAX_DECIMALS: u32 = 38;

/// The most bits in a constant that arithmetic produces, or in an exact power. Squaring again and again would otherwise fill the
/// memory.
pub(crate) const MAX_BITS: u64 = 4096;

/// Values of one type order as SQL orders them, with NULL last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Value {
    Bool(bool),
    Number(BigRational),
    Text(String),
    Time(Instant),
    /// A timestamp without a zone, or a date as its midnight.
    Wall(Wall),
    Null,
}

impl Value {
    pub(crate) const TRUE: Value = Value::Bool(true);

    pub(crate) fn integer(integer: impl Into<BigInt>) -> Value {
        Value::Number(BigRational::from_integer(integer.into()))
    }

    /// A measure's value, from the whole number that a device sends.
    pub(crate) fn of_units(units: i64, decimals: u32) -> Value {
        Value::Number(power_of_ten(-(decimals as i32)) * BigInt::from(units))
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> u64 {
        size_of::<Value>() as u64
            + match self {
                Value::Text(text) => text.len() as u64,
                Value::Number(number) => (number.numer().bits() + number.denom().bits()) / 8,
                _ => 0,
            }
    }

    pub(crate) fn into_text(self) -> Option<String> {
        match self {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn into_number(self) -> Option<BigRational> {
        match self {
            Value::Number(number) => Some(number),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// Of a bare `NULL`, which fits any other type.
    Null,
    Bool,
    Number(Scale),
    Text,
    /// An instant, which is SQL's `TIMESTAMPTZ`.
    Time,
    /// A time on the wall clock, in no zone.
    Timestamp,
    Date,
}

impl Type {
    pub(crate) const INTEGER: Type = Type::Number(Scale::Exact(0));
    pub(crate) const FLOAT: Type = Type::Number(Scale::Float);

    pub(crate) fn name(self) -> &'static str {
        match self {
            Type::Null => "NULL",
            Type::Bool => "a condition",
            Type::Number(_) => "a number",
            Type::Text => "text",
            Type::Time | Type::Timestamp => "a time",
            Type::Date => "a date",
        }
    }
}

/// How a number is shown. The larger of two scales can show both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scale {
    /// It has this many decimals at most, and shows them all.
    Exact(u32),
    Ratio,
    /// As the nearest `f64`. It is still exact until it is shown.
    Float,
}

impl Scale {
    pub(crate) fn of_product(self, other: Scale) -> Scale {
        match (self, other) {
            (Scale::Exact(one), Scale::Exact(other)) if one + other <= MAX_DECIMALS => Scale::Exact(one + other),
            _ => self.max(other).max(Scale::Ratio),
        }
    }

    /// The scale of a number after it is rounded to `decimals`. A float stays one.
    pub(crate) fn rounded(self, decimals: u32) -> Scale {
        if self == Scale::Float { self } else { self.min(Scale::Exact(decimals)) }
    }

    pub(crate) fn decimals(self) -> u32 {
        match self {
            Scale::Exact(decimals) => decimals,
            Scale::Ratio | Scale::Float => RATIO_DECIMALS,
        }
    }
}

pub(crate) fn power_of_ten(exponent: i32) -> BigRational {
    BigRational::from_integer(10.into()).pow(exponent)
}

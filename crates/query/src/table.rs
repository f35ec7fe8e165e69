//! A query's result.

use std::borrow::Cow;

use num_bigint::BigInt;
use num_traits::Signed;
use veilsum_task::fixed_point;
use veilsum_task::time::{self, Instant, Wall, Zone};

use crate::select::Output;
use crate::value::{Type, Value};

/// What a column holds, besides NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// True or false.
    Bool,
    /// Numbers, all with the same decimals.
    Number,
    /// Text that came from a user.
    Text,
    /// Instants.
    Time,
    /// Days.
    Date,
}

/// A column of a [`Table`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Column {
    /// Its alias, or else its expression.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// Whether it comes from aggregates, and not from `GROUP BY` keys alone.
    pub is_aggregate: bool,
}

impl Column {
    pub(crate) fn new(output: &Output) -> Column {
        let kind = match output.ty {
            Type::Bool => Kind::Bool,
            Type::Number(_) => Kind::Number,
            Type::Text | Type::Null => Kind::Text,
            Type::Time => Kind::Time,
            Type::Date => Kind::Date,
        };
        Column { name: output.name.clone(), kind, is_aggregate: output.expr.has_aggregate() }
    }
}

/// One value of a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cell {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// A number in decimal, such as `-12.500`. Sums are exact, and ratios have six decimals.
    Number(String),
    /// Text that came from a user.
    Text(String),
    /// An instant.
    Time(Instant),
    /// The midnight that starts a day.
    Date(Wall),
}

impl Cell {
    pub(crate) fn new(value: Value, ty: Type) -> Cell {
        match value {
            Value::Null => Cell::Null,
            Value::Bool(truth) => Cell::Bool(truth),
            Value::Text(text) => Cell::Text(text),
            Value::Time(instant) => Cell::Time(instant),
            Value::Date(midnight) => Cell::Date(midnight),
            Value::Number(number) => {
                let decimals = if let Type::Number(scale) = ty { scale.decimals() } else { 0 };
                let (numerator, denominator) = number.into_raw();
                // Division truncates, so adding half a unit with the number's sign rounds away from zero.
                let halves = &numerator * BigInt::from(10).pow(decimals) * 2 + numerator.signum() * &denominator;
                Cell::Number(fixed_point::format(halves / (denominator * 2), decimals))
            }
        }
    }
}

/// A query's result.
#[derive(Clone, Debug)]
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
    zone: Zone,
}

impl Table {
    pub(crate) fn new(columns: Vec<Column>, rows: Vec<Vec<Cell>>, zone: Zone) -> Table {
        Table { columns, rows, zone }
    }

    /// The columns, in the order selected.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The rows, each with a cell for each column.
    pub fn rows(&self) -> &[Vec<Cell>] {
        &self.rows
    }

    /// The task's time zone.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// A cell as text, not escaped in any way. NULL is empty, and times are ISO 8601 in the zone.
    pub fn text<'a>(&self, cell: &'a Cell) -> Cow<'a, str> {
        match cell {
            Cell::Null => "".into(),
            Cell::Bool(truth) => truth.to_string().into(),
            Cell::Number(text) | Cell::Text(text) => text.into(),
            Cell::Time(instant) => self.zone.format(*instant).into(),
            Cell::Date(midnight) => time::civil(*midnight).date().to_string().into(),
        }
    }
}

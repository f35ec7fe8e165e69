//! A query's result.

use std::borrow::Cow;

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};
use veilsum_common::fixed_point;
use veilsum_common::time::{self, Instant, Wall, Zone};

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
    /// Floating-point numbers. Each is a [`Cell::Number`] with the shortest text that reads back as its `f64`.
    Float,
}

impl Kind {
    /// Whether its cells are numbers, exact or not.
    pub fn is_numeric(self) -> bool {
        matches!(self, Kind::Number | Kind::Float)
    }
}

/// A column of a [`Table`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Column {
    /// The column's alias, or else its expression.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// The decimals of the column's numbers, if the query itself computes them. Floats have none.
    pub decimals: Option<u32>,
    /// Whether it comes from aggregates, and not from `GROUP BY` keys alone.
    pub is_aggregate: bool,
    /// If it is noisy, the positions of the columns with the low and the high end of its 95% interval.
    /// Both are NULL where the interval has no ends.
    pub interval: Option<[usize; 2]>,
    /// Whether it is such an end. These follow the query's own columns.
    pub is_interval_end: bool,
    /// If it counts a bucket, a number that the columns of its histogram share.
    pub histogram: Option<usize>,
}

impl Column {
    pub(crate) fn new(output: &Output) -> Column {
        let kind = match output.ty {
            Type::Bool => Kind::Bool,
            Type::FLOAT => Kind::Float,
            Type::Number(_) => Kind::Number,
            Type::Text | Type::Null => Kind::Text,
            Type::Time | Type::Timestamp => Kind::Time,
            Type::Date => Kind::Date,
        };
        Column {
            decimals: match output.ty {
                Type::Number(scale) if kind == Kind::Number => Some(scale.decimals()),
                _ => None,
            },
            is_aggregate: output.expr.has_aggregate(),
            histogram: output.histogram,
            ..Column::plain(output.name.clone(), kind)
        }
    }

    #[doc(hidden)]
    pub fn plain(name: String, kind: Kind) -> Column {
        Column {
            name,
            kind,
            decimals: None,
            is_aggregate: false,
            interval: None,
            is_interval_end: false,
            histogram: None,
        }
    }

    /// Appends the ends of the interval of the column at `position`, under names that no other has.
    pub(crate) fn add_interval(columns: &mut Vec<Column>, position: usize) {
        columns[position].interval = Some([columns.len(), columns.len() + 1]);
        for end in ["low", "high"] {
            let mut name = format!("{}_{end}", columns[position].name);
            while columns.iter().any(|column| column.name == name) {
                name.push('_');
            }
            let Column { kind, decimals, .. } = columns[position];
            columns.push(Column { decimals, is_aggregate: true, is_interval_end: true, ..Column::plain(name, kind) });
        }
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
    /// A number in decimal, such as `-12.500`. Sums are exact, and ratios have six decimals. A float may have an
    /// exponent, as in `1e-7`.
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
            Value::Wall(midnight) => Cell::Date(midnight),
            Value::Number(number) if ty == Type::FLOAT => {
                let float = number.to_f64().filter(|float| float.is_finite());
                float.map_or(Cell::Null, |float| Cell::Number(format!("{float:?}")))
            }
            Value::Number(number) => {
                let decimals = if let Type::Number(scale) = ty { scale.decimals() } else { 0 };
                let (numerator, denominator) = number.into_raw();
                // Most numbers are small and need no rounding, and big integers are slow to print.
                let units = || {
                    let (unit, denominator) = (10i64.checked_pow(decimals)?, denominator.to_i64()?);
                    numerator.to_i64()?.checked_mul(unit / denominator).filter(|_| unit % denominator == 0)
                };
                if let Some(units) = units() {
                    return Cell::Number(fixed_point::format(units, decimals));
                }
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
    notes: Vec<String>,
}

impl Table {
    /// A table that no query made, with a name and a kind for each column. Any times are in UTC.
    pub fn of_cells(columns: impl IntoIterator<Item = (String, Kind)>, rows: Vec<Vec<Cell>>) -> Table {
        Table::new(
            columns.into_iter().map(|(name, kind)| Column::plain(name, kind)).collect(),
            rows,
            Zone::utc(),
            Vec::new(),
        )
    }

    #[doc(hidden)]
    pub fn new(columns: Vec<Column>, rows: Vec<Vec<Cell>>, zone: Zone, notes: Vec<String>) -> Table {
        Table { columns, rows, zone, notes }
    }

    #[doc(hidden)]
    pub fn add_note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// The columns, in the order selected, and then the ends of any intervals.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The rows, each with a cell for each column.
    pub fn rows(&self) -> &[Vec<Cell>] {
        &self.rows
    }

    /// What its reader must know of how it was protected.
    pub fn notes(&self) -> &[String] {
        &self.notes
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

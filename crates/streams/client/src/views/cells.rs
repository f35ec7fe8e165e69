//! A table's columns and cells as a view's file has them.

use serde::{Deserialize, Serialize};
use veilsum_sql::{Cell, Column, Kind};

const KINDS: [(Kind, &str); 6] = [
    (Kind::Bool, "bool"),
    (Kind::Number, "number"),
    (Kind::Float, "float"),
    (Kind::Text, "text"),
    (Kind::Time, "time"),
    (Kind::Date, "date"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredColumn {
    name: String,
    kind: String,
    decimals: Option<u32>,
    is_aggregate: bool,
    interval: Option<[usize; 2]>,
    histogram: Option<usize>,
}

/// Its column's kind says what it means. Numbers are text, so that they keep every digit.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum StoredCell {
    Null,
    Bool(bool),
    Microseconds(i64),
    Text(String),
}

impl StoredColumn {
    pub(super) fn new(column: &Column) -> StoredColumn {
        let kind = KINDS.iter().find(|(kind, _)| *kind == column.kind).map_or("text", |(_, name)| name).into();
        let Column { decimals, is_aggregate, interval, histogram, .. } = *column;
        StoredColumn { name: column.name.clone(), kind, decimals, is_aggregate, interval, histogram }
    }

    /// Whether cells of `other` can go in this column, whatever the two are called.
    pub(super) fn takes(&self, other: &Column) -> bool {
        let other = StoredColumn::new(other);
        (&self.kind, self.interval) == (&other.kind, other.interval)
    }
}

/// The columns, unless they make no sense.
pub(super) fn columns(stored: &[StoredColumn]) -> Option<Vec<Column>> {
    let column = |stored: &StoredColumn| {
        let mut column = Column::plain(stored.name.clone(), KINDS.iter().find(|(_, name)| *name == stored.kind)?.0);
        (column.decimals, column.is_aggregate) = (stored.decimals, stored.is_aggregate);
        (column.interval, column.histogram) = (stored.interval, stored.histogram);
        Some(column)
    };
    let mut columns: Vec<Column> = stored.iter().map(column).collect::<Option<_>>()?;
    for end in stored.iter().filter_map(|column| column.interval).flatten() {
        columns.get_mut(end)?.is_interval_end = true;
    }
    Some(columns)
}

impl StoredCell {
    pub(super) fn new(cell: &Cell) -> StoredCell {
        match cell {
            Cell::Bool(truth) => StoredCell::Bool(*truth),
            Cell::Time(time) | Cell::Date(time) => StoredCell::Microseconds(*time),
            Cell::Number(text) | Cell::Text(text) => StoredCell::Text(text.clone()),
            _ => StoredCell::Null,
        }
    }
}

/// A row, unless it does not fit the columns.
pub(super) fn row(stored: Vec<StoredCell>, columns: &[Column]) -> Option<Vec<Cell>> {
    let cell = |(cell, column): (StoredCell, &Column)| match (cell, column.kind) {
        (StoredCell::Null, _) => Some(Cell::Null),
        (StoredCell::Bool(truth), Kind::Bool) => Some(Cell::Bool(truth)),
        (StoredCell::Microseconds(time), Kind::Time) => Some(Cell::Time(time)),
        (StoredCell::Microseconds(midnight), Kind::Date) => Some(Cell::Date(midnight)),
        (StoredCell::Text(digits), Kind::Number | Kind::Float) => Some(Cell::Number(digits)),
        (StoredCell::Text(text), Kind::Text) => Some(Cell::Text(text)),
        _ => None,
    };
    if stored.len() == columns.len() { stored.into_iter().zip(columns).map(cell).collect() } else { None }
}

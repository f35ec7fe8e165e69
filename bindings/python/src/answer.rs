//! A table as plain values.

use pyo3::prelude::*;
use veilsum_common::time::DAY;
use veilsum_sql::{Cell, Column, Kind, Table};

#[derive(IntoPyObject)]
pub(crate) enum Value {
    Bool(bool),
    Integer(i64),
    Text(String),
}

/// A column's name, kind, decimals and cells, and the positions of the ends of any interval.
type Cells = (String, &'static str, u32, Vec<Option<Value>>, Option<[usize; 2]>);

/// The columns, the time zone and notes.
pub(crate) type Answer = (Vec<Cells>, String, Vec<String>);

pub(crate) fn answer(table: &Table, mut notes: Vec<String>) -> Answer {
    let value = |cell: &Cell| match cell {
        Cell::Null => None,
        Cell::Bool(truth) => Some(Value::Bool(*truth)),
        Cell::Time(instant) => Some(Value::Integer(*instant)),
        Cell::Date(midnight) => Some(Value::Integer(midnight.div_euclid(DAY))),
        _ => Some(Value::Text(table.text(cell).into_owned())),
    };
    let column = |(place, column): (usize, &Column)| {
        let kind = match column.kind {
            Kind::Bool => "bool",
            Kind::Number => "number",
            Kind::Float => "float",
            Kind::Time => "time",
            Kind::Date => "date",
            _ => "text",
        };
        let cells = table.rows().iter().map(|row| value(&row[place])).collect();
        (column.name.clone(), kind, column.decimals.unwrap_or(0), cells, column.interval)
    };
    notes.extend_from_slice(table.notes());
    (table.columns().iter().enumerate().map(column).collect(), table.zone().name().into(), notes)
}

//! `DESCRIBE`, which is answered from the task alone.

use veilsum_common::text::quote_list;
use veilsum_common::{Error, fixed_point};
use veilsum_task::{Domain, Task};

use super::syntax::{self, Described};
use crate::table::{Cell, Column, Kind, Table};

impl Table {
    /// The answer to `DESCRIBE readings` or `DESCRIBE SELECT ...`, or `None` if `sql` is another statement. It has a row for each
    /// column, and needs no data, epsilon or request.
    pub fn described(task: &Task, sql: &str) -> Result<Option<Table>, Error> {
        let rows = match syntax::described(sql)? {
            None => return Ok(None),
            Some(Described::Readings) => readings(task),
            Some(Described::Query(statement)) => {
                let columns = super::bind(task, &statement, veilsum_common::time::now(), false)?.columns(task);
                columns.iter().map(result_column).collect()
            }
        };
        let names = ["column_name", "column_type", "null", "role", "values"];
        let columns = names.map(|name| Column::plain(name.into(), Kind::Text)).into();
        Ok(Some(Table::new(columns, rows, task.calendar().zone().clone(), Vec::new())))
    }
}

fn row(name: &str, ty: String, is_nullable: bool, role: &str, values: Option<String>) -> Vec<Cell> {
    let known = [name.into(), ty, if is_nullable { "YES" } else { "NO" }.into(), role.into()].map(Cell::Text);
    known.into_iter().chain([values.map_or(Cell::Null, Cell::Text)]).collect()
}

fn type_name(kind: Kind, decimals: u32) -> String {
    match kind {
        Kind::Number if decimals > 0 => return format!("DECIMAL(38,{decimals})"),
        Kind::Number => "BIGINT",
        Kind::Float => "DOUBLE",
        Kind::Bool => "BOOLEAN",
        Kind::Text => "VARCHAR",
        Kind::Time => "TIMESTAMP WITH TIME ZONE",
        Kind::Date => "DATE",
    }
    .into()
}

fn readings(task: &Task) -> Vec<Vec<Cell>> {
    let mut rows = vec![
        row("stream", type_name(Kind::Text, 0), false, "stream", None),
        row("time", type_name(Kind::Time, 0), false, "time", Some(format!("in {}", task.calendar().zone().name()))),
    ];
    for attribute in task.attributes() {
        let (kind, values) = match &attribute.domain {
            _ if attribute.is_boolean() => (Kind::Bool, "false, true".into()),
            Domain::Categories(values) => (Kind::Text, quote_list(values)),
            Domain::Integers(range) => (Kind::Number, format!("{} to {}", range.start(), range.end())),
        };
        rows.push(row(&attribute.name, type_name(kind, 0), true, "attribute", Some(values)));
    }
    for dimension in task.dimensions() {
        rows.push(row(
            &dimension.name,
            type_name(Kind::Text, 0),
            true,
            "dimension",
            Some(quote_list(&dimension.values)),
        ));
    }
    let may_be_missing = task.declared_measures().count() > 1;
    for (_, measure) in task.declared_measures() {
        let [low, high] =
            [measure.range.start(), measure.range.end()].map(|&end| fixed_point::format(end, measure.decimals));
        let mut values = format!("{low} to {high}");
        if !measure.edges.is_empty() {
            let edges: Vec<String> = measure.edges.iter().map(|&edge| super::edge_text(measure, edge)).collect();
            values += &format!("; buckets at {}", edges.join(", "));
        }
        if measure.has_squares {
            values += "; variance";
        }
        rows.push(row(
            &measure.name,
            type_name(Kind::Number, measure.decimals),
            may_be_missing,
            "measure",
            Some(values),
        ));
    }
    rows
}

fn result_column(column: &Column) -> Vec<Cell> {
    let role = match column {
        Column { is_interval_end: true, .. } => "interval",
        Column { is_aggregate: true, .. } => "aggregate",
        _ => "key",
    };
    row(&column.name, type_name(column.kind, column.decimals.unwrap_or(0)), true, role, None)
}

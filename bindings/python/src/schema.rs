//! What an analyst's tools show of a task.

use pyo3::prelude::*;
use veilsum_common::fixed_point::format;
use veilsum_task::{Domain, Task};

/// The fields of `veilsum._schema.Column`, with numbers as text.
#[derive(Default, IntoPyObject)]
struct Column {
    name: String,
    role: &'static str,
    kind: &'static str,
    decimals: u32,
    categories: Vec<String>,
    range: Vec<String>,
    buckets: Vec<String>,
    has_variance: bool,
}

/// Those of `veilsum._schema.Schema`.
#[derive(IntoPyObject)]
pub(crate) struct Schema {
    name: String,
    version: u16,
    zone: String,
    step: i64,
    min_streams: Option<u32>,
    epsilon: Option<String>,
    example_request: Option<String>,
    columns: Vec<Column>,
}

impl Schema {
    pub(crate) fn of(task: &Task) -> Schema {
        let column = |name: &str, role, kind| Column { name: name.into(), role, kind, ..Column::default() };
        let mut columns = vec![column("stream", "stream", "text"), column("time", "time", "time")];
        columns.extend(task.attributes().iter().map(|own| match &own.domain {
            _ if own.is_boolean() => column(&own.name, "attribute", "bool"),
            Domain::Categories(values) => {
                Column { categories: values.clone(), ..column(&own.name, "attribute", "text") }
            }
            Domain::Integers(range) => Column {
                range: vec![range.start().to_string(), range.end().to_string()],
                ..column(&own.name, "attribute", "number")
            },
        }));
        let dimensions = task.dimensions().iter();
        columns.extend(
            dimensions.map(|own| Column { categories: own.values.clone(), ..column(&own.name, "dimension", "text") }),
        );
        columns.extend(task.declared_measures().map(|(_, own)| Column {
            decimals: own.decimals,
            range: [own.range.start(), own.range.end()].map(|end| format(end, own.decimals)).into(),
            buckets: own.edges.iter().map(|edge| format(edge, own.decimals)).collect(),
            has_variance: own.has_squares,
            ..column(&own.name, "measure", "number")
        }));
        Schema {
            name: task.name().into(),
            version: task.version(),
            zone: task.calendar().zone().name().into(),
            step: task.calendar().start(1) - task.calendar().start(0),
            min_streams: task.min_streams(),
            epsilon: task.budget().map(|budget| budget.epsilon().to_string()),
            example_request: task.consent().map(|consent| consent.example()),
            columns,
        }
    }
}

//! The result of `EXPLAIN`.

use std::time::Duration;

use veilsum_protocol::Work;

use crate::Prepared;
use crate::table::{Cell, Column, Kind, Table};

pub(crate) fn table(prepared: &Prepared<'_>, work: &Work, time: Duration) -> Table {
    let plan = &prepared.planned.plan;
    let rounds: u64 = plan.segments.iter().map(|segment| segment.rounds.end.abs_diff(segment.rounds.start)).sum();
    let rows = (plan.leaf_groups() * plan.time_groups()).max(1);
    let verdict =
        if work.operations() > Work::LIMIT { "over the limit, so it would be refused" } else { "within the limit" };
    let lines = [
        (
            "streams",
            prepared.coverage.streams.to_string(),
            "with readings; a server works on all, whichever match".to_owned(),
        ),
        ("nodes", work.nodes.to_string(), "combinations of attributes visited in each stream's tree".to_owned()),
        ("rounds", rounds.to_string(), "selected, among those in which any stream reported".to_owned()),
        (
            "boundaries",
            work.boundaries.to_string(),
            "ends of runs, over all streams; each node unmasks each".to_owned(),
        ),
        ("rows", rows.to_string(), "at most, before HAVING and LIMIT".to_owned()),
        ("operations", work.operations().to_string(), format!("on each server: {verdict}")),
        ("estimated time", format!("{:.3}", time.as_secs_f64()), "seconds on each server".to_owned()),
    ];
    let column = |(name, kind): (&str, Kind)| Column { name: name.to_owned(), kind, is_aggregate: false };
    let columns = [("item", Kind::Text), ("value", Kind::Number), ("meaning", Kind::Text)].map(column);
    let rows =
        lines.map(|(item, value, meaning)| vec![Cell::Text(item.to_owned()), Cell::Number(value), Cell::Text(meaning)]);
    Table::new(columns.into(), rows.into(), prepared.query.task.calendar().zone().clone())
}

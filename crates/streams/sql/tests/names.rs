//! What `EXPLAIN` and messages call an aggregate.

use std::time::Duration;

use veilsum_core::codec::Encode;
use veilsum_protocol::{Coverage, Inquiry, Work};
use veilsum_sql::Query;
use veilsum_task::Task;

const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'at' }\nmeasures.v.range = [0, 9]\n\
                    privacy = { mode = 'dp', epsilon = 4, period = '1mo' }";

/// The names in the rows on errors, for a request with a `SELECT` of each of `selections`.
fn names(selections: &[&str]) -> Vec<String> {
    let task = Task::parse(TASK).unwrap();
    let select = |items: &&str| format!("SELECT {items} FROM readings WHERE year(time) = 2026;");
    let inquiry = Inquiry::from(String::from_iter(selections.iter().map(select))).with_epsilon("1".parse().ok());
    let query = Query::parse_joint(&task, inquiry, 0).unwrap();
    let prepared = query.plan(&Coverage::default().encode()).unwrap();
    let work = Work { nodes: 1, boundaries: 0, aes_blocks: 0, additions: 0, is_from_rollups: false };
    let table = prepared.explain(&work.encode(), Duration::ZERO, None).unwrap();
    let name = |row: &Vec<_>| Some(table.text(&row[0]).strip_prefix("error of ")?.trim_matches('"').to_owned());
    table.rows().iter().filter_map(name).collect()
}

#[test]
fn aliases_name_aggregates_only_in_joint_requests_and_with_lookups() {
    assert_eq!(names(&["SUM(v) AS total"]), ["SUM(v)"]);
    assert_eq!(names(&["SUM(v) AS total, SUM(v * lookup(day(time), [1], [2]))::double AS cost"]), ["SUM(v)", "cost"]);
    assert_eq!(names(&["SUM(v) AS total", "COUNT(*)"]), ["total", "COUNT(*)"]);
}

#[test]
fn an_aggregate_does_not_pass_for_the_formula_around_it() {
    assert_eq!(
        names(&["SUM(v) / COUNT(*) AS mean, SUM(v) AS total", "SUM(v)"]),
        ["total", "aggregate 2 of mean", "SUM(v)"]
    );
}

//! The calendar functions, against the answers that `scripts/record_duckdb.py` recorded.

mod common;

use common::Loaded;
use serde_json::Value;
use veilsum_query::Cell;

#[test]
fn calendar_functions_agree_with_duckdb() {
    let recorded: Value = serde_json::from_str(include_str!("data/duckdb.json")).unwrap();
    let mut differences = Vec::new();
    for case in recorded["zones"].as_array().unwrap() {
        let zone = case["zone"].as_str().unwrap();
        let task = format!(
            "name = 't'\nstep = '30m'\ntimezone = '{zone}'\ncolumns = {{ stream = 'id', time = 'time' }}\n\
             measures.value = {{ range = [0, 99999] }}"
        );
        let times = case["times"].as_str().unwrap().split(' ').enumerate();
        let rows: String = times.map(|(number, time)| format!("a,{time},{}\n", number * number)).collect();
        let loaded = Loaded::new(&task, &format!("id,time,value\n{rows}"));

        for (key, expected) in case["sums_by_key"].as_object().unwrap() {
            let sql = format!("SELECT {key} AS key, SUM(value) FROM readings GROUP BY key ORDER BY key");
            let table = loaded.ask(&sql, recorded["now"].as_str().unwrap()).unwrap();
            let show = |cell: &Cell| match cell {
                Cell::Time(instant) => (instant / 1_000_000).to_string(),
                other => table.text(other).into_owned(),
            };
            let ours: Vec<String> =
                table.rows().iter().map(|row| format!("{}:{}", show(&row[0]), show(&row[1]))).collect();
            let theirs: Vec<&str> = expected.as_str().unwrap().split(' ').collect();
            if ours != theirs {
                let first = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != *theirs);
                differences.push(format!("{zone}, {key}: ours and DuckDB's first differ in {first:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

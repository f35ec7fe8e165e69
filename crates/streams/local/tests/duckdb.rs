//! The functions of times and of text, against the answers that `scripts/record_duckdb.py` recorded.

use crate::common::Loaded;
use serde_json::Value;
use veilsum_sql::Cell;

fn intervals_and_case() -> Value {
    serde_json::from_str(include_str!("data/duckdb-intervals-and-case.json")).unwrap()
}

#[test]
fn calendar_functions_agree_with_duckdb() {
    check_zones(&serde_json::from_str(include_str!("data/duckdb.json")).unwrap());
}

#[test]
fn intervals_move_dates_and_times_as_in_duckdb() {
    check_zones(&intervals_and_case());
}

#[test]
fn upper_lower_and_ilike_agree_with_duckdb() {
    let recorded = intervals_and_case();
    let mut words = Vec::from_iter(recorded["words"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    words.sort_unstable();
    // One task cannot list two words that differ only in case.
    let with_word = |word: &&str| {
        let task = format!(
            "name = 't'\nstep = '1d'\ncolumns = {{ stream = 'id', time = 'day' }}\n\
             attributes.word.values = ['{word}']\nmeasures.value.range = [0, 1]"
        );
        Loaded::new(&task, &format!("id,day,word,value\na,2024-01-01,{word},1\n"))
    };
    let loaded = Vec::from_iter(words.iter().map(with_word));
    let cell = |loaded: &Loaded, sql: &str| {
        let table = loaded.ask(sql, "2025-01-01T00:00Z").unwrap();
        table.text(&table.rows()[0][0]).into_owned()
    };
    for (key, expected) in recorded["values_by_key"].as_object().unwrap() {
        let sql = format!("SELECT {key}, COUNT(*) FROM readings GROUP BY word");
        assert_eq!(Vec::from_iter(loaded.iter().map(|loaded| cell(loaded, &sql))).join(" "), *expected, "{key}");
    }
    let letters = recorded["letters"]["plain"].as_str().unwrap();
    for case in ["upper", "lower"] {
        let sql = format!("SELECT {case}('{letters}'), COUNT(*) FROM readings");
        assert_eq!(cell(&loaded[0], &sql), recorded["letters"][case]);
    }
}

fn check_zones(recorded: &Value) {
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

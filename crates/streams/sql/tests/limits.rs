//! Servers plan whatever an analyst sends, so the planner's time and memory are bounded.

use veilsum_core::codec::Encode;
use veilsum_protocol::Coverage;
use veilsum_sql::Query;
use veilsum_task::Task;

const TASK: &str = "name = 't'\nstep = '1m'\ncolumns = { stream = 'id', time = 'at' }\n\
                    attributes = { tariff.values = ['Std', 'ToU'], occ.range = [1, 1000] }\n\
                    measures.kwh = { decimals = 3, range = [0, 9] }\n";

/// Plans a request over so many minutes of readings.
fn plan_in(task: &str, sql: &str, minutes: i64) -> Result<(), String> {
    let task = Task::parse(task).unwrap();
    let first = task.calendar().round_of(task.calendar().zone().parse("2026-03-01 00:00").unwrap().1);
    let coverage = Coverage { streams: 10, readings: 100, rounds: (first..first + minutes).into() };
    let query = Query::parse_joint(&task, sql, 0).map_err(|error| error.to_string())?;
    query.plan(&coverage.encode()).map(drop).map_err(|error| error.to_string())
}

fn plan(sql: &str, minutes: i64) -> Result<(), String> {
    plan_in(TASK, sql, minutes)
}

#[track_caller]
fn assert_refused(outcome: Result<(), String>, cause: &str) {
    let message = outcome.unwrap_err();
    assert!(message.contains(cause), "{message}");
}

fn list(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(separator)
}

fn letters(count: usize) -> String {
    format!("'{}'", "a".repeat(count))
}

#[test]
fn the_keys_of_all_parts_share_a_limit_in_bytes() {
    // Each part keeps 180 MB.
    let by = |key: &str| {
        format!("SELECT count(*) FROM readings GROUP BY {key}, if({key} IS NULL, '', {})", letters(180_000))
    };
    for key in ["time", "occ"] {
        assert_eq!(plan(&list(2, ";", |_| by(key)), 1000), Ok(()));
        assert_refused(plan(&list(3, ";", |_| by(key)), 1000), "536,870,912 bytes");
    }
    let text_in_each_case = format!("SELECT count(if(occ > 0, {}, epoch(time)::text)) FROM readings", letters(600_000));
    assert_refused(plan(&text_in_each_case, 1000), "536,870,912 bytes");
}

#[test]
fn the_cells_of_several_parts_count_towards_that_limit() {
    let by = |key: &str| format!("SELECT sum(kwh) FROM readings GROUP BY {key}, {}", letters(300_000));
    let sql = format!("{}; {}", by("occ"), by("tariff"));
    assert_eq!(plan(&sql, 1), Ok(()));
    assert_refused(plan_in(&format!("{TASK}privacy = {{ mode = 'exact', min_streams = 2 }}"), &sql, 1), "bytes");
}

#[test]
fn a_number_cannot_double_with_each_alias() {
    for first in ["power(occ + 0.1, 300)", "power(avg(kwh), 300)", "exp(occ)", "1 / (occ + 1e37) / (occ + 2e37) / 3e37"]
    {
        let squares = list(8, ", ", |n| format!("a{n} * a{n} AS a{}", n + 1));
        let sql = format!("SELECT {first} AS a0, {squares}, count(*) FROM readings GROUP BY occ");
        assert_refused(plan(&sql, 1), "a number of more than 65,536 bits");
    }
}

#[test]
fn long_sums_of_decimals_and_ordinary_formulas_stay_within_the_limit() {
    let price = |n| format!("kwh * lookup(hour(time), [0, 7], [0.{n:038}, 0.{:038}])", 3 * n);
    assert_eq!(plan(&format!("SELECT sum({}) FROM readings", list(90, " + ", price)), 1440), Ok(()));
    let ratios = list(90, " + ", |n| format!("avg(kwh + {n}) / count(*)"));
    let formula = "power(0.99, occ) * exp(-occ / 7) * sqrt(occ) / ln(occ + 1) / power(occ, 1.5)";
    assert_eq!(plan(&format!("SELECT {formula}, {ratios} FROM readings GROUP BY occ",), 1), Ok(()));
}

#[test]
fn costly_expressions_are_evaluated_fewer_times() {
    let pattern = |of: &str| format!("lpad({of}::text, 4096, 'a') LIKE {}", letters(4096));
    let cases = |of: &str| format!("SELECT count(*) FROM readings GROUP BY if(occ IS NULL, {}, FALSE)", pattern(of));
    let by_time = format!("SELECT count(*) FROM readings GROUP BY time IS NULL AND {}", pattern("time"));
    assert_eq!(plan(&by_time, 200), Ok(()));
    assert_refused(plan(&by_time, 300), "cuts time into more than 255 pieces");
    assert_refused(plan(&list(6, ";", |_| by_time.clone()), 200), "268,435,456 evaluations");
    assert_refused(plan(&cases("occ"), 1), "268,435,456 evaluations");
}

#[test]
fn functions_of_text_take_no_more_than_they_may_build() {
    let select = |item: &str| plan(&format!("SELECT {item}, count(*) FROM readings GROUP BY tariff"), 1);
    for call in ["ltrim(#, #)", "tariff LIKE #", "upper(#)", "strpos(lookup(tariff, [''], [#]), 'b')"] {
        assert_eq!(select(&call.replace('#', &letters(4096))), Ok(()));
        assert_refused(select(&call.replace('#', &letters(4097))), "given more than 4,096 characters");
    }
    let long = letters(4096);
    assert_refused(select(&format!("{long} AS x, {}", list(5, ", ", |_| "x LIKE x".into()))), "too long");
    assert_refused(
        select(&format!("{} IN ({})", letters(1_000_000), list(20, ", ", |n| format!("'{n}'")))),
        "too long",
    );
}

#[test]
fn aggregates_and_long_numbers_count_towards_the_limit_on_text() {
    let nested = (0..8).fold("max(tariff)".to_owned(), |text, _| format!("replace({text}, 'S', 'SSSSSSSSSS')"));
    let spelled = format!("(occ * {})::text AS x, replace(x, '0', x)", list(30, " * ", |_| "1e37".into()));
    for item in [nested, spelled] {
        assert_refused(plan(&format!("SELECT {item}, count(*) FROM readings GROUP BY occ"), 1), "build a text of more");
    }
    assert_eq!(plan("SELECT replace(sum(kwh)::text, '.', ',') || max(tariff) FROM readings GROUP BY occ", 1), Ok(()));
}

#[test]
fn parts_share_the_limit_on_checks_before_all_have_their_cells() {
    let task = format!("{TASK}privacy = {{ mode = 'exact', min_streams = 2 }}");
    let parts = |count| list(count, ";", |_| "SELECT count(*) FROM readings GROUP BY occ, time".into());
    assert_eq!(plan_in(&task, &parts(4), 250), Ok(()));
    assert_refused(plan_in(&task, &parts(9), 250), "more than 2,097,152 checks");
}

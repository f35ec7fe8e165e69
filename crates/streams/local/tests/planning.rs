//! What functions and bands do to a plan: where it cuts time, what it protects, and the intervals of its answer.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use veilsum_core::codec::Encode;
use veilsum_protocol::Coverage;
use veilsum_sql::{Cell, Inquiry, Query};
use veilsum_task::Task;

use crate::common::Loaded;

const NOW: &str = "2025-01-01T00:00Z";
const DAY: &str = "time >= '2024-01-01' AND time < '2024-01-02'";
const DP: &str = "privacy = { mode = 'dp', epsilon = 1000, period = '1d' }";

fn task(step: &str, rest: &str) -> String {
    format!(
        "name = 't'\nstep = '{step}'\ncolumns = {{ stream = 'id', time = 'time' }}\nattributes.kind.range = [0, 1]\n\
         measures.v = {{ range = [-10, 1000], variance = true, buckets = [4, 20, 50] }}\n{rest}"
    )
}

fn plan(task: &Task, sql: &str, coverage: &Coverage) -> Vec<u8> {
    let inquiry = Inquiry::from(sql).with_epsilon(task.budget().and("1".parse().ok()));
    let query = Query::parse(task, inquiry, 0).unwrap();
    query.plan(&coverage.encode()).unwrap_or_else(|error| panic!("{sql}: {error}")).message().to_vec()
}

/// The planner evaluates each only where it may change.
const KEYS: [&str; 12] = [
    "strftime(time, '%Y-%m-%d %z')",
    "strftime(time::timestamp, '%p')",
    "dayname(time)",
    "floor(extract(epoch FROM time) / 86400) * 86400",
    "floor((epoch(time) + 5400) / 21600)",
    "ceil(epoch(time) / 86400)",
    "(1730000000 - epoch(time)) // 40000",
    "trunc(epoch(time) / -43200)",
    "date_diff('day', DATE '2024-01-01', time)",
    "date_trunc('hour', time::timestamp)::text",
    "time::timestamp BETWEEN '2024-10-27 01:30' AND '2024-11-03 00:00'",
    "lookup(time, ['2024-10-27T00:45Z', '2024-10-27T01:30Z', '2024-11-03T04:00Z'], [1, 2, 1])",
];

#[test]
fn a_key_groups_as_it_would_if_it_were_evaluated_in_every_round() {
    let first: Timestamp = "2024-10-25T00:00Z".parse().unwrap();
    let row = |round: i64| format!("a,{},0,{round}\n", first + SignedDuration::from_mins(30 * round));
    let rows = format!("id,time,kind,v\n{}", (0..520).map(row).collect::<String>());
    for zone in ["Europe/London", "America/Havana", "Asia/Kolkata"] {
        let loaded = Loaded::new(&task("30m", &format!("timezone = '{zone}'")), &rows);
        for key in KEYS {
            let sums = |group: &str| {
                let table = loaded.ask(format!("SELECT {key}, SUM(v) FROM readings GROUP BY {group}"), NOW).unwrap();
                let mut sums = BTreeMap::<String, i64>::new();
                for row in table.rows() {
                    *sums.entry(table.text(&row[0]).into()).or_default() += table.text(&row[1]).parse::<i64>().unwrap();
                }
                sums
            };
            assert_eq!(sums("1"), sums("time"), "{zone}: {key}");
        }
    }
}

#[test]
fn such_keys_plan_more_rounds_than_could_be_stepped_through() {
    let task = Task::parse(&task("1s", "")).unwrap();
    let first = task.calendar().round_of(task.calendar().zone().parse("2024-10-01").unwrap().1);
    let coverage = Coverage { streams: 1, readings: 1, rounds: (first..first + (1 << 23)).into() };
    for key in KEYS {
        assert!(!plan(&task, &format!("SELECT COUNT(*) FROM readings GROUP BY {key}"), &coverage).is_empty());
    }
}

#[test]
fn bands_have_the_plan_of_the_same_counts_under_filter() {
    let band = "CASE WHEN v < 4 THEN 'low' WHEN v < 50 THEN 'mid' ELSE 'high' END";
    let filters = ["v < 4", "v >= 4 AND v < 50", "v >= 50"].map(|test| format!("COUNT(*) FILTER (WHERE {test})"));
    for privacy in [DP, "privacy = { mode = 'exact', min_streams = 3 }"] {
        let task = Task::parse(&task("1h", privacy)).unwrap();
        let first = task.calendar().round_of(task.calendar().zone().parse("2024-01-01").unwrap().1);
        let coverage = Coverage { streams: 100, readings: 900, rounds: (first..first + 24).into() };
        let [grouped, filtered] = [
            format!("SELECT kind, {band}, COUNT(*) FROM readings WHERE {DAY} GROUP BY 1, 2"),
            format!("SELECT kind, {} FROM readings WHERE {DAY} GROUP BY 1", filters.join(", ")),
        ];
        assert!(plan(&task, &grouped, &coverage) == plan(&task, &filtered, &coverage), "{privacy}");
    }
}

/// A noisy value and the ends of its interval for each of `selected`, over 100 readings of 30.
fn noisy<const N: usize>(selected: [&str; N], epsilon: &str) -> [[Option<f64>; 3]; N] {
    let rows: String = (0..100).map(|stream| format!("{stream},2024-01-01,0,30\n")).collect();
    let loaded = Loaded::new(&task("1d", DP), &format!("id,time,kind,v\n{rows}"));
    let sql = format!("SELECT {} FROM readings WHERE {DAY}", selected.join(", "));
    let table = loaded.ask(Inquiry::from(sql).with_epsilon(epsilon.parse().ok()), NOW).unwrap();
    std::array::from_fn(|position| {
        let [low, high] = table.columns()[position].interval.unwrap();
        assert_eq!(table.columns()[low].kind, table.columns()[position].kind);
        let cells = [position, low, high].map(|column| &table.rows()[0][column]);
        cells.map(|cell| (*cell != Cell::Null).then(|| table.text(cell).parse().unwrap()))
    })
}

#[test]
fn a_function_of_a_noisy_value_maps_its_interval_or_has_none() {
    let [count, root] = noisy(["COUNT(*)", "sqrt(COUNT(*) + 1000)"], "1");
    assert!(count[1] < count[2]);
    assert_eq!(root, count.map(|own| own.map(|own| (own + 1000.0).sqrt())));

    // Only the noise decides whether the count's interval holds the point at which these turn.
    let [count, square, inverse] = noisy(["COUNT(*)", "power(COUNT(*) - 100, 2)", "power(COUNT(*) - 100, -1)"], "1");
    let [_, low, high] = count.map(|own| own.unwrap() - 100.0);
    let holds_zero = low <= 0.0 && 0.0 <= high;
    let least = if holds_zero { 0.0 } else { (low * low).min(high * high) };
    assert_eq!(square[1..], [Some(least), Some((low * low).max(high * high))]);
    assert_eq!(inverse[1].is_none(), holds_zero);
}

#[test]
fn a_noisy_mean_of_squares_is_cut_to_what_the_range_allows() {
    // The polynomial is least inside the range, and far from 0 and 1.
    let [mean] = noisy(["AVG((v - 30) * (v - 30) + 7)"], "1000");
    let [value, low, high] = mean.map(Option::unwrap);
    assert!(7.0 <= low && low <= value && value <= high && 8.0 < high && high < 10_000.0, "{mean:?}");
}

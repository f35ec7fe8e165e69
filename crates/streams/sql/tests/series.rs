//! A query as one question for each bucket of time.

use veilsum_sql::{Query, Series};
use veilsum_task::Task;

use crate::window::task;

fn round(task: &Task, time: &str) -> i64 {
    task.calendar().round_of(task.calendar().zone().parse(time).unwrap().1)
}

#[test]
fn buckets_follow_the_calendar_and_its_clock_changes() {
    let task = task("30m", "Europe/London");
    for (keys, inside, start, rounds) in [
        ("time", "2026-03-04 10:40", "2026-03-04 10:30", 1),
        ("time::date", "2026-03-29 12:00", "2026-03-29", 46),
        ("date_trunc('day', time)", "2026-10-25 23:30", "2026-10-25", 50),
        ("date_trunc('hour', time)", "2026-10-25T01:30+01:00", "2026-10-25T01:00+01:00", 4),
        ("time_bucket(INTERVAL '2 hours', time)", "2026-01-01 03:00", "2026-01-01 02:00", 4),
        ("date_trunc('week', time)::date, hour(time), kind", "2026-01-01", "2025-12-29", 7 * 48),
        ("date_trunc('month', time)", "2024-02-29", "2024-02-01", 29 * 48),
        ("date_trunc('month', time), date_trunc('week', time)", "2026-01-02", "2026-01-01", 4 * 48),
    ] {
        let series = Series::parse(&task, &format!("SELECT {keys}, SUM(v) FROM readings GROUP BY ALL")).unwrap();
        let start = round(&task, start);
        assert_eq!(series.bucket_of(round(&task, inside)), start..start + rounds, "{keys}");
    }
}

#[test]
fn a_bucket_is_added_to_the_condition_however_the_statement_is_written() {
    let task = task("1d", "Europe/London");
    let week = round(&task, "2026-06-01")..round(&task, "2026-06-08");
    for (sql, days) in [
        ("SELECT time, COUNT(*) FILTER (WHERE kind = 1) FROM readings GROUP BY 1;", 7),
        ("select time, 'é where group by' as \"where\", sum(v) from readings r where(kind = 0)group\r\n by all", 7),
        ("SELECT time, SUM(v) FROM readings -- WHERE ü\nGROUP /* all */ BY time -- days", 7),
        (
            "SELECT time, SUM(v)\nFROM readings\nWHERE time < '2026-06-03' OR time >= '2026-06-07' -- ends\nGROUP BY 1",
            3,
        ),
        ("SELECT date_trunc('week', time) AS time, SUM(v) FROM readings WHERE isodow(time) < 6 GROUP BY 1", 5),
    ] {
        let question = Series::parse(&task, sql).unwrap().sql_for(&week);
        let rounds = Query::parse(&task, &question, 0).unwrap().rounds();
        assert_eq!((rounds.count(), rounds.count_within(&week)), (days, days), "{question}");
    }
}

#[test]
fn what_cannot_be_asked_bucket_by_bucket_is_refused() {
    let task = task("1d", "UTC");
    for (sql, cause) in [
        ("SELECT SUM(v) FROM readings", "a bucket of time"),
        ("SELECT dow(time), SUM(v) FROM readings GROUP BY 1", "a bucket of time"),
        ("SELECT SUM(v) FROM readings GROUP BY time", "must select"),
        ("SELECT time, SUM(v) FROM readings GROUP BY 1 LIMIT 3", "LIMIT"),
        ("SELECT time, SUM(v) FROM readings GROUP BY 1 OFFSET 3", "OFFSET"),
        ("SELECT time, SUM(v) FROM readings WHERE time > now() - INTERVAL '7 days' GROUP BY 1", "now()"),
        ("SELECT time, SUM(v) FILTER (WHERE time < current_date) FROM readings GROUP BY 1", "current_date"),
        ("EXPLAIN SELECT time, SUM(v) FROM readings GROUP BY 1", "EXPLAIN"),
        ("SELECT time, SUM(v) FROM readings WHERE 1 = 2 GROUP BY 1", "never true"),
        (
            "SELECT time, SUM(v) FROM readings WHERE time < '2020-01-01' AND time > '2021-01-01' GROUP BY 1",
            "never true",
        ),
    ] {
        let refusal = Series::parse(&task, sql).unwrap_err();
        assert!(refusal.cause().contains(cause), "{sql}: {refusal}");
    }
}

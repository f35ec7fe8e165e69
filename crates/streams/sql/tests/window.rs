//! The rounds that a query seals.

use veilsum_core::codec::{Decode, Encode};
use veilsum_protocol::{Coverage, Plan};
use veilsum_sfss::RoundSet;
use veilsum_sql::{NoWindow, Query};
use veilsum_task::Task;

pub(crate) fn task(step: &str, zone: &str) -> Task {
    let rest = "columns = { stream = 'id', time = 'at' }\nattributes.kind.range = [0, 1]\nmeasures.v.range = [0, 9]";
    Task::parse(&format!("name = 't'\nstep = '{step}'\ntimezone = '{zone}'\n{rest}")).unwrap()
}

fn query<'a>(task: &'a Task, filter: &str) -> Query<'a> {
    let now = task.calendar().zone().parse("2026-06-15 12:00").unwrap().1;
    Query::parse(task, format!("SELECT COUNT(*) FROM readings WHERE {filter}"), now).unwrap()
}

fn available(task: &Task) -> std::ops::Range<i64> {
    let round = |day| task.calendar().round_of(task.calendar().zone().parse(day).unwrap().1);
    round("2005-01-01")..round("2026-06-14")
}

const CASES: [(&str, Result<&str, NoWindow>); 21] = [
    ("kind = 1", Ok("2005-01-01..2026-06-14")),
    ("time < '2013-01-01' AND time > '2014-01-01'", Ok("")),
    ("time >= '2013-01-01' AND time < '2013-02-01'", Ok("2013-01-01..2013-02-01")),
    ("time BETWEEN '2013-01-01' AND '2013-01-31 12:00'", Ok("2013-01-01..2013-02-01")),
    ("time::date IN ('2013-01-05', '2020-03-01')", Ok("2013-01-05..2013-01-06 2020-03-01..2020-03-02")),
    ("date_trunc('month', time) = '2013-05-01'", Ok("2013-05-01..2013-06-01")),
    ("year(time) = 2026 AND month(time) IN (1, 3)", Ok("2026-01-01..2026-02-01 2026-03-01..2026-04-01")),
    ("NOT (year(time) <> 2013 OR month(time) > 1)", Ok("2013-01-01..2013-02-01")),
    ("year(time) = 2013 AND hour(time) < 1", Ok("2013-01-01..2014-01-01")),
    ("year(time) IN (2013, 2014) AND extract(dow FROM time) = 0", Ok("2013-01-06..2014-12-29")),
    ("extract(dow FROM time) = 0", Ok("2005-01-01..2026-06-14")),
    ("time < '2010-01-01' OR time >= '2026-01-01'", Ok("2005-01-01..2010-01-01 2026-01-01..2026-06-14")),
    ("time > now() - INTERVAL 7 DAY", Ok("2026-06-09..2026-06-14")),
    ("time < '9999-01-01'", Ok("2005-01-01..2026-06-14")),
    ("time + INTERVAL 10 YEAR < '2020-01-01'", Ok("2005-01-01..2026-06-14")),
    ("time < now()", Ok("2005-01-01..2026-06-14")),
    ("year(time) = 2026", Ok("2026-01-01..2026-06-14")),
    ("time >= current_date", Err(NoWindow::After)),
    ("time::date IN ('2013-01-05', '2300-01-01')", Ok("2013-01-05..2013-01-06")),
    ("time >= '2004-12-31'", Err(NoWindow::Before)),
    ("time < '2005-01-01'", Err(NoWindow::Before)),
];

#[test]
fn a_window_is_what_the_query_names_and_an_open_one_is_cut() {
    let task = task("1d", "Europe/London");
    let day = |round| task.calendar().format(round)[..10].to_owned();
    for (filter, expected) in CASES {
        let show = |rounds: RoundSet| {
            rounds.ranges().map(|rounds| format!("{}..{}", day(rounds.start), day(rounds.end))).collect::<Vec<_>>()
        };
        let window = query(&task, filter).window(&available(&task)).map(|window| show(window.rounds).join(" "));
        assert_eq!(window, expected.map(str::to_owned), "{filter}");
    }
}

#[test]
fn a_window_holds_every_round_that_the_plan_selects() {
    for (step, zone) in
        [("30m", "America/St_Johns"), ("6h", "America/Sao_Paulo"), ("1w", "Pacific/Apia"), ("5mo", "UTC")]
    {
        let task = task(step, zone);
        let everything = Coverage { streams: 1, readings: 1, rounds: available(&task).into() }.encode();
        for filter in CASES.iter().map(|case| case.0).chain([
            "time::date = '2006-10-28'",
            "date_trunc('year', time) > '2011-06-01'",
            "date_trunc('year', date_trunc('week', date_trunc('year', time))) > '2013-01-01'",
        ]) {
            let query = query(&task, filter);
            let Ok(window) = query.window(&available(&task)) else { continue };
            let plan = Plan::decode(query.plan(&everything).unwrap().message()).unwrap();
            let selected: RoundSet = plan.segments.into_iter().map(|segment| segment.rounds).collect();
            assert_eq!(selected.without(&window.rounds), RoundSet::default(), "{step} {filter}");
        }
    }
}

#[test]
fn a_query_that_names_too_many_far_apart_dates_is_refused() {
    let task = task("1d", "UTC");
    let dates = (1700..2400).flat_map(|year| (1..=9).map(move |month| format!("'{year}-0{month}-01'")));
    let filter = format!("time::date IN ({})", dates.collect::<Vec<_>>().join(","));
    assert!(matches!(query(&task, &filter).window(&available(&task)), Err(NoWindow::TooIntricate(_))));
}

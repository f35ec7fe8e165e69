//! What views spend, in dp mode.

use std::sync::atomic::{AtomicU64, Ordering};

use veilsum_common::time::DAY;
use veilsum_common::{Reason, Route, Transport};
use veilsum_protocol::{Inquiry, routes};

use super::{DAILY, DP, Desk, WEEKLY};
use crate::rules::site::{TASK, TODAY, Way};

/// 2000-05-01, a Monday.
const MAY: i64 = 119;

/// Refreshes a view of homes that use 10 kWh a day for a year, and returns the least and the most that a row may be off by.
/// The noise does not depend on the number of homes, so two stand for a thousand.
fn errors_over_a_year(sql: &str, buckets: usize) -> [f64; 2] {
    let task = TASK.replace("measures.v.range = [0, 999]", "measures.v = { range = [0, 50], decimals = 1 }");
    let desk = Desk::of_task(&format!("{task}privacy = {{ mode = 'dp', epsilon = 4, period = '1mo', delta = 1e-8 }}"));
    desk.add("view", sql, "4", MAY).unwrap();
    desk.site.servers.pass((MAY - TODAY + 1) * DAY);
    for home in ["a", "b"] {
        desk.site.upload(home, &[(MAY, 100)]);
    }
    let mut seen = String::new();
    for _ in 0..365 / 5 {
        desk.site.servers.pass(5 * DAY);
        desk.refresh("view");
        let rows = desk.rows("view");
        assert!(rows.starts_with(&seen));
        seen = rows;
    }
    let spent = desk.spent();
    assert_eq!((desk.refresh("view"), desk.rows("view"), desk.spent()), (0, seen, spent.clone()));
    assert!(spent.len() == 12 && spent.iter().all(|spent| (3.4..=4.0).contains(spent)), "{spent:?}");

    let table = desk.views.read("view").unwrap().table;
    assert_eq!(table.rows().len(), buckets);
    let number = |cell| table.text(cell).parse::<f64>().unwrap();
    let errors = table.rows().iter().map(|row| number(&row[3]) - number(&row[1]));
    let covered = table.rows()[1..].iter().filter(|row| (number(&row[2])..=number(&row[3])).contains(&0.0)).count();
    assert!(covered * 100 >= 85 * buckets, "{covered}");
    [errors.clone().fold(f64::MAX, f64::min), errors.fold(0.0, f64::max)].map(f64::round)
}

#[test]
fn a_year_of_a_daily_view_stays_within_the_budget() {
    assert_eq!(errors_over_a_year(DAILY, 365), [1075.0, 1131.0]);
}

#[test]
fn a_year_of_a_weekly_view_stays_within_the_budget() {
    assert_eq!(errors_over_a_year(WEEKLY, 52), [1818.0, 3484.0]);
}

#[test]
fn no_period_pays_more_than_the_views_epsilon_however_buckets_and_periods_meet() {
    for (period, width) in
        [("10d", "7 days"), ("1mo", "7 days"), ("1w", "1 month"), ("3d", "2 days"), ("1mo", "45 days")]
    {
        for delta in ["", ", delta = 1e-6"] {
            let desk = Desk::new(&format!("privacy = {{ mode = 'dp', epsilon = 2, period = '{period}'{delta} }}"));
            let sql = format!("SELECT time_bucket(INTERVAL '{width}', time), AVG(v) FROM readings GROUP BY 1");
            desk.add("view", &sql, "0.7", if period == "3d" { 88 } else { 20 }).unwrap();
            desk.refresh("view");
            let most = desk.spent().into_iter().fold(0.0, f64::max);
            assert!((0.55..=0.7).contains(&most), "{period} {width}{delta}: {most}");
        }
    }
}

#[test]
fn four_views_fit_by_default_and_none_may_ask_for_more_than_a_period_has() {
    let desk = Desk::new(&DP.replace(" }", ", delta = 1e-6 }"));
    assert!(desk.add("greedy", DAILY, "1.5", 80).unwrap_err().cause().contains("which has 1"));
    for (name, total) in [("a", "SUM(v)"), ("b", "AVG(v)"), ("c", "COUNT(v)"), ("d", "SUM(v * kind)")] {
        desk.add(name, &WEEKLY.replace("SUM(v)", total), "", 77).unwrap();
        assert_eq!(desk.refresh(name), 3);
    }
    assert!(desk.spent().iter().any(|spent| (0.8..=1.0).contains(spent)), "{:?}", desk.spent());

    let desk = Desk::new(DP);
    assert!(desk.add("tiny", DAILY, "0.000000001", 80).unwrap_err().cause().contains("too small"));
    let desk = Desk::of_task(&format!("{}{DP}", TASK.replace("'1d'", "'1s'")));
    let each_second = "SELECT time, SUM(v) FROM readings GROUP BY time";
    assert!(desk.add("fine", each_second, "1", None).unwrap_err().fix().contains("wider bucket"));
}

#[test]
fn a_split_weights_the_aggregates_of_every_bucket() {
    let desk = Desk::new(DP);
    let sql = "SELECT time, SUM(v), SUM(v) FILTER (WHERE kind = 1) FROM readings GROUP BY time";
    let add = |name: &str, split: &str, from: i64| {
        let inquiry = Inquiry::from(sql).with_split(split.parse().unwrap());
        desk.views.add(&desk.site, name, inquiry, Some(from))
    };
    assert!(add("uneven", "1,2,3", TODAY + 5).is_err());
    add("even", "1.5,0.5", 97).unwrap();
    assert_eq!(desk.refresh("even"), 2);
    let table = desk.views.read("even").unwrap().table;
    for row in table.rows() {
        let [first, second] =
            [1, 2].map(|own| [own, 2 * own + 2].map(|at| table.text(&row[at]).parse::<f64>().unwrap()));
        assert_eq!(((second[1] - second[0]) / (first[1] - first[0])).round(), 3.0);
    }
}

#[test]
fn lost_requests_and_replies_never_pay_for_a_bucket_twice() {
    let desk = Desk::new(DP);
    desk.site.upload("a", &[(80, 5), (90, 7)]);
    desk.add("days", DAILY, "0.5", 80).unwrap();
    desk.site.servers.network.lock().unwrap().faults = 0.05;
    let failures = (0..1000).take_while(|_| desk.refresh_by(&desk.site, "days").problem.is_some()).count();
    desk.site.servers.network.lock().unwrap().faults = 0.0;
    assert!((5..1000).contains(&failures), "{failures}");
    assert_eq!((desk.views.read("days").unwrap().table.rows().len(), desk.spent()), (19, vec![0.5, 0.45]));
}

#[test]
fn refreshes_at_the_same_time_ask_each_question_once() {
    let (desk, questions) = (Desk::new(DP), AtomicU64::new(0));
    desk.add("days", DAILY, "1", 90).unwrap();
    let (views, servers) = (&desk.views, &desk.site.servers);
    let counting = Way(|route: Route, body: &[u8]| {
        questions.fetch_add(u64::from(route == routes::QUERIES), Ordering::Relaxed);
        servers.call(route, body)
    });
    let gained = std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(|| views.refresh(&counting, "days", &mut servers.rng())));
        threads.map(|thread| thread.join().unwrap()).map(|own| own.problem.map_or(own.buckets, |_| u64::MAX))
    });
    assert_eq!((gained.iter().sum::<u64>(), questions.into_inner(), desk.spent()), (9, 9, vec![0.9]));
}

#[test]
fn buckets_that_a_period_cannot_pay_for_are_left_out_and_the_view_goes_on() {
    let desk = Desk::new(DP);
    desk.add("days", DAILY, "1", 80).unwrap();
    desk.site.ask(desk.sum(80, "0.3")).unwrap();
    let refreshed = desk.refresh_by(&desk.site, "days");
    let problem = refreshed.problem.unwrap();
    assert!(problem.reason() == Reason::Overspent && problem.cause().contains("3 buckets left out"), "{problem}");
    assert_eq!((refreshed.buckets, desk.refresh("days"), desk.spent()), (16, 0, vec![1.0, 0.9]));
    assert!(desk.notes("days").contains("from 2000-03-30T00:00:00+00:00 until 2000-04-02T00:00:00+00:00 are left out"));
}

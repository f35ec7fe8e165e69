//! Views, among real processes.

use crate::service::site::{LEADER, Process, Site, TASK, wait_until};

const SQL: &str = "SELECT time::date AS day, SUM(v) AS v FROM readings WHERE time < '2024-02-01' GROUP BY day";
const REFRESH: [&str; 3] = ["view", "refresh", "d/analyst"];

fn site() -> Site {
    let privacy = "mode = 'dp', epsilon = 4, period = '1mo', lifetime = 48";
    let site = Site::running(&TASK.replace("mode = 'exact', min_streams = 1", privacy));
    site.upload("a,2024-01-01,x,5\n", &[]).stdout();
    site.run(&["view", "add", "d/analyst", "days", "--sql", SQL, "--epsilon", "3.1", "--from", "2024-01-01"]).stdout();
    site
}

#[test]
fn refreshes_that_race_and_are_killed_pay_once_and_the_rows_need_no_server() {
    let mut site = site();
    for _ in 0..4 {
        let awaited = site.metric(LEADER, "log_records") + 3;
        let mut racers = [(); 2].map(|()| Process(site.folder.command(&REFRESH).spawn().unwrap()));
        wait_until(|| racers[0].0.try_wait().unwrap().is_some() || site.metric(LEADER, "log_records") >= awaited);
    }
    site.run(&REFRESH).stdout();
    assert_eq!(site.run(&REFRESH).stdout(), "days: 0 new buckets\n");
    assert!(site.run(&["budget", "d/analyst", "--format", "csv"]).stdout().contains("00,3.1,0.9"));

    site.stop(LEADER);
    let rows = site.run(&["view", "show", "d/analyst", "days", "--format", "csv", "--plot", "days.svg"]).stdout();
    assert!(rows.starts_with("day,v,v_low,v_high\n2024-01-01,") && rows.lines().count() == 32, "{rows}");
    assert!(std::fs::read_to_string(site.folder.path("days.svg")).unwrap().contains("95% intervals"));
    assert!(site.run(&["view", "list", "d/analyst", "--format", "csv"]).stdout().contains(",31,3.1,"));
    site.run(&["view", "drop", "d/analyst", "days"]).stdout();
    site.run(&["view", "show", "d/analyst", "days"]).assert_refused("there is no view");
}

#[test]
fn a_query_and_the_list_say_that_a_view_will_be_starved() {
    let (site, warning) = (site(), "too little left for the view \"days\"");
    let sql = "SELECT SUM(v) FROM readings WHERE time = '2024-01-05'";
    let explained = site.run(&["query", "d/analyst", "--sql", &format!("EXPLAIN {sql}"), "--error", "3000000"]);
    assert!(explained.stderr.contains(warning), "{explained:?}");
    assert!(site.run(&["query", "d/analyst", "--sql", sql, "--epsilon", "1"]).stderr.contains(warning));
    assert!(site.run(&["view", "list", "d/analyst"]).stderr.contains(warning));
    site.run(&REFRESH).assert_refused("1 bucket left out");
}

#[test]
fn a_refresh_that_fails_for_one_view_goes_on_to_the_next() {
    let site = site();
    site.folder.write("d/analyst/views/broken.view", "?");
    let refreshed = site.run(&REFRESH);
    refreshed.assert_refused("broken.view is damaged");
    assert_eq!(refreshed.stdout, "days: 31 new buckets\n");
    site.run(&["view", "list", "d/leader"]).assert_refused("folder of the leader");
}

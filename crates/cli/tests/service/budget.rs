//! The privacy budget, among real processes.

use std::collections::HashMap;

use crate::service::site::{HELPER, LEADER, Process, Site, TASK, wait_until};

fn site() -> Site {
    let site = Site::running(
        &TASK.replace("mode = 'exact', min_streams = 1", "mode = 'dp', epsilon = 1, period = '1mo', lifetime = 12"),
    );
    site.upload("a,2024-01-01,x,5\n", &[]).stdout();
    site
}

/// Each day gives another question about January.
fn sql(day: usize) -> String {
    format!("SELECT SUM(v) FROM readings WHERE time >= '2024-01-01' AND time <= '2024-01-{day:02}'")
}

fn arguments(sql: &str) -> [&str; 8] {
    ["query", "d/analyst", "--sql", sql, "--epsilon", "0.2", "--format", "csv"]
}

fn budget(site: &Site) -> String {
    site.run(&["budget", "d/analyst", "--format", "csv"]).stdout()
}

const SPENT: &str =
    "from,until,spent,left\n2024-01-01T00:00:00+00:00,2024-02-01T00:00:00+00:00,1,0\nany other period,,0,1\n";

#[test]
fn racing_analysts_cannot_overspend_and_a_restart_refunds_nothing() {
    let mut site = site();
    assert_eq!(budget(&site), "from,until,spent,left\nany period,,0,1\n");
    let racers: Vec<_> = (1..=12).map(|day| site.folder.command(&arguments(&sql(day))).spawn().unwrap()).collect();
    let ends: Vec<_> = racers.into_iter().map(|racer| racer.wait_with_output().unwrap()).collect();
    assert_eq!(ends.iter().filter(|end| end.status.success()).count(), 5);

    site.start(HELPER);
    site.start(LEADER);
    assert_eq!(budget(&site), SPENT);
    for (end, day) in ends.iter().zip(1..) {
        let again = site.run(&arguments(&sql(day)));
        if end.status.success() {
            assert!(again.stdout().as_bytes() == end.stdout && again.stderr.contains("asked before"), "{again:?}");
        } else {
            again.assert_refused("has 0 left (over-budget)");
        }
    }
    for server in ["leader", "helper"] {
        let audit = std::fs::read_to_string(site.folder.path(&format!("d/{server}/audit.jsonl"))).unwrap();
        let is_answer = |line: &&str| line.contains(r#""outcome":"answered""#) && line.contains(r#""epsilon":"0.2""#);
        assert_eq!(audit.lines().filter(is_answer).count(), 10);
    }
}

#[test]
fn killing_either_server_during_queries_never_gives_a_free_answer() {
    let (mut site, mut answers) = (site(), HashMap::new());
    for day in 1..=8 {
        let (server, records) = ([LEADER, HELPER][day % 2], site.metric(HELPER, "log_records"));
        let mut analyst = Process(site.folder.command(&arguments(&sql(day))).spawn().unwrap());
        // After the seal, or after the charge.
        let awaited = records + 1 + (day as u64 / 2) % 2;
        wait_until(|| analyst.0.try_wait().unwrap().is_some() || site.metric(HELPER, "log_records") >= awaited);
        site.start(server);
        if analyst.0.wait().unwrap().success() {
            answers.insert(day, std::io::read_to_string(analyst.0.stdout.take().unwrap()).unwrap());
        }
    }
    let again = (1..=8).map(|day| (day, site.run(&arguments(&sql(day))))).filter(|(_, ran)| ran.status == 0);
    let again: HashMap<usize, String> = again.map(|(day, ran)| (day, ran.stdout)).collect();
    assert!(
        again.len() == 5 && answers.iter().all(|(day, answer)| again.get(day) == Some(answer)),
        "{answers:?} {again:?}"
    );
    assert_eq!(budget(&site), SPENT);
}

#[test]
fn a_deployment_needs_privacy_and_cannot_change_it() {
    let site = Site::empty(&TASK.replace("privacy =", "#"));
    site.run(&["deploy", "task.toml", "--dir", "d"]).assert_refused("add a section [privacy]");
    assert!(!site.folder.path("d").exists());

    let site = Site::deployed(TASK);
    site.run(&["budget", "d/analyst"]).assert_refused("not in dp mode");
    site.folder.write("d/leader/task.toml", &TASK.replace("min_streams = 1", "min_streams = 2"));
    site.run(&["serve", "d/leader"]).assert_refused("not the task that the folder's keys are bound to");
}

#[test]
fn new_servers_need_a_lifetime_and_other_parties_do_not() {
    let site =
        Site::empty(&TASK.replace("mode = 'exact', min_streams = 1", "mode = 'dp', epsilon = 0.5, period = '1mo'"));
    site.run(&["deploy", "task.toml", "--dir", "d"]).assert_refused("add lifetime = 6 to [privacy]");
    assert!(!site.folder.path("d").exists());
    site.run(&["setup", "helper", "task.toml", "--dir", "h", "--address", "a.example:1"]).assert_refused("lifetime");
    for party in ["devices", "analyst"] {
        site.run(&["setup", party, "task.toml", "--dir", party]).stdout();
    }
}

#[test]
fn budget_says_which_queries_spent_what() {
    let site = site();
    site.run(&arguments(&sql(2))).stdout();
    site.run(&["query", "d/analyst", "--sql", &sql(3), "--error", "1e9"]).stdout();
    let listed = site.run(&["budget", "d/analyst", "--queries", "--format", "csv"]).stdout();
    let rows = Vec::from_iter(listed.lines().skip(1).map(|line| line.split_once(',').unwrap().1));
    let row = |epsilon: &str, day: usize| {
        format!("analyst,2024-01-01T00:00:00+00:00,2024-02-01T00:00:00+00:00,{epsilon},{epsilon},{}", sql(day))
    };
    assert_eq!(rows, [row("0.2", 2), row("0.0124", 3)]);
    let both = site.run(&["budget", "d/analyst"]);
    assert!(
        both.stdout.contains(&sql(3)) && both.stderr.contains("at most epsilon 0.2124; the lifetime of 12"),
        "{both:?}"
    );
}

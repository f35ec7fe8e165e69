//! Queries that are abandoned or cancelled, and servers that fall silent.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;
use veilsum_common::{Cancellation, Progress, Reason, Silent, Stage};
use veilsum_local::Deployment;
use veilsum_sql::Query;
use veilsum_tabular::Source;
use veilsum_task::Task;

use crate::service::site::{FOLDERS, HELPER, LEADER, Process, Site, TASK, wait_until};

const JANUARY: &str = "SELECT SUM(v) FROM readings WHERE time >= '2024-01-01' AND time < '2024-02-01'";
const JUNE: &str = "SELECT SUM(v) FROM readings WHERE time >= '2024-06-01' AND time < '2024-07-01'";

/// In dp mode. The `slow` server has January in an archive whose executor never answers, so a query over it runs
/// until it is stopped.
fn site(slow: usize) -> Site {
    site_of(slow, TASK, "rollup_mib = 0")
}

fn site_of(slow: usize, task: &str, rollups: &str) -> Site {
    let mut site = Site::deployed(
        &task.replace("mode = 'exact', min_streams = 1", "mode = 'dp', epsilon = 1, period = '1mo', lifetime = 12"),
    );
    site.folder.write("executor", "#!/bin/sh\necho $$ >executor.pid\nexec cat 3>&1 >request\n");
    std::fs::set_permissions(site.folder.path("executor"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}/settings.toml", FOLDERS[slow]);
    let archive =
        "[archive]\npath = 'archive'\nexecutor = 'spark'\npython = './executor'\nspark.'spark.master' = 'a'\n";
    site.folder.write(&path, &(read(&site, &path).replace("rollup_mib = 256", rollups) + archive));
    site.start(HELPER);
    site.start(LEADER);
    site.upload("a,2024-01-01,x,5\n", &[]).stdout();
    ask(&site, JANUARY, "0.1").finish().stdout();
    wait_until(|| status(&site, slow)["archived"].is_string());
    site
}

fn read(site: &Site, name: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(site.folder.path(name)).unwrap()).into()
}

fn ask(site: &Site, sql: &str, epsilon: &str) -> Process {
    Process(site.folder.command(&["query", "d/analyst", "--sql", sql, "--epsilon", epsilon]).spawn().unwrap())
}

/// Returns once the executor is at work, with the query's id.
fn begin_endless_query(site: &Site) -> (Process, String) {
    site.folder.write("request", "");
    let analyst = ask(site, JANUARY, "0.5");
    wait_until(|| {
        !read(site, "request").is_empty() && [LEADER, HELPER].map(|server| states(site, server)) == ["running"; 2]
    });
    (analyst, status(site, LEADER)["queries"][0]["id"].as_str().unwrap().into())
}

fn status(site: &Site, server: usize) -> Value {
    serde_json::from_slice(&site.as_operator(server, "GET /v1/status").body).unwrap()
}

fn states(site: &Site, server: usize) -> String {
    let status = status(site, server);
    Vec::from_iter(status["queries"].as_array().unwrap().iter().map(|query| query["state"].as_str().unwrap())).join(" ")
}

/// What a server's audit log last says of a query.
fn outcome(site: &Site, server: usize, id: &str) -> Value {
    let audit = read(site, &format!("{}/audit.jsonl", FOLDERS[server]));
    let mut lines = audit.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.find(|line| line["id"] == id).map_or(Value::Null, |mut line| line["outcome"].take())
}

#[track_caller]
fn assert_stopped_for_free(site: &Site, id: &str, outcomes: [&str; 2]) {
    for server in [LEADER, HELPER] {
        wait_until(|| states(site, server).is_empty() && outcome(site, server, id) == outcomes[server]);
        assert!(status(site, server)["archive_fault"].is_null());
    }
    let executor =
        Command::new("sh").args(["-c", &format!("kill -0 {}", read(site, "executor.pid"))]).output().unwrap();
    assert!(!executor.status.success());
    assert!(
        site.run(&["budget", "d/analyst", "--format", "csv"]).stdout().contains("2024-02-01T00:00:00+00:00,0.1,0.9\n")
    );
}

#[test]
fn a_query_stops_on_both_servers_when_its_analyst_goes() {
    for slow in [LEADER, HELPER] {
        let site = site(slow);
        let (analyst, id) = begin_endless_query(&site);
        let (impatient, patient) = (ask(&site, JUNE, "0.2"), ask(&site, JUNE, "0.3"));
        wait_until(|| states(&site, LEADER) == "running waiting waiting");
        drop(impatient);
        wait_until(|| states(&site, LEADER) == "running waiting");
        drop(analyst);
        patient.finish().stdout();
        assert_stopped_for_free(&site, &id, ["abandoned"; 2]);
    }
}

#[test]
fn queries_from_rollups_pass_a_long_one_and_their_copies_pay_once() {
    for slow in [LEADER, HELPER] {
        // One block of so many nodes fills the room, and June's then pushes January's out.
        let kinds: String = (0..999).map(|kind| format!("'{kind}', ")).collect();
        let task = TASK.replace("'y'", &(kinds + "'y'")) + "measures.v.variance = true\n";
        let site = site_of(slow, &task, "rollup_mib = 1");
        site.upload("a,2024-06-01,x,5\n", &[]).stdout();
        let (analyst, id) = begin_endless_query(&site);
        site.upload("b,2024-06-01,y,7\n", &[]).stdout();
        let day = "SELECT SUM(v) FROM readings WHERE time = '2024-06-01'";
        let copies = [(); 6].map(|()| ask(&site, day, "0.25")).map(|copy| copy.finish().stdout());
        assert_eq!(copies, [(); 6].map(|()| copies[0].clone()));
        assert!(site.run(&["budget", "d/analyst", "--format", "csv"]).stdout().contains(",0.25,0.75\n"));
        wait_until(|| [LEADER, HELPER].map(|server| states(&site, server)) == ["running"; 2]);
        drop(analyst);
        assert_stopped_for_free(&site, &id, ["abandoned"; 2]);
    }
}

#[test]
fn either_operator_can_cancel_a_query_and_it_is_not_tried_again() {
    for slow in [LEADER, HELPER] {
        let site = site(slow);
        for (server, outcomes) in [(LEADER, ["cancelled", "abandoned"]), (HELPER, ["cancelled"; 2])] {
            let (analyst, id) = begin_endless_query(&site);
            let shown = site.run(&["status", FOLDERS[server]]).stdout();
            let line = shown.lines().find(|line| line.starts_with(&format!("query {id} "))).unwrap();
            assert!(line.contains("running") && line.ends_with(&format!("by \"analyst\": {JANUARY}")), "{line}");
            site.run(&["cancel", FOLDERS[server], &id]).stdout();
            analyst.finish().assert_refused("operator cancelled the query (cancelled)");
            assert_stopped_for_free(&site, &id, outcomes);
            site.run(&["cancel", FOLDERS[server], &id]).assert_refused("(no-query)");
        }
    }
}

#[test]
fn a_busy_helper_is_waited_for_and_a_silent_one_is_not() {
    let site = site(HELPER);
    let (mut analyst, id) = begin_endless_query(&site);
    let heartbeats = || site.metric(HELPER, r#"requests_total{route="/v1/peer/heartbeat",status="200"}"#);
    let before = heartbeats();
    wait_until(|| heartbeats() > before + 6);
    assert!(analyst.0.try_wait().unwrap().is_none() && outcome(&site, LEADER, &id) == "asked");

    let helper = site.servers[HELPER].as_ref().unwrap();
    helper.signal("STOP");
    analyst.finish().assert_refused("has been silent for 5 s (try-again)");
    let explain = format!("EXPLAIN {JUNE}");
    for command in [&["budget", "d/analyst"][..], &["query", "d/analyst", "--epsilon=1", "--sql", &explain]] {
        site.run(&[command, &["--retry-for=0s"]].concat()).assert_refused("(try-again)");
    }
    site.upload("a,2024-06-01,x,5\n", &[]).stdout();

    helper.signal("CONT");
    assert_stopped_for_free(&site, &id, ["try-again", "abandoned"]);
    ask(&site, JUNE, "0.2").finish().stdout();
}

#[test]
fn the_leader_stops_its_own_work_when_the_helper_falls_silent() {
    let site = site(LEADER);
    let (analyst, id) = begin_endless_query(&site);
    wait_until(|| outcome(&site, HELPER, &id) == "asked");
    let helper = site.servers[HELPER].as_ref().unwrap();
    helper.signal("STOP");
    analyst.finish().assert_refused("(try-again)");
    helper.signal("CONT");
    assert_stopped_for_free(&site, &id, ["try-again", "abandoned"]);
}

#[test]
fn the_engine_stops_between_streams_and_keeps_nothing_half_done() {
    #[derive(Default)]
    struct Impatient(Cancellation, AtomicU64);

    impl Progress for Impatient {
        fn report(&self, _: Stage, done: u64, _: u64) {
            self.1.fetch_max(done, Ordering::Relaxed);
            self.0.cancel(Reason::Cancelled.into());
        }

        fn cancellation(&self) -> Cancellation {
            self.0.clone()
        }
    }

    // More batches of streams than there are threads.
    let streams = 128 * std::thread::available_parallelism().unwrap().get() as u64;
    let rows: String = (0..streams).map(|stream| format!("{stream},2024-01-01,x,1\n")).collect();
    let (task, file) =
        (Task::parse(TASK).unwrap(), Source::from_bytes("rows.csv", format!("id,day,kind,v\n{rows}").into_bytes()));
    let deployment = Deployment::load(&task, &[file], None, &Silent).unwrap();
    let (query, impatient) = (Query::parse(&task, JANUARY, 0).unwrap(), Impatient::default());
    let stopped = deployment.answer(&query, &impatient);
    assert!(matches!(stopped, Err(refusal) if refusal.reason() == Reason::Cancelled));
    assert!(impatient.1.into_inner() < streams);
    let table = deployment.answer(&query, &Silent).unwrap();
    assert_eq!(table.text(&table.rows()[0][0]), streams.to_string());
}

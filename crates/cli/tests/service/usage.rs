//! What users and operators do with a deployment.

use std::os::unix::fs::PermissionsExt;

use crate::common::example;
use crate::service::site::{FOLDERS, HELPER, LEADER, Site, TASK, wait_until};

fn check_against_run(task: &str, files: &[&str], queries: &[&str]) {
    let site = Site::running(task);
    let upload = || site.run(&[&["upload", "d/devices"], files].concat()).stdout();
    let rows = upload().strip_suffix(" accepted, 0 repeated, 0 late, 0 refused\n").unwrap().to_owned();
    let records = site.metric(LEADER, "log_records");
    assert_eq!(upload(), format!("0 accepted, {rows} repeated, 0 late, 0 refused\n"));
    assert_eq!(site.metric(LEADER, "log_records"), records);
    for sql in queries {
        let plain = site.run(&[&["run", "task.toml", "--sql", sql, "--format", "csv"], files].concat()).stdout();
        assert_eq!(site.query(sql).stdout(), plain, "{sql}");
    }
}

const QUERIES: [&str; 3] = [
    "SELECT tariff, date_trunc('month', time) AS month, SUM(kwh), AVG(kwh), COUNT(DISTINCT stream) FROM readings GROUP BY ALL",
    "SELECT SUM(kwh * CASE WHEN extract(dow FROM time) = 0 THEN 0.5 ELSE 2 END) FROM readings WHERE year(time) <= 2025",
    "SELECT time, COUNT(*) FILTER (WHERE tariff IS NOT NULL) FROM readings GROUP BY time ORDER BY 2, 1 LIMIT 5",
];

#[test]
fn the_example_gives_what_run_gives() {
    let task = std::fs::read_to_string(example("task.toml")).unwrap();
    check_against_run(&task, &[&example("readings.csv"), "--streams", &example("homes.csv")], &QUERIES);
}

#[test]
#[ignore = "needs the public data sets in VEILSUM_DATA"]
fn the_london_files_give_what_run_gives() {
    let file = |name: &str| format!("{}/london/{name}", std::env::var("VEILSUM_DATA").unwrap());
    let files =
        [&file("daily_block_1.csv"), &file("daily_block_100.csv"), "--streams", &file("informations_households.csv")];
    let task = std::fs::read_to_string(file("daily.toml")).unwrap() + "\n[privacy]\nmode = 'exact'\nmin_streams = 10\n";
    check_against_run(&task, &files, &QUERIES);
}

#[test]
fn two_organisations_exchange_only_cards() {
    let mut site = Site::empty(TASK);
    let setup = |party: &str, more: &[&str]| {
        site.run(&[&["setup", party, "task.toml", "--dir", &format!("d/{party}")], more].concat())
    };
    let made = setup("leader", &["--address", &site.address(LEADER)]).stdout();
    setup("helper", &["--address", "http://helper.example.org:80"]).assert_misused("plain HTTP");
    setup("helper", &["--address", &site.address(HELPER)]).stdout();
    setup("devices", &[]).stdout();
    setup("analyst", &["--name", "research"]).stdout();
    setup("analyst", &[]).assert_refused("is not empty");
    site.run(&["serve", FOLDERS[LEADER]]).assert_refused("does not have the helper's card");

    for party in ["leader", "helper", "devices", "analyst"] {
        let read = |name: &str| std::fs::read_to_string(site.folder.path(&format!("d/{party}/{name}"))).unwrap();
        let (card, secrets) = (read("card.toml"), read("secrets.toml"));
        assert!(secrets.lines().filter_map(|line| line.strip_prefix("seed = ")).all(|seed| !card.contains(seed)));
        site.folder.write(party, &card.replace('\n', "\r\n"));
    }
    site.run(&["trust", "d/leader", "helper", "devices", "analyst"]).stdout();
    site.run(&["trust", "d/helper", "leader", "devices"]).stdout();
    site.run(&["trust", "d/devices", "leader", "helper"]).stdout();
    let fingerprint = made.split("fingerprint is ").nth(1).unwrap().split('.').next().unwrap();
    assert!(site.run(&["trust", "d/analyst", "leader"]).stdout().contains(fingerprint));
    site.start(LEADER);
    site.start(HELPER);

    site.upload("a,2024-01-01,x,5\n", &[]).stdout();
    site.query("SELECT SUM(v) FROM readings").assert_refused("the helper does not know this analyst");
    site.run(&["trust", "d/helper", "analyst"]).stdout();
    assert_eq!(site.total(), "5,1");

    for file in
        std::fs::read_dir(site.folder.path("d")).unwrap().flat_map(|party| party.unwrap().path().read_dir().unwrap())
    {
        let file = file.unwrap();
        let is_public =
            ["card.toml", "task.toml", "settings.toml", "tls.crt"].contains(&file.file_name().to_str().unwrap());
        assert!(is_public || file.metadata().unwrap().permissions().mode() & 0o777 == 0o600, "{file:?}");
    }
}

#[test]
fn parties_are_bound_to_their_task_and_their_servers() {
    let site = Site::running(TASK);
    site.folder.write("other.toml", &TASK.replace("999999", "9"));
    site.run(&["deploy", "other.toml", "--dir", "e", "--leader", &site.address(LEADER)]).stdout();
    site.run(&["trust", "d/leader", "e/analyst"]).assert_refused("another task");
    site.run(&["query", "e/analyst", "--sql", "SELECT COUNT(*) FROM readings"])
        .assert_refused("is not the leader on the card");
    site.run(&["upload", "d/analyst"]).assert_refused("folder of the analyst");
    site.run(&["serve", "d/leader"]).assert_refused("another process");
    std::fs::copy(site.folder.path("other.toml"), site.folder.path("d/devices/task.toml")).unwrap();
    site.upload("a,2024-01-01,x,5\n", &[]).assert_refused("not the task that the folder's keys are bound to");
}

#[test]
fn upload_counts_rows_and_fails_on_refused_ones() {
    let site = Site::running(TASK);
    site.upload("a,2024-01-01,x,1\nb,2024-01-01,x,1\nb,2024-01-01,x,2\n", &[]).assert_refused("two values");
    site.upload("a,2024-01-01,x,5\na,2024-01-02,x,6\n", &[]).stdout();
    let sealed = site.query("SELECT SUM(v) FROM readings WHERE time < '2024-01-04'");
    assert!(sealed.stderr.contains("seals the rounds from 2024-01-01T00:00:00+00:00 until 2024-01-03"), "{sealed:?}");

    let mixed =
        site.upload("a,2024-01-01,x,5\na,2024-01-02,x,7\nb,2024-01-02,x,8\na,2024-01-04,x,9\na,2399-01-01,x,1\n", &[]);
    assert_eq!((mixed.status, mixed.stdout.as_str()), (1, "1 accepted, 1 repeated, 0 late, 2 refused, 1 held\n"));
    insta::assert_snapshot!(mixed.stderr);
    site.query("SELECT SUM(v) FROM readings WHERE time >= current_date").assert_refused("(within-grace)");
    site.query("SELECT MAX(v) FROM readings").assert_refused("MAX cannot be answered");
    assert_eq!(site.total(), "20,3");
}

#[test]
fn devices_leave_return_and_are_revoked() {
    let site = Site::running(TASK);
    site.upload("a,2024-01-01,x,1\na,2024-01-02,x,2\nb,2024-01-01,x,4\nb,2024-01-02,x,8\n", &[]).stdout();
    site.run(&["withdraw", "d/devices", "--stream", "c", "--from", "now"]).assert_refused("has not been enrolled");
    site.run(&["withdraw", "d/devices", "--stream", "a", "--from", "2024-01-02"]).stdout();
    assert!(site.run(&["withdraw", "d/devices", "--stream", "a", "--from", "now"]).stdout().contains("2024-01-02"));
    assert!(site.upload("a,2024-01-03,x,16\n", &[]).stdout().ends_with("0 refused, 1 withdrawn\n"));

    site.run(&["rotate", "d/leader", "--overlap", "0s"]).stdout();
    site.run(&["rotate", "d/helper", "--overlap", "0s"]).stdout();
    site.upload("a,2024-01-03,y,16\n", &["--re-enrol-from", "2024-01-03", "--rejoin", "a"]).stdout();

    site.run(&["revoke", "d/leader", "--stream", "b", "--from", "2024-01-02"]).stdout();
    assert!(site.run(&["revoke", "d/helper", "--stream", "B"]).stderr.contains("no stream has enrolled"));
    site.upload("b,2024-01-03,x,32\n", &[]).assert_refused("(revoked)");
    let by_kind = site.query("SELECT kind, SUM(v), COUNT(DISTINCT stream) AS n FROM readings GROUP BY kind").stdout();
    assert_eq!(by_kind, "kind,SUM(v),n\nx,5,1\ny,16,1\n");

    site.run(&["revoke", "d/helper", "--devices", "devices"]).stdout();
    site.upload("c,2024-01-03,x,1\n", &[]).assert_refused("(bad-credential)");
    site.run(&["revoke", "d/helper", "--analyst", "nobody"]).assert_refused("\"analyst\"");
    site.run(&["revoke", "d/helper", "--analyst", "analyst"]).stdout();
    site.query("SELECT COUNT(*) FROM readings").assert_refused("the helper has revoked");
    for folder in FOLDERS {
        let audit = std::fs::read_to_string(site.folder.path(&format!("{folder}/audit.jsonl"))).unwrap();
        let lines = audit.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        let outcomes: Vec<_> = lines
            .map(|line| line["outcome"].clone())
            .filter(|outcome| outcome != "previewed" && outcome != "asked")
            .collect();
        assert!(outcomes == ["answered", "bad-credential"] && audit.contains("GROUP BY kind"), "{audit}");
    }
}

#[test]
fn retention_purges_by_itself() {
    let site = Site::running(&format!("{TASK}[service]\nretention = '30d'"));
    wait_until(|| site.run(&["status", "d/helper"]).stdout().contains("purged before"));
    site.upload("a,2024-01-01,x,1\n", &[]).assert_refused("(purged)");
    site.query("SELECT SUM(v) FROM readings WHERE year(time) = 2024").assert_refused("(purged)");
}

#[test]
fn logs_are_json_and_hold_no_secret() {
    let mut site = Site::running(TASK);
    site.upload("meter-one,2024-01-01,x,987654\n", &[]).stdout();
    site.total();
    let status: serde_json::Value =
        serde_json::from_str(&site.run(&["status", "d/leader", "--format", "json"]).stdout()).unwrap();
    assert!(status["streams"] == 1 && status["readings"] == 1 && status["helper_up"] == true, "{status}");
    for server in [LEADER, HELPER] {
        site.stop(server);
        let log = std::fs::read_to_string(site.folder.path(&format!("{server}.log"))).unwrap();
        for line in log.lines() {
            let mut line: serde_json::Value = serde_json::from_str(line).unwrap();
            line["timestamp"].take();
            let line = line.to_string();
            let has_key = line.split(|character: char| !character.is_ascii_hexdigit()).any(|word| word.len() >= 16);
            assert!(!has_key && !line.contains("987654") && !line.contains("meter-one"), "{line}");
        }
        assert!(log.lines().last().unwrap().contains("stopped"));
    }
    site.run(&["status", "d/leader"]).assert_refused("veilsum serve");
}

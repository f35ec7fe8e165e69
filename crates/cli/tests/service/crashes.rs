//! `kill -9`, full disks, old backups, damaged databases and mounted buckets.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod bucket;
mod damage;

use std::fmt::Write;

use crate::service::site::{FOLDERS, HELPER, LEADER, Process, Site, TASK, wait_until};

const STREAMS: u64 = 300;
const DAYS: u64 = 2000;

/// Writes a file that takes several batches, in the wide layout, and returns its sum and count.
fn write_readings(site: &Site, name: &str, offset: u64) -> String {
    let days = (0..DAYS).map(|day| format!(",{}-{:02}-{:02}", 2010 + day / 336, day / 28 % 12 + 1, day % 28 + 1));
    let (mut text, mut sum) = (format!("id,kind{}", days.collect::<String>()), 0);
    for stream in 0..STREAMS {
        write!(text, "\nm{stream},x").unwrap();
        for value in (0..DAYS).map(|day| (stream * 31 + day * 17) % 1000 + offset) {
            write!(text, ",{value}").unwrap();
            sum += value;
        }
    }
    site.folder.write(name, &text);
    format!("{sum},{}", STREAMS * DAYS)
}

fn wide() -> String {
    TASK.replace("time = 'day'", "layout = 'wide'")
}

const UPLOAD: [&str; 5] = ["upload", "d/devices", "all.csv", "--retry-for", "10m"];

#[test]
fn killing_either_server_during_an_upload_loses_nothing() {
    let mut site = Site::running(&wide());
    let total = write_readings(&site, "all.csv", 0);
    let mut uploader = Process(site.folder.command(&UPLOAD).spawn().unwrap());
    for (server, records) in [(LEADER, 1), (HELPER, 2), (LEADER, 3)] {
        wait_until(|| site.metric(HELPER, "log_records") >= records);
        site.servers[server] = None;
        site.start(server);
    }
    assert!(uploader.0.wait().unwrap().success());
    assert_eq!(site.total(), total);
}

#[test]
fn a_killed_uploader_never_encrypts_a_round_twice() {
    let site = Site::running(&wide());
    let total = write_readings(&site, "all.csv", 0);
    write_readings(&site, "other.csv", 1);
    let wal = site.folder.path("d/devices/veilsum.db-wal");
    let stages: [&dyn Fn() -> bool; 2] =
        [&|| wal.metadata().is_ok_and(|wal| wal.len() > 3 << 20), &|| site.metric(HELPER, "log_records") > 0];
    for has_got_there in stages {
        let _uploader = Process(site.folder.command(&UPLOAD).spawn().unwrap());
        wait_until(has_got_there);
    }
    // It had begun to send, so every round is spent, and most are still in the outbox.
    let other = site.run(&["upload", "d/devices", "other.csv"]);
    other.assert_refused("already sent with another value");
    assert!(other.stdout.ends_with(&format!(" 0 late, {} refused\n", STREAMS * DAYS)), "{other:?}");
    assert_eq!(site.total(), total);
    assert_eq!(site.metric(LEADER, "entries_total{outcome=\"conflict\"}"), 0);
}

#[test]
fn what_the_leader_received_survives_without_the_device() {
    let mut site = Site::deployed(TASK);
    site.start(LEADER);
    assert_eq!(
        site.upload("a,2024-01-01,x,5\n", &[]).stdout(),
        "0 accepted, 0 repeated, 0 late, 0 refused, 1 received\n"
    );
    site.run(&["query", "d/analyst", "--sql", "SELECT SUM(v) FROM readings", "--retry-for", "0s"])
        .assert_refused("(try-again)");
    site.start(LEADER);
    site.start(HELPER);
    assert_eq!(site.total(), "5,1");
}

#[test]
fn a_second_uploader_is_locked_out() {
    let site = Site::deployed(TASK);
    site.upload("a,2024-01-01,x,5\n", &["--retry-for", "0s"]).assert_refused("nothing is lost");
    let lock = std::fs::File::open(site.folder.path("d/devices/veilsum.db.lock")).unwrap();
    lock.lock().unwrap();
    site.upload("a,2024-01-01,x,6\n", &[]).assert_refused("another process");
}

#[test]
fn a_full_disk_anywhere_loses_nothing() {
    let mut site = Site::running(&wide());
    let total = write_readings(&site, "all.csv", 0);
    assert_eq!(site.on_a_small_disk(6000, &UPLOAD).status().unwrap().code(), Some(1));

    site.start_with(LEADER, site.on_a_small_disk(6000, &["serve", FOLDERS[LEADER]]));
    site.run(&["upload", "d/devices", "all.csv", "--retry-for", "0s"]).assert_refused("(storage)");
    assert_eq!(site.get(LEADER, "/healthz").status, 200);

    site.start_with(HELPER, site.on_a_small_disk(4000, &["serve", FOLDERS[HELPER]]));
    site.start(LEADER);
    assert!(site.run(&UPLOAD).stdout().ends_with(" received\n"));
    site.run(&["query", "d/analyst", "--sql", "SELECT SUM(v) FROM readings", "--retry-for", "0s"])
        .assert_refused("(storage)");

    site.start(HELPER);
    assert_eq!(site.total(), total);
}

#[test]
fn a_server_restored_from_an_old_backup_is_repaired() {
    for server in [LEADER, HELPER] {
        let mut site = Site::running(TASK);
        site.upload("a,2024-01-01,x,1\n", &[]).stdout();
        site.run(&["backup", FOLDERS[server], "old.db"]).stdout();
        site.run(&["rotate", FOLDERS[server], "--overlap", "0s"]).stdout();
        site.upload("a,2024-01-02,x,2\nb,2024-01-02,y,4\n", &[]).stdout();
        site.query("SELECT SUM(v) FROM readings WHERE time < '2024-01-03'").stdout();

        site.run(&["restore", FOLDERS[server], "old.db"]).assert_refused("another process");
        site.stop(LEADER);
        site.stop(HELPER);
        site.run(&["restore", FOLDERS[1 - server], "old.db"]).assert_refused("another task, party or pair of servers");
        site.run(&["restore", FOLDERS[server], "old.db"]).stdout();
        site.start(HELPER);
        site.start(LEADER);
        wait_until(|| site.metric(server, "repaired_records") == 2);
        site.upload("b,2024-01-01,y,8\n", &[]).stdout();
        assert_eq!(site.total(), "7,3");
    }
}

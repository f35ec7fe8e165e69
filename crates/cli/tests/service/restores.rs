//! Gateways and pairs of servers that are put back from copies.

use std::process::Command;

use crate::service::site::{FOLDERS, HELPER, LEADER, Site, TASK};

fn copy(site: &Site, from: &str, to: &str) {
    let script = format!("rm -rf {to} && cp -a {from} {to}");
    assert!(Command::new("sh").args(["-c", &script]).current_dir(site.folder.path(".")).status().unwrap().success());
}

fn back_up_both(site: &Site) {
    for server in [LEADER, HELPER] {
        site.run(&["backup", FOLDERS[server], &format!("{server}.db")]).stdout();
    }
}

fn restore_both(site: &mut Site) {
    site.servers = [None, None];
    for server in [HELPER, LEADER] {
        site.run(&["restore", FOLDERS[server], &format!("{server}.db")]).stdout();
        site.start(server);
    }
}

#[test]
fn a_restored_gateway_loses_no_new_row_and_sends_no_second_value() {
    let site = Site::running(TASK);
    let monday = "a,2024-01-01,x,1\n";
    site.upload(monday, &[]).stdout();
    copy(&site, "d/devices", "monday");
    site.upload(&format!("{monday}a,2024-01-02,x,2\nb,2024-01-02,y,4\nb,2024-01-03,y,8\n"), &[]).stdout();

    copy(&site, "monday", "d/devices");
    let rows = "a,2024-01-02,x,2\na,2024-01-03,x,16\nb,2024-01-02,y,4\nb,2024-01-03,y,9\nb,2024-01-04,y,32\n";
    let ran = site.upload(&format!("{monday}{rows}"), &[]);
    ran.assert_refused("already sent with another value");
    assert_eq!(ran.stdout, "2 accepted, 3 repeated, 0 late, 1 refused\n");
    assert_eq!(site.metric(LEADER, "entries_total{outcome=\"conflict\"}"), 0);
    assert_eq!(site.total(), "63,6");
}

#[test]
fn restored_servers_wait_for_their_gateway_and_keep_their_seals() {
    let mut site = Site::running(TASK);
    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    back_up_both(&site);
    site.upload("a,2024-01-02,x,2\nb,2024-01-02,y,4\n", &[]).stdout();
    let sql = "SELECT SUM(v) FROM readings WHERE time < '2024-01-03'";
    let answer = site.query(sql).stdout();

    restore_both(&mut site);
    site.query(sql).assert_refused("(refilling)");
    site.upload("a,2024-01-02,x,2\na,2024-01-03,x,8\nb,2024-01-01,y,16\n", &[]).stdout();
    assert_eq!(site.query(sql).stdout(), answer);
    assert_eq!((site.total(), site.metric(LEADER, "held_readings")), ("15,4".into(), 1));
}

#[test]
fn a_refill_takes_in_a_revoked_gateway_and_changes_no_answer_without_admission() {
    let mut site = Site::running(TASK);
    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    site.run(&["revoke", "d/leader", "--devices", "devices"]).stdout();
    back_up_both(&site);
    site.upload("a,2024-01-02,x,2\n", &[]).stdout();
    assert_eq!(site.total(), "3,2");
    site.upload("a,2024-01-02,x,4\n", &["--revise"]).stdout();

    restore_both(&mut site);
    site.query("SELECT SUM(v) FROM readings").assert_refused("(refilling)");
    site.run(&["upload", "d/devices"]).stdout();
    site.query("SELECT SUM(v) FROM readings").assert_refused("(awaiting-admission)");
    site.admit();
    assert_eq!(site.total(), "5,2");
}

#[test]
fn the_operator_can_give_up_on_a_gateway_that_is_gone() {
    let mut site = Site::running(TASK);
    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    back_up_both(&site);
    site.upload("a,2024-01-02,x,2\n", &[]).stdout();
    assert!(site.run(&["resume", "d/leader"]).stdout().contains("waits for no gateway"));

    restore_both(&mut site);
    site.query("SELECT SUM(v) FROM readings").assert_refused("(refilling)");
    assert_eq!(site.metric(LEADER, "awaited_gateways"), 1);
    assert_eq!(site.post(LEADER, "/v1/resume", b"").problem(), (401, "bad-credential".into()));
    site.run(&["resume", "d/helper"]).assert_refused("leader");
    assert!(site.run(&["resume", "d/leader"]).stdout().contains("\"devices\""));
    assert_eq!((site.metric(LEADER, "awaited_gateways"), site.total()), (0, "1,1".into()));
}

#[test]
fn restored_servers_refund_no_budget() {
    let mut site =
        Site::running(&TASK.replace("'exact', min_streams = 1", "'dp', epsilon = 1, period = '1mo', lifetime = 12"));
    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    back_up_both(&site);
    let sql = "SELECT SUM(v) FROM readings WHERE time >= '2024-01-01' AND time < '2024-02-01'";
    let ask = |site: &Site| site.run(&["query", "d/analyst", "--sql", sql, "--epsilon", "0.75"]);
    ask(&site).stdout();
    let budget = site.run(&["budget", "d/analyst"]).stdout();

    restore_both(&mut site);
    assert_eq!(site.run(&["budget", "d/analyst"]).stdout(), budget);
    ask(&site).assert_refused("(over-budget)");
}

//! Verified and trusted devices, among real processes.

use veilsum_core::codec::{Decode, Encode};
use veilsum_protocol::{Batch, Entry, Outcome, Receipt};

use crate::service::http::catch_batch;
use crate::service::site::{HELPER, LEADER, Site, TASK};

const LABELS_UNDECLARED: &str = "consent = { kind = 'one_of', max = 2 }\n";
const TRUSTED: &str = "devices = 'trusted'\n";

fn status(site: &Site, folder: &str) -> serde_json::Value {
    serde_json::from_str(&site.run(&["status", folder, "--format=json"]).stdout()).unwrap()
}

fn plain_leader(task: &str) -> Site {
    let mut site = Site::empty(task);
    let leader = format!("http://{}", site.address(LEADER));
    site.run(&["deploy", "task.toml", "--dir", "d", "--leader", &leader, "--helper", &site.address(HELPER)]).stdout();
    site.start(HELPER);
    site.start(LEADER);
    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    site
}

#[test]
fn a_new_deployment_is_verified_unless_its_task_trusts_its_devices() {
    for (setting, devices, bytes) in [("", "verified", 258), (TRUSTED, "trusted", 83)] {
        let site = plain_leader(&format!("{setting}{TASK}"));
        let batch = Batch::decode(&catch_batch(&site, "a,2024-01-02,x,2\n")).unwrap();
        assert_eq!((status(&site, "d/helper")["devices"].as_str(), batch.entries[0].size()), (Some(devices), bytes));
    }
}

#[test]
fn an_invalid_upload_is_refused_counted_and_sent_again() {
    let site = plain_leader(TASK);
    let mut batch = Batch::decode(&catch_batch(&site, "a,2024-01-02,x,2\n")).unwrap();
    // Whoever has the gateway's folder can tag anything.
    let secret = veilsum::streams::Folder::open(&site.folder.path("d/devices"))
        .unwrap()
        .identity()
        .unwrap()
        .private_key("enrolments");
    let mut entry = batch.entries.remove(0);
    let tag_keys =
        [0, 1].map(|role| veilsum_core::prf::prf(&secret, "veilsum/v2/tag-key", &[&entry.statement[2..18], &[role]]));
    *entry.statement.last_mut().unwrap() ^= 0x80;
    batch.entries.push(Entry::tagged(entry, &tag_keys));

    let receipt = Receipt::decode(&site.post(LEADER, "/v1/uploads", &batch.encode()).body).unwrap();
    assert_eq!(receipt.outcomes, [Outcome::Refused(veilsum::Reason::InvalidUpload)]);
    for (server, folder) in [(LEADER, "d/leader"), (HELPER, "d/helper")] {
        assert_eq!(site.metric(server, "invalid_uploads"), 1);
        assert_eq!(status(&site, folder)["last_invalid_streams"], serde_json::json!(["a"]));
    }
    site.run(&["upload", "d/devices"]).stdout();
    assert_eq!(site.total(), "3,2");
}

#[test]
fn a_task_that_cannot_be_verified_is_refused_with_both_ways_out_but_still_runs() {
    let many_nodes = "attributes.a.range = [0, 250]\nattributes.b.range = [0, 250]\n";
    for (more, way_out) in [(LABELS_UNDECLARED, "labels = ["), (many_nodes, "[[indexes]]")] {
        let site = Site::empty(&format!("{TASK}{more}"));
        for line in ["deploy task.toml --dir d", "setup helper task.toml --dir d --address localhost:1"] {
            let ran = site.run(&Vec::from_iter(line.split(' ')));
            ran.assert_refused(way_out);
            ran.assert_refused("devices = \"trusted\"");
            assert!(!site.folder.path("d").exists());
        }
        let checked = site.run(&["check", "task.toml"]);
        assert!(checked.status == 0 && checked.stderr.contains("cannot be verified"), "{checked:?}");

        site.folder.write("rows.csv", "id,day,kind,a,b,v\n1,2024-01-01,x,1,2,7\n");
        let mut line =
            vec!["run", "task.toml", "rows.csv", "--format=csv", "--sql", "SELECT SUM(v) AS v FROM readings"];
        if more == LABELS_UNDECLARED {
            site.folder.write("rows.csv", "id,day,kind,consent,v\n1,2024-01-01,x,any,7\n");
            line.extend(["--request", "any"]);
        }
        assert_eq!(site.run(&line).stdout(), "v\n7\n");
        site.folder.write("task.toml", &format!("{TRUSTED}{TASK}{more}"));
        site.run(&["deploy", "task.toml", "--dir", "d"]).stdout();
    }
}

#[test]
fn no_party_can_differ_from_the_others_on_whether_devices_are_verified() {
    let site = Site::deployed(TASK);
    site.folder.write("trusting.toml", &format!("{TRUSTED}{TASK}"));
    let run = |line: &str| site.run(&Vec::from_iter(line.split(' ')));
    run("setup helper trusting.toml --dir h --address localhost:1").stdout();
    run("trust h d/leader").assert_refused("its devices are verified, and the other server's are trusted");
    run("setup devices trusting.toml --dir g").stdout();
    run("trust g d/leader").assert_refused("the servers were set up with verified ones");
    site.folder.write("spelt.toml", &format!("devices = 'verified'\n{TASK}"));
    run("setup devices spelt.toml --dir spelt").stdout();
    run("trust spelt d/leader d/helper").stdout();
    run("setup devices task.toml --dir both").stdout();
    run("trust both d/leader h").assert_refused("the other server's are verified");

    site.folder.write("d/leader/task.toml", &format!("{TRUSTED}{TASK}"));
    run("serve d/leader").assert_refused("veilsum amend");
}

#[test]
fn a_mistaken_line_on_devices_is_named() {
    let misplaced = format!("{TASK}[service]\n{TRUSTED}");
    for (task, fix) in [(format!("devices = false\n{TASK}"), "in quotes"), (misplaced, "to the top of the file")] {
        Site::empty(&task).run(&["check", "task.toml"]).assert_refused(fix);
    }
}

//! Consent, among real processes.

use crate::service::site::{HELPER, LEADER, Site, TASK};

const CONSENT: &str = "consent = { kind = 'one_of', max = 2, labels = ['ads', 'billing', 'study-7'] }\n";

fn upload(site: &Site, rows: &str, more: &[&str]) -> crate::common::Ran {
    site.folder.write("rows.csv", &format!("id,day,kind,consent,v\n{rows}"));
    site.run(&[&["upload", "d/devices", "rows.csv"], more].concat())
}

fn ask(site: &Site, request: &str) -> crate::common::Ran {
    site.run(&["query", "d/analyst", "--sql", "SELECT SUM(v) AS v FROM readings", "--request", request, "--format=csv"])
}

#[test]
fn listed_requests_are_answered_through_a_change_of_mind_and_a_restart() {
    let mut site = Site::empty(&format!("{TASK}{CONSENT}"));
    let addresses = ["--leader", &site.address(LEADER), "--helper", &site.address(HELPER)];
    let requests = ["--request", "study-7", "--request", "billing"];
    site.run(&[&["deploy", "task.toml", "--dir", "d"][..], &addresses, &requests].concat()).stdout();
    let settings = std::fs::read_to_string(site.folder.path("d/helper/settings.toml")).unwrap();
    site.folder.write("d/helper/settings.toml", &settings.replace("rollup_mib = 256", "rollup_mib = 0"));
    site.start(HELPER);
    site.start(LEADER);
    upload(&site, "a,2024-01-01,x,study-7|billing,1\nb,2024-01-01,y,billing|ads,10\nc,2024-01-01,y,,100\n", &[])
        .stdout();
    let changed = "a,2024-01-02,x,billing,1000\n";
    upload(&site, changed, &[]).assert_refused("other attributes or consent");
    upload(&site, changed, &["--re-enrol-from", "2024-01-02"]).stdout();

    for _ in 0..2 {
        assert_eq!(["Study-7", "billing"].map(|request| ask(&site, request).stdout()), ["v\n1\n", "v\n1011\n"]);
        ask(&site, "ads").assert_refused("unlisted-request");
        site.query("SELECT SUM(v) FROM readings").assert_refused("--request");
        assert!(site.metric(HELPER, "standing_bytes") > 0 && site.metric(LEADER, "rollup_bytes") > 0);
        site.start(HELPER);
        site.start(LEADER);
    }
    let audit = std::fs::read_to_string(site.folder.path("d/helper/audit.jsonl")).unwrap();
    assert!(audit.contains(r#""request":"billing""#), "{audit}");
}

#[test]
fn nothing_is_spent_on_a_file_with_unheeded_consent_or_with_values_that_round_to_zero() {
    let site = Site::running(TASK);
    upload(&site, "a,2024-01-01,x,,1\n", &[]).assert_refused("no [consent]");
    site.upload("a,2024-01-01,x,0.4\n", &[]).assert_refused("turns every value into 0");

    // The gateway's copy alone changes, as the key is outside the digest.
    site.folder.write("d/devices/task.toml", &TASK.replace("time = 'day'", "time = 'day', ignore = ['consent']"));
    upload(&site, "a,2024-01-01,x,,2\n", &[]).stdout();
    assert_eq!(site.total(), "2,1");
}

#[test]
fn a_card_lists_its_requests_and_the_lattice_is_not_served() {
    let site = Site::empty(&format!("{TASK}{CONSENT}"));
    let setup = ["setup", "analyst", "task.toml", "--dir", "a", "--name", "research"];
    site.run(&setup).assert_refused("must list the requests");
    site.run(&[&setup[..], &["--request", "a|b"]].concat()).assert_refused("is not a label");
    site.run(&[&setup[..], &["--request", "billing"]].concat()).stdout();

    site.folder.write("task.toml", &format!("{TASK}{}", CONSENT.replace("max = 2", "max = 2, scheme = 'lattice'")));
    site.run(&["deploy", "task.toml", "--dir", "d"]).assert_refused("lattice");
}

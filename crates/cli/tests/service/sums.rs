//! An aggregator and its parties, as real processes.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::service::site::{LEADER, Process, Site, wait_until};

/// The aggregator takes the leader's place in a [`Site`].
const AGGREGATOR: usize = LEADER;

fn group(parties: usize, more: &str) -> String {
    let names: Vec<String> = (0..parties).map(|number| format!("p{number}")).collect();
    format!(
        "name = 't'\nparties = {names:?}\nvalues = ['x', 'y']\nrange = [-99, 999999]\nbeacon = 'commit-reveal'\nwait = '1s'\n{more}"
    )
}

/// Kills any aggregator that runs, and starts one that waits this long at each step.
fn serve(site: &mut Site, wait: &str) {
    let path = site.folder.path("d/aggregator/group.toml");
    let text = std::fs::read_to_string(site.folder.path("task.toml")).unwrap();
    std::fs::write(path, text.replace("wait = '1s'", &format!("wait = '{wait}'"))).unwrap();
    let mut command = site.folder.command(&["sum", "serve", "d/aggregator"]);
    command.stderr(Stdio::null());
    site.start_with(AGGREGATOR, command);
}

/// A party's value of x is a bit of its own, so a total shows who is in it.
fn send(site: &Site, party: usize, labels: &[i64]) -> Process {
    let (file, rows) =
        (format!("{party}.csv"), labels.iter().map(|label| format!("day {label},{},{}\n", -label, 1 << party)));
    site.folder.write(&file, &format!("day,y,x\n{}", rows.collect::<String>()));
    Process(site.folder.command(&["sum", "send", &format!("d/parties/p{party}"), &file]).spawn().unwrap())
}

fn finish(mut party: Process) -> (bool, String) {
    (party.0.wait().unwrap().success(), std::io::read_to_string(party.0.stdout.take().unwrap()).unwrap())
}

fn waiting(site: &Site) -> Value {
    serde_json::from_str::<Value>(&site.run(&["sum", "status", "d/aggregator", "--format=json"]).stdout()).unwrap()["waiting"].take()
}

#[test]
fn twenty_parties_go_on_through_a_death_and_a_restart_in_mid_round() {
    let mut site = Site::empty(&group(20, "scheme = 'pairwise'\ndropouts = 0.1"));
    site.run(&["sum", "deploy", "task.toml", "--dir", "d", "--aggregator", &site.address(AGGREGATOR)]).stdout();
    serve(&mut site, "1h");
    // The order of a party's rows does not reach the aggregator.
    for party in Vec::from_iter((0..20).map(|party| send(&site, party, &[[1, 2], [2, 1]][party % 2]))) {
        assert_eq!(
            finish(party),
            (true, "day 1: counted, among 20 parties\nday 2: counted, among 20 parties\n".into())
        );
    }

    let mut parties: Vec<Process> = (0..19).map(|party| send(&site, party, &[3])).collect();
    wait_until(|| waiting(&site) == json!([{"label": "day 3", "step": "send", "parties": ["p19"]}]));
    parties.remove(7);
    serve(&mut site, "1h");
    parties.push(send(&site, 19, &[3]));
    wait_until(|| waiting(&site) == json!([{"label": "day 3", "step": "answer", "parties": ["p7"]}]));
    serve(&mut site, "6s");
    for party in parties {
        assert_eq!(finish(party), (true, "day 3: counted, among 19 parties\n".into()));
    }

    serve(&mut site, "1h");
    let mut ends: Vec<(bool, String)> =
        Vec::from_iter((0..20).map(|party| send(&site, party, &[3, 4]))).into_iter().map(finish).collect();
    assert_eq!(
        ends.remove(7),
        (false, "day 3: not counted; the round finished without this party\nday 4: counted, among 20 parties\n".into())
    );
    assert!(ends.iter().all(|(is_done, said)| *is_done && said.starts_with("day 3: counted as it was first sent")));
    let totals = site.run(&["sum", "totals", "d/aggregator", "--format=csv"]);
    assert_eq!(
        totals.stdout(),
        "label,parties,x,y\nday 1,20,1048575,-20\nday 2,20,1048575,-40\nday 3,19,1048447,-57\nday 4,20,1048575,-80\n"
    );
    assert!(totals.stderr.contains("without \"p7\"") && site.metric(AGGREGATOR, "finished_rounds") == 4);

    site.folder.write("0.csv", "day,x,y\nday 4,5,5\n");
    let changed = site.run(&["sum", "send", "d/parties/p0", "0.csv"]);
    assert!(changed.status == 1 && changed.stdout.contains("has been used for another vector"), "{changed:?}");
    site.folder.write("0.csv", "ward,day,x,y\np0,day 5,5,5\n");
    site.run(&["sum", "send", "d/parties/p0", "0.csv"]).assert_refused("head the right one `label`");
    site.stop(AGGREGATOR);
}

#[test]
fn parties_set_up_apart_and_the_routes_are_guarded() {
    let mut site = Site::empty(&group(2, "scheme = 'lattice'"));
    let folders = ["d/aggregator", "d/parties/p0", "d/parties/p1"];
    for (folder, owner) in
        folders.iter().zip([["--aggregator", &site.address(AGGREGATOR)], ["--party", "p0"], ["--party", "p1"]])
    {
        site.run(&[&["sum", "setup", "task.toml", "--dir", folder][..], &owner].concat()).stdout();
    }
    site.run(&["sum", "serve", "d/aggregator"]).assert_refused("has no card of \"p0\", \"p1\"");
    let said = folders.map(|folder| site.run(&[&["sum", "trust", folder][..], &folders].concat()).stdout());
    assert!(said[0].contains("fingerprint") && said[0] == said[1] && said[1] == said[2]);
    serve(&mut site, "1h");
    assert!([0, 1].map(|party| send(&site, party, &[5])).into_iter().all(|party| finish(party).0));
    assert_eq!(
        site.run(&["sum", "totals", "d/aggregator", "--label", "day 5", "--format=csv"]).stdout(),
        "label,parties,x,y\nday 5,2,3,-10\n"
    );
    site.run(&["sum", "totals", "d/aggregator", "--label", "day 6"]).assert_refused("has closed");

    site.run(&["sum", "setup", "task.toml", "--dir", "impostor", "--party", "p1"]).stdout();
    site.run(&["sum", "trust", "d/parties/p0", "impostor"]).assert_refused("another key");
    site.run(&["status", "d/aggregator"]).assert_refused("is the folder of a sum");
    assert_eq!(site.post(AGGREGATOR, "/v1/sum/outcomes", b"").problem(), (401, "bad-credential".into()));
    assert_eq!(site.get(AGGREGATOR, "/v1/status").problem(), (401, "bad-credential".into()));
    assert_eq!(site.post(AGGREGATOR, "/v1/sum/requests", &[7; 100]).problem(), (401, "bad-credential".into()));
    assert_eq!(site.post(AGGREGATOR, "/v1/sum/requests", &[7; 40_000]).problem(), (413, "too-large".into()));
    let document: Value = serde_json::from_slice(&site.get(AGGREGATOR, "/openapi.json").body).unwrap();
    assert!(document["paths"].as_object().unwrap().keys().all(|path| site.get(AGGREGATOR, path).status != 404));
}

#[test]
fn a_party_stops_at_its_lifetime_and_shows_what_it_has_spent() {
    let text = group(2, "scheme = 'pairwise'\nepsilon = 0.1\nlifetime = 0.3");
    let mut site = Site::empty(&text);
    site.run(&["sum", "deploy", "task.toml", "--dir", "d", "--aggregator", &site.address(AGGREGATOR)]).stdout();
    serve(&mut site, "1h");
    // As the first release left its folders.
    site.folder.write("d/parties/p0/group.toml", &text.replace("lifetime = 0.3", ""));
    assert!([0, 1].map(|party| send(&site, party, &[1, 2])).into_iter().all(|party| finish(party).0));
    let again = site.run(&["sum", "send", "d/parties/p0", "0.csv"]);
    assert!(again.status == 0 && again.stderr.contains("`lifetime = 3.2`"), "{again:?}");

    site.folder.write("d/parties/p0/group.toml", &text);
    let status = site.run(&["sum", "status", "d/parties/p0", "--format=json"]).stdout();
    assert_eq!(
        serde_json::from_str::<Value>(&status).unwrap(),
        json!({"group": "t", "party": "p0", "labels_sent": 2, "labels_left": 1, "epsilon": 0.1, "spent": 0.2, "lifetime": 0.3})
    );
    for (is_done, said) in [0, 1].map(|party| send(&site, party, &[2, 3, 4])).map(finish) {
        let end = "day 3: counted, among 2 parties\nday 4: not sent; the party's budget is spent\n";
        assert!(!is_done && said.ends_with(end), "{said}");
    }
    site.folder.write("0.csv", "day,x,y\nday 0,1,0\nday 3,1,-3\n");
    let refused = site.run(&["sum", "send", "d/parties/p0", "0.csv"]);
    assert!(refused.status == 1 && refused.stdout.contains("day 3: counted as it was first sent"), "{refused:?}");
    assert!(
        refused.stderr.contains("\"p0\" has spent epsilon 0.3 on 3 labels") && refused.stderr.contains("over-budget")
    );
    let checked = site.run(&["sum", "check", "d/parties/p0", "--format=csv"]).stdout();
    assert!(checked.contains("\nspent,0.3,") && checked.contains("\nlabels left,0,"), "{checked}");
    assert_eq!(site.metric(AGGREGATOR, "finished_rounds"), 3);
}

//! Late, revised and erased readings, and amendments, as their users meet them.

use std::path::Path;

use crate::service::site::{FOLDERS, HELPER, LEADER, Site, TASK, wait_until};

/// The files under `folder` that have `text`. One may go while it is being looked for.
fn files_with(folder: &Path, text: &str) -> Vec<String> {
    let search = |path: std::path::PathBuf| match std::fs::read(&path) {
        _ if path.is_dir() => files_with(&path, text),
        Ok(bytes) if bytes.windows(text.len()).any(|window| window == text.as_bytes()) => {
            vec![path.display().to_string()]
        }
        _ => Vec::new(),
    };
    folder.read_dir().unwrap().flat_map(|entry| search(entry.unwrap().path())).collect()
}

#[test]
fn held_changes_show_everywhere_until_both_operators_admit_them() {
    let site = Site::running(TASK);
    site.upload("a,2024-01-01,x,1\na,2024-01-02,x,2\n", &[]).stdout();
    let quiet = site.run(&["query", "d/analyst", "--yes", "--format", "csv", "--sql", "SELECT SUM(v) FROM readings"]);
    assert!(!quiet.stderr.contains("seals") && quiet.stdout().ends_with("\n3\n"), "{quiet:?}");
    site.upload("a,2024-01-02,x,4\n", &[]).assert_refused("--revise");
    let ran = site.upload("a,2024-01-02,x,4\nb,2024-01-01,y,8\nb,2024-01-03,y,16\n", &["--revise"]);
    assert_eq!(ran.stdout(), "1 accepted, 0 repeated, 0 late, 0 refused, 2 held\n");
    assert!(site.query("SELECT SUM(v) FROM readings").stderr.contains("held, and count once both operators"));
    assert_eq!([LEADER, HELPER].map(|server| site.metric(server, "held_readings")), [2, 2]);
    assert!(site.run(&["status", "d/helper", "--format", "json"]).stdout().contains("\"held_streams\": 2"));

    assert!(site.run(&["admit", "d/helper"]).stdout().contains("2 readings of 2 streams"));
    assert_eq!(site.total(), "19,3");
    site.run(&["admit", "d/leader"]).stdout();
    assert_eq!((site.total(), site.metric(HELPER, "held_readings")), ("29,4".into(), 0));
    assert_eq!(site.post(LEADER, "/v1/admit", b"").problem(), (401, "bad-credential".into()));
}

#[test]
fn a_gateway_remembers_attributes_and_changes_them_from_a_past_day() {
    let site = Site::running(TASK);
    site.folder.write("streams.csv", "id,kind\na,x\nb,x\nunused,nonsense\n");
    let upload = |rows: &str, more: &[&str]| {
        site.folder.write("day.csv", &format!("id,day,v\n{rows}"));
        site.run(&[&["upload", "d/devices", "day.csv"], more].concat())
    };
    upload("a,2024-01-01,1\nb,2024-01-01,2\n", &["--streams", "streams.csv"]).stdout();
    upload("a,2024-01-02,4\nb,2024-01-02,8\n", &[]).stdout();
    upload("c,2024-01-02,1\n", &[]).assert_refused("--streams");

    site.folder.write("streams.csv", "id,kind\nb,y\n");
    upload("a,2024-01-03,16\n", &["--streams", "streams.csv", "--re-enrol-from", "2024-01-02"]).stdout();
    assert_eq!(site.query("SELECT kind, SUM(v) FROM readings GROUP BY kind").stdout(), "kind,SUM(v)\nx,23\ny,8\n");
}

#[test]
fn an_erased_id_leaves_every_file_of_every_party() {
    const HOME: &str = "7-acacia-avenue";
    let mut site = Site::deployed(&format!("service.erase_within = '2s'\n{TASK}"));
    let settings = std::fs::read_to_string(site.folder.path("d/leader/settings.toml")).unwrap();
    site.folder.write("d/leader/settings.toml", &format!("{settings}\n[archive]\npath = 'archive'\n"));
    site.start(HELPER);
    site.start(LEADER);
    site.upload(&format!("{HOME},2024-01-01,x,1\nb,2024-01-01,y,2\n"), &[]).stdout();
    assert_eq!(site.total(), "3,2");
    assert!(files_with(&site.folder.path("d"), HOME).len() >= 3);

    site.run(&["erase", "d/devices", "--stream", "nobody"]).assert_refused("has not been enrolled");
    site.run(&["erase", "d/devices", "--stream", HOME]).stdout();
    wait_until(|| [LEADER, HELPER].iter().all(|&server| site.metric(server, "unfinished_erasures") == 0));
    assert!(site.upload(&format!("{HOME},2024-01-02,x,4\n"), &[]).stdout().ends_with("1 erased\n"));
    assert_eq!((files_with(&site.folder.path("d"), HOME), site.total()), (vec![], "2,1".into()));
}

#[test]
fn errors_name_amend_and_every_party_follows_it() {
    let mut site = Site::running(TASK);
    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    let upload = |site: &Site, file: &str| {
        site.folder.write("day.csv", file);
        site.run(&["upload", "d/devices", "day.csv"])
    };
    let files =
        ["id,day,kind,v\nb,2024-02-01,z,2\n", "id,day,v,w\na,2024-02-01,4,7\n", "id,day,v\na,2024-02-02,8000000\n"];
    for ran in [upload(&site, files[0]), site.query("SELECT SUM(w) FROM readings"), upload(&site, files[2])] {
        ran.assert_refused("veilsum amend");
    }
    let grown = TASK.replace("'y'", "'y', 'z'").replace("999999", "9999999");
    site.folder.write("new.toml", &format!("measures.w.range = [0, 9]\n{grown}"));
    site.run(&["amend", "d/leader", "new.toml", "--from", "2024-01-01"]).assert_refused("after every stored round");
    for folder in FOLDERS {
        site.run(&["amend", folder, "new.toml", "--from", "2024-02-01"]).stdout();
    }
    for file in files {
        upload(&site, file).stdout();
    }
    for server in [LEADER, HELPER] {
        let answer =
            site.query("SELECT kind, SUM(v), SUM(w), COUNT(DISTINCT stream) FROM readings GROUP BY kind").stdout();
        assert!(answer.ends_with("\nx,8000005,7,1\nz,2,,1\n"), "{answer}");
        site.stop(server);
        site.start(server);
    }
    site.run(&["setup", "analyst", "d/leader/first-task.toml", "--dir", "second", "--name", "second"]).stdout();
    for (folder, card) in [("d/leader", "second"), ("d/helper", "second"), ("second", "d/leader")] {
        site.run(&["trust", folder, &format!("{card}/card.toml")]).stdout();
    }
    assert!(
        site.run(&["query", "second", "--format", "csv", "--sql", "SELECT SUM(w) FROM readings"])
            .stdout()
            .ends_with("\n7\n")
    );
}

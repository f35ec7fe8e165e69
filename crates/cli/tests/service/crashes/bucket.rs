//! An archive on a file system that can do no more than a mounted bucket.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::service::site::{FOLDERS, HELPER, LEADER, Site, TASK, wait_until};

const SQL: &str = "SELECT SUM(v) FROM readings WHERE time >= '2024-01-01' AND time < '2024-01-03'";

/// With an archive for the leader, and the helper running.
fn deployed(task: &str) -> Site {
    let mut site = Site::deployed(task);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/service/crashes/bucket.c");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(site.folder.path("mount.so"));
    assert!(compile.status().unwrap().success());
    let settings = std::fs::read_to_string(site.folder.path("d/leader/settings.toml")).unwrap();
    let settings = settings.replace("rollup_mib = 256", "rollup_mib = 0");
    site.folder.write("d/leader/settings.toml", &format!("{settings}\n[archive]\npath = 'bucket'\n"));
    site.start(HELPER);
    site
}

fn start_leader(site: &mut Site, allows_delete: bool) {
    let mut command = site.folder.command(&["serve", FOLDERS[LEADER]]);
    command.env("LD_PRELOAD", site.folder.path("mount.so")).envs(allows_delete.then_some(("ALLOW_DELETE", "1")));
    site.start_with(LEADER, command);
}

fn status(site: &Site) -> serde_json::Value {
    serde_json::from_str(&site.run(&["status", FOLDERS[LEADER], "--format", "json"]).stdout()).unwrap()
}

fn wait_for_archive(site: &Site) {
    wait_until(|| {
        let status = status(site);
        assert!(status["archive_fault"].is_null(), "{status}");
        status["archived"].is_string()
    });
}

fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

#[test]
fn rounds_are_archived_past_half_written_files() {
    let mut site = deployed(TASK);
    start_leader(&mut site, false);
    site.upload("a,2024-01-01,x,1\nb,2024-01-02,y,2\n", &[]).stdout();
    site.run(&["backup", FOLDERS[LEADER], "early.db"]).stdout();
    site.query(SQL).stdout();
    wait_for_archive(&site);

    // The leader is back where it was before the pass, and meets what a crash would have left of its files.
    for (allows_delete, files_after) in [(true, 2), (false, 4)] {
        site.stop(LEADER);
        site.run(&["restore", FOLDERS[LEADER], "early.db"]).stdout();
        let archived =
            || ["keys", "rounds"].map(|kind| files(&site.folder.path("d/leader/bucket").join(kind))).concat();
        for file in archived() {
            std::fs::write(&file, &std::fs::read(&file).unwrap()[..99]).unwrap();
        }
        start_leader(&mut site, allows_delete);
        wait_for_archive(&site);
        assert!(site.query(SQL).stdout().ends_with("\n3\n"));
        assert_eq!(files(&site.folder.path("d/leader/bucket")).len(), 1 + files_after);
    }
}

#[test]
fn purged_files_go_once_they_may_be_deleted() {
    let mut site = deployed(&format!("{TASK}[service]\nretention = '7300d'\n"));
    start_leader(&mut site, false);
    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    wait_until(|| site.folder.path("d/leader/bucket/owner.txt").exists() && !status(&site)["purged_before"].is_null());
    site.stop(LEADER);
    let purged = site.folder.path("d/leader/bucket/rounds/until=-9000/from=-9032/measure=0/shard-00000.parquet");
    std::fs::create_dir_all(purged.parent().unwrap()).and_then(|()| std::fs::write(&purged, "")).unwrap();

    start_leader(&mut site, false);
    wait_until(|| status(&site)["archive_fault"].as_str().is_some_and(|fault| fault.contains("--allow-delete")));
    site.query(SQL).stdout();
    start_leader(&mut site, true);
    wait_for_archive(&site);
    assert!(!purged.exists());
}

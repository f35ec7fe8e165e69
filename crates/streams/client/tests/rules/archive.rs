//! A server with an archive, beside one without.

use std::ops::Range;
use std::path::Path;

use veilsum_common::time::DAY;
use veilsum_common::{Error, Reason};
use veilsum_core::{Role, Secret};
use veilsum_engine::archive::Archive;
use veilsum_protocol::Outcome;
use veilsum_store::{ALL, Change, Durability, Store, Table};

use crate::rules::site::{Site, TASK};

pub(crate) fn archive(site: &Site) -> Result<(), Reason> {
    let (replica, now) = (site.servers.leader.replica(), site.servers.clock(Role::Leader));
    replica.maintain(now).and_then(|()| replica.archive(now, &|| false)).map_err(|refusal| refusal.reason())?;
    replica.maintain(now).map_err(|refusal| refusal.reason())
}

fn periods(site: &Site) -> usize {
    site.servers.archives[0].as_ref().unwrap().path().join("rounds").read_dir().unwrap().count()
}

#[test]
fn old_rounds_leave_the_database_and_still_count_until_they_are_purged() {
    let mut site = Site::new("retention = '95d'");
    site.servers.add_archive(Role::Leader);
    site.servers.pass(0);
    site.upload("a", &[]);
    site.upload("a", &[(10, 1), (98, 2)]);
    let (batch, words) = (site.last_sent(), site.last_words());
    let (old, recent) = (&words[0], &words[1]);
    site.upload("b", &[(11, 10), (12, 20), (30, 40)]);
    archive(&site).unwrap();

    let disk: &dyn Store = &site.servers.disks[0];
    let holds = |word: &[u8]| {
        disk.scan(Table::stored_as("archive"), ALL)
            .any(|value| value.unwrap().1.expose().windows(8).any(|own| own == word))
    };
    assert!(!holds(old) && holds(recent) && periods(&site) == 3);
    site.servers.restart(Role::Leader);
    assert_eq!(site.post(&batch), Ok(vec![Outcome::Refused(Reason::Replay)]));
    assert_eq!([site.sum(8, 40).unwrap(), site.sum(11, 12).unwrap(), site.sum(12, 99).unwrap()], ["71", "10", "62"]);

    site.servers.pass(8 * DAY);
    site.servers.leader.give_orders(site.servers.clock(Role::Leader)).unwrap();
    site.servers.level().unwrap();
    archive(&site).unwrap();
    // One period has gone, and that of round 98 has come.
    assert_eq!((periods(&site), site.ask("SELECT SUM(v) FROM readings").unwrap()), (3, "42".into()));
}

#[test]
fn without_its_archive_a_server_refuses_those_rounds_and_starts_no_new_one() {
    let mut site = Site::new("");
    site.servers.add_archive(Role::Leader);
    site.upload("a", &[(10, 1), (98, 2)]);
    archive(&site).unwrap();
    for kept in [None, Some(tempfile::tempdir().unwrap())] {
        site.servers.archives[0] = kept;
        site.servers.restart(Role::Leader);
        assert_eq!((site.sum(0, 99), site.sum(97, 99)), (Err(Reason::Storage), Ok("2".into())));
    }
    assert_eq!(archive(&site), Err(Reason::Storage));
}

#[test]
fn a_device_that_has_re_enrolled_opens_no_gate_twice() {
    let mut site = Site::of_task(&format!("{TASK}[privacy]\nmode = 'exact'\nmin_streams = 3"), 0);
    site.servers.add_archive(Role::Leader);
    for stream in ["a", "b", "c"] {
        site.upload(stream, &[(if stream == "c" { 30 } else { 10 }, 1)]);
    }
    site.upload_as("a", 1, Some(15), &[(16, 2)]);
    let ask = |end: i64| {
        site.ask(format!("SELECT SUM(v), COUNT(DISTINCT stream) FROM readings WHERE {}", site.during(8, end)))
    };
    for _ in 0..2 {
        assert_eq!([ask(20).unwrap(), ask(32).unwrap()], [",", "5,3"]);
        archive(&site).unwrap();
    }
    assert_eq!(ask(90).unwrap(), "5,3");
}

#[test]
fn a_noisy_answer_is_the_same_from_the_archive() {
    let mut site = Site::of_task(&format!("{TASK}[privacy]\nmode = 'dp'\nepsilon = 1\nperiod = '200d'"), 0);
    site.servers.add_archive(Role::Leader);
    site.upload("a", &[(10, 1), (11, 2)]);
    let sql = format!("SELECT SUM(v) FROM readings WHERE {}", site.during(8, 20));
    let ask = || site.ask(veilsum_protocol::Inquiry::from(&sql).with_epsilon("1".parse().ok())).unwrap();
    let before = ask();
    archive(&site).unwrap();
    assert_eq!((ask(), periods(&site)), (before, 1));
}

const PROGRESS_ROW: u64 = 2;

/// Two shards are archived, and a stream has enrolled since.
fn two_shards() -> Site {
    let mut site = Site::new("");
    site.servers.add_archive(Role::Leader);
    for (stream, value) in [("a", 1), ("b", 2), ("c", 4)] {
        site.upload(stream, &[(10, value)]);
    }
    site.sum(0, 20).unwrap();
    archive(&site).unwrap();
    site.upload("d", &[(60, 8)]);
    site
}

/// Makes the leader's record of its archive that of the first release, less some rows.
fn as_version_1(site: &mut Site, lost: Range<u64>) {
    let disk: &mut dyn Store = &mut site.servers.disks[0];
    let mut progress = disk.get(Table::stored_as("state"), PROGRESS_ROW).unwrap().unwrap().expose().clone();
    // The archived rounds, which are one range, and a count of segments.
    progress[1] = 1;
    progress.truncate(2 + 4 + 16 + 8);
    let changes = [
        Change::Put(Table::stored_as("state"), PROGRESS_ROW, Secret::new(progress)),
        Change::Remove(Table::stored_as("state"), lost),
    ];
    disk.commit(&changes, Durability::Now).unwrap();
}

/// Starts the leader with the archive at `path`, or else with its own.
fn start_leader(site: &mut Site, path: Option<&Path>) -> Result<(), Error> {
    let own = site.servers.archives[0].take().unwrap();
    site.servers.restart(Role::Leader);
    let mut archive = Archive::new(path.unwrap_or(own.path()), TASK).unwrap();
    (archive.rounds_per_file, archive.streams_per_file) = (4, 2);
    site.servers.archives[0] = Some(own);
    site.servers.leader.replica().set_archive(archive)
}

#[test]
fn a_version_1_record_needs_its_archive_for_one_start() {
    let (mut site, unmounted) = (two_shards(), tempfile::tempdir().unwrap());
    as_version_1(&mut site, 0..0);
    assert!(start_leader(&mut site, Some(unmounted.path())).unwrap_err().cause().contains("compared with its archive"));
    start_leader(&mut site, None).unwrap();
    assert_eq!(site.sum(0, 70).unwrap(), "15");
    start_leader(&mut site, Some(unmounted.path())).unwrap();
}

#[test]
fn the_loss_of_the_progress_alone_changes_no_total() {
    let mut site = two_shards();
    as_version_1(&mut site, PROGRESS_ROW..PROGRESS_ROW + 1);
    for _ in 0..2 {
        start_leader(&mut site, None).unwrap();
        assert_eq!([site.sum(0, 20).unwrap(), site.sum(0, 70).unwrap()], ["7", "15"]);
        archive(&site).unwrap();
    }
}

#[test]
fn files_that_are_newer_than_a_backup_are_no_damage() {
    let mut site = Site::new("");
    site.upload("a", &[(10, 1)]);
    site.sum(0, 20).unwrap();
    site.upload("b", &[(30, 2)]);
    let backup = site.servers.disks[0].duplicate();
    site.servers.add_archive(Role::Leader);
    site.upload("b", &[(31, 4)]);
    site.upload("c", &[(31, 8)]);
    site.sum(0, 40).unwrap();
    archive(&site).unwrap();

    site.servers.disks[0] = backup;
    start_leader(&mut site, None).unwrap();
    site.servers.level().unwrap();
    archive(&site).unwrap();
    assert_eq!(site.sum(0, 40).unwrap(), "15");
}

#[test]
fn files_that_were_written_after_the_mount_had_gone_do_not_count() {
    let mut site = Site::new("");
    site.servers.add_archive(Role::Leader);
    site.upload("a", &[(10, 1)]);
    site.sum(0, 20).unwrap();
    let (mount, away) = (site.servers.archives[0].as_ref().unwrap().path(), tempfile::tempdir().unwrap());
    let unmount = || {
        std::fs::rename(mount, away.path().join("mount")).and_then(|()| std::fs::create_dir(mount)).unwrap();
        false
    };
    let refusal = site.servers.leader.replica().archive(site.servers.clock(Role::Leader), &unmount).unwrap_err();
    std::fs::remove_dir_all(mount).and_then(|()| std::fs::rename(away.path().join("mount"), mount)).unwrap();
    assert_eq!((refusal.reason(), site.sum(0, 20).unwrap()), (Reason::Storage, "1".into()));
}

//! Late and revised readings, and attributes that change from a past round.

use veilsum_common::Reason;
use veilsum_core::Role;
use veilsum_device::gateway::{Fault, Readings, Report};
use veilsum_protocol::Inquiry;

use crate::common::{ToHelper, at};
use crate::rules::archive::archive;
use crate::rules::site::{Site, TASK, TODAY};

const BY_KIND: &str = "SELECT kind, SUM(v), COUNT(DISTINCT stream) FROM readings GROUP BY kind";

fn notes(site: &Site, first: i64, end: i64) -> String {
    let sql = format!("SELECT SUM(v) FROM readings WHERE {}", site.during(first, end));
    site.servers.analyst().preview(site, sql).unwrap().notes().join("\n")
}

#[test]
fn a_change_is_held_only_in_a_round_that_had_data_when_it_was_answered() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 1), (3, 2), (8, 4)]);
    site.ask("EXPLAIN SELECT SUM(v) FROM readings").unwrap();
    assert_eq!(site.sum(2, 6).unwrap(), "2");
    assert_eq!(site.upload("b", &[(1, 8), (2, 16), (3, 32), (8, 64)]), [3, 0, 0, 1, 0]);
    assert_eq!(site.upload("b", &[(3, 32)]), [0, 1, 0, 0, 0]);
    for _ in 0..2 {
        assert_eq!(site.sum(0, 9).unwrap(), "95");
        assert!(notes(&site, 0, 9).contains("held") && notes(&site, 4, 9).is_empty());
        assert_eq!(Role::BOTH.map(|role| site.servers.replica(role).status().unwrap().held.readings), [1, 1]);
        site.restart();
    }
    site.servers.admit();
    site.restart();
    assert_eq!((site.sum(0, 9).unwrap(), notes(&site, 0, 9)), ("127".into(), String::new()));
}

#[test]
fn admission_takes_both_operators_and_covers_what_each_had_seen() {
    for first in Role::BOTH {
        let site = Site::new("");
        site.upload("a", &[(1, 1)]);
        site.sum(0, 9).unwrap();
        site.upload("b", &[(1, 2)]);
        assert_eq!(site.servers.replica(first).admit().unwrap().readings, 1);
        assert_eq!(site.sum(0, 9).unwrap(), "1");
        site.upload("c", &[(1, 4)]);
        assert_eq!(site.servers.replica(first.peer()).admit().unwrap().streams, 2);
        assert_eq!(site.sum(0, 9).unwrap(), "3");
        site.servers.replica(first).admit().unwrap();
        assert_eq!(site.sum(0, 9).unwrap(), "7");
    }
}

#[test]
fn a_revision_replaces_a_value_under_a_new_mask_in_memory_or_in_the_archive() {
    for has_archive in [false, true] {
        let mut site = Site::new("");
        site.servers.add_archive(Role::Leader);
        site.upload("a", &[(1, 1), (2, 2), (3, 4)]);
        assert_eq!(site.upload_as("a", 0, None, &[(2, 8)]).rows(Fault::Changed), 1);
        let report = site.revise("a", &[(1, 1), (2, 8), (4, 16)]);
        assert_eq!([report.revised, report.accepted, report.repeated], [1, 2, 1]);
        let mut before = 29;
        for value in [100, 8, 300] {
            has_archive.then(|| archive(&site).unwrap());
            assert_eq!(site.sum(0, 9).unwrap(), before.to_string());
            assert_eq!(site.revise("a", &[(2, value)]).held, 1);
            assert_eq!(site.sum(0, 9).unwrap(), before.to_string());
            site.servers.admit();
            assert_eq!(
                [site.sum(2, 3).unwrap(), site.sum(1, 3).unwrap()],
                [value, value + 1].map(|sum| sum.to_string())
            );
            site.restart();
            before = 21 + value;
        }
        assert_eq!(site.ask("SELECT COUNT(*) FROM readings").unwrap(), "4");
        site.assert_no_mask_was_reused();
    }
}

#[test]
fn a_revision_that_waited_in_a_copy_of_the_gateway_does_not_undo_a_later_one() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 1)]);
    let values = [vec![(1, 2)]];
    let revision = [Readings::new("a", &[0], &values).revising(true)];
    site.gateway.borrow_mut().record(&revision, TODAY, &mut site.servers.rng(), &mut Report::default()).unwrap();
    let copy = site.disk.duplicate();
    site.upload("a", &[]);
    site.revise("a", &[(1, 4)]);
    site.restore_gateway(&copy);
    assert_eq!(site.upload_as("a", 0, None, &[]).rows(Fault::Changed), 1);
    assert_eq!(site.revise("a", &[(1, 4)]).repeated, 1);
    assert_eq!(site.revise("a", &[(1, 8)]).accepted, 1);
    assert_eq!(site.sum(0, 9).unwrap(), "8");
    site.assert_no_mask_was_reused();
}

#[test]
fn a_restored_gateway_revises_only_the_values_that_it_is_given() {
    let mut site = Site::of_task(&format!("{TASK}measures.w.range = [0, 9]"), 0);
    let revise = |site: &Site, values: [&[(i64, i64)]; 2]| {
        site.send(Readings::new("a", &[0], &values.map(<[_]>::to_vec)).revising(true));
    };
    revise(&site, [&[(1, 1), (2, 1)], &[(1, 1), (2, 1)]]);
    let copy = site.disk.duplicate();
    revise(&site, [&[], &[(1, 2), (2, 2)]]);
    site.restore_gateway(&copy);
    revise(&site, [&[(1, 1), (2, 8)], &[]]);
    assert_eq!(site.ask("SELECT SUM(v), SUM(w) FROM readings").unwrap(), "9,4");
}

#[test]
fn a_gateway_that_was_restored_with_both_servers_goes_on_under_other_masks() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 1)]);
    let (backups, copy) = (site.backups(), site.disk.duplicate());
    site.upload("a", &[(2, 2)]);
    assert_eq!(site.sum(0, 9).unwrap(), "3");
    site.restore_servers(&backups);
    site.restore_gateway(&copy);
    site.upload("a", &[(2, 4)]);
    site.assert_no_mask_was_reused();
    assert_eq!(site.sum(0, 9), Err(Reason::Unadmitted));
    site.servers.admit();
    assert_eq!(site.sum(0, 9).unwrap(), "5");
}

#[test]
fn attributes_change_from_a_past_round_in_one_step() {
    let site = Site::new("");
    site.upload("a", &[(1, 1), (2, 2), (3, 4), (4, 8)]);
    assert_eq!(site.sum(0, 4).unwrap(), "7");
    let report = site.upload_as("a", 1, Some(3), &[(5, 16)]);
    assert_eq!([report.re_enrolled, report.accepted, report.held], [2, 2, 1]);
    assert_eq!(site.ask(BY_KIND).unwrap(), "0,7,0,1,24,1");
    site.servers.admit();
    assert_eq!(site.ask(BY_KIND).unwrap(), "0,3,0,1,28,1");
    let before = at(&site.servers.task, 3);
    assert_eq!(
        site.ask(format!("SELECT COUNT(DISTINCT stream) FROM readings WHERE kind = 0 AND time < {before}")).unwrap(),
        "1"
    );
    // A late reading goes by the attributes of its time.
    assert_eq!(site.upload_as("a", 1, None, &[(0, 32)]).accepted, 1);
    assert_eq!(site.ask(BY_KIND).unwrap(), "0,35,0,1,28,1");
}

#[test]
fn a_withdrawal_reaches_answered_rounds_once_it_is_admitted() {
    let site = Site::new("");
    site.upload("a", &[(1, 1), (2, 2), (3, 4), (4, 8)]);
    assert_eq!(site.sum(3, 4).unwrap(), "4");
    site.gateway.borrow_mut().withdraw("a", 2).unwrap();
    assert_eq!(site.upload_as("a", 0, None, &[(5, 16)]).withdrawn, 1);
    site.send(Readings::new("a", &[1], &[vec![(5, 16)]]).or_re_enrol_from(Some(5)).rejoining(true));
    assert_eq!(site.ask(BY_KIND).unwrap(), "0,5,0,1,16,1");
    site.servers.admit();
    assert_eq!(site.ask(BY_KIND).unwrap(), "0,1,0,1,16,1");
}

#[test]
fn revisions_of_one_round_cannot_pile_up_for_ever() {
    let site = Site::new("");
    let rounds = || -1000..0;
    let revise = |value: i64| site.revise("a", &Vec::from_iter(rounds().map(|round| (round, value))));
    revise(0);
    site.sum(-1000, 0).unwrap();
    let refused = (1..20).find(|&value| revise(value).rows(Fault::Refused(Reason::TooManyHeld)) > 0).unwrap();
    site.servers.admit();
    assert_eq!(site.upload("a", &[]), [0, 0, 0, 1000, 0]);
    site.servers.admit();
    assert_eq!((refused, site.sum(-1, 0).unwrap()), (14, "14".into()));
}

#[test]
fn a_window_that_reaches_into_grace_ends_at_the_last_closed_round() {
    let site = Site::new("");
    site.upload("a", &[(TODAY - 2, 1), (TODAY - 1, 2)]);
    for filter in ["time < now()", "time < current_date", &site.during(0, TODAY + 9)] {
        assert_eq!(site.ask(format!("SELECT SUM(v) FROM readings WHERE {filter}")).unwrap(), "1");
    }
    assert!(notes(&site, 0, TODAY).contains("within grace") && notes(&site, 0, TODAY - 1).is_empty());
    assert_eq!(site.sum(TODAY - 1, TODAY), Err(Reason::WithinGrace));
    assert_eq!(site.upload("b", &[(TODAY - 2, 1), (TODAY - 1, 1)]), [1, 0, 0, 1, 0]);
}

#[test]
fn an_open_window_is_planned_on_little_more_than_its_data() {
    let task = TASK.replace("'1d'", "'30m'") + "privacy = { mode = 'exact', min_streams = 2 }\n[service]\ngrace = '0s'";
    let site = Site::of_task(&task, 0);
    let rows = |site: &Site| {
        let sql = "SELECT time, SUM(v) FROM readings GROUP BY time";
        let coverage = site.servers.leader.replica().snapshot().unwrap().unwrap().coverage(&(i64::MIN..TODAY).into());
        let coverage: veilsum_protocol::Coverage = veilsum_core::codec::Decode::decode(&coverage).unwrap();
        (site.table(&site.servers.analyst(), site, sql).unwrap().rows().len(), coverage.rounds.count())
    };
    for stream in ["a", "b"] {
        site.upload(stream, &Vec::from_iter((-2000..0).map(|round| (round, 1))));
    }
    let in_1970 = site.servers.task.calendar().round_of(0);
    for _ in 0..2 {
        let (shown, planned) = rows(&site);
        assert!(shown == 2000 && planned < 2400, "{shown} {planned}");
        site.upload("a", &[(in_1970, 1)]);
    }
}

#[test]
fn in_dp_mode_a_change_counts_at_once_and_a_repeated_question_keeps_its_answer() {
    let mut site = Site::of_task(&format!("{TASK}privacy = {{ mode = 'dp', epsilon = 3000000, period = '10d' }}"), 0);
    site.upload("a", &[(1, 100)]);
    let inquiry = Inquiry::from(format!("SELECT SUM(v) FROM readings WHERE {}", site.during(0, 10)));
    let inquiry = inquiry.with_epsilon("1000000".parse().ok());
    let ask = |site: &Site, inquiry: &Inquiry| site.ask(inquiry.clone()).map(|row| row[..3].to_string());
    let note = |site: &Site| site.servers.analyst().preview(site, inquiry.clone()).unwrap().spending_note().unwrap();
    assert_eq!(ask(&site, &inquiry).unwrap(), "100");
    assert!(note(&site).contains("asked before at 2000-04-12") && !note(&site).contains("--fresh"));

    assert_eq!(site.revise("a", &[(1, 200), (2, 300)]).accepted, 2);
    site.restart();
    assert!(ask(&site, &inquiry).unwrap() == "100" && note(&site).contains("--fresh"));
    assert_eq!([ask(&site, &inquiry.clone().fresh(true)).unwrap(), ask(&site, &inquiry).unwrap()], ["500", "500"]);

    // A server that has lost its share can work it out again only on the same data.
    let backup = site.servers.disks[1].duplicate();
    assert_eq!(ask(&site, &inquiry.clone().fresh(true)).unwrap(), "500");
    site.upload("a", &[(3, 1)]);
    site.servers.disks[1] = backup;
    site.servers.restart(Role::Helper);
    site.servers.leader.exchange(&ToHelper(&site.servers)).unwrap();
    assert_eq!(ask(&site, &inquiry), Err(Reason::Overspent));
}

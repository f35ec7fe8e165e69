//! Tasks that grow.

use veilsum_common::{Reason, Route, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::gateway::{Fault, Readings};
use veilsum_protocol::{Amendments, Inquiry, routes};

use crate::rules::archive::archive;
use crate::rules::site::{EXACT, Site, TASK, Way, cells};

/// A further kind, a wider range, and a measure that comes before the other.
fn grown_with(privacy: &str) -> String {
    TASK.replace("[0, 1]", "[0, 2]").replace("999", "5000") + "measures.u.range = [0, 9]\n" + privacy
}

fn grown() -> String {
    grown_with(EXACT)
}

fn send(site: &Site, stream: &str, kind: u64, u: &[(i64, i64)], v: &[(i64, i64)]) -> veilsum_device::gateway::Report {
    let task = site.gateway.borrow().task().clone();
    let values = Vec::from_iter(task.measures().iter().map(|measure| if measure.name == "u" { u } else { v }.to_vec()));
    site.send(Readings::new(stream, &[kind], &values))
}

#[test]
fn an_amendment_takes_both_operators_and_starts_after_every_stored_round() {
    let site = Site::new("");
    site.upload("a", &[(1, 1), (5, 2)]);
    let [leader, helper] = Role::BOTH.map(|role| site.servers.replica(role));
    assert!(leader.amend(&grown(), 5).unwrap_err().fix().contains("--from '2000-01-09"));
    assert!(leader.amend(&grown().replace("5000", "99"), 6).unwrap_err().cause().contains("narrow"));
    let version = || site.sum(0, 9).map(|_| [leader, helper].map(|replica| replica.version().unwrap())).unwrap();
    leader.amend(&grown(), 6).unwrap();
    assert_eq!(version(), [0, 0]);
    helper.amend(&grown(), 7).unwrap();
    assert_eq!(version(), [0, 0]);
    assert!([leader, helper].iter().all(|replica| replica.status().unwrap().pending_amendment.unwrap().1.is_some()));
    helper.amend(&format!("# Approved.\n{}", grown()), 6).unwrap();
    assert_eq!(version(), [1, 1]);
}

#[test]
fn a_query_adds_up_all_versions_and_counts_each_stream_once() {
    let mut site = Site::new("");
    site.servers.add_archive(Role::Leader);
    site.upload("a", &[(1, 1)]);
    site.upload("b", &[(1, 2)]);
    site.servers.amend(&grown(), 5);
    // This gateway still speaks in terms of the first version.
    assert_eq!(site.upload("b", &[(5, 4)]), [1, 0, 0, 0, 0]);
    site.restart();
    assert_eq!(send(&site, "a", 2, &[(6, 7)], &[(6, 4000)]).accepted, 1);
    assert_eq!(send(&site, "c", 2, &[], &[(4, 8), (6, 16)]).rows(Fault::OutsideVersion), 1);
    let late = send(&site, "b", 0, &[(2, 1)], &[(2, 32), (3, 4000)]);
    assert_eq!([late.accepted, late.unmeasured, late.rows(Fault::OutsideVersion)], [1, 1, 1]);
    for _ in 0..2 {
        let select = "SUM(v), SUM(u), COUNT(u), COUNT(DISTINCT stream) FROM readings";
        assert_eq!(site.ask(format!("SELECT kind, {select} GROUP BY kind")).unwrap(), "0,39,,0,1,2,4016,7,1,2");
        assert_eq!(site.ask(format!("SELECT {select} WHERE {}", site.during(0, 5))).unwrap(), "35,,0,2");
        archive(&site).unwrap();
        site.restart();
    }
}

#[test]
fn streams_of_two_versions_do_not_open_a_gate_twice() {
    let privacy = |least: u32| format!("privacy = {{ mode = 'exact', min_streams = {least} }}\n");
    let mut site = Site::of_task(&format!("{TASK}{}", privacy(2)), 0);
    assert!(site.servers.leader.replica().amend(&grown_with(&privacy(1)), 5).is_err());
    site.servers.amend(&grown_with(&privacy(3)), 5);
    for (stream, sum) in [("a", ""), ("b", ""), ("c", "9")] {
        site.upload(stream, &[(4, 1), (5, 2)]);
        site.servers.admit();
        assert_eq!(site.sum(0, 9).unwrap(), sum);
    }
}

#[test]
fn spending_and_earlier_answers_survive_an_amendment() {
    let privacy = |epsilon: &str| format!("privacy = {{ mode = 'dp', epsilon = {epsilon}, period = '10d' }}\n");
    let mut site = Site::of_task(&format!("{TASK}{}", privacy("2")), 0);
    site.upload("a", &[(1, 1)]);
    let sum = |site: &Site, end: i64, epsilon: &str| {
        let sql = format!("SELECT SUM(v) FROM readings WHERE {}", site.during(0, end));
        site.ask(Inquiry::from(sql).with_epsilon(epsilon.parse().ok()))
    };
    let before = sum(&site, 10, "0.5").unwrap();
    let leader = site.servers.leader.replica();
    assert!(
        leader.amend(&grown_with(&privacy("3")), 10).is_err() && leader.amend(&grown_with(&privacy("1")), 15).is_err()
    );
    site.servers.amend(&grown_with(&privacy("1")), 10);
    assert_eq!((sum(&site, 10, "0.5").unwrap(), sum(&site, 20, "0.6")), (before, Err(Reason::Overspent)));
    // 4.113 scales of 10 × 5,000 / 0.5, for the wider range.
    let row: Vec<i64> = sum(&site, 20, "0.5").unwrap().split(',').map(|cell| cell.parse().unwrap()).collect();
    assert_eq!((row[2] - row[0]) / 100, 4113);
    assert!(cells(&site.servers.analyst().budget(&site).unwrap()).contains(",1,0,"));
}

#[test]
fn an_amendment_that_one_server_has_not_signed_is_not_followed() {
    let mut site = Site::new("");
    site.servers.amend(&grown(), 5);
    let forging = Way(|route: Route, body: &[u8]| {
        let reply = site.call(route, body)?;
        let Some(Amendments(mut all)) = Amendments::decode(&reply).ok().filter(|_| route == routes::AMENDMENTS) else {
            return Ok(reply);
        };
        all[0].helpers = all[0].leaders.clone();
        Ok(Amendments(all).encode())
    });
    assert_eq!(
        site.table(&site.servers.analyst(), &forging, "SELECT SUM(v) FROM readings").err(),
        Some(Reason::Tampered)
    );
    let refusal = site.gateway.borrow_mut().catch_up(&forging, &mut site.servers.rng(), &mut Default::default());
    assert_eq!(refusal.unwrap_err().reason(), Reason::Tampered);
}

#[test]
fn late_readings_of_an_earlier_version_stop_at_a_withdrawal() {
    let mut site = Site::new("");
    site.servers.amend(&grown(), 10);
    site.upload("a", &[(11, 500)]);
    site.gateway.borrow_mut().withdraw("a", 5).unwrap();
    site.send(Readings::new("a", &[0], &[vec![(12, 1)]]).or_re_enrol_from(Some(12)).rejoining(true));
    assert_eq!(site.upload_as("a", 0, None, &[(4, 2), (6, 500)]).withdrawn, 1);
    assert_eq!(site.sum(0, 20).unwrap(), "3");
}

//! Taking a stream out of every round, and off every disk.

use std::path::Path;

use veilsum_common::time::{DAY, HOUR};
use veilsum_common::{Reason, Route, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::gateway::{Fault, Readings, Report};
use veilsum_protocol::{Batch, Holdings, Statement};

use crate::common::holds;
use crate::rules::archive::archive;
use crate::rules::site::{EXACT, Site, TASK, Way};

const HOME: &str = "7 Acacia Avenue";

/// The home has a reading in an answered round, and one in a round that is not.
fn site() -> Site {
    let mut site = Site::new("");
    site.servers.add_archive(Role::Leader);
    site.upload(HOME, &[(1, 1), (5, 2)]);
    site.upload("b", &[(1, 4), (5, 8)]);
    assert_eq!(site.sum(0, 3).unwrap(), "5");
    site
}

fn rejoin(site: &Site, from: i64, values: &[(i64, i64)]) -> Report {
    site.send(Readings::new(HOME, &[0], &[values.to_vec()]).or_re_enrol_from(Some(from)).rejoining(true))
}

fn files_hold(folder: &Path, bytes: &[u8]) -> bool {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).any(|path| match path.is_dir() {
        true => files_hold(&path, bytes),
        false => std::fs::read(path).unwrap().windows(bytes.len()).any(|window| window == bytes),
    })
}

#[test]
fn an_erasure_is_held_until_it_admits_itself_and_then_leaves_nothing() {
    let mut site = site();
    let entries = Batch::decode(&site.sent.borrow()[0]).unwrap().entries;
    let Statement::Upload(upload) = Statement::decode(&entries[1].statement).unwrap() else { panic!() };
    let ciphertext = upload.runs[0].ciphertexts[0].to_le_bytes();
    archive(&site).unwrap();
    let is_filed = |site: &Site| files_hold(site.servers.archives[0].as_ref().unwrap().path(), &ciphertext);
    assert!(is_filed(&site));

    site.erase(HOME);
    assert!(
        !holds(&site.disk, HOME.as_bytes()) && !holds(&site.disk, &upload.enrolment) && !holds(&site.disk, &ciphertext)
    );
    assert_eq!(site.upload_as(HOME, 0, None, &[(1, 1), (6, 500)]).erased, 2);
    for (days, sum, unfinished) in [(27, "13", 1), (2, "12", 0)] {
        site.servers.pass(days * DAY);
        site.restart();
        site.servers.keep_house();
        archive(&site).unwrap();
        assert_eq!(site.sum(0, 9).unwrap(), sum);
        assert_eq!(
            Role::BOTH.map(|role| site.servers.replica(role).status().unwrap().unfinished_erasures),
            [unfinished; 2]
        );
    }
    for disk in site.servers.disks.iter().chain(&site.servers.high_waters) {
        assert!(!holds(disk, HOME.as_bytes()) && !holds(disk, &ciphertext));
    }
    site.restart();
    assert_eq!(
        (is_filed(&site), site.ask("SELECT SUM(v), COUNT(DISTINCT stream) FROM readings").unwrap()),
        (false, "12,1".into())
    );
    let replayed = site.post(&site.sent.borrow()[0]).unwrap();
    assert_eq!(replayed, [veilsum_protocol::Outcome::Refused(Reason::Erased); 2]);
}

#[test]
fn in_dp_mode_an_erasure_counts_at_once() {
    let site = Site::of_task(&format!("{TASK}privacy = {{ mode = 'dp', epsilon = 9000000, period = '10d' }}"), 0);
    site.upload(HOME, &[(1, 100)]);
    let inquiry = veilsum_protocol::Inquiry::from(format!("SELECT SUM(v) FROM readings WHERE {}", site.during(0, 10)));
    let ask = || site.ask(inquiry.clone().with_epsilon("1000000".parse().ok()).fresh(true)).unwrap();
    assert!(ask().starts_with("100,"));
    site.erase(HOME);
    assert!(ask().starts_with("0,"));
}

#[test]
fn a_back_dated_erasure_is_refused() {
    let site = site();
    let slow = Way(|route: Route, body: &[u8]| {
        let reply = site.call(route, body)?;
        Ok(Holdings::decode(&reply)
            .map_or(reply, |holdings| Holdings { now: holdings.now - 28 * DAY, ..holdings }.encode()))
    });
    let (rng, report) = (&mut site.servers.rng(), &mut Report::default());
    site.gateway.borrow_mut().erase(&site, HOME, rng, report).unwrap();
    site.gateway.borrow_mut().flush(&slow, rng, report, &|_, _| {}).unwrap();
    site.servers.keep_house();
    assert_eq!((report.waiting_entries, site.sum(0, 9).unwrap()), (1, "15".into()));
}

#[test]
fn a_stream_rejoins_only_after_its_erasure_and_without_its_past() {
    let mut site = site();
    site.servers.amend(&(TASK.replace("[0, 1]", "[0, 2]") + EXACT), 6);
    site.erase(HOME);
    let all = [(1, 1), (5, 2), (6, 16)];
    let report = rejoin(&site, 6, &all);
    assert_eq!([report.rows(Fault::Refused(Reason::BeingErased)), report.withdrawn], [1, 2]);
    site.servers.admit();
    assert_eq!(site.upload(HOME, &all), [1, 0, 0, 0, 0]);
    assert_eq!(site.ask("SELECT SUM(v), COUNT(DISTINCT stream) FROM readings").unwrap(), "28,2");
}

#[test]
fn restoring_both_servers_or_the_gateway_brings_no_erased_stream_back() {
    let mut site = site();
    let (backups, copy) = (site.backups(), site.disk.duplicate());
    site.erase(HOME);
    site.servers.admit();
    rejoin(&site, 6, &[(6, 16)]);
    assert_eq!(site.sum(0, 9).unwrap(), "28");
    site.restore_servers(&backups);
    site.upload("b", &[]);
    assert_eq!(site.sum(0, 9).unwrap(), "28");

    site.erase(HOME);
    site.restore_gateway(&copy);
    assert_eq!(site.upload_as(HOME, 0, None, &[(7, 500)]).accepted, 0);
    assert!(!holds(&site.disk, HOME.as_bytes()));
}

#[test]
fn a_restored_gateway_erases_the_enrolment_that_the_servers_have() {
    let mut site = Site::new("");
    let copy = site.disk.duplicate();
    site.upload(HOME, &[(1, 1)]);
    site.restore_gateway(&copy);
    let (rng, report) = (&mut site.servers.rng(), &mut Report::default());
    site.gateway.borrow_mut().catch_up(&site, rng, report).unwrap();
    site.gateway.borrow_mut().record(&[Readings::new(HOME, &[0], &[vec![(2, 2)]])], 9, rng, report).unwrap();
    site.erase(HOME);
    assert_eq!(site.sum(0, 9).unwrap(), "");
}

#[test]
fn an_enrolment_that_only_the_helper_refused_leaves_the_logs_too() {
    let mut site = Site::new("");
    site.servers.operate(Role::Helper, |operator| operator.has_revoked_cards = true);
    site.upload(HOME, &[(1, 1)]);
    site.erase(HOME);
    for is_there in [true, true, false] {
        site.servers.keep_house();
        assert_eq!(site.servers.disks.each_ref().map(|disk| holds(disk, HOME.as_bytes())), [is_there; 2]);
        site.servers.pass(7 * DAY + HOUR);
    }
}

#[test]
fn an_erasure_takes_the_digests_of_the_streams_messages() {
    let site = site();
    let mut gateway = site.gateway.borrow_mut();
    let mut deliveries = gateway.deliveries().unwrap();
    for (id, streams) in [(1, &[HOME][..]), (2, &["b"]), (3, &["b", HOME])] {
        deliveries.add(id, 7, gateway.owner_of(streams).unwrap());
    }
    let rng = &mut site.servers.rng();
    gateway.append(&[], &mut deliveries, rng).unwrap();
    gateway.erase(&site, HOME, rng, &mut Report::default()).unwrap();
    assert_eq!([1, 2, 3].map(|id| gateway.deliveries().unwrap().has(id, 7)), [false, true, false]);
    assert_eq!(gateway.owner_of(&[HOME]), None);
}

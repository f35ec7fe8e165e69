//! What requests show by their order, how large they are, and parties whose time-zone rules differ.

use std::cell::RefCell;

use veilsum_common::time::Zone;
use veilsum_common::{Reason, Route, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::gateway::{Fault, Readings, Report};
use veilsum_protocol::{Batch, Holdings, QueryPreview, Statement};
use veilsum_store::{ALL, Change, Durability, Store, Table};
use veilsum_task::Offsets;

use crate::common::ToHelper;
use crate::rules::site::{Site, TASK, TODAY, Way};

fn record(site: &Site, stream: &str, kind: u64, rounds: std::ops::Range<i64>) -> Report {
    let (values, mut report) = ([rounds.map(|round| (round, 1)).collect()], Report::default());
    let (attributes, rng) = ([kind], &mut site.servers.rng());
    site.gateway
        .borrow_mut()
        .record(&[Readings::new(stream, &attributes, &values)], i64::MAX, rng, &mut report)
        .unwrap();
    report
}

fn flush(site: &Site, way: &dyn Transport) -> Report {
    let mut report = Report::default();
    site.gateway.borrow_mut().flush(way, &mut site.servers.rng(), &mut report, &|_, _| {}).unwrap();
    report
}

#[test]
fn requests_do_not_show_the_order_of_recording_or_the_attributes() {
    let view = |streams: [(&str, u64); 3]| {
        let (site, seen) = (Site::new(""), RefCell::new(Vec::new()));
        let watched = Way(|route: Route, body: &[u8]| {
            let entries = Batch::decode(body).map(|batch| batch.entries).unwrap_or_default();
            let streams = entries.iter().flat_map(|entry| match Statement::decode(&entry.statement).unwrap() {
                Statement::Admission { terms, .. } => vec![terms.stream],
                Statement::Survey(survey) => survey.lookups.into_iter().map(|lookup| lookup.stream).collect(),
                _ => vec![],
            });
            seen.borrow_mut().push((route, body.len(), streams.collect::<Vec<String>>()));
            site.call(route, body)
        });
        for round in 1..3 {
            for &(stream, kind) in streams.iter() {
                drop(record(&site, stream, kind, round..round + 1));
            }
            assert_eq!(flush(&site, &watched).accepted, 3);
        }
        seen.take()
    };
    assert_eq!(view([("c", 0), ("a", 0), ("b", 1)]), view([("b", 0), ("c", 1), ("a", 1)]));
}

#[test]
fn batches_are_halved_until_a_proxy_takes_them() {
    let site = Site::new("");
    for stream in 0..40 {
        drop(record(&site, &stream.to_string(), 0, 0..50));
    }
    let limited = |limit: usize, route: Route, body: &[u8], onward: &dyn Transport| {
        if body.len() > limit { Err(Reason::TooLarge.into()) } else { onward.call(route, body) }
    };
    site.set_helper_down(true);
    assert_eq!(flush(&site, &Way(|route: Route, body: &[u8]| limited(9000, route, body, &site))).waiting, 2000);
    site.set_helper_down(false);
    let to_helper = Way(|route: Route, body: &[u8]| limited(2000, route, body, &ToHelper(&site.servers)));
    while site.servers.leader.exchange(&to_helper).unwrap() {}
    assert_eq!(site.servers.replica(Role::Helper).status().unwrap().readings, 2000);
    assert_eq!(flush(&site, &Way(|route: Route, body: &[u8]| limited(1500, route, body, &site))).accepted, 2000);
    assert_eq!(site.sum(0, 60).unwrap(), "2000");
}

/// In 2000, clocks went forward on 26 March in London, which is round 83, and never in Reykjavik.
#[test]
fn rounds_whose_zone_rules_are_disputed_are_neither_spent_nor_sent() {
    let site = Site::of_task(&format!("timezone = 'Europe/London'\n{TASK}"), 0);
    let outdated = Way(|route: Route, body: &[u8]| {
        let reply = site.call(route, body)?;
        let offsets = Some(Offsets::of(&Zone::named("Atlantic/Reykjavik").unwrap()));
        Ok(Holdings::decode(&reply).map_or(reply, |holdings| Holdings { offsets, ..holdings }.encode()))
    });
    record(&site, "a", 0, 1..3);
    record(&site, "a", 0, 90..91);
    let report = flush(&site, &outdated);
    assert_eq!([report.accepted, report.rows(Fault::Refused(Reason::OtherZone))], [2, 1]);
    assert_eq!(record(&site, "a", 0, 91..92).rows(Fault::Refused(Reason::OtherZone)), 1);
    assert_eq!(site.servers.replica(Role::Leader).status().unwrap().readings, 2);

    assert_eq!(flush(&site, &site).accepted, 1);
    assert_eq!(site.upload("a", &[(91, 5)]), [1, 0, 0, 0, 0]);
    assert_eq!(site.sum(0, TODAY - 2).unwrap(), "8");
}

#[test]
fn rows_that_were_recorded_under_outdated_zone_rules_are_taken_again() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 1)]);
    record(&site, "a", 0, 2..4);
    let (key, mut entry) = site.disk.first(Table::stored_as("outbox"), ALL).unwrap().unwrap();
    // The digest of the offsets follows the kind, the version, the stage and a flag.
    entry.expose_mut()[4] ^= 1;
    site.disk.commit(&[Change::Put(Table::stored_as("outbox"), key, entry)], Durability::Now).unwrap();

    assert_eq!(flush(&site, &site).rows(Fault::OutdatedZone), 2);
    site.gateway.replace(site.servers.gateway(&site.disk));
    assert_eq!(site.upload("a", &[(1, 1), (3, 2), (4, 4)]), [2, 1, 0, 0, 0]);
    assert_eq!(site.sum(0, 9).unwrap(), "7");
    site.assert_no_mask_was_reused();
}

#[test]
fn a_round_that_the_leader_takes_for_the_future_does_not_leave() {
    let site = Site::new("");
    site.upload("a", &[(1, 1)]);
    site.sent.take();
    record(&site, "a", 0, TODAY + 5..TODAY + 6);
    assert_eq!(flush(&site, &site).rows(Fault::Refused(Reason::Early)), 1);
    assert!(site.sent.borrow().is_empty());
}

#[test]
fn an_analyst_with_other_zone_rules_seals_nothing() {
    let site = Site::new("");
    site.upload("a", &[(1, 1)]);
    let outdated = Way(|route: Route, body: &[u8]| {
        let mut preview = QueryPreview::decode(&site.call(route, body)?).unwrap();
        preview.zone.digest[0] ^= 1;
        Ok(preview.encode())
    });
    assert_eq!(
        site.table(&site.servers.analyst(), &outdated, "SELECT SUM(v) FROM readings").err(),
        Some(Reason::OtherZone)
    );
    assert_eq!(site.upload("a", &[(2, 1)]), [1, 0, 0, 0, 0]);
}

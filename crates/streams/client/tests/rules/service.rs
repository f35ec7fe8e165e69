//! Uploads, seals, credentials and retention.

use std::sync::atomic::Ordering;

use veilsum_client::Analyst;
use veilsum_common::time::{DAY, HOUR};
use veilsum_common::{Error, Reason, Route, Transport};
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::{Role, Secret};
use veilsum_device::gateway::Fault;
use veilsum_party::Identity;
use veilsum_protocol::{Batch, Outcome};
use veilsum_store::Memory;

use crate::common::{SECOND_GATEWAY, holds};
use crate::rules::site::{Site, TODAY};

#[test]
fn each_kind_of_bad_upload_has_its_own_refusal() {
    let site = Site::new("");
    site.upload("a", &[(1, 10)]);
    site.upload("a", &[(2, 20)]);
    let batch = site.last_sent();
    let changed = |position: usize| {
        let mut batch = batch.clone();
        batch[position] ^= 1;
        site.post(&batch)
    };
    assert_eq!(site.post(&batch), Ok(vec![Outcome::Refused(Reason::Replay)]));
    assert_eq!(changed(2), Err(Reason::OtherTask));
    for from_end in [1, 17, 34] {
        // The helper's tag, the leader's, and the ciphertext.
        assert_eq!(changed(batch.len() - from_end), Ok(vec![Outcome::Refused(Reason::Tampered)]));
    }
    assert!((0..batch.len()).all(|len| site.post(&batch[..len]) == Err(Reason::Truncated)));
    assert!((0..batch.len()).all(|position| changed(position) != Ok(vec![Outcome::Accepted])));

    let mut many = Batch::decode(&batch).unwrap();
    many.entries = vec![many.entries[0].clone(); Batch::MAX_ENTRIES + 1];
    assert_eq!(site.post(&many.encode()), Err(Reason::TooLarge));
    assert_eq!(site.sum(0, 9).unwrap(), "30");
}

#[test]
fn a_spent_round_is_never_sent_again() {
    let site = Site::new("");
    assert_eq!(site.upload("a", &[(1, 10), (2, 20)]), [2, 0, 0, 0, 0]);
    assert_eq!(site.upload("a", &[(1, 10), (2, 21)]), [0, 1, 0, 0, 1]);
    assert_eq!(site.upload_as("a", 1, None, &[(3, 1)]).rows(Fault::OtherAttributes), 1);
    assert_eq!(site.sent.borrow().len(), 1);
}

#[test]
fn a_second_gateway_cannot_take_over_a_stream() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 10)]);
    for role in Role::BOTH {
        site.servers.operate(role, |operator| operator.trusts_second_gateway = true);
    }
    site.gateway.replace(site.servers.gateway_of(SECOND_GATEWAY, &Memory::default()));
    for _ in 0..2 {
        assert_eq!(site.upload_as("a", 0, None, &[(2, 5)]).rows(Fault::Refused(Reason::AlreadyEnrolled)), 1);
    }
    assert_eq!(site.sum(0, 9).unwrap(), "10");
}

#[test]
fn either_server_alone_can_refuse_a_credential_or_a_device() {
    for role in Role::BOTH {
        let mut site = Site::new("");
        site.upload("a", &[(1, 10)]);
        let credential = Identity::new(site.servers.task.digest(), Secret::new([99; 32]));
        let stranger = Analyst::new(site.servers.task.clone(), credential, site.servers.signing_keys());
        assert_eq!(site.ask_as(&stranger, "SELECT COUNT(*) FROM readings"), Err(Reason::Credential));

        site.servers.operate(role, |operator| operator.has_revoked_cards = true);
        assert_eq!(site.sum(0, 9), Err(Reason::Credential));
        assert_eq!(site.upload_as("b", 0, None, &[(1, 5)]).rows(Fault::Refused(Reason::Credential)), 1);

        // The refused query sealed nothing, and the refused enrolment blocks no valid one.
        site.servers.operate(role, |operator| {
            (operator.has_revoked_cards, operator.revoked_streams) = (false, vec![("a".into(), None)])
        });
        let report = site.upload_as("a", 0, None, &[(2, 7)]);
        assert_eq!((report.accepted, report.rows(Fault::Refused(Reason::Revoked))), (1, 1));
        assert_eq!(site.sum(0, 9).unwrap(), "15");
    }
}

#[test]
fn each_server_goes_by_its_own_clock() {
    let mut site = Site::new("");
    assert_eq!(site.upload_as("a", 0, None, &[(TODAY + 1, 1)]).rows(Fault::Refused(Reason::Early)), 1);
    site.servers.now.fetch_add(DAY - HOUR / 60, Ordering::Relaxed);
    assert_eq!(site.upload("a", &[]), [1, 0, 0, 0, 0]);
    site.servers.operate(Role::Leader, |operator| operator.skew = 5 * DAY);
    assert_eq!(site.sum(0, TODAY + 2), Err(Reason::WithinGrace));
    assert_eq!(site.upload("a", &[(TODAY, 1)]), [1, 0, 0, 0, 0]);
}

#[test]
fn uploads_go_on_while_the_helper_is_down() {
    let mut site = Site::new("");
    site.set_helper_down(true);
    assert_eq!(site.upload("a", &[(1, 10)]), [0, 0, 1, 0, 0]);
    site.servers.disks[0].cut_power();
    site.servers.restart(Role::Leader);
    assert_eq!(site.sum(0, 9), Err(Reason::TryAgain));
    assert_eq!(site.upload("a", &[(2, 20)]), [0, 0, 2, 0, 0]);
    assert_eq!(Batch::decode(&site.last_sent()).unwrap().entries.len(), 1);
    site.set_helper_down(false);
    assert_eq!(site.sum(0, 9).unwrap(), "30");
    assert_eq!(site.upload("a", &[]), [2, 0, 0, 0, 0]);
}

#[test]
fn a_device_recovers_from_a_key_that_expired_while_its_enrolment_waited() {
    let mut site = Site::new("");
    site.set_helper_down(true);
    site.upload("a", &[(1, 10)]);
    site.servers.operate(Role::Helper, |operator| operator.expiries.push(0));
    site.set_helper_down(false);
    site.servers.level().unwrap();
    assert_eq!(site.upload("a", &[]), [1, 0, 0, 0, 0]);
    assert_eq!(site.sum(0, 9).unwrap(), "10");
}

#[test]
fn a_purge_erases_ciphertexts_and_replays_stay_refused() {
    let mut site = Site::new("retention = '95d'");
    site.upload("a", &[]);
    site.upload("a", &[(10, 1), (60, 2)]);
    site.servers.pass(45 * DAY);
    let (batch, words) = (site.last_sent(), site.last_words());
    let (old, recent) = (&words[0], &words[1]);
    assert!(site.servers.disks.iter().all(|disk| holds(disk, old)));
    for _ in 0..3 {
        site.servers.pass(HOUR);
        site.servers.keep_house();
    }
    assert!(site.servers.disks.iter().all(|disk| !holds(disk, old) && holds(disk, recent)));
    for role in Role::BOTH {
        site.servers.restart(role);
    }
    assert_eq!(site.post(&batch), Ok(vec![Outcome::Refused(Reason::Purged)]));
    assert_eq!(site.sum(0, 70), Err(Reason::Purged));
    assert_eq!(site.ask("SELECT SUM(v) FROM readings").unwrap(), "2");
}

#[test]
fn servers_with_different_logs_of_one_length_refuse() {
    let (mut site, other) = (Site::new(""), Site::new(""));
    site.upload("a", &[(1, 10)]);
    other.upload("a", &[(1, 11)]);
    site.servers.disks[1] = other.servers.disks[1].duplicate();
    site.servers.restart(Role::Helper);
    assert_eq!(site.sum(0, 9), Err(Reason::Diverged));
}

#[test]
fn a_query_that_a_full_disk_refused_does_not_seal_later() {
    for disk in 0..2 {
        let site = Site::new("");
        site.upload("a", &[(1, 10)]);
        site.servers.disks[disk].set_full(true);
        assert_eq!(site.sum(0, 9), Err(Reason::Storage));
        site.servers.disks[disk].set_full(false);
        assert_eq!(site.upload("a", &[(2, 20)]), [1, 0, 0, 0, 0]);
    }
}

#[test]
fn a_revoked_device_can_leave_and_an_expelled_one_goes_before_the_next_seal() {
    let mut site = Site::new("");
    for (stream, value) in [("a", 1), ("b", 2), ("c", 4)] {
        site.upload(stream, &[(1, value)]);
    }
    site.servers
        .operate(Role::Leader, |operator| operator.revoked_streams = vec![("a".into(), None), ("b".into(), Some(0))]);
    site.gateway.borrow_mut().withdraw("a", 0).unwrap();
    site.upload("a", &[]);
    let analyst = site.servers.analyst();
    let preview = analyst.preview(&site, "SELECT SUM(v) FROM readings").unwrap();
    site.servers.leader.exchange(&Unplugged).unwrap_err();
    let table = preview.answer(&site, &mut site.servers.rng()).unwrap();
    assert_eq!(table.text(&table.rows()[0][0]), "4");
}

struct Unplugged;

impl Transport for Unplugged {
    fn call(&self, _: Route, _: &[u8]) -> Result<Vec<u8>, Error> {
        Err(Reason::TryAgain.into())
    }
}

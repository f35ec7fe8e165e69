use veilsum_common::time::{DAY, HOUR};
use veilsum_common::{Error, Reason, Route, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::reporter::{Options, Phase, Step};
use veilsum_protocol::{Briefing, Membership, Standing, routes};

use super::{BY_KIND, Host, TASK, TOTAL, site, uploads};
use crate::rules::site::{EXACT, TODAY};

#[test]
fn an_old_copy_gives_up_the_rounds_that_a_later_state_has_sent() {
    let mut site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    host.record(&site, 1);
    let mut copy = host.copy();
    site.servers.amend(&format!("{EXACT}{}", TASK.replace("999", "9999")), TODAY + 1);
    for value in [10, 100] {
        host.record(&site, value);
        host.next_day(&site);
    }
    copy.record(&site, 1000);
    copy.next_day(&site);
    assert_eq!((copy.device.status().phase, copy.device.status().counts.lost), (Phase::Reporting, 1));
    assert_eq!(site.settled(TOTAL), "1111,3");
}

#[test]
fn an_old_copy_waits_for_what_the_helper_has_yet_to_judge() {
    let site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    let mut copy = host.copy();
    host.record(&site, 1);
    site.servers.pass(DAY);
    site.set_helper_down(true);
    assert!(host.flush(&site).is_some() && copy.flush(&site).is_some());
    site.set_helper_down(false);
    site.servers.level().unwrap();
    site.servers.pass(HOUR);
    assert_eq!((copy.flush(&site), site.settled(TOTAL)), (None, "1,1".into()));
}

#[test]
fn an_old_copy_revises_under_a_generation_that_no_state_has_used() {
    let site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    host.next_day(&site);
    let mut copy = host.copy();
    let generations = [(&mut host, 1), (&mut copy, 2)].map(|(host, value)| {
        site.servers.pass(HOUR);
        host.record_in(&site, TODAY, value);
        assert_eq!(host.flush(&site), None);
        uploads(&site.last_sent())[0].runs[0].generation
    });
    assert!(0 < generations[0] && generations[0] < generations[1]);
}

#[test]
fn two_live_copies_never_send_the_same_round() {
    for is_enrolled in [true, false] {
        let site = site(TASK);
        let mut host = Host::begun(&site, Options::default(), &[("kind", "x")], "");
        host.device.take_voucher(&site.voucher("a", host.device.public_key().unwrap())).unwrap();
        host.save();
        if is_enrolled {
            host.run(&site);
        }
        let mut copy = host.copy();
        host.record(&site, 1);
        site.servers.pass(13 * HOUR);
        // `Host::step` fails if a mask serves two values.
        for _ in 0..20 {
            host.step(&site, &site);
            copy.step(&site, &site);
        }
        let (mut waiting, sent) = if host.device.status().refusal.is_some() { (host, 0) } else { (copy, 1) };
        assert_eq!(waiting.device.status().refusal, Some(Reason::Cloned));

        waiting.record(&site, 10);
        waiting.next_day(&site);
        assert_eq!(site.settled(TOTAL), format!("{},2", 10 + sent));
    }
}

#[test]
fn an_old_copy_that_had_withdrawn_spares_what_was_sent_after_joining_again() {
    let site = site(TASK);
    let rejoin = |host: &mut Host, kind: &str, value: i64| {
        host.device.rejoin(&[("kind", kind)], "", None, site.now(), &mut site.servers.rng()).unwrap();
        host.record(&site, value);
        host.next_day(&site);
    };
    let mut host = Host::enrolled(&site, "a");
    host.device.withdraw(None, site.now()).unwrap();
    host.next_day(&site);
    let mut copy = host.copy();
    rejoin(&mut host, "y", 1);
    rejoin(&mut copy, "x", 10);
    assert_eq!(site.settled(BY_KIND), "x,10,y,1");
}

#[test]
fn rounds_that_end_while_a_receipt_is_missing_are_not_given_up() {
    let site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    site.set_helper_down(true);
    for value in [1, 10, 100] {
        host.record(&site, value);
        site.servers.pass(DAY);
        assert!(host.flush(&site).is_some());
    }
    site.set_helper_down(false);
    site.servers.level().unwrap();
    assert_eq!((host.flush(&site), host.device.status().counts.lost), (None, 0));
    assert_eq!(site.settled(TOTAL), "111,3");
}

#[test]
fn a_briefing_from_the_future_changes_nothing() {
    struct Liar<'a>(&'a super::Site, fn(&mut Briefing, &mut Standing));
    impl Transport for Liar<'_> {
        fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
            let mut briefing = Briefing::decode(&self.0.call(route, body)?)?;
            let Membership::Enrolled(mut standing) = briefing.membership.clone() else { panic!() };
            self.1(&mut briefing, &mut standing);
            Ok(Briefing { membership: Membership::Enrolled(standing), ..briefing }.encode())
        }
    }
    let site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    host.next_day(&site);
    host.record_in(&site, TODAY, 1);
    for lie in [
        Liar(&site, |briefing, _| briefing.first_kept = 1 << 20),
        Liar(&site, |_, standing| standing.readings_end = 1 << 20),
        Liar(&site, |_, standing| standing.generation = (1 << 30) - 1),
    ] {
        host.device.flush();
        host.run_through(&site, &lie);
        assert_eq!(host.device.status().refusal, Some(Reason::Early));
    }
    host.next_day(&site);
    assert_eq!(site.settled(TOTAL), "1,2");
}

#[test]
fn an_old_copy_does_not_undo_a_withdrawal_or_a_change() {
    for withdraws in [true, false] {
        let mut site = site(TASK);
        let mut host = Host::enrolled(&site, "a");
        host.record(&site, 1);
        host.next_day(&site);
        let mut copy = host.copy();
        if withdraws {
            host.device.withdraw(None, site.now()).unwrap();
        } else {
            host.device.enrol(&[("kind", "y")], "", None, site.now(), &mut site.servers.rng()).unwrap();
        }
        host.record(&site, 10);
        host.next_day(&site);
        site.servers.amend(&format!("{EXACT}{}", TASK.replace("999", "9999")), TODAY + 2);
        copy.record(&site, 100);
        copy.next_day(&site);
        assert_eq!(copy.device.status().phase, Phase::Withdrawn);
        assert_eq!(site.settled(BY_KIND), if withdraws { "x,1" } else { "x,1,y,10" });
    }
}

#[test]
fn a_device_sends_again_what_both_servers_have_lost() {
    for loses_enrolment in [false, true] {
        let mut site = site(TASK);
        let backup = |site: &super::Site| {
            [&site.servers.disks, &site.servers.high_waters].map(|pair| pair.each_ref().map(|disk| disk.duplicate()))
        };
        let empty = backup(&site);
        let mut host = Host::enrolled(&site, "a");
        host.record(&site, 1);
        host.next_day(&site);
        let partial = backup(&site);
        host.record_in(&site, TODAY, 10);
        host.record(&site, 100);
        host.next_day(&site);
        [site.servers.disks, site.servers.high_waters] = if loses_enrolment { empty } else { partial };
        Role::BOTH.into_iter().for_each(|role| site.servers.restart(role));

        site.servers.pass(DAY);
        assert_eq!(host.flush(&site).is_some(), loses_enrolment);
        if loses_enrolment {
            assert_eq!(host.device.status().phase, Phase::NeedsVoucher);
            host.vouched(&site, "a");
        }
        assert_eq!(site.settled(TOTAL), "111,3");
    }
}

#[test]
fn a_briefing_that_is_taken_after_its_lease_is_not_used() {
    let site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    let mut copy = host.copy();
    host.record(&site, 1);
    site.servers.pass(DAY);
    host.step(&site, &site);
    let Step::Send { body, .. } = host.device.poll(site.now(), &mut site.servers.rng()) else { panic!() };
    let briefing = site.call(routes::CHECK_INS, &body).unwrap();
    site.servers.pass(HOUR / 3);
    assert_eq!(copy.flush(&site), None);
    host.device.receive(Ok(&briefing), site.now());
    host.run(&site);
    assert_eq!(host.device.status().refusal, Some(Reason::Cloned));
}

use veilsum_common::time::DAY;
use veilsum_core::Role;
use veilsum_device::reporter::Phase;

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
    assert_eq!((copy.flush(&site), site.settled(TOTAL)), (None, "1,1".into()));
}

#[test]
fn an_old_copy_revises_under_a_generation_that_no_state_has_used() {
    let site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    host.next_day(&site);
    let mut copy = host.copy();
    for (host, value) in [(&mut host, 1), (&mut copy, 2)] {
        host.record_in(&site, TODAY, value);
        assert_eq!(host.flush(&site), None);
        assert_eq!(uploads(&site.last_sent())[0].runs[0].generation, value as u32);
    }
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

use veilsum_common::time::DAY;
use veilsum_common::{Reason, Transport};
use veilsum_core::Role;
use veilsum_device::reporter::{Fault, Options, Phase, Step};
use veilsum_protocol::{Inquiry, routes};

use super::{BY_KIND, Host, Site, TASK, TOTAL, site};
use crate::rules::site::{EXACT, TODAY};

fn enrol(host: &mut Host, site: &Site, attributes: &[(&str, &str)], consent: &str) -> i64 {
    let from = host.device.enrol(attributes, consent, None, site.now(), &mut site.servers.rng()).unwrap();
    site.servers.task.calendar().round_of(from)
}

#[test]
fn new_attributes_hold_from_the_open_round_and_the_same_ones_change_nothing() {
    let site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    host.record(&site, 1);
    assert_eq!(enrol(&mut host, &site, &[("KIND", "X")], ""), TODAY);
    assert!(host.device.unsaved().is_none());
    site.servers.pass(DAY);
    host.record(&site, 10);
    assert_eq!(enrol(&mut host, &site, &[("kind", "y")], ""), TODAY + 1);
    site.servers.pass(DAY);
    enrol(&mut host, &site, &[], "");
    host.record(&site, 100);
    host.next_day(&site);
    assert_eq!(site.settled(BY_KIND), "x,1,y,10,,100");
    assert_eq!(site.ask("SELECT COUNT(DISTINCT stream) FROM readings").unwrap(), "1");
}

#[test]
fn consent_is_spelled_as_in_files() {
    let cases: [(&str, &[&str], &[&str]); 4] = [
        (
            "kind = 'one_of', max = 2, labels = ['a', 'b', 'C']",
            &["", "a", "c | A", "b|c", "d", "a|a", "a|b|c", "a|"],
            &["a", "c"],
        ),
        (
            "kind = 'weight', max = 2, max_weight = 3, labels = ['a', 'b']",
            &["a=2", "b=1|A = 3", "a", "a=4", "a=0"],
            &["a", "b"],
        ),
        ("kind = 'below', range = [0, 40]", &["", "0", "20", "99", "-5", "x", "2.5"], &["0", "19", "20", "40"]),
        (
            "kind = 'between', range = [0, 40]",
            &["10..20", "5..5", "-9..99", "20..10", "1...5", "7", "x..3"],
            &["9", "10", "20"],
        ),
    ];
    for (consent, policies, requests) in cases {
        let mut site = site(&format!("consent = {{ {consent} }}\n{TASK}"));
        for role in Role::BOTH {
            site.servers.operate(role, |operator| operator.requests = vec!["*".into()]);
        }
        let mut hosts = Vec::new();
        for (number, policy) in policies.iter().enumerate() {
            let (mut host, codes) =
                (Host::new(&site, Options::default()), site.servers.task.consent().unwrap().codes(policy));
            let enrolled = host.device.enrol(&[("kind", "x")], policy, None, site.now(), &mut site.servers.rng());
            assert_eq!(
                enrolled.map_err(|error| error.fault).err(),
                codes.is_err().then_some(Fault::BadConsent),
                "{policy}"
            );
            let Ok(codes) = codes else { continue };
            host.record(&site, 1 << number);
            hosts.push(host.vouched(&site, &format!("device {number}")));
            let (stream, codes) = (format!("file {number}"), [&[1], &codes[..]].concat());
            site.send(veilsum_device::gateway::Readings::new(&stream, &codes, &[vec![(TODAY, 1 << number)]]));
        }
        site.servers.pass(DAY);
        assert!(hosts.iter_mut().all(|host| host.flush(&site).is_none()));
        site.servers.pass(2 * DAY);
        let sums = "SELECT SUM(v) FILTER (WHERE kind = 'x'), SUM(v) FILTER (WHERE kind = 'y') FROM readings";
        let answers = requests.iter().map(|request| site.ask(Inquiry::from(sums).with_request(*request)).unwrap());
        let answers: Vec<String> = answers.collect();
        assert!(
            answers.iter().all(|both| both.split_once(',').is_some_and(|(own, files)| own == files && !own.is_empty())),
            "{answers:?}"
        );
    }
}

#[test]
fn in_dp_mode_a_change_waits_for_the_next_period_and_other_consent_pauses_the_device() {
    let rules = "privacy = { mode = 'dp', epsilon = 1000000, period = '1w' }\nconsent = { kind = 'equals', labels = ['a', 'b'] }\n";
    let mut site = site(&format!("{rules}{TASK}"));
    for role in Role::BOTH {
        site.servers.operate(role, |operator| operator.requests = vec!["*".into()]);
    }
    let mut hosts = ["moves", "objects"]
        .map(|stream| Host::begun(&site, Options::default(), &[("kind", "x")], "a").vouched(&site, stream));
    for day in TODAY..TODAY + 7 {
        if day == TODAY + 2 {
            assert_eq!(enrol(&mut hosts[0], &site, &[("kind", "y")], "a"), 105);
            assert_eq!(enrol(&mut hosts[1], &site, &[("kind", "x")], "b"), 105);
        }
        hosts[0].record(&site, 1);
        let is_left_out = hosts[1].try_record(&site, &[("v", "100")], None).unwrap().is_left_out;
        assert_eq!(is_left_out, (102..105).contains(&day));
        site.servers.pass(DAY);
        assert!(hosts.iter_mut().all(|host| host.flush(&site).is_none()));
    }
    site.servers.pass(2 * DAY);
    let sql =
        format!("SELECT kind, SUM(v) FROM readings WHERE kind IS NOT NULL AND {} GROUP BY 1", site.during(98, 107));
    let ask = |request| {
        site.ask(Inquiry::from(&sql).with_request(Some(request)).with_epsilon("400000".parse().ok())).unwrap()
    };
    assert_eq!([ask("a"), ask("b")], ["x,205,205,205,y,2,2,2", "x,200,200,200,y,0,0,0"]);
}

#[test]
fn a_device_follows_amendments_that_came_while_it_was_away() {
    let mut site = site(TASK);
    let (mut host, old_app) = (Host::enrolled(&site, "a"), Host::new(&site, Options::default()));
    let second = format!("{EXACT}{}measures.a.range = [0, 9]\n", TASK.replace("'x', 'y'", "'w', 'x', 'y'"));
    site.servers.amend(&second, TODAY + 1);
    site.servers.amend(&second.replace("999", "9999"), TODAY + 2);
    for _ in 0..3 {
        host.record(&site, 2000);
        site.servers.pass(DAY);
    }
    assert_eq!(host.try_record(&site, &[("a", "1")], None).unwrap_err().fault, Fault::UnknownName);
    assert_eq!(host.flush(&site), None);
    enrol(&mut host, &site, &[("kind", "w")], "");
    host.try_record(&site, &[("a", "1")], None).unwrap();

    let mut late = old_app;
    enrol(&mut late, &site, &[("kind", "y")], "");
    late.record(&site, 5000);
    let mut late = late.vouched(&site, "b");
    site.servers.pass(DAY);
    assert_eq!([host.flush(&site), late.flush(&site)], [None; 2]);
    assert_eq!(site.settled("SELECT kind, SUM(v), SUM(a) FROM readings GROUP BY 1"), "w,0,1,x,3998,,y,5000,");
}

#[test]
fn readings_keep_their_categories_across_an_amendment() {
    let task = |screens: &str| {
        format!("{EXACT}{TASK}dimensions.screen.values = [{screens}]\ndimensions.net.values = ['wifi']\n")
    };
    let mut site = site(&task("'home', 'help'"));
    let mut host = Host::enrolled(&site, "a");
    site.servers.amend(&format!("{}measures.a.range = [0, 9]\n", task("'cart', 'help', 'home'")), TODAY + 1);
    for _ in 0..2 {
        host.try_record(&site, &[("v", "1"), ("screen", "Home")], None).unwrap();
        host.try_record(&site, &[("v", "10"), ("screen", "help"), ("net", "wifi")], None).unwrap();
        host.record(&site, 100);
        site.servers.pass(DAY);
    }
    assert_eq!(
        host.try_record(&site, &[("v", "1"), ("screen", "cart")], None).unwrap_err().fault,
        Fault::UnknownCategory
    );
    host.next_day(&site);
    let sql = "SELECT screen, net, SUM(v), COUNT(*) FROM readings GROUP BY ALL";
    assert_eq!(site.settled(sql), "help,wifi,20,2,home,,2,2,,,200,2");
}

#[test]
fn a_device_that_has_withdrawn_stays_out_until_it_rejoins() {
    let mut site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    for value in [1, 10] {
        host.record(&site, value);
        host.next_day(&site);
    }
    host.record(&site, 100);
    host.device.withdraw(Some(site.time_of(TODAY + 1)), site.now()).unwrap();
    assert_eq!(host.device.status().phase, Phase::Withdrawing);
    assert_eq!((host.run(&site), host.device.status().phase), (None, Phase::Withdrawn));
    assert!(host.try_record(&site, &[("v", "5")], None).unwrap().is_left_out);
    let rng = &mut site.servers.rng();
    assert_eq!(host.device.enrol(&[], "", None, site.now(), rng).unwrap_err().fault, Fault::HasLeft);
    site.servers.amend(&format!("{EXACT}{}", TASK.replace("999", "9999")), TODAY + 3);
    assert_eq!(site.settled(TOTAL), "1,1");

    host.device.rejoin(&[("kind", "y")], "", None, site.now(), rng).unwrap();
    host.record(&site, 500);
    host.next_day(&site);
    assert_eq!(site.settled(BY_KIND), "x,1,y,500");
}

#[test]
fn erasing_wipes_the_device_at_once_and_its_keys_once_the_servers_agree() {
    let site = site(TASK);
    let (mut host, mut other) = (Host::enrolled(&site, "wanda"), Host::enrolled(&site, "b"));
    host.record(&site, 7);
    other.record(&site, 1);
    host.next_day(&site);
    other.run(&site);
    assert_eq!(site.settled(TOTAL), "8,2");
    let (key, mut copy) = (host.device.public_key().unwrap(), host.copy());

    site.set_helper_down(true);
    host.device.erase();
    assert_eq!((host.flush(&site), host.device.status().phase), (Some(Reason::TryAgain), Phase::Erasing));
    assert!(host.try_record(&site, &[("v", "1")], None).unwrap().is_left_out);
    site.set_helper_down(false);
    site.servers.level().unwrap();
    assert_eq!((host.flush(&site), host.device.status().phase), (None, Phase::Erased));
    assert!(!host.disk.as_ref().unwrap().windows(5).any(|bytes| bytes == b"wanda"));
    assert_eq!((copy.flush(&site), copy.device.status().phase), (None, Phase::Erased));
    assert_eq!(site.settled(TOTAL), "1,1");

    host.device.rejoin(&[], "", None, site.now(), &mut site.servers.rng()).unwrap();
    assert_ne!(host.device.public_key().unwrap(), key);
    host.vouched(&site, "wanda");
}

#[test]
fn a_revoked_device_sends_no_readings_and_can_still_leave() {
    let mut site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    site.servers.operate(Role::Leader, |operator| operator.revoked_streams = vec![("a".into(), None)]);
    site.servers.pass(DAY);
    assert_eq!((host.flush(&site), host.traffic.len()), (Some(Reason::Revoked), 3));
    host.device.erase();
    assert_eq!((host.flush(&site), host.device.status().phase), (None, Phase::Erased));
}

#[test]
fn rounds_past_retention_are_given_up_and_counted() {
    let site = site(&format!("{TASK}service.retention = '10d'\n"));
    let mut host = Host::enrolled(&site, "a");
    for _ in 0..14 {
        host.record(&site, 1);
        site.servers.pass(DAY);
    }
    assert_eq!(host.flush(&site), None);
    let status = host.device.status();
    assert_eq!((status.counts.lost + super::uploads(&site.last_sent())[0].rounds().count(), status.waiting), (14, 0));
}

#[test]
fn what_was_done_while_the_clock_was_ahead_holds_once_it_is_right() {
    for withdraws in [true, false] {
        let site = site(TASK);
        let mut host = Host::new(&site, Options::default());
        let enrol = |host: &mut Host, kind: &str| {
            host.device.enrol(&[("kind", kind)], "", None, site.now() + 30 * DAY, &mut site.servers.rng()).unwrap();
        };
        enrol(&mut host, "x");
        let mut host = host.vouched(&site, "a");
        host.record(&site, 1);
        host.next_day(&site);

        if withdraws {
            host.device.withdraw(None, site.now() + 30 * DAY).unwrap();
        } else {
            enrol(&mut host, "y");
        }
        host.next_day(&site);
        assert_eq!(host.try_record(&site, &[("v", "10")], None).unwrap().is_left_out, withdraws);
        host.next_day(&site);
        assert_eq!(site.settled(BY_KIND), if withdraws { "x,1" } else { "x,1,y,10" });
    }
}

#[test]
fn a_device_that_withdraws_before_the_helper_has_its_enrolment_sleeps_between_tries() {
    let site = site(TASK);
    let mut host = Host::begun(&site, Options::default(), &[("kind", "x")], "");
    host.device.take_voucher(&site.voucher("a", host.device.public_key().unwrap())).unwrap();
    site.set_helper_down(true);
    host.run(&site);
    host.device.withdraw(None, site.now()).unwrap();
    assert!(host.run(&site) > Some(site.now()) && host.device.status().phase == Phase::Withdrawing);

    site.set_helper_down(false);
    site.servers.level().unwrap();
    host.next_day(&site);
    assert_eq!(host.device.status().phase, Phase::Withdrawn);
}

#[test]
fn a_wrong_clock_neither_invents_rounds_nor_silences_a_device() {
    let site = site(TASK);
    let mut host = Host::new(&site, Options::default());
    host.device.enrol(&[], "", Some(site.now()), site.now() + 300 * DAY, &mut site.servers.rng()).unwrap();
    let mut host = host.vouched(&site, "a");
    host.record(&site, 1);
    host.skew = -300 * DAY;
    assert!(host.run(&site) > Some(host.now(&site)));
    host.skew = 0;
    host.next_day(&site);
    assert_eq!(site.settled(TOTAL), "1,1");
}

#[test]
fn a_device_that_is_erased_while_its_voucher_is_being_refused_is_done() {
    let site = site(TASK);
    let mut host = Host::begun(&site, Options::default(), &[], "");
    host.device.take_voucher(&site.voucher("a", host.device.public_key().unwrap())).unwrap();
    site.servers.pass(2 * DAY);
    let enrolment = loop {
        match host.device.poll(site.now(), &mut site.servers.rng()) {
            Step::Send { path, body } if path == routes::UPLOADS.path => break body,
            Step::Send { body, .. } => {
                host.device.receive(Ok(&site.call(routes::CHECK_INS, &body).unwrap()), site.now())
            }
            _ => host.save(),
        }
    };
    host.device.erase();
    host.device.receive(Ok(&site.call(routes::UPLOADS, &enrolment).unwrap()), site.now());
    site.servers.pass(DAY);
    assert_eq!((host.run(&site), host.device.status().phase), (None, Phase::Erased));
}

#[test]
fn leaving_and_joining_again_while_the_clock_is_ahead_loses_nothing() {
    let site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    host.next_day(&site);
    let ahead = site.now() + 3 * DAY;
    host.skew = 3 * DAY;
    host.device.withdraw(None, ahead).unwrap();
    host.run(&site);
    host.device.rejoin(&[("kind", "x")], "", None, ahead, &mut site.servers.rng()).unwrap();
    host.skew = 0;
    for _ in 0..6 {
        host.record(&site, 1);
        host.next_day(&site);
    }
    assert_eq!((host.device.status().phase, site.settled(BY_KIND)), (Phase::Reporting, "x,6".into()));
}

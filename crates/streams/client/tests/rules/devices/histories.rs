//! Generated lives of one device, with power cuts at every step and a network that loses and repeats messages.

use std::collections::BTreeMap;

use rand::RngExt;
use veilsum_common::time::{DAY, HOUR};
use veilsum_core::Role;
use veilsum_device::reporter::{Fault, Options, Phase};

use super::{Host, TASK, rotate, site_with};
use crate::rules::site::{EXACT, TODAY};

#[test]
fn every_stored_reading_counts_once_and_no_mask_serves_two_values() {
    let histories = if std::env::var_os("VEILSUM_THOROUGH").is_some() { 200 } else { 40 };
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    (number("VEILSUM_FIRST_HISTORY", 0)..).take(number("VEILSUM_HISTORIES", histories) as usize).for_each(live);
}

fn live(seed: u64) {
    let mut site = site_with(TASK, seed);
    let (rng, mut options) = (&mut site.servers.rng(), Options::default());
    (options.is_scheduled, options.rounds_per_upload) = (rng.random_bool(0.7), rng.random_range(1..5));
    options.kept_rounds = rng.random_range(0..6);
    let mut host = Host::begun(&site, options, &[("kind", "x")], "");
    // Each round's total, and the kind from each round on.
    let (mut totals, mut kinds) = (BTreeMap::<i64, i64>::new(), BTreeMap::from([(i64::MIN, Some("x"))]));
    let (mut amended, mut limit) = (TODAY, 999);
    site.servers.network.lock().unwrap().faults = 0.15;

    for _ in 0..120 {
        let (now, today) = (site.now(), site.servers.task.calendar().round_of(site.now()));
        let is_stored = rng.random_bool(0.9);
        match rng.random_range(0..100) {
            0..35 => {
                let (round, value) = (today - rng.random_range(-6..4).max(0), rng.random_range(0..10));
                match host.device.record(&[("v", &value.to_string())], Some(site.time_of(round)), now) {
                    Ok(recorded) if is_stored && !recorded.is_left_out => *totals.entry(round).or_default() += value,
                    Ok(_) => {}
                    Err(error) => assert!(error.fault == Fault::TooOld && round < today, "{seed}"),
                }
            }
            35..40 => {
                let kind = ["x", "y"][rng.random_range(0..2)];
                host.device.rejoin(&[("kind", kind)], "", None, now, rng).unwrap();
                if is_stored {
                    kinds.insert(today, Some(kind));
                }
            }
            40..42 => {
                let from = today - rng.random_range(0..3);
                host.device.withdraw(Some(site.time_of(from)), now).unwrap();
                if is_stored {
                    (_, _) = (totals.split_off(&from), kinds.split_off(&from));
                    kinds.insert(from, None);
                }
            }
            42..45 if amended < today + 1 => {
                let faults = std::mem::take(&mut site.servers.network.lock().unwrap().faults);
                site.set_helper_down(false);
                site.servers.level().unwrap();
                (amended, limit) = (rng.random_range(today.max(amended + 1)..today + 3), limit + 1);
                site.servers.amend(&format!("{EXACT}{}", TASK.replace("999", &limit.to_string())), amended);
                site.servers.network.lock().unwrap().faults = faults;
            }
            45..47 => rotate(&mut site, Role::BOTH[rng.random_range(0..2)]),
            47..50 => site.servers.restart(Role::BOTH[rng.random_range(0..2)]),
            50..55 => site.set_helper_down(rng.random_bool(0.3)),
            55..62 => {
                let delayed = site.servers.network.lock().unwrap().delayed.pop();
                drop(delayed.map(|(route, body)| site.servers.deliver(route, &body)));
            }
            62..70 => host.device.flush(),
            _ => site.servers.pass(rng.random_range(1..30) * HOUR),
        }
        if is_stored {
            host.save();
        } else {
            host = host.copy();
        }
        if rng.random_bool(0.3) {
            offer_voucher(&mut host, &site);
        }
        for _ in 0..rng.random_range(0..8) {
            host.step(&site, &site);
        }
        if rng.random_bool(0.15) {
            host = host.copy();
        }
        drop(site.servers.level());
    }

    site.servers.network.lock().unwrap().faults = 0.0;
    site.set_helper_down(false);
    site.servers.pass(DAY);
    let is_done = (0..3).any(|_| {
        site.servers.level().unwrap();
        offer_voucher(&mut host, &site);
        host.flush(&site).is_none()
    });
    let status = host.device.status();
    assert!(is_done && (status.waiting, status.counts.lost) == (0, 0), "{seed}: {status:?}");
    assert!(matches!(status.phase, Phase::Reporting | Phase::Withdrawn), "{seed}: {status:?}");

    let row = |(&round, total): (&i64, &i64)| {
        let kind = kinds.range(..=round).next_back().unwrap().1.unwrap();
        format!("{},{kind},{total}", site.servers.task.calendar().format(round))
    };
    let expected: Vec<String> = totals.iter().filter(|(_, total)| **total > 0).map(row).collect();
    let sql = "SELECT time, kind, SUM(v) FROM readings GROUP BY ALL HAVING SUM(v) > 0 ORDER BY 1";
    assert_eq!(site.settled(sql), expected.join(","), "{seed}");
    assert_eq!(site.servers.accusations.into_inner(), 0);
}

fn offer_voucher(host: &mut Host, site: &super::Site) {
    host.device.take_voucher(&site.voucher("a", host.device.public_key().unwrap())).unwrap();
}

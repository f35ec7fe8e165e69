//! Streams that pass every check at upload, and fail in a lane that only queries check.

use std::process::Command;
use std::time::Duration;

use veilsum_common::{Cancellation, Reason, Route, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::gateway::{Fault, Readings};
use veilsum_engine::archive::Driver;
use veilsum_protocol::{AuditDigests, Entry, Outcome, Statement, TwoPartyMessage, routes};

use super::cheater::{Cheater, Claim, KeyPair, post};
use super::{
    HONEST, INCOME, KIND, ROUNDS, assert_only_the_honest_count, honest_values, plain, site, site_with, status, totals,
};
use crate::common::ToHelper;
use crate::rules::site::{Site, TODAY, Way, cells};

/// The words of `v` in `income`'s two wide lanes.
const WIDE_WORDS: [std::ops::Range<usize>; 2] = [4..5, 5..6];

/// This visits both wide lanes around the cheater.
const RANGE: &str = "income BETWEEN 19984 AND 20010";

fn expected() -> Result<String, Reason> {
    Ok(plain(INCOME, 19_984..=20_010, 0..ROUNDS))
}

/// Enrols a stream, and has the servers accept 7 in each round, as `spoil` leaves that.
fn cheat(site: &Site, income: u128, alter: impl FnOnce(&mut KeyPair), spoil: impl FnOnce(Claim) -> Claim) -> Cheater {
    let mut cheater = Cheater::new(site, "cheat", &[41, income, 0], |keys| alter(&mut keys[INCOME]));
    let claim = spoil(cheater.encrypt((0, 0), 0, &[&[7][..]; ROUNDS as usize]));
    let outcomes = post(site, [cheater.admission(site), cheater.entry(&claim)]);
    assert!(outcomes.iter().all(|outcome| outcome.is_stored()), "{outcomes:?}");
    cheater
}

#[track_caller]
fn assert_expelled(site: &Site) {
    assert_eq!(status(site).first_expelled, ["cheat"]);
    assert_only_the_honest_count(site);
}

#[test]
fn a_bad_ciphertext_in_either_wide_lane() {
    for (words, income) in WIDE_WORDS.into_iter().zip([19_990, 20_008]) {
        for error in [1, i64::MIN] {
            let site = site();
            cheat(&site, income, |_| {}, |claim| claim.shifted(3, words.clone(), error));
            assert_eq!(site.ask(totals(&site, RANGE)), expected());
            assert_expelled(&site);
        }
    }
}

#[test]
fn a_bad_ciphertext_that_only_one_part_of_a_request_visits() {
    let site = site();
    cheat(&site, 20_008, |_| {}, |claim| claim.shifted(3, WIDE_WORDS[1].clone(), 1));
    let parts = ["kind = 0", RANGE, "income = 20007"].map(|filter| totals(&site, filter).sql).join(";");
    let answers =
        site.servers.analyst().preview_joint(&site, parts).unwrap().answer_each(&site, &mut site.servers.rng());
    let honest = [plain(KIND, 0..=0, 0..ROUNDS), expected().unwrap(), plain(INCOME, 20_007..=20_007, 0..ROUNDS)];
    assert_eq!(Vec::from_iter(answers.unwrap().iter().map(cells)), honest);
    assert_expelled(&site);
}

#[test]
fn a_bad_key_in_a_wide_lane_even_for_a_count() {
    let alterations: [fn(&mut KeyPair); 3] = [
        |keys| keys.wake_sibling(20_008),
        |keys| keys.set_indicators(3, [20_008, 0], 2),
        |keys| keys.set_indicators(2, [20_008 >> 4, 0], 0),
    ];
    for alter in alterations {
        let site = site();
        cheat(&site, 20_008, alter, |claim| claim);
        assert_eq!(site.ask(format!("SELECT COUNT(*) FROM readings WHERE {RANGE}")), Ok("16".into()));
        assert_expelled(&site);
    }
}

#[test]
fn a_point_at_an_undeclared_code_under_declared_ancestors() {
    let site = site();
    cheat(&site, 100_005, |_| {}, |claim| claim);
    assert_eq!(site.ask(totals(&site, "income = 100000")), Ok(plain(INCOME, 100_000..=100_000, 0..ROUNDS)));
    assert_expelled(&site);
}

#[test]
fn errors_that_cancel_count_as_honest_until_a_query_tells_their_rounds_apart() {
    for by_day in ["GROUP BY time ORDER BY time", "weighted"] {
        let mut site = site();
        cheat(&site, 20_008, |_| {}, |claim| claim.shifted(1, 5..6, 1 << 50).shifted(6, 5..6, -1 << 50));
        assert_eq!((site.ask(totals(&site, "income = 20008")), status(&site).expelled), (Ok("56,1".into()), 0));
        // Its rounds are sealed by now, and its keys' digest and walk are cached.
        let sql = match by_day {
            "weighted" => format!(
                "SELECT SUM(v) FILTER (WHERE {}), COUNT(*) FROM readings WHERE income = 20008",
                site.during(0, 4)
            ),
            grouping => format!("SELECT SUM(v) FROM readings WHERE income = 20008 {grouping}"),
        };
        assert!(site.ask(sql).unwrap().chars().all(|own| matches!(own, ',' | '0')));
        assert_expelled(&site);
        site.restart();
        assert_expelled(&site);
    }
}

#[test]
fn archived_rounds_are_checked_however_each_server_has_cut_them() {
    // The spoilt round is in both archives, in one, or in none; and the window lies on both sides of the cut.
    for (roles, round) in [(&Role::BOTH[..], 1), (&[Role::Leader], 1), (&[Role::Helper], 6), (&Role::BOTH, 9)] {
        let mut site = site();
        let mut cheater = cheat(&site, 20_008, |_| {}, |claim| claim.shifted(round % 8, 5..6, i64::from(round < 8)));
        for &role in roles {
            site.servers.add_archive(role);
            site.servers.replica(role).archive(site.servers.clock(role), &|| false).unwrap();
            assert!(site.servers.replica(role).status().unwrap().archived.count() >= 8);
        }
        let late = cheater.encrypt((0, 0), 9, &[&[7]]).shifted(0, 5..6, i64::from(round == 9));
        assert_eq!(post(&site, [cheater.entry(&late)]), [Outcome::Accepted]);
        // An honest revision waits in memory, in the middle of archived rounds.
        for value in [3, honest_values(3)[0][2].1] {
            assert_eq!(
                site.send(Readings::new("honest-3", &HONEST[3], &[vec![(2, value)], vec![]]).revising(true)).revised,
                1
            );
        }
        let sql = format!("SELECT SUM(v), COUNT(DISTINCT stream) FROM readings WHERE {RANGE}");
        assert_eq!(site.ask(&sql), expected());
        assert_expelled(&site);
        let by_day =
            site.ask(format!("SELECT SUM(v) FROM readings WHERE {RANGE} GROUP BY time ORDER BY time")).unwrap();
        let days = (0..ROUNDS).map(|round| plain(INCOME, 19_984..=20_010, round..round + 1).replace(",2", ""));
        assert_eq!((by_day, status(&site).expelled), (days.collect::<Vec<String>>().join(","), 1));
    }
}

#[test]
#[ignore = "needs the Python environment that scripts/test_python.sh makes"]
fn archived_rounds_are_checked_on_spark() {
    let mut site = site();
    cheat(&site, 20_008, |_| {}, |claim| claim.shifted(1, 5..6, 1));
    site.servers.executor = Some(|| {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../target/python/bin/python"));
        let settings = r#"{"spark.master": "local[2]", "spark.driver.host": "127.0.0.1"}"#;
        command.args(["-m", "veilsum.spark"]).env("VEILSUM_SPARK_CONF", settings);
        Box::new(Driver::new(command, Duration::from_secs(240), |line| eprintln!("{line}")))
    });
    site.servers.add_archive(Role::Leader);
    site.servers.replica(Role::Leader).archive(site.servers.clock(Role::Leader), &|| false).unwrap();
    assert!(site.servers.replica(Role::Leader).status().unwrap().archived.count() >= 8);
    assert_eq!((site.ask(totals(&site, RANGE)), status(&site).first_expelled), (expected(), vec!["cheat".to_owned()]));
}

#[test]
fn in_dp_mode_the_query_pays_once_for_the_data_without_the_stream() {
    let site = site_with("privacy = { mode = 'dp', epsilon = 1000000000, period = '1d' }");
    cheat(&site, 20_008, |_| {}, |claim| claim.shifted(3, 5..6, 1 << 50));
    let inquiry = totals(&site, RANGE).with_epsilon("400000000".parse().ok());
    let sum = |answer: Result<String, Reason>| answer.unwrap().split(',').next().unwrap().to_owned();
    for _ in 0..2 {
        assert_eq!(sum(site.ask(inquiry.clone())), sum(expected()));
    }
    let budget = site.servers.analyst().budget(&site).unwrap();
    assert!(crate::rules::site::cells(&budget).contains("400000000,600000000"), "{budget:?}");
    assert_eq!(status(&site).first_expelled, ["cheat"]);
}

#[test]
fn an_expelled_stream_loses_its_held_changes_and_may_send_nothing_more() {
    let mut site = site();
    let mut cheater = cheat(&site, 20_008, |_| {}, |claim| claim.shifted(3, 5..6, 1));
    site.ask(totals(&site, "kind = 0")).unwrap();
    let [held, later] = [(1, 0), (0, 20)].map(|(generation, round)| cheater.encrypt((0, generation), round, &[&[9]]));
    assert_eq!(post(&site, [cheater.entry(&held)]), [Outcome::Held]);
    assert_eq!(site.ask(totals(&site, RANGE)), expected());
    site.restart();
    assert_eq!(post(&site, [cheater.entry(&later)]), [Outcome::Refused(Reason::Expelled)]);
    site.servers.admit();
    assert_expelled(&site);
}

/// Only a leader that deviates does this to an honest stream.
fn accuse(site: &Site, stream: &str) -> Outcome {
    let log = site.servers.log.lock().unwrap().clone();
    let entries = log.iter().flat_map(super::leader::entries_of);
    let ids = entries.filter_map(|entry| match Statement::decode(&entry.statement).unwrap() {
        Statement::Admission { terms, .. } if terms.stream == stream => Some(terms.id),
        _ => None,
    });
    super::leader::log_directly(site, Entry::new(Statement::AuditFailures(ids.collect()).encode()))
}

#[test]
fn a_gateway_reports_an_expulsion_and_comes_back_by_erasing() {
    let site = site();
    assert_eq!(accuse(&site, "honest-0"), Outcome::Accepted);
    let values = [vec![(TODAY - 9, 1)], vec![]];
    let readings = Readings::new("honest-0", &HONEST[0], &values);
    assert_eq!(site.send(readings).rows(Fault::Refused(Reason::Expelled)), 1);
    site.erase("honest-0");
    assert_eq!(site.send(readings.or_re_enrol_from(Some(TODAY - 10)).rejoining(true)).accepted, 1);
    assert_eq!(status(&site).expelled, 0);
}

#[test]
fn many_invalid_streams_are_expelled_only_once_the_operator_allows_it() {
    let mut site = site();
    for stream in ["a", "b", "c", "d"] {
        let mut cheater = Cheater::enrolled(&site, stream, &[41, 20_008, 0]);
        let claim = cheater.encrypt((0, 0), 0, &[&[7]]).shifted(0, 5..6, 1);
        assert_eq!(post(&site, [cheater.entry(&claim)]), [Outcome::Accepted]);
    }
    assert_eq!(site.ask(totals(&site, RANGE)), Err(Reason::Internal));
    let found = site.servers.leader.replica().status().unwrap();
    assert_eq!((found.expelled, found.last_invalid.concat()), (0, "abcd".into()));
    site.servers.operate(Role::Leader, |operator| operator.expel_percent = Some(50));
    assert_eq!((site.ask(totals(&site, RANGE)), status(&site).expelled), (expected(), 4));
}

#[test]
fn a_faulty_server_cannot_expel_many_streams_even_a_few_at_a_time() {
    for (at_a_time, expelled) in [(5, 0), (2, 2)] {
        assert_eq!(expelled_by_a_helper_that_garbles(at_a_time), expelled);
    }
}

fn expelled_by_a_helper_that_garbles(streams: usize) -> u64 {
    let site = site();
    let faulty = Way(|route: Route, body: &[u8]| {
        let reply = ToHelper(&site.servers).call(route, body)?;
        let Ok(mut turn) = TwoPartyMessage::decode(&reply) else { return Ok(reply) };
        let mut found = AuditDigests::decode(&turn.step).unwrap();
        found.digests.iter_mut().filter(|digest| **digest != 0).take(streams).for_each(|digest| *digest ^= 1);
        turn.step = found.encode();
        Ok(turn.encode())
    });
    let leader = Way(|route: Route, body: &[u8]| match route == routes::QUERIES {
        true => site.servers.leader.answer(
            body,
            site.servers.clock(Role::Leader),
            &faulty,
            &mut site.servers.rng(),
            &Cancellation::default(),
        ),
        false => site.call(route, body),
    });
    let (analyst, rng) = (site.servers.analyst(), &mut site.servers.rng());
    let refusal = analyst.preview(&leader, totals(&site, RANGE)).unwrap().answer(&leader, rng).unwrap_err();
    assert!(refusal.cause().contains("a server may be faulty"), "{refusal}");
    site.servers.leader.replica().status().unwrap().expelled
}

#[test]
fn nobody_is_expelled_from_a_task_without_wide_lanes() {
    let site = Site::new("");
    site.upload("a", &[(1, 5)]);
    accuse(&site, "a");
    assert_eq!((status(&site).expelled, site.sum(0, 9)), (0, Ok("5".into())));
}

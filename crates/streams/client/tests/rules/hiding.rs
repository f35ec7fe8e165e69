//! Exact mode.

mod model;

use std::cell::RefCell;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use veilsum_common::{Reason, Route, Transport, random_key};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::gateway::Readings;
use veilsum_protocol::{Answer, Batch, Opener, Purpose, QueryPreview, Share, TwoPartyMessage, routes};

use crate::common::{ToHelper, at};
use crate::rules::site::{Site, Way};

const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\nattributes.kind.range = [0, 3]\n\
                    measures = { a.range = [-99, 99], b.range = [0, 99] }\nprivacy = { mode = 'exact', min_streams = 4 }\n";

/// Enrols `streams` of a kind, each with a = 10 and b = 1 in these rounds.
fn add(site: &Site, streams: usize, kind: u64, with_a: &[i64], with_b: &[i64]) {
    let values =
        [(with_a, 10), (with_b, 1)].map(|(rounds, value)| rounds.iter().map(|&round| (round, value)).collect());
    for number in 0..streams {
        let stream = &format!("{kind} {with_a:?} {with_b:?} {number}");
        assert!(site.send(Readings::new(stream, &[kind], &values)).accepted > 0);
    }
}

#[test]
fn groups_are_shown_from_exactly_min_streams_on() {
    let site = Site::of_task(TASK, 0);
    // However many readings they have.
    add(&site, 3, 0, &[1, 2, 3, 4, 5], &[]);
    add(&site, 4, 1, &[1], &[]);
    add(&site, 5, 2, &[1], &[]);
    let select = "SUM(a), AVG(a), COUNT(a), COUNT(*), COUNT(DISTINCT stream) FROM readings";
    assert_eq!(
        site.ask(format!("SELECT kind, {select} GROUP BY kind")).unwrap(),
        "1,40,10.000000,4,4,4,2,50,10.000000,5,5,5"
    );
    for kind in [0, 3] {
        assert_eq!(site.ask(format!("SELECT {select} WHERE kind = {kind}")).unwrap(), ",,,,");
    }
    assert_eq!(site.ask("SELECT kind FROM readings GROUP BY kind").unwrap(), "1,2");
    assert_eq!(site.ask("SELECT day(time), COUNT(*) FROM readings GROUP BY 1").unwrap(), "4,12");
}

#[test]
fn each_aggregate_is_gated_by_the_streams_that_have_a_value_for_it() {
    let site = Site::of_task(TASK, 0);
    add(&site, 3, 0, &[1, 2], &[1]);
    add(&site, 2, 0, &[1], &[]);
    add(&site, 1, 1, &[1], &[2]);
    let second_day = format!("time = {}", at(&site.servers.task, 2));
    for (aggregate, expected) in [
        ("SUM(a)", "90"),
        ("SUM(b)", "4"),
        ("SUM(b) FILTER (WHERE kind = 0)", ""),
        ("COUNT(b) FILTER (WHERE kind = 0)", ""),
        ("COUNT(*) FILTER (WHERE kind = 0)", "8"),
        ("COUNT(DISTINCT stream) FILTER (WHERE kind = 1)", ""),
        (&format!("COUNT(*) FILTER (WHERE {second_day})"), "4"),
        (&format!("AVG(a) FILTER (WHERE {second_day})"), ""),
        // A factor of zero is a filter too, and a part of a sum is not passed off as the whole.
        ("SUM(a * CASE WHEN kind = 1 THEN 1 ELSE 0 END)", ""),
        ("SUM(CASE WHEN kind = 1 THEN a ELSE 1 END)", ""),
        ("SUM(CASE WHEN kind = 0 THEN a ELSE 0 END)", "80"),
        ("SUM(a * CASE WHEN kind = 1 THEN 2 ELSE 1 END)", ""),
    ] {
        assert_eq!(site.ask(format!("SELECT {aggregate} FROM readings")).unwrap(), expected, "{aggregate}");
    }
    let by_kind = "CASE WHEN kind = 0 THEN b ELSE 0 END";
    assert_eq!(
        site.ask(format!("SELECT COUNT({by_kind}), COUNT(CASE WHEN kind = 1 THEN b ELSE 0 END) FROM readings"))
            .unwrap(),
        ","
    );
    assert_eq!(site.ask("SELECT COUNT(*) FILTER (WHERE b IS NULL) FROM readings"), Err(Reason::Invalid));
    // A zero that the query itself makes hides nothing.
    assert_eq!(site.ask("SELECT kind, SUM(a * kind), SUM(b) FROM readings GROUP BY kind").unwrap(), "0,0,");
}

/// All that the leader tells an analyst, with the two shares added up.
fn analysts_view(site: &Site, sql: &str) -> (Vec<Vec<u8>>, Vec<u64>) {
    let (heard, totals) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    let rng = || ChaCha8Rng::seed_from_u64(1);
    let listening = Way(|route: Route, body: &[u8]| {
        let reply = site.call(route, body)?;
        if route != routes::QUERIES {
            // The estimated time varies with the machine's load.
            let without_time = |preview| QueryPreview { microseconds: 0, ..preview }.encode();
            heard.borrow_mut().push(QueryPreview::decode(&reply).map_or(reply.clone(), without_time));
            return Ok(reply);
        }
        let (answer, question) = (Answer::decode(&reply)?, &Batch::decode(body)?.entries[0].statement);
        let opener = Opener::new(&random_key(&mut rng())?);
        let [leader, helper] = Role::BOTH.map(|role| {
            let share = opener.open(
                &site.servers.task.digest(),
                Purpose::Share(role),
                question,
                &answer.envelopes[role.index()],
            );
            Share::decode(share.unwrap().expose()).unwrap().words
        });
        assert!(
            leader.iter().chain(&helper).all(|&word| (word as i64).unsigned_abs() > 1 << 32),
            "a share is not uniform"
        );
        totals.borrow_mut().extend(leader.iter().zip(helper).map(|(one, other)| one.wrapping_add(other)));
        heard.borrow_mut().push(answer.coverage);
        Ok(reply)
    });
    let analyst = site.servers.analyst();
    for sql in [&format!("EXPLAIN {sql}"), sql] {
        analyst.preview(&listening, sql).unwrap().answer(&listening, &mut rng()).unwrap();
    }
    (heard.take(), totals.take())
}

#[test]
fn the_analysts_messages_are_the_same_for_a_small_group_and_for_none() {
    let sites = [0, 1].map(|seed| Site::of_task(TASK, seed));
    for site in &sites {
        add(site, 8, 0, &[20, 21, 22, 24, 32, 34, 36, 38], &[20]);
    }
    // Of another kind, and before, among and after the others' days; or within a group that is shown.
    add(&sites[0], 3, 1, &[17, 21, 23, 30], &[23]);
    add(&sites[1], 3, 0, &[32, 34, 36, 38], &[]);
    let select = "SELECT kind, time, SUM(a), AVG(b), COUNT(DISTINCT stream) FILTER (WHERE kind = 1) FROM readings";
    let [day_20, day_38] = [20, 38].map(|round| at(&sites[0].servers.task, round));
    let before = |round: i64| format!("time < {}", at(&sites[0].servers.task, round));
    for filter in [
        format!("{} OR time > {day_38}", before(32)),
        sites[0].during(10, 32),
        sites[0].during(23, 24),
        before(20),
        format!("{} OR time = {day_20}", before(16)),
    ] {
        let [small, none] =
            sites.each_ref().map(|site| analysts_view(site, &format!("{select} WHERE {filter} GROUP BY ALL")));
        assert_eq!(small, none, "{filter}");
    }
}

#[test]
fn no_single_query_sets_a_few_streams_apart() {
    let site = Site::of_task(TASK, 0);
    add(&site, 5, 0, &[1, 2], &[1]);
    add(&site, 4, 1, &[1, 2], &[]);
    add(&site, 1, 1, &[3], &[1]);
    add(&site, 1, 2, &[1], &[]);
    let third_day = format!("time = {}", at(&site.servers.task, 3));
    for (query, expected) in [
        ("SUM(a * CASE WHEN kind = 2 THEN 1000000 ELSE 1 END) FROM readings", ""),
        ("SUM(a), SUM(a) FILTER (WHERE kind <> 2) FROM readings", ",190"),
        ("COUNT(*) - COUNT(*) FILTER (WHERE kind <> 2) FROM readings", ""),
        ("COUNT(DISTINCT stream), COUNT(DISTINCT stream) FILTER (WHERE kind < 2) FROM readings", ",10"),
        ("SUM(CASE WHEN kind = 2 THEN 1000000 ELSE 1 END) FROM readings", ""),
        // No one total has a small part, and yet the first two less the third are kind 2.
        (
            "SUM(a) FILTER (WHERE kind IN (0, 2)), SUM(a) FILTER (WHERE kind IN (1, 2)), \
             SUM(a) FILTER (WHERE kind < 2) FROM readings",
            ",,190",
        ),
        (&format!("SUM(a * CASE WHEN {third_day} THEN 1000 ELSE 1 END) FROM readings"), ""),
        (&format!("SUM(a) FROM readings HAVING SUM(a) FILTER (WHERE NOT {third_day}) > 0"), ""),
        ("SUM(a) FROM readings ORDER BY SUM(a) FILTER (WHERE kind < 2)", ""),
        // Kind 1 has five streams, and only one of them has b.
        ("SUM(a), SUM(b), SUM(b) FILTER (WHERE kind = 0) FROM readings WHERE kind < 2", "190,,5"),
        // Pivots: with an empty remainder, with an empty column, and with a small remainder that no total uses.
        (
            "SUM(a) FILTER (WHERE kind = 0), SUM(a) FILTER (WHERE kind = 1), SUM(a) FROM readings WHERE kind <> 2",
            "100,90,190",
        ),
        ("SUM(a) FILTER (WHERE kind = 3), SUM(a), COUNT(*) FROM readings", ",200,21"),
        (
            "kind < 9, SUM(CASE WHEN kind = 0 THEN a ELSE 0 END), SUM(a) FILTER (WHERE kind = 1) FROM readings GROUP BY 1",
            "true,100,90",
        ),
        // A cell is small in its own row.
        ("day(time), SUM(a * (kind + 1)) FROM readings GROUP BY 1", "4,,5,130"),
    ] {
        assert_eq!(site.ask(format!("SELECT {query}")).unwrap(), expected, "{query}");
    }
}

#[test]
fn one_round_of_other_streams_does_not_pad_a_small_cell() {
    let site = Site::of_task(TASK, 0);
    add(&site, 4, 0, &[1, 2, 3], &[]);
    add(&site, 4, 1, &[1, 2, 3], &[]);
    add(&site, 1, 2, &[1, 2, 3], &[]);
    let first_day = format!("time = {}", at(&site.servers.task, 1));
    for (query, expected) in [
        (format!("SUM(a) FILTER (WHERE kind = 2 OR {first_day}) FROM readings"), ""),
        (format!("SUM(a * CASE WHEN kind = 2 OR {first_day} THEN 1000000 ELSE 1 END) FROM readings"), ""),
        (format!("SUM(a) FILTER (WHERE kind = 1 OR {first_day}) FROM readings"), "170"),
        // Kind 2 is set apart only in the row in which its factor differs.
        (
            format!("SUM(a * CASE WHEN kind = 2 AND {first_day} THEN 2 ELSE 1 END) FROM readings GROUP BY time"),
            ",90,90",
        ),
    ] {
        assert_eq!(site.ask(format!("SELECT {query}")).unwrap(), expected, "{query}");
    }
}

#[test]
fn the_analyst_cannot_tell_which_cell_is_small_or_that_an_unused_one_is() {
    let sites = [[4, 4, 1, 0], [4, 4, 0, 1], [4, 2, 0, 3], [4, 4, 0, 0]].map(|sizes| {
        let site = Site::of_task(TASK, 0);
        for (streams, kind) in sizes.into_iter().zip(0..) {
            add(&site, streams, kind, &[1], &[]);
        }
        site
    });
    let totals = |sql: &str| sites.each_ref().map(|site| analysts_view(site, sql).1);
    let [one, other, several, none] =
        totals("SELECT SUM(a * (kind + 1)), AVG(a), COUNT(*) FROM readings GROUP BY time");
    assert!(one == other && one == several && one != none, "{one:?} {other:?} {several:?}");
    let pivot = "SUM(CASE WHEN kind = 0 THEN a ELSE 0 END), SUM(a) FILTER (WHERE kind = 1)";
    let [one, _, _, none] = totals(&format!("SELECT {pivot} FROM readings GROUP BY time"));
    assert!(one == none && one.contains(&40), "{one:?} {none:?}");
}

#[test]
fn a_sum_over_buckets_is_not_hidden_by_a_cell_that_it_multiplies_by_zero() {
    let site = Site::of_task(&TASK.replace("a.range = [-99, 99]", "a = { range = [-99, 99], buckets = [20] }"), 0);
    add(&site, 4, 0, &[1], &[]);
    add(&site, 1, 1, &[1], &[]);
    assert_eq!(site.ask("SELECT SUM(CASE WHEN kind = 0 AND a < 20 THEN 1 ELSE 0 END) FROM readings").unwrap(), "4");
    assert_eq!(site.ask("SELECT SUM(CASE WHEN a >= 20 THEN 0 END) FROM readings").unwrap(), "");
}

#[test]
fn a_cell_is_not_empty_just_because_its_device_has_moved_on() {
    let site = Site::of_task(TASK, 0);
    add(&site, 4, 0, &[1, 2], &[]);
    for (kind, round) in [(1, 1), (0, 2)] {
        site.send(Readings::new("mover", &[kind], &[vec![(round, 7)], vec![]]).or_re_enrol_from(Some(round)));
    }
    assert_eq!(site.ask("SELECT SUM(a) FROM readings").unwrap(), "94");
    assert_eq!(site.ask("SELECT SUM(a * CASE WHEN kind = 1 THEN 1000 ELSE 1 END) FROM readings").unwrap(), "");
}

#[test]
fn a_hidden_count_is_null_and_so_is_what_is_made_from_it() {
    let site = Site::of_task(TASK, 0);
    add(&site, 3, 0, &[1], &[1]);
    // With too few streams in the whole task, the plan has no rounds.
    assert_eq!(
        site.ask("SELECT COUNT(*), COUNT(DISTINCT stream) FROM readings WHERE time < '2000-01-05'").unwrap(),
        ","
    );
    add(&site, 4, 0, &[2], &[]);
    assert_eq!(site.ask("SELECT COUNT(*), COUNT(b), COUNT(*) - COUNT(b) FROM readings").unwrap(), "7,,");
    assert_eq!(site.ask("SELECT kind FROM readings GROUP BY kind HAVING COUNT(b) = 0").unwrap(), "");
    // The query alone makes this one zero.
    assert_eq!(site.ask("SELECT COUNT(*) FILTER (WHERE kind = 1) FROM readings GROUP BY kind").unwrap(), "0");
}

#[test]
fn an_open_window_reaches_a_reading_far_from_the_rest() {
    let site = Site::of_task(TASK, 0);
    add(&site, 4, 0, &[50], &[]);
    add(&site, 1, 0, &[-9000, 97], &[]);
    assert_eq!(site.ask("SELECT SUM(a) FROM readings").unwrap(), "60");
    assert_eq!(
        site.ask("SELECT time, SUM(a) FROM readings WHERE time > '1800-01-01' AND kind = 1 GROUP BY time").unwrap(),
        ""
    );
}

#[test]
fn a_device_that_has_re_enrolled_counts_once() {
    let site = Site::of_task(TASK, 0);
    let send = |device: u64, kind: u64, round: i64| {
        let (stream, values) = (&device.to_string(), &[vec![(round, 10)], vec![]]);
        assert_eq!(site.send(Readings::new(stream, &[kind], values).or_re_enrol_from(Some(round))).accepted, 1);
    };
    for device in 0..4 {
        send(device, u64::from(device == 0) * 2, 1);
        send(device, 1, 2);
        send(device, u64::from(device == 0) * 2, 3);
        send(device, 3, 4);
    }
    // Three devices, with six enrolments between them.
    assert_eq!(site.ask(format!("SELECT SUM(a) FROM readings WHERE kind = 0 AND {}", site.during(1, 4))).unwrap(), "");
    let [first, second] = [1, 2].map(|round| at(&site.servers.task, round));
    let either = format!("FILTER (WHERE kind IN (0, 2) AND time = {first} OR kind = 1 AND time = {second})");
    assert_eq!(site.ask(format!("SELECT COUNT(DISTINCT stream) {either} FROM readings")).unwrap(), "4");

    // Kind 1 has no stream by the row's window, though it has four by the filter's.
    let sql = format!("SELECT SUM(a) FILTER (WHERE time = {second}) FROM readings WHERE kind = 1 GROUP BY kind");
    let (_, totals) = analysts_view(&site, &sql);
    assert!(!totals.is_empty() && totals.iter().all(|&total| total == 0), "{totals:?}");
}

#[test]
fn the_helper_gives_no_share_to_a_leader_that_skips_the_gates() {
    let site = Site::of_task(TASK, 0);
    add(&site, 4, 0, &[1], &[]);
    let servers = &site.servers;
    let skipping = Way(|route: Route, body: &[u8]| {
        if route != routes::PEER_TURNS {
            return ToHelper(servers).call(route, body);
        }
        let reply =
            servers.deliver(route, &TwoPartyMessage { step: Vec::new(), ..TwoPartyMessage::decode(body)? }.encode());
        assert!(reply.is_err());
        reply
    });
    assert_eq!(site.ask_through(&skipping, "SELECT SUM(a) FROM readings"), Err(Reason::Internal));
}

#[test]
fn lost_and_repeated_messages_give_the_right_answer_or_none() {
    let (site, mut answers) = (Site::of_task(TASK, 0), 0);
    add(&site, 3, 0, &[1], &[1]);
    add(&site, 4, 1, &[1], &[]);
    let servers = &site.servers;
    // Earlier requests turn up in the middle of later tries.
    let unsteady = Way(|route: Route, body: &[u8]| {
        let delayed = servers.has_fault().then(|| servers.network.lock().unwrap().delayed.pop()).flatten();
        for (route, body) in delayed.into_iter().filter(|(route, _)| *route != routes::QUERIES) {
            drop(servers.deliver(route, &body));
        }
        ToHelper(servers).call(route, body)
    });
    servers.network.lock().unwrap().faults = 0.06;
    for _ in 0..80 {
        match site.ask_through(&unsteady, "SELECT kind, SUM(a), SUM(b) FROM readings GROUP BY kind") {
            Ok(answer) => {
                assert_eq!(answer, "1,40,");
                answers += 1;
            }
            Err(reason) => assert_eq!(reason, Reason::TryAgain),
        }
    }
    assert!((8..72).contains(&answers), "{answers}");
}

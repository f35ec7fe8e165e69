//! Exact mode: totals that are hidden for the sake of other parts.

use std::sync::Mutex;

use veilsum_common::{Cancellation, Route, Transport};
use veilsum_core::Role;
use veilsum_device::gateway::Readings;
use veilsum_protocol::routes;

use super::{ask, tables};
use crate::common::ToHelper;
use crate::rules::site::{Site, Way};

const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
                    attributes = { area.range = [0, 2], kind.range = [0, 2] }\nmeasures.v.range = [0, 9]\n\
                    privacy = { mode = 'exact', min_streams = 4 }\n";

const ROLLUP: &str = "SELECT area, kind, SUM(v) FROM readings GROUP BY ALL; \
                      SELECT area, SUM(v) FROM readings GROUP BY ALL; SELECT SUM(v) FROM readings";

/// Adds streams that have a 1 in each of `rounds`.
fn add(site: &Site, streams: usize, codes: [u64; 2], rounds: &[i64]) {
    let values = [rounds.iter().map(|&round| (round, 1)).collect()];
    for number in 0..streams {
        assert!(site.send(Readings::new(&format!("{codes:?} {rounds:?} {number}"), &codes, &values)).accepted > 0);
    }
}

/// For each area, the streams of each kind.
fn site_of(task: &str, areas: &[&[usize]]) -> Site {
    let site = Site::of_task(task, 0);
    for (kinds, area) in areas.iter().zip(0..) {
        kinds.iter().zip(0..).for_each(|(&streams, kind)| add(&site, streams, [area, kind], &[1]));
    }
    site
}

#[test]
fn a_subtotal_is_null_where_the_groups_hidden_under_it_hold_too_few_streams() {
    let cases: [(&[&[usize]], &str); 5] = [
        (&[&[4, 5], &[6]], "0,0,4,0,1,5,1,0,6 | 0,9,1,6 | 15"),
        (&[&[2, 2], &[6]], "1,0,6 | 0,4,1,6 | 10"),
        // The total less all that is shown would be the one stream.
        (&[&[2, 3], &[6, 1]], "1,0,6 | 0,5,1, | "),
        (&[&[6, 1], &[3]], "0,0,6 | 0, | 10"),
        (&[&[6, 1], &[2]], "0,0,6 | 0, | "),
    ];
    for (areas, expected) in cases {
        let site = site_of(TASK, areas);
        assert_eq!(ask(&site, ROLLUP), expected);
        let backwards = Vec::from_iter(ROLLUP.rsplit(';')).join(";");
        assert_eq!(ask(&site, backwards), Vec::from_iter(expected.rsplit(" | ")).join(" | "));
    }
}

#[test]
fn groups_in_wide_lanes_are_pooled_too() {
    let site = site_of(&TASK.replace("kind.range = [0, 2]", "kind.range = [0, 100000]"), &[&[2, 3], &[6, 1]]);
    assert_eq!(ask(&site, ROLLUP.replace("readings", "readings WHERE kind < 3")), "1,0,6 | 0,5,1, | ");
}

#[test]
fn a_note_says_why() {
    let answers = tables(&site_of(TASK, &[&[2, 3], &[6, 1]]), ROLLUP).unwrap();
    let has_note = answers.iter().map(|table| table.notes().iter().any(|note| note.contains("other totals")));
    assert_eq!(Vec::from_iter(has_note), [false, true, true]);
}

#[test]
fn parts_hide_each_others_totals_only_where_they_could_be_subtracted() {
    let site = site_of(TASK, &[&[5, 1], &[4]]);
    add(&site, 4, [2, 0], &[2]);
    add(&site, 1, [2, 1], &[3]);
    let [first, second, third] = [1, 2, 3].map(|round| site.during(round, round + 1));
    let sum = |filter: &str| format!("SELECT SUM(v) FROM readings WHERE {filter};");
    for (parts, expected) in [
        (sum("area = 0") + &sum("area = 0 AND kind = 0"), " | 5"),
        (sum("area = 0") + &sum("area = 1"), "6 | 4"),
        (sum("area = 0") + &sum("area < 2"), "6 | 10"),
        (sum("area = 2") + &sum(&format!("area = 2 AND NOT ({third})")), " | 4"),
        (sum(&first) + &sum(&format!("kind = 0 AND {second}")), "10 | 4"),
        (sum("area = 0") + "SELECT time::date, COUNT(*) FROM readings WHERE area = 1 GROUP BY 1", "6 | 2000-01-04,4"),
        (sum("area = 0") + "SELECT kind FROM readings GROUP BY kind", "6 | 0"),
        (sum("area = 0") + "SELECT COUNT(*) FILTER (WHERE kind = 0) FROM readings WHERE area = 0", " | 5"),
        // No one of these has a small part beside another, and yet the first two less the third are one stream.
        (sum("area = 0") + &sum("area = 1") + &sum("area < 2 AND kind = 0"), " | 4 | 9"),
        (
            "SELECT area, SUM(v) FROM readings GROUP BY 1; SELECT COUNT(*) FROM readings GROUP BY area".into(),
            "0,6,1,4,2,5 | 6,4,5",
        ),
    ] {
        assert_eq!(ask(&site, &parts), expected, "{parts}");
    }
}

#[test]
fn parts_that_share_a_round_need_one_index() {
    let indexes = "indexes = [{ attributes = ['area'] }, { attributes = ['kind'] }]\n";
    let site = Site::of_task(&format!("{TASK}{indexes}"), 0);
    add(&site, 4, [1, 2], &[1, 2]);
    let by = |key: &str, round: i64| {
        format!("SELECT {key}, SUM(v) FROM readings WHERE {} GROUP BY 1;", site.during(round, round + 1))
    };
    assert_eq!(ask(&site, by("area", 1) + &by("kind", 2)), "1,4 | 2,4");
    assert!(tables(&site, by("area", 1) + &by("kind", 1)).unwrap_err().cause().contains("no index has all"));
}

#[test]
fn a_device_that_has_moved_between_small_groups_counts_once_in_their_pool() {
    let site = Site::of_task(TASK, 0);
    add(&site, 4, [1, 0], &[1, 2]);
    for (device, kind, round) in (0..3).flat_map(|device| [(device, 0, 1), (device, 1, 2)]) {
        let (stream, codes, values) = (device.to_string(), [0, kind], [vec![(round, 1)]]);
        site.send(Readings::new(&stream, &codes, &values).or_re_enrol_from(Some(round)));
    }
    assert_eq!(ask(&site, ROLLUP), "1,0,8 | 1,8 | ");
}

#[test]
fn the_servers_messages_have_the_same_sizes_whichever_groups_are_small() {
    let fleets: [&[&[usize]]; 3] = [&[&[4, 4], &[4]], &[&[2, 3], &[6, 1]], &[&[12]]];
    let sizes = fleets.map(|areas| {
        let (site, sizes) = (site_of(TASK, areas), Mutex::new(Vec::new()));
        let servers = &site.servers;
        let to_helper = Way(|route: Route, body: &[u8]| {
            let reply = ToHelper(servers).call(route, body)?;
            sizes.lock().unwrap().extend((route == routes::PEER_TURNS).then_some([body.len(), reply.len()]));
            Ok(reply)
        });
        let to_leader = Way(|route: Route, body: &[u8]| match route {
            routes::QUERIES => {
                let now = servers.clock(Role::Leader);
                servers.leader.answer(body, now, &to_helper, &mut servers.rng(), &Cancellation::default())
            }
            _ => servers.deliver(route, body),
        });
        let analyst = servers.analyst();
        analyst.preview_joint(&to_leader, ROLLUP).unwrap().answer_each(&to_leader, &mut servers.rng()).unwrap();
        sizes.into_inner().unwrap()
    });
    assert!(sizes[0].len() > 4 && sizes[0] == sizes[1] && sizes[0] == sizes[2], "{sizes:?}");
}

#[test]
fn categories_are_pooled_by_who_reported() {
    let site = Site::of_task(&format!("{TASK}dimensions.screen.values = ['home']\n"), 0);
    let task = site.gateway.borrow().task().clone();
    let mut values = vec![Vec::new(); task.measures().len()];
    values[task.cells()].push((1, 1));
    for (stream, codes) in [[0, 0], [0, 0], [0, 1], [0, 1], [1, 0], [1, 0], [1, 0], [1, 0], [1, 1]].iter().enumerate() {
        site.send(Readings::new(&stream.to_string(), codes, &values));
    }
    let parts = "SELECT screen, area, kind, SUM(v) FROM readings GROUP BY ALL; \
                 SELECT screen, area, SUM(v) FROM readings GROUP BY ALL; SELECT SUM(v) FROM readings";
    assert_eq!(ask(&site, parts), "home,1,0,4 | home,0,4 | ");
}

#[test]
fn a_request_with_too_many_checks_is_refused() {
    let site = Site::of_task(&TASK.replace("kind.range = [0, 2]", "kind.range = [0, 2000]"), 0);
    add(&site, 4, [0, 0], &Vec::from_iter(0..90));
    let by = |key: &str| format!("SELECT SUM(v) FROM readings WHERE area = 0 GROUP BY {key};");
    let refusal = tables(&site, by("time") + &by("kind") + &by("kind, time")).unwrap_err();
    assert!(refusal.cause().contains("checks"), "{refusal}");
}

//! The noise against the worst that one stream can do. Neighbouring data sets get the same noise
//! here, so the difference of their answers is the difference of their totals.

use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;
use veilsum_core::codec::Decode;
use veilsum_core::noise::Noise;
use veilsum_core::{Role, Secret};
use veilsum_device::Device;
use veilsum_engine::{Accounts, Backend, Blinding, Draft, Standalone};
use veilsum_protocol::{Plan, Protection, Share};
use veilsum_sql::{Inquiry, Query};
use veilsum_task::Task;

/// Round 0 is Monday 2000-01-03, and a period is four rounds.
const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\nattributes.kind.range = [0, 1]\n\
                    measures = { up = { range = [0, 7], variance = true, buckets = [2, 5] }, both.range = [-5, 5] }\n[privacy]\nmode = 'dp'\nepsilon = 9\nperiod = '4d'\n";
const WINDOW: &str = "time >= '2000-01-03' AND time < '2000-01-11'";

/// Each aggregate, and whether a stream can move it as far as its noise allows for.
const AGGREGATES: [(&str, bool); 19] = [
    ("SUM(up)", true),
    ("SUM(both)", true),
    ("SUM(up * -2.5)", true),
    ("COUNT(*)", true),
    ("COUNT(both)", true),
    ("COUNT(DISTINCT stream)", true),
    ("AVG(up)", true),
    ("SUM(up), COUNT(*), COUNT(DISTINCT stream)", true),
    ("SUM(up + 3)", true),
    ("STDDEV(up)", true),
    ("VARIANCE(2 * up - 9)", true),
    ("histogram(up)", true),
    ("approx_quantile(up, 0.5), COUNT(*)", true),
    (
        "COUNT(*) FILTER (WHERE up < 2), COUNT(*) FILTER (WHERE up < 5), COUNT(*) FILTER (WHERE up >= 5 AND kind = 1)",
        false,
    ),
    ("SUM(coalesce(both, 2))", false),
    ("SUM(up * CASE WHEN kind = 0 THEN 5 ELSE -4 END)", false),
    ("SUM(both * CASE WHEN dayofweek(time) = 5 THEN 9 ELSE 1 END)", false),
    ("SUM(up) FILTER (WHERE kind = 1)", false),
    ("COUNT(DISTINCT stream) FILTER (WHERE kind = 0 OR dayofweek(time) = 6)", false),
];

/// Both servers, with one stream.
fn engines(task: &Task, kind: u64, policy: &str, readings: &[Vec<(i64, i64)>]) -> [Standalone; 2] {
    let codes = [vec![kind], task.consent().map_or(Vec::new(), |consent| consent.codes(policy).unwrap())].concat();
    let (mut device, enrolments) =
        Device::enrol(&task.without_checks(), "s", &codes, &mut ChaCha8Rng::seed_from_u64(kind)).unwrap();
    let upload = device.upload(task, readings).unwrap();
    Role::BOTH.map(|role| {
        let mut engine = Standalone::new(task, role, Backend::fastest());
        engine.enrol(enrolments[role.index()].expose()).and_then(|()| engine.ingest(&upload)).unwrap();
        engine
    })
}

/// One stream that reports throughout a period, with every value at an end of its range.
fn worlds(task: &Task, period: i64, policy: &str) -> Vec<[Standalone; 2]> {
    let world = |kind: u64, [both, up]: [i64; 2]| {
        // In the second period, one value is missing.
        let readings = [(both, 4 - period), (up, 4)]
            .map(|(value, rounds)| (0..rounds).map(|round| (4 * period + round, value)).collect());
        engines(task, kind, policy, &readings)
    };
    (0..3).flat_map(|kind| [[-5, 0], [5, 7], [-5, 7]].map(|values| world(kind, values))).collect()
}

fn noisy_totals(task: &Task, engines: &[Standalone; 2], plan: &[u8]) -> Vec<i64> {
    let [leader, helper] = Role::BOTH.map(|role| {
        let draft = engines[role.index()].share(plan, &Blinding::new(&Secret::new([1; 32]), &[0; 32]), &|_| {});
        let Ok(Draft::AwaitingCharge(awaiting)) = draft else { panic!("{draft:?}") };
        let paid = Accounts::new(task).pay(awaiting.charge()).unwrap();
        Share::decode(&awaiting.release(paid, &Secret::new([role.index() as u8; 32])).unwrap()).unwrap().words
    });
    leader.iter().zip(helper).map(|(one, other)| one.wrapping_add(other) as i64).collect()
}

/// Under one server's noise alone: ε for Laplace's, and ρ for Gauss's.
fn loss(one: &[i64], other: &[i64], noise: &[Noise]) -> f64 {
    let cell = |((one, other), noise): ((&i64, &i64), &Noise)| {
        let scales =
            (one - other).abs() as f64 * f64::from(noise.scale().denominator()) / noise.scale().numerator() as f64;
        if let Noise::Laplace(_) = noise { scales } else { scales * scales / 2.0 }
    };
    one.iter().zip(other).zip(noise.iter().cycle()).map(cell).sum()
}

fn worst_loss(task: &Task, query: &Query<'_>, worlds: &[[Standalone; 2]]) -> f64 {
    let prepared = query.plan(&worlds[0][0].coverage(&query.rounds())).unwrap();
    let Protection::Noise { noise, .. } = Plan::decode(prepared.message()).unwrap().protection else { panic!() };
    let answers: Vec<Vec<i64>> = worlds.iter().map(|world| noisy_totals(task, world, prepared.message())).collect();
    answers.iter().flat_map(|one| answers.iter().map(|other| loss(one, other, &noise))).fold(0.0, f64::max)
}

const DELTAS: [&str; 2] = ["", "delta = 1e-6"];

/// What epsilon 0.5 costs.
fn charged(task: &Task) -> f64 {
    task.budget().unwrap().accounting().cost("0.5".parse().unwrap()) as f64 / 1e24
}

fn parse<'a>(task: &'a Task, sql: &str) -> Query<'a> {
    Query::parse(task, Inquiry::from(sql).with_epsilon("0.5".parse().ok()), 0).unwrap()
}

#[track_caller]
fn assert_tight(loss: f64, charged: f64, what: &str) {
    assert!((0.999..1.0 + 1e-9).contains(&(loss / charged)), "{what}: loses {loss}, and is charged {charged}");
}

#[test]
fn without_groups_only_the_selected_rounds_count_and_each_once() {
    let windows = [WINDOW, "time = '2000-01-04'", "time >= '2000-01-04' AND time < '2000-01-08'"];
    let aggregates = [
        "SUM(up)",
        "SUM(both)",
        "SUM(up * -2.5)",
        "SUM(up + 3)",
        "COUNT(*)",
        "COUNT(DISTINCT stream)",
        "COUNT(*) FILTER (WHERE up >= 5)",
        "AVG(up)",
        "STDDEV(up)",
        "histogram(up)",
        "SUM(both * CASE WHEN dayofweek(time) = 2 THEN 9 ELSE 1 END)",
    ];
    for delta in DELTAS {
        let task = Task::parse(&format!("{TASK}{delta}")).unwrap();
        let worlds = worlds(&task, 0, "");
        for (window, grouping) in
            windows.iter().flat_map(|own| ["", "GROUP BY time", "GROUP BY kind"].map(|by| (own, by)))
        {
            for aggregates in aggregates {
                let sql = format!("SELECT {aggregates} FROM readings WHERE kind = 1 AND {window} {grouping}");
                assert_tight(
                    worst_loss(&task, &parse(&task, &sql), &worlds),
                    charged(&task),
                    &format!("{sql} {delta}"),
                );
            }
        }
    }
}

#[test]
fn factors_of_both_signs_and_a_split_are_paid_for_in_full() {
    for delta in DELTAS {
        let task = Task::parse(&format!("{TASK}{delta}")).unwrap();
        // The stream is at one end of its range on Tuesday, and at the other on the other days.
        let contrary = |kind: u64, [tuesday, other]: [i64; 2]| {
            let up = (0..4).map(|round| (round, if round == 1 { tuesday } else { other })).collect();
            engines(&task, kind, "", &[Vec::new(), up])
        };
        let mut worlds = worlds(&task, 0, "");
        worlds.extend((0..2).flat_map(|kind| [[0, 7], [7, 0]].map(|values| contrary(kind, values))));
        let by_day = "SUM(up * CASE WHEN dayofweek(time) = 2 THEN -2 ELSE 1 END)";
        let by_kind = "SUM(up * CASE WHEN kind = 0 THEN 5 ELSE -4 END)";
        let sign = "SUM(CASE WHEN kind = 0 THEN 1 ELSE -1 END)";
        let in_buckets = format!("{sign} FILTER (WHERE up < 2), {sign} FILTER (WHERE up >= 5)");
        for (aggregates, grouping) in [(by_day, ""), (by_day, "GROUP BY kind"), (by_kind, ""), (&in_buckets, "")] {
            let sql = format!("SELECT {aggregates} FROM readings WHERE {WINDOW} AND time < '2000-01-07' {grouping}");
            assert_tight(worst_loss(&task, &parse(&task, &sql), &worlds), charged(&task), &format!("{sql} {delta}"));
        }
        let sql = format!(
            "SELECT AVG(up), COUNT(DISTINCT stream) FROM readings WHERE {WINDOW} GROUP BY kind ORDER BY SUM(up)"
        );
        let inquiry = Inquiry::from(&sql).with_epsilon("0.5".parse().ok()).with_split("5,0.3".parse().unwrap());
        assert_tight(worst_loss(&task, &Query::parse(&task, inquiry, 0).unwrap(), &worlds), charged(&task), &sql);
    }
}

#[test]
fn the_lifetime_is_charged_what_a_stream_loses_over_the_whole_window() {
    for delta in DELTAS {
        let task = Task::parse(&format!("{TASK}{delta}")).unwrap();
        let world = |kind: u64, values: [i64; 2]| {
            engines(&task, kind, "", &values.map(|value| (0..12).map(|round| (round, value)).collect()))
        };
        let worlds = Vec::from_iter((0..2).flat_map(|kind| [[-5, 0], [5, 7]].map(|values| world(kind, values))));
        // One bucket over three periods, weeks that each span two, days, and periods that are cut short.
        for rest in [
            "time < '2000-01-15' AND kind = 1",
            "time < '2000-01-15' GROUP BY kind",
            "time < '2000-01-15' GROUP BY kind, date_trunc('week', time)",
            "time < '2000-01-15' GROUP BY kind, time",
            "time < '2000-01-08' AND kind = 1",
            "time < '2000-01-13' AND kind = 1 GROUP BY date_trunc('week', time)",
        ] {
            for aggregates in ["SUM(up)", "SUM(both)", "AVG(up)", "histogram(up)"] {
                let sql = format!("SELECT {aggregates} FROM readings WHERE time >= '2000-01-03' AND {rest}");
                let query = parse(&task, &sql);
                let charge = query.plan(&worlds[0][0].coverage(&query.rounds())).unwrap().charge().unwrap();
                assert_tight(
                    worst_loss(&task, &query, &worlds),
                    charge.lifetime.unwrap() as f64 / 1e24,
                    &format!("{sql} {delta}"),
                );
                if rest == "time < '2000-01-15' AND kind = 1" {
                    assert_eq!(charge.lifetime, Some(charge.price.cost * if delta.is_empty() { 3 } else { 9 }));
                }
            }
        }
    }
}

#[test]
fn no_neighbour_loses_more_than_is_charged_and_the_worst_loses_that() {
    for delta in DELTAS {
        let task = Task::parse(&format!("{TASK}{delta}")).unwrap();
        let charged = charged(&task);
        let periods = [0, 1].map(|period| worlds(&task, period, ""));
        for grouping in
            ["", "GROUP BY kind", "GROUP BY kind, time", "GROUP BY kind, date_trunc('week', time)", "GROUP BY time"]
        {
            for (aggregates, is_tight) in AGGREGATES {
                let sql = format!("SELECT {aggregates} FROM readings WHERE {WINDOW} {grouping}");
                let query = Query::parse(&task, Inquiry::from(&sql).with_epsilon("0.5".parse().ok()), 0).unwrap();
                let worst = periods.iter().map(|worlds| worst_loss(&task, &query, worlds)).fold(0.0, f64::max);
                assert!(worst <= charged * (1.0 + 1e-9), "{sql} {delta}: {worst}");
                if is_tight && ["GROUP BY kind", "GROUP BY kind, time"].contains(&grouping) {
                    assert!(worst > 0.999 * charged, "{sql} {delta}: {worst}");
                }
            }
        }
    }
}

/// Like [`worlds`], with values in all three cells of a dimension, or in some. `up` is never 0 here.
fn worlds_with_a_dimension(task: &Task) -> Vec<[Standalone; 2]> {
    const NONE: i64 = i64::MAX;
    let values =
        [[-5, -5, -5, 1, 1, 1], [5, 5, 5, 7, 7, 7], [-5, 5, NONE, NONE, 7, 1], [0, NONE, NONE, NONE, NONE, NONE]];
    let world = |kind: u64, values: [i64; 6]| {
        let declared = values.map(|value| (0..4).filter(|_| value != NONE).map(|round| (round, value)).collect());
        engines(task, kind, "", &[&vec![Vec::new(); 3], &declared[..]].concat())
    };
    (0..2).flat_map(|kind| values.map(|values| world(kind, values))).collect()
}

#[test]
fn with_a_dimension_the_worst_neighbour_has_its_extreme_in_every_cell() {
    let by_category = [
        ("SUM(up) FILTER (WHERE screen = 'a')", true),
        ("SUM(up * CASE screen WHEN 'a' THEN 3 ELSE -2 END)", true),
        ("histogram(up) FILTER (WHERE screen IS NOT NULL)", true),
        ("COUNT(*) FILTER (WHERE up < 2), COUNT(*) FILTER (WHERE up >= 5 AND screen = 'b')", false),
        ("SUM(both) FILTER (WHERE screen = 'b' OR kind = 1)", false),
    ];
    for delta in DELTAS {
        let text = format!("{}{delta}\n[dimensions.screen]\nvalues = ['a', 'b']", TASK.replace("[0, 7]", "[1, 7]"));
        let task = Task::parse(&text).unwrap();
        let (worlds, charged) = (worlds_with_a_dimension(&task), charged(&task));
        for grouping in ["", "GROUP BY screen", "GROUP BY kind", "GROUP BY kind, screen IS NULL, time"] {
            for (aggregates, is_tight) in AGGREGATES.into_iter().chain(by_category) {
                if aggregates.contains("DISTINCT") && grouping.contains("screen") {
                    continue;
                }
                let sql = format!("SELECT {aggregates} FROM readings WHERE {WINDOW} {grouping}");
                let query = Query::parse(&task, Inquiry::from(&sql).with_epsilon("0.5".parse().ok()), 0).unwrap();
                let worst = worst_loss(&task, &query, &worlds);
                assert!(worst <= charged * (1.0 + 1e-9), "{sql} {delta}: {worst}");
                assert!(!is_tight || !grouping.contains("kind") || worst > 0.999 * charged, "{sql} {delta}: {worst}");
            }
        }
        for (aggregates, grouping) in
            [("SUM(up)", ""), ("SUM(both)", "GROUP BY screen"), ("AVG(up)", "GROUP BY screen, time")]
        {
            let sql = format!("SELECT {aggregates} FROM readings WHERE kind = 1 AND {WINDOW} {grouping}");
            assert_tight(worst_loss(&task, &parse(&task, &sql), &worlds), charged, &format!("{sql} {delta}"));
        }
    }
}

#[test]
fn a_change_of_consent_at_the_largest_weight_loses_what_is_charged() {
    let task = Task::parse(&format!("{TASK}[consent]\nkind = 'weight'\nmax = 2\nmax_weight = 3")).unwrap();
    let sql = format!("SELECT SUM(up), COUNT(*) FROM readings WHERE {WINDOW} GROUP BY kind");
    let query = Query::parse(&task, Inquiry::from(sql).with_epsilon("0.5".parse().ok()).with_request("a"), 0).unwrap();
    let worlds: Vec<[Standalone; 2]> =
        ["", "a=1", "b=1|a=3", "b=3"].into_iter().flat_map(|policy| worlds(&task, 0, policy)).collect();
    let worst = worst_loss(&task, &query, &worlds);
    assert!((0.4995..0.500001).contains(&worst), "{worst}");
}

//! Honest devices pass every check, whatever their task, and what they send adds up as in the clear.

use std::sync::atomic::Ordering;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_common::Reason;
use veilsum_core::Role;
use veilsum_device::gateway::Readings;
use veilsum_protocol::Inquiry;
use veilsum_task::{Devices, Task};

use crate::rules::site::{EXACT, Site, TASK};

/// Each kind of consent, a request, and policies with the weight that they give it.
type Policies = (&'static str, Option<&'static str>, &'static [(&'static str, i64)]);

const CONSENTS: [Policies; 7] = [
    ("", None, &[("", 1)]),
    ("consent = { kind = 'equals', labels = ['b'] }", Some("b"), &[("b", 1), ("", 0)]),
    (
        "consent = { kind = 'one_of', max = 3, labels = ['a', 'b', 'c'] }",
        Some("b"),
        &[("c|a|b", 1), ("b", 1), ("a|c", 0), ("", 0)],
    ),
    (
        "consent = { kind = 'weight', max = 2, max_weight = 5, labels = ['a', 'b'] }",
        Some("b"),
        &[("a=1|b=5", 5), ("b=1|a=5", 1), ("a=2", 0)],
    ),
    (
        "consent = { kind = 'below', range = [-3, 9000] }",
        Some("4999"),
        &[("5000", 1), ("9001", 1), ("4999", 0), ("", 0)],
    ),
    (
        "consent = { kind = 'between', range = [0, 20] }",
        Some("20"),
        &[("0..21", 1), ("20..21", 1), ("0..20", 0), ("7..7", 0)],
    ),
    (
        "consent = { kind = 'between', range = [0, 70000] }",
        Some("300"),
        &[("300..301", 1), ("0..70001", 1), ("301..302", 0)],
    ),
];

const RANGES: [[i64; 2]; 7] = [[0, 0], [7, 7], [0, 1], [0, 65_536], [-900, -17], [-5, 1000], [-1 << 40, 1 << 40]];

fn open_to_all(task: &str, seed: u64) -> Site {
    let mut site = Site::of_task(task, seed);
    for role in Role::BOTH {
        site.servers.operate(role, |operator| operator.requests = vec!["*".into()]);
    }
    site
}

#[test]
fn random_tasks_take_both_ends_of_every_range_and_their_revisions() {
    let cases = if option_env!("VEILSUM_THOROUGH").is_some() { 84 } else { 21 };
    for (seed, (consent, request, policies)) in (0..cases).zip(CONSENTS.into_iter().cycle()) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let ranges = [(); 2].map(|()| *RANGES.choose(rng).unwrap());
        let measure = |name: &str, [low, high]: [i64; 2]| {
            format!(
                "measures.{name} = {{ range = [{low}, {high}], variance = {}, buckets = [{high}] }}\n",
                high < 1 << 20
            )
        };
        // A threshold takes the lanes, so it leaves no room for a wide attribute.
        let top = if consent.contains("range") { 2 } else { *[2, 300, 70_000].choose(rng).unwrap() };
        let task = [
            "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n",
            &format!("attributes = {{ kind.range = [0, 1], size.range = [0, {top}] }}\n{consent}\n{EXACT}"),
            if rng.random() { "indexes = [{ attributes = ['kind'] }, { attributes = ['size'] }]\n" } else { "" },
            &measure("v", ranges[0]),
            &measure("w", ranges[1]),
        ];
        let site = open_to_all(&task.concat(), seed);
        let (mut sums, mut rows) = ([0; 2], 0);
        for (stream, size) in [1, top, 0, top + 1, 1, top].into_iter().enumerate() {
            let (policy, weight) = policies[stream % policies.len()];
            let policy = site.servers.task.consent().map(|consent| consent.codes(policy).unwrap()).unwrap_or_default();
            let codes = [vec![stream as u64 % 3, size], policy].concat();
            let mut pick =
                || ranges.map(|ends| Vec::from_iter([0, 1, 2, 5].map(|round| (round, *ends.choose(rng).unwrap()))));
            let (first, last) = (pick(), pick());
            for values in [&first, &last] {
                let report = site.send(Readings::new(&stream.to_string(), &codes, values).revising(true));
                assert_eq!(report.accepted + report.repeated, 4, "{seed}");
            }
            let weight = if (1..=top).contains(&size) { weight } else { 0 };
            sums = [0, 1].map(|own| sums[own] + weight * last[own].iter().map(|&(_, value)| value).sum::<i64>());
            rows += 4 * weight.min(1);
        }
        let sql = format!("SELECT SUM(v), SUM(w), COUNT(*) FROM readings WHERE size BETWEEN 1 AND {top}");
        assert_eq!(
            site.ask(Inquiry::from(sql).with_request(request)),
            Ok(format!("{},{},{rows}", sums[0], sums[1])),
            "{seed}"
        );
        assert_eq!(site.servers.accusations.load(Ordering::Relaxed), 0, "{seed}");
    }
}

#[test]
fn the_widest_range_and_the_most_nodes_pass_in_uploads_that_the_servers_take() {
    let (high, rounds) = (1i64 << 62, 0..1200);
    let task = format!(
        "name = 't'\nstep = '1s'\ncolumns = {{ stream = 'id', time = 'at' }}\n\
         attributes.code = {{ range = [0, 65534], lanes = false }}\nmeasures.v.range = [-{high}, {high}]"
    );
    let site = Site::of_task(&task, 1);
    let values = [Vec::from_iter(rounds.map(|round| (-round, [high, -high][round as usize % 2])).rev())];
    assert_eq!(site.send(Readings::new("a", &[65_535], &values)).accepted, 1200);
    assert!(Task::parse(&task.replace("65534", "65535")).unwrap().checks().is_err());
}

#[test]
fn an_amendment_adds_labels_and_keeps_devices_verified() {
    let with = |devices: &str, labels: &str| {
        format!("{devices}{TASK}{EXACT}consent = {{ kind = 'one_of', max = 2, labels = [{labels}] }}")
    };
    let mut site = open_to_all(&with("", "'m'"), 2);
    let send = |site: &Site, policy: &str, round: i64, value: i64| {
        let codes = [vec![0], site.servers.gateways_task.consent().unwrap().codes(policy).unwrap()].concat();
        assert_eq!(site.send(Readings::new("a", &codes, &[vec![(round, value)]])).accepted, 1);
    };
    send(&site, "m", 1, 1);
    let refusal = |text: &str| site.servers.task.amended(text, 10).unwrap_err().cause().to_owned();
    assert!(refusal(&with("devices = 'trusted'\n", "'m', 'a'")).contains("turn verification off"));
    assert!(refusal(&with("devices = 'verified'\n", "'M'")).contains("means the same"));
    assert!(refusal(&with("", "'a'")).contains("remove the label"));

    site.servers.amend(&with("", "'m', 'a'"), 10);
    site.restart();
    assert_eq!(site.servers.gateways_task.devices(), Devices::Verified);
    send(&site, "a|m", 10, 10);
    // The first version has no such label, so a late reading counts for the other alone.
    send(&site, "a|m", 2, 100);
    let sum = |request: &str| site.ask(Inquiry::from("SELECT SUM(v) FROM readings").with_request(request));
    assert_eq!([sum("m"), sum("a")], [Ok::<_, Reason>("111".into()), Ok("10".into())]);
}

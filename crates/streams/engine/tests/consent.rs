//! What servers and analysts see of consent, and standing queries.

use std::collections::HashSet;

use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;
use veilsum_core::codec::Decode;
use veilsum_core::{Role, Secret};
use veilsum_device::Device;
use veilsum_engine::Pending;
use veilsum_engine::{Backend, Blinding, Draft, Standalone};
use veilsum_protocol::{Share, Upload};
use veilsum_sql::{Inquiry, Query};
use veilsum_task::Task;
use veilsum_twoparty::play_both;

struct Pair {
    task: Task,
    engines: [Standalone; 2],
    rng: ChaCha8Rng,
    streams: usize,
}

impl Pair {
    fn new(consent: &str) -> Pair {
        Pair::with(consent, "")
    }

    fn with(consent: &str, privacy: &str) -> Pair {
        let head =
            "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\nattributes.kind.range = [0, 999]\n";
        let task = Task::parse(&format!("{head}measures.v.range = [-9, 9]\nconsent = {{ {consent} }}\n{privacy}"))
            .unwrap()
            .without_checks();
        let engines = Role::BOTH.map(|role| Standalone::new(&task, role, Backend::fastest()));
        Pair { task, engines, rng: ChaCha8Rng::seed_from_u64(0), streams: 0 }
    }

    /// Enrols a stream with 3 in rounds 0, 1 and 5. Returns its enrolments and its upload.
    fn add(&mut self, kind: u64, policy: &str) -> [Vec<u8>; 3] {
        let codes = [vec![kind], self.task.consent().unwrap().codes(policy).unwrap()].concat();
        self.streams += 1;
        let (mut device, enrolments) =
            Device::enrol(&self.task, &format!("{:04}", self.streams), &codes, &mut self.rng).unwrap();
        let upload = device.upload(&self.task, &[vec![(0, 3), (1, 3), (5, 3)]]).unwrap();
        for (engine, enrolment) in self.engines.iter_mut().zip(&enrolments) {
            engine.enrol(enrolment.expose()).and_then(|()| engine.ingest(&upload)).unwrap();
        }
        [enrolments[0].expose().clone(), enrolments[1].expose().clone(), upload]
    }

    fn drafts(&self, rest: &str, request: &str) -> [Draft; 2] {
        let query = Query::parse(
            &self.task,
            Inquiry::from(format!("SELECT SUM(v) FROM readings {rest}")).with_request(request),
            0,
        )
        .unwrap();
        let prepared = query.plan(&self.engines[0].coverage(&query.rounds())).unwrap();
        self.engines.each_ref().map(|engine| {
            engine.share(prepared.message(), &Blinding::new(&Secret::new([1; 32]), &[0; 32]), &|_| {}).unwrap()
        })
    }
}

/// Every word that the analyst can make of two shares.
fn totals(drafts: [Draft; 2]) -> Vec<i64> {
    let [leader, helper] = drafts.map(|draft| Share::decode(&draft.ready().unwrap()).unwrap().words);
    leader.iter().zip(helper).map(|(one, other)| one.wrapping_add(other) as i64).collect()
}

#[test]
fn every_policy_gives_keys_and_uploads_of_one_length_and_padding_looks_like_the_rest() {
    let kinds: [(&str, &[&str], usize); 5] = [
        ("kind = 'equals'", &["a", "a much longer label"], 3),
        ("kind = 'one_of', max = 3", &["a", "a|b|c"], 3 * 3),
        ("kind = 'weight', max = 2, max_weight = 9", &["a=1", "a=9|b=2"], 2 * 3),
        ("kind = 'below', range = [0, 255]", &["1", "256"], 2),
        ("kind = 'between', range = [0, 255]", &["0..1", "7..999"], 2 * 2),
    ];
    for (kind, policies, lanes) in kinds {
        for (scheme, width) in [("lanes", lanes), ("lattice", 1)] {
            let mut pair = Pair::new(&format!("{kind}, scheme = '{scheme}'"));
            let sent: Vec<[Vec<u8>; 3]> = policies.iter().chain(&[""]).map(|policy| pair.add(7, policy)).collect();
            assert!(
                sent.iter().all(|own| own.each_ref().map(Vec::len) == sent[0].each_ref().map(Vec::len)),
                "{kind} {scheme}"
            );
            let runs = sent.iter().flat_map(|[.., upload]| Upload::decode(upload).unwrap().runs);
            let words: HashSet<u64> = runs.flat_map(|run| run.ciphertexts).filter(|&word| word > 1 << 20).collect();
            assert_eq!(words.len(), 3 * 3 * width, "{kind} {scheme}");
        }
    }
}

#[test]
fn no_low_bits_of_the_lattice_scheme_reach_the_analyst() {
    let mut pair = Pair::new("kind = 'one_of', max = 2, scheme = 'lattice'");
    for stream in 0..30 {
        drop(pair.add(stream % 3, ["a|b", "b", ""][stream as usize / 10]));
    }
    let [rough, _] = pair.drafts("", "a");
    assert!(Pending::new(rough, &mut pair.rng).unwrap_err().cause().contains("lacks the protection"));

    for (request, streams) in [("a", 4), ("b", 7), ("c", 0)] {
        let [leader, helper] = pair.drafts("WHERE kind = 0", request).map(|draft| match draft {
            Draft::Untruncated(rough) => rough.session(&mut pair.rng).unwrap(),
            other => panic!("{other:?}"),
        });
        assert_eq!(totals(play_both(leader, helper).unwrap()), [9 * streams, 3 * streams]);
    }
}

#[test]
fn the_parts_of_a_request_are_truncated_and_pooled_together() {
    let mut pair = Pair::with("kind = 'equals', scheme = 'lattice'", "privacy = { mode = 'exact', min_streams = 3 }");
    for (kind, policy) in [(0, "a"), (0, "a"), (0, "a"), (1, "a"), (1, "a"), (1, "b"), (2, "a")] {
        drop(pair.add(kind, policy));
    }
    let parts = ["kind < 3 GROUP BY kind", "kind < 3", "kind < 3 GROUP BY kind = 2"];
    for (last, expected) in [(1, "27 | 54"), (2, "27 | 54 | ")] {
        let sql =
            String::from_iter(parts[..=last].iter().map(|rest| format!("SELECT SUM(v) FROM readings WHERE {rest};")));
        let query = Query::parse_joint(&pair.task, Inquiry::from(sql).with_request("a"), 0).unwrap();
        let prepared = query.plan(&pair.engines[0].coverage(&query.rounds())).unwrap();
        let [leader, helper] = pair.engines.each_ref().map(|engine| {
            let draft = engine.share(prepared.message(), &Blinding::new(&Secret::new([1; 32]), &[0; 32]), &|_| {});
            let Ok(Draft::Untruncated(rough)) = draft else { panic!("{draft:?}") };
            rough.session(&mut pair.rng).unwrap()
        });
        let [leader, helper] = play_both(leader, helper).unwrap().map(|draft| {
            let Draft::Ungated(ungated) = draft else { panic!("{draft:?}") };
            ungated.session(&mut pair.rng).unwrap()
        });
        let [leader, helper] = play_both(leader, helper).unwrap();
        let tables = prepared.combine_each(&leader, &helper).unwrap();
        let sums = tables.iter().map(|table| String::from_iter(table.rows().iter().map(|row| table.text(&row[0]))));
        assert_eq!(Vec::from_iter(sums).join(" | "), expected);
    }
}

#[test]
fn standing_queries_stay_right_as_streams_enrol_and_stay_within_their_memory() {
    const LIMIT: usize = 400_000;
    let mut pair = Pair::new("kind = 'one_of', max = 2");
    // Only one server keeps anything, so the other checks it bit for bit.
    pair.engines[0].set_walk_cache_limit(LIMIT);
    let mut matching = 0;
    for joining in [1, 30, 1, 1, 40] {
        for stream in 0..joining {
            pair.add(100 + 7 * stream, if stream % 4 == 3 { "b" } else { "b|a" });
            matching += i64::from(stream % 4 != 3 && stream < 20);
        }
        for (window, rounds) in [("TRUE", 3), ("time < '2000-01-04'", 1), ("time > '2000-01-03'", 2)] {
            let rest = format!("WHERE kind BETWEEN 99 AND 239 AND {window}");
            assert_eq!(totals(pair.drafts(&rest, "a")), [3 * rounds * matching, rounds * matching]);
        }
        assert!((1..=LIMIT).contains(&pair.engines[0].walk_cache_bytes()));
    }

    let kept = |rest: &str| {
        pair.drafts(rest, "a");
        pair.engines[0].walk_cache_bytes()
    };
    let before = kept("WHERE kind BETWEEN 99 AND 239");
    assert_eq!(kept("GROUP BY kind"), before, "it cannot fit");
    assert_eq!(kept("WHERE kind < 30 GROUP BY kind"), before, "it is large, and has come once");
    assert!(kept("WHERE kind < 30 GROUP BY kind") > before);
    assert!((0..60).all(|kind| kept(&format!("WHERE kind = {kind}")) <= LIMIT));
    pair.engines[0].set_walk_cache_limit(0);
    assert_eq!(kept("WHERE kind = 1"), 0);
}

#[test]
fn the_analyst_refuses_shares_if_one_server_has_lost_an_upload() {
    let mut pair = Pair::new("kind = 'equals'");
    pair.add(1, "study");
    let codes = [vec![1], pair.task.consent().unwrap().codes("study").unwrap()].concat();
    let (mut device, enrolments) = Device::enrol(&pair.task, "lost", &codes, &mut pair.rng).unwrap();
    for (engine, enrolment) in pair.engines.iter_mut().zip(&enrolments) {
        engine.enrol(enrolment.expose()).unwrap();
    }
    pair.engines[1].ingest(&device.upload(&pair.task, &[vec![(0, 3)]]).unwrap()).unwrap();

    let query =
        Query::parse(&pair.task, Inquiry::from("SELECT SUM(v) FROM readings").with_request("study"), 0).unwrap();
    let prepared = query.plan(&pair.engines[0].coverage(&query.rounds())).unwrap();
    let [leader, helper] = pair.drafts("", "study").map(|draft| draft.ready().unwrap());
    let problem = prepared.combine(&leader, &helper).unwrap_err();
    assert!(problem.cause().contains("\"SUM(v)\" a value that no readings"), "{problem}");
}

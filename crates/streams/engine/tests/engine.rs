//! Two engines, driven by messages alone.

use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;
use veilsum_common::Reason;
use veilsum_core::codec::DecodeError;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::{Role, Secret};
use veilsum_device::Device;
use veilsum_engine::{Backend, Blinding, Draft, Standalone};
use veilsum_protocol::{
    Class, Coverage, EncryptedRun, Leaf, Plan, Protection, Segment, Share, Statistic, Total, Upload, Work,
};
use veilsum_task::Task;

fn task(name: &str) -> Task {
    let rest = r#"
        step = "1h"
        columns = { stream = "id", time = "day" }
        attributes.kind = { range = [0, 999999], lanes = false }
        measures = { a = { range = [-99, 99] }, b = { range = [0, 9] } }
    "#;
    Task::parse(&format!("name = '{name}'{rest}")).unwrap().without_checks()
}

fn blinding(entries: u8) -> Blinding {
    Blinding::new(&Secret::new([7; 32]), &[entries; 32])
}

struct Pair([Standalone; 2]);

impl Pair {
    fn new(task: &Task) -> Pair {
        Pair(Role::BOTH.map(|role| Standalone::new(task, role, Backend::fastest())))
    }

    fn enrol(&mut self, task: &Task, stream: &str, kind: u64) -> Device {
        let (device, enrolments) = Device::enrol(task, stream, &[kind], &mut ChaCha8Rng::seed_from_u64(kind)).unwrap();
        for (engine, enrolment) in self.0.iter_mut().zip(enrolments) {
            engine.enrol(enrolment.expose()).unwrap();
        }
        device
    }

    fn send(&mut self, device: &mut Device, a: &[(i64, i64)], b: &[(i64, i64)]) {
        let upload = device.upload(&task("t"), &[a.to_vec(), b.to_vec()]).unwrap();
        for engine in &mut self.0 {
            engine.ingest(&upload).unwrap();
        }
    }

    fn answer(&self, plan: &Plan) -> Vec<i64> {
        let share = |engine: &Standalone| {
            Share::decode(&engine.share(&plan.encode(), &blinding(0), &|_| {}).and_then(Draft::ready).unwrap())
                .unwrap()
                .words
        };
        share(&self.0[0]).iter().zip(share(&self.0[1])).map(|(one, other)| one.wrapping_add(other) as i64).collect()
    }
}

/// One group of leaves, and a group of time for each window.
fn plan(task: &Task, leaves: u128, edges: &[i64], statistics: &[Statistic]) -> Plan {
    Plan {
        task: task.digest(),
        index: 0,
        leaves: (0..leaves).map(|point| Leaf { depth: 20, point, class: 0 }).collect(),
        leaf_classes: vec![Class { group: 0, profile: 0 }],
        segments: edges.windows(2).zip(0..).map(|(edge, class)| Segment { rounds: edge[0]..edge[1], class }).collect(),
        time_classes: (0..edges.len() as u32 - 1).map(|group| Class { group, profile: 0 }).collect(),
        totals: statistics.iter().map(|&statistic| Total::new(statistic, vec![1])).collect(),
        protection: Protection::None,
        earlier: Vec::new(),
    }
}

#[test]
fn late_uploads_fill_gaps_and_only_selected_leaves_count() {
    let task = task("t");
    let mut pair = Pair::new(&task);
    let (mut inside, mut outside) = (pair.enrol(&task, "in", 1), pair.enrol(&task, "out", 2));
    pair.send(&mut outside, &[(0, 50), (1, 50)], &[]);
    pair.send(&mut inside, &[(4, 40), (5, -7)], &[(2, 9)]);
    pair.send(&mut inside, &[(0, 1), (1, 2)], &[]);
    let statistics = [Statistic::Sum(0), Statistic::Values(0), Statistic::Rows, Statistic::Streams(None)];
    let plan = plan(&task, 2, &[0, 5, 9, 12], &statistics);
    assert_eq!(pair.answer(&plan), [43, 3, 4, 1, -7, 1, 1, 1, 0, 0, 0, 0]);
    let coverage = Coverage { streams: 2, readings: 7, rounds: [0..3, 4..6].into_iter().collect() };
    assert_eq!(Coverage::decode(&pair.0[0].coverage(&(-99..99).into())).unwrap(), coverage);

    pair.send(&mut inside, &[(2, 10), (3, 20)], &[]);
    assert_eq!(pair.answer(&plan), [73, 5, 5, 1, -7, 1, 1, 1, 0, 0, 0, 0]);
}

#[test]
fn work_follows_boundaries_and_not_the_length_of_a_window() {
    let task = task("t");
    let mut pair = Pair::new(&task);
    let mut device = pair.enrol(&task, "m", 0);
    pair.send(&mut device, &(0..1000).filter(|&round| round != 500).map(|round| (round, 1)).collect::<Vec<_>>(), &[]);
    let work = |edges: &[i64]| {
        let work =
            Work::decode(&pair.0[0].work(&plan(&task, 1, edges, &[Statistic::Sum(0)]).encode()).unwrap()).unwrap();
        (work.boundaries, work.aes_blocks)
    };
    assert_eq!(work(&[0, 10]), (2, 20 + 2 + 2));
    assert_eq!(work(&[0, 500]), (2, 24));
    assert_eq!(work(&[0, 10, 20, 30]), (4, 26));
    assert_eq!(work(&[0, 1000]), (4, 26));
}

#[test]
fn a_plan_past_the_work_limit_is_refused() {
    let task = task("t");
    let mut pair = Pair::new(&task);
    let mut device = pair.enrol(&task, "m", 0);
    pair.send(&mut device, &(0..200_000).map(|round| (2 * round, 1)).collect::<Vec<_>>(), &[]);
    let plan = plan(&task, 300_000, &[0, 400_000], &[Statistic::Sum(0)]).encode();
    let message = pair.0[0].share(&plan, &blinding(0), &|_| panic!("the work began")).unwrap_err().to_string();
    assert!(message.contains("(300,000 nodes, 400,000 boundaries), and the limit is 100,000,000,000"), "{message}");
}

#[test]
fn wrong_messages_are_refused_and_change_nothing() {
    let (task, other) = (task("t"), task("other"));
    let mut pair = Pair::new(&task);
    let mut device = pair.enrol(&task, "m", 0);
    pair.send(&mut device, &[], &[(3, 1)]);
    let id = Upload::decode(&device.upload(&task, &[vec![], vec![]]).unwrap()).unwrap().enrolment;
    let leader = &mut pair.0[0];
    let before = leader.coverage(&(-99..99).into());

    let enrolments = |task, stream| Device::enrol(task, stream, &[0], &mut ChaCha8Rng::seed_from_u64(1)).unwrap().1;
    assert_eq!(leader.enrol(enrolments(&other, "n")[0].expose()), Err(Reason::OtherTask.into()));
    assert_eq!(leader.enrol(enrolments(&task, "n")[1].expose()), Err(DecodeError::Invalid("role of a key").into()));
    assert_eq!(leader.enrol(enrolments(&task, "m")[0].expose()), Err(Reason::AlreadyEnrolled.into()));

    let upload = |enrolment, measure, first| {
        let runs = [0, measure]
            .map(|measure| EncryptedRun { measure, generation: 0, first, width: 1, ciphertexts: vec![1, 2] })
            .into();
        Upload { enrolment, runs }.encode()
    };
    assert_eq!(leader.ingest(&upload([0; 16], 1, 2)), Err(Reason::NotEnrolled.into()));
    assert!(leader.ingest(&upload(id, 2, 2)).unwrap_err().cause().contains("no such measure as number 2"));
    assert_eq!(leader.ingest(&upload(id, 1, 2)), Err(Reason::Conflict.into()));
    assert_eq!(leader.ingest(&upload(id, 1, 1 << 40)), Err(veilsum_task::outside_calendar(1 << 40)));

    let ask = |plan: Plan| leader.share(&plan.encode(), &blinding(0), &|_| {}).and_then(Draft::ready);
    assert_eq!(ask(plan(&other, 1, &[0, 9], &[Statistic::Rows])), Err(Reason::OtherTask.into()));
    assert!(
        ask(plan(&task, 1, &[0, 9], &[Statistic::Sum(2)])).unwrap_err().cause().contains("no such measure as number 2")
    );
    assert_eq!(leader.coverage(&(-99..99).into()), before);
}

#[test]
fn one_share_does_not_show_that_the_same_streams_reported_twice() {
    let task = task("t");
    let mut pair = Pair::new(&task);
    let mut device = pair.enrol(&task, "m", 5);
    pair.send(&mut device, &[(0, 1), (1, 1)], &[]);
    let plan = plan(&task, 2, &[0, 1, 2], &[Statistic::Rows]);
    assert_eq!(pair.answer(&plan), [0, 0]);
    let share = |entries| {
        Share::decode(&pair.0[0].share(&plan.encode(), &blinding(entries), &|_| {}).and_then(Draft::ready).unwrap())
            .unwrap()
    };
    let (before, after) = (share(0), share(1));
    assert_ne!(before.words[0], before.words[1]);
    assert!(before.words[0] != after.words[0] && before.witness != after.witness);
}

#[test]
fn counting_in_many_buckets_is_charged_for_walking_the_tree_again() {
    let task = task("t");
    let mut pair = Pair::new(&task);
    let mut device = pair.enrol(&task, "m", 0);
    pair.send(&mut device, &(0..10_000).map(|round| (round, 1)).collect::<Vec<_>>(), &[]);
    let blocks = |edges: &[i64]| {
        let plan = plan(&task, 100, edges, &[Statistic::Rows]).encode();
        Work::decode(&pair.0[0].work(&plan).unwrap()).unwrap().aes_blocks
    };
    assert_eq!(blocks(&(0..=10_000).collect::<Vec<_>>()), (1 + 2 * 32) * blocks(&[0, 10_000]));
}

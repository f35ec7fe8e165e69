//! Two engines full of seeded streams, and checked questions to time them on.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::codec::Decode;
use veilsum_core::{Role, Secret};
use veilsum_device::Device;
use veilsum_engine::{Backend, Blinding, Standalone};
use veilsum_protocol::Work;
use veilsum_sql::Query;
use veilsum_task::{Code, Round, Task};

use crate::{Outcome, check};

/// Rounds stored on either side of a window, so that both of its ends are looked up.
const MARGIN: Round = 1;

/// The point that one stream in sixteen has, if it is wide enough. Half its bits are set.
const COMMON_POINT: Code = 0x5a3c_96e1;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) streams: usize,
    pub(crate) bits: u32,
    pub(crate) rounds: Round,
    /// The chance that a reading is left out.
    pub(crate) missing: f64,
}

pub(crate) struct Fleet {
    pub(crate) shape: Shape,
    task: Task,
    engines: [Standalone; 2],
}

/// A plan that has given the plain answer.
pub(crate) struct Question<'a> {
    leader: &'a Standalone,
    plan: Vec<u8>,
}

pub(crate) fn blinding() -> Blinding {
    Blinding::new(&Secret::new([0; 32]), &[0; 32])
}

impl Question<'_> {
    pub(crate) fn leader_share(&self) -> Option<Vec<u8>> {
        self.leader.share(&self.plan, &blinding(), &|_| {}).ok()?.ready().ok()
    }

    pub(crate) fn aes_blocks(&self) -> Outcome<u64> {
        Ok(Work::decode(&self.leader.work(&self.plan)?)?.aes_blocks)
    }
}

impl Shape {
    fn common_point(&self) -> Code {
        COMMON_POINT >> (32 - self.bits)
    }

    /// A stream's point, and its 16-bit values from the start of the window on.
    fn stream(&self, number: usize) -> (Code, impl Iterator<Item = (Round, i64)>) {
        let mut rng = ChaCha8Rng::seed_from_u64(number as u64);
        let point = if number.is_multiple_of(16) { self.common_point() } else { rng.random_range(0..1 << self.bits) };
        let missing = self.missing;
        let reading = move |round: Round| {
            (missing == 0.0 || !rng.random_bool(missing)).then(|| (round, rng.random::<u16>().into()))
        };
        (point, (-MARGIN..self.rounds + MARGIN).filter_map(reading))
    }
}

impl Fleet {
    pub(crate) fn new(backend: Backend, shape: Shape) -> Outcome<Fleet> {
        // NULL takes the last code, so this fills the tree exactly.
        let task = Task::parse(&format!(
            "name = 'bench'\ndevices = 'trusted'\nstep = '1d'\ncolumns = {{ stream = 'id', time = 'day' }}\n\
             attributes.point = {{ range = [0, {}], lanes = false }}\nmeasures.value = {{ range = [0, 65535] }}",
            (1u64 << shape.bits) - 2
        ))?;
        // One engine after the other, so that each has its data together, as in a process of its own.
        let fill = |role: Role| -> Outcome<Standalone> {
            let (mut engine, mut rng) = (Standalone::new(&task, role, backend), ChaCha8Rng::seed_from_u64(0));
            for number in 0..shape.streams {
                let (point, readings) = shape.stream(number);
                let (mut device, [leader, helper]) = Device::enrol(&task, &number.to_string(), &[point], &mut rng)?;
                engine.enrol(if role == Role::Leader { leader } else { helper }.expose())?;
                engine.ingest(&device.upload(&task, &[readings.collect()])?)?;
            }
            Ok(engine)
        };
        let engines = [fill(Role::Leader)?, fill(Role::Helper)?];
        Ok(Fleet { shape, task, engines })
    }

    /// The total at one point over a window of `rounds`.
    pub(crate) fn at_one_point(&self, rounds: Round) -> Outcome<Question<'_>> {
        self.at_one_point_in(0..rounds)
    }

    pub(crate) fn at_one_point_in(&self, rounds: Range<Round>) -> Outcome<Question<'_>> {
        let point = self.shape.common_point();
        self.ask(&format!("point = {point}"), rounds, |own| own == point)
    }

    pub(crate) fn set_walk_cache_limit(&self, bytes: usize) {
        self.engines[0].set_walk_cache_limit(bytes);
    }

    /// The total at each point over all the rounds.
    pub(crate) fn at_every_point(&self) -> Outcome<Question<'_>> {
        self.ask("TRUE", 0..self.shape.rounds, |_| true)
    }

    fn ask(&self, filter: &str, rounds: Range<Round>, selects: impl Fn(Code) -> bool) -> Outcome<Question<'_>> {
        let sql = format!(
            "SELECT SUM(value) FROM readings WHERE {filter} AND time >= DATE '2000-01-03' + {} \
             AND time < DATE '2000-01-03' + {} GROUP BY point ORDER BY point",
            rounds.start, rounds.end
        );
        let query = Query::parse(&self.task, &sql, 0)?;
        let [leader, helper] = &self.engines;
        let prepared = query.plan(&leader.coverage(&query.rounds()))?;
        let plan = prepared.message();
        let share = |engine: &Standalone| engine.share(plan, &blinding(), &|_| {})?.ready();
        let table = prepared.combine(&share(leader)?, &share(helper)?)?;

        let mut plain = std::collections::BTreeMap::<Code, i64>::new();
        for (point, readings) in
            (0..self.shape.streams).map(|number| self.shape.stream(number)).filter(|(point, _)| selects(*point))
        {
            for (_, value) in readings.filter(|(round, _)| rounds.contains(round)) {
                *plain.entry(point).or_default() += value;
            }
        }
        let answer: Vec<String> = table.rows().iter().map(|row| table.text(&row[0]).into_owned()).collect();
        check(&sql, answer, plain.values().map(i64::to_string).collect())?;
        Ok(Question { leader, plan: plan.to_vec() })
    }
}

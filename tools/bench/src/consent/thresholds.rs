//! The same streams, each with a hidden 32-bit threshold, under both schemes.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_core::codec::Encode;
use veilsum_device::Device;
use veilsum_engine::{Backend, Standalone};
use veilsum_sfss::lattice::{Family, Function, FunctionKey, Parameters, Scheme};
use veilsum_sql::{Inquiry, Query};
use veilsum_task::Task;

use crate::sfss::blinding;
use crate::{Outcome, check};

pub(super) const STREAMS: usize = 1000;
pub(super) const DIMENSION: usize = 320;
const ROUNDS: usize = 10;

/// Its thresholds take exactly 32 bits.
const TASK: &str = "name = 'bench'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
                    measures.value.range = [0, 9]\nconsent = { kind = 'below', range = [0, 4294967294] }";

fn streams() -> impl Iterator<Item = (u32, [i64; ROUNDS])> {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    (0..STREAMS).map(move |_| (rng.random(), std::array::from_fn(|_| rng.random_range(0..10))))
}

fn plain(request: u32) -> i64 {
    streams().filter(|(threshold, _)| request < *threshold).flat_map(|(_, values)| values).sum()
}

/// A leader's engine, and plans that have given the plain answers.
pub(super) struct Lanes {
    leader: Standalone,
    plans: Vec<Vec<u8>>,
    pub(super) key_bytes: usize,
}

impl Lanes {
    pub(super) fn new(backend: Backend, requests: &[u32]) -> Outcome<Lanes> {
        let (task, mut rng) = (Task::parse(TASK)?.without_checks(), ChaCha8Rng::seed_from_u64(3));
        let mut engines = Role::BOTH.map(|role| Standalone::new(&task, role, backend));
        for (number, (threshold, values)) in streams().enumerate() {
            let codes = task.consent().ok_or("the task has consent")?.codes(&threshold.to_string())?;
            let (mut device, enrolments) = Device::enrol(&task, &number.to_string(), &codes, &mut rng)?;
            let upload = device.upload(&task, &[(0..).zip(values).collect()])?;
            for (engine, enrolment) in engines.iter_mut().zip(enrolments) {
                engine.enrol(enrolment.expose())?;
                engine.ingest(&upload)?;
            }
        }
        let plan = |&request: &u32| {
            let inquiry =
                Inquiry::from("SELECT coalesce(SUM(value), 0) FROM readings").with_request(&*request.to_string());
            let query = Query::parse(&task, inquiry, 0)?;
            let prepared = query.plan(&engines[0].coverage(&query.rounds()))?;
            let share = |engine: &Standalone| engine.share(prepared.message(), &blinding(), &|_| {})?.ready();
            let table = prepared.combine(&share(&engines[0])?, &share(&engines[1])?)?;
            check("a total with lanes", table.text(&table.rows()[0][0]).into_owned(), plain(request).to_string())?;
            Ok(prepared.message().to_vec())
        };
        let (plans, [leader, _]) = (requests.iter().map(plan).collect::<Outcome<_>>()?, engines);
        Ok(Lanes { leader, plans, key_bytes: task.tree_layouts().map(|layout| task.key_len(layout)).sum() })
    }

    pub(super) fn leader_shares(&self) -> Vec<Option<Vec<u8>>> {
        self.plans.iter().map(|plan| self.leader.share(plan, &blinding(), &|_| {}).ok()?.ready().ok()).collect()
    }
}

/// A leader's keys and ciphertexts, with the paper's p = 2^30. The truncation that follows is not timed.
pub(super) struct Lattice {
    scheme: Scheme,
    keys: Vec<FunctionKey>,
    ciphertexts: Vec<Vec<u64>>,
    requests: Vec<u32>,
    pub(super) key_bytes: usize,
}

impl Lattice {
    pub(super) fn new(requests: &[u32]) -> Outcome<Lattice> {
        let parameters = Parameters::unchecked(DIMENSION, 30, 12)?;
        let (scheme, mut rng) = (Scheme::new([0; 32], parameters, Family::below(32))?, ChaCha8Rng::seed_from_u64(4));
        let (mut keys, mut ciphertexts) = ([Vec::new(), Vec::new()], Vec::new());
        for (threshold, values) in streams() {
            let (mut encryptor, pair) = scheme.enrol(&Function::Below(threshold.into(), 1), &mut rng)?;
            ciphertexts.push(encryptor.encrypt(0, 0, &values)?);
            for (keys, key) in keys.iter_mut().zip(pair) {
                keys.push(key);
            }
        }
        for &request in requests {
            let [leader, helper] = keys.each_ref().map(|keys| total(&scheme, keys, &ciphertexts, request.into()));
            check("a total with the lattice", parameters.decode(leader?.wrapping_add(helper?)), plain(request))?;
        }
        let [keys, _] = keys;
        Ok(Lattice {
            key_bytes: keys[0].encode_secret().expose().len(),
            scheme,
            keys,
            ciphertexts,
            requests: requests.into(),
        })
    }

    pub(super) fn leader_shares(&self) -> Vec<Option<u64>> {
        self.requests
            .iter()
            .map(|&request| total(&self.scheme, &self.keys, &self.ciphertexts, request.into()).ok())
            .collect()
    }
}

/// One server's share of the total of some streams' ciphertexts, which start at round 0.
pub(super) fn total(scheme: &Scheme, keys: &[FunctionKey], ciphertexts: &[Vec<u64>], request: u128) -> Outcome<u64> {
    let mut total = scheme.total(keys[0].role(), request, 0)?;
    keys.iter().zip(ciphertexts).try_for_each(|(key, words)| total.add(key, &[(0, words)]))?;
    Ok(total.finish()?)
}

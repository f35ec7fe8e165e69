//! What the servers say that they have left, and the choice of a preprocessing batch from that.

use std::collections::{BTreeMap, HashMap};

use veilsum_common::text::{counted, thousands};
use veilsum_common::{Error, Reason};
use veilsum_oprf::{Committee, PreprocessingBatch, Quorum};

use crate::Backend;
use crate::message::Stock;

/// One client's view of all the servers.
#[derive(Clone, Debug)]
pub struct Survey {
    committee: Committee,
    /// For each server from the first, the client's allowance or why the server did not answer.
    allowances: Vec<Result<u64, Error>>,
    /// The preprocessing batches that every member of their quorum has, with the items that all of them have left.
    preprocessed: BTreeMap<PreprocessingBatch, u32>,
}

impl Survey {
    pub(crate) fn new(committee: Committee, stocks: Vec<Result<Stock, Error>>) -> Survey {
        let held = |stock: &Result<Stock, Error>| stock.iter().flat_map(|stock| stock.preprocessed.clone()).collect();
        let held: Vec<BTreeMap<PreprocessingBatch, u32>> = stocks.iter().map(held).collect();
        let common = |preprocessing: &PreprocessingBatch| {
            let left = |member: u8| {
                held.get(usize::from(member) - 1).and_then(|preprocessed| preprocessed.get(preprocessing).copied())
            };
            Some((*preprocessing, preprocessing.quorum.members().map(left).min()??.min(preprocessing.count)))
        };
        let preprocessed =
            held.iter().flat_map(BTreeMap::keys).filter(|preprocessing| preprocessing.quorum.committee() == committee);
        let preprocessed = preprocessed.filter_map(common).filter(|&(_, left)| left > 0).collect();
        Survey { committee, allowances: stocks.into_iter().map(|stock| Ok(stock?.allowance)).collect(), preprocessed }
    }

    /// The evaluations that a quorum has material for, if all its members answered.
    pub fn material(&self, backend: Backend, quorum: Quorum) -> Option<u64> {
        let preprocessed = self.batches_of(backend).filter(|(preprocessing, _)| preprocessing.quorum == quorum);
        self.allowance(quorum).map(|_| preprocessed.map(|(_, left)| u64::from(left)).sum())
    }

    /// The material of each quorum whose members all answered.
    pub(crate) fn stock(&self, backend: Backend) -> impl Iterator<Item = (Quorum, u64)> {
        self.committee.quorums().filter_map(move |quorum| Some((quorum, self.material(backend, quorum)?)))
    }

    fn batches_of(&self, backend: Backend) -> impl Iterator<Item = (PreprocessingBatch, u32)> {
        let protocol = backend.protocol().id();
        self.preprocessed
            .iter()
            .filter(move |(preprocessing, _)| preprocessing.protocol == protocol)
            .map(|(preprocessing, left)| (*preprocessing, *left))
    }

    /// The evaluations that a quorum would give the client now, if all its members answered.
    pub fn allowance(&self, quorum: Quorum) -> Option<u64> {
        quorum.members().map(|member| self.allowances.get(usize::from(member) - 1)?.clone().ok()).min()?
    }

    /// A preprocessing batch, and how many of its items can be used. It is of the quorum that has failed least and then has most,
    /// so that all quorums run out together, and it is the preprocessing batch that is nearest to being used up.
    pub(crate) fn choose(
        &self,
        backend: Backend,
        only: Option<Quorum>,
        failures: &HashMap<u8, u32>,
    ) -> Result<(PreprocessingBatch, u32), Error> {
        let wanted = self.committee.quorums().filter(|quorum| only.is_none_or(|only| only == *quorum));
        let live: Vec<(Quorum, u64)> =
            wanted.filter_map(|quorum| Some((quorum, self.material(backend, quorum)?))).collect();
        let stocked = || live.iter().filter(|(_, material)| *material > 0);
        let failed = |quorum: Quorum| quorum.members().filter_map(|member| failures.get(&member)).sum::<u32>();
        let best = stocked()
            .filter_map(|&(quorum, material)| {
                Some((quorum, material, self.allowance(quorum).filter(|&left| left > 0)?))
            })
            .min_by_key(|&(quorum, material, _)| (failed(quorum), u64::MAX - material));
        let choice = best.and_then(|(quorum, _, allowance)| {
            let preprocessed = self.batches_of(backend).filter(|(preprocessing, _)| preprocessing.quorum == quorum);
            let (preprocessing, left) = preprocessed.min_by_key(|&(_, left)| left)?;
            Some((preprocessing, u64::from(left.min(backend.protocol().batch_size())).min(allowance) as u32))
        });
        choice.ok_or_else(|| match (live.is_empty(), stocked().next()) {
            (true, _) => self.too_few(only),
            (false, Some(_)) => {
                let spent = self.allowances.iter().zip(1..).filter(|(left, _)| matches!(left, Ok(0)));
                let servers: Vec<String> = spent.map(|(_, server): (_, u8)| format!("server {server}")).collect();
                let cause = format!("{}, from {}", Reason::RateLimited.cause(), servers.join(" and "));
                self.with_faults(only, Error::refused(Reason::RateLimited, cause))
            }
            (false, None) => {
                let cause = match &live[..] {
                    [(quorum, _)] => format!("the servers {quorum} have no `{backend}` material left"),
                    _ => format!("no quorum has any `{backend}` material left"),
                };
                let fix = format!("have the dealer run `veilsum oprf refill --backend {backend}`");
                self.with_faults(only, Error::refused(Reason::Exhausted, cause).with_fix(fix))
            }
        })
    }

    /// Notes that `count` items of `preprocessing` are used.
    pub(crate) fn deduct(&mut self, preprocessing: PreprocessingBatch, count: u32) {
        self.preprocessed.entry(preprocessing).and_modify(|left| *left -= count);
        self.preprocessed.retain(|_, left| *left > 0);
        for member in preprocessing.quorum.members() {
            for left in self.allowances[usize::from(member) - 1].iter_mut() {
                *left -= u64::from(count);
            }
        }
    }

    /// Why servers did not answer: all of them, or `only` a quorum's.
    pub fn faults(&self, only: Option<Quorum>) -> impl Iterator<Item = &Error> {
        let is_wanted = move |server: u8| only.is_none_or(|only| only.members().any(|member| member == server));
        let wanted = self.allowances.iter().zip(1..).filter(move |&(_, server)| is_wanted(server));
        wanted.filter_map(|(allowance, _)| allowance.as_ref().err())
    }

    fn with_faults(&self, only: Option<Quorum>, refusal: Error) -> Error {
        let causes: Vec<&str> = [&refusal].into_iter().chain(self.faults(only)).map(Error::cause).collect();
        Error::refused(refusal.reason(), causes.join("; ")).with_fix(refusal.fix())
    }

    /// Waiting helps only if enough servers are away for a passing reason.
    fn too_few(&self, only: Option<Quorum>) -> Error {
        let (needed, asked) =
            (self.committee.threshold(), only.map_or(self.committee.servers(), |_| self.committee.threshold()));
        let lasting: Vec<&Error> = self.faults(only).filter(|fault| !fault.reason().is_temporary()).collect();
        let answered = u64::from(asked) - self.faults(only).count() as u64;
        let cause = format!("{} can be used, and {} are needed", counted(answered, "server"), thousands(needed));
        let refusal = match lasting.get(usize::from(asked - needed)) {
            Some(fault) => Error::refused(fault.reason(), cause).with_fix(fault.fix()),
            None => Error::refused(Reason::TryAgain, cause).with_fix("start more servers, with `veilsum oprf serve`"),
        };
        self.with_faults(only, refusal)
    }
}

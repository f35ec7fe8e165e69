//! Every role in one process, with the code and the messages of a deployment.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use getrandom::SysRng;
use rayon::prelude::*;
use veilsum_common::text::quote_list;
use veilsum_common::{Error, Route, Transport, random_key};
use veilsum_common::{Progress, Stage};
use veilsum_core::codec::Encode;
use veilsum_psa::{Beacon, Members, Party, Scheme, Signer, Terms};
use veilsum_store::Memory;

use crate::{Aggregator, Charter, Checked, Fate, Outcome, Page, Participant, RoundStatus, Step, Surroundings};

const LABEL: &str = "run";

/// One round from set-up to totals. Each party gets only its own secrets, and the roster is checked once for all.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    charter: &'a Charter,
    has_dealer: bool,
}

/// The aggregator, and a clock that moves only when nobody has anything to do.
struct Local(Aggregator, AtomicI64);

impl Local {
    fn now(&self) -> i64 {
        self.1.load(Ordering::Relaxed)
    }
}

impl Transport for Local {
    fn call(&self, _: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.0.handle(body, self.now())
    }
}

impl<'a> Run<'a> {
    /// A run with no dealer. The group must use commit-and-reveal, as there is no relay here.
    pub fn new(charter: &'a Charter) -> Run<'a> {
        Run { charter, has_dealer: false }
    }

    /// Terms for a run that allow just the drop-outs that it is going to have.
    pub fn terms(scheme: Scheme, parties: usize, dropped: usize, length: usize, range: RangeInclusive<i64>) -> Terms {
        let mut terms = Terms::new(LABEL, scheme, parties.try_into().unwrap_or(u32::MAX), length, range);
        terms.beacon = Beacon::CommitReveal;
        if scheme == Scheme::Pairwise {
            terms.dropouts = dropped.min(parties.saturating_sub(1)) as f64 / parties.max(1) as f64;
            terms.min_group = (dropped > 0).then(|| terms.parties.saturating_sub(dropped as u32).max(2));
        }
        terms
    }

    /// Why an outcome of [`Run::sum`] has no totals, if it has none.
    pub fn check(self, outcome: &Outcome) -> Result<(), Error> {
        outcome.check(self.charter).map_err(|_| {
            let missing = quote_list(self.charter.names(&outcome.missing));
            let fix = "drop fewer; the lattice scheme needs every party, and pairwise all but its `dropouts`";
            Error::new(format!("there are no totals, as the round lacks {missing}"), fix)
        })
    }

    /// Has a dealer make the keys, if `has_dealer`. Only the lattice scheme can have one.
    pub fn with_dealer(self, has_dealer: bool) -> Run<'a> {
        Run { has_dealer, ..self }
    }

    /// Takes each party's vector, or `None` for one that drops out once it has its keys. `progress` is told how many
    /// steps are done, and of how many.
    pub fn sum(self, vectors: &[Option<&[i64]>], progress: &dyn Progress) -> Result<Outcome, Error> {
        let group = self.charter.group();
        if vectors.len() != self.charter.parties().len() || (group.terms().beacon == Beacon::Drand && !self.has_dealer)
        {
            return Err(Error::new("a run needs a vector for each party, and cannot use drand", "correct the group"));
        }
        vectors.iter().flatten().try_for_each(|vector| group.check(vector))?;
        if !self.has_dealer && vectors.iter().flatten().count() < group.min_total() as usize {
            let missing = vectors.iter().zip(0..).filter(|(vector, _)| vector.is_none());
            return Ok(outcome(vectors.len(), Err(missing.map(|(_, member)| member).collect())));
        }
        if self.has_dealer { self.with_dealt_keys(vectors) } else { self.by_messages(vectors, progress) }
    }

    fn by_messages(self, vectors: &[Option<&[i64]>], progress: &dyn Progress) -> Result<Outcome, Error> {
        let (charter, checked) = (self.charter, Checked::default());
        let signers = vectors
            .iter()
            .map(|_| Ok(Signer::new(&random_key(&mut SysRng)?)))
            .collect::<Result<Vec<Signer>, Error>>()?;
        let members = Members::new(charter.group(), &signers.iter().map(Signer::public_key).collect::<Vec<_>>())?;
        let local = Local(Aggregator::open(charter, &members, Box::new(Memory::default()), 0)?, AtomicI64::new(0));
        let open = |signer: Signer| Participant::open(charter, &members, signer, &checked, Box::new(Memory::default()));
        let mut parties: Vec<Participant> = signers.into_iter().map(open).collect::<Result<_, _>>()?;

        // Agreeing on keys is nearly all the work.
        let (linked, page) = (AtomicU64::new(0), Page { skip: 0, label: None }.encode());
        let step = |(party, vector): (&mut Participant, &Option<&[i64]>)| {
            let around = Surroundings { aggregator: &local, relay: None, clock: &|| local.now() };
            let took = party.step(vector.map(|vector| (LABEL, vector)), around, &mut SysRng)?;
            if took == RoundStatus::Took(Step::Link) {
                progress.report(Stage::Encrypting, linked.fetch_add(1, Ordering::Relaxed) + 1, vectors.len() as u64);
            }
            Ok::<bool, Error>(matches!(took, RoundStatus::Took(_)))
        };
        loop {
            if !parties.par_iter_mut().zip(vectors).map(step).try_reduce(|| false, |one, other| Ok(one | other))? {
                local.1.fetch_add(charter.wait, Ordering::Relaxed);
            }
            if let Some(outcome) = Page::read_reply(&local.0.outcomes(&page, local.now())?)?.pop() {
                return Ok(outcome);
            }
        }
    }

    fn with_dealt_keys(self, vectors: &[Option<&[i64]>]) -> Result<Outcome, Error> {
        let group = self.charter.group();
        let dealt = veilsum_psa::deal(group, &mut SysRng)?;
        let mut tally = veilsum_psa::Aggregator::decode(group, dealt.aggregator.expose())?.tally(LABEL)?;
        for (key, vector) in dealt.parties.iter().zip(vectors).filter_map(|(key, vector)| Some((key, (*vector)?))) {
            let mut party = Party::decode(group, key.expose())?;
            tally.add(party.position(), &party.encrypt(LABEL, vector, &mut SysRng)?)?;
        }
        match tally.finish() {
            Err(veilsum_psa::Error::Missing(missing)) => Ok(outcome(vectors.len(), Err(missing))),
            totals => Ok(outcome(vectors.len(), Ok(totals?))),
        }
    }
}

/// From the totals of all the parties, or else from who is missing.
fn outcome(parties: usize, totals: Result<Vec<i64>, Vec<u32>>) -> Outcome {
    let (fate, missing, totals) = totals
        .map_or_else(|missing| (Fate::Abandoned, missing, Vec::new()), |totals| (Fate::Finished, Vec::new(), totals));
    Outcome { label: LABEL.into(), fate, roster: parties as u32, missing, totals }
}

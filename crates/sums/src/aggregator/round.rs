//! The aggregator's side of one label.

use std::collections::{BTreeMap, BTreeSet};

use veilsum_psa::{Aggregator, Epoch, Error, Tally};

use crate::message::{Ask, Directive, Request};
use crate::{Fate, Outcome, Step};

#[derive(Debug)]
pub(super) struct Round {
    pub(super) label: String,
    pub(super) step: Step,
    epoch: Epoch,
    tally: Tally,
    /// The positions that have yet to take the step.
    awaited: BTreeSet<u32>,
    /// The parties that were absent at the latest roll call.
    absent: Vec<u32>,
    /// Where each party's vector is on the disk, in case it must be taken out again.
    vectors: BTreeMap<u32, u64>,
}

impl Round {
    pub(super) fn new((epoch, aggregator): &(Epoch, Aggregator), label: &str) -> Result<Round, Error> {
        let (tally, awaited) = (aggregator.tally(label)?, (0..epoch.design().size).collect());
        Ok(Round {
            label: label.into(),
            step: Step::Send,
            epoch: epoch.clone(),
            tally,
            awaited,
            absent: Vec::new(),
            vectors: BTreeMap::new(),
        })
    }

    /// The members that it waits for.
    pub(super) fn awaited(&self) -> impl ExactSizeIterator<Item = u32> {
        self.awaited.iter().map(|&position| self.epoch.roster().numbers()[position as usize])
    }

    fn awaits(&self, member: u32) -> Option<u32> {
        self.epoch.roster().position(member).filter(|position| self.awaited.contains(position))
    }

    pub(super) fn order(&self, member: u32) -> Result<Directive, Error> {
        let Some(position) = self.awaits(member) else { return Ok(Directive::Wait(self.step)) };
        let absent = || self.absent.iter().flat_map(|position| position.to_le_bytes()).collect();
        Ok(Directive::Take(self.step, if self.step == Step::Release { self.tally.mail(position)? } else { absent() }))
    }

    /// Takes a member's step, which is stored under `key`, or changes nothing.
    pub(super) fn take(&mut self, member: u32, request: &Request<'_>, key: u64) -> Result<(), Error> {
        let position = self.awaits(member).filter(|_| request.ask == Ask::Take(self.step)).ok_or(Error::OutOfTurn)?;
        match self.step {
            Step::Send => self.tally.add(position, request.payload).map(|()| _ = self.vectors.insert(position, key)),
            Step::Answer => self.tally.answer(position, request.payload),
            _ => self.tally.release(position, request.payload),
        }?;
        self.awaited.remove(&position);
        if self.step == Step::Answer && self.awaited.is_empty() {
            self.ask(Step::Release);
        }
        Ok(())
    }

    /// Whether this one awaits vectors from parties that are busy with `other`, and that one has more claim on them.
    pub(super) fn yields_to(&self, other: &Round) -> bool {
        let claim =
            |round: &Round| (round.step != Step::Send, round.vectors.len(), std::cmp::Reverse(round.label.clone()));
        self.step == Step::Send
            && claim(self) < claim(other)
            && self.awaited.iter().any(|position| other.vectors.contains_key(position))
    }

    /// Whether a roll call should follow the current step, and not the end.
    pub(super) fn can_call(&self) -> bool {
        let design = self.epoch.design();
        design.dropouts > 0
            && self.step != Step::Release
            && self.absent.len() + self.awaited.len() <= design.max_absent as usize
    }

    /// The positions that sent a vector and have not answered, with where that is stored.
    pub(super) fn silent(&self) -> Vec<(u32, u64)> {
        self.awaited.iter().filter_map(|position| Some((*position, *self.vectors.get(position)?))).collect()
    }

    pub(super) fn remove(&mut self, position: u32, vector: &[u8]) -> Result<(), Error> {
        self.tally.remove(position, vector)
    }

    pub(super) fn call(&mut self) -> Result<(), Error> {
        self.absent = self.tally.call()?;
        self.ask(Step::Answer);
        Ok(())
    }

    fn ask(&mut self, step: Step) {
        (self.step, self.awaited) =
            (step, (0..self.epoch.design().size).filter(|&position| self.tally.has(position)).collect());
    }

    /// What it comes to, if it ends now.
    pub(super) fn outcome(&self) -> Outcome {
        let roster = self.epoch.roster();
        let (fate, missing, totals) = match self.tally.finish() {
            Ok(totals) => {
                let is_counted =
                    |member: &u32| roster.position(*member).is_some_and(|position| self.tally.has(position));
                (
                    Fate::Finished,
                    (0..roster.members().group().terms().parties).filter(|member| !is_counted(member)).collect(),
                    totals,
                )
            }
            Err(Error::Garbled) => (Fate::Garbled, Vec::new(), Vec::new()),
            Err(_) => {
                let absent = self.absent.iter().map(|&position| roster.numbers()[position as usize]);
                (Fate::Abandoned, Vec::from_iter(absent.chain(self.awaited()).collect::<BTreeSet<u32>>()), Vec::new())
            }
        };
        Outcome { label: self.label.clone(), fate, roster: self.epoch.design().size, missing, totals }
    }
}

//! Device to both servers, whenever it has readings.

use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer, require};
use veilsum_core::{fields, formatted};
use veilsum_sfss::{Generation, MAX_GENERATION, Round, RoundSet};
use veilsum_validity::Run;

use crate::{EnrolmentId, Schema, Stretch, Stretches};

/// One measure's ciphertexts for consecutive rounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncryptedRun {
    /// The measure's position in the task.
    pub measure: u16,
    /// The generation of their masks. They replace ciphertexts of a lower one.
    pub generation: Generation,
    /// The round of the first ciphertext.
    pub first: Round,
    /// The words in each round, as the task lays them out; at least 1.
    pub width: u16,
    /// Each round's words in turn; never empty.
    pub ciphertexts: Vec<u64>,
}

fields!(EncryptedRun { measure, first, width, ciphertexts, generation } if EncryptedRun::check);

impl EncryptedRun {
    fn check(&self) -> Result<(), DecodeError> {
        let (words, width) = (self.ciphertexts.len(), usize::from(self.width));
        let rounds = words.checked_div(width).filter(|&rounds| rounds > 0 && rounds * width == words);
        require(rounds.and_then(|rounds| self.first.checked_add_unsigned(rounds as u64)).is_some(), "run")?;
        require(self.generation <= MAX_GENERATION, "generation")
    }

    /// Whether a version of the task has the run's measure, at its width.
    pub fn fits(&self, schema: &Schema) -> bool {
        usize::from(self.measure) < schema.measures() && schema.width(self.measure) == usize::from(self.width)
    }

    /// The run without its ciphertexts.
    pub fn stretch(&self) -> Stretch {
        Stretch { measure: self.measure, generation: self.generation, rounds: self.rounds() }
    }

    /// The part of the run for `rounds`, all of which it must have.
    pub fn cut_to(&self, rounds: Range<Round>) -> EncryptedRun {
        let [start, end] =
            [rounds.start, rounds.end].map(|round| round.abs_diff(self.first) as usize * usize::from(self.width));
        EncryptedRun { first: rounds.start, ciphertexts: self.ciphertexts[start..end].to_vec(), ..*self }
    }

    /// The rounds that the run covers.
    pub fn rounds(&self) -> Range<Round> {
        self.first..self.first.saturating_add_unsigned((self.ciphertexts.len() / usize::from(self.width.max(1))) as u64)
    }
}

/// Some of one stream's ciphertexts. Both servers get the same bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upload {
    /// The enrolment whose masks they carry, which names the task and the stream.
    pub enrolment: EnrolmentId,
    /// Sorted by measure and then by round, and never overlapping.
    pub runs: Vec<EncryptedRun>,
}

// Version 1 has no generations, and serves every upload that revises nothing.
formatted!(Upload = Upload.versions(1..=2));

impl Encode for Upload {
    fn version(&self) -> u8 {
        1 + u8::from(self.runs.iter().any(|run| run.generation > 0))
    }

    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.enrolment);
        if self.version() > 1 {
            return writer.put(&self.runs);
        }
        writer.list(&self.runs, |writer, run| {
            writer.put(&(run.measure, (run.first, run.width)));
            writer.put(&run.ciphertexts);
        });
    }
}

impl Decode<'_> for Upload {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<Upload, DecodeError> {
        let unrevised = |reader: &mut Reader<'_>| {
            let (measure, (first, width)) = reader.get()?;
            let run = EncryptedRun { measure, generation: 0, first, width, ciphertexts: reader.get()? };
            run.check().map(|()| run)
        };
        let enrolment = reader.get()?;
        let upload = Upload { enrolment, runs: if version == 1 { reader.list(unrevised)? } else { reader.get()? } };
        require(upload.version() == version, "generation")?;
        check_order(&upload.runs).map(|()| upload)
    }
}

impl Upload {
    /// The rounds in which it has any value.
    pub fn rounds(&self) -> RoundSet {
        self.runs.iter().map(EncryptedRun::rounds).collect()
    }

    /// The runs, as the checks of verified devices take them.
    pub fn runs_to_check(&self) -> Vec<Run<'_>> {
        let runs = self.runs.iter();
        runs.map(|&EncryptedRun { measure, generation, first, ref ciphertexts, .. }| Run {
            measure,
            generation,
            first,
            ciphertexts,
        })
        .collect()
    }

    /// All its ciphertexts, in order.
    pub fn words(&self) -> impl Iterator<Item = &u64> {
        self.runs.iter().flat_map(|run| &run.ciphertexts)
    }

    /// Each run's measure and number of rounds.
    pub fn lengths(&self) -> impl Iterator<Item = (u16, usize)> + Clone {
        self.runs.iter().map(|run| (run.measure, run.ciphertexts.len() / usize::from(run.width.max(1))))
    }

    /// The part of the upload that lies in `rounds`.
    pub fn within(&self, rounds: &RoundSet) -> Upload {
        self.select(|run| rounds.within(&run.rounds()))
    }

    /// Whether `known` has any of its values, in any generation.
    pub fn meets(&self, known: &Stretches) -> bool {
        self.runs.iter().any(|run| !known.meeting(run.measure, &run.rounds()).is_empty())
    }

    /// The part of the upload whose values `known` lacks, or has only in a lower generation.
    pub fn newer_than(&self, known: &Stretches) -> Upload {
        self.select(|run| {
            let outdone = known.rounds_where(run.measure, &run.rounds(), |generation| generation >= run.generation);
            RoundSet::from(run.rounds()).without(&outdone)
        })
    }

    /// The part of the upload whose values `known` has in the same generation.
    pub fn same_as(&self, known: &Stretches) -> Upload {
        self.select(|run| known.rounds_where(run.measure, &run.rounds(), |generation| generation == run.generation))
    }

    /// The upload without its ciphertexts.
    pub fn stretches(&self) -> Stretches {
        let mut stretches = Stretches::default();
        for run in &self.runs {
            stretches.set(run.stretch());
        }
        stretches
    }

    /// The parts of its runs that `rounds_of` picks from each.
    pub fn select(&self, mut rounds_of: impl FnMut(&EncryptedRun) -> RoundSet) -> Upload {
        let mut runs = Vec::new();
        for run in &self.runs {
            runs.extend(rounds_of(run).ranges().map(|rounds| run.cut_to(rounds)));
        }
        Upload { enrolment: self.enrolment, runs }
    }

    /// An upload of `runs` that do not overlap, in any order.
    pub fn sorted(enrolment: EnrolmentId, mut runs: Vec<EncryptedRun>) -> Upload {
        runs.sort_unstable_by_key(|run| (run.measure, run.first));
        Upload { enrolment, runs }
    }
}

/// Refuses runs that are out of order, or overlap.
pub fn check_order(runs: &[EncryptedRun]) -> Result<(), DecodeError> {
    require(
        runs.is_sorted_by(|one, next| (one.measure, one.rounds().end) <= (next.measure, next.first)),
        "order of runs",
    )
}

//! What a device proves: the ranges that its ciphertexts keep to, and the rules between its points.

use alloc::vec::Vec;

use veilsum_core::codec::{DecodeError, Field, Reader, Writer};
use veilsum_core::fields;
use veilsum_core::tile::Backend;
use veilsum_sfss::{Generation, MAX_GENERATION, Round};

use crate::range::Layout;
use crate::{Bounds, Error};

/// One number of each round, of which the device gives the servers shares that it knows.
#[derive(Clone, Debug)]
pub struct PlainCopy {
    /// Its range.
    pub bounds: Bounds,
    /// Its number in the trees' masks.
    pub value: u32,
    /// The trees that encrypt it, each with the place of its first lane among a round's words. The other lanes follow.
    pub trees: Vec<(usize, usize)>,
}

/// The layout of one round's ciphertexts.
#[derive(Clone, Debug)]
pub struct Measure {
    /// The words in a round. Each is in one lane of one tree of one copy.
    pub width: usize,
    /// What the words encrypt.
    pub copies: Vec<PlainCopy>,
}

/// Some bits of a stream's position in the last full lane of one tree. No term can see into a wide lane.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    /// The tree's number.
    pub tree: usize,
    /// Whether the bits are subtracted.
    pub is_negative: bool,
    /// How many bits of the position lie below them.
    pub shift: u32,
    /// How many they are, at most 62.
    pub bits: u32,
}

impl Term {
    pub(crate) fn worth(&self, position: u128) -> u64 {
        let worth = position.checked_shr(self.shift).unwrap_or(0) as u64 & ((1 << self.bits) - 1);
        if self.is_negative { worth.wrapping_neg() } else { worth }
    }
}

/// A rule between a stream's points, such as that one is above another. It is proved once, at enrolment.
#[derive(Clone, Debug)]
pub struct Constraint {
    /// The range of the terms' sum.
    pub bounds: Bounds,
    /// The terms.
    pub terms: Vec<Term>,
}

/// One measure's ciphertexts for consecutive rounds.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    /// The measure's place in the scheme.
    pub measure: u16,
    /// The generation of their masks.
    pub generation: Generation,
    /// The first round.
    pub first: Round,
    /// Each round's words in turn.
    pub ciphertexts: &'a [u64],
}

/// What a prover needs of a tree's [shape](crate::Shape).
#[derive(Clone, Debug)]
pub(crate) struct Outline {
    /// The depths of the lanes, rising.
    pub(crate) lanes: Vec<u32>,
    pub(crate) unchecked_levels: u32,
}

impl Outline {
    pub(crate) fn depth(&self) -> u32 {
        self.lanes[self.lanes.len() - 1]
    }
}

/// A [`Scheme`](crate::Scheme) without its lists of nodes, which only servers use and a small device has no room for.
#[derive(Clone, Debug)]
pub struct Relation {
    pub(crate) context: [u8; 32],
    pub(crate) trees: Vec<Outline>,
    pub(crate) measures: Vec<Measure>,
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) backend: Backend,
}

fields!(PlainCopy { bounds, value, trees });
fields!(Measure { width, copies });
fields!(Term { tree, is_negative, shift, bits });
fields!(Constraint { bounds, terms });
fields!(Outline { lanes, unchecked_levels });

/// Reading does not check that the parts fit each other, so the bytes must come from a trusted source.
impl Field<'_> for Relation {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.context);
        writer.put(&self.trees);
        writer.put(&self.measures);
        writer.put(&self.constraints);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Relation, DecodeError> {
        let ((context, trees), (measures, constraints)) = (reader.get()?, reader.get()?);
        Ok(Relation { context, trees, measures, constraints, backend: Backend::fastest() })
    }
}

impl Relation {
    /// The plain copies of a measure. An unknown one has none.
    pub fn copies_of(&self, measure: u16) -> &[PlainCopy] {
        self.measures.get(usize::from(measure)).map_or(&[], |own| &own.copies)
    }

    /// A run's measure, and its number of rounds.
    pub(crate) fn fit(&self, run: &Run<'_>) -> Result<(&Measure, usize), Error> {
        let measure = self.measures.get(usize::from(run.measure)).ok_or(Error::Unfitting)?;
        let rounds = run.ciphertexts.len() / measure.width;
        let fits = rounds * measure.width == run.ciphertexts.len()
            && u32::try_from(rounds).is_ok_and(|rounds| run.first.checked_add(rounds.into()).is_some())
            && run.generation <= MAX_GENERATION;
        if fits { Ok((measure, rounds)) } else { Err(Error::Unfitting) }
    }

    /// The layout of an upload's values. Once it is given, all the runs [fit](Scheme::fit).
    pub(crate) fn upload_layout(&self, runs: &[Run<'_>]) -> Result<Layout, Error> {
        runs.iter().try_for_each(|run| self.fit(run).map(drop))?;
        Ok(self.layout_of(runs.iter().map(|run| (run.measure, self.rounds_in(run)))))
    }

    pub(crate) fn rounds_in(&self, run: &Run<'_>) -> usize {
        run.ciphertexts.len() / self.measures[usize::from(run.measure)].width
    }

    pub(crate) fn layout_of(&self, runs: impl Iterator<Item = (u16, usize)>) -> Layout {
        let columns =
            |(measure, rounds): (u16, usize)| self.copies_of(measure).iter().map(move |copy| (copy.bounds, rounds));
        Layout::new(runs.flat_map(columns))
    }

    pub(crate) fn constraints_layout(&self) -> Layout {
        Layout::new(self.constraints.iter().map(|constraint| (constraint.bounds, 1)))
    }
}

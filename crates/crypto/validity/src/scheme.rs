//! What a device and both servers agree on: the trees' shapes, and the ranges that their ciphertexts must keep to.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::tile::Backend;
use veilsum_sfss::{Generation, MAX_GENERATION, Round};

use crate::range::Layout;
use crate::{Bounds, Error, Shape};

/// About what a range proof costs a server, in AES blocks, and what each of its bits adds. The same for a node's fingerprint,
/// and for walking to a node and opening it.
const PROOF_WORK: u64 = 800;
const BIT_WORK: u64 = 4;
pub(crate) const FINGERPRINT_WORK: u64 = 80;
pub(crate) const NODE_WORK: u64 = 8;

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

/// The public parameters of all checks of one task.
#[derive(Debug)]
pub struct Scheme {
    pub(crate) context: [u8; 32],
    pub(crate) shapes: Vec<Arc<Shape>>,
    pub(crate) measures: Vec<Measure>,
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) backend: Backend,
    /// The lanes of all the trees before each tree, and then of all.
    lanes_before: Vec<usize>,
}

impl Scheme {
    /// `context` must determine the rest. `shapes` has one for each tree.
    ///
    /// # Panics
    ///
    /// Unless the copies of each measure cover each of its words exactly once, as a word that is left out would be unchecked;
    /// and unless each constraint's terms lie within their lanes, and could not add up to 2^63.
    pub fn new(
        context: [u8; 32],
        shapes: Vec<Arc<Shape>>,
        measures: Vec<Measure>,
        constraints: Vec<Constraint>,
    ) -> Scheme {
        for Measure { width, copies } in &measures {
            let trees = copies.iter().flat_map(|copy| &copy.trees);
            let mut words: Vec<usize> =
                trees.flat_map(|&(tree, first)| first..first + shapes[tree].lanes.len()).collect();
            words.sort_unstable();
            assert!(*width > 0 && words.into_iter().eq(0..*width), "each word has one plain copy");
        }
        for Constraint { terms, .. } in &constraints {
            let depth = |tree: usize| shapes[tree].depth() - shapes[tree].unchecked_levels();
            let fits = |term: &Term| term.bits <= 62 && term.shift.saturating_add(term.bits) <= depth(term.tree);
            assert!(terms.iter().all(fits), "each term lies within its lane");
            assert!(terms.iter().map(|term| (1 << term.bits) - 1).sum::<u128>() < 1 << 63, "no constraint wraps");
        }
        let mut lanes_before = alloc::vec![0];
        for (tree, shape) in shapes.iter().enumerate() {
            lanes_before.push(lanes_before[tree] + shape.lanes.len());
        }
        Scheme { context, shapes, measures, constraints, backend: Backend::fastest(), lanes_before }
    }

    /// Computes with `backend`, and not with the fastest.
    pub fn with_backend(self, backend: Backend) -> Scheme {
        Scheme { backend, ..self }
    }

    /// Each tree's shape.
    pub fn shapes(&self) -> &[Arc<Shape>] {
        &self.shapes
    }

    /// Each measure's layout.
    pub fn measures(&self) -> &[Measure] {
        &self.measures
    }

    /// The bytes that each server gets at enrolment, beside its keys.
    pub fn supplement_len(&self) -> usize {
        32 + 32 + 64 * self.lanes() + self.constraints_layout().evidence_len()
    }

    /// The bytes of evidence for runs, each given by its measure and its number of rounds. An unknown measure has no values.
    pub fn evidence_len(&self, runs: impl Iterator<Item = (u16, usize)>) -> usize {
        self.layout_of(runs).evidence_len()
    }

    /// About what checking an enrolment costs a server, in AES blocks.
    pub fn enrolment_work(&self) -> u64 {
        PROOF_WORK + (FINGERPRINT_WORK + NODE_WORK) * self.full_nodes()
    }

    /// The same for an upload of runs, each given by its measure and its number of rounds.
    pub fn upload_work(&self, runs: impl Iterator<Item = (u16, usize)>) -> u64 {
        let work = runs.flat_map(|(measure, rounds)| {
            self.copies_of(measure).iter().map(move |copy| {
                let nodes: u64 = copy.trees.iter().map(|&(tree, _)| self.shapes[tree].full_nodes() as u64).sum();
                (nodes + BIT_WORK * copy.bounds.bits() as u64).saturating_mul(rounds as u64).saturating_add(nodes)
            })
        });
        work.fold(PROOF_WORK + NODE_WORK * self.full_nodes(), u64::saturating_add)
    }

    fn copies_of(&self, measure: u16) -> &[PlainCopy] {
        self.measures.get(usize::from(measure)).map_or(&[], |own| &own.copies)
    }

    fn full_nodes(&self) -> u64 {
        self.shapes.iter().map(|shape| shape.full_nodes() as u64).sum()
    }

    /// The lanes of all trees.
    pub(crate) fn lanes(&self) -> usize {
        self.lanes_before[self.shapes.len()]
    }

    /// The places of a tree's lanes among those of all trees.
    pub(crate) fn lanes_of(&self, tree: usize) -> Range<usize> {
        self.lanes_before[tree]..self.lanes_before[tree + 1]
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

    fn layout_of(&self, runs: impl Iterator<Item = (u16, usize)>) -> Layout {
        let columns =
            |(measure, rounds): (u16, usize)| self.copies_of(measure).iter().map(move |copy| (copy.bounds, rounds));
        Layout::new(runs.flat_map(columns))
    }

    pub(crate) fn constraints_layout(&self) -> Layout {
        Layout::new(self.constraints.iter().map(|constraint| (constraint.bounds, 1)))
    }
}

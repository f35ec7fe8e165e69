//! What a device and both servers agree on: the trees' shapes, and the ranges that their ciphertexts must keep to.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::tile::Backend;

use crate::relation::Outline;
use crate::{Constraint, Measure, Relation, Shape, Term};

/// About what a range proof costs a server, in AES blocks, and what each of its bits adds. The same for a node's fingerprint,
/// and for walking to a node and opening it.
const PROOF_WORK: u64 = 800;
const BIT_WORK: u64 = 4;
pub(crate) const FINGERPRINT_WORK: u64 = 80;
pub(crate) const NODE_WORK: u64 = 8;

/// The public parameters of all checks of one task.
#[derive(Debug)]
pub struct Scheme {
    pub(crate) relation: Relation,
    pub(crate) shapes: Vec<Arc<Shape>>,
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
        let outline =
            |shape: &Arc<Shape>| Outline { lanes: shape.lanes.clone(), unchecked_levels: shape.unchecked_levels() };
        let trees = shapes.iter().map(outline).collect();
        Scheme {
            relation: Relation { context, trees, measures, constraints, backend: Backend::fastest() },
            shapes,
            lanes_before,
        }
    }

    /// Computes with `backend`, and not with the fastest.
    pub fn with_backend(self, backend: Backend) -> Scheme {
        Scheme { relation: Relation { backend, ..self.relation }, ..self }
    }

    /// The part of it that a device needs.
    pub fn relation(&self) -> &Relation {
        &self.relation
    }

    /// Each tree's shape.
    pub fn shapes(&self) -> &[Arc<Shape>] {
        &self.shapes
    }

    /// Each measure's layout.
    pub fn measures(&self) -> &[Measure] {
        &self.relation.measures
    }

    /// The bytes that each server gets at enrolment, beside its keys.
    pub fn supplement_len(&self) -> usize {
        32 + 32 + 64 * self.lanes() + self.relation.constraints_layout().evidence_len()
    }

    /// The bytes of evidence for runs, each given by its measure and its number of rounds. An unknown measure has no values.
    pub fn evidence_len(&self, runs: impl Iterator<Item = (u16, usize)>) -> usize {
        self.relation.layout_of(runs).evidence_len()
    }

    /// About what checking an enrolment costs a server, in AES blocks.
    pub fn enrolment_work(&self) -> u64 {
        PROOF_WORK + (FINGERPRINT_WORK + NODE_WORK) * self.full_nodes()
    }

    /// The same for an upload of runs, each given by its measure and its number of rounds.
    pub fn upload_work(&self, runs: impl Iterator<Item = (u16, usize)>) -> u64 {
        let work = runs.flat_map(|(measure, rounds)| {
            self.relation.copies_of(measure).iter().map(move |copy| {
                let nodes: u64 = copy.trees.iter().map(|&(tree, _)| self.shapes[tree].full_nodes() as u64).sum();
                (nodes + BIT_WORK * copy.bounds.bits() as u64).saturating_mul(rounds as u64).saturating_add(nodes)
            })
        });
        work.fold(PROOF_WORK + NODE_WORK * self.full_nodes(), u64::saturating_add)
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
}

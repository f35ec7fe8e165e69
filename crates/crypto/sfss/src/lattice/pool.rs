//! Taking many streams' masks off at once.
//!
//! The function is linear before it is rounded, so key shares are added first: among streams that have the
//! same rounds, and then along time. What is left is one inner product for each round at which a window or
//! any stream's run starts or ends.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::tile::Backend;
use veilsum_core::{Role, Secret};

use super::prf::inner_product;
use super::{Prf, VectorKey};
use crate::{Error, NodeSet, Round, RoundSet};

/// One server's shares of the keys of the streams whose points are under some nodes.
#[derive(Debug)]
pub struct Pool<'a> {
    backend: Backend,
    prf: &'a Prf,
    role: Role,
    /// By the starts and ends, in turn, of the streams' runs.
    keys: BTreeMap<Vec<Round>, Secret<Vec<u128>>>,
}

impl<'a> Pool<'a> {
    /// A pool with no stream in it.
    pub fn new(backend: Backend, prf: &'a Prf, role: Role) -> Pool<'a> {
        Pool { backend, prf, role, keys: BTreeMap::new() }
    }

    /// Adds a stream that has ciphertexts for `rounds`. Returns a share of 1 if its point is under any of
    /// `nodes`, and of zero otherwise.
    pub fn add(&mut self, key: &VectorKey, nodes: &NodeSet, rounds: &RoundSet) -> Result<u64, Error> {
        if key.key().role() != self.role {
            return Err(Error::ForeignKey);
        }
        let (edges, dimension) =
            (rounds.ranges().flat_map(|run| [run.start, run.end]).collect(), self.prf.parameters().dimension());
        let sum = self.keys.entry(edges).or_insert_with(|| Secret::new(vec![0; dimension]));
        let indicator = key.add_nodes(self.backend, nodes, sum.expose_mut())?;
        Ok(if self.role == Role::Leader { indicator } else { indicator.wrapping_neg() })
    }

    /// For each of `windows`, which are in order and apart, a share modulo q of what unmasks the streams'
    /// `value`-th values in it. [`Parameters::share`](super::Parameters::share) adds it to the ciphertexts.
    pub fn masks(&self, value: u32, windows: &[Range<Round>]) -> Vec<u128> {
        let mut changes: BTreeMap<Round, Vec<(bool, &[u128])>> = BTreeMap::new();
        for (edges, key) in &self.keys {
            for (&round, starts) in edges.iter().zip([true, false].into_iter().cycle()) {
                changes.entry(round).or_default().push((starts, key.expose()));
            }
        }
        let mut changes = changes.into_iter().peekable();
        // The sum of the keys of the streams that have the current round.
        let mut present = Secret::new(vec![0u128; self.prf.parameters().dimension()]);
        let apply = |present: &mut Vec<u128>, changes: Vec<(bool, &[u128])>| {
            for (starts, key) in changes {
                let change = if starts { u128::wrapping_add } else { u128::wrapping_sub };
                for (sum, &element) in present.iter_mut().zip(key) {
                    *sum = change(*sum, element);
                }
            }
        };
        let unmask = |window: &Range<Round>| {
            let present = present.expose_mut();
            while let Some((_, earlier)) = changes.next_if(|(round, _)| *round <= window.start) {
                apply(present, earlier);
            }
            let mut mask = inner_product(&self.prf.public_vector(value, window.start), present);
            while let Some((round, inside)) = changes.next_if(|(round, _)| *round < window.end) {
                let public = self.prf.public_vector(value, round);
                mask = mask.wrapping_sub(inner_product(&public, present));
                apply(present, inside);
                mask = mask.wrapping_add(inner_product(&public, present));
            }
            mask = mask.wrapping_sub(inner_product(&self.prf.public_vector(value, window.end), present));
            if self.role == Role::Leader { mask } else { mask.wrapping_neg() }
        };
        windows.iter().map(unmask).collect()
    }
}

//! Exact mode: which totals of a request's parts are hidden for the sake of the others.
//!
//! The parts are put in order, finest first. A part's *blocks* are the [atoms](super::atoms), merged wherever they have the
//! same rounds and neither it nor any later part tells them apart. So each part's blocks are unions of the last one's. A
//! merged block is a [pool](Pooling): it holds what is in its small members. A total is shown only if none of its part's blocks
//! that it uses is small.
//!
//! A block that is not small is a union of what it holds and of what blocks inside it hold, and each of those is empty or has
//! `min_streams` streams over the same rounds. No reading is held by two blocks that are not small. So every total that is shown
//! is a weighted sum of disjoint pieces, each of which a query with only a `WHERE` clause could show. Two hidden groups of
//! six leave their subtotal shown, and one of three hides every total above it, until others join it in a pool.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use veilsum_common::Error;
use veilsum_protocol::{Cell, CountThresholds, Plan, Pooling, Protection};
use veilsum_sfss::RoundSet;

use super::atoms::{self, Atom, Numbering, Use};
use super::{Budget, gates};
use crate::Query;
use crate::part::PreparedPart;

/// A part that has totals.
struct Member<'a> {
    part: &'a PreparedPart<'a>,
    /// The number of its first gate among those of all parts.
    first_gate: usize,
    /// The gates in a row that have totals behind them. The others only say whether there are enough streams.
    guards: BTreeSet<u32>,
    rounds: RoundSet,
}

enum Block {
    Atom { census: usize, cell: Cell },
    Pool { members: Vec<usize> },
}

/// A block as it is counted for one measure. These sort as the servers number them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Check {
    stage: usize,
    block: usize,
    measure: Option<u16>,
}

#[derive(Default)]
struct Blocks {
    censuses: Vec<Plan>,
    /// Each block, and its stage. That is 0 for an atom, and for a pool one above all its members'.
    all: Vec<(Block, usize)>,
    /// Pairs of a gate and a block that it uses.
    vetoes: Vec<(usize, Check)>,
}

/// The censuses and the pooling for the `parts` that servers get, which have their gates.
pub(super) fn of(
    query: &Query<'_>,
    parts: &[&PreparedPart<'_>],
    budget: &mut Budget,
) -> Result<(Vec<Arc<Plan>>, Pooling), Error> {
    let mut blocks = Blocks::default();
    for members in overlapping(parts).into_iter().filter(|members| members.len() > 1) {
        let (atoms, census) = atoms::of(query, &Vec::from_iter(members.iter().map(|member| member.part)), budget)?;
        blocks.add(&members, atoms, census)?;
    }
    let checks = blocks.needed()?;
    Ok(blocks.numbered(&checks))
}

/// The parts that have totals, in sets of which no two share a round.
fn overlapping<'a>(parts: &[&'a PreparedPart<'a>]) -> Vec<Vec<Member<'a>>> {
    let (mut sets, mut first_gate) = (Vec::<Vec<Member<'a>>>::new(), 0);
    for &part in parts {
        let plan = &part.planned.plan;
        if let Protection::CountThresholds(CountThresholds { gate_of, .. }) = &plan.protection
            && !gate_of.is_empty()
        {
            let rounds: RoundSet = plan.segments.iter().map(|segment| segment.rounds.clone()).collect();
            let met = sets.extract_if(.., |set| set.iter().any(|other| other.rounds.meets(&rounds)));
            let mut set: Vec<Member<'a>> = met.flatten().collect();
            set.push(Member { part, first_gate, guards: gate_of.iter().copied().collect(), rounds });
            sets.push(set);
        }
        first_gate += plan.rows() * plan.gates();
    }
    sets
}

/// The members' positions. One that leaves more blocks by itself comes earlier, so a subtotal follows its groups.
fn finest_first(members: usize, atoms: &[Atom], rounds: &[usize]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..members);
    order.sort_by_cached_key(|&member| {
        let uses = || atoms.iter().map(|atom| atom.uses[member]);
        (Reverse(HashSet::<_>::from_iter(rounds.iter().zip(uses())).len()), uses().flatten().count())
    });
    order
}

impl Blocks {
    fn add(&mut self, members: &[Member<'_>], atoms: Vec<Atom>, census: Plan) -> Result<(), Error> {
        let mut numbering = Numbering::default();
        let rounds = Vec::from_iter(atoms.iter().map(|atom| numbering.number(&atom.cell.time_classes)));
        let order = finest_first(members.len(), &atoms, &rounds);

        // For each member in reverse order, a number for each atom that is the same throughout each of its blocks.
        let mut labels: Vec<Vec<usize>> = Vec::new();
        for &member in order.iter().rev() {
            let (coarser, mut numbering) = (labels.last().unwrap_or(&rounds), Numbering::default());
            labels.push(
                atoms.iter().zip(coarser).map(|(atom, &own)| numbering.number((own, atom.uses[member]))).collect(),
            );
        }

        // The last member's blocks, each with one of its atoms.
        let mut latest = Vec::from_iter((0..atoms.len()).map(|atom| (self.all.len() + atom, atom)));
        let (cells, uses): (Vec<Cell>, Vec<_>) = atoms.into_iter().map(|atom| (atom.cell, atom.uses)).unzip();
        self.all.extend(cells.into_iter().map(|cell| (Block::Atom { census: self.censuses.len(), cell }, 0)));
        self.censuses.push(census);
        for (&member, labels) in order.iter().zip(labels.iter().rev()) {
            let mut merged = BTreeMap::<usize, (Vec<usize>, usize)>::new();
            for (block, atom) in latest {
                merged.entry(labels[atom]).or_insert((Vec::new(), atom)).0.push(block);
            }
            latest = merged.into_values().map(|(blocks, atom)| (self.pool(blocks), atom)).collect();
            for &(block, atom) in &latest {
                if let Some(own) = uses[atom][member] {
                    self.guard(&members[member], own, block)?;
                }
            }
        }
        Ok(())
    }

    /// A pool of one would hold what that holds, or nothing, and be small exactly if it is.
    fn pool(&mut self, members: Vec<usize>) -> usize {
        if let [only] = members[..] {
            return only;
        }
        let stage = 1 + members.iter().map(|&member| self.all[member].1).max().unwrap_or(0);
        self.all.push((Block::Pool { members }, stage));
        self.all.len() - 1
    }

    /// Has `block` veto the gates of the member's totals that use it.
    fn guard(&mut self, member: &Member<'_>, own: Use, block: usize) -> Result<(), Error> {
        let (plan, row, case) = (&member.part.planned.plan, own.row as usize, own.case as usize);
        let gates = &plan.totals[plan.totals.len() - plan.gates()..];
        for gate in member.guards.iter().map(|&gate| gate as usize).filter(|&gate| gates[gate].weights[case] != 0) {
            let check = self.check(block, gates[gate].statistic.measure());
            self.vetoes.push((member.first_gate + row * gates.len() + gate, check));
        }
        atoms::check_cases([self.vetoes.len()])
    }

    fn check(&self, block: usize, measure: Option<u16>) -> Check {
        Check { stage: self.all[block].1, block, measure }
    }

    /// The checks that servers must make, in order. A gate that uses only one atom counts its streams already.
    fn needed(&mut self) -> Result<Vec<Check>, Error> {
        self.vetoes.sort_unstable();
        let is_own_count = |vetoes: &&[(usize, Check)]| matches!(vetoes, [(_, Check { stage: 0, .. })]);
        let of_gates = self.vetoes.chunk_by(|one, next| one.0 == next.0).filter(|vetoes| !is_own_count(vetoes));
        let (mut pending, mut needed) = (Vec::from_iter(of_gates.flatten().map(|&(_, check)| check)), BTreeSet::new());
        while let Some(check) = pending.pop() {
            if let (true, Block::Pool { members }) = (needed.insert(check), &self.all[check.block].0) {
                pending.extend(members.iter().map(|&member| self.check(member, check.measure)));
            }
            if 2 * needed.len() as u64 > CountThresholds::LIMIT {
                return Err(gates::too_many_cells());
            }
        }
        Ok(Vec::from_iter(needed))
    }

    /// An atom that is counted vetoes all its gates, since a pool must never hold what another part shows.
    fn numbered(self, checks: &[Check]) -> (Vec<Arc<Plan>>, Pooling) {
        let number = |check: Check| checks.binary_search(&check).ok().map(|number| number as u32);
        let (mut counted, mut pooling) = (vec![Vec::new(); self.censuses.len()], Pooling::default());
        for &Check { stage, block, measure } in checks {
            match &self.all[block].0 {
                Block::Atom { census, cell } => counted[*census].push((cell.clone(), measure)),
                Block::Pool { members } => {
                    pooling.stages.resize_with(stage, Vec::new);
                    let members = members.iter().filter_map(|&member| number(self.check(member, measure)));
                    pooling.stages[stage - 1].push(members.collect());
                }
            }
        }
        pooling.vetoes = self.vetoes.iter().filter_map(|&(gate, check)| Some((gate as u32, number(check)?))).collect();
        let censuses = self.censuses.into_iter().zip(counted).filter(|(_, cells)| !cells.is_empty());
        let censuses = censuses.map(|(plan, cells)| Arc::new(Plan { protection: Protection::Census(cells), ..plan }));
        (censuses.collect(), pooling)
    }
}

//! From a circuit to rounds of openings and look-ups.
//!
//! A *term* is a key bit, a block bit or a table's output, and has one ciphertext's noise at most. Every wire is a set
//! of terms and a constant. XOR is the sets' symmetric difference, so a term that cancels takes its noise with it. A
//! set that outgrows the budget goes through a table of its own, which makes it one term again.

use std::rc::Rc;

use sha2::{Digest, Sha256};

use super::encryption::{ETA, SMUDGING_BITS};
use crate::Circuit;
use crate::circuit::Gate;

/// The noise budget, in terms. Decryption could bear far more, but the smudging must hide the noise.
const MAX_TERMS: usize = 256;

/// The XOR of some terms and a constant.
pub(super) struct Sum {
    pub(super) terms: Box<[u32]>,
    pub(super) constant: bool,
}

/// A gate's table: a ciphertext of its output for each value of its masked inputs.
pub(super) struct Table {
    /// One or two openings.
    pub(super) inputs: Vec<usize>,
    /// Bit i is the output for the inputs whose bits spell i.
    pub(super) truth: u8,
    /// The place of its first entry among all the tables' entries.
    pub(super) first_entry: usize,
}

#[derive(Default)]
pub(super) struct Round {
    pub(super) openings: Vec<usize>,
    /// Those whose last input is opened in this round.
    pub(super) tables: Vec<usize>,
}

/// An item's ciphertexts are the key's bits, a mask for each opening, and then the tables' entries.
pub(crate) struct Plan {
    pub(crate) key_bits: usize,
    pub(crate) block_bits: usize,
    pub(super) openings: Vec<Sum>,
    pub(super) tables: Vec<Table>,
    pub(super) rounds: Vec<Round>,
    pub(super) outputs: Vec<Sum>,
    entries: usize,
}

#[derive(Clone)]
struct Wire {
    terms: Rc<[u32]>,
    constant: bool,
    /// The rounds before it is known.
    depth: usize,
    /// However many gates read a wire, it is opened once.
    opening: Option<usize>,
}

impl Wire {
    fn of(terms: impl IntoIterator<Item = u32>, constant: bool, depth: usize) -> Wire {
        Wire { terms: terms.into_iter().collect(), constant, depth, opening: None }
    }

    fn sum(&self) -> Sum {
        Sum { terms: self.terms[..].into(), constant: self.constant }
    }

    fn xor(&self, other: &Wire) -> Wire {
        let mut all = [&self.terms[..], &other.terms].concat();
        all.sort();
        let once = all.chunk_by(u32::eq).filter(|run| run.len() == 1).map(|run| run[0]);
        Wire::of(once, self.constant != other.constant, self.depth.max(other.depth))
    }
}

const AND: u8 = 0b1000;
const XOR: u8 = 0b0110;
const COPY: u8 = 0b10;

impl Plan {
    pub(crate) fn new(circuit: &Circuit, is_xor_free: bool) -> Plan {
        let Circuit { key_bits, block_bits, .. } = *circuit;
        let mut plan = Plan {
            key_bits,
            block_bits,
            openings: vec![],
            tables: vec![],
            rounds: vec![],
            outputs: vec![],
            entries: 0,
        };
        let mut wires: Vec<Wire> = (0..(key_bits + block_bits) as u32).map(|term| Wire::of([term], false, 0)).collect();
        for gate in &circuit.gates {
            let wire = match *gate {
                Gate::Constant(constant) => Wire::of([], constant, 0),
                Gate::Not(input) => {
                    let input = wires[input as usize].clone();
                    Wire { constant: !input.constant, opening: None, ..input }
                }
                Gate::And(left, right) => plan.table(&mut wires, &[left, right], AND),
                Gate::Xor(left, right) if !is_xor_free => plan.table(&mut wires, &[left, right], XOR),
                Gate::Xor(left, right) => loop {
                    let sum = wires[left as usize].xor(&wires[right as usize]);
                    if sum.terms.len() <= MAX_TERMS {
                        break sum;
                    }
                    let larger = std::cmp::max_by_key(left, right, |&wire| wires[wire as usize].terms.len());
                    wires[larger as usize] = plan.table(&mut wires, &[larger], COPY);
                },
            };
            wires.push(wire);
        }
        plan.outputs = circuit.outputs.iter().map(|&output| wires[output as usize].sum()).collect();
        plan
    }

    fn table(&mut self, wires: &mut [Wire], inputs: &[u32], truth: u8) -> Wire {
        let round = inputs.iter().map(|&input| wires[input as usize].depth).max().unwrap_or(0);
        self.rounds.resize_with(self.rounds.len().max(round + 1), Round::default);
        let open = |&input: &u32| {
            let wire = &mut wires[input as usize];
            let opening = wire.opening.unwrap_or_else(|| {
                self.rounds[wire.depth].openings.push(self.openings.len());
                self.openings.push(wire.sum());
                self.openings.len() - 1
            });
            *wire.opening.insert(opening)
        };
        let table = Table { inputs: inputs.iter().map(open).collect(), truth, first_entry: self.entries };
        self.entries += 1 << inputs.len();
        self.rounds[round].tables.push(self.tables.len());
        self.tables.push(table);
        Wire::of([self.term_of(self.tables.len() - 1) as u32], false, round + 1)
    }

    pub(super) fn term_of(&self, table: usize) -> usize {
        self.key_bits + self.block_bits + table
    }

    pub(super) fn first_entry(&self) -> usize {
        self.key_bits + self.openings.len()
    }

    pub(crate) fn ciphertexts(&self) -> usize {
        self.first_entry() + self.entries
    }

    pub(crate) fn round_count(&self) -> usize {
        self.rounds.len()
    }

    pub(crate) fn output_bits(&self) -> usize {
        self.outputs.len()
    }

    /// Minus the logarithm of the statistical distance between an evaluation's partial decryptions and ones made
    /// without the noise. Each adds the noise's expected size over the smudging's range.
    pub(crate) fn statistical_bits(&self) -> f64 {
        let sizes = self
            .openings
            .iter()
            .chain(&self.outputs)
            .map(|sum| ((sum.terms.len() + 1) as f64 * f64::from(ETA) / 2.0).sqrt());
        f64::from(SMUDGING_BITS + 1) - sizes.sum::<f64>().log2()
    }

    /// Material fits only the plan that it was dealt for.
    pub(crate) fn digest(&self) -> [u8; 32] {
        let mut hash = Sha256::new_with_prefix("veilsum/v1/oprf/lwe");
        let mut add = |numbers: &[usize]| numbers.iter().for_each(|&number| hash.update((number as u32).to_le_bytes()));
        add(&[self.key_bits, self.block_bits, self.openings.len(), self.outputs.len()]);
        for sum in self.openings.iter().chain(&self.outputs) {
            add(&[sum.terms.len(), sum.constant.into()]);
            for &term in &sum.terms {
                add(&[term as usize]);
            }
        }
        for table in &self.tables {
            add(&[table.truth.into(), table.inputs.len()]);
            add(&table.inputs);
        }
        hash.finalize().into()
    }
}

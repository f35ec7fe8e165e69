//! The dealer's ciphertexts for a plan, and one server's pass through it.
//!
//! A server applies its share of the secret once to each ciphertext that is used, which gives it an additive share of
//! the phase e + m·2^63. All XORs are then sums of these 64-bit numbers.

use std::ops::Range;
use std::sync::Arc;

use chacha20::ChaCha20Rng;
use rand_core::Rng;
use rayon::prelude::*;
use veilsum_core::Secret;
use veilsum_core::prf::SymmetricKey;

use super::encryption::{Masks, Vector, noisy, round, smudge};
use super::plan::{Plan, Sum};
use crate::{Material, bit_of, stream};

/// The ciphertexts that a thread takes at least.
const GRAIN: usize = 64;

/// Writes every b of one item.
pub(crate) fn deal(
    plan: &Plan,
    secret: &Vector,
    key: &[u8],
    seed: &SymmetricKey,
    item: u32,
    rng: &mut impl Rng,
    bulk: &mut [u8],
) {
    let mut bits = Secret::new(Vec::with_capacity(plan.ciphertexts()));
    let bits = bits.expose_mut();
    bits.extend((0..plan.key_bits).map(|place| bit_of(key, place)));
    bits.extend(plan.openings.iter().map(|_| rng.next_u32() as u8 & 1));
    for table in &plan.tables {
        let masks = spell(table.inputs.iter().map(|&opening| bits[plan.key_bits + opening]));
        bits.extend((0..1 << table.inputs.len()).map(|masked: usize| table.truth >> (masked ^ masks) & 1));
    }
    let words = bulk.as_chunks_mut().0;
    for (word, &bit) in words.iter_mut().zip(&*bits) {
        *word = noisy(bit, rng).to_le_bytes();
    }
    let masks = Masks::new(seed);
    words.par_iter_mut().with_min_len(GRAIN).enumerate().for_each(|(ciphertext, word)| {
        *word = u64::from_le_bytes(*word).wrapping_add(masks.apply(secret, item, ciphertext)).to_le_bytes();
    });
}

/// The number with these bits, from the lowest.
fn spell(bits: impl DoubleEndedIterator<Item = u8>) -> usize {
    bits.rfold(0, |number, bit| number << 1 | usize::from(bit))
}

/// The outputs, from every server's partial decryptions of them.
pub(crate) fn decode(plan: &Plan, shares: &[&[u8]], item: usize, output: &mut [u8]) {
    for place in 0..plan.output_bits() {
        let bit = round(shares.iter().map(|share| share[item * plan.output_bits() + place]));
        output[output.len() - 1 - place / 8] |= bit << (place % 8);
    }
}

/// What every item of a batch needs.
struct Decryptor {
    secret: Vector,
    masks: Masks,
    /// Each b is added by the one server that holds them.
    material: Material,
    item_bytes: usize,
}

impl Decryptor {
    fn phase(&self, item: u32, ciphertext: usize) -> u64 {
        let own =
            self.material.bulk().get(item as usize * self.item_bytes + 8 * ciphertext..).and_then(<[u8]>::first_chunk);
        own.map_or(0, |&word| u64::from_le_bytes(word)).wrapping_sub(self.masks.apply(&self.secret, item, ciphertext))
    }

    fn sum(&self, sum: &Sum, terms: &[u64]) -> u64 {
        let constant = u64::from(sum.constant && self.material.is_holder()) << 63;
        sum.terms.iter().fold(constant, |total, &term| total.wrapping_add(terms[term as usize]))
    }
}

struct Item {
    number: u32,
    /// This server's share of each term's phase.
    terms: Secret<Vec<u64>>,
    /// The masked bit of each opening so far.
    opened: Vec<u8>,
    smudging: ChaCha20Rng,
}

pub(crate) struct Evaluator {
    plan: Arc<Plan>,
    decryptor: Decryptor,
    items: Vec<Item>,
}

impl Evaluator {
    /// `blocks` are this server's XOR shares of them. Such a share is also a share of a phase without noise.
    pub(crate) fn new(
        plan: &Arc<Plan>,
        secret: Vector,
        material: Material,
        items: Range<u32>,
        blocks: &[u8],
        seed: &SymmetricKey,
    ) -> Evaluator {
        let decryptor =
            Decryptor { secret, masks: Masks::new(&material.seed), material, item_bytes: 8 * plan.ciphertexts() };
        let item = |(number, block): (u32, &[u8])| {
            let mut terms = Secret::new(Vec::with_capacity(plan.term_of(plan.tables.len())));
            terms.expose_mut().extend((0..plan.key_bits).map(|bit| decryptor.phase(number, bit)));
            terms.expose_mut().extend((0..plan.block_bits).map(|place| u64::from(bit_of(block, place)) << 63));
            terms.expose_mut().resize(plan.term_of(plan.tables.len()), 0);
            Item { number, terms, opened: vec![0; plan.openings.len()], smudging: stream(seed, number.into()) }
        };
        let items = items.zip(blocks.chunks(plan.block_bits.div_ceil(8))).map(item).collect();
        Evaluator { plan: Arc::clone(plan), decryptor, items }
    }

    /// Partial decryptions of a round's masked wires, or after the last round of the outputs.
    pub(crate) fn open(&mut self, round: usize) -> Vec<u8> {
        let (plan, decryptor) = (&*self.plan, &self.decryptor);
        let partials = |item: &mut Item| -> Vec<u8> {
            let terms = item.terms.expose();
            let masked = |&opening: &usize| {
                decryptor
                    .sum(&plan.openings[opening], terms)
                    .wrapping_add(decryptor.phase(item.number, plan.key_bits + opening))
            };
            let phases: Secret<Vec<u64>> = Secret::new(match plan.rounds.get(round) {
                Some(round) => round.openings.par_iter().with_min_len(GRAIN).map(masked).collect(),
                None => plan.outputs.iter().map(|output| decryptor.sum(output, terms)).collect(),
            });
            phases.expose().iter().map(|&phase| smudge(phase, &mut item.smudging)).collect()
        };
        self.items.par_iter_mut().flat_map_iter(partials).collect()
    }

    /// Takes every server's partial decryptions for a round, and looks up the tables that they complete.
    pub(crate) fn look_up(&mut self, round_number: usize, partials: &[&[u8]]) {
        let (plan, decryptor, this_round) = (&*self.plan, &self.decryptor, &self.plan.rounds[round_number]);
        self.items.par_iter_mut().enumerate().for_each(|(index, item)| {
            for (&opening, place) in this_round.openings.iter().zip(index * this_round.openings.len()..) {
                item.opened[opening] = round(partials.iter().map(|partials| partials[place]));
            }
            let entry = |&table: &usize| {
                let table = &plan.tables[table];
                let masked = spell(table.inputs.iter().map(|&opening| item.opened[opening]));
                decryptor.phase(item.number, plan.first_entry() + table.first_entry + masked)
            };
            let phases: Secret<Vec<u64>> =
                Secret::new(this_round.tables.par_iter().with_min_len(GRAIN).map(entry).collect());
            for (&table, &phase) in this_round.tables.iter().zip(phases.expose()) {
                item.terms.expose_mut()[plan.term_of(table)] = phase;
            }
        });
    }
}

//! AES on XOR shares, with a one-time table for each S-box and no encryption.
//!
//! For a random mask r, the dealer shares the 256 bits that have a 1 at place r. Any function of r is a parity of those
//! bits, so from them a server has shares of r itself, and once c = x ⊕ r is open, of S(c ⊕ r) = S(x). That is the
//! masked table in an eighth of its size. All shares but one are streams from seeds.

use std::ops::Range;
use std::sync::LazyLock;

use rand_core::Rng;
use subtle::{ConditionallySelectable, ConstantTimeEq};
use veilsum_core::Secret;
use veilsum_core::prf::SymmetricKey;

use crate::field::{Bytes, Plain, ROUNDS, sbox};
use crate::{Material, stream, xor_into};

const TABLE_BYTES: usize = 32;
const ROUND_BYTES: usize = 16 * TABLE_BYTES;
pub(crate) const ITEM_BYTES: usize = ROUNDS * ROUND_BYTES;

/// A preprocessing batch's share of the round keys comes before its items.
pub(crate) const KEY_BYTES: usize = 16 * (ROUNDS + 1);

/// For each bit of a function's value, the places at which it is 1.
type Selection = [[u64; 4]; 8];

fn selection(function: impl Fn(usize) -> u8) -> Selection {
    let word = |bit: usize, word: usize| {
        (0..64).rfold(0, |bits, place| bits << 1 | u64::from(function(64 * word + place) >> bit & 1))
    };
    std::array::from_fn(|bit| std::array::from_fn(|index| word(bit, index)))
}

static MASK: LazyLock<Selection> = LazyLock::new(|| selection(|mask| mask as u8));

/// The S-box's selection for each opened byte.
static SBOX: LazyLock<Vec<Selection>> = LazyLock::new(|| {
    let table: Vec<u8> = (0..=255).map(sbox).collect();
    (0..256).map(|opened| selection(|mask| table[opened ^ mask])).collect()
});

fn select(table: &[u8; TABLE_BYTES], selection: &Selection) -> u8 {
    let words: [u64; 4] = std::array::from_fn(|word| u64::from_le_bytes(table.as_chunks().0[word]));
    selection.iter().rfold(0, |byte, places| {
        let picked = words.iter().zip(places).fold(0, |picked, (word, places)| picked ^ word & places);
        byte << 1 | picked.count_ones() as u8 & 1
    })
}

/// XORs in what a seed gives for the round keys, as part 0, or for an item.
fn add_share(seed: &SymmetricKey, part: u64, bytes: &mut [u8]) {
    let mut share = Secret::new(vec![0; bytes.len()]);
    stream(seed, part).fill_bytes(share.expose_mut());
    xor_into(bytes, share.expose());
}

/// Writes the holder's share of the round keys, given the other servers' seeds.
pub(crate) fn deal_keys(key: &[u8], seeds: &[&SymmetricKey], bulk: &mut [u8]) {
    let keys: &mut [[u8; 16]] = bulk.as_chunks_mut().0;
    keys[0].copy_from_slice(key);
    for round in 1..=ROUNDS {
        keys[round] = Plain.next_key(keys[round - 1], round);
    }
    for seed in seeds.iter() {
        add_share(seed, 0, bulk);
    }
}

/// Writes the holder's share of one item.
pub(crate) fn deal(seeds: &[&SymmetricKey], item: u32, rng: &mut impl Rng, bulk: &mut [u8]) {
    for table in bulk.chunks_mut(TABLE_BYTES) {
        let mask = rng.next_u32() as u8;
        for (word, place) in table.as_chunks_mut().0.iter_mut().zip(0u8..) {
            *word = u64::conditional_select(&0, &(1 << (mask % 64)), place.ct_eq(&(mask / 64))).to_le_bytes();
        }
    }
    for seed in seeds.iter() {
        add_share(seed, 1 + u64::from(item), bulk);
    }
}

/// One server's shares for a batch.
pub(crate) struct Evaluator {
    keys: Secret<Vec<u8>>,
    tables: Secret<Vec<u8>>,
    states: Secret<Vec<u8>>,
}

impl Evaluator {
    pub(crate) fn new(material: Material, items: Range<u32>, blocks: &[u8]) -> Evaluator {
        let (mut keys, mut tables) = (Secret::new(vec![0; KEY_BYTES]), Secret::new(vec![0; items.len() * ITEM_BYTES]));
        if material.is_holder() {
            xor_into(keys.expose_mut(), material.bulk());
            xor_into(tables.expose_mut(), &material.bulk()[KEY_BYTES + items.start as usize * ITEM_BYTES..]);
        } else {
            add_share(&material.seed, 0, keys.expose_mut());
            for (tables, item) in tables.expose_mut().chunks_mut(ITEM_BYTES).zip(items) {
                add_share(&material.seed, 1 + u64::from(item), tables);
            }
        }
        let mut states = Secret::new(blocks.to_vec());
        for state in states.expose_mut().chunks_mut(16) {
            xor_into(state, keys.expose());
        }
        Evaluator { keys, tables, states }
    }

    /// Shares of a round's masked state, or after the last round of the outputs.
    pub(crate) fn open(&self, round: usize) -> Vec<u8> {
        let mut shares = self.states.expose().clone();
        if round < ROUNDS {
            for (share, table) in shares.iter_mut().zip(tables_of(self.tables.expose(), round)) {
                *share ^= select(table, &MASK);
            }
        }
        shares
    }

    /// Takes every server's shares of the masked state, and finishes the round.
    pub(crate) fn look_up(&mut self, round: usize, shares: &[&[u8]]) {
        let (states, selections) = (self.states.expose_mut(), &*SBOX);
        for (place, (byte, table)) in states.iter_mut().zip(tables_of(self.tables.expose(), round)).enumerate() {
            let opened = shares.iter().fold(0, |opened, shares| opened ^ shares[place]);
            *byte = select(table, &selections[usize::from(opened)]);
        }
        let key = self.keys.expose().as_chunks().0[round + 1];
        for state in states.as_chunks_mut().0 {
            let diffused = Plain.diffuse(*state, round + 1);
            *state = Plain.add(diffused, key);
        }
    }
}

fn tables_of(items: &[u8], round: usize) -> impl Iterator<Item = &[u8; TABLE_BYTES]> {
    items.chunks(ITEM_BYTES).flat_map(move |item| item[round * ROUND_BYTES..][..ROUND_BYTES].as_chunks().0)
}

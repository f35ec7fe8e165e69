//! Oblivious transfers from 128 base ones: Ishai, Kilian, Nissim and Petrank, "Extending Oblivious Transfers Efficiently"
//! (2003), for random keys.
//!
//! The receiver expands both keys of each base transfer into columns, t and t′, and sends
//! t ⊕ t′ ⊕ its choices. The sender has one key of each, picked by a secret Δ, so it can make a
//! matrix whose row j is the receiver's row, plus Δ if choice j is set. Its two keys are the hashes
//! of that row and of the row plus Δ. The receiver knows one, and would need Δ for the other.
//!
//! Each square of 128 transfers is hashed under an AES key of its own, so a guess at Δ can be tried
//! on 128 of them at once and no more, however large the batch (Guo, Katz, Wang, Weng and Yu, 2020).
//!
//! These transfers carry strings. A key agreement that was stored half way replays them, so their bytes are a stored format.

use std::ops::Range;

use subtle::{Choice, ConditionallySelectable};
use veilsum_core::{AesHash, Secret};

use crate::base::WIDTH;
use crate::transpose::transpose;

/// The squares whose columns lie together in a message.
const STRIP: usize = 32;

/// The length of the receiver's message for some number of transfers.
pub(crate) fn message_len(transfers: usize) -> usize {
    transfers.next_multiple_of(WIDTH) * size_of::<u128>()
}

/// The transfers made so far in one direction, which both parties count alike.
struct Cursor {
    hash_keys: AesHash,
    squares: usize,
}

impl Cursor {
    /// Takes squares that were never used, in strips.
    fn take(&mut self, transfers: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let (first, end) = (self.squares, self.squares + transfers.div_ceil(WIDTH));
        self.squares = end;
        (first..end).step_by(STRIP).map(move |start| start..end.min(start + STRIP))
    }

    /// The hashes of the rows of a strip's `columns`, each XORed with `offset` first.
    fn keys(&self, strip: &Range<usize>, columns: &[u128], offset: u128) -> Secret<Vec<u128>> {
        let mut keys = Secret::new(vec![0; columns.len()]);
        for ((position, square), keys) in strip.clone().enumerate().zip(keys.expose_mut().chunks_mut(WIDTH)) {
            let quarters = |row: usize| {
                let [upper, lower] = [row, row + 64].map(|column| columns[column * strip.len() + position]);
                [upper, lower, upper >> 64, lower >> 64].map(|quarter| quarter as u64)
            };
            let mut rows = Secret::new(std::array::from_fn(quarters));
            transpose(rows.expose_mut());
            for (row, key) in keys.iter_mut().enumerate() {
                let [low, high] = [0, 1].map(|half| u128::from(rows.expose()[row % 64][row / 64 * 2 + half]));
                *key = (high << 64 | low) ^ offset;
            }
            AesHash::new(self.hash_keys.hash(0, square as u128)).hash_each(keys, |_| 0);
        }
        keys
    }
}

/// AES in counter mode under each of `seeds`, one column after the other.
fn expand<'a>(seeds: impl Iterator<Item = &'a AesHash>, strip: &Range<usize>) -> Secret<Vec<u128>> {
    let mut columns = Secret::new(vec![0; WIDTH * strip.len()]);
    for (column, seed) in columns.expose_mut().chunks_mut(strip.len()).zip(seeds) {
        seed.hash_each(column, |square| (strip.start + square) as u128);
    }
    columns
}

/// A base transfer's key for another extension, from a block of its stream that no column reaches.
fn spare_key(seed: &AesHash) -> u128 {
    seed.hash(0, u128::MAX)
}

pub(crate) struct Receiver {
    seeds: Vec<[AesHash; 2]>,
    cursor: Cursor,
}

impl Receiver {
    /// Starts from both keys of each base transfer. `hash_key` is public.
    pub(crate) fn new(seeds: &[[u128; 2]], hash_key: u128) -> Receiver {
        let seeds = seeds.iter().map(|pair| pair.map(AesHash::new)).collect();
        Receiver { seeds, cursor: Cursor { hash_keys: AesHash::new(hash_key), squares: 0 } }
    }

    /// Unrelated keys for the same base transfers.
    pub(crate) fn spare_keys(&self) -> Secret<Vec<[u128; 2]>> {
        Secret::new(self.seeds.iter().map(|pair| pair.each_ref().map(spare_key)).collect())
    }

    /// Makes a transfer for each of `choices`. Returns the message for the sender, and the chosen keys.
    pub(crate) fn extend(&mut self, choices: &[bool]) -> (Vec<u8>, Secret<Vec<u128>>) {
        let pack = |choices: &[bool]| choices.iter().rev().fold(0, |packed, &choice| packed << 1 | u128::from(choice));
        let packed = Secret::new(choices.chunks(WIDTH).map(pack).collect::<Vec<u128>>());
        let (mut message, mut keys) = (Vec::new(), Secret::new(Vec::with_capacity(packed.expose().len() * WIDTH)));
        for (strip, packed) in self.cursor.take(choices.len()).zip(packed.expose().chunks(STRIP)) {
            let [own, other] = [0, 1].map(|side| expand(self.seeds.iter().map(|pair| &pair[side]), &strip));
            let blocks = own.expose().iter().zip(other.expose()).zip(packed.iter().cycle());
            message.extend(blocks.flat_map(|((own, other), choices)| (own ^ other ^ choices).to_le_bytes()));
            keys.expose_mut().extend(self.cursor.keys(&strip, own.expose(), 0).expose());
        }
        keys.expose_mut().truncate(choices.len());
        (message, keys)
    }
}

pub(crate) struct Sender {
    delta: Secret<u128>,
    seeds: Vec<AesHash>,
    cursor: Cursor,
}

impl Sender {
    /// From the keys that the bits of `delta` picked in the base transfers. `hash_key` is public.
    pub(crate) fn new(delta: &Secret<u128>, seeds: &[u128], hash_key: u128) -> Sender {
        let (delta, seeds) = (Secret::new(*delta.expose()), seeds.iter().copied().map(AesHash::new).collect());
        Sender { delta, seeds, cursor: Cursor { hash_keys: AesHash::new(hash_key), squares: 0 } }
    }

    /// Those of the receiver's [spare keys](Receiver::spare_keys) that the same bits pick.
    pub(crate) fn spare_keys(&self) -> Secret<Vec<u128>> {
        Secret::new(self.seeds.iter().map(spare_key).collect())
    }

    /// Both keys of each of `transfers`, from the receiver's message of [`message_len`] bytes.
    pub(crate) fn extend(&mut self, transfers: usize, message: &[u8]) -> Secret<Vec<[u128; 2]>> {
        let (mut blocks, delta) = (message.as_chunks().0.iter().copied().map(u128::from_le_bytes), self.delta.expose());
        let mut pairs = Secret::new(Vec::with_capacity(transfers.next_multiple_of(WIDTH)));
        for strip in self.cursor.take(transfers) {
            let mut columns = expand(self.seeds.iter(), &strip);
            for (bit, column) in columns.expose_mut().chunks_mut(strip.len()).enumerate() {
                let picked = u128::conditional_select(&0, &u128::MAX, Choice::from((delta >> bit) as u8 & 1));
                column.iter_mut().zip(&mut blocks).for_each(|(own, sent)| *own ^= sent & picked);
            }
            let [first, second] = [0, *delta].map(|offset| self.cursor.keys(&strip, columns.expose(), offset));
            pairs
                .expose_mut()
                .extend(first.expose().iter().zip(second.expose()).map(|(&first, &second)| [first, second]));
        }
        pairs.expose_mut().truncate(transfers);
        pairs
    }
}

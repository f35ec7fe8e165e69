//! Any number of oblivious transfers from 128, with AES alone: Ishai, Kilian, Nissim and Petrank,
//! "Extending Oblivious Transfers Efficiently" (2003), for random keys.
//!
//! The receiver expands both keys of each base transfer into columns, t and t′, and sends
//! t ⊕ t′ ⊕ its choices. The sender has one key of each, picked by a secret Δ, so it can make a
//! matrix whose row j is the receiver's row, plus Δ if choice j is set. Its two keys are the hashes
//! of that row and of the row plus Δ. The receiver knows one, and would need Δ for the other.
//!
//! Each square of 128 transfers is hashed under an AES key of its own, so a guess at Δ can be tried
//! on 128 of them at once and no more, however large the batch (Guo, Katz, Wang, Weng and Yu, 2020).

use std::ops::Range;

use subtle::{Choice, ConditionallySelectable};
use veilsum_core::{AesHash, Secret};

use crate::transpose::transpose;

/// The number of base transfers, and of transfers in a square.
pub(crate) const WIDTH: usize = 128;

/// Squares expanded at once: enough to fill the AES pipeline, and few enough for the cache.
const STRIP: usize = 32;

type Square = Secret<[u128; WIDTH]>;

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

    fn hash_of(&self, square: usize) -> AesHash {
        AesHash::new(self.hash_keys.hash(0, square as u128))
    }
}

/// AES in counter mode.
fn expand(key: &AesHash, strip: &Range<usize>, column: &mut [u128]) {
    column.fill(0);
    key.hash_each(column, |square| (strip.start + square) as u128);
}

/// The rows of one square of a strip, whose columns lie one after the other.
fn rows(columns: &[u128], square: usize) -> Square {
    let mut rows = Secret::new(std::array::from_fn(|column| columns[column * (columns.len() / WIDTH) + square]));
    transpose(rows.expose_mut());
    rows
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

    pub(crate) fn squares(&self) -> usize {
        self.cursor.squares
    }

    /// Makes `transfers`, in which `choice` gives each one's choice as its low bit and `take` gets
    /// the chosen key. Returns the message for the sender.
    pub(crate) fn extend(
        &mut self,
        transfers: usize,
        choice: impl Fn(usize) -> u8,
        mut take: impl FnMut(usize, u128),
    ) -> Vec<u8> {
        let (mut message, mut done) = (Vec::with_capacity(message_len(transfers)), 0);
        let mut buffer = Secret::new(vec![0; (WIDTH + 2) * STRIP]);
        for strip in self.cursor.take(transfers) {
            let (columns, rest) = buffer.expose_mut()[..(WIDTH + 2) * strip.len()].split_at_mut(WIDTH * strip.len());
            let (choices, other) = rest.split_at_mut(strip.len());
            for (packed, first) in choices.iter_mut().zip((done..).step_by(WIDTH)) {
                let within = (first..transfers.min(first + WIDTH)).rev();
                *packed = within.fold(0, |packed, transfer| packed << 1 | u128::from(choice(transfer) & 1));
            }
            for (column, [first, second]) in columns.chunks_mut(strip.len()).zip(&self.seeds) {
                expand(first, &strip, column);
                expand(second, &strip, other);
                for ((own, other), choices) in column.iter().zip(&*other).zip(&*choices) {
                    message.extend((own ^ other ^ choices).to_le_bytes());
                }
            }
            for (position, square) in strip.enumerate() {
                let mut keys = rows(columns, position);
                self.cursor.hash_of(square).hash_each(keys.expose_mut(), |_| 0);
                for (transfer, &key) in (done..transfers).zip(keys.expose()) {
                    take(transfer, key);
                }
                done += WIDTH;
            }
        }
        message
    }
}

pub(crate) struct Sender {
    delta: Secret<u128>,
    seeds: Vec<AesHash>,
    cursor: Cursor,
}

impl Sender {
    /// From the keys that the bits of `delta` picked in the base transfers. `hash_key` is public.
    pub(crate) fn new(delta: Secret<u128>, seeds: &[u128], hash_key: u128) -> Sender {
        let seeds = seeds.iter().copied().map(AesHash::new).collect();
        Sender { delta, seeds, cursor: Cursor { hash_keys: AesHash::new(hash_key), squares: 0 } }
    }

    pub(crate) fn squares(&self) -> usize {
        self.cursor.squares
    }

    /// Makes `transfers` from the receiver's message, of [`message_len`] bytes. `take` gets both
    /// keys of each.
    pub(crate) fn extend(&mut self, transfers: usize, message: &[u8], mut take: impl FnMut(usize, [u128; 2])) {
        let (mut blocks, mut done) = (message.as_chunks().0.iter().copied().map(u128::from_le_bytes), 0);
        let (delta, mut buffer) = (self.delta.expose(), Secret::new(vec![0; WIDTH * STRIP]));
        for strip in self.cursor.take(transfers) {
            let columns = &mut buffer.expose_mut()[..WIDTH * strip.len()];
            for (bit, (column, seed)) in columns.chunks_mut(strip.len()).zip(&self.seeds).enumerate() {
                expand(seed, &strip, column);
                let picked = u128::conditional_select(&0, &u128::MAX, Choice::from((delta >> bit) as u8 & 1));
                for (own, sent) in column.iter_mut().zip(&mut blocks) {
                    *own ^= sent & picked;
                }
            }
            for (position, square) in strip.enumerate() {
                let (mut first, hash) = (rows(columns, position), self.cursor.hash_of(square));
                let mut second: Square = Secret::new(first.expose().map(|row| row ^ delta));
                hash.hash_each(first.expose_mut(), |_| 0);
                hash.hash_each(second.expose_mut(), |_| 0);
                for (transfer, (&first, &second)) in (done..transfers).zip(first.expose().iter().zip(second.expose())) {
                    take(transfer, [first, second]);
                }
                done += WIDTH;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::{RngExt, SeedableRng};

    use super::*;

    fn pair(seed: u64) -> (Receiver, Sender) {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let (seeds, delta): (Vec<[u128; 2]>, u128) = ((0..WIDTH).map(|_| rng.random()).collect(), rng.random());
        let picked: Vec<u128> = seeds.iter().enumerate().map(|(bit, pair)| pair[(delta >> bit & 1) as usize]).collect();
        (Receiver::new(&seeds, 5), Sender::new(Secret::new(delta), &picked, 5))
    }

    #[test]
    fn the_receiver_gets_the_chosen_keys_and_nothing_relates_them_to_the_others() {
        let (mut receiver, mut sender) = pair(1);
        let (choice, mut seen) = (|transfer: usize| u8::from(transfer % 3 == 1), HashSet::new());
        for transfers in [0, 1, WIDTH - 1, WIDTH, WIDTH + 1, WIDTH * STRIP, 2 * WIDTH * STRIP + 1] {
            let (mut chosen, mut pairs) = (Vec::new(), Vec::new());
            let message = receiver.extend(transfers, choice, |transfer, key| chosen.push((transfer, key)));
            assert_eq!(message.len(), message_len(transfers));
            sender.extend(transfers, &message, |_, keys| pairs.push(keys));
            assert_eq!((chosen.len(), pairs.len()), (transfers, transfers));
            for ((transfer, key), [first, second]) in chosen.into_iter().zip(pairs) {
                assert_eq!(key, [first, second][usize::from(choice(transfer))]);
                // Unhashed, every pair would differ by the same Δ.
                assert!([first, second, first ^ second].into_iter().all(|block| seen.insert(block)));
            }
        }
    }

    #[test]
    fn equal_choices_never_give_equal_messages() {
        let (mut receiver, _) = pair(2);
        let messages = [0; 3].map(|_| receiver.extend(WIDTH * STRIP + 1, |_| 0, |_, _| {})).concat();
        let blocks = messages.as_chunks::<16>().0;
        assert_eq!(blocks.iter().collect::<HashSet<_>>().len(), blocks.len());
    }
}

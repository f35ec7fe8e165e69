//! The transfers of comparisons and products, which come by the million: Roy, "SoftSpokenOT" (2022), against semi-honest
//! parties and for random keys. It sends a quarter of what [`iknp`](crate::iknp) does.
//!
//! The receiver has a [tree](crate::puncture) of sixteen seeds for every four bits of the sender's secret Δ, and the sender
//! lacks the seed that those bits number. Each seed expands into a stream with a bit for each transfer. The XOR of the streams
//! whose numbers have some bit set is a column of the receiver's matrix, and it sends the XOR of all sixteen and its choices.
//! From that and its own streams the sender makes a matrix whose row j is the receiver's row, plus Δ if choice j is set. Its
//! two keys are the hashes of that row and of the row plus Δ. The receiver knows one, and would need Δ for the other.
//!
//! Every 128 transfers are hashed under an AES key of their own, so a guess at Δ can be tried on 128 of them at once and no
//! more, however large the batch (Guo, Katz, Wang, Weng and Yu, 2020).

use rayon::prelude::*;
use subtle::{Choice, ConditionallySelectable};
use veilsum_core::tile::Backend;
use veilsum_core::{AesHash, Keystream, Secret};

use crate::base::WIDTH;
use crate::puncture::{self, LEAVES, LEVELS, Sums};
use crate::transpose::transpose;

const TREES: usize = WIDTH / LEVELS;

/// The words of a column that are made at once: enough to fill the AES pipeline, and few enough for the cache.
const WORDS: usize = 32;

/// The items of a *strip*, which is one thread's piece of work. Their transfers for one bit of the input make a *plane*.
const STRIP: usize = 64 * WORDS;

type Column = [u64; WORDS];

/// The receiver's message for a plane of so many items.
fn plane_len(items: usize) -> usize {
    items.div_ceil(64) * TREES * size_of::<u64>()
}

/// What both parties keep for one direction.
struct Streams {
    /// For each tree, those of the leaves that this party has.
    keystreams: Vec<Keystream>,
    /// Public, and different in every session.
    salt: u128,
    hash_keys: AesHash,
    /// The planes made so far, which both parties count alike.
    planes: usize,
}

/// One thread's room for a plane.
struct Matrix {
    /// Zero between uses.
    streams: Secret<[Column; LEAVES]>,
    total: Secret<Column>,
    columns: Secret<Vec<Column>>,
    rows: Secret<Vec<u128>>,
}

impl Matrix {
    fn new() -> Matrix {
        let (columns, rows) = (Secret::new(vec![[0; WORDS]; WIDTH]), Secret::new(Vec::with_capacity(STRIP)));
        Matrix { streams: Secret::new([[0; WORDS]; LEAVES]), total: Secret::new([0; WORDS]), columns, rows }
    }

    /// The rows of the first `words` of the columns. Bit `b` of word `w` belongs to row `b * words + w`.
    fn rows(&mut self, words: usize) -> &mut [u128] {
        let (halves, rows) = (self.columns.expose_mut().as_chunks_mut().0, self.rows.expose_mut());
        halves.iter_mut().for_each(transpose);
        rows.clear();
        for (low, high) in halves[0].iter().zip(&halves[1]) {
            rows.extend(low[..words].iter().zip(high).map(|(&low, &high)| u128::from(high) << 64 | u128::from(low)));
        }
        rows
    }
}

impl Streams {
    fn new(salt: u128) -> Streams {
        // Growing would leave keys behind.
        Streams { keystreams: Vec::with_capacity(TREES * LEAVES), salt, hash_keys: AesHash::new(salt), planes: 0 }
    }

    fn add(&mut self, leaves: &[u128]) {
        self.keystreams.extend(leaves.iter().map(|&leaf| Keystream::new(Backend::fastest(), leaf)));
    }

    /// Takes planes that were never used, and returns the first.
    fn take(&mut self, items: usize, width: usize) -> usize {
        let first = self.planes;
        self.planes += items.div_ceil(STRIP) * width;
        first
    }

    /// Sets one tree's columns of a plane, and returns them with the XOR of its streams.
    fn expand<'m>(&self, plane: usize, tree: usize, matrix: &'m mut Matrix) -> (&'m mut [Column; LEVELS], &'m Column) {
        let (streams, known) = (matrix.streams.expose_mut(), self.keystreams.len() / TREES);
        for (stream, keystream) in streams[LEAVES - known..].iter_mut().zip(&self.keystreams[tree * known..]) {
            keystream.add_words(self.salt << 64 | (plane * WORDS / 2) as u128, false, stream);
        }
        let columns = &mut matrix.columns.expose_mut().as_chunks_mut().0[tree];
        fold(streams, columns, matrix.total.expose_mut());
        (columns, matrix.total.expose())
    }

    fn hashes(&self, plane: usize) -> impl Iterator<Item = Keystream> {
        let key = |number: usize| self.hash_keys.hash(0, number as u128);
        (plane * STRIP / WIDTH..).map(move |number| Keystream::new(Backend::fastest(), key(number)))
    }
}

/// Takes a tree's streams. Column `b` gets the XOR of those whose numbers have bit `b` set, and `total` that of all.
#[inline(never)]
fn fold(streams: &mut [Column; LEAVES], columns: &mut [Column; LEVELS], total: &mut Column) {
    /// The XOR of the upper half, which it also folds onto the lower. That leaves the same task for one bit less.
    #[inline(always)]
    fn halve<const HALF: usize>(words: &mut [u64; LEAVES]) -> u64 {
        (0..HALF).fold(0, |sum, lower| {
            words[lower] ^= words[HALF + lower];
            sum ^ words[HALF + lower]
        })
    }
    for word in 0..WORDS {
        let words = &mut std::array::from_fn(|leaf| std::mem::take(&mut streams[leaf][word]));
        (columns[3][word], columns[2][word]) = (halve::<8>(words), halve::<4>(words));
        (columns[1][word], columns[0][word]) = (halve::<2>(words), halve::<1>(words));
        total[word] = words[0];
    }
}

/// One `bit` of each of a strip's inputs, placed as [`Matrix::rows`] has them.
fn column_of(inputs: &[u8], bit: usize) -> Secret<Column> {
    let mut bytes = Secret::new([[0u8; WORDS]; 8]);
    for (place, inputs) in inputs.chunks(inputs.len().div_ceil(64)).enumerate() {
        for (byte, input) in bytes.expose_mut()[place / 8].iter_mut().zip(inputs) {
            *byte |= (input >> bit & 1) << (place % 8);
        }
    }
    Secret::new(std::array::from_fn(|word| u64::from_le_bytes(std::array::from_fn(|byte| bytes.expose()[byte][word]))))
}

pub(crate) struct Receiver {
    streams: Streams,
    /// The trees' sums, until they go with the first message.
    unsent: Vec<u8>,
}

impl Receiver {
    /// Starts from both keys of each base transfer. `salt` is public.
    pub(crate) fn new(keys: &[[u128; 2]], salt: u128) -> Receiver {
        let (mut streams, mut unsent) = (Streams::new(salt), Vec::new());
        for keys in keys.as_chunks().0 {
            let (leaves, sums) = puncture::whole(keys, salt);
            streams.add(leaves.expose());
            unsent.extend(sums.as_flattened().iter().flat_map(|sum| sum.to_le_bytes()));
        }
        Receiver { streams, unsent }
    }

    pub(crate) fn planes(&self) -> usize {
        self.streams.planes
    }

    /// Makes a transfer for each of the low `width` bits of each of `inputs`, which is its choice. Returns the message for the
    /// sender, and for each input the XOR of the chosen keys.
    pub(crate) fn extend(&mut self, inputs: &[u8], width: usize) -> (Vec<u8>, Secret<Vec<u128>>) {
        let (first, streams) = (self.streams.take(inputs.len(), width), &self.streams);
        let (sums, mut keys) = (std::mem::take(&mut self.unsent), Secret::new(vec![0; inputs.len()]));
        let mut message = vec![0; sums.len() + plane_len(inputs.len()) * width];
        message[..sums.len()].copy_from_slice(&sums);
        let messages = message[sums.len()..].par_chunks_mut(plane_len(STRIP) * width);
        let strips = (inputs.par_chunks(STRIP), keys.expose_mut().par_chunks_mut(STRIP), messages).into_par_iter();
        strips.enumerate().for_each_init(Matrix::new, |matrix, (strip, (inputs, keys, message))| {
            for (bit, message) in message.chunks_mut(plane_len(inputs.len())).enumerate() {
                let (plane, words) = (first + strip * width + bit, inputs.len().div_ceil(64));
                let choices = column_of(inputs, bit);
                for (tree, sent) in message.as_chunks_mut().0.chunks_mut(words).enumerate() {
                    let (_, all) = streams.expand(plane, tree, matrix);
                    for ((sent, all), choices) in sent.iter_mut().zip(all).zip(choices.expose()) {
                        *sent = (all ^ choices).to_le_bytes();
                    }
                }
                let squares = matrix.rows(words).chunks_mut(WIDTH).zip(keys.chunks_mut(WIDTH));
                for ((rows, keys), hash) in squares.zip(streams.hashes(plane)) {
                    hash.hash_each(rows, 0);
                    keys.iter_mut().zip(rows).for_each(|(key, row)| *key ^= *row);
                }
            }
        });
        (message, keys)
    }
}

pub(crate) struct Sender {
    delta: Secret<u128>,
    streams: Streams,
    /// The keys of the base transfers, until the first message brings the trees' sums.
    base: Option<Secret<Vec<u128>>>,
}

impl Sender {
    /// From the `keys` that the bits of `choices` picked in the base transfers. `salt` is public.
    pub(crate) fn new(choices: &Secret<u128>, keys: Secret<Vec<u128>>, salt: u128) -> Sender {
        Sender { delta: Secret::new(!choices.expose()), streams: Streams::new(salt), base: Some(keys) }
    }

    pub(crate) fn planes(&self) -> usize {
        self.streams.planes
    }

    /// The length of the receiver's next message, if that is for so many inputs of this `width`.
    pub(crate) fn message_len(&self, items: usize, width: usize) -> usize {
        self.base.as_ref().map_or(0, |_| TREES * size_of::<Sums>()) + plane_len(items) * width
    }

    /// Makes the transfers of the receiver's message, with one of `outputs` for each of its inputs. `take` gets that, the
    /// number of a bit and both keys.
    pub(crate) fn extend<T: Send>(
        &mut self,
        mut message: &[u8],
        width: usize,
        outputs: &mut [T],
        take: impl Fn(&mut T, usize, [u128; 2]) + Sync,
    ) {
        for (tree, keys) in self.base.take().iter().flat_map(|keys| keys.expose().as_chunks().0).enumerate() {
            let sent = message.split_off(..size_of::<Sums>()).expect("the length was checked").as_chunks().0;
            let sums = std::array::from_fn(|level| [0, 1].map(|side| u128::from_le_bytes(sent[2 * level + side])));
            let choices = !(self.delta.expose() >> (tree * LEVELS)) as u8;
            let leaves = puncture::punctured(keys, choices, &sums, self.streams.salt);
            self.streams.add(&leaves.expose()[1..]);
        }
        let (first, streams, delta) = (self.streams.take(outputs.len(), width), &self.streams, self.delta.expose());
        let mask = |bit: usize| u64::conditional_select(&0, &u64::MAX, Choice::from((delta >> bit) as u8 & 1));
        let masks = Secret::new(std::array::from_fn::<u64, WIDTH, _>(mask));
        let strips = outputs.par_chunks_mut(STRIP).zip(message.par_chunks(plane_len(STRIP) * width));
        let room = || (Matrix::new(), Secret::new([0; WIDTH]));
        strips.enumerate().for_each_init(room, |(matrix, others), (strip, (outputs, message))| {
            for (bit, message) in message.chunks(plane_len(outputs.len())).enumerate() {
                let (plane, words) = (first + strip * width + bit, outputs.len().div_ceil(64));
                for (tree, sent) in message.as_chunks().0.chunks(words).enumerate() {
                    let (columns, _) = streams.expand(plane, tree, matrix);
                    for (column, mask) in columns.iter_mut().zip(&masks.expose()[tree * LEVELS..]) {
                        column.iter_mut().zip(sent).for_each(|(own, sent)| *own ^= u64::from_le_bytes(*sent) & mask);
                    }
                }
                let squares = matrix.rows(words).chunks_mut(WIDTH).zip(outputs.chunks_mut(WIDTH));
                for ((rows, outputs), hash) in squares.zip(streams.hashes(plane)) {
                    let others = &mut others.expose_mut()[..rows.len()];
                    others.iter_mut().zip(&*rows).for_each(|(other, row)| *other = row ^ delta);
                    hash.hash_each(rows, 0);
                    hash.hash_each(others, 0);
                    for ((output, &if_clear), &if_set) in outputs.iter_mut().zip(&*rows).zip(&*others) {
                        take(output, bit, [if_clear, if_set]);
                    }
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::{RngExt, SeedableRng};

    use super::*;

    fn pair(seed: u64) -> (Receiver, Sender) {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let (keys, choices): (Vec<[u128; 2]>, u128) = ((0..WIDTH).map(|_| rng.random()).collect(), rng.random());
        let picked = keys.iter().enumerate().map(|(bit, pair)| pair[(choices >> bit & 1) as usize]).collect();
        (Receiver::new(&keys, 5), Sender::new(&Secret::new(choices), Secret::new(picked), 5))
    }

    #[test]
    fn the_receiver_gets_the_chosen_keys_and_nothing_relates_them_to_the_others() {
        let ((mut receiver, mut sender), mut seen) = (pair(1), HashSet::new());
        for (items, width) in [(0, 1), (1, 3), (63, 1), (64, 2), (129, 6), (STRIP, 1), (2 * STRIP + 65, 2)] {
            let inputs: Vec<u8> = (0..items).map(|item| (item * 37 % 251) as u8).collect();
            let ((message, chosen), mut pairs) = (receiver.extend(&inputs, width), vec![Vec::new(); items]);
            assert_eq!(message.len(), sender.message_len(items, width));
            sender.extend(&message, width, &mut pairs, |pairs, bit, keys| pairs.push((bit, keys)));
            for ((input, key), pairs) in inputs.iter().zip(chosen.expose()).zip(pairs) {
                assert_eq!(pairs.len(), width);
                assert_eq!(*key, pairs.iter().fold(0, |all, (bit, keys)| all ^ keys[usize::from(input >> bit & 1)]));
                // Unhashed, every pair would differ by the same Δ.
                let mut blocks = pairs.into_iter().flat_map(|(_, [first, second])| [first, second, first ^ second]);
                assert!(blocks.all(|block| seen.insert(block)));
            }
        }
    }

    #[test]
    fn equal_choices_never_give_equal_messages() {
        let (mut receiver, _) = pair(2);
        let messages = [0; 3].map(|_| receiver.extend(&[0; STRIP + 1], 2).0).concat();
        let words = messages.as_chunks::<8>().0;
        assert_eq!(words.iter().collect::<HashSet<_>>().len(), words.len());
    }
}

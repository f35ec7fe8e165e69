//! Shared bits times shared words.
//!
//! With b = b₀ ⊕ b₁, a party's own word x gives b·x = bₒ·x + bₚ·(1 − 2bₒ)·x, where bₒ is its share of
//! the bit and bₚ its peer's. It has the first term. The second is its peer's bit times a word of
//! its own, which one transfer turns into shares (Asharov, Lindell, Schneider and Zohner, 2013).

use rayon::prelude::*;
use subtle::ConditionallySelectable;
use veilsum_core::tile::Backend;
use veilsum_core::{Keystream, Role, Secret};

use crate::{Error, Party, SharedBits, require};

/// Pads made under one public AES key, and so the most that one guess at a secret can be tried on.
const BATCH: usize = 128;

/// Fewer are not worth another thread.
const BATCHES_AT_ONCE: usize = 32;

/// For each word, the position of the bit that multiplies it.
trait BitOf: Fn(usize) -> usize + Sync {}
impl<F: Fn(usize) -> usize + Sync> BitOf for F {}

impl Party {
    /// The multiplexer: keeps each shared word whose bit is set, and makes the others shares of zero.
    /// `bit_of` gives the position of a word's bit, which many words may have in common.
    ///
    /// Either way the new shares are uniform, and unrelated to the old. It takes one and a half
    /// round trips.
    pub async fn select(
        &mut self,
        bits: &SharedBits,
        words: &mut [u64],
        bit_of: impl Fn(usize) -> usize + Sync,
    ) -> Result<(), Error> {
        require(
            (0..words.len())
                .into_par_iter()
                .with_min_len(BATCH * BATCHES_AT_ONCE)
                .all(|word| bit_of(word) < bits.len()),
            "position of a bit",
        )?;
        let keys = self.choose(bits);
        self.offer(bits, words, &bit_of).await?;
        self.collect(bits, keys.expose(), words, &bit_of).await
    }

    /// Shares modulo 2^64 of each bit, in one round trip.
    pub async fn to_arithmetic(&mut self, bits: &SharedBits) -> Result<Secret<Vec<u64>>, Error> {
        // These are `select` on a 1 that the helper holds whole.
        let mut words = Secret::new(vec![u64::from(self.role == Role::Helper); bits.len()]);
        if self.role == Role::Helper {
            self.offer(bits, words.expose_mut(), &|word| word).await?;
        } else {
            let keys = self.choose(bits);
            self.collect(bits, keys.expose(), words.expose_mut(), &|word| word).await?;
        }
        Ok(words)
    }

    /// Picks a key with this party's share of each bit.
    fn choose(&mut self, bits: &SharedBits) -> Secret<Vec<u128>> {
        let (message, keys) = self.receiver.extend(bits.expose(), 1);
        self.channel.send(message);
        keys
    }

    /// Replaces this party's words with its shares of their products with the bits.
    async fn offer(&mut self, bits: &SharedBits, words: &mut [u64], bit_of: &impl BitOf) -> Result<(), Error> {
        let choices = self.channel.receive(self.sender.message_len(bits.len(), 1)).await?;
        let (mut keys, mut message) = (Secret::new(vec![[0; 2]; bits.len()]), vec![0; size_of_val(words)]);
        self.sender.extend(&choices, 1, keys.expose_mut(), |pair, _, keys| *pair = keys);
        let batches = words.par_chunks_mut(BATCH).zip(message.as_chunks_mut().0.par_chunks_mut(BATCH));
        batches.enumerate().with_min_len(BATCHES_AT_ONCE).for_each(|(batch, (words, corrections))| {
            let (owners, hash) = (owners(batch, words.len(), bit_of), self.pad_hash(self.sender.planes(), batch));
            let [if_clear, if_set] = [0, 1].map(|choice| pads(&hash, &owners, |bit| keys.expose()[bit][choice]));
            for (offset, (word, correction)) in words.iter_mut().zip(corrections).enumerate() {
                let (pad, other_pad) = (if_clear.expose()[offset] as u64, if_set.expose()[offset] as u64);
                let own = u64::conditional_select(&0, word, bits.choice(owners[offset]));
                let factor = word.wrapping_sub(own.wrapping_mul(2));
                *correction = pad.wrapping_add(factor).wrapping_sub(other_pad).to_le_bytes();
                *word = own.wrapping_sub(pad);
            }
        });
        self.channel.send(message);
        Ok(())
    }

    /// Adds this party's shares of the products of the other's words with the bits.
    async fn collect(
        &mut self,
        bits: &SharedBits,
        keys: &[u128],
        words: &mut [u64],
        bit_of: &impl BitOf,
    ) -> Result<(), Error> {
        let message = self.channel.receive(size_of_val(words)).await?;
        let batches = words.par_chunks_mut(BATCH).zip(message.as_chunks().0.par_chunks(BATCH));
        batches.enumerate().with_min_len(BATCHES_AT_ONCE).for_each(|(batch, (words, corrections))| {
            let (owners, hash) = (owners(batch, words.len(), bit_of), self.pad_hash(self.receiver.planes(), batch));
            let pads = pads(&hash, &owners, |bit| keys[bit]);
            for (offset, (word, correction)) in words.iter_mut().zip(corrections).enumerate() {
                let choice = bits.choice(owners[offset]);
                let correction = u64::conditional_select(&0, &u64::from_le_bytes(*correction), choice);
                *word = word.wrapping_add(pads.expose()[offset] as u64).wrapping_add(correction);
            }
        });
        Ok(())
    }

    /// `planes` is how far the extension that made the keys has got, which sets this operation apart from earlier ones.
    fn pad_hash(&self, planes: usize, batch: usize) -> Keystream {
        Keystream::new(Backend::fastest(), self.pad_keys.hash(0, (planes as u128) << 64 | batch as u128))
    }
}

/// The bit of each of a batch's `count` words.
fn owners(batch: usize, count: usize, bit_of: &impl BitOf) -> Vec<usize> {
    (batch * BATCH..batch * BATCH + count).map(bit_of).collect()
}

/// The pads of a batch's words. Words that have one key get different pads through their offsets.
fn pads(hash: &Keystream, owners: &[usize], key_of: impl Fn(usize) -> u128) -> Secret<[u128; BATCH]> {
    let mut pads = Secret::new([0; BATCH]);
    for (offset, (pad, &bit)) in pads.expose_mut().iter_mut().zip(owners).enumerate() {
        *pad = key_of(bit) ^ offset as u128;
    }
    hash.hash_each(pads.expose_mut(), 0);
    pads
}

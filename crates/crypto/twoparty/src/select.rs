//! Shared bits times shared words.
//!
//! With b = b₀ ⊕ b₁, a party's own word x gives b·x = bₒ·x + bₚ·(1 − 2bₒ)·x, where bₒ is its share of
//! the bit and bₚ its peer's. It has the first term. The second is its peer's bit times a word of
//! its own, which one transfer turns into shares (Asharov, Lindell, Schneider and Zohner, 2013).

use subtle::ConditionallySelectable;
use veilsum_core::{AesHash, Role, Secret};

use crate::extension::message_len;
use crate::{Error, Party, SharedBits, require};

/// Pads made under one public AES key, and so the most that one guess at a secret can be tried on.
const BATCH: usize = 128;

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
        require((0..words.len()).all(|word| bit_of(word) < bits.len()), "position of a bit")?;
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
        let mut keys = Secret::new(vec![0; bits.len()]);
        let message =
            self.receiver.extend(bits.len(), |bit| bits.expose()[bit], |bit, key| keys.expose_mut()[bit] = key);
        self.channel.send(message);
        keys
    }

    /// Replaces this party's words with its shares of their products with the bits.
    async fn offer(&mut self, bits: &SharedBits, words: &mut [u64], bit_of: &impl BitOf) -> Result<(), Error> {
        let message = self.channel.receive(message_len(bits.len())).await?;
        let mut keys = Secret::new(vec![[0; 2]; bits.len()]);
        self.sender.extend(bits.len(), &message, |bit, pair| keys.expose_mut()[bit] = pair);

        let mut corrections = Vec::with_capacity(size_of_val(words));
        for (words, first) in words.chunks_mut(BATCH).zip((0..).step_by(BATCH)) {
            let [if_clear, if_set] = [0, 1].map(|choice| {
                self.pads(self.sender.squares(), first, words.len(), |word| keys.expose()[bit_of(word)][choice])
            });
            for (offset, word) in words.iter_mut().enumerate() {
                let (pad, other_pad) = (if_clear.expose()[offset] as u64, if_set.expose()[offset] as u64);
                let own = u64::conditional_select(&0, word, bits.choice(bit_of(first + offset)));
                let factor = word.wrapping_sub(own.wrapping_mul(2));
                corrections.extend(pad.wrapping_add(factor).wrapping_sub(other_pad).to_le_bytes());
                *word = own.wrapping_sub(pad);
            }
        }
        self.channel.send(corrections);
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
        let corrections = message.as_chunks().0;
        for (words, first) in words.chunks_mut(BATCH).zip((0..).step_by(BATCH)) {
            let pads = self.pads(self.receiver.squares(), first, words.len(), |word| keys[bit_of(word)]);
            for ((word, &pad), position) in words.iter_mut().zip(pads.expose()).zip(first..) {
                let correction = u64::from_le_bytes(corrections[position]);
                let correction = u64::conditional_select(&0, &correction, bits.choice(bit_of(position)));
                *word = word.wrapping_add(pad as u64).wrapping_add(correction);
            }
        }
        Ok(())
    }

    /// The pads of `count` words from `first` on, each under its own key. `squares` is how far the
    /// extension that made the keys has got, which sets this operation apart from earlier ones.
    fn pads(&self, squares: usize, first: usize, count: usize, key_of: impl Fn(usize) -> u128) -> Secret<Vec<u128>> {
        let mut pads = Secret::new((first..first + count).map(key_of).collect::<Vec<u128>>());
        let hash = AesHash::new(self.pad_keys.hash(0, (squares as u128) << 64 | first as u128));
        hash.hash_each(pads.expose_mut(), |offset| offset as u128);
        pads
    }
}

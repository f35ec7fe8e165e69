//! Oblivious transfer of any bytes, and plain messages, for programs that bring their own arithmetic.

use chacha20::ChaCha20Rng;
use rand_core::{Rng, SeedableRng};
use sha2::{Digest, Sha256};
use subtle::{Choice, ConditionallySelectable};
use veilsum_core::Secret;

use crate::iknp::message_len;
use crate::{Error, Party, require};

impl Party {
    /// Sends bytes as they are, for the other party's [`Party::receive`].
    pub fn send(&mut self, message: Vec<u8>) {
        self.channel.send(message);
    }

    /// What the other party gave to [`Party::send`], which must have this length.
    pub async fn receive(&mut self, len: usize) -> Result<Vec<u8>, Error> {
        self.channel.receive(len).await
    }

    /// Lets the other party [`pick`](Party::pick) one string of each pair, without learning which. The strings have
    /// `width` bytes each, and lie one after the other.
    pub async fn offer_pairs(&mut self, pairs: &[u8], width: usize) -> Result<(), Error> {
        require(width > 0 && pairs.len().is_multiple_of(2 * width), "width of a string")?;
        let count = pairs.len() / (2 * width);
        let keys = self.offerer.extend(count, &self.channel.receive(message_len(count)).await?);
        let mut message = pairs.to_vec();
        for (string, &key) in message.chunks_mut(width).zip(keys.expose().as_flattened()) {
            encipher(key, string);
        }
        self.channel.send(message);
        Ok(())
    }

    /// The first string of each offered pair whose choice is false, and the second of the rest, in one round trip.
    pub async fn pick(&mut self, choices: &[bool], width: usize) -> Result<Secret<Vec<u8>>, Error> {
        require(width > 0, "width of a string")?;
        let (message, keys) = self.picker.extend(choices);
        self.channel.send(message);
        let pairs = self.channel.receive(2 * width * choices.len()).await?;
        let mut picked = Secret::new(vec![0; width * choices.len()]);
        for (pair, string) in picked.expose_mut().chunks_mut(width).enumerate() {
            let (first, second) = pairs[2 * width * pair..].split_at(width);
            let choice = Choice::from(u8::from(choices[pair]));
            for ((byte, first), second) in string.iter_mut().zip(first).zip(second) {
                *byte = u8::conditional_select(first, second, choice);
            }
            encipher(keys.expose()[pair], string);
        }
        Ok(picked)
    }
}

fn encipher(key: u128, string: &mut [u8]) {
    let seed = Sha256::new().chain_update(b"veilsum/v1/ot-string").chain_update(key.to_le_bytes()).finalize();
    let mut pad = Secret::new(vec![0; string.len()]);
    ChaCha20Rng::from_seed(seed.into()).fill_bytes(pad.expose_mut());
    for (byte, pad) in string.iter_mut().zip(pad.expose()) {
        *byte ^= pad;
    }
}

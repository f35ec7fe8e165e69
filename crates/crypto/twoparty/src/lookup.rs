//! Any function from up to six bits of each party to two shared bits, in one round trip.
//!
//! The helper lists the result for each input that the leader may have, and the leader can read only
//! its own entry. Each bit of its input picks one of two keys, and entry i is padded with bit i of
//! the keys that i would pick (Naor and Pinkas, 1999). Any other entry differs in some bit, and so
//! is under a bit of a key that the leader lacks and that pads nothing else.

// It keeps shifts by an input from becoming instructions on single bits, which Valgrind takes for loads.
use std::hint::black_box;

use rand_core::Rng;
use veilsum_core::{Role, Secret};

use crate::extension::message_len;
use crate::{Error, Party, low_bits};

pub(crate) const MAX_WIDTH: u32 = 6;

/// One bit of the result, for each of the leader's inputs.
pub(crate) type Table = u64;

/// The tables of the bits of the leader's input itself.
pub(crate) const INPUT_BITS: [Table; MAX_WIDTH as usize] = [
    0xaaaa_aaaa_aaaa_aaaa,
    0xcccc_cccc_cccc_cccc,
    0xf0f0_f0f0_f0f0_f0f0,
    0xff00_ff00_ff00_ff00,
    0xffff_0000_ffff_0000,
    0xffff_ffff_0000_0000,
];

/// The table of a result that is the low bit of `bit` whatever the input.
pub(crate) fn constant(bit: u8) -> Table {
    u64::from(bit & 1).wrapping_neg()
}

fn joined([low, high]: [Table; 2]) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

impl Party {
    /// `inputs` have `width` bits, and `tables` tabulates the function for one of the helper's.
    /// Returns shares of the results, in the low two bits of a byte each.
    pub(crate) async fn look_up(
        &mut self,
        inputs: &[u8],
        width: u32,
        tables: impl Fn(u8) -> [Table; 2],
    ) -> Result<Secret<Vec<u8>>, Error> {
        let (width, transfers) = (width as usize, inputs.len() * width as usize);
        let (mut pads, mut shares) = (Secret::new(vec![0; inputs.len()]), Secret::new(vec![0; inputs.len()]));
        if self.role == Role::Leader {
            let choice = |transfer: usize| inputs[transfer / width] >> (transfer % width);
            let take = |transfer: usize, key: u128| pads.expose_mut()[transfer / width] ^= key;
            self.channel.send(self.receiver.extend(transfers, choice, take));
            let reply = self.channel.receive(inputs.len() * size_of::<u128>()).await?;
            let opened =
                reply.as_chunks().0.iter().zip(pads.expose()).map(|(sent, pad)| u128::from_le_bytes(*sent) ^ pad);
            for ((share, opened), input) in shares.expose_mut().iter_mut().zip(opened).zip(inputs) {
                let [low, high] = black_box([opened as u64 >> input, (opened >> 64) as u64 >> input]);
                *share = (low & 1 | (high & 1) << 1) as u8;
            }
            return Ok(shares);
        }

        let message = self.channel.receive(message_len(transfers)).await?;
        self.sender.extend(transfers, &message, |transfer, [clear, set]| {
            let entries = joined([INPUT_BITS[transfer % width]; 2]);
            pads.expose_mut()[transfer / width] ^= (clear & !entries) | (set & entries);
        });
        self.rng.fill_bytes(shares.expose_mut());
        // Past the last real entry the leader's keys would open others.
        let real_entries = joined([low_bits(1 << width); 2]);
        let mut reply = Vec::with_capacity(inputs.len() * size_of::<u128>());
        for ((share, pad), &input) in shares.expose_mut().iter_mut().zip(pads.expose()).zip(inputs) {
            *share &= 0b11;
            let leaders_shares = joined(black_box(tables(input))) ^ joined([constant(*share), constant(*share >> 1)]);
            reply.extend(((leaders_shares ^ pad) & real_entries).to_le_bytes());
        }
        self.channel.send(reply);
        Ok(shares)
    }
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_core::SeedableRng;

    use super::*;
    use crate::Session;

    /// A leader that tries its keys on every entry finds the result in its own alone.
    #[test]
    fn the_leader_can_open_one_entry_and_no_other() {
        const LOOKUPS: usize = 2000;
        const WIDTH: usize = 4;
        const INPUT: usize = 0b0110;
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let curious = Session::new(Role::Leader, b"", rng, |mut party: Party| async move {
            let mut pads = vec![0; LOOKUPS];
            let choice = |transfer: usize| (INPUT >> (transfer % WIDTH)) as u8;
            let message = party.receiver.extend(LOOKUPS * WIDTH, choice, |transfer, key| pads[transfer / WIDTH] ^= key);
            party.channel.send(message);
            let reply = party.channel.receive(LOOKUPS * 16).await?;
            Ok(reply.as_chunks().0.iter().zip(pads).map(|(sent, pad)| u128::from_le_bytes(*sent) ^ pad).collect())
        });
        let helper = Session::new(Role::Helper, b"", rng, |mut party: Party| async move {
            let shares = party.look_up(&[0; LOOKUPS], WIDTH as u32, |_| [constant(1); 2]).await?;
            Ok(shares.expose().iter().map(|&share| joined([constant(share), constant(share >> 1)])).collect())
        });
        let [opened, helpers]: [Vec<u128>; 2] = crate::play_both(curious.unwrap(), helper.unwrap()).unwrap();
        for entry in 0..128 {
            let ones = opened.iter().zip(&helpers).filter(|(opened, own)| (*opened ^ *own) >> entry & 1 == 1).count();
            let expected = if entry % 64 == INPUT { LOOKUPS..LOOKUPS + 1 } else { 900..1100 };
            assert!(expected.contains(&ones), "entry {entry}: {ones}");
        }
    }
}

//! Any function from up to six bits of each party to two shared bits, in one round trip.
//!
//! The helper lists the result for each input that the leader may have, and the leader can read only
//! its own entry. Each bit of its input picks one of two keys, and entry i is padded with bit i of
//! the keys that i would pick (Naor and Pinkas, 1999). Any other entry differs in some bit, and so
//! is under a bit of a key that the leader lacks and that pads nothing else.

// It keeps shifts by an input from becoming instructions on single bits, which Valgrind takes for loads.
use std::hint::black_box;

use rand_core::Rng;
use rayon::prelude::*;
use veilsum_core::{Role, Secret};

use crate::{Error, Party, low_bits};

pub(crate) const MAX_WIDTH: u32 = 6;

/// Fewer are not worth another thread.
const LOOKUPS_AT_ONCE: usize = 1 << 13;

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

/// Two tables of so many `entries`, one after the other. Past the last entry the leader's keys would open others, so the rest is clear.
fn joined(tables: [Table; 2], entries: u32) -> u128 {
    let [low, high] = tables.map(|table| u128::from(table & low_bits(entries)));
    high << entries | low
}

impl Party {
    /// `inputs` have `width` bits, and `tables` tabulates the function for one of the helper's.
    /// Returns shares of the results, in the low two bits of a byte each.
    pub(crate) async fn look_up(
        &mut self,
        inputs: &[u8],
        width: u32,
        tables: impl Fn(u8) -> [Table; 2] + Sync,
    ) -> Result<Secret<Vec<u8>>, Error> {
        let (entries, width, mut shares) = (1u32 << width, width as usize, Secret::new(vec![0; inputs.len()]));
        let bytes = (2 * entries as usize).div_ceil(8);
        if self.role == Role::Leader {
            let (message, pads) = self.receiver.extend(inputs, width);
            self.channel.send(message);
            let reply = self.channel.receive(inputs.len() * bytes).await?;
            let lookups = (shares.expose_mut(), pads.expose(), inputs).into_par_iter().enumerate();
            lookups.with_min_len(LOOKUPS_AT_ONCE).for_each(|(lookup, (share, pad, input))| {
                // A whole block loads fastest, and what follows the tables is never looked at.
                let rest = &reply[lookup * bytes..];
                let last = || std::array::from_fn(|byte| rest.get(byte).copied().unwrap_or(0));
                let opened = u128::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(last)) ^ pad;
                let [low, high] = black_box([opened as u64 >> input, (opened >> entries) as u64 >> input]);
                *share = (low & 1 | (high & 1) << 1) as u8;
            });
            return Ok(shares);
        }

        let message = self.channel.receive(self.sender.message_len(inputs.len(), width)).await?;
        let (mut pads, mut reply) = (Secret::new(vec![0; inputs.len()]), vec![0; inputs.len() * bytes]);
        let with_bit = INPUT_BITS.map(|table| joined([table; 2], entries));
        self.sender.extend(&message, width, pads.expose_mut(), |pad, bit, [if_clear, if_set]| {
            *pad ^= (if_clear & !with_bit[bit]) | (if_set & with_bit[bit]);
        });
        self.rng.fill_bytes(shares.expose_mut());
        let lookups = (shares.expose_mut(), reply.par_chunks_mut(bytes), pads.expose(), inputs).into_par_iter();
        lookups.with_min_len(LOOKUPS_AT_ONCE).for_each(|(share, sent, pad, &input)| {
            *share &= 0b11;
            let [low, high] = black_box(tables(input));
            let [low, high] = [low ^ constant(*share), high ^ constant(*share >> 1)];
            let padded = joined([low ^ *pad as u64, high ^ (pad >> entries) as u64], entries);
            sent.copy_from_slice(&padded.to_le_bytes()[..bytes]);
        });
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
        const INPUT: u8 = 0b0110;
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let curious = Session::new(Role::Leader, b"", rng, |mut party: Party| async move {
            let (message, pads) = party.receiver.extend(&[INPUT; LOOKUPS], 4);
            party.channel.send(message);
            let reply = party.channel.receive(LOOKUPS * 4).await?;
            let open = |(sent, pad): (&[u8; 4], &u128)| u32::from_le_bytes(*sent) ^ *pad as u32;
            Ok(reply.as_chunks().0.iter().zip(pads.expose()).map(open).collect())
        });
        let helper = Session::new(Role::Helper, b"", rng, |mut party: Party| async move {
            let shares = party.look_up(&[0; LOOKUPS], 4, |_| [constant(1); 2]).await?;
            Ok(shares
                .expose()
                .iter()
                .map(|&share| joined([constant(share), constant(share >> 1)], 16) as u32)
                .collect())
        });
        let [opened, helpers]: [Vec<u32>; 2] = crate::play_both(curious.unwrap(), helper.unwrap()).unwrap();
        for entry in 0..32 {
            let ones = opened.iter().zip(&helpers).filter(|(opened, own)| (*opened ^ *own) >> entry & 1 == 1).count();
            let expected = if entry % 16 == INPUT { LOOKUPS..LOOKUPS + 1 } else { 900..1100 };
            assert!(expected.contains(&ones), "entry {entry}: {ones}");
        }
    }
}

//! What makes one share uniform to the analyst, and ties two shares to the same data.
//!
//! Left as computed, a share of a count is a fixed combination of who reported when: two buckets
//! would give equal words exactly if the same streams reported in them, filtered out or not.

use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::{AesHash, Role, Secret};
use veilsum_protocol::{Digest, Share};

/// Randomness that both servers have and the analyst lacks.
#[derive(Debug)]
pub struct Blinding(SymmetricKey);

impl Blinding {
    /// `common_key` is known to the two servers alone. `entries` identifies the messages that this
    /// server has taken, and must change whenever the answer to any one plan does: a pad used
    /// for two different shares would show their difference.
    pub fn new(common_key: &SymmetricKey, entries: &Digest) -> Blinding {
        Blinding(prf(common_key, "veilsum/v1/blinding", &[entries]))
    }

    /// The leader adds a pad that the helper subtracts.
    pub(crate) fn share(&self, role: Role, plan: Digest, mut words: Vec<u64>) -> Share {
        let keys = prf(&self.0, "pad", &[&plan]);
        let half = |start: usize| u128::from_le_bytes(std::array::from_fn(|byte| keys.expose()[start + byte]));
        let mut pads = Secret::new(vec![0; words.len()]);
        AesHash::new(half(0)).fill_low(half(16), |index| index as u128, pads.expose_mut());
        for (word, &pad) in words.iter_mut().zip(pads.expose()) {
            *word = if role == Role::Leader { word.wrapping_add(pad) } else { word.wrapping_sub(pad) };
        }
        Share { role, plan, witness: *prf(&self.0, "witness", &[&plan]).expose(), words }
    }
}

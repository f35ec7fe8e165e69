//! What makes one share uniform to the analyst, and ties two shares to the same data.
//!
//! Left as computed, a share of a count is a fixed combination of who reported when: two buckets
//! would give equal words exactly if the same streams reported in them, filtered out or not.

use veilsum_common::Digest;
use veilsum_core::codec::Encode;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::{AesHash, Role, Secret};
use veilsum_protocol::{Answered, Share};

/// Randomness that both servers have and the analyst lacks.
#[derive(Debug)]
pub struct Blinding {
    key: SymmetricKey,
    entries: Digest,
    /// In a deployment, the occasion that a charge for the answer records.
    pub(crate) answered: Option<Answered>,
}

/// The blinding of one server's share of one plan.
#[derive(Debug)]
pub(crate) struct Pad {
    pub(crate) role: Role,
    pub(crate) witness: Digest,
    pub(crate) plan: Digest,
    pub(crate) entries: Digest,
    pub(crate) answered: Option<Box<Answered>>,
    keys: SymmetricKey,
}

impl Blinding {
    /// `common_key` is known to the two servers alone. `entries` identifies the messages that this
    /// server has taken, and must change whenever the answer to any one plan does: a pad used
    /// for two different shares would show their difference, and so would the same noise.
    pub fn new(common_key: &SymmetricKey, entries: &Digest) -> Blinding {
        Blinding { key: prf(common_key, "veilsum/v1/blinding", &[entries]), entries: *entries, answered: None }
    }

    /// Gives other pads, for the totals of the earlier answer on `data`.
    pub(crate) fn repeat(&mut self, data: &Digest) {
        self.key = prf(&self.key, "repeat", &[data]);
    }

    /// The key under which the servers hash what they find in wide lanes. No device can know it.
    pub(crate) fn audit_key(&self, plan: &Digest) -> SymmetricKey {
        prf(&self.key, "audit", &[plan])
    }

    pub(crate) fn pad(&self, role: Role, plan: Digest) -> Pad {
        Pad {
            role,
            plan,
            entries: self.entries,
            answered: self.answered.clone().map(Box::new),
            witness: *prf(&self.key, "witness", &[&plan]).expose(),
            keys: prf(&self.key, "pad", &[&plan]),
        }
    }
}

impl Pad {
    /// The encoded [`Share`]. The leader adds what the helper subtracts.
    pub(crate) fn share(self, totals: Secret<Vec<u64>>) -> Vec<u8> {
        let Pad { role, witness, plan, keys, .. } = self;
        let half = |start: usize| u128::from_le_bytes(std::array::from_fn(|byte| keys.expose()[start + byte]));
        let mut words = vec![0; totals.expose().len()];
        AesHash::new(half(0)).fill_low(half(16), |index| index as u128, &mut words);
        for (word, total) in words.iter_mut().zip(totals.expose()) {
            *word = if role == Role::Leader { total.wrapping_add(*word) } else { total.wrapping_sub(*word) };
        }
        Share { role, plan, witness, words }.encode()
    }
}

//! How the leader tells two live copies of one device apart.
//!
//! Copies wake at the same moment. If both were told that a round has not been sent, both would send it, and the difference of
//! their ciphertexts would be that of their readings. So a device stores a new random nonce before each check-in, and the leader
//! lets only the state that made the last nonce go on, for as long as that one may still be sending.

use veilsum_core::fields;

use crate::Instant;

/// The nonces of a device's latest check-ins. They guard against accidents, so they are short and not secret.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lineage {
    /// Seven, newest first. The leader may have got any of them, although the device had no reply.
    recent: [u8; 28],
    /// The last that the leader is known to have taken.
    taken: u32,
}

fields!(Lineage { recent, taken });

impl Lineage {
    /// How long a device goes by one briefing.
    pub const BRIEFING_LIFE: Instant = 10 * 60_000_000;

    /// How long the leader holds other copies off. It leaves time for a request that is under way.
    pub const LEASE: Instant = 15 * 60_000_000;

    /// Adds the nonce of the next check-in.
    pub fn extend(&mut self, nonce: u32) {
        self.recent.rotate_right(4);
        self.recent.as_chunks_mut().0[0] = nonce.to_le_bytes();
    }

    /// The nonce of the check-in that carries it.
    pub fn newest(&self) -> u32 {
        u32::from_le_bytes(self.recent.as_chunks().0[0])
    }

    /// Notes that the leader has taken `nonce`.
    pub fn confirm(&mut self, nonce: u32) {
        self.taken = nonce;
    }

    /// Whether this state follows from the one that made `nonce`.
    pub fn has(&self, nonce: u32) -> bool {
        self.taken == nonce || self.recent.as_chunks().0.contains(&nonce.to_le_bytes())
    }
}

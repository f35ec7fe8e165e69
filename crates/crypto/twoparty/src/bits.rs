//! Bits that two parties share.

use subtle::Choice;
use veilsum_core::Secret;

/// One party's shares of some bits. Each bit is the XOR of the two parties' shares.
#[derive(Debug)]
pub struct SharedBits(Secret<Vec<u8>>);

impl SharedBits {
    /// From the low bit of each of `bytes`.
    pub(crate) fn from_low_bits(bytes: impl Iterator<Item = u8>) -> SharedBits {
        SharedBits(Secret::new(bytes.map(|byte| byte & 1).collect()))
    }

    /// The shares, each 0 or 1.
    pub fn expose(&self) -> &[u8] {
        self.0.expose()
    }

    pub(crate) fn len(&self) -> usize {
        self.expose().len()
    }

    pub(crate) fn choice(&self, position: usize) -> Choice {
        self.expose()[position].into()
    }
}

impl FromIterator<bool> for SharedBits {
    fn from_iter<Shares: IntoIterator<Item = bool>>(shares: Shares) -> SharedBits {
        SharedBits::from_low_bits(shares.into_iter().map(u8::from))
    }
}

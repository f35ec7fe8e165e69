//! Randomness: a party's own, and that which both servers derive alike.

use chacha20::ChaCha20Rng;
use rand_core::{SeedableRng, TryCryptoRng};
use veilsum_core::Secret;
use veilsum_core::prf::{SymmetricKey, prf, random_key};

use crate::{Error, wire};

/// A seed with a stream for each number, so that work can be done in any order.
pub(crate) struct Coins(pub(crate) SymmetricKey);

impl Coins {
    pub(crate) fn fresh<R: TryCryptoRng + ?Sized>(rng: &mut R) -> Result<Coins, Error> {
        random_key(rng).map(Coins).map_err(|_| Error::Randomness)
    }

    pub(crate) fn public(purpose: &str, seed: &[u8]) -> Coins {
        Coins(Secret::new(wire::id(purpose, &[seed])))
    }

    pub(crate) fn derive(&self, purpose: &str, parts: &[&[u8]]) -> Coins {
        Coins(prf(&self.0, &format!("veilsum/v1/hss/{purpose}"), parts))
    }

    pub(crate) fn stream(&self, number: u64) -> ChaCha20Rng {
        let mut stream = ChaCha20Rng::from_seed(*self.0.expose());
        stream.set_stream(number);
        stream
    }
}

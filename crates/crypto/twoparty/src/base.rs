//! The 128 oblivious transfers that all others are made from: Chou and Orlandi, "The Simplest Protocol
//! for Oblivious Transfer" (2015), on ristretto255.
//!
//! The sender publishes A = aG. For choice c the receiver replies B = bG + cA, which is uniform for
//! either c. The sender's keys are hashes of aB and a(B − A), and the receiver knows the one that
//! is bA. The other needs a²G, which is as hard to find as a Diffie-Hellman key.

use curve25519_dalek::ristretto::{CompressedRistretto, RistrettoBasepointTable};
use curve25519_dalek::{RistrettoPoint, Scalar};
use rand_core::CryptoRng;
use rayon::prelude::*;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConditionallySelectable};
use veilsum_core::Secret;

use crate::Error;

/// The number of base transfers.
pub(crate) const WIDTH: usize = 128;

pub(crate) const OFFER_BYTES: usize = 32;
pub(crate) const REPLY_BYTES: usize = WIDTH * 32;

pub(crate) struct Sender {
    secret: Secret<Scalar>,
    pub(crate) offer: [u8; OFFER_BYTES],
}

impl Sender {
    pub(crate) fn new(rng: &mut impl CryptoRng) -> Sender {
        let secret = random_scalar(rng);
        Sender { offer: RistrettoPoint::mul_base(secret.expose()).compress().0, secret }
    }

    /// Both keys of each transfer.
    pub(crate) fn keys(self, reply: &[u8]) -> Result<Secret<Vec<[u128; 2]>>, Error> {
        let secret = self.secret.expose();
        let shift = Secret::new(RistrettoPoint::mul_base(&(secret * secret)));
        let mut keys = Secret::new(vec![[0; 2]; WIDTH]);
        reply.par_chunks(32).zip(keys.expose_mut()).enumerate().try_for_each(|(transfer, (chosen, keys))| {
            let first = Secret::new(secret * point(chosen)?);
            let shared = [*first.expose(), first.expose() - shift.expose()];
            *keys = shared.map(|shared| key(transfer, &self.offer, chosen, &shared));
            Ok::<(), Error>(())
        })?;
        Ok(keys)
    }
}

/// The reply to an offer, and the key that each bit of `choices` picks.
pub(crate) fn receive(
    offer: &[u8],
    choices: &Secret<u128>,
    rng: &mut impl CryptoRng,
) -> Result<(Vec<u8>, Secret<Vec<u128>>), Error> {
    let offered = point(offer)?;
    let multiples = RistrettoBasepointTable::create(&offered);
    let secrets: Vec<Secret<Scalar>> = (0..WIDTH).map(|_| random_scalar(rng)).collect();
    let (mut reply, mut keys) = (vec![0; REPLY_BYTES], Secret::new(vec![0; WIDTH]));
    let transfers = (&secrets, reply.as_chunks_mut().0, keys.expose_mut()).into_par_iter().enumerate();
    transfers.for_each(|(transfer, (secret, chosen, own))| {
        let choice = Choice::from((choices.expose() >> transfer) as u8 & 1);
        let blind = RistrettoPoint::mul_base(secret.expose());
        *chosen = RistrettoPoint::conditional_select(&blind, &(blind + offered), choice).compress().0;
        *own = key(transfer, offer, chosen, &(secret.expose() * &multiples));
    });
    Ok((reply, keys))
}

fn random_scalar(rng: &mut impl CryptoRng) -> Secret<Scalar> {
    let mut wide = Secret::new([0; 64]);
    rng.fill_bytes(wide.expose_mut());
    Secret::new(Scalar::from_bytes_mod_order_wide(wide.expose()))
}

fn point(bytes: &[u8]) -> Result<RistrettoPoint, Error> {
    let compressed = CompressedRistretto::from_slice(bytes).ok();
    compressed.and_then(|compressed| compressed.decompress()).ok_or(Error::Mismatch)
}

fn key(transfer: usize, offer: &[u8], chosen: &[u8], shared: &RistrettoPoint) -> u128 {
    let hash = Sha256::new().chain_update(b"veilsum/v1/base-ot").chain_update([transfer as u8]);
    let digest = hash.chain_update(offer).chain_update(chosen).chain_update(shared.compress().0).finalize();
    u128::from_le_bytes(std::array::from_fn(|byte| digest[byte]))
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_core::SeedableRng;

    use super::*;

    #[test]
    fn the_receiver_gets_the_chosen_key_and_not_the_other() {
        let (rng, choices) = (&mut ChaCha8Rng::seed_from_u64(1), u128::MAX / 7);
        let sender = Sender::new(rng);
        let (reply, chosen) = receive(&sender.offer, &Secret::new(choices), rng).unwrap();
        let pairs = sender.keys(&reply).unwrap();
        assert_eq!(pairs.expose().len(), WIDTH);
        for (transfer, (pair, chosen)) in pairs.expose().iter().zip(chosen.expose()).enumerate() {
            let choice = (choices >> transfer & 1) as usize;
            assert!(pair[choice] == *chosen && pair[1 - choice] != *chosen);
        }
    }

    #[test]
    fn bytes_that_are_no_point_are_refused() {
        let rng = &mut ChaCha8Rng::seed_from_u64(2);
        assert!(receive(&[0xff; OFFER_BYTES], &Secret::new(0), rng).is_err());
        assert!(Sender::new(rng).keys(&[0xff; REPLY_BYTES]).is_err());
    }
}

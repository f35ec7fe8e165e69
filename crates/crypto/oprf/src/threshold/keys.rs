//! The public key, and the servers' replicated shares of its secret.

use rand_core::TryCryptoRng;
use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer, require};
use veilsum_core::prf::{SymmetricKey, hash};
use veilsum_core::{Secret, formatted};

use super::polynomial::{DEGREE, Polynomial, Transformed, noise};
use crate::lwe::KeyShares;
use crate::{Committee, Error, fresh_seed, stream};

/// What messages are encrypted under, and ciphertexts are checked against.
pub struct PublicKey {
    /// What a is expanded from.
    seed: [u8; 32],
    pub(super) a: Transformed,
    pub(super) b: Polynomial,
    /// A hash of the seed and b.
    pub(super) id: [u8; 32],
}

/// One server's share of the secret key, with the count of its decryptions. Store it again after each.
pub struct KeyShare {
    pub(super) key_id: [u8; 32],
    pub(super) committee: Committee,
    pub(super) number: u8,
    pub(super) decryptions: u32,
    pub(super) pieces: KeyShares,
}

veilsum_core::opaque_debug!(PublicKey, KeyShare);

/// Makes a public key, and each server's share from the first.
pub fn deal<R: TryCryptoRng + ?Sized>(committee: Committee, rng: &mut R) -> Result<(PublicKey, Vec<KeyShare>), Error> {
    let (seed, secret_seed, noise_seed) = (*fresh_seed(rng)?.expose(), fresh_seed(rng)?, fresh_seed(rng)?);
    let (a, secret) = (expand(seed), sum_of_pieces(KeyShares::deal(&secret_seed, committee, 0).seeds()));
    let b = secret.times(&a).plus(&Polynomial::lift(noise(&mut stream(&noise_seed, 0)).expose()));
    let public = PublicKey::new(seed, a, b);
    let share = |number| {
        let pieces = KeyShares::deal(&secret_seed, committee, number);
        KeyShare { key_id: public.id, committee, number, decryptions: 0, pieces }
    };
    let shares = (1..=committee.servers()).map(share).collect();
    Ok((public, shares))
}

fn expand(seed: [u8; 32]) -> Transformed {
    Polynomial::uniform(&mut stream(&Secret::new(seed), 0)).transformed()
}

/// Each piece is a whole ring-LWE secret, so the key is safe from servers that lack one.
pub(super) fn sum_of_pieces<'a>(seeds: impl Iterator<Item = &'a SymmetricKey>) -> Polynomial {
    let mut sum = Secret::new(vec![0; DEGREE]);
    for seed in seeds {
        for (sum, coefficient) in sum.expose_mut().iter_mut().zip(noise(&mut stream(seed, 0)).expose()) {
            *sum += coefficient;
        }
    }
    Polynomial::lift(sum.expose())
}

impl PublicKey {
    fn new(seed: [u8; 32], a: Transformed, b: Polynomial) -> PublicKey {
        PublicKey { id: hash("veilsum/v1/threshold/key", &[&seed, &b.to_bytes()]), seed, a, b }
    }
}

impl KeyShare {
    /// The most partial decryptions by one server that smudging is sized for.
    pub const MAX_DECRYPTIONS: u32 = 1 << 22;

    /// Which of its committee's servers it is for, from 1.
    pub fn number(&self) -> u8 {
        self.number
    }

    /// How many more partial decryptions it will make.
    pub fn decryptions_left(&self) -> u32 {
        KeyShare::MAX_DECRYPTIONS - self.decryptions
    }
}

formatted!(PublicKey = ThresholdPublicKey.checksummed());

impl Encode for PublicKey {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.seed);
        self.b.write(writer);
    }
}

impl Decode<'_> for PublicKey {
    fn read_fields(reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        let (seed, b) = (reader.get()?, Polynomial::read(reader, DEGREE)?);
        Ok(PublicKey::new(seed, expand(seed), b))
    }
}

formatted!(KeyShare = ThresholdKeyShare.secret().checksummed());

impl Encode for KeyShare {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.key_id);
        writer.put(&(self.committee, self.number));
        writer.put(&self.decryptions);
        self.pieces.write(writer);
    }
}

impl Decode<'_> for KeyShare {
    fn read_fields(reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        let (key_id, committee, number): (_, Committee, u8) = (reader.get()?, reader.get()?, reader.get()?);
        require((1..=committee.servers()).contains(&number), "number of a server")?;
        let decryptions = reader.get()?;
        require(decryptions <= KeyShare::MAX_DECRYPTIONS, "count of decryptions")?;
        Ok(KeyShare { key_id, committee, number, decryptions, pieces: KeyShares::read(reader, committee, number)? })
    }
}

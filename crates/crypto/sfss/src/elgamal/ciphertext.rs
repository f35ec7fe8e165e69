//! Encryption of a value, with a proof that ties it to its stream and round.

use curve25519_dalek::{RistrettoPoint, Scalar};
use rand_core::TryCryptoRng;
use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer, require};
use veilsum_core::prf::hash;
use veilsum_core::{Secret, fields, formatted};

use super::PublicKey;
use super::group::{Element, random_scalar, signed_scalar};
use super::proof::{Proof, Statement};
use crate::{Error, Round};

/// Where a value belongs. It is not in a ciphertext's encoding: a server must know it for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    /// The name by which the servers have authenticated the stream, and keep its [`Key`](super::Key).
    pub stream: &'a [u8],
    /// The round that the value is for.
    pub round: Round,
}

/// An ElGamal ciphertext with no proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pair {
    /// r·G.
    pub(super) ephemeral: Element,
    /// r·H + m·G.
    pub(super) masked: Element,
}

fields!(Pair { ephemeral, masked });

/// One value, for both servers, with a proof that its sender knows r. Decoding takes the public key and the [`Origin`],
/// and checks the proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ciphertext {
    pub(super) pair: Pair,
    proof: Proof,
}

impl PublicKey {
    /// Encrypts one value. The ciphertext decodes only for the same `origin`.
    pub fn encrypt<R: TryCryptoRng + ?Sized>(
        &self,
        origin: Origin<'_>,
        value: i64,
        rng: &mut R,
    ) -> Result<Ciphertext, Error> {
        let randomness = random_scalar(rng)?;
        let pair = self.mask(value, &randomness);
        Ok(Ciphertext { pair, proof: self.statement(origin, &pair).prove(&randomness, rng)? })
    }

    pub(super) fn mask(&self, value: i64, randomness: &Secret<Scalar>) -> Pair {
        let masked = randomness.expose() * self.parts.joint() + RistrettoPoint::mul_base(&signed_scalar(value));
        Pair { ephemeral: Element(RistrettoPoint::mul_base(randomness.expose())), masked: Element(masked) }
    }

    fn statement(&self, origin: Origin<'_>, pair: &Pair) -> Statement {
        let parts: [&[u8]; 4] = [&self.id, origin.stream, &origin.round.to_le_bytes(), &pair.masked.to_bytes()];
        Statement { point: pair.ephemeral, binding: hash("veilsum/sfss/v1/elgamal-ciphertext", &parts) }
    }
}

// The proof covers every byte, so there is no checksum.
formatted!(Ciphertext = ElGamalCiphertext);

impl Encode for Ciphertext {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&(self.pair, self.proof));
    }
}

impl DecodeWith<(&PublicKey, Origin<'_>)> for Ciphertext {
    type Error = DecodeError;

    fn read_fields(
        (key, origin): (&PublicKey, Origin<'_>),
        reader: &mut Reader<'_>,
        _: u8,
    ) -> Result<Self, DecodeError> {
        let (pair, proof): (Pair, Proof) = reader.get()?;
        require(key.statement(origin, &pair).is_proven_by(&proof), "proof for this key, stream and round")?;
        Ok(Ciphertext { pair, proof })
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;
    use veilsum_core::Role;

    use super::*;
    use crate::elgamal::KeyShare;

    #[test]
    fn a_rerandomised_copy_is_refused_with_the_old_proof_and_with_a_new_one() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let offers = Role::BOTH.map(|role| KeyShare::generate(&[0; 32], role, rng).unwrap().1);
        let key = PublicKey::join(&[0; 32], &offers).unwrap();
        let [owner, copier] = [b"north", b"south"].map(|stream| Origin { stream, round: 0 });
        let is_read =
            |origin, pair, proof| Ciphertext::decode_with((&key, origin), &Ciphertext { pair, proof }.encode()).is_ok();
        let (original, randomness) = (key.encrypt(owner, 5, rng).unwrap(), random_scalar(rng).unwrap());
        assert!(is_read(owner, original.pair, original.proof));

        let mut copy = key.mask(0, &randomness);
        copy.ephemeral.0 += original.pair.ephemeral.0;
        copy.masked.0 += original.pair.masked.0;
        let new_proof = key.statement(copier, &copy).prove(&randomness, rng).unwrap();
        assert!(!is_read(copier, copy, original.proof) && !is_read(copier, copy, new_proof));

        let mut one_more = original.pair;
        one_more.masked.0 += RistrettoPoint::mul_base(&Scalar::ONE);
        assert!(!is_read(owner, one_more, original.proof));
    }
}

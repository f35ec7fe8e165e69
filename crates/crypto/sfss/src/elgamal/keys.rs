//! The servers' joint key, and encryption under it.

use curve25519_dalek::traits::IsIdentity;
use curve25519_dalek::{RistrettoPoint, Scalar};
use rand_core::TryCryptoRng;
use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer, require};
use veilsum_core::prf::hash;
use veilsum_core::{Role, Secret, formatted, message};

use super::group::{Element, Exponent, random_scalar, signed_scalar};
use crate::Error;

/// One server's additive share of the secret key.
#[derive(Debug)]
pub struct KeyShare {
    pub(super) role: Role,
    pub(super) secret: Secret<Scalar>,
}

/// A server's part of the public key, with Schnorr's proof that it knows the secret. Without the proof, the server that
/// spoke last could cancel the other's part, and decrypt alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    part: Element,
    commitment: Element,
    response: Exponent,
}

message!(Offer = ElGamalOffer.checksummed() { part, commitment, response });

/// What values are encrypted under.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    leader: Element,
    helper: Element,
}

message!(PublicKey = ElGamalPublicKey.checksummed() { leader, helper } if |key| require(key.hides(), "public key"));

/// One value, for both servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ciphertext {
    /// r·G.
    pub(super) ephemeral: Element,
    /// r·H + m·G.
    pub(super) masked: Element,
}

message!(Ciphertext = ElGamalCiphertext.checksummed() { ephemeral, masked });

fn challenge(context: &[u8; 32], role: Role, part: Element, commitment: Element) -> Scalar {
    let parts: [&[u8]; 4] = [context, &[role.index() as u8], &part.to_bytes(), &commitment.to_bytes()];
    Scalar::from_bytes_mod_order(hash("veilsum/sfss/v1/elgamal-offer", &parts))
}

impl KeyShare {
    /// Draws a share, and the offer to publish for it. The offer is bound to `context`, such as a task's digest.
    pub fn generate<R: TryCryptoRng + ?Sized>(
        context: &[u8; 32],
        role: Role,
        rng: &mut R,
    ) -> Result<(KeyShare, Offer), Error> {
        let (secret, nonce) = (random_scalar(rng)?, random_scalar(rng)?);
        let [part, commitment] = [&secret, &nonce].map(|scalar| Element(RistrettoPoint::mul_base(scalar.expose())));
        let response = Exponent(nonce.expose() + challenge(context, role, part, commitment) * secret.expose());
        Ok((KeyShare { role, secret }, Offer { part, commitment, response }))
    }

    pub(super) fn belongs_to(&self, key: &PublicKey) -> bool {
        [key.leader, key.helper][self.role.index()].0 == RistrettoPoint::mul_base(self.secret.expose())
    }
}

impl PublicKey {
    /// Checks the leader's and the helper's offers, and joins them.
    pub fn join(context: &[u8; 32], offers: &[Offer; 2]) -> Result<PublicKey, Error> {
        let is_proven = |(role, offer): (Role, &Offer)| {
            let challenge = challenge(context, role, offer.part, offer.commitment);
            RistrettoPoint::mul_base(&offer.response.0) == offer.commitment.0 + challenge * offer.part.0
        };
        let key = PublicKey { leader: offers[0].part, helper: offers[1].part };
        if Role::BOTH.into_iter().zip(offers).all(is_proven) && key.hides() { Ok(key) } else { Err(Error::UnprovenKey) }
    }

    /// Encrypts one value.
    pub fn encrypt<R: TryCryptoRng + ?Sized>(&self, value: i64, rng: &mut R) -> Result<Ciphertext, Error> {
        let randomness = random_scalar(rng)?;
        let masked = randomness.expose() * self.joint() + RistrettoPoint::mul_base(&signed_scalar(value));
        Ok(Ciphertext { ephemeral: Element(RistrettoPoint::mul_base(randomness.expose())), masked: Element(masked) })
    }

    fn joint(&self) -> RistrettoPoint {
        self.leader.0 + self.helper.0
    }

    /// False if one server or none is needed to decrypt.
    fn hides(&self) -> bool {
        ![self.leader.0, self.helper.0, self.joint()].iter().any(IsIdentity::is_identity)
    }
}

formatted!(KeyShare = ElGamalKeyShare.secret().checksummed());

impl Encode for KeyShare {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.role);
        writer.put(self.secret.expose().as_bytes());
    }
}

impl Decode<'_> for KeyShare {
    fn read_fields(reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        Ok(KeyShare { role: reader.get()?, secret: Secret::new(reader.get::<Exponent>()?.0) })
    }
}

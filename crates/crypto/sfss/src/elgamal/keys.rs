//! The servers' joint key.

use curve25519_dalek::traits::IsIdentity;
use curve25519_dalek::{RistrettoPoint, Scalar};
use rand_core::TryCryptoRng;
use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer, require};
use veilsum_core::prf::hash;
use veilsum_core::{Role, Secret, fields, formatted, message};

use super::group::{Element, Exponent, random_scalar};
use super::proof::{Proof, Statement};
use crate::Error;

/// One server's additive share of the secret key.
#[derive(Debug)]
pub struct KeyShare {
    pub(super) role: Role,
    pub(super) secret: Secret<Scalar>,
}

/// A server's part of the public key, with Schnorr's proof that it knows the secret. Without the proof, the server that
/// spoke last could cancel the other's part, and decrypt alone.
///
/// The proof does not show who made the offer. Each offer must come authenticated from its own server, or one that
/// relays the other's could put its own in its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    part: Element,
    proof: Proof,
}

message!(Offer = ElGamalOffer.checksummed() { part, proof });

/// What values are encrypted under. It has no encoding, so every party gets it from [`PublicKey::join`].
///
/// ```compile_fail,E0277
/// fn is_sent<T: for<'a> veilsum_core::codec::Decode<'a>>() {}
/// is_sent::<veilsum_sfss::elgamal::PublicKey>();
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    pub(super) parts: Parts,
    /// A hash of the context and both parts.
    pub(super) id: [u8; 32],
}

/// Each server's share times G.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Parts {
    leader: Element,
    helper: Element,
}

fields!(Parts { leader, helper } if |parts| require(parts.hides(), "public key"));

fn statement(context: &[u8; 32], role: Role, part: Element) -> Statement {
    Statement { point: part, binding: hash("veilsum/sfss/v1/elgamal-offer", &[context, &[role.index() as u8]]) }
}

impl KeyShare {
    /// Draws a share, and the offer to publish for it. The offer is bound to `context`, such as a task's digest.
    pub fn generate<R: TryCryptoRng + ?Sized>(
        context: &[u8; 32],
        role: Role,
        rng: &mut R,
    ) -> Result<(KeyShare, Offer), Error> {
        let secret = random_scalar(rng)?;
        let part = Element(RistrettoPoint::mul_base(secret.expose()));
        let proof = statement(context, role, part).prove(&secret, rng)?;
        Ok((KeyShare { role, secret }, Offer { part, proof }))
    }

    pub(super) fn belongs_to(&self, key: &Parts) -> bool {
        [key.leader, key.helper][self.role.index()].0 == RistrettoPoint::mul_base(self.secret.expose())
    }
}

impl PublicKey {
    /// Checks the leader's and the helper's offers, and joins them. The caller must have authenticated each as its
    /// server's.
    pub fn join(context: &[u8; 32], offers: &[Offer; 2]) -> Result<PublicKey, Error> {
        let is_proven = |(role, offer): (Role, &Offer)| statement(context, role, offer.part).is_proven_by(&offer.proof);
        let parts = Parts { leader: offers[0].part, helper: offers[1].part };
        if !Role::BOTH.into_iter().zip(offers).all(is_proven) || !parts.hides() {
            return Err(Error::UnprovenKey);
        }
        let id = hash("veilsum/sfss/v1/elgamal-key", &[context, &parts.leader.to_bytes(), &parts.helper.to_bytes()]);
        Ok(PublicKey { parts, id })
    }
}

impl Parts {
    pub(super) fn joint(&self) -> RistrettoPoint {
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

//! Schnorr's proof of knowledge of a discrete logarithm, under Fiat and Shamir's transform.

use curve25519_dalek::{RistrettoPoint, Scalar};
use rand_core::TryCryptoRng;
use veilsum_core::prf::hash;
use veilsum_core::{Secret, fields};

use super::group::{Element, Exponent, random_scalar};
use crate::Error;

/// That its maker knows the logarithm of `point`.
pub(super) struct Statement {
    pub(super) point: Element,
    /// A hash of all else that the proof is bound to.
    pub(super) binding: [u8; 32],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Proof {
    commitment: Element,
    response: Exponent,
}

fields!(Proof { commitment, response });

impl Statement {
    fn challenge(&self, commitment: Element) -> Scalar {
        let parts: [&[u8]; 3] = [&self.binding, &self.point.to_bytes(), &commitment.to_bytes()];
        Scalar::from_bytes_mod_order(hash("veilsum/sfss/v1/elgamal-challenge", &parts))
    }

    pub(super) fn prove<R: TryCryptoRng + ?Sized>(
        &self,
        logarithm: &Secret<Scalar>,
        rng: &mut R,
    ) -> Result<Proof, Error> {
        let nonce = random_scalar(rng)?;
        let commitment = Element(RistrettoPoint::mul_base(nonce.expose()));
        Ok(Proof { commitment, response: Exponent(nonce.expose() + self.challenge(commitment) * logarithm.expose()) })
    }

    pub(super) fn is_proven_by(&self, Proof { commitment, response }: &Proof) -> bool {
        let challenge = self.challenge(*commitment);
        RistrettoPoint::vartime_double_scalar_mul_basepoint(&-challenge, &self.point.0, &response.0) == commitment.0
    }
}

//! Elements and scalars of ristretto255, and their encodings.

use curve25519_dalek::Scalar;
use curve25519_dalek::ristretto::{CompressedRistretto, RistrettoPoint};
use rand_core::TryCryptoRng;
use veilsum_core::Secret;
use veilsum_core::codec::{DecodeError, Field, Reader, Writer};

use crate::Error;

/// A group element as a field of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Element(pub(super) RistrettoPoint);

/// A public scalar as a field of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Exponent(pub(super) Scalar);

impl Element {
    pub(super) fn to_bytes(self) -> [u8; 32] {
        self.0.compress().to_bytes()
    }
}

impl Field<'_> for Element {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.to_bytes());
    }

    fn read(reader: &mut Reader<'_>) -> Result<Element, DecodeError> {
        CompressedRistretto(reader.get()?).decompress().map(Element).ok_or(DecodeError::Invalid("group element"))
    }
}

impl Field<'_> for Exponent {
    fn write(&self, writer: &mut Writer) {
        writer.put(self.0.as_bytes());
    }

    fn read(reader: &mut Reader<'_>) -> Result<Exponent, DecodeError> {
        Scalar::from_canonical_bytes(reader.get()?).into_option().map(Exponent).ok_or(DecodeError::Invalid("scalar"))
    }
}

pub(super) fn random_scalar<R: TryCryptoRng + ?Sized>(rng: &mut R) -> Result<Secret<Scalar>, Error> {
    let mut bytes = Secret::new([0; 64]);
    rng.try_fill_bytes(bytes.expose_mut()).map_err(|_| Error::Randomness)?;
    Ok(Secret::new(Scalar::from_bytes_mod_order_wide(bytes.expose())))
}

/// With no branch on the sign.
pub(super) fn signed_scalar(value: i64) -> Scalar {
    Scalar::from(value as u64 ^ 1 << 63) - Scalar::from(1u64 << 63)
}

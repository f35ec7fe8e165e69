//! What the encodings of this crate share. Every value has a checksum: it travels as a file, and one flipped bit in a share
//! would flip the result.

use veilsum_core::codec::{DecodeError, Writer, require};
use veilsum_core::prf::hash;

/// Names a key, a program, some inputs or a nonce.
pub(crate) type Id = [u8; 32];

pub(crate) fn id(purpose: &str, parts: &[&[u8]]) -> Id {
    hash("veilsum/v1/hss", &[&[purpose.as_bytes()], parts].concat())
}

/// The id of whatever `write` writes.
pub(crate) fn id_of(purpose: &str, write: impl Fn(&mut Writer)) -> Id {
    let bytes = Writer::collect(|writer| {
        // Stored ids were hashed with these two bytes in place of a kind and a version.
        writer.array(&[0, 0]);
        write(writer);
    });
    id(purpose, &[&bytes])
}

/// Eight to a byte, the first in the lowest bit.
pub(crate) fn pack(bits: &[bool]) -> Vec<u8> {
    bits.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, &bit| byte << 1 | u8::from(bit))).collect()
}

pub(crate) fn unpack(bytes: &[u8], count: usize) -> Result<Vec<bool>, DecodeError> {
    require(bytes.len() == count.div_ceil(8), "number of bits")?;
    let bits: Vec<bool> = (0..count).map(|bit| bytes[bit / 8] >> (bit % 8) & 1 == 1).collect();
    require(pack(&bits) == bytes, "padding").map(|()| bits)
}

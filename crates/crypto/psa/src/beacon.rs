//! drand's quicknet: a threshold BLS signature on each round's number, every three seconds.
//!
//! Nobody knows a round's signature before it is due, and there is only one, so it need not matter who relays it.

use bls12_381::hash_to_curve::{ExpandMsgXmd, HashToCurve};
use bls12_381::{G1Affine, G1Projective, G2Affine, pairing};
use hex_literal::hex;
use sha2::{Digest as _, Sha256};

use crate::{Digest, Error};

/// Names quicknet in a relay's paths.
pub const CHAIN_HASH: Digest = hex!("52db9ba70e0cc0f6eaf7803dd07447a1f5477735fd3f661792ba94600c84e971");

const PUBLIC_KEY: [u8; 96] = hex!(
    "83cf0f2896adee7eb8b5f01fcad3912212c437e0073e911fb90022d3e760183c8c4b450b6a0a6c3ac6a5776a2d106451"
    "0d1fec758c921cc22b0e17e63aaf4bcb5ed66304de9cf809bd274ca73bab4af5a6e9c76a4bc09e76eae8991ef5ece45a"
);
const DOMAIN: &[u8] = b"BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_NUL_";
const GENESIS: u64 = 1_692_803_367;
const PERIOD: u64 = 3;

/// A party endorses a roster only if its round is this many seconds away, in case its clock is slow.
pub const MARGIN: u64 = 10;

/// A round's signature.
pub type Signature = [u8; 48];

/// When `round` is published, in seconds from 1970.
pub fn due(round: u64) -> u64 {
    GENESIS.saturating_add(round.saturating_sub(1).saturating_mul(PERIOD))
}

/// The first round that is due at `time` or later.
pub fn round_from(time: u64) -> u64 {
    time.saturating_sub(GENESIS).div_ceil(PERIOD) + 1
}

/// One round's randomness. Only [`Pulse::verify`] makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pulse {
    pub(crate) round: u64,
    randomness: Digest,
}

impl Pulse {
    /// Checks a signature against quicknet's public key.
    pub fn verify(round: u64, signature: &Signature) -> Result<Pulse, Error> {
        let message = Sha256::digest(round.to_be_bytes());
        let point = <G1Projective as HashToCurve<ExpandMsgXmd<sha2_for_bls::Sha256>>>::hash_to_curve([message], DOMAIN);
        // Decoding checks that a point is in its subgroup, and has no other spelling.
        let points = G1Affine::from_compressed(signature)
            .into_option()
            .zip(G2Affine::from_compressed(&PUBLIC_KEY).into_option());
        let is_valid = |(signature, key): (G1Affine, G2Affine)| {
            pairing(&signature, &G2Affine::generator()) == pairing(&point.into(), &key)
        };
        points
            .is_some_and(is_valid)
            .then(|| Pulse { round, randomness: Sha256::digest(signature).into() })
            .ok_or(Error::Beacon(round))
    }

    /// SHA-256 of the signature.
    pub fn randomness(&self) -> Digest {
        self.randomness
    }
}

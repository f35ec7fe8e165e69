//! SHA-256 under a label, the stream of blocks that a digest gives, and the fingerprints of nodes.

use sha2::{Digest as _, Sha256};
use veilsum_core::tile::Backend;
use veilsum_core::{Keystream, Secret};

use crate::{Wiped, zeroed};

pub(crate) type Digest = [u8; 32];

/// It is twice as long as a digest, as four of them must not XOR to zero. That takes about 2^170 hashes.
pub(crate) type Fingerprint = [u8; 64];

pub(crate) struct Hasher(Sha256);

impl Hasher {
    pub(crate) fn new(label: &str) -> Hasher {
        Hasher(Sha256::new().chain_update("veilsum/validity/").chain_update(label).chain_update([0]))
    }

    pub(crate) fn of(label: &str, parts: &[&[u8]]) -> Digest {
        let mut hasher = Hasher::new(label);
        parts.iter().for_each(|part| hasher.bytes(part));
        hasher.finish()
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(crate) fn words(&mut self, words: &[u64]) {
        let mut buffer = [[0; 8]; 32];
        for words in words.chunks(buffer.len()) {
            for (bytes, word) in buffer.iter_mut().zip(words) {
                *bytes = word.to_le_bytes();
            }
            self.bytes(buffer[..words.len()].as_flattened());
        }
    }

    pub(crate) fn finish(self) -> Digest {
        self.0.finalize().into()
    }
}

/// The two halves of a digest, as integers.
pub(crate) fn halves(digest: &Digest) -> [u128; 2] {
    [0, 1].map(|half| u128::from_le_bytes(digest.as_chunks().0[half]))
}

/// The first `len` blocks of a digest's stream.
///
/// All 256 bits go in. With a key alone, a device could fit its errors to many streams at once, and a server could test one
/// guess against every upload.
pub(crate) fn stream(backend: Backend, digest: &Digest, len: usize) -> Wiped<u128> {
    let (halves, mut blocks) = (Secret::new(halves(digest)), zeroed(len));
    for (block, counter) in blocks.expose_mut().iter_mut().zip(0u128..) {
        *block = halves.expose()[1] ^ counter;
    }
    Keystream::new(backend, halves.expose()[0]).hash_each(blocks.expose_mut(), 0);
    blocks
}

/// This must be a real hash: the device knows the key of the tree's AES, and could invert anything built on that.
pub(crate) fn fingerprint(aes_key: u128, depth: u32, position: u128, node: u128) -> Fingerprint {
    // 50 bytes, so that each half takes one compression.
    let (mut input, mut halves) = ([0; 50], [0; 64]);
    input[1..17].copy_from_slice(&aes_key.to_le_bytes());
    input[17] = depth as u8;
    input[18..34].copy_from_slice(&position.to_le_bytes());
    input[34..].copy_from_slice(&node.to_le_bytes());
    for (half, number) in halves.chunks_mut(32).zip(0..) {
        input[0] = number;
        half.copy_from_slice(&Sha256::digest(input));
    }
    halves
}

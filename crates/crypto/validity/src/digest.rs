//! SHA-256 under a label, the stream of blocks that a digest gives, and the fingerprints of nodes.

use sha2::{Digest as _, Sha256};
use veilsum_core::tile::Backend;
use veilsum_core::{Keystream, Secret};

use crate::{Wiped, zeroed};

pub(crate) type Digest = [u8; 32];

/// It is twice as long as a digest, as four of them must not XOR to zero. That takes about 2^170 hashes.
pub(crate) type Fingerprint = [u8; 64];

const PREFIX: &[u8] = b"veilsum/validity/";

/// SHA-256's first state: the fractions of the square roots of the first eight primes.
const INITIAL_STATE: [u32; 8] =
    [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];

pub(crate) struct Hasher(Sha256);

impl Hasher {
    pub(crate) fn new(label: &str) -> Hasher {
        Hasher(Sha256::new().chain_update(PREFIX).chain_update(label).chain_update([0]))
    }

    pub(crate) fn of(label: &str, parts: &[&[u8]]) -> Digest {
        let mut hasher = Hasher::new(label);
        parts.iter().for_each(|part| hasher.bytes(part));
        hasher.finish()
    }

    /// The same as [`Hasher::of`], for two parts of 32 bytes.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn of_pair(label: &str, [first, second]: [&[u8; 32]; 2]) -> Digest {
        short_sha256::<2>(&[PREFIX, label.as_bytes(), &[0], first, second])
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

/// SHA-256 of `parts`, which with their padding take `BLOCKS` blocks. For so few bytes, a hasher would spend as long on
/// its buffer as on hashing.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn short_sha256<const BLOCKS: usize>(parts: &[&[u8]]) -> Digest {
    let (mut blocks, mut len, mut state) = ([[0; 64]; BLOCKS], 0, INITIAL_STATE);
    let bytes = blocks.as_flattened_mut();
    for part in parts {
        bytes[len..][..part.len()].copy_from_slice(part);
        len += part.len();
    }
    assert_eq!((len + 9).div_ceil(64), BLOCKS);
    bytes[len] = 0x80;
    bytes[64 * BLOCKS - 8..].copy_from_slice(&(8 * len as u64).to_be_bytes());
    sha2::block_api::compress256(&mut state, &blocks);
    core::array::from_fn(|byte| state[byte / 4].to_be_bytes()[byte % 4])
}

/// The two halves of a digest, as integers.
pub(crate) fn halves(digest: &Digest) -> [u128; 2] {
    [0, 1].map(|half| u128::from_le_bytes(digest.as_chunks().0[half]))
}

/// At least the first `len` blocks of a digest's stream.
///
/// All 256 bits go in. With a key alone, a device could fit its errors to many streams at once, and a server could test one
/// guess against every upload.
pub(crate) fn stream(backend: Backend, digest: &Digest, len: usize) -> Wiped<u128> {
    let (halves, mut blocks) = (Secret::new(halves(digest)), zeroed(len.next_multiple_of(Keystream::GROUP)));
    for (block, counter) in blocks.expose_mut().iter_mut().zip(0u128..) {
        *block = halves.expose()[1] ^ counter;
    }
    Keystream::new(backend, halves.expose()[0]).hash_each(blocks.expose_mut(), 0);
    blocks
}

/// This must be a real hash: the device knows the key of the tree's AES, and could invert anything built on that.
pub(crate) fn fingerprint(aes_key: u128, depth: u32, position: u128, node: u128) -> Fingerprint {
    // 50 bytes, so that each half takes one compression.
    let ([aes_key, position, node], mut halves) = ([aes_key, position, node].map(u128::to_le_bytes), [0; 64]);
    for (half, number) in halves.as_chunks_mut().0.iter_mut().zip(0..) {
        *half = short_sha256::<1>(&[&[number], &aes_key, &[depth as u8], &position, &node]);
    }
    halves
}

//! The hash from which trees and masks are made, under one AES key.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128Enc, Block};
use zeroize::Zeroize;

/// Blocks given to the cipher at once, so that it can pipeline them. A microcontroller takes one at a time, which spares it
/// 1 kB of stack and a second copy of AES in flash.
const BATCH: usize = if cfg!(target_os = "none") { 1 } else { 64 };

/// `H(x, w) = π(x ⊕ w) ⊕ x`, where `π` is AES-128 under a public key.
///
/// This is the Even-Mansour cipher with key `x`, so it is pseudorandom in the tweak `w` while `x`
/// is secret. Without the final XOR anyone could invert it and recover `x`. Blocks are
/// little-endian integers. The `aes` crate is constant-time with or without hardware support.
pub struct AesHash(Aes128Enc);

impl AesHash {
    /// The hash whose permutation is AES under `key`.
    pub fn new(key: u128) -> Self {
        AesHash(Aes128Enc::new(&key.to_le_bytes().into()))
    }

    /// `H(secret, tweak)`.
    pub fn hash(&self, secret: u128, tweak: u128) -> u128 {
        let mut block = Block::from((secret ^ tweak).to_le_bytes());
        self.0.encrypt_block(&mut block);
        u128::from_le_bytes(block.into()) ^ secret
    }

    /// Sets `out[n]` to the low 64 bits of `H(secret, tweak(n))`.
    pub fn fill_low(&self, secret: u128, tweak: impl Fn(usize) -> u128, out: &mut [u64]) {
        let mut buffer = [Block::default(); BATCH];
        for (batch, words) in out.chunks_mut(BATCH).enumerate() {
            let blocks = &mut buffer[..words.len()];
            for (offset, block) in blocks.iter_mut().enumerate() {
                *block = (secret ^ tweak(batch * BATCH + offset)).to_le_bytes().into();
            }
            self.permute(blocks);
            for (word, block) in words.iter_mut().zip(blocks) {
                *word = (u128::from_le_bytes((*block).into()) ^ secret) as u64;
            }
        }
        // The permutation is public, so one of its outputs gives the secret away.
        for block in buffer.iter_mut().take(out.len()) {
            block.as_mut_slice().zeroize();
        }
    }

    /// Replaces `secrets[n]` with `H(secrets[n], tweak(n))`.
    pub fn hash_each(&self, secrets: &mut [u128], tweak: impl Fn(usize) -> u128) {
        let mut buffer = [Block::default(); BATCH];
        for (batch, secrets) in secrets.chunks_mut(BATCH).enumerate() {
            let blocks = &mut buffer[..secrets.len()];
            for (offset, (block, secret)) in blocks.iter_mut().zip(&*secrets).enumerate() {
                *block = (secret ^ tweak(batch * BATCH + offset)).to_le_bytes().into();
            }
            self.permute(blocks);
            for (secret, block) in secrets.iter_mut().zip(blocks) {
                *secret ^= u128::from_le_bytes(core::mem::take(block).into());
            }
        }
        // Keeps the compiler from dropping the writes that cleared the buffer.
        core::hint::black_box(&buffer);
    }

    #[inline(always)]
    fn permute(&self, blocks: &mut [Block]) {
        if BATCH == 1 { self.0.encrypt_block(&mut blocks[0]) } else { self.0.encrypt_blocks(blocks) }
    }
}

crate::opaque_debug!(AesHash);

#[cfg(test)]
mod tests {
    use super::*;

    fn block(big_endian: u128) -> u128 {
        big_endian.swap_bytes()
    }

    #[test]
    fn permutation_is_aes_128() {
        // FIPS 197, appendix C.1. With a zero secret, H(0, w) = π(w).
        let hash = AesHash::new(block(0x000102030405060708090a0b0c0d0e0f));
        assert_eq!(hash.hash(0, block(0x00112233445566778899aabbccddeeff)), block(0x69c4e0d86a7b0430d8cdb78070b4c55a));
    }

    #[test]
    fn secret_is_fed_forward() {
        let hash = AesHash::new(7);
        assert_eq!(hash.hash(0xabcd, 2), hash.hash(0, 0xabcd ^ 2) ^ 0xabcd);
    }

    #[test]
    fn batches_agree_with_single_blocks() {
        let hash = AesHash::new(9);
        for len in [0, 1, BATCH - 1, BATCH, BATCH + 1, 3 * BATCH] {
            let mut out = alloc::vec![0; len];
            hash.fill_low(u128::MAX / 3, |n| 5 * n as u128, &mut out);
            let mut each: alloc::vec::Vec<u128> = (0..len as u128).collect();
            hash.hash_each(&mut each, |n| 5 * n as u128);
            for (n, word) in out.into_iter().enumerate() {
                assert_eq!(word, hash.hash(u128::MAX / 3, 5 * n as u128) as u64);
                assert_eq!(each[n], hash.hash(n as u128, 5 * n as u128));
            }
        }
    }
}

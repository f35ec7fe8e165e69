//! The sizes of the lattice scheme. Inner products are modulo q = 2^128, and are rounded to p.

use veilsum_core::Role;

use crate::Error;

/// For each size of p, the dimension that gives at least 128 bits of security by the lattice
/// estimator, with MATZOV's classical costs.
const DIMENSIONS: [(u32, usize); 4] = [(32, 384), (40, 576), (48, 800), (64, 1376)];

/// The sizes of the lattice scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameters {
    dimension: usize,
    modulus_bits: u32,
    scale_bits: u32,
}

impl Parameters {
    /// The smallest set with 128 bits of security whose p has at least `modulus_bits`, which can be 64 at most.
    /// The low `scale_bits` of these take up the rounding errors.
    pub fn secure(modulus_bits: u32, scale_bits: u32) -> Result<Parameters, Error> {
        let (modulus_bits, dimension) =
            DIMENSIONS.into_iter().find(|&(bits, _)| bits >= modulus_bits).ok_or(Error::Parameters)?;
        Parameters::unchecked(dimension, modulus_bits, scale_bits)
    }

    /// Any set, **whatever its security**. This is for comparing times with the paper's.
    pub fn unchecked(dimension: usize, modulus_bits: u32, scale_bits: u32) -> Result<Parameters, Error> {
        let is_valid =
            (1..=1 << 16).contains(&dimension) && modulus_bits <= 64 && (3..modulus_bits).contains(&scale_bits);
        is_valid.then_some(Parameters { dimension, modulus_bits, scale_bits }).ok_or(Error::Parameters)
    }

    /// The length d of a key.
    pub fn dimension(self) -> usize {
        self.dimension
    }

    /// The bits of p, modulo which ciphertexts and shares are taken.
    pub fn modulus_bits(self) -> u32 {
        self.modulus_bits
    }

    /// The low bits that truncation drops.
    pub fn scale_bits(self) -> u32 {
        self.scale_bits
    }

    /// The most runs in one total. Each adds an error below 1, and so does each server's own rounding.
    pub fn max_runs(self) -> u64 {
        (1 << (self.scale_bits - 1)) - 2
    }

    /// The largest size that a total may have.
    pub fn max_total(self) -> u64 {
        (1 << (self.modulus_bits - self.scale_bits - 1)) - 1
    }

    /// What truncation makes of the sum of two shares.
    pub fn decode(self, sum: u64) -> i64 {
        (sum << (64 - self.modulus_bits)) as i64 >> (64 - self.modulus_bits + self.scale_bits)
    }

    /// From modulo q to modulo p, rounding down.
    pub(super) fn round(self, wide: u128) -> u64 {
        (wide >> (128 - self.modulus_bits)) as u64
    }

    pub(super) fn reduce(self, word: u64) -> u64 {
        word & (u64::MAX >> (64 - self.modulus_bits))
    }

    /// One server's share of a total, ready for truncation, from its shares of the ciphertexts that count
    /// and of their masks. The leader's has half a step added, so that an error of either sign drops out.
    pub fn share(self, role: Role, ciphertexts: u64, masks: u128) -> u64 {
        let half_step = u64::from(role == Role::Leader) << (self.scale_bits - 1);
        self.reduce(ciphertexts.wrapping_add(self.round(masks)).wrapping_add(half_step))
    }
}

//! A zero-knowledge proof that u = a·r + e₁ for short r and e₁, up to a factor of two.
//!
//! It is the protocol of Benhamouda, Camenisch, Krenn, Lyubashevsky and Neven (2014), under Fiat and Shamir's
//! transform. The sender commits to a·y + y₁ for masks y and y₁, gets a power of X for a challenge, and answers with
//! the masks plus that power times r and e₁. Answers to two challenges give a short solution for 2·u, as
//! 2 / (X^i − X^j) has coefficients of −1, 0 and 1. That is why decryption doubles u.

use rand_core::Rng;
use sha2::{Digest, Sha256};
use veilsum_core::Secret;
use veilsum_core::codec::{DecodeError, Reader, Writer};
use veilsum_core::taint::public;

use super::polynomial::{DEGREE, ETA, Polynomial, Short, Transformed, before_rotation};

/// Each has 2N = 2^14 challenges, so a forgery takes 2^140 hashes.
const REPETITIONS: usize = 10;

/// Masks and answers are from −2^23 to below 2^23, and so fill three bytes.
pub(super) const MASK_BITS: u32 = 23;

/// What a proof is about.
pub(super) struct Statement<'a> {
    pub(super) a: &'a Transformed,
    pub(super) u: &'a Polynomial,
    /// A hash of the context, the key and the whole ciphertext, so that the proof holds for no other.
    pub(super) digest: [u8; 32],
}

pub(super) struct Proof {
    challenge: [u8; 32],
    /// For each repetition, the coefficients for r and then those for e₁.
    answers: Vec<i32>,
}

fn power(challenge: &[u8; 32], repetition: usize) -> usize {
    usize::from(u16::from_le_bytes([challenge[2 * repetition], challenge[2 * repetition + 1]])) % (2 * DEGREE)
}

impl Statement<'_> {
    /// a·y + y₁ for each repetition's pair.
    fn images<'a>(&'a self, pairs: &'a [i32]) -> impl Iterator<Item = Polynomial> {
        let image =
            |pair: &[i32]| Polynomial::lift(&pair[..DEGREE]).times(self.a).plus(&Polynomial::lift(&pair[DEGREE..]));
        pairs.chunks_exact(2 * DEGREE).map(image)
    }

    fn challenge(&self, commitments: impl Iterator<Item = Polynomial>) -> [u8; 32] {
        let hash = Sha256::new().chain_update(b"veilsum/v1/threshold/challenge").chain_update(self.digest);
        commitments.fold(hash, |hash, commitment| hash.chain_update(commitment.to_bytes())).finalize().into()
    }

    /// Proves it from r and e₁, in 2.2 attempts on average. Their number is independent of both.
    pub(super) fn prove(&self, witness: [&Short; 2], rng: &mut impl Rng) -> Proof {
        loop {
            let masks = (0..REPETITIONS * 2 * DEGREE).map(|_| rng.next_u32() as i32 >> (31 - MASK_BITS));
            let mut answers: Short = Secret::new(masks.collect());
            let challenge = self.challenge(self.images(answers.expose()));
            for (index, masks) in answers.expose_mut().chunks_exact_mut(DEGREE).enumerate() {
                let (secret, power) = (witness[index % 2].expose(), power(&challenge, index / 2));
                for (place, mask) in masks.iter_mut().enumerate() {
                    let (from, is_negated) = before_rotation(place, power);
                    *mask += if is_negated { -secret[from] } else { secret[from] };
                }
            }
            // Every witness reaches each answer in this range equally often, and one outside it would hint at the witness.
            let limit = (1 << MASK_BITS) - ETA;
            let signs =
                answers.expose().iter().fold(0, |signs, answer| signs | (answer + limit) | (limit - 1 - answer));
            if public(signs >= 0) {
                return Proof { challenge, answers: answers.expose().clone() };
            }
        }
    }

    /// The answers are short because their encoding is.
    pub(super) fn is_proven_by(&self, proof: &Proof) -> bool {
        let commitment = |(repetition, image): (usize, Polynomial)| {
            image.minus(&self.u.rotated(power(&proof.challenge, repetition)))
        };
        self.challenge(self.images(&proof.answers).enumerate().map(commitment)) == proof.challenge
    }
}

impl Proof {
    pub(super) fn write(&self, writer: &mut Writer) {
        writer.put(&self.challenge);
        for answer in &self.answers {
            writer.array(&answer.to_le_bytes()[..3]);
        }
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Proof, DecodeError> {
        let (challenge, (answers, _)) = (reader.get()?, reader.take(REPETITIONS * 2 * DEGREE * 3)?.as_chunks());
        let answers = answers.iter().map(|&[low, middle, high]| i32::from_le_bytes([0, low, middle, high]) >> 8);
        Ok(Proof { challenge, answers: answers.collect() })
    }
}

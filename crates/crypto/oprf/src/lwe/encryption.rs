//! Threshold additive encryption of bits (2.5 of the paper), on LWE with n = 2,560 and q = 2^64.
//!
//! A ciphertext is b = ⟨a, s⟩ + e + m·2^63, where a is AES in counter mode on a seed and the ciphertext's place, so only
//! b is stored. Adding ciphertexts XORs their bits. The secret s is a sum of pieces, one for each set of t − 1 servers,
//! which the others all hold. So any t have every piece between them, and fewer lack one.

use rand_core::Rng;
use veilsum_core::codec::{DecodeError, Reader, Writer};
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::tile::Backend;
use veilsum_core::{Keystream, Secret};

use crate::committee::is_in;
use crate::{Committee, Quorum, stream};

const DIMENSION: usize = 2560;

/// The noise is the difference of two counts of so many coins.
pub(super) const ETA: u32 = 21;

/// Smudging is uniform within plus or minus two to this power.
pub(super) const SMUDGING_BITS: u32 = 58;

/// The secret, or a server's additive share of it for one quorum.
pub(crate) struct Vector(Secret<Vec<u64>>);

/// The pieces that one party has: for each, the servers that lack it, and its seed.
pub(crate) struct KeyShares(Vec<(u16, SymmetricKey)>);

impl KeyShares {
    /// The dealer's pieces that `server` gets, or all of them for 0.
    pub(crate) fn deal(seed: &SymmetricKey, committee: Committee, server: u8) -> KeyShares {
        let mut shares = KeyShares::with_room(committee, server);
        for set in sets(committee, server) {
            shares.0.push((set, prf(seed, "veilsum/v1/oprf/piece", &[&set.to_le_bytes()])));
        }
        shares
    }

    /// A vector that grew would leave copies of the seeds behind.
    fn with_room(committee: Committee, server: u8) -> KeyShares {
        KeyShares(Vec::with_capacity(sets(committee, server).count()))
    }

    pub(crate) fn whole(&self) -> Vector {
        KeyShares::sum(self.seeds())
    }

    pub(crate) fn share(&self, quorum: Quorum, server: u8) -> Vector {
        KeyShares::sum(self.seeds_in(quorum, server))
    }

    pub(crate) fn seeds(&self) -> impl Iterator<Item = &SymmetricKey> {
        self.0.iter().map(|(_, seed)| seed)
    }

    /// The seeds that `server` answers for in `quorum`. Each piece counts at the first member that has it.
    pub(crate) fn seeds_in(&self, quorum: Quorum, server: u8) -> impl Iterator<Item = &SymmetricKey> {
        let is_first = move |set: u16| quorum.members().find(|&member| !is_in(set, member)) == Some(server);
        self.0.iter().filter(move |(set, _)| is_first(*set)).map(|(_, seed)| seed)
    }

    fn sum<'a>(seeds: impl Iterator<Item = &'a SymmetricKey>) -> Vector {
        let mut sum = Secret::new(vec![0u64; DIMENSION]);
        for seed in seeds {
            let mut piece = stream(seed, 0);
            for word in sum.expose_mut().iter_mut() {
                *word = word.wrapping_add(piece.next_u64());
            }
        }
        Vector(sum)
    }

    pub(crate) fn write(&self, writer: &mut Writer) {
        for (_, seed) in &self.0 {
            writer.array(seed.expose());
        }
    }

    pub(crate) fn read(reader: &mut Reader<'_>, committee: Committee, server: u8) -> Result<KeyShares, DecodeError> {
        let mut shares = KeyShares::with_room(committee, server);
        for set in sets(committee, server) {
            shares.0.push((set, reader.get()?));
        }
        Ok(shares)
    }
}

fn sets(committee: Committee, server: u8) -> impl Iterator<Item = u16> {
    committee.sets(committee.threshold() - 1).filter(move |&set| !is_in(set, server))
}

/// The vectors a of a preprocessing batch's ciphertexts.
pub(super) struct Masks(Keystream);

impl Masks {
    pub(super) fn new(seed: &SymmetricKey) -> Masks {
        let key = u128::from_le_bytes(std::array::from_fn(|byte| seed.expose()[byte]));
        Masks(Keystream::new(Backend::fastest(), key))
    }

    /// ⟨a, `secret`⟩ for one of an item's ciphertexts.
    pub(super) fn apply(&self, secret: &Vector, item: u32, ciphertext: usize) -> u64 {
        self.0.dot(u128::from(item) << 96 | (ciphertext as u128) << 64, secret.0.expose())
    }
}

/// e + m·2^63.
pub(super) fn noisy(bit: u8, rng: &mut impl Rng) -> u64 {
    let (coins, mask) = (rng.next_u64(), (1 << ETA) - 1);
    (u64::from(bit) << 63)
        .wrapping_add((coins & mask).count_ones().into())
        .wrapping_sub((coins >> ETA & mask).count_ones().into())
}

/// A server's partial decryption, from its share of the phase. Only the top byte is sent, as the rest is smudged.
///
/// Each server adds at most 2^58 + 2^55 of error, so ten of them leave 2^60 of the 2^62 that decoding allows.
pub(super) fn smudge(phase: u64, rng: &mut impl Rng) -> u8 {
    let smudging = (rng.next_u64() >> (63 - SMUDGING_BITS)).wrapping_sub(1 << SMUDGING_BITS);
    (phase.wrapping_add(smudging).wrapping_add(1 << 55) >> 56) as u8
}

/// The nearer of 0 and a half, from all the partial decryptions.
pub(crate) fn round(partials: impl Iterator<Item = u8>) -> u8 {
    partials.fold(64, u8::wrapping_add) >> 7
}

#[cfg(test)]
mod tests {
    use veilsum_core::codec::{DecodeWith, Formatted};

    use super::*;

    #[test]
    fn every_quorum_has_the_secret_and_one_server_fewer_lacks_a_piece() {
        let seed = Secret::new([1; 32]);
        for (servers, threshold) in [(2, 2), (3, 2), (4, 2), (5, 3), (10, 10)] {
            let committee = Committee::new(servers, threshold).unwrap();
            let (all, of) = (KeyShares::deal(&seed, committee, 0), |server| KeyShares::deal(&seed, committee, server));
            for quorum in committee.quorums() {
                let first_words = quorum.members().map(|server| of(server).share(quorum, server).0.expose()[0]);
                assert_eq!(first_words.fold(0, u64::wrapping_add), all.whole().0.expose()[0]);
                let held: Vec<u16> =
                    quorum.members().skip(1).flat_map(|server| of(server).0).map(|piece| piece.0).collect();
                assert_eq!(all.0.iter().filter(|(set, _)| !held.contains(set)).count(), 1);
            }
        }
    }

    #[test]
    fn the_seeds_fill_one_allocation_that_never_grew() {
        struct Stored(KeyShares);
        veilsum_core::formatted!(Stored = ThresholdKeyShare);
        impl DecodeWith<Committee> for Stored {
            type Error = DecodeError;

            fn read_fields(committee: Committee, reader: &mut Reader<'_>, _: u8) -> Result<Stored, DecodeError> {
                KeyShares::read(reader, committee, 1).map(Stored)
            }
        }
        let committee = Committee::new(10, 6).unwrap();
        let dealt = KeyShares::deal(&Secret::new([1; 32]), committee, 1);
        let bytes = [&Stored::FORMAT.header()[..], &Writer::collect(|writer| dealt.write(writer))].concat();
        let Stored(read) = Stored::decode_with(committee, &bytes).unwrap();
        assert_eq!([dealt, read].map(|shares| (shares.0.len(), shares.0.capacity())), [(126, 126); 2]);
    }

    #[test]
    fn ten_servers_never_decrypt_wrongly_and_their_smudging_fills_its_range() {
        let (rng, mut errors) = (&mut stream(&Secret::new([2; 32]), 0), std::collections::BTreeSet::new());
        for trial in 0..20_000u32 {
            let (bit, mut shares) = (trial as u8 % 2, [(); 10].map(|()| rng.next_u64()));
            shares[0] = shares[1..].iter().fold(noisy(bit, rng), |rest, &share| rest.wrapping_sub(share));
            assert_eq!(round(shares.map(|share| smudge(share, rng)).into_iter()), bit);
            errors.insert(smudge(0, rng) as i8);
        }
        // So even the worst case, 10 × 4.5, is within the 64 that rounding forgives.
        assert!(errors.into_iter().eq(-4..=4));
    }

    #[test]
    fn the_noise_has_the_variance_of_its_parameter() {
        let rng = &mut stream(&Secret::new([3; 32]), 0);
        let squares: i64 = (0..20_000).map(|_| (noisy(0, rng) as i64).pow(2)).sum();
        assert!((10.0..11.0).contains(&(squares as f64 / 20_000.0)));
    }

    #[test]
    fn no_two_ciphertexts_share_a_part_of_their_vector() {
        let masks = Masks::new(&Secret::new([4; 32]));
        let unit = |place: usize| Vector(Secret::new((0..DIMENSION).map(|word| u64::from(word == place)).collect()));
        let places = [0, 1, 32, DIMENSION - 1].into_iter();
        let words = places
            .flat_map(|place| [(0, 0), (0, 1), (1, 0)].map(|(item, index)| masks.apply(&unit(place), item, index)));
        assert_eq!(words.collect::<std::collections::BTreeSet<u64>>().len(), 12);
    }
}

//! Shamir's sharing of a self-mask's seed, as three elements of a 62-bit prime field.

use alloc::vec::Vec;

use rand_core::CryptoRng;
use veilsum_core::Secret;
use veilsum_core::noise::below;

use crate::lattice::FIELD;

/// A seed or a share of one.
pub(crate) type Elements = [u64; 3];

/// A share as a message carries it.
pub(crate) type Share = [u8; 24];

pub(crate) fn random(rng: &mut impl CryptoRng) -> Elements {
    [(); 3].map(|()| below(FIELD.get().into(), rng) as u64)
}

pub(crate) fn to_bytes(elements: &Elements) -> Share {
    core::array::from_fn(|byte| elements[byte / 8].to_le_bytes()[byte % 8])
}

/// The shares at `points`, none of which is 0. Any `threshold` of them give `secret`, and fewer nothing.
pub(crate) fn split(
    secret: &Elements,
    threshold: u32,
    points: impl Iterator<Item = u64>,
    rng: &mut impl CryptoRng,
) -> Secret<Vec<Share>> {
    let from_the_top = Secret::new((1..threshold).map(|_| random(rng)).chain([*secret]).collect::<Vec<Elements>>());
    let share = |point: u64| {
        let point = FIELD.factor(point);
        let horner =
            |value: Elements, term: &Elements| [0, 1, 2].map(|n| FIELD.add(FIELD.scale(value[n], point), term[n]));
        to_bytes(&from_the_top.expose().iter().fold([0; 3], horner))
    };
    Secret::new(points.map(share).collect())
}

/// The polynomial's value at 0, by Lagrange's formula. The points differ.
pub(crate) fn join(shares: &[(u64, Share)]) -> Elements {
    let term = |&(point, share): &(u64, Share)| {
        let others = || shares.iter().map(|&(other, _)| other).filter(|&other| other != point);
        let [above, below] = [0, point]
            .map(|less| others().fold(1, |product, other| FIELD.multiply(product, FIELD.subtract(other, less))));
        let weight = FIELD.factor(FIELD.multiply(above, FIELD.invert(below)));
        [0, 1, 2].map(|n| FIELD.scale(u64::from_le_bytes(share.as_chunks().0[n]), weight))
    };
    shares.iter().map(term).fold([0; 3], |sum, term| [0, 1, 2].map(|n| FIELD.add(sum[n], term[n])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_gives_the_secret_and_one_fewer_does_not() {
        let rng = &mut crate::expand(&Secret::new([1; 32]));
        let secret = random(rng);
        let shares: Vec<(u64, Share)> = (1..).zip(split(&secret, 4, 1..10, rng).expose().iter().copied()).collect();
        assert!(shares.windows(4).all(|some| join(some) == secret));
        assert!(shares.windows(3).all(|some| join(some) != secret));
    }
}

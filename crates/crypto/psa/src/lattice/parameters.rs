//! The lattice scheme's sizes, from the group's.

use alloc::format;
use alloc::vec::Vec;

use veilsum_core::ring::Modulus;

use super::wide;
use crate::{Error, Terms};

/// Each error is the difference of two sums of this many coins, so its variance is 20.5.
pub(super) const ETA: u32 = 41;

/// Just below a power of two, so that random bits are almost always below it, and 1 modulo 2^15.
const fn prime(bits: u32, steps: u64) -> Modulus {
    Modulus::new((1 << bits) - (steps << 15) + 1)
}

pub(crate) const FIELD: Modulus = prime(62, 2);
const LARGE: [Modulus; 5] = [FIELD, prime(62, 3), prime(62, 48), prime(62, 81), prime(62, 107)];
const SMALL: [Modulus; 2] = [prime(54, 33), prime(54, 41)];

/// For each degree, the most bits of q that leave 128 bits of security, by the lattice estimator with MATZOV's
/// classical costs.
const SECURE: [(u32, u32); 4] = [(2048, 54), (4096, 108), (8192, 204), (16384, 330)];

const USUAL_DEGREE: u32 = 4096;

/// The lattice scheme's sizes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameters {
    pub(super) degree: usize,
    pub(super) primes: &'static [Modulus],
    /// Pairwise coprime, and each above the span of a total. Their product is t.
    pub(super) slots: Vec<u64>,
    /// The errors of all parties add up to this at most, but for a chance of 2^−64 in each polynomial.
    pub(super) error_bound: u64,
}

impl Parameters {
    /// `span` is the highest total less the lowest.
    pub(super) fn choose(terms: &Terms, span: u64) -> Result<Parameters, Error> {
        let moduli: [&'static [Modulus]; 7] =
            [&LARGE[..1], &SMALL[..1], &SMALL, &LARGE[..2], &LARGE[..3], &LARGE[..4], &LARGE];
        let sized = |primes: &'static [Modulus]| {
            let is_allowed = |degree: u32| terms.ring_degree.map_or(degree >= USUAL_DEGREE, |chosen| chosen == degree);
            let (degree, _) = SECURE.into_iter().find(|&(degree, most)| is_allowed(degree) && bits(primes) <= most)?;
            // E = σ √(2n ln(2N / δ)), with ln 2 rounded up.
            let squared = u64::from(ETA * terms.parties) * u64::from(65 + degree.ilog2()) * 6932 / 10_000;
            let mut parameters =
                Parameters { degree: degree as usize, primes, slots: Vec::new(), error_bound: squared.isqrt() + 1 };
            let wanted = terms.batch.map_or(terms.length, |batch| batch as usize);
            while parameters.slots.len() < wanted && parameters.add_slot(span) {}
            (!parameters.slots.is_empty() && terms.batch.is_none_or(|_| parameters.slots.len() == wanted))
                .then_some(parameters)
        };
        moduli.into_iter().find_map(sized).ok_or_else(|| {
            let (batch, span_bits) = (terms.batch.unwrap_or(1), u64::BITS - span.leading_zeros());
            Error::terms(
                format!("no lattice with 128 bits of security has that degree and holds {batch} × {span_bits} bits in a coefficient"),
                "leave out `ring_degree`, which is 2048, 4096, 8192 or 16384; leave out or lower `batch`; or narrow the range",
            )
        })
    }

    /// Returns false if q has no room for another.
    fn add_slot(&mut self, span: u64) -> bool {
        let mut candidates = self.slots.last().map_or(span.max(1), |&last| last) + 1..u64::MAX;
        // A factor in common with q would take the errors out of that residue.
        let others = || self.slots.iter().copied().chain(self.primes.iter().map(|prime| prime.get()));
        let is_coprime = |candidate: &u64| others().all(|other| wide::inverse(*candidate % other, other).is_some());
        let Some(slot) = candidates.find(is_coprime) else { return false };
        self.slots.push(slot);
        let mut room = wide::product(self.primes.iter().map(|prime| prime.get()), self.primes.len());
        for factor in self.bound_factors() {
            _ = wide::divide(&mut room, factor);
        }
        room.iter().any(|&limb| limb != 0) || self.slots.pop().is_none()
    }

    /// Their product, k·t·(2E + 1) for k slots, is above any total with its errors, and at most q.
    pub(super) fn bound_factors(&self) -> impl Iterator<Item = u64> {
        self.slots.iter().copied().chain([self.slots.len() as u64, self.error_span()])
    }

    pub(super) fn error_span(&self) -> u64 {
        2 * self.error_bound + 1
    }

    /// The ring's degree N.
    pub fn degree(&self) -> usize {
        self.degree
    }

    /// The bits of q, which has a word for each 62 or fewer.
    pub fn modulus_bits(&self) -> u32 {
        bits(self.primes)
    }

    /// The values in each coefficient.
    pub fn batch(&self) -> usize {
        self.slots.len()
    }
}

fn bits(primes: &[Modulus]) -> u32 {
    primes.iter().map(|prime| prime.get().ilog2() + 1).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scheme;

    fn chosen(span_bits: u32, batch: Option<u32>, ring_degree: Option<u32>) -> Option<(usize, u32, usize)> {
        let terms = Terms { batch, ring_degree, ..Terms::new("", Scheme::Lattice, 1000, 4096, 0..=0) };
        let parameters = Parameters::choose(&terms, (1 << span_bits) - 1).ok()?;
        Some((parameters.degree, parameters.modulus_bits(), parameters.batch()))
    }

    /// Miller and Rabin's test is exact for 64 bits with these bases.
    #[test]
    fn the_moduli_are_prime() {
        for modulus in LARGE.into_iter().chain(SMALL) {
            let last = modulus.get() - 1;
            for base in [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37] {
                let mut halvings = (0..=last.trailing_zeros()).map(|halved| modulus.power(base, last >> halved));
                assert!(
                    halvings.next() == Some(1) && halvings.find(|&power| power != 1).is_none_or(|power| power == last)
                );
            }
        }
    }

    #[test]
    fn sizes_stay_within_the_estimators_table() {
        assert_eq!(chosen(26, None, None), Some((4096, 62, 1)));
        assert_eq!(chosen(15, None, None), Some((4096, 62, 3)));
        assert_eq!(chosen(62, None, None), Some((4096, 108, 1)));
        assert_eq!([3, 4, 6, 11].map(|batch| chosen(26, Some(batch), None).unwrap().0), [4096, 8192, 8192, 16384]);
        assert_eq!(chosen(26, None, Some(2048)), Some((2048, 54, 1)));
        // The paper's Table 2 has 75 to 82 bits at this degree, which is far below 128 bits of security.
        assert_eq!(chosen(62, None, Some(2048)), None);
        assert_eq!([chosen(26, Some(12), None), chosen(26, Some(0), None), chosen(1, None, Some(1024))], [None; 3]);
    }

    #[test]
    fn the_plaintext_modulus_is_coprime_to_q() {
        let multiple = 3 * SMALL[0].get();
        assert_eq!(
            Parameters::choose(&Terms::new("", Scheme::Lattice, 2, 1, 0..=0), multiple - 1).unwrap().slots,
            [multiple + 1]
        );
    }

    /// The paper's q > 3nt would give 3,000 here, for errors of at most 1. For a few parties it is far too small.
    #[test]
    fn the_room_for_errors_follows_their_spread() {
        for (parties, bound) in [(2, 67), (1000, 1480)] {
            assert_eq!(
                Parameters::choose(&Terms::new("", Scheme::Lattice, parties, 1, 0..=0), 9).unwrap().error_bound,
                bound
            );
        }
    }
}

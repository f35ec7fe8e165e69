//! The modulus of the Paillier back end, and its conversion (Orlandi, Scholl and Yakoubov, 2021).

use crypto_bigint::{U1536, U3072, U6144};
use crypto_primes::hazmat::{SetBits, SmallFactorsSieveFactory};
use crypto_primes::{Flavor, is_prime, sieve_and_find};
use veilsum_core::Secret;

use super::coins::Coins;
use super::group::{Group, number};
use super::shares::Wide;

/// A product of two primes of 1,536 bits, which are forgotten: no key needs them.
pub(crate) fn random_modulus(coins: &Coins) -> U3072 {
    let prime = |stream: u64| {
        let sieve = SmallFactorsSieveFactory::<U1536>::new(Flavor::Any, U1536::BITS, SetBits::TwoMsb);
        let is_fit = |_: &mut _, candidate: &U1536| is_prime(Flavor::Any, candidate);
        let found = sieve.and_then(|sieve| sieve_and_find(&mut coins.stream(stream), sieve, is_fit));
        Secret::new(found.ok().flatten().expect("a random sieve of this size never ends"))
    };
    let (first, second) = rayon::join(|| prime(0), || prime(1));
    first.expose().concatenating_mul(second.expose())
}

/// Writes a residue as h + h′N, and gives h′ / h modulo N. A factor of (1 + N)^z adds z·h to h′ and leaves h, so two
/// servers' results differ by z. They are uniform, so that holds over the integers but for a chance of z / N.
pub(crate) fn logarithm(group: &Group, residue: &[u64]) -> Wide {
    let (high, low) = number::<{ U6144::LIMBS }>(residue).div_rem(group.root.as_nz_ref());
    let inverse = low.invert_odd_mod(&group.root).unwrap_or(U3072::ZERO);
    inverse.mul_mod(&high.resize(), group.root.as_nz_ref()).resize()
}

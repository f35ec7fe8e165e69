//! The weighted point function for a device that can store nothing after its enrolment (the paper's section 4.4).
//!
//! As in [`crate::stateless`], a random 256-bit counter takes the place of the round. A value m is sent as
//! m − (F₀(counter) − F₁(counter)) / β. The servers' keys are those of the scheme with rounds.
//!
//! ```
//! use veilsum_sfss::Tree;
//! use veilsum_sfss::weighted::{PRIME, stateless};
//!
//! let (tree, rng) = (Tree::new([0; 32], 0, 4)?, &mut getrandom::SysRng);
//! let (encryptor, [leader, helper]) = stateless::enrol(&tree, 11, 3, rng)?;
//! let sent = [encryptor.encrypt(20, rng)?, encryptor.encrypt(5, rng)?];
//!
//! let shares = stateless::sum_share(&tree, &leader, 11, &sent)? + stateless::sum_share(&tree, &helper, 11, &sent)?;
//! assert_eq!(shares % PRIME, 3 * 25);
//! # Ok::<(), veilsum_sfss::Error>(())
//! ```

use rand_core::TryCryptoRng;
use veilsum_core::taint::public;
use veilsum_core::{Secret, message};

use super::{Key, PRIME, check_element, multiply, reduce, subtract};
use crate::stateless::{Ciphertext, check_ciphertexts, fresh_counter, mask};
use crate::{Error, Node, Tree};

/// A stream's secret on the device. It never changes.
#[derive(Debug)]
pub struct Encryptor {
    mask_keys: Secret<[u128; 2]>,
    inverse_weight: Secret<u64>,
}

message!(Encryptor = StatelessWeightedSecret.secret().checksummed() { mask_keys, inverse_weight } if |own| {
    check_element(*own.inverse_weight.expose())
});

/// Enrols a stream at `point` with a `weight` from 1 to [`PRIME`] − 1.
pub fn enrol<R: TryCryptoRng + ?Sized>(
    tree: &Tree,
    point: u128,
    weight: u64,
    rng: &mut R,
) -> Result<(Encryptor, [Key; 2]), Error> {
    let (super::Encryptor { mask_keys, inverse_weight, .. }, keys) = super::enrol(tree, point, weight, rng)?;
    Ok((Encryptor { mask_keys, inverse_weight }, keys))
}

impl Encryptor {
    /// Encrypts one value below [`PRIME`].
    pub fn encrypt<R: TryCryptoRng + ?Sized>(&self, value: u64, rng: &mut R) -> Result<Ciphertext, Error> {
        if public(value >= PRIME) {
            return Err(Error::OutsideField);
        }
        let counter = fresh_counter(rng)?;
        let [leader, helper] = self.mask_keys.expose().map(|key| reduce(mask(key, &counter)));
        let pad = multiply(subtract(leader, helper), *self.inverse_weight.expose());
        Ok(Ciphertext { counter, word: subtract(value, pad) })
    }
}

/// A share of the weight times the total of a stream's `ciphertexts` if its point is `input`, and of zero otherwise.
pub fn sum_share(tree: &Tree, key: &Key, input: u128, ciphertexts: &[Ciphertext]) -> Result<u64, Error> {
    check_ciphertexts(ciphertexts, PRIME - 1)?;
    let node = Node::reach(tree, &key.tree, tree.depth(), input)?;
    let masks = ciphertexts.iter().map(|ciphertext| u128::from(reduce(mask(node.mask_key(), &ciphertext.counter))));
    Ok(key.unmasked(&node, ciphertexts.iter().map(|ciphertext| ciphertext.word), reduce(masks.sum())))
}

//! The streaming point function for a device that can store nothing after its enrolment (the paper's
//! section 4.4).
//!
//! Each value is masked under a random 256-bit counter in place of a round, so no mask repeats even
//! if the device's state is copied. The counter travels with the ciphertext, and masks do not
//! telescope, so a value takes 40 bytes and a window costs as much as its length.
//! [`weighted::stateless`](crate::weighted::stateless) and [`lattice::stateless`](crate::lattice::stateless) do the
//! same for the other two schemes.
//!
//! ```
//! use veilsum_sfss::{Node, Tree, stateless};
//!
//! let tree = Tree::new([0; 32], 0, 4)?;
//! let (encryptor, keys) = stateless::enrol(&tree, 11, &mut getrandom::SysRng)?;
//! let ciphertext = encryptor.encrypt(-5, &mut getrandom::SysRng)?;
//!
//! for (asked, expected) in [(11, -5), (12, 0)] {
//!     let leader = ciphertext.share(&Node::reach(&tree, &keys[0], 4, asked)?);
//!     let helper = ciphertext.share(&Node::reach(&tree, &keys[1], 4, asked)?);
//!     assert_eq!(leader.wrapping_add(helper) as i64, expected);
//! }
//! # Ok::<(), veilsum_sfss::Error>(())
//! ```

use alloc::collections::BTreeSet;

use rand_core::TryCryptoRng;
use veilsum_core::Secret;
use veilsum_core::message;
use veilsum_core::prf::prf;

use crate::generate::generate;
use crate::{Error, Key, Node, Tree};

/// A stream's secret on the device. It never changes.
#[derive(Debug)]
pub struct Encryptor(Secret<[u128; 2]>);

message!(Encryptor = StatelessSecret.secret() { 0 });

/// One value, for both servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ciphertext {
    /// The random counter that the mask is derived from.
    pub counter: [u8; 32],
    /// The masked value.
    pub word: u64,
}

message!(Ciphertext = StatelessCiphertext.checksummed() { counter, word });

/// Enrols a stream at `point`. Its values can be evaluated at the tree's leaves.
pub fn enrol<R: TryCryptoRng + ?Sized>(tree: &Tree, point: u128, rng: &mut R) -> Result<(Encryptor, [Key; 2]), Error> {
    let generated = generate(tree, point, 1, rng)?;
    Ok((Encryptor(Secret::new(generated.mask_keys.expose()[tree.lanes().len() - 1])), generated.keys))
}

/// A counter does not fit an AES block, so this is HMAC.
pub(crate) fn mask(mask_key: u128, counter: &[u8; 32]) -> u128 {
    let key = Secret::new(core::array::from_fn(|byte| mask_key.checked_shr(8 * byte as u32).unwrap_or(0) as u8));
    let mask = prf(&key, "veilsum/sfss/v1/stateless", &[counter]);
    u128::from_le_bytes(core::array::from_fn(|byte| mask.expose()[byte]))
}

pub(crate) fn fresh_counter<R: TryCryptoRng + ?Sized>(rng: &mut R) -> Result<[u8; 32], Error> {
    let mut counter = [0; 32];
    rng.try_fill_bytes(&mut counter).map_err(|_| Error::Randomness)?;
    Ok(counter)
}

/// Refuses a word above `max_word`, and a counter that comes twice.
pub(crate) fn check_ciphertexts(ciphertexts: &[Ciphertext], max_word: u64) -> Result<(), Error> {
    let mut counters = BTreeSet::new();
    for Ciphertext { counter, word } in ciphertexts {
        if *word > max_word {
            return Err(Error::ForeignCiphertext);
        }
        if !counters.insert(counter) {
            return Err(Error::RepeatedCiphertext);
        }
    }
    Ok(())
}

impl Encryptor {
    /// Encrypts one value.
    pub fn encrypt<R: TryCryptoRng + ?Sized>(&self, value: i64, rng: &mut R) -> Result<Ciphertext, Error> {
        let counter = fresh_counter(rng)?;
        let [leader, helper] = self.0.expose().map(|key| mask(key, &counter) as u64);
        Ok(Ciphertext { counter, word: (value as u64).wrapping_sub(leader).wrapping_add(helper) })
    }
}

impl Ciphertext {
    /// One server's share of the value if the stream's point is the leaf `node`, and of zero otherwise.
    pub fn share(&self, node: &Node) -> u64 {
        node.unmasked(self.word, mask(node.mask_key(), &self.counter) as u64)
    }
}

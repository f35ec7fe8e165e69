//! Symmetric keys, and SHA-256 with and without one over a purpose and a list of parts.

use hmac::{Hmac, KeyInit, Mac};
use rand_core::TryCryptoRng;
use sha2::{Digest, Sha256};

use crate::Secret;

/// 32 secret bytes.
pub type SymmetricKey = Secret<[u8; 32]>;

/// A key from `rng`.
pub fn random_key<R: TryCryptoRng + ?Sized>(rng: &mut R) -> Result<SymmetricKey, R::Error> {
    let mut key = Secret::new([0; 32]);
    rng.try_fill_bytes(key.expose_mut()).map(|()| key)
}

/// A hash of `purpose` and `parts`, which are framed as in [`prf`].
pub fn hash(purpose: &str, parts: &[&[u8]]) -> [u8; 32] {
    let add = |hash: Sha256, part: &&[u8]| hash.chain_update((part.len() as u64).to_le_bytes()).chain_update(part);
    [purpose.as_bytes()].iter().chain(parts).fold(Sha256::new(), add).finalize().into()
}

/// A pseudorandom function of `purpose` and `parts`. Each is preceded by its length, so no two
/// lists give the same input.
pub fn prf(key: &SymmetricKey, purpose: &str, parts: &[&[u8]]) -> Secret<[u8; 32]> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key.expose()).expect("HMAC takes keys of any length");
    for part in [purpose.as_bytes()].iter().chain(parts) {
        mac.update(&(part.len() as u64).to_le_bytes());
        mac.update(part);
    }
    Secret::new(mac.finalize().into_bytes().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_split_between_parts_matters() {
        let key = Secret::new([1; 32]);
        let outputs = [prf(&key, "a", &[b"bc"]), prf(&key, "ab", &[b"c"]), prf(&key, "a", &[b"b", b"c"])];
        let [one, two, three] = outputs.each_ref().map(Secret::expose);
        assert!(one != two && one != three && two != three);
        assert_eq!(one, prf(&key, "a", &[b"bc"]).expose());
    }
}

//! HMAC-SHA-256 over a purpose and a list of parts, for derived keys and tags.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::Secret;

/// 32 secret bytes.
pub type SymmetricKey = Secret<[u8; 32]>;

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

//! A stored party's message, against vectors that this crate's first release wrote.

use std::convert::Infallible;

use rand_core::{TryCryptoRng, TryRng};
use serde_json::Value;
use veilsum_core::tile::Backend;
use veilsum_psa::*;

/// Gives a vector's randomness at every call.
struct Repeat(Vec<u8>);

impl TryRng for Repeat {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        unreachable!()
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        unreachable!()
    }

    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Infallible> {
        out.copy_from_slice(&self.0);
        Ok(())
    }
}

impl TryCryptoRng for Repeat {}

#[test]
fn stored_parties_send_the_same_messages_on_every_kernel() {
    let all: Value = serde_json::from_str(include_str!("data/vectors-v1.json")).unwrap();
    for (vector, scheme) in all["valid"].as_array().unwrap().iter().zip([Scheme::Pairwise, Scheme::Lattice]) {
        let bytes = |name: &str| hex::decode(vector[name].as_str().unwrap()).unwrap();
        let values: Vec<i64> = serde_json::from_value(vector["values"].clone()).unwrap();
        for backend in Backend::available() {
            let group = Group::new(crate::common::terms(scheme, 3, values.len(), |_| ()), backend).unwrap();
            let mut party = Party::decode(&group, &bytes("state")).unwrap();
            let message = party.encrypt(vector["label"].as_str().unwrap(), &values, &mut Repeat(bytes("randomness")));
            assert_eq!(message, Ok(bytes("message")));
        }
    }
}

//! The client's side: its input into shares, and shares into the output.

use rand_core::{Rng, TryCryptoRng};
use sha2::{Digest, Sha256};
use veilsum_core::Secret;

use crate::{Error, Protocol, Quorum, fresh_seed, lwe, stream, xor_into};

/// The AES block for an input of any length.
pub fn block_of(input: &[u8]) -> [u8; 16] {
    let hash = Sha256::new_with_prefix("veilsum/v1/oprf/input").chain_update(input).finalize();
    std::array::from_fn(|byte| hash[byte])
}

/// The PRF's value at `input`, from the encryption of its block. AES alone could be inverted by whoever gets the key.
pub fn output_of(input: &[u8], encrypted: &[u8; 16]) -> [u8; 32] {
    Sha256::new_with_prefix("veilsum/v1/oprf/output").chain_update(encrypted).chain_update(input).finalize().into()
}

/// XOR shares of `blocks`, which lie one after the other, for each member of a quorum in turn.
pub fn split<R>(protocol: &Protocol, quorum: Quorum, blocks: &[u8], rng: &mut R) -> Result<Vec<Secret<Vec<u8>>>, Error>
where
    R: TryCryptoRng + ?Sized,
{
    protocol.count_blocks(blocks)?;
    let (seed, bits) = (fresh_seed(rng)?, protocol.bits()[1]);
    let mut shares = vec![Secret::new(blocks.to_vec())];
    for member in quorum.members().skip(1) {
        let mut share = Secret::new(vec![0; blocks.len()]);
        stream(&seed, member.into()).fill_bytes(share.expose_mut());
        for top in share.expose_mut().iter_mut().step_by(bits.div_ceil(8)) {
            *top >>= bits.next_multiple_of(8) - bits;
        }
        xor_into(shares[0].expose_mut(), share.expose());
        shares.push(share);
    }
    Ok(shares)
}

/// The outputs, one after the other, from the last [`Step`](crate::Step) of each member of a quorum.
pub fn combine(protocol: &Protocol, quorum: Quorum, shares: &[&[u8]]) -> Result<Vec<u8>, Error> {
    let bits = protocol.bits()[2];
    let (share_len, len) =
        (if protocol.plan.is_some() { bits } else { 16 }, shares.first().map_or(0, |share| share.len()));
    if shares.len() != quorum.members().count() || shares.iter().any(|share| share.len() != len) || len % share_len != 0
    {
        return Err(Error::new("the servers' shares do not fit together", "take one from each server, for one batch"));
    }
    let mut outputs = vec![0; len / share_len * bits.div_ceil(8)];
    match &protocol.plan {
        Some(plan) => {
            for (item, output) in outputs.chunks_mut(bits.div_ceil(8)).enumerate() {
                lwe::decode(plan, shares, item, output);
            }
        }
        None => shares.iter().for_each(|share| xor_into(&mut outputs, share)),
    }
    Ok(outputs)
}

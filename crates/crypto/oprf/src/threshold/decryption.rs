//! Partial decryptions, and putting a quorum's together.

use rand_core::TryCryptoRng;
use veilsum_core::codec::require;
use veilsum_core::{Secret, message};

use super::keys::sum_of_pieces;
use super::polynomial::{DEGREE, Polynomial};
use super::{KeyShare, Sum};
use crate::lwe::round;
use crate::{Error, Quorum, fresh_seed, stream};

/// One server's share of a sum's message. Send it only to whoever may learn that message.
pub struct PartialDecryption {
    /// A hash of the key and the sum.
    sum: [u8; 32],
    quorum: Quorum,
    server: u8,
    /// For each bit, a smudged share of v − 2·u·s, in 256ths of q.
    phases: Vec<u8>,
}

veilsum_core::opaque_debug!(PartialDecryption);

message!(PartialDecryption = PartialDecryption.checksummed() { sum, quorum, server, phases } if |own| {
    require(own.quorum.members().any(|member| member == own.server), "number of a server")?;
    require((8..=DEGREE).contains(&own.phases.len()) && own.phases.len().is_multiple_of(8), "length of a message")
});

impl KeyShare {
    /// This server's part in the decryption of `sum` by `quorum`. It spends one of [`KeyShare::decryptions_left`].
    pub fn decrypt<R>(&mut self, quorum: Quorum, sum: &Sum, rng: &mut R) -> Result<PartialDecryption, Error>
    where
        R: TryCryptoRng + ?Sized,
    {
        if sum.key_id != self.key_id {
            return Err(Error::new("the sum is under another key", "use the share that was dealt with its public key"));
        }
        if quorum.committee() != self.committee || !quorum.members().any(|member| member == self.number) {
            let cause = format!("the servers {quorum} are no quorum of this key with server {} in it", self.number);
            return Err(Error::new(cause, "ask only the members of a quorum of the key's committee"));
        }
        if self.decryptions_left() == 0 {
            let cause = format!("the share has made the {} decryptions that its smudging allows", self.decryptions);
            return Err(Error::new(cause, "deal a new key"));
        }
        let smudging = Polynomial::smudging(sum.v.len(), &mut stream(&fresh_seed(rng)?, 0));
        self.decryptions += 1;

        let share = sum_of_pieces(self.pieces.seeds_in(quorum, self.number));
        let mut phases = smudging.minus(&share.times(&sum.u.transformed()).doubled());
        if quorum.members().next() == Some(self.number) {
            phases = phases.plus(&sum.v);
        }
        Ok(PartialDecryption { sum: sum.digest(), quorum, server: self.number, phases: phases.top_bytes() })
    }
}

/// The message, from one partial decryption by each member of a quorum, in any order.
///
/// Each server adds at most 4.5 256ths of q, so ten of them stay within the 64 that rounding forgives.
pub fn combine(partials: &[PartialDecryption]) -> Result<Secret<Vec<u8>>, Error> {
    let fix = "give one partial decryption of the same sum from each member of one quorum";
    let first = partials.first().ok_or_else(|| Error::new("there is no partial decryption", fix))?;
    let subject = |own: &PartialDecryption| (own.sum, own.quorum, own.phases.len());
    if partials.iter().any(|partial| subject(partial) != subject(first)) {
        return Err(Error::new("the partial decryptions are of different sums or quorums", fix));
    }
    let mut servers: Vec<u8> = partials.iter().map(|partial| partial.server).collect();
    servers.sort_unstable();
    if !first.quorum.members().eq(servers.iter().copied()) {
        return Err(Error::new(format!("the servers {servers:?} are not the quorum {}", first.quorum), fix));
    }
    let bit = |place: usize| round(partials.iter().map(|partial| partial.phases[place]));
    let byte = |index: usize| (0..8).fold(0, |byte, shift| byte | bit(8 * index + shift) << shift);
    Ok(Secret::new((0..first.phases.len() / 8).map(byte).collect()))
}

#[cfg(test)]
mod tests {
    use veilsum_core::Remedy;
    use veilsum_core::codec::{Decode, Encode};

    use super::*;
    use crate::Committee;
    use crate::threshold::{Context, deal};

    #[test]
    fn a_share_that_has_made_its_decryptions_refuses_more_even_after_it_is_stored() {
        let (rng, committee) = (&mut stream(&Secret::new([1; 32]), 0), Committee::new(2, 2).unwrap());
        let ((key, mut shares), quorum) = (deal(committee, rng).unwrap(), committee.quorum(&[1, 2]).unwrap());
        let sum = key.encrypt(Context { sender: b"north", label: b"Monday" }, &[1], rng).unwrap().into_sum();
        shares[0].decryptions = KeyShare::MAX_DECRYPTIONS - 1;
        shares[0].decrypt(quorum, &sum, rng).unwrap();
        let mut stored = KeyShare::decode(shares[0].encode_secret().expose()).unwrap();
        assert_eq!(stored.decrypt(quorum, &sum, rng).unwrap_err().fix(), "deal a new key");
    }
}

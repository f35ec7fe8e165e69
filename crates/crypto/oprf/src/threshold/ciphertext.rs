//! Encryption, and sums within the noise budget.

use rand_core::TryCryptoRng;
use veilsum_core::codec::{DecodeWith, Encode, Reader, Writer, require};
use veilsum_core::formatted;
use veilsum_core::prf::hash;

use super::PublicKey;
use super::polynomial::{DEGREE, Polynomial, noise};
use super::proof::{Proof, Statement};
use crate::{Error, fresh_seed, stream};

/// Who sends a ciphertext, and for which sum. It is not in the encoding: a server must know both for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context<'a> {
    /// The name by which the servers have authenticated the sender.
    pub sender: &'a [u8],
    /// A name that no other sum under the key has.
    pub label: &'a [u8],
}

/// One sender's message, with a proof that it is safe to decrypt. Decoding takes the public key and the [`Context`], and
/// checks the proof.
pub struct Ciphertext {
    term: Sum,
    proof: Proof,
}

/// An encryption of the XOR of some messages. It has no encoding, as its receiver could not check its noise.
pub struct Sum {
    pub(super) key_id: [u8; 32],
    pub(super) u: Polynomial,
    /// Only the coefficients that carry a bit.
    pub(super) v: Polynomial,
    terms: u32,
}

veilsum_core::opaque_debug!(Ciphertext, Sum);

impl PublicKey {
    /// The length of the longest message.
    pub const MAX_MESSAGE_BYTES: usize = DEGREE / 8;

    /// Encrypts 1 to [`PublicKey::MAX_MESSAGE_BYTES`] bytes. Their number is not hidden. The ciphertext decodes
    /// only in the same `context`.
    pub fn encrypt<R: TryCryptoRng + ?Sized>(
        &self,
        context: Context<'_>,
        message: &[u8],
        rng: &mut R,
    ) -> Result<Ciphertext, Error> {
        if !(1..=PublicKey::MAX_MESSAGE_BYTES).contains(&message.len()) {
            let fix = format!("encrypt 1 to {} bytes at a time", PublicKey::MAX_MESSAGE_BYTES);
            return Err(Error::new(format!("a message of {} bytes does not fit a ciphertext", message.len()), fix));
        }
        let rng = &mut stream(&fresh_seed(rng)?, 0);
        let [r, e1, e2] = [(); 3].map(|()| noise(rng));
        let lifted = Polynomial::lift(r.expose());
        let u = lifted.times(&self.a).plus(&Polynomial::lift(e1.expose()));
        let mask = self.b.times(&lifted.transformed()).doubled().plus(&Polynomial::lift(e2.expose()));
        let term = Sum { key_id: self.id, u, v: Polynomial::embed(message).plus(&mask), terms: 1 };
        let proof = self.statement(context, &term).prove([&r, &e1], rng);
        Ok(Ciphertext { term, proof })
    }

    fn statement<'a>(&'a self, context: Context<'_>, term: &'a Sum) -> Statement<'a> {
        let digest = hash("veilsum/v1/threshold/statement", &[context.sender, context.label, &term.digest()]);
        Statement { a: &self.a, u: &term.u, digest }
    }
}

impl Ciphertext {
    /// Drops the proof, which leaves a sum of one term.
    pub fn into_sum(self) -> Sum {
        self.term
    }
}

impl Sum {
    /// The noise budget: the most ciphertexts in one sum, with repeats counted.
    pub const MAX_TERMS: u32 = 1 << 16;

    /// XORs the message of `other` into this one. After an error the sum is as it was.
    pub fn add(&mut self, other: &Sum) -> Result<(), Error> {
        if self.key_id != other.key_id {
            return Err(Error::new("the ciphertexts are under different keys", "add only those of one public key"));
        }
        if self.v.len() != other.v.len() {
            let cause = format!("the messages have {} and {} bytes", self.v.len() / 8, other.v.len() / 8);
            return Err(Error::new(cause, "pad all messages of a sum to one length"));
        }
        let terms = self.terms + other.terms;
        if terms > Sum::MAX_TERMS {
            let fix = format!("add up at most {}, and decrypt the rest as another sum", Sum::MAX_TERMS);
            return Err(Error::new(format!("a sum of {terms} ciphertexts has more noise than decryption hides"), fix));
        }
        (self.u, self.v, self.terms) = (self.u.plus(&other.u), self.v.plus(&other.v), terms);
        Ok(())
    }

    /// How many ciphertexts it is the sum of.
    pub fn terms(&self) -> u32 {
        self.terms
    }

    pub(super) fn digest(&self) -> [u8; 32] {
        hash("veilsum/v1/threshold/sum", &[&self.key_id, &self.u.to_bytes(), &self.v.to_bytes()])
    }
}

// The proof covers every byte, so there is no checksum.
formatted!(Ciphertext = ThresholdCiphertext);

impl Encode for Ciphertext {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&(self.term.v.len() / 8));
        self.term.u.write(writer);
        self.term.v.write(writer);
        self.proof.write(writer);
    }
}

impl DecodeWith<(&PublicKey, Context<'_>)> for Ciphertext {
    type Error = Error;

    fn read_fields((key, context): (&PublicKey, Context<'_>), reader: &mut Reader<'_>, _: u8) -> Result<Self, Error> {
        let message_bytes: usize = reader.get()?;
        require((1..=PublicKey::MAX_MESSAGE_BYTES).contains(&message_bytes), "length of a message")?;
        let (u, v) = (Polynomial::read(reader, DEGREE)?, Polynomial::read(reader, 8 * message_bytes)?);
        let (term, proof) = (Sum { key_id: key.id, u, v, terms: 1 }, Proof::read(reader)?);
        if !key.statement(context, &term).is_proven_by(&proof) {
            let cause = "the ciphertext is damaged, malformed, or for another key, sender or label, as its proof fails";
            return Err(Error::new(cause, "have its sender encrypt it again for this public key and context"));
        }
        Ok(Ciphertext { term, proof })
    }
}

#[cfg(test)]
mod tests {
    use veilsum_core::Secret;

    use super::*;
    use crate::Committee;
    use crate::threshold::deal;

    #[test]
    fn a_u_that_is_no_encryption_is_refused_though_its_sender_runs_the_prover() {
        let rng = &mut stream(&Secret::new([1; 32]), 0);
        let (key, _) = deal(Committee::new(2, 2).unwrap(), rng).unwrap();
        let [r, e1] = [(); 2].map(|()| noise(rng));
        let context = Context { sender: b"north", label: b"Monday" };
        let honest = || Polynomial::lift(r.expose()).times(&key.a).plus(&Polynomial::lift(e1.expose()));
        for (u, is_valid) in [(honest(), true), (Polynomial::uniform(rng), false)] {
            let term = Sum { key_id: key.id, u, v: Polynomial::embed(&[0]), terms: 1 };
            let proof = key.statement(context, &term).prove([&r, &e1], rng);
            assert_eq!(
                Ciphertext::decode_with((&key, context), &Ciphertext { term, proof }.encode()).is_ok(),
                is_valid
            );
        }
    }
}

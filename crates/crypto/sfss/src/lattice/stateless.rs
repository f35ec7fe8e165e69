//! The lattice scheme for a device that can store nothing after its enrolment (the paper's section 4.4).
//!
//! As in [`crate::stateless`], a random 256-bit counter takes the place of the round. A value m is sent as
//! S·m − F(k, counter). Masks do not telescope, so each ciphertext leaves its own rounding error, and counts as a run
//! towards [`Parameters::max_runs`](super::Parameters::max_runs). **The servers must truncate their shares together
//! before one leaves**, as in the [scheme with rounds](super), whose keys they use. `examples/stateless.rs` does so.

use alloc::vec;
use alloc::vec::Vec;

use rand_core::TryCryptoRng;
use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer};
use veilsum_core::tile::Backend;
use veilsum_core::{Role, Secret, formatted};

use super::prf::inner_product;
use super::{Function, FunctionKey, Prf, Scheme};
use crate::stateless::{Ciphertext, check_ciphertexts, fresh_counter};
use crate::{Error, NodeSet};

/// A stream's secret on the device. It never changes.
#[derive(Debug)]
pub struct Encryptor {
    prf: Prf,
    key: Secret<Vec<u128>>,
}

/// One server's side of Σ f(input) × value over many streams.
#[derive(Debug)]
pub struct Total<'a> {
    scheme: &'a Scheme,
    role: Role,
    nodes: NodeSet,
    /// The leader's less the helper's is the sum of the words that count.
    words: Secret<u64>,
    /// The same for their masks, before rounding.
    masks: Secret<u128>,
    ciphertexts: u64,
}

/// Enrols a stream: the device keeps the encryptor, and sends the first key to the leader and the second to the helper.
pub fn enrol<R: TryCryptoRng + ?Sized>(
    scheme: &Scheme,
    function: &Function,
    rng: &mut R,
) -> Result<(Encryptor, [FunctionKey; 2]), Error> {
    let (with_rounds, keys) = scheme.enrol(function, rng)?;
    Ok((Encryptor { prf: scheme.prf().clone(), key: with_rounds.key }, keys))
}

impl Encryptor {
    /// Encrypts one value, whose size is at most [`Parameters::max_total`](super::Parameters::max_total).
    pub fn encrypt<R: TryCryptoRng + ?Sized>(&self, value: i64, rng: &mut R) -> Result<Ciphertext, Error> {
        let parameters = self.prf.parameters();
        if veilsum_core::taint::public(value.unsigned_abs() > parameters.max_total()) {
            return Err(Error::ValueTooLarge(parameters.max_total()));
        }
        let counter = fresh_counter(rng)?;
        let mask = parameters.round(inner_product(&self.prf.counter_vector(&counter), self.key.expose()));
        let word = parameters.reduce(((value as u64) << parameters.scale_bits()).wrapping_sub(mask));
        Ok(Ciphertext { counter, word })
    }
}

impl<'a> Total<'a> {
    /// Starts a total of streams' values, each times its function at `input`.
    pub fn new(scheme: &'a Scheme, role: Role, input: u128) -> Result<Total<'a>, Error> {
        let nodes = scheme.nodes(input)?;
        Ok(Total { scheme, role, nodes, words: Secret::new(0), masks: Secret::new(0), ciphertexts: 0 })
    }

    /// Adds a stream's ciphertexts. After an error the total is as it was.
    pub fn add(&mut self, key: &FunctionKey, ciphertexts: &[Ciphertext]) -> Result<(), Error> {
        let (family, parameters) = (self.scheme.family, self.scheme.prf().parameters());
        if key.role() != self.role || key.trees.len() != self.scheme.trees() {
            return Err(Error::ForeignKey);
        }
        check_ciphertexts(ciphertexts, parameters.reduce(u64::MAX))?;
        let count = self.ciphertexts.saturating_add(ciphertexts.len() as u64);
        if count.saturating_mul(family.max_output.into()) > parameters.max_runs() {
            return Err(Error::TooManyRuns);
        }

        // F is linear in H(counter) too before it is rounded, so a tree takes one inner product for all ciphertexts.
        let (mut word, mut public) = (0u64, vec![0u128; parameters.dimension()]);
        for ciphertext in ciphertexts {
            word = word.wrapping_add(ciphertext.word);
            for (sum, element) in public.iter_mut().zip(self.scheme.prf().counter_vector(&ciphertext.counter)) {
                *sum = sum.wrapping_add(element);
            }
        }
        let (mut words, mut masks) = (*self.words.expose(), *self.masks.expose());
        for (position, tree) in key.trees.iter().enumerate() {
            let (bit, mut key_share) = (position / family.trees_per_bit(), Secret::new(vec![0; public.len()]));
            let indicator = tree.add_nodes(Backend::fastest(), &self.nodes, key_share.expose_mut())?;
            words = words.wrapping_add(indicator.wrapping_mul(word) << bit);
            masks = masks.wrapping_add(inner_product(&public, key_share.expose()) << bit);
        }
        (self.words, self.masks, self.ciphertexts) = (Secret::new(words), Secret::new(masks), count);
        Ok(())
    }

    /// This server's share, for truncation. The total must be within
    /// [`Parameters::max_total`](super::Parameters::max_total), which only the caller can know.
    pub fn finish(self) -> u64 {
        let (words, masks) = match self.role {
            Role::Leader => (*self.words.expose(), *self.masks.expose()),
            Role::Helper => (self.words.expose().wrapping_neg(), self.masks.expose().wrapping_neg()),
        };
        self.scheme.prf().parameters().share(self.role, words, masks)
    }
}

formatted!(Encryptor = StatelessLatticeSecret.secret().checksummed());

impl Encode for Encryptor {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put_all(self.key.expose());
    }
}

impl DecodeWith<&Prf> for Encryptor {
    type Error = DecodeError;

    fn read_fields(prf: &Prf, reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        Ok(Encryptor { prf: prf.clone(), key: Secret::new(reader.get_all(prf.parameters().dimension())?) })
    }
}

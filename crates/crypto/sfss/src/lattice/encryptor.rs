//! The device's side of the lattice scheme.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_core::Secret;
use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer};
use veilsum_core::formatted;

use super::{Prf, VectorKey};
use crate::encryptor::rounds;
use crate::{Error, Round, RoundSet, Tree};

/// A stream's secret state on the device. Like [`crate::Encryptor`], it spends each round once.
#[derive(Debug)]
pub struct Encryptor {
    prf: Prf,
    pub(super) key: Secret<Vec<u128>>,
    spent: BTreeMap<u32, RoundSet>,
}

impl Encryptor {
    /// Draws a uniform key.
    pub fn new<R: TryCryptoRng + ?Sized>(prf: &Prf, rng: &mut R) -> Result<Encryptor, Error> {
        let mut bytes = Secret::new(vec![[0; 16]; prf.parameters().dimension()]);
        rng.try_fill_bytes(bytes.expose_mut().as_flattened_mut()).map_err(|_| Error::Randomness)?;
        let key = Secret::new(bytes.expose().iter().copied().map(u128::from_le_bytes).collect());
        Ok(Encryptor { prf: prf.clone(), key, spent: BTreeMap::new() })
    }

    /// Keys that give the servers shares of 1 and of this stream's key at the nodes above `point`, in
    /// every lane of `tree`. A stream may have any number of such pairs.
    pub fn share_at<R: TryCryptoRng + ?Sized>(
        &self,
        tree: &Tree,
        point: u128,
        rng: &mut R,
    ) -> Result<[VectorKey; 2], Error> {
        VectorKey::generate(tree, point, self.key.expose(), rng)
    }

    /// Checks that the `value`-th value has `count` unspent rounds from `first` on, without spending them.
    pub fn check_unspent(&self, value: u32, first: Round, count: usize) -> Result<(), Error> {
        let rounds = rounds(first, count)?;
        self.spent
            .get(&value)
            .and_then(|spent| spent.first_within(&rounds))
            .map_or(Ok(()), |round| Err(Error::Spent(round)))
    }

    /// Encrypts `values`, as the stream's `value`-th, for the consecutive rounds from `first` on.
    ///
    /// Round j gives S·m − F(k, j) + F(k, j + 1) modulo p, where S is the scale.
    pub fn encrypt(&mut self, value: u32, first: Round, values: &[i64]) -> Result<Vec<u64>, Error> {
        let (rounds, parameters) = (rounds(first, values.len())?, self.prf.parameters());
        self.spent.entry(value).or_default().insert(rounds.clone()).map_err(Error::Spent)?;
        let pads = self.pads(value, rounds);
        let encrypt = |(&plain, pad): (&i64, &u64)| {
            parameters.reduce(((plain as u64) << parameters.scale_bits()).wrapping_add(*pad))
        };
        Ok(values.iter().zip(pads.expose()).map(encrypt).collect())
    }

    /// The values of this encryptor's own ciphertexts.
    pub fn decrypt(&self, value: u32, first: Round, ciphertexts: &[u64]) -> Result<Secret<Vec<i64>>, Error> {
        let pads = self.pads(value, rounds(first, ciphertexts.len())?);
        let decrypt = |(word, pad): (&u64, &u64)| self.prf.parameters().decode(word.wrapping_sub(*pad));
        Ok(Secret::new(ciphertexts.iter().zip(pads.expose()).map(decrypt).collect()))
    }

    /// The rounds that any value has spent.
    pub fn spent(&self) -> RoundSet {
        self.spent.values().flat_map(RoundSet::ranges).collect()
    }

    fn pads(&self, value: u32, rounds: Range<Round>) -> Secret<Vec<u64>> {
        let masks = (rounds.start..=rounds.end).map(|round| self.prf.evaluate(self.key.expose(), value, round));
        let masks: Secret<Vec<u64>> = Secret::new(masks.collect());
        Secret::new(masks.expose().windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect())
    }
}

formatted!(Encryptor = LatticeState.secret());

/// The state includes the spent rounds. Store it durably after encrypting and before the ciphertexts leave, and never go
/// back to an older copy.
impl Encode for Encryptor {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put_all(self.key.expose());
        writer.put(&self.spent);
    }
}

impl DecodeWith<&Prf> for Encryptor {
    type Error = DecodeError;

    fn read_fields(prf: &Prf, reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        let key = Secret::new(reader.get_all(prf.parameters().dimension())?);
        Ok(Encryptor { prf: prf.clone(), key, spent: reader.get()? })
    }
}

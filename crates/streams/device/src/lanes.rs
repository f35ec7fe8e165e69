//! One enrolment's secrets under the lanes scheme, and the words and proofs that it makes of each value.

use alloc::vec;
use alloc::vec::Vec;

use rand_core::TryCryptoRng;
use veilsum_core::Secret;
use veilsum_core::codec::Encode;
use veilsum_sfss::{Channel, Encryptor, Error, Generation, Key, PackedKey, Round, enrol};
use veilsum_validity::{self as validity, Prover, Relation, Supplement};
use veilsum_wire::{EncryptedRun, Quantity, Schema, Upload};

/// What an enrolment's trees give the servers.
pub(crate) struct ServerKeys {
    /// For each server, its key for each tree in turn.
    pub(crate) encoded: [Secret<Vec<u8>>; 2],
    /// Under the lanes scheme, each tree's two keys.
    pub(crate) packed: Vec<[PackedKey; 2]>,
}

impl ServerKeys {
    /// Proves that the keys are for these points, if the task has a `relation`. Returns each server's supplement too.
    pub(crate) fn prove<R: TryCryptoRng + ?Sized>(
        &self,
        relation: Option<&Relation>,
        points: &[(u128, u32)],
        rng: &mut R,
    ) -> Result<(Option<Prover>, [Option<Supplement>; 2]), validity::Error> {
        let Some(relation) = relation else { return Ok((None, [None, None])) };
        let points = Secret::new(points.iter().map(|&(point, _)| point).collect::<Vec<u128>>());
        let (prover, supplements) = Prover::enrol(relation, &self.packed, points.expose(), rng)?;
        Ok((Some(prover), supplements.map(Some)))
    }
}

/// One tree's secrets.
#[derive(Debug)]
pub(crate) struct Laned {
    pub(crate) encryptor: Encryptor,
    /// That of its label, by which its values are multiplied.
    pub(crate) weight: Secret<u32>,
}

/// The trees, of which there is at least one. Every tree has spent the same rounds.
#[derive(Debug)]
pub(crate) struct Lanes(pub(crate) Vec<Laned>);

impl Lanes {
    pub(crate) fn enrol<R: TryCryptoRng + ?Sized>(
        schema: &Schema,
        points: &[(u128, u32)],
        rng: &mut R,
    ) -> Result<(Lanes, ServerKeys), Error> {
        let len = schema.trees.iter().map(|own| own.tree.key_len()).sum();
        let mut keys = ServerKeys { encoded: [0, 1].map(|_| Secret::new(Vec::with_capacity(len))), packed: Vec::new() };
        let mut trees = Vec::with_capacity(points.len());
        for (own, &(point, weight)) in schema.trees.iter().zip(points) {
            let (encryptor, pair) = enrol(&own.tree, point, rng)?;
            trees.push(Laned { encryptor, weight: Secret::new(weight) });
            keys.packed.push(pair.each_ref().map(Key::pack));
            for (encoded, key) in keys.encoded.iter_mut().zip(&pair) {
                encoded.expose_mut().extend(key.encode_secret().expose());
            }
        }
        Ok((Lanes(trees), keys))
    }

    /// Encrypts one measure's values, which are within its range or absent, for the rounds from `first` on. `mask` is one of
    /// an encryptor's ways to encrypt.
    pub(crate) fn encrypt(
        &mut self,
        schema: &Schema,
        (measure, generation): (u16, Generation),
        first: Round,
        values: &[i64],
        mask: impl Fn(&mut Encryptor, Channel, Round, &[i64]) -> Result<Vec<u64>, Error>,
    ) -> Result<EncryptedRun, Error> {
        let (quantity, width) = (schema.quantity(measure), schema.width(measure));
        let mut ciphertexts = vec![0; width * values.len()];
        for part in 0..quantity.parts() {
            for (tree, spec) in self.0.iter_mut().zip(&schema.trees) {
                let weight = if part == 0 { (*tree.weight.expose()).into() } else { 1 };
                let plain: Secret<Vec<i64>> =
                    Secret::new(values.iter().map(|&value| quantity.part_of(part, value) * weight).collect());
                for (&depth, word) in spec.tree.lanes().iter().zip(schema.first_word(measure, part, spec)..) {
                    let channel = Channel { depth, value: Quantity::value_number(measure, part), generation };
                    let column = mask(&mut tree.encryptor, channel, first, plain.expose())?;
                    for (place, word) in ciphertexts[word..].iter_mut().step_by(width).zip(column) {
                        *place = word;
                    }
                }
            }
        }
        Ok(EncryptedRun { measure, generation, first, width: width as u16, ciphertexts })
    }

    /// The evidence for one of its own uploads, or any part of one. It is the same each time, so it need not be kept.
    pub(crate) fn prove(
        &self,
        schema: &Schema,
        (relation, prover): (&Relation, &Prover),
        upload: &Upload,
    ) -> Result<Vec<u8>, validity::Error> {
        if !upload.runs.iter().all(|run| run.fits(schema)) {
            return Err(validity::Error::Unfitting);
        }
        let len = upload.lengths().map(|(measure, rounds)| relation.copies_of(measure).len() * rounds).sum();
        let mut values = Secret::new(Vec::with_capacity(len));
        for run in &upload.runs {
            for copy in relation.copies_of(run.measure) {
                let (tree, word) = copy.trees[0];
                let channel = Channel {
                    depth: schema.trees[tree].tree.lanes()[0],
                    value: copy.value,
                    generation: run.generation,
                };
                let plain = self.0[tree].encryptor.decrypt(channel, run.first, &column(run, word));
                values.expose_mut().extend(plain.map_err(|_| validity::Error::Unfitting)?.expose());
            }
        }
        prover.prove(relation, &upload.runs_to_check(), values.expose())
    }
}

/// One of the words of each round.
pub(crate) fn column(run: &EncryptedRun, word: usize) -> Vec<u64> {
    run.ciphertexts.iter().skip(word).step_by(run.width.into()).copied().collect()
}

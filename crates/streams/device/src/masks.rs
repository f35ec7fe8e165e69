//! An enrolment's masks under either scheme, with the rounds that they have spent, as a gateway stores them.

use std::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_core::Secret;
use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer};
use veilsum_protocol::EncryptedRun;
use veilsum_sfss::{Channel, Encryptor, Error, Generation, RoundSet, lattice};
use veilsum_task::{Measure, Round, Task};

use crate::lanes::{Laned, Lanes, ServerKeys, column};

#[derive(Debug)]
pub(crate) enum Masks {
    Lanes(Lanes),
    Lattice(lattice::Encryptor),
}

impl Masks {
    pub(crate) fn enrol<R: TryCryptoRng + ?Sized>(
        task: &Task,
        points: &[(u128, u32)],
        rng: &mut R,
    ) -> Result<(Masks, ServerKeys), Error> {
        let Some(prf) = task.lattice() else {
            return Lanes::enrol(task.schema(), points, rng).map(|(lanes, keys)| (Masks::Lanes(lanes), keys));
        };
        let len = task.tree_layouts().map(|layout| task.key_len(layout)).sum();
        let (encryptor, mut encoded) =
            (lattice::Encryptor::new(prf, rng)?, [0, 1].map(|_| Secret::new(Vec::with_capacity(len))));
        for (layout, &(point, _)) in task.tree_layouts().zip(points) {
            for (keys, key) in encoded.iter_mut().zip(encryptor.share_at(&layout.tree, point, rng)?) {
                keys.expose_mut().extend(key.encode_secret().expose());
            }
        }
        Ok((Masks::Lattice(encryptor), ServerKeys { encoded, packed: Vec::new() }))
    }

    pub(crate) fn check_unspent(&self, task: &Task, measure: u16, first: Round, count: usize) -> Result<(), Error> {
        match self {
            Masks::Lanes(Lanes(trees)) => trees[0].encryptor.check_unspent(leaves(task, measure, 0, 0), first, count),
            Masks::Lattice(encryptor) => encryptor.check_unspent(Measure::value_number(measure, 0), first, count),
        }
    }

    /// The lowest generation above all that a measure has spent in `rounds`. The lattice scheme has only generation 0.
    pub(crate) fn next_generation(&self, measure: u16, rounds: &Range<Round>) -> Generation {
        let Masks::Lanes(Lanes(trees)) = self else { return 0 };
        trees[0].encryptor.last_generation(Measure::value_number(measure, 0), rounds).map_or(0, |last| last + 1)
    }

    pub(crate) fn highest_generation(&self) -> Generation {
        if let Masks::Lanes(Lanes(trees)) = self { trees[0].encryptor.highest_generation() } else { 0 }
    }

    pub(crate) fn spent(&self) -> RoundSet {
        match self {
            Masks::Lanes(Lanes(trees)) => trees[0].encryptor.spent(),
            Masks::Lattice(encryptor) => encryptor.spent(),
        }
    }

    /// Encrypts one measure's values, which are within its range or absent, for the rounds from `first` on.
    pub(crate) fn encrypt(
        &mut self,
        task: &Task,
        (measure, generation): (u16, Generation),
        first: Round,
        values: &[i64],
    ) -> Result<EncryptedRun, Error> {
        let encryptor = match self {
            Masks::Lanes(lanes) => {
                return lanes.encrypt(task.schema(), (measure, generation), first, values, Encryptor::encrypt);
            }
            Masks::Lattice(_) if generation > 0 => return Err(Error::GenerationOverflow),
            Masks::Lattice(encryptor) => encryptor,
        };
        let quantity = task.schema().quantity(measure);
        let (width, mut ciphertexts) = (quantity.parts(), vec![0; quantity.parts() * values.len()]);
        for part in 0..width {
            let plain = Secret::new(values.iter().map(|&value| quantity.part_of(part, value)).collect::<Vec<i64>>());
            let words = encryptor.encrypt(Measure::value_number(measure, part), first, plain.expose())?;
            for (place, word) in ciphertexts[part..].iter_mut().step_by(width).zip(words) {
                *place = word;
            }
        }
        Ok(EncryptedRun { measure, generation, first, width: width as u16, ciphertexts })
    }

    /// The values of one of its own runs. An altered ciphertext never gives the value that it had, whatever the weight.
    pub(crate) fn decrypt(&self, task: &Task, run: &EncryptedRun) -> Result<Secret<Vec<i64>>, Error> {
        let Laned { encryptor, weight } = match self {
            Masks::Lanes(Lanes(trees)) => &trees[0],
            Masks::Lattice(own) => {
                return own.decrypt(Measure::value_number(run.measure, 0), run.first, &column(run, 0));
            }
        };
        let (lanes, measure) = (task.schema().trees[0].tree.lanes().len(), &task.measures()[usize::from(run.measure)]);
        let open = |part: usize| {
            let words = column(run, (part + 1) * lanes - 1);
            encryptor.decrypt(leaves(task, run.measure, part, run.generation), run.first, &words)
        };
        let (mut values, weight) = (open(0)?, i64::from(*weight.expose()));
        for value in values.expose_mut().iter_mut() {
            *value = if *value % weight == 0 { *value / weight } else { i64::MIN };
        }
        if measure.has_presence {
            for (value, &presence) in values.expose_mut().iter_mut().zip(open(measure.presence())?.expose()) {
                *value = if (*value, presence) == (0, 0) { Measure::ABSENT } else { *value };
            }
        }
        Ok(values)
    }

    /// For each tree, or for the lattice scheme's one key, a weight and a state.
    pub(crate) fn write(&self, writer: &mut Writer) {
        match self {
            Masks::Lanes(Lanes(trees)) => {
                for tree in trees {
                    writer.put(&tree.weight);
                    writer.nested(&tree.encryptor);
                }
            }
            Masks::Lattice(encryptor) => {
                writer.put(&1u32);
                writer.nested(encryptor);
            }
        }
    }

    pub(crate) fn read(task: &Task, reader: &mut Reader<'_>) -> Result<Masks, DecodeError> {
        let mut next = || match reader.get::<(u32, &[u8])>()? {
            (0, _) => Err(DecodeError::Invalid("weight")),
            read => Ok(read),
        };
        if let Some(prf) = task.lattice() {
            return lattice::Encryptor::decode_with(prf, next()?.1).map(Masks::Lattice);
        }
        let trees = task.tree_layouts().map(|layout| {
            let (weight, state) = next()?;
            Ok(Laned { encryptor: Encryptor::decode_with(&layout.tree, state)?, weight: Secret::new(weight) })
        });
        trees.collect::<Result<_, _>>().map(|trees| Masks::Lanes(Lanes(trees)))
    }
}

/// A part's channel at the leaves of the first tree.
fn leaves(task: &Task, measure: u16, part: usize, generation: Generation) -> Channel {
    Channel { depth: task.schema().trees[0].tree.depth(), value: Measure::value_number(measure, part), generation }
}

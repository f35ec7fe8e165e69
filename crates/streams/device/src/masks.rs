//! A stream's secret state under either scheme, and the words that it makes of each value.

use std::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_core::Secret;
use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer};
use veilsum_protocol::EncryptedRun;
use veilsum_sfss::{Channel, Encryptor, Error, Generation, Key, PackedKey, RoundSet, enrol, lattice};
use veilsum_task::{Measure, Round, Task};
use veilsum_validity::Scheme;

/// What an enrolment's trees give the servers.
pub(crate) struct ServerKeys {
    /// For each server, its key for each tree in turn.
    pub(crate) encoded: [Secret<Vec<u8>>; 2],
    /// Under the lanes scheme, each tree's two keys.
    pub(crate) packed: Vec<[PackedKey; 2]>,
}

/// One tree under the lanes scheme.
#[derive(Debug)]
pub(crate) struct Laned {
    encryptor: Encryptor,
    /// The depth of its leaves.
    depth: u32,
    /// That of its label, by which its values are multiplied.
    weight: Secret<u32>,
}

#[derive(Debug)]
pub(crate) enum Masks {
    /// The trees, of which there is at least one. Every tree has spent the same rounds.
    Lanes(Vec<Laned>),
    Lattice(lattice::Encryptor),
}

impl Masks {
    pub(crate) fn enrol<R: TryCryptoRng + ?Sized>(
        task: &Task,
        points: &[(u128, u32)],
        rng: &mut R,
    ) -> Result<(Masks, ServerKeys), Error> {
        let len = task.tree_layouts().map(|layout| task.key_len(layout)).sum();
        let (mut encoded, mut packed) = ([0, 1].map(|_| Secret::new(Vec::with_capacity(len))), Vec::new());
        let mut masks = task
            .lattice()
            .map_or(Ok(Masks::Lanes(Vec::new())), |prf| lattice::Encryptor::new(prf, rng).map(Masks::Lattice))?;
        for (layout, &(point, weight)) in task.tree_layouts().zip(points) {
            let pair = match &mut masks {
                Masks::Lattice(encryptor) => {
                    encryptor.share_at(&layout.tree, point, rng)?.map(|key| key.encode_secret())
                }
                Masks::Lanes(trees) => {
                    let (encryptor, pair) = enrol(&layout.tree, point, rng)?;
                    trees.push(Laned { encryptor, depth: layout.tree.depth(), weight: Secret::new(weight) });
                    packed.push(pair.each_ref().map(Key::pack));
                    pair.map(|key| key.encode_secret())
                }
            };
            for (keys, key) in encoded.iter_mut().zip(pair) {
                keys.expose_mut().extend(key.expose());
            }
        }
        Ok((masks, ServerKeys { encoded, packed }))
    }

    pub(crate) fn check_unspent(&self, measure: u16, first: Round, count: usize) -> Result<(), Error> {
        match self {
            Masks::Lanes(trees) => trees[0].encryptor.check_unspent(trees[0].leaf_channel(measure, 0), first, count),
            Masks::Lattice(encryptor) => encryptor.check_unspent(Measure::value_number(measure, 0), first, count),
        }
    }

    /// The lowest generation above all that a measure has spent in `rounds`. The lattice scheme has only generation 0.
    pub(crate) fn next_generation(&self, measure: u16, rounds: &Range<Round>) -> Generation {
        let Masks::Lanes(trees) = self else { return 0 };
        trees[0].encryptor.last_generation(Measure::value_number(measure, 0), rounds).map_or(0, |last| last + 1)
    }

    pub(crate) fn highest_generation(&self) -> Generation {
        if let Masks::Lanes(trees) = self { trees[0].encryptor.highest_generation() } else { 0 }
    }

    pub(crate) fn spent(&self) -> RoundSet {
        match self {
            Masks::Lanes(trees) => trees[0].encryptor.spent(),
            Masks::Lattice(encryptor) => encryptor.spent(),
        }
    }

    /// Encrypts one measure's values, which are within its range, for the rounds from `first` on.
    pub(crate) fn encrypt(
        &mut self,
        task: &Task,
        (measure, generation): (u16, Generation),
        first: Round,
        values: &[i64],
    ) -> Result<EncryptedRun, Error> {
        let (declared, width) = (&task.measures()[usize::from(measure)], task.width(measure));
        let mut ciphertexts = vec![0; width * values.len()];
        let mut place = |word: usize, column: Vec<u64>| {
            for (place, word) in ciphertexts[word..].iter_mut().step_by(width).zip(column) {
                *place = word;
            }
        };
        for part in 0..declared.parts() {
            let value = Measure::value_number(measure, part);
            let fill = |weight: u32| {
                let weight = if part == 0 { weight.into() } else { 1 };
                Secret::new(values.iter().map(|&value| declared.part_of(part, value) * weight).collect::<Vec<i64>>())
            };
            match self {
                Masks::Lattice(_) if generation > 0 => return Err(Error::GenerationOverflow),
                Masks::Lattice(encryptor) => place(part, encryptor.encrypt(value, first, fill(1).expose())?),
                Masks::Lanes(trees) => {
                    for (tree, layout) in trees.iter_mut().zip(task.tree_layouts()) {
                        let plain = fill(*tree.weight.expose());
                        for (&depth, word) in layout.tree.lanes().iter().zip(task.first_word(measure, part, layout)..) {
                            place(
                                word,
                                tree.encryptor.encrypt(Channel { depth, value, generation }, first, plain.expose())?,
                            );
                        }
                    }
                }
            }
        }
        Ok(EncryptedRun { measure, generation, first, width: width as u16, ciphertexts })
    }

    /// The values of one of its own runs. An altered ciphertext never gives the value that it had, whatever the weight.
    pub(crate) fn decrypt(&self, task: &Task, run: &EncryptedRun) -> Result<Secret<Vec<i64>>, Error> {
        match self {
            Masks::Lattice(encryptor) => {
                encryptor.decrypt(Measure::value_number(run.measure, 0), run.first, &column(run, 0))
            }
            Masks::Lanes(trees) => {
                let leaves = task.tree_layouts().next().map_or(0, |layout| layout.tree.lanes().len() - 1);
                let mut values = trees[0].encryptor.decrypt(
                    trees[0].leaf_channel(run.measure, run.generation),
                    run.first,
                    &column(run, leaves),
                )?;
                let weight = i64::from(*trees[0].weight.expose());
                for value in values.expose_mut().iter_mut() {
                    *value = if *value % weight == 0 { *value / weight } else { i64::MIN };
                }
                let measure = &task.measures()[usize::from(run.measure)];
                if let Some(layout) = task.tree_layouts().next().filter(|_| measure.has_presence) {
                    let value = Measure::value_number(run.measure, measure.presence());
                    let channel = Channel { value, ..trees[0].leaf_channel(run.measure, run.generation) };
                    let word = task.first_word(run.measure, measure.presence(), layout) + leaves;
                    let presences = trees[0].encryptor.decrypt(channel, run.first, &column(run, word))?;
                    for (value, &presence) in values.expose_mut().iter_mut().zip(presences.expose()) {
                        *value = if (*value, presence) == (0, 0) { Measure::ABSENT } else { *value };
                    }
                }
                Ok(values)
            }
        }
    }

    /// What its own `runs` encrypt, in order of run, plain copy and round.
    pub(crate) fn plain_copies(
        &self,
        task: &Task,
        scheme: &Scheme,
        runs: &[EncryptedRun],
    ) -> Result<Secret<Vec<i64>>, Error> {
        let Masks::Lanes(trees) = self else { return Err(Error::ForeignKey) };
        let copies_of = |run: &EncryptedRun| &scheme.measures()[usize::from(run.measure)].copies;
        let len = runs.iter().map(|run| copies_of(run).len() * run.ciphertexts.len() / usize::from(run.width)).sum();
        let (mut values, layouts) = (Secret::new(Vec::with_capacity(len)), Vec::from_iter(task.tree_layouts()));
        for run in runs {
            for copy in copies_of(run) {
                let (tree, word) = copy.trees[0];
                let channel =
                    Channel { depth: layouts[tree].tree.lanes()[0], value: copy.value, generation: run.generation };
                values
                    .expose_mut()
                    .extend(trees[tree].encryptor.decrypt(channel, run.first, &column(run, word))?.expose());
            }
        }
        Ok(values)
    }

    /// For each tree, or for the lattice scheme's one key, a weight and a state.
    pub(crate) fn write(&self, writer: &mut Writer) {
        match self {
            Masks::Lanes(trees) => {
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
            Ok(Laned {
                encryptor: Encryptor::decode_with(&layout.tree, state)?,
                depth: layout.tree.depth(),
                weight: Secret::new(weight),
            })
        });
        trees.collect::<Result<_, _>>().map(Masks::Lanes)
    }
}

/// One of the words of each round.
fn column(run: &EncryptedRun, word: usize) -> Vec<u64> {
    run.ciphertexts.iter().skip(word).step_by(run.width.into()).copied().collect()
}

impl Laned {
    fn leaf_channel(&self, measure: u16, generation: Generation) -> Channel {
        Channel { depth: self.depth, value: Measure::value_number(measure, 0), generation }
    }
}

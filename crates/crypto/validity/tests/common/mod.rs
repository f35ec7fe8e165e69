//! Random schemes, and an honest device with its two servers.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_sfss::{Channel, Encryptor, Key, Tree, enrol};
use veilsum_validity::{
    Bounds, Check, Constraint, Declared, Error, Measure, PlainCopy, Prover, Run, Scheme, Shape, Term, Verifier,
};

pub(crate) const RANGES: [RangeInclusive<i64>; 9] =
    [7..=7, 0..=1, 0..=2, 0..=65_535, 0..=65_536, -900..=-17, -5..=1000, -1 << 62..=1 << 62, i64::MIN..=i64::MAX];

pub(crate) struct World {
    pub(crate) scheme: Scheme,
    pub(crate) trees: Vec<Tree>,
}

impl World {
    /// Every copy is in every tree.
    pub(crate) fn new(
        trees: Vec<(Tree, Shape)>,
        measures: &[Vec<RangeInclusive<i64>>],
        constraints: Vec<Constraint>,
    ) -> World {
        let (trees, shapes): (Vec<Tree>, Vec<Shape>) = trees.into_iter().unzip();
        let measure = |(ranges, number): (&Vec<RangeInclusive<i64>>, u32)| {
            let mut width = 0;
            let mut place = |tree: &Tree| {
                width += tree.lanes().len();
                width - tree.lanes().len()
            };
            let copy = |(range, part): (&RangeInclusive<i64>, u32)| PlainCopy {
                bounds: Bounds::new(range.clone()),
                value: part << 16 | number,
                trees: trees.iter().map(&mut place).enumerate().collect(),
            };
            let copies = ranges.iter().zip(0..).map(copy).collect();
            Measure { width, copies }
        };
        let measures = measures.iter().zip(0..).map(measure).collect();
        World { scheme: Scheme::new([7; 32], shapes.into_iter().map(Arc::new).collect(), measures, constraints), trees }
    }

    /// One tree of 16 nodes, and one value in `range`.
    pub(crate) fn plain(range: RangeInclusive<i64>) -> World {
        let tree = Tree::new([7; 32], 0, 4).unwrap();
        let shape = Shape::new(&tree, Declared { heads: vec![0], tail_bits: 4, last_tail: 15 }, 0);
        World::new(vec![(tree, shape)], &[vec![range]], Vec::new())
    }

    pub(crate) fn random(rng: &mut ChaCha8Rng) -> World {
        let tree = |number: u32| {
            let (head_bits, tail_bits) = (*[0, 1, 3, 70].choose(rng).unwrap(), rng.random_range(0..8));
            let mut tree = Tree::new([7; 32], number, head_bits + tail_bits).unwrap();
            for depth in head_bits..head_bits + tail_bits {
                tree = if rng.random_bool(0.4) { tree.with_lane(depth).unwrap() } else { tree };
            }
            let mut heads: Vec<u128> = (0..3).map(|_| rng.random_range(0..1 << head_bits)).collect();
            heads.sort_unstable();
            heads.dedup();
            let declared = Declared { heads, tail_bits, last_tail: rng.random_range(0..1 << tail_bits) };
            let shape = Shape::new(&tree, declared, rng.random_range(0..40));
            (tree, shape)
        };
        let trees: Vec<(Tree, Shape)> = (0..2).map(tree).collect();
        let mut ranges = || (0..rng.random_range(1..3)).map(|_| RANGES.choose(rng).unwrap().clone()).collect();
        let measures = [ranges(), ranges()];
        let terms = [0, 1].map(|tree| {
            let depth = trees[tree].0.depth() - trees[tree].1.unchecked_levels();
            Term {
                tree,
                is_negative: tree == 1,
                shift: rng.random_range(0..=depth.saturating_sub(3)),
                bits: depth.min(3),
            }
        });
        let constraint = Constraint { bounds: Bounds::new(-7..=7), terms: terms.into() };
        World::new(trees, &measures, vec![constraint; rng.random_range(0..3)])
    }

    pub(crate) fn random_points(&self, rng: &mut ChaCha8Rng) -> Vec<u128> {
        let leaves =
            self.trees.iter().zip(self.scheme.shapes()).map(|(tree, shape)| shape.positions(tree.lanes().len() - 1));
        leaves.map(|leaves| *leaves.collect::<Vec<u128>>().choose(rng).unwrap()).collect()
    }

    pub(crate) fn enrol(&self, points: &[u128], rng: &mut ChaCha8Rng) -> Device {
        let (encryptors, pairs): (Vec<Encryptor>, Vec<[Key; 2]>) =
            self.trees.iter().zip(points).map(|(tree, &point)| enrol(tree, point, rng).unwrap()).unzip();
        let packed: Vec<_> = pairs.iter().map(|pair| pair.each_ref().map(Key::pack)).collect();
        let (prover, supplements) = Prover::enrol(self.scheme.relation(), &packed, points, rng).unwrap();
        let (leaders, helpers): (Vec<Key>, Vec<Key>) =
            pairs.into_iter().map(|[leader, helper]| (leader, helper)).unzip();
        let (keys, supplements) = ([leaders, helpers], supplements.map(|bytes| bytes.expose().clone()));
        let verifiers =
            [0, 1].map(|role| Verifier::new(&self.scheme, Role::BOTH[role], &keys[role], &supplements[role]).unwrap());
        Device { encryptors, prover, keys, supplements, verifiers }
    }
}

pub(crate) struct Device {
    encryptors: Vec<Encryptor>,
    pub(crate) prover: Prover,
    pub(crate) keys: [Vec<Key>; 2],
    pub(crate) supplements: [Vec<u8>; 2],
    pub(crate) verifiers: [Verifier; 2],
}

/// Runs, each as its measure, generation, first round and words; and their values.
#[derive(Clone, Default)]
pub(crate) struct Upload {
    pub(crate) runs: Vec<(u16, u32, i64, Vec<u64>)>,
    pub(crate) values: Vec<i64>,
}

impl Upload {
    pub(crate) fn runs(&self) -> Vec<Run<'_>> {
        let runs = self.runs.iter();
        runs.map(|&(measure, generation, first, ref ciphertexts)| Run { measure, generation, first, ciphertexts })
            .collect()
    }
}

impl Device {
    /// Adds a run to `upload`, with the values that `pick` takes from each copy's range.
    pub(crate) fn encrypt(
        &mut self,
        world: &World,
        (measure, generation, rounds): (u16, u32, std::ops::Range<i64>),
        mut pick: impl FnMut(RangeInclusive<i64>) -> i64,
        upload: &mut Upload,
    ) {
        let Measure { width, copies } = &world.scheme.measures()[usize::from(measure)];
        let mut words = vec![0; width * rounds.clone().count()];
        for copy in copies {
            let values: Vec<i64> = rounds.clone().map(|_| pick(copy.bounds.range())).collect();
            for &(tree, first_word) in &copy.trees {
                for (&depth, word) in world.trees[tree].lanes().iter().zip(first_word..) {
                    let channel = Channel { depth, value: copy.value, generation };
                    let ciphertexts = self.encryptors[tree].encrypt(channel, rounds.start, &values).unwrap();
                    words[word..].iter_mut().step_by(*width).zip(ciphertexts).for_each(|(place, own)| *place = own);
                }
            }
            upload.values.extend(values);
        }
        upload.runs.push((measure, generation, rounds.start, words));
    }

    /// One run of the first measure, from round 0 on.
    pub(crate) fn upload(&mut self, world: &World, values: &[i64]) -> (Upload, Vec<u8>) {
        let (mut upload, mut own) = (Upload::default(), values.iter());
        self.encrypt(world, (0, 0, 0..values.len() as i64), |_| *own.next().unwrap(), &mut upload);
        let evidence = self.prover.prove(world.scheme.relation(), &upload.runs(), &upload.values).unwrap();
        (upload, evidence)
    }

    pub(crate) fn verdict(&self, world: &World, upload: &Upload, evidence: &[u8]) -> Result<(), Error> {
        verdict(self.verifiers.each_ref().map(|own| own.check_upload(&world.scheme, &upload.runs(), evidence)))
    }
}

pub(crate) fn verdict([leaders, helpers]: [Result<Check, Error>; 2]) -> Result<(), Error> {
    helpers?.judge(&leaders?.share()?)
}

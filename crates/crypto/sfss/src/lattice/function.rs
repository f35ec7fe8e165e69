//! Multi-point and comparison functions, with any outputs, as trees of vectors.
//!
//! A multi-point function is a tree for each point. A comparison is one tree with a lane at every level,
//! which is opened once for each zero bit of the input. Outputs beyond 0 and 1 take these trees again for
//! each of their bits.

use alloc::vec::Vec;
use core::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer};
use veilsum_core::formatted;
use veilsum_core::tile::Backend;
use veilsum_core::{Role, Secret};

use super::{Encryptor, Parameters, Pool, Prf, VectorKey};
use crate::encryptor::rounds;
use crate::tree::check_node;
use crate::{Error, NodeSet, Round, RoundSet, Tree};

/// What is public about a function: a key tells which family it is from, and nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family {
    input_bits: u32,
    /// `None` for comparisons.
    points: Option<u16>,
    pub(super) max_output: u32,
}

impl Family {
    /// Predicates that hold at up to `most` inputs of `input_bits`, which can be 127 at most.
    pub fn points(input_bits: u32, most: u16) -> Family {
        Family { input_bits, points: Some(most), max_output: 1 }
    }

    /// Predicates that hold below a threshold of `input_bits`.
    pub fn below(input_bits: u32) -> Family {
        Family { input_bits, points: None, max_output: 1 }
    }

    /// The same functions with outputs up to `max_output`.
    pub fn up_to(self, max_output: u32) -> Family {
        Family { max_output, ..self }
    }

    fn output_bits(self) -> u32 {
        u32::BITS - self.max_output.leading_zeros()
    }

    pub(super) fn trees_per_bit(self) -> usize {
        self.points.unwrap_or(1).into()
    }
}

/// A stream's secret function, which is zero where this says nothing.
#[derive(Clone)]
#[non_exhaustive]
pub enum Function {
    /// Different inputs, each with its output.
    Points(Vec<(u128, u32)>),
    /// A threshold, and the output below it.
    Below(u128, u32),
}

veilsum_core::opaque_debug!(Function);

/// A family with its parameters, which a device and both servers agree on.
#[derive(Clone, Debug)]
pub struct Scheme {
    prf: Prf,
    pub(super) family: Family,
    tree: Tree,
}

/// One server's key for one stream.
#[derive(Debug)]
pub struct FunctionKey {
    role: Role,
    /// For each bit of the output in turn, lowest first.
    pub(super) trees: Vec<VectorKey>,
}

/// One server's side of Σ f(input) × value over many streams and rounds.
#[derive(Debug)]
pub struct Total<'a> {
    scheme: &'a Scheme,
    role: Role,
    value: u32,
    nodes: NodeSet,
    /// A pool for each bit of the output.
    pools: Vec<Pool<'a>>,
    ciphertexts: Secret<u64>,
    runs: u64,
    /// From the first round of any stream to the last.
    rounds: Option<Range<Round>>,
}

impl Scheme {
    /// Keys and ciphertexts are bound to `context`, such as a task's digest.
    pub fn new(context: [u8; 32], parameters: Parameters, family: Family) -> Result<Scheme, Error> {
        let tree = match family.points {
            // The top bit is clear in the trees that only pad a key.
            Some(_) => Tree::new(context, 0, family.input_bits.saturating_add(1))?,
            None => Tree::for_comparison(context, 0, family.input_bits)?,
        };
        Ok(Scheme { prf: Prf::new(context, parameters), family, tree })
    }

    /// The function that its streams' masks come from.
    pub fn prf(&self) -> &Prf {
        &self.prf
    }

    /// Enrols a stream: the device keeps the encryptor, and sends the first key to the leader and the second
    /// to the helper.
    pub fn enrol<R: TryCryptoRng + ?Sized>(
        &self,
        function: &Function,
        rng: &mut R,
    ) -> Result<(Encryptor, [FunctionKey; 2]), Error> {
        let (terms, encryptor) = (self.terms(function)?, Encryptor::new(&self.prf, rng)?);
        let mut keys = Role::BOTH.map(|role| FunctionKey { role, trees: Vec::new() });
        for bit in 0..self.family.output_bits() {
            for slot in 0..self.family.trees_per_bit() {
                // No input selects the point 0, of either kind of tree.
                let point = terms.expose().get(slot).map_or(0, |&[point, output]| point * (output >> bit & 1));
                let pair = encryptor.share_at(&self.tree, point, rng)?;
                for (key, tree) in keys.iter_mut().zip(pair) {
                    key.trees.push(tree);
                }
            }
        }
        Ok((encryptor, keys))
    }

    /// Points of the tree, with their outputs.
    fn terms(&self, function: &Function) -> Result<Secret<Vec<[u128; 2]>>, Error> {
        let (terms, real_bit) = match (function, self.family.points) {
            (Function::Points(points), Some(most)) if points.len() <= most.into() => {
                (&points[..], 1 << self.family.input_bits)
            }
            (Function::Below(threshold, output), None) => (&[(*threshold, *output)][..], 0),
            _ => return Err(Error::OutsideFamily),
        };
        for (position, &(input, output)) in terms.iter().enumerate() {
            check_node(input, self.family.input_bits)?;
            if output > self.family.max_output || terms[..position].iter().any(|&(earlier, _)| earlier == input) {
                return Err(Error::OutsideFamily);
            }
        }
        Ok(Secret::new(terms.iter().map(|&(input, output)| [real_bit | input, output.into()]).collect()))
    }

    /// Starts a total of streams' `value`-th values, each times its function at `input`.
    pub fn total(&self, role: Role, input: u128, value: u32) -> Result<Total<'_>, Error> {
        let nodes = self.nodes(input)?;
        let pools = (0..self.family.output_bits()).map(|_| Pool::new(Backend::fastest(), &self.prf, role)).collect();
        Ok(Total { scheme: self, role, value, nodes, pools, ciphertexts: Secret::new(0), runs: 0, rounds: None })
    }

    /// The nodes at which a tree is opened for `input`.
    pub(super) fn nodes(&self, input: u128) -> Result<NodeSet, Error> {
        check_node(input, self.family.input_bits)?;
        match self.family.points {
            Some(_) => NodeSet::new(&self.tree, self.tree.depth(), [(1 << self.family.input_bits | input, 0)]),
            None => NodeSet::across_lanes(&self.tree, self.tree.above(input)?.map(|(depth, node)| (depth, node, 0))),
        }
    }

    pub(super) fn trees(&self) -> usize {
        self.family.output_bits() as usize * self.family.trees_per_bit()
    }
}

impl FunctionKey {
    /// The server that this key is for.
    pub fn role(&self) -> Role {
        self.role
    }
}

impl Total<'_> {
    /// Adds a stream's runs, each of which is a first round and the ciphertexts from there on. After an
    /// error the total is spoilt.
    pub fn add(&mut self, key: &FunctionKey, runs: &[(Round, &[u64])]) -> Result<(), Error> {
        if key.trees.len() != self.scheme.trees() {
            return Err(Error::ForeignKey);
        }
        let mut present = RoundSet::default();
        runs.iter()
            .try_for_each(|&(first, words)| present.insert(rounds(first, words.len())?).map_err(Error::Spent))?;
        let sum = runs.iter().flat_map(|(_, words)| *words).fold(0u64, |sum, &word| sum.wrapping_add(word));
        for (position, tree) in key.trees.iter().enumerate() {
            let bit = position / self.scheme.family.trees_per_bit();
            let share = self.pools[bit].add(tree, &self.nodes, &present)?.wrapping_mul(sum) << bit;
            *self.ciphertexts.expose_mut() = self.ciphertexts.expose().wrapping_add(share);
        }
        self.runs = self.runs.saturating_add(present.runs().len() as u64);
        self.rounds = self
            .rounds
            .take()
            .into_iter()
            .chain(present.hull())
            .reduce(|one, other| one.start.min(other.start)..one.end.max(other.end));
        Ok(())
    }

    /// This server's share, for truncation. The total must be within [`Parameters::max_total`], which only
    /// the caller can know.
    pub fn finish(self) -> Result<u64, Error> {
        let parameters = self.scheme.prf.parameters();
        if self.runs.saturating_mul(self.scheme.family.max_output.into()) > parameters.max_runs() {
            return Err(Error::TooManyRuns);
        }

        let masks = self
            .pools
            .iter()
            .zip(0..)
            .flat_map(|(pool, bit)| pool.masks(self.value, self.rounds.as_slice()).pop().map(|mask| mask << bit));
        Ok(parameters.share(self.role, *self.ciphertexts.expose(), masks.fold(0, u128::wrapping_add)))
    }
}

formatted!(FunctionKey = FunctionKey.secret());

/// Every function of a family has a key of the same length.
impl Encode for FunctionKey {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.role);
        for tree in &self.trees {
            writer.nested(tree);
        }
    }
}

impl DecodeWith<&Scheme> for FunctionKey {
    type Error = DecodeError;

    fn read_fields(scheme: &Scheme, reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        let (role, context) = (reader.get()?, (&scheme.tree, scheme.prf.parameters().dimension()));
        let trees = (0..scheme.trees()).map(|_| VectorKey::decode_with(context, reader.bytes()?));
        Ok(FunctionKey { role, trees: trees.collect::<Result<_, _>>()? })
    }
}

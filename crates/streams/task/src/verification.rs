//! Verified devices: whether a task has them, and the scheme of their checks.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use veilsum_common::Error;
use veilsum_common::text::{quote_list, thousands};
use veilsum_validity::{Bounds, Constraint, Declared, PlainCopy, Scheme, Shape, Term};

use crate::consent::Kind;
use crate::{Consent, Index, Measure, Round, Task, TreeLayout};

/// A tree's first lane is checked at every upload, so it may have no more nodes than this.
const MAX_FIRST_LANE_NODES: u128 = 1 << 16;

/// A deeper lane with more nodes is checked only where a query visits it. Keys are bound to this number.
const FULL_LANE_NODES: usize = 1 << 12;

/// The most work, in AES blocks, for an upload of one round.
const MAX_ROUND_WORK: u64 = 1 << 24;

/// The most work, in AES blocks, that a server does to check one upload.
pub const MAX_UPLOAD_WORK: u64 = 1 << 26;

/// The longest evidence of one upload. A server needs up to 64 times as much memory to check it.
pub const MAX_EVIDENCE_BYTES: usize = 512 << 10;

/// Whether the servers check what devices send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Devices {
    /// Devices prove their keys and readings valid, so none can spoil a total.
    Verified,
    /// Devices send ciphertexts alone.
    Trusted,
}

impl Devices {
    pub(crate) fn from_value(value: &toml::Value) -> Result<Devices, Error> {
        let named =
            [Devices::Verified, Devices::Trusted].into_iter().find(|own| value.as_str() == Some(&own.to_string()));
        named.ok_or_else(|| {
            Error::new(
                "`devices` is neither \"verified\" nor \"trusted\"",
                "write one of these, in quotes and in lower case",
            )
        })
    }
}

impl fmt::Display for Devices {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Devices::Verified => "verified",
            Devices::Trusted => "trusted",
        })
    }
}

impl Task {
    /// Whether this version's devices are verified. A file that does not say has those of its deployment, or of the version
    /// before it, and otherwise verified ones.
    pub fn devices(&self) -> Devices {
        self.devices
    }

    /// The first round whose devices are verified, if any are.
    #[doc(hidden)]
    pub fn verified_from(&self) -> Option<Round> {
        self.versions().find(|version| version.devices == Devices::Verified).map(Task::start)
    }

    /// This first version, in a deployment whose servers were set up with `devices`.
    #[doc(hidden)]
    pub fn deployed_with(self, devices: Devices) -> Result<Task, Error> {
        match self.stated_devices.filter(|&stated| stated != devices) {
            None => Ok(Task { devices, ..self }),
            Some(stated) => Err(Error::new(
                format!("the task says devices = \"{stated}\", and the servers were set up with {devices} ones"),
                "give every party the same task file, which after an amendment is first-task.toml",
            )),
        }
    }

    /// The same task for whoever makes all its ciphertexts itself, and so has nothing to check.
    #[doc(hidden)]
    pub fn without_checks(&self) -> Task {
        Task { devices: Devices::Trusted, ..self.clone() }
    }

    /// The scheme of the checks, if its devices are verified. Fails if they are and cannot be.
    #[doc(hidden)]
    pub fn checks(&self) -> Result<Option<&Scheme>, Error> {
        let or_trust = |problem: Error| {
            let fix = "or, if you control every device, put devices = \"trusted\" at the top of the task";
            Error::new(problem.cause(), format!("{}; {fix}", problem.fix()))
        };
        (self.devices == Devices::Verified).then(|| self.scheme().map_err(or_trust)).transpose()
    }

    /// Whether its devices are verified, and some lane is checked only by the queries that visit it.
    #[doc(hidden)]
    pub fn has_wide_lanes(&self) -> bool {
        self.checks().ok().flatten().is_some_and(|scheme| scheme.shapes().iter().any(|shape| shape.has_wide_lanes()))
    }

    /// How many rounds of all measures an upload may have for the servers to check it, whatever its gaps.
    #[doc(hidden)]
    pub fn most_checked_rounds(&self) -> Option<usize> {
        let (scheme, round) = (self.checks().ok()??, (0..self.measures.len() as u16).map(|measure| (measure, 1)));
        let by_work = MAX_UPLOAD_WORK / scheme.upload_work(round.clone());
        Some((by_work as usize).min(MAX_EVIDENCE_BYTES / scheme.evidence_len(round)))
    }

    /// The scheme that its checks have, or would have if its devices were verified.
    #[doc(hidden)]
    pub fn scheme(&self) -> Result<&Scheme, Error> {
        self.scheme.get_or_init(|| self.make_scheme()).as_ref().map_err(Error::clone)
    }

    fn make_scheme(&self) -> Result<Scheme, Error> {
        if self.lattice.is_some() {
            return Err(unverifiable("the lattice scheme has no checks", "remove `scheme` under [consent]"));
        }
        let too_costly = || {
            let fix = "use fewer measures, buckets or indexes, or lower `max` under [consent]";
            unverifiable("checking one round of every measure would take over 2^24 AES blocks, or 512 KiB", fix)
        };
        let (mut shapes, mut constraints, mut nodes) = (Vec::new(), Vec::new(), 0);
        for index in &self.indexes {
            let shape = Arc::new(Shape::new(&index.tree_layouts()[0].tree, self.declared(index)?, FULL_LANE_NODES));
            // The scheme's own count needs all the shapes, and these could fill the memory first.
            nodes += (shape.full_nodes() * index.tree_layouts().len()) as u64;
            if nodes > MAX_ROUND_WORK / 8 {
                return Err(too_costly());
            }
            constraints.extend(self.constraints(index, &shape));
            shapes.extend(index.tree_layouts().iter().map(|_| Arc::clone(&shape)));
        }
        let positions = 0..self.measures.len() as u16;
        let measures = positions.clone().map(|position| self.plain_copies(position)).collect();
        let (scheme, round) = (Scheme::new(self.digest, shapes, measures, constraints), positions.map(|own| (own, 1)));
        if scheme.upload_work(round.clone()) > MAX_ROUND_WORK || scheme.evidence_len(round) > MAX_EVIDENCE_BYTES {
            return Err(too_costly());
        }
        Ok(scheme)
    }

    /// The points that a stream may have in an index's trees.
    fn declared(&self, index: &Index) -> Result<Declared, Error> {
        if index.label.as_ref().is_some_and(|field| field.declared().is_none()) {
            let fix = "list them under [consent], as in labels = [\"study-7\", \"billing\"]";
            return Err(unverifiable("the task does not declare its labels of consent", fix));
        }
        let (tree, (tail_bits, last_tail)) = (&index.tree_layouts()[0].tree, index.laned_field());
        let plain = &index.attributes()[..index.attributes().len() - usize::from(index.has_laned_attribute())];
        let plain = || plain.iter().map(|&position| &self.attributes[position]);
        let mut heads: Vec<u128> = index.label.as_ref().map_or(vec![0], |field| field.values().collect());

        let tails = (last_tail >> (tree.depth() - tree.lanes()[0])) + 1;
        let nodes = plain().map(|attribute| attribute.null_code() + 1).chain([tails]);
        let nodes = nodes.fold(heads.len() as u128, |nodes, codes| nodes.saturating_mul(codes.into()));
        if nodes > MAX_FIRST_LANE_NODES {
            let names = quote_list(index.attributes().iter().map(|&position| &self.attributes[position].name));
            let [nodes, limit] = [nodes, MAX_FIRST_LANE_NODES].map(thousands);
            let fixes = [
                (index.attributes().len() > 1, "split its attributes over several [[indexes]], or "),
                (tail_bits == 0 && index.attributes().len() == 1, "let its attribute have lanes, or "),
                (index.label.is_some(), "declare fewer labels, or "),
            ];
            let fix: String = fixes.into_iter().filter_map(|(helps, fix)| helps.then_some(fix)).collect();
            return Err(unverifiable(
                format_args!(
                    "the index [{names}] has {nodes} nodes to check for each reading, and the limit is {limit}"
                ),
                &format!("{fix}declare fewer values"),
            ));
        }
        for attribute in plain() {
            let codes =
                |head: u128| head << attribute.bits()..=head << attribute.bits() | u128::from(attribute.null_code());
            heads = heads.into_iter().flat_map(codes).collect();
        }
        Ok(Declared { heads, tail_bits, last_tail })
    }

    /// What keeps a policy of consent from counting twice for one request, or negatively.
    fn constraints(&self, index: &Index, shape: &Shape) -> Vec<Constraint> {
        let depth = index.tree_layouts()[0].tree.depth() - shape.unchecked_levels();
        let between = |pair: &[TreeLayout], shift: u32, bits: u32| {
            [0, 1].map(|side| Term { tree: pair[side].number, is_negative: side == 1, shift, bits }).to_vec()
        };
        match (&index.label, self.consent().map(|consent| &consent.kind)) {
            // Labels fall from each tree to the next, and only padding, which is zero, may repeat.
            (Some(field), _) => {
                let falls = |pair: &[TreeLayout]| {
                    let mut terms = between(pair, depth - field.bits(), field.bits());
                    terms.push(Term { tree: pair[1].number, is_negative: true, shift: depth - 1, bits: 1 });
                    Constraint { bounds: Bounds::new(0..=(1 << field.bits()) - 1), terms }
                };
                index.tree_layouts().windows(2).map(falls).collect()
            }
            // An interval's two trees have the same attributes, and its end is not before its start.
            (None, Some(Kind::Between(_))) => {
                let (pair, bits) = (index.tree_layouts(), index.laned_field().0 - shape.unchecked_levels());
                vec![
                    Constraint { bounds: Bounds::new(0..=0), terms: between(pair, bits, depth - bits) },
                    Constraint { bounds: Bounds::new(0..=(1 << bits) - 1), terms: between(pair, 0, bits) },
                ]
            }
            (None, _) => Vec::new(),
        }
    }

    /// All trees share one copy of each part. Only a weighted value has one for each label, since the weights differ.
    fn plain_copies(&self, position: u16) -> veilsum_validity::Measure {
        let (measure, mut copies) = (&self.measures[usize::from(position)], Vec::new());
        for part in 0..measure.parts() {
            let weight = self.consent().and_then(Consent::max_weight).filter(|_| part == 0);
            let bounds = Bounds::new(weighted(measure.range_of(part), weight.unwrap_or(1).into()));
            let (first, value) = (copies.len(), Measure::value_number(position, part));
            for layout in self.tree_layouts() {
                let own = first + if weight.is_some() { layout.slot } else { 0 };
                copies.resize(copies.len().max(own + 1), PlainCopy { bounds, value, trees: Vec::new() });
                copies[own].trees.push((layout.number, self.first_word(position, part, layout)));
            }
        }
        veilsum_validity::Measure { width: self.width(position), copies }
    }
}

/// A range that takes in each value of `range` under each weight from 1 to `max_weight`.
fn weighted(range: RangeInclusive<i64>, max_weight: i64) -> RangeInclusive<i64> {
    let (low, high) = range.into_inner();
    low.min(low * max_weight)..=high.max(high * max_weight)
}

fn unverifiable(cause: impl fmt::Display, fix: &str) -> Error {
    Error::new(format!("the task's devices cannot be verified: {cause}"), fix)
}

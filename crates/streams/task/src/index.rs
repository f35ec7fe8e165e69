//! The trees that a stream's attributes and consent are hidden in.
//!
//! Two trees cannot be ANDed without talking, so each holds both: a label if consent has labels, then one
//! index's attributes, then a threshold if consent has one. Only its last field can have lanes. A policy
//! takes several trees, whose totals add up: one for each label, or for each end of an interval.

use std::ops::{Range, RangeInclusive};

use serde::Deserialize;
use veilsum_common::Error;
use veilsum_common::text::{fold, quote, quote_list};
use veilsum_sfss::Tree;
use veilsum_wire::{LabelField, count_below};

use crate::consent::Kind;
use crate::{Attribute, Code, Consent, Request};

/// Levels between two lanes. Each lane costs 8 bytes for each value, and up to 30 nodes for each range.
const LANE_SPACING: u32 = 4;

const MAX_TREES: usize = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Section {
    attributes: Vec<String>,
}

/// Attributes that a query can use together.
#[derive(Clone, Debug)]
pub struct Index {
    /// Positions in the task, in the order of the tree's levels.
    pub(crate) attributes: Vec<usize>,
    /// The levels of each.
    bits: Vec<u32>,
    /// The NULL code of the last one, if that has lanes.
    pub(crate) laned_null: Option<Code>,
    /// The number of requests, if consent has thresholds.
    thresholds: Option<Code>,
    pub(crate) label: Option<LabelField>,
    tree_layouts: Vec<TreeLayout>,
}

/// One of an index's trees. They have the same shape, and a query visits the same nodes in each.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TreeLayout {
    /// The tree.
    pub tree: Tree,
    /// The tree's position among all the task's trees.
    pub number: usize,
    /// The lanes of all the trees before it.
    pub lanes_before: usize,
    /// What its sums of values are multiplied by.
    pub for_values: i64,
    /// What its counts, and its other sums, are multiplied by.
    pub for_counts: i64,
    /// Which label, or which end of an interval, it holds.
    pub(crate) slot: usize,
    /// Under the lattice scheme, the bit of a weight that it stands for.
    pub(crate) weight_bit: Option<u32>,
}

/// The attributes of each index: those declared, or else all.
pub(crate) fn attribute_lists(
    sections: Option<Vec<Section>>,
    attributes: &[Attribute],
) -> Result<Vec<Vec<usize>>, Error> {
    let Some(sections) = sections.filter(|sections| !sections.is_empty()) else {
        return Ok(vec![(0..attributes.len()).collect()]);
    };
    let find = |name: &String| {
        attributes.iter().position(|attribute| fold(&attribute.name) == fold(name)).ok_or_else(|| {
            let names = quote_list(attributes.iter().map(|attribute| &attribute.name));
            Error::new(format!("there is no attribute {}", quote(name)), format!("name some of: {names}"))
        })
    };
    let mut lists = Vec::new();
    for section in sections {
        let mut list: Vec<usize> = section.attributes.iter().map(find).collect::<Result<_, _>>()?;
        list.sort_unstable();
        if !list.is_sorted_by(|one, next| one < next) || lists.contains(&list) {
            return Err(Error::new(
                format!("the index of {} repeats an attribute or another index", quote_list(&section.attributes)),
                "list each once",
            ));
        }
        lists.push(list);
    }
    lists.sort_unstable();
    match (0..attributes.len()).find(|position| !lists.iter().any(|list| list.contains(position))) {
        Some(unused) => {
            let cause =
                format!("the attribute {} is in no index, so no query could use it", quote(&attributes[unused].name));
            Err(Error::new(cause, "add it to one, or remove it"))
        }
        None => Ok(lists),
    }
}

impl Index {
    /// An index without its trees and its label, which need the task's digest. Its widest attribute that asks for lanes
    /// gets them, unless a threshold needs that place.
    pub(crate) fn new(mut positions: Vec<usize>, attributes: &[Attribute], consent: Option<&Consent>) -> Index {
        let thresholds = match consent.map(|consent| &consent.kind) {
            Some(Kind::Below(requests) | Kind::Between(requests)) => Some(count_below(requests, *requests.end()) + 1),
            _ => None,
        };
        let wanting =
            positions.iter().copied().filter(|&position| attributes[position].has_lanes && thresholds.is_none());
        let laned = wanting.max_by_key(|&position| attributes[position].null_code());
        positions.sort_by_key(|&position| Some(position) == laned);
        let bits = positions.iter().map(|&position| attributes[position].bits()).collect();
        let laned_null = laned.map(|position| attributes[position].null_code());
        Index { attributes: positions, bits, laned_null, thresholds, label: None, tree_layouts: Vec::new() }
    }

    /// Gives every index its trees.
    pub(crate) fn lay_out_trees(
        indexes: &mut [Index],
        digest: [u8; 32],
        consent: Option<&Consent>,
        is_lattice: bool,
    ) -> Result<(), Error> {
        let (mut number, mut lanes_before) = (0, 0);
        for index in indexes {
            for (slot, weight_bit, [for_values, for_counts]) in roles(consent, is_lattice) {
                if number == MAX_TREES {
                    return Err(Error::new(
                        format!("the task needs more than {MAX_TREES} trees"),
                        "declare fewer indexes, or lower `max` under [consent]",
                    ));
                }
                let tree = index.tree(digest, number, is_lattice)?;
                let lanes = tree.lanes().len();
                index.tree_layouts.push(TreeLayout {
                    tree,
                    number,
                    lanes_before,
                    for_values,
                    for_counts,
                    slot,
                    weight_bit,
                });
                (number, lanes_before) = (number + 1, lanes_before + lanes);
            }
        }
        Ok(())
    }

    fn tree(&self, digest: [u8; 32], number: usize, is_lattice: bool) -> Result<Tree, Error> {
        let threshold_bits = self.thresholds.map_or(0, bits_of);
        let depth = self.bits.iter().sum::<u32>() + threshold_bits + self.label.as_ref().map_or(0, LabelField::bits);
        let (laned_bits, _) = self.laned_field();
        // The lattice scheme's lanes take no ciphertexts. The top stretch may be a level longer, to take NULL's bit.
        let (spacing, lanes) = if is_lattice && self.thresholds.is_some() {
            (1, laned_bits)
        } else {
            (LANE_SPACING, (laned_bits + 2) / LANE_SPACING)
        };
        let plain = Tree::new(digest, number as u32, depth);
        plain.and_then(|tree| (1..lanes).map(|lane| depth - lane * spacing).try_fold(tree, Tree::with_lane)).map_err(
            |_| {
                Error::new(
                    format!(
                        "the attributes and any consent take {depth} bits together, and the limit is {}",
                        Tree::MAX_DEPTH
                    ),
                    "split the attributes over several [[indexes]], drop one, or narrow its range",
                )
            },
        )
    }

    /// The positions of its attributes in the task, in the order of the tree's levels.
    pub fn attributes(&self) -> &[usize] {
        &self.attributes
    }

    /// Whether the last of them has lanes.
    pub fn has_laned_attribute(&self) -> bool {
        self.laned_null.is_some()
    }

    /// The bits and the last code of the field that has the lanes, which is the last. Both are zero if there is none.
    pub(crate) fn laned_field(&self) -> (u32, Code) {
        let last_code = self.laned_null.or(self.thresholds).unwrap_or(0);
        (bits_of(last_code), last_code)
    }

    /// The index's trees. There is at least one.
    pub fn tree_layouts(&self) -> &[TreeLayout] {
        &self.tree_layouts
    }

    /// `above`, followed by the codes of the first `count` attributes.
    fn path(&self, above: u128, codes: &[Code], count: usize) -> u128 {
        let fields = self.attributes.iter().zip(&self.bits).take(count);
        fields.fold(above, |path, (&position, bits)| path << bits | u128::from(codes[position]))
    }

    /// The nodes, each as a depth and a node, of the streams that have these `codes` and admit `request`.
    /// An attribute with lanes may have any of `laned`. There are none for a label that the task does not declare.
    pub fn nodes(
        &self,
        request: Option<Request>,
        codes: &[Code],
        laned: &Range<Code>,
    ) -> impl Iterator<Item = (u32, u128)> {
        let (request, count) = (request.map_or(0, |Request(request)| request), self.bits.len());
        let spelt = self.label.as_ref().map_or(Some(0), |field| field.spell(request));
        let label = spelt.unwrap_or(0);
        let (above, field, last_code): (u128, RangeInclusive<Code>, Code) = match (self.thresholds, self.laned_null) {
            (Some(thresholds), _) => (self.path(label, codes, count), request + 1..=thresholds, thresholds),
            (_, Some(null)) => (self.path(label, codes, count - 1), laned.start..=laned.end - 1, null),
            _ => (self.path(label, codes, count), 0..=0, 0),
        };
        let (tree, bits) = (&self.tree_layouts[0].tree, bits_of(last_code));
        let point = move |code: Code| above << bits | u128::from(code);
        // No stream lies past the last code, so a node may reach beyond it.
        let end = if *field.end() == last_code { (1 << bits) - 1 } else { *field.end() };
        let has_streams =
            move |&(depth, node): &(u32, u128)| spelt.is_some() && node << (tree.depth() - depth) <= point(last_code);
        tree.cover(point(*field.start())..=point(end)).take_while(has_streams)
    }
}

/// For each of an index's trees: its slot, its bit of a weight, and its two factors.
fn roles(consent: Option<&Consent>, is_lattice: bool) -> Vec<(usize, Option<u32>, [i64; 2])> {
    match consent.map(|consent| &consent.kind) {
        None | Some(Kind::Below(_)) => vec![(0, None, [1, 1])],
        Some(Kind::Between(_)) => vec![(0, None, [1, 1]), (1, None, [-1, -1])],
        Some(&Kind::Labels { most, max_weight }) => {
            // One ciphertext serves all the lattice scheme's trees, so it cannot carry a label's weight.
            let bits = max_weight.filter(|_| is_lattice).map_or(0, |weight| bits_of(weight.into()));
            let of_slot = |slot: usize| {
                let by_bit = (0..bits).map(move |bit| (slot, Some(bit), [1 << bit, 0]));
                [(slot, None, [i64::from(bits == 0), 1])].into_iter().chain(by_bit)
            };
            (0..most.into()).flat_map(of_slot).collect()
        }
    }
}

fn bits_of(largest: Code) -> u32 {
    Code::BITS - largest.leading_zeros()
}

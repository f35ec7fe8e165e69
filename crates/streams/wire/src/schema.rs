//! What a stream sends under one version of a task: a point in each tree, and for each reading a word for each part, tree
//! and lane.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use veilsum_common::Digest;
use veilsum_core::{Secret, fields, variants};
use veilsum_sfss::Tree;

use crate::{Code, Policy, count_below};

/// The values that an attribute can take, besides NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Named categories.
    Categories(Vec<String>),
    /// Integers; at most 2^32 of them.
    Integers(RangeInclusive<i64>),
}

variants!(Domain, "domain" { 0 => Categories(values), 1 => Integers(range) });

/// The spellings of false and of true, in any letter case. A column of floats has the last.
const TRUTHS: [[&str; 2]; 6] = [["false", "true"], ["no", "yes"], ["0", "1"], ["f", "t"], ["n", "y"], ["0.0", "1.0"]];

/// Reads a Boolean, such as `true`, `No` or `1`.
pub fn truth(text: &str) -> Option<bool> {
    let position = TRUTHS.as_flattened().iter().position(|word| word.eq_ignore_ascii_case(text.trim_ascii()))?;
    Some(position % 2 == 1)
}

impl Domain {
    /// A Boolean's values. To a device they are two categories, whose codes are 0 for false and 1 for true.
    pub fn booleans() -> Domain {
        Domain::Categories(TRUTHS[0].map(String::from).into())
    }

    /// The code of NULL, which is also the number of other values.
    pub fn null_code(&self) -> Code {
        match self {
            Domain::Categories(values) => values.len() as Code,
            Domain::Integers(range) => range.end().abs_diff(*range.start()) + 1,
        }
    }
}

/// An attribute or a dimension.
#[derive(Clone, Debug)]
pub struct Column {
    /// Its name in SQL.
    pub name: String,
    /// Its values.
    pub domain: Domain,
}

fields!(Column { name, domain });

/// How a measure's readings in one round become its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rule {
    /// There is only one.
    #[default]
    Single,
    /// They are added up.
    Sum,
    /// Their mean.
    Mean,
    /// The one with the latest time.
    Last,
    /// The lowest.
    Min,
    /// The highest.
    Max,
    /// Those that name the measure are counted.
    Count,
    /// All readings are counted.
    CountAll,
    /// They are a register's, whose rise in a round only a later reading can tell.
    Register,
}

variants!(Rule, "rule" {
    0 => Single, 1 => Sum, 2 => Mean, 3 => Last, 4 => Min, 5 => Max, 6 => Count, 7 => CountAll, 8 => Register
});

/// A measure, in every cell of the dimensions.
#[derive(Clone, Debug)]
pub struct Quantity {
    /// Its name in SQL. The marker of rows has none.
    pub name: String,
    /// Values are whole multiples, or *units*, of `10^-decimals`.
    pub decimals: u32,
    /// The values allowed in one round, in units.
    pub range: RangeInclusive<i64>,
    /// How its readings are combined.
    pub rule: Rule,
    /// Whether each value goes with its square.
    pub has_squares: bool,
    /// For each of these, a value goes with whether it lies below. With dimensions the last is [`Quantity::ABSENT`].
    pub edges: Vec<i64>,
}

fields!(Quantity { name, decimals, range, rule, has_squares, edges });

impl Quantity {
    /// Stands for no value in a cell. It lies below no edge, and all its parts are 0.
    pub const ABSENT: i64 = i64::MAX;

    /// How many numbers a device makes of each value: itself, any square, and one for each edge.
    pub fn parts(&self) -> usize {
        1 + usize::from(self.has_squares) + self.edges.len()
    }

    /// Whether it is sent where it has no value too. Its last part then tells whether it has one.
    pub fn has_presence(&self) -> bool {
        self.edges.last() == Some(&Quantity::ABSENT)
    }

    /// What a device sends for a round in which it has no reading. A mean or a gauge has no such value.
    pub fn filler(&self) -> Option<i64> {
        let adds_up = matches!(self.rule, Rule::Sum | Rule::Count | Rule::CountAll);
        if self.has_presence() { Some(Quantity::ABSENT) } else { (adds_up && self.range.contains(&0)).then_some(0) }
    }

    /// A part of a value that is within the range, or absent.
    pub fn part_of(&self, part: usize, value: i64) -> i64 {
        let present = value * i64::from(value != Quantity::ABSENT);
        match part.checked_sub(1 + usize::from(self.has_squares)) {
            Some(edge) => (value < self.edges[edge]).into(),
            None if part == 0 => present,
            None => present * present,
        }
    }

    /// The nearest value that can be sent.
    pub fn clamp(&self, value: i64) -> i64 {
        let is_absent = value == Quantity::ABSENT && self.has_presence();
        if is_absent { value } else { value.max(*self.range.start()).min(*self.range.end()) }
    }

    /// The number that keeps the masks of a part of the measure at this position apart from all others.
    pub fn value_number(measure: u16, part: usize) -> u32 {
        (part as u32) << 16 | u32::from(measure)
    }
}

/// One tree, and what a stream's point in it is made of: any label, then some attributes, then any threshold.
#[derive(Clone, Debug)]
pub struct TreeSpec {
    /// The tree.
    pub tree: Tree,
    /// The lanes of all the trees before it.
    pub lanes_before: usize,
    /// The positions of its attributes in the task, in the order of its levels.
    pub attributes: Vec<usize>,
    /// Which label, or which end of an interval, it holds.
    pub slot: usize,
    /// Under the lattice scheme, the bit of a weight that it stands for.
    pub weight_bit: Option<u32>,
}

fields!(TreeSpec { tree, lanes_before, attributes, slot, weight_bit });

/// The part of a task that gives keys and ciphertexts their meaning.
#[derive(Clone, Debug)]
pub struct Schema {
    /// The version's digest.
    pub digest: Digest,
    /// The attributes, sorted by name.
    pub attributes: Vec<Column>,
    /// What streams can consent to.
    pub policy: Policy,
    /// The dimensions, sorted by name.
    pub dimensions: Vec<Column>,
    /// The measures, sorted by name. With dimensions the first is the marker of rows, and each is sent for every cell.
    pub quantities: Vec<Quantity>,
    /// The trees of all indexes. There is at least one.
    pub trees: Vec<TreeSpec>,
}

fields!(Schema { digest, attributes, policy, dimensions, quantities, trees });

impl Schema {
    /// How many combinations of categories the dimensions have, counting NULL.
    pub fn cells(&self) -> usize {
        self.dimensions.iter().map(|dimension| dimension.domain.null_code() as usize + 1).product()
    }

    /// How many measures are sent. The one at position `p` is quantity `p / cells` in cell `p % cells`.
    pub fn measures(&self) -> usize {
        self.quantities.len() * self.cells()
    }

    /// The quantity of the measure at this position.
    pub fn quantity(&self, measure: u16) -> &Quantity {
        &self.quantities[usize::from(measure) / self.cells()]
    }

    /// The words in one round of the measure at this position, under the lanes scheme.
    pub fn width(&self, measure: u16) -> usize {
        self.quantity(measure).parts() * self.trees.last().map_or(0, |last| last.lanes_before + last.tree.lanes().len())
    }

    /// Where, among these words, a part has its first lane in a tree. Its other lanes follow.
    pub fn first_word(&self, measure: u16, part: usize, tree: &TreeSpec) -> usize {
        tree.lanes_before * self.quantity(measure).parts() + part * tree.tree.lanes().len()
    }

    /// A stream's point in each tree, with the weight of the label there; or `None` if the codes are not the task's. They are
    /// one for each attribute, and then those of its consent.
    pub fn points(&self, codes: &[Code]) -> Option<Vec<(u128, u32)>> {
        let (attributes, policy) = codes.split_at_checked(self.attributes.len())?;
        let is_valid = policy.len() == self.policy.code_count()
            && self.policy.admits(policy)
            && self.attributes.iter().zip(attributes).all(|(own, &code)| code <= own.domain.null_code());
        let policy = is_valid.then(|| self.in_order_of_trees(policy))?;
        Some(self.trees.iter().map(|tree| self.point(tree, attributes, policy.expose())).collect())
    }

    /// Declared labels go into their trees in falling order, by which a verified device shows that none is there twice.
    fn in_order_of_trees(&self, policy: &[Code]) -> Secret<Vec<Code>> {
        let mut policy = Secret::new(policy.to_vec());
        if let Policy::Labels { field, .. } = &self.policy
            && field.declared().is_some()
        {
            let spelt = |&[weight, hash]: &[Code; 2]| field.spell(hash).filter(|_| weight != 0);
            let labels: &mut [[Code; 2]] = policy.expose_mut().as_chunks_mut().0;
            // There are at most 64, and the library's sort takes kilobytes of a small device's flash.
            for end in 1..labels.len() {
                let place = labels[..end].partition_point(|earlier| spelt(earlier) >= spelt(&labels[end]));
                (place..end).for_each(|moved| labels.swap(moved, end));
            }
        }
        policy
    }

    fn point(&self, tree: &TreeSpec, attributes: &[Code], policy: &[Code]) -> (u128, u32) {
        let append =
            |path: u128, code: Code, last: Code| path << (Code::BITS - last.leading_zeros()) | u128::from(code);
        let path = |above: u128| {
            let field =
                |path: u128, &own: &usize| append(path, attributes[own], self.attributes[own].domain.null_code());
            tree.attributes.iter().fold(above, field)
        };
        match &self.policy {
            Policy::None => (path(0), 1),
            Policy::Below(requests) | Policy::Between(requests) => {
                (append(path(0), policy[tree.slot], count_below(requests, *requests.end()) + 1), 1)
            }
            Policy::Labels { field, .. } => {
                let (weight, hash) = (policy[2 * tree.slot], policy[2 * tree.slot + 1]);
                let is_real = tree.weight_bit.map_or(u64::from(weight != 0), |bit| weight >> bit & 1);
                (path(u128::from(is_real) * field.spell(hash).unwrap_or(0)), weight.max(1) as u32)
            }
        }
    }
}

//! Planner to both servers: a query as leaves, rounds and weights.

use std::ops::Range;

use sha2::{Digest as _, Sha256};
use veilsum_common::Digest;
use veilsum_core::codec::{Decode, DecodeError, Encode, Field, Reader, Writer, require};
use veilsum_core::{fields, formatted};
use veilsum_sfss::Round;
use veilsum_task::Version;

use crate::Protection;

/// Leaves, or rounds, that a query treats alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    /// The `GROUP BY` group that they belong to.
    pub group: u32,
    /// Their row, or column, in each total's table of weights.
    pub profile: u32,
}

fields!(Class { group, profile });

/// A node under which the query treats all streams alike, and so a leaf of its walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    /// The depth of its lane.
    pub depth: u8,
    /// The node's number in its lane.
    pub point: u128,
    /// The position of the node's class in [`Plan::leaf_classes`].
    pub class: u32,
}

fields!(Leaf { depth, point, class });

impl Leaf {
    /// The leaf's path from the root, in the top bits. Leaves are in the order of these.
    pub fn path(&self) -> u128 {
        self.point.checked_shl(u128::BITS.wrapping_sub(self.depth.into())).unwrap_or(0)
    }
}

/// The selected nodes in an earlier version of the task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Walk {
    /// The version's number.
    pub version: Version,
    /// The position, in that version, of the index whose trees are walked.
    pub index: u16,
    /// The nodes, in order.
    pub leaves: Vec<Leaf>,
}

fields!(Walk { version, index, leaves });

/// Consecutive rounds that the query selects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The rounds; never empty.
    pub rounds: Range<Round>,
    /// The position of the rounds' class in [`Plan::time_classes`].
    pub class: u32,
}

fields!(Segment { rounds, class } if |segment| require(!segment.rounds.is_empty(), "range of rounds"));

/// What a total adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Statistic {
    /// The values of the measure at this position in the task.
    Sum(u16),
    /// The squares of this measure's values.
    Squares(u16),
    /// The number of this measure's values.
    Values(u16),
    /// One for each value of that measure in its buckets from the first number up to the second.
    Buckets(u16, [u16; 2]),
    /// One for each stream and round with a value of any measure.
    Rows,
    /// One for each stream that has a row whose weight is not zero, with a value of this measure if
    /// one is given.
    Streams(Option<u16>),
}

impl Field<'_> for Statistic {
    fn write(&self, writer: &mut Writer) {
        let kind: u8 = match self {
            Statistic::Sum(_) => 0,
            Statistic::Values(_) => 1,
            Statistic::Rows => 2,
            Statistic::Streams(None) => 3,
            Statistic::Streams(Some(_)) => 4,
            Statistic::Squares(_) => 5,
            Statistic::Buckets(..) => 6,
        };
        writer.put(&(kind, self.measure().unwrap_or(0)));
        if let Statistic::Buckets(_, ends) = self {
            writer.put_all(ends);
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(match reader.get::<(u8, u16)>()? {
            (0, measure) => Statistic::Sum(measure),
            (1, measure) => Statistic::Values(measure),
            (2, 0) => Statistic::Rows,
            (3, 0) => Statistic::Streams(None),
            (4, measure) => Statistic::Streams(Some(measure)),
            (5, measure) => Statistic::Squares(measure),
            (6, measure) => Statistic::Buckets(measure, [reader.get()?, reader.get()?]),
            _ => return Err(DecodeError::Invalid("statistic")),
        })
    }
}

impl Statistic {
    /// The position of the measure that a stream must have in order to count, if there is one.
    pub fn measure(self) -> Option<u16> {
        match self {
            Statistic::Sum(measure)
            | Statistic::Squares(measure)
            | Statistic::Values(measure)
            | Statistic::Buckets(measure, _) => Some(measure),
            Statistic::Streams(measure) => measure,
            Statistic::Rows => None,
        }
    }

    /// The same statistic of another measure, if it has one.
    pub fn of(self, measure: u16) -> Statistic {
        match self {
            Statistic::Sum(_) => Statistic::Sum(measure),
            Statistic::Squares(_) => Statistic::Squares(measure),
            Statistic::Values(_) => Statistic::Values(measure),
            Statistic::Buckets(_, ends) => Statistic::Buckets(measure, ends),
            Statistic::Streams(own) => Statistic::Streams(own.and(Some(measure))),
            Statistic::Rows => Statistic::Rows,
        }
    }
}

/// One number in every row of the answer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Total {
    /// What is added up.
    pub statistic: Statistic,
    /// What each term is multiplied by first: for each leaf profile, a weight for each time profile.
    pub weights: Vec<i64>,
    /// The rising positions of later measures whose same statistic is added too, as for several cells of a task's
    /// dimensions. Their total then takes one noise, and the analyst does not get its parts.
    pub further_measures: Vec<u16>,
}

// A plan has the further measures of all its totals at its end, and only from version 3.
impl Field<'_> for Total {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.statistic);
        writer.put(&self.weights);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Total::new(reader.get()?, reader.get()?))
    }
}

impl Total {
    /// A total with no further measures.
    pub fn new(statistic: Statistic, weights: Vec<i64>) -> Total {
        Total { statistic, weights, further_measures: Vec::new() }
    }

    /// The statistics that it adds up: its own, and the same of each further measure.
    pub fn statistics(&self) -> impl Iterator<Item = Statistic> {
        [self.statistic].into_iter().chain(self.further_measures.iter().map(|&measure| self.statistic.of(measure)))
    }

    /// Distinct streams do not add up over measures, and no measure may count twice.
    fn has_valid_measures(&self) -> bool {
        let adds_up = !matches!(self.statistic, Statistic::Rows | Statistic::Streams(_));
        self.further_measures.is_empty()
            || (adds_up && self.statistics().map(Statistic::measure).is_sorted_by(|one, next| one < next))
    }
}

/// What servers compute for a query. Its answer has a row for each leaf group and time group, with
/// the time group changing fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The digest of the version of the task that it is planned on.
    pub task: Digest,
    /// The position of the index whose trees are walked.
    pub index: u16,
    /// The selected nodes, in order.
    pub leaves: Vec<Leaf>,
    /// The classes of the leaves.
    pub leaf_classes: Vec<Class>,
    /// The selected rounds, in order and never overlapping.
    pub segments: Vec<Segment>,
    /// The classes of the segments.
    pub time_classes: Vec<Class>,
    /// The numbers in each row.
    pub totals: Vec<Total>,
    /// What is done to them before they leave the servers.
    pub protection: Protection,
    /// The nodes in each earlier version whose rounds the query may select, oldest first. All versions share the classes.
    pub earlier: Vec<Walk>,
}

// A paid question is known by its plan's digest, so a plan is written in the lowest version that can hold it.
formatted!(Plan = Plan.versions(1..=3));

impl Encode for Plan {
    fn version(&self) -> u8 {
        if self.totals.iter().any(|total| !total.further_measures.is_empty()) {
            return 3;
        }
        1 + u8::from(!self.earlier.is_empty())
    }

    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&(self.task, self.index));
        writer.put(&self.leaves);
        writer.put(&self.leaf_classes);
        writer.put(&self.segments);
        writer.put(&self.time_classes);
        writer.put(&self.totals);
        writer.put(&self.protection);
        if self.version() > 1 {
            writer.put(&self.earlier);
        }
        if self.version() > 2 {
            for total in &self.totals {
                writer.put(&total.further_measures);
            }
        }
    }
}

impl Decode<'_> for Plan {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<Plan, DecodeError> {
        let mut plan = Plan {
            task: reader.get()?,
            index: reader.get()?,
            leaves: reader.get()?,
            leaf_classes: reader.get()?,
            segments: reader.get()?,
            time_classes: reader.get()?,
            totals: reader.get()?,
            protection: reader.get()?,
            earlier: if version == 1 { Vec::new() } else { reader.get()? },
        };
        if version > 2 {
            for total in &mut plan.totals {
                total.further_measures = reader.get()?;
            }
        }
        require(plan.version() == version, if version > 2 { "further measures" } else { "earlier versions" })?;
        check_parts(&plan).map(|()| plan)
    }
}

fn distinct(classes: &[Class], field: impl Fn(&Class) -> u32) -> usize {
    classes.iter().map(|class| field(class) as usize + 1).max().unwrap_or(0)
}

impl Plan {
    /// Identifies an encoded plan, and through it the task.
    pub fn digest(encoded: &[u8]) -> Digest {
        Sha256::digest(encoded).into()
    }

    /// How many groups the leaves form.
    pub fn leaf_groups(&self) -> usize {
        distinct(&self.leaf_classes, |class| class.group)
    }

    /// How many groups the segments form.
    pub fn time_groups(&self) -> usize {
        distinct(&self.time_classes, |class| class.group)
    }

    /// How many rows its answer has.
    pub fn rows(&self) -> usize {
        self.leaf_groups().saturating_mul(self.time_groups())
    }

    /// How many words its rows have in all.
    pub fn words(&self) -> usize {
        self.rows().saturating_mul(self.totals.len())
    }

    /// How many of its totals, which are the last ones, are gates.
    pub fn gates(&self) -> usize {
        let Protection::CountThresholds(thresholds) = &self.protection else { return 0 };
        self.totals.len().saturating_sub(thresholds.gate_of.len())
    }

    /// The length of a row of [`Total::weights`].
    pub fn time_profiles(&self) -> usize {
        distinct(&self.time_classes, |class| class.profile)
    }

    /// The length of [`Total::weights`]: one for each leaf profile and time profile.
    pub fn cases(&self) -> usize {
        distinct(&self.leaf_classes, |class| class.profile).saturating_mul(self.time_profiles())
    }
}

/// Checks that the parts of a plan fit each other.
fn check_parts(plan: &Plan) -> Result<(), DecodeError> {
    for classes in [&plan.leaf_classes, &plan.time_classes] {
        require(classes.iter().all(|class| (class.group.max(class.profile) as usize) < classes.len()), "class")?;
    }
    plan.protection.check(plan)?;
    require(plan.earlier.is_sorted_by(|one, next| one.version < next.version), "order of versions")?;
    for leaves in plan.earlier.iter().map(|walk| &walk.leaves).chain([&plan.leaves]) {
        require(leaves.is_sorted_by(|one, next| one.path() < next.path()), "order of leaves")?;
        require(leaves.iter().all(|leaf| (leaf.class as usize) < plan.leaf_classes.len()), "leaf class")?;
    }
    require(plan.segments.is_sorted_by(|one, next| one.rounds.end <= next.rounds.start), "order of segments")?;
    require(plan.segments.iter().all(|segment| (segment.class as usize) < plan.time_classes.len()), "time class")?;
    require(plan.totals.iter().all(Total::has_valid_measures), "further measures")?;
    let weights = plan.cases();
    require(plan.totals.iter().all(|total| total.weights.len() == weights), "number of weights")
}

//! Planner to both servers: the plans of a request's parts, which are protected and paid for together.

use std::sync::Arc;

use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer, require};
use veilsum_core::{fields, formatted};

use crate::{Plan, Protection};

/// The version that holds several plans. The earlier ones are those of a single [`Plan`].
const SEVERAL: u8 = 4;

/// What servers compute for one request. A share has the rows of each part in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JointPlan {
    /// At least one. All have the same kind of protection, and in dp mode each has the price of the whole.
    pub parts: Vec<Arc<Plan>>,
    /// Plans whose protection is a [`Protection::Census`]. Their cells are the first blocks of the pooling.
    pub censuses: Vec<Arc<Plan>>,
    /// What hides a total that the other parts would make telling.
    pub pooling: Pooling,
}

/// Exact mode: the checks that span a request's parts.
///
/// A *block* is a cell of a census, or a pool. It is *small* if it has any reading and fewer than `min_streams` streams. A
/// *pool* holds what is in those of its members that are small, and nothing of the others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pooling {
    /// The pools in each stage, each with the numbers of its members, which are cells or pools of earlier stages. Pools are
    /// numbered on from the last cell.
    pub stages: Vec<Vec<Vec<u32>>>,
    /// Pairs of a gate, numbered through all rows of all parts, and a block that closes it by being small.
    pub vetoes: Vec<(u32, u32)>,
}

fields!(Pooling { stages, vetoes });

formatted!(JointPlan = Plan.versions(1..=SEVERAL));

impl JointPlan {
    /// The parts, and then the censuses.
    pub fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.parts.iter().chain(&self.censuses)
    }

    /// How many words a share has.
    pub fn words(&self) -> usize {
        self.parts.iter().map(|part| part.words()).fold(0, usize::saturating_add)
    }

    /// How many blocks the pooling has. Each takes two checks.
    pub fn blocks(&self) -> usize {
        self.cells() + self.pooling.stages.iter().map(Vec::len).sum::<usize>()
    }

    fn cells(&self) -> usize {
        let cells = |plan: &Arc<Plan>| if let Protection::Census(cells) = &plan.protection { cells.len() } else { 0 };
        self.censuses.iter().map(cells).sum()
    }

    fn check(&self) -> Result<(), DecodeError> {
        let first = self.parts.first().ok_or(DecodeError::Invalid("number of parts"))?;
        require(self.parts.iter().all(|part| part.protection.goes_with(&first.protection)), "protection")?;
        let is_gated = matches!(first.protection, Protection::CountThresholds(_));
        let is_census = |plan: &Arc<Plan>| is_gated && matches!(plan.protection, Protection::Census(_));
        require(self.censuses.iter().all(is_census), "census")?;

        let mut blocks = self.cells();
        for stage in &self.pooling.stages {
            require(stage.iter().flatten().all(|&member| (member as usize) < blocks), "member of a pool")?;
            blocks += stage.len();
        }
        let gates =
            self.parts.iter().map(|part| part.rows().saturating_mul(part.gates())).fold(0, usize::saturating_add);
        let fits = |&(gate, block): &(u32, u32)| (gate as usize) < gates && (block as usize) < blocks;
        require(self.pooling.vetoes.iter().all(fits), "veto")
    }

    fn only_plan(&self) -> Option<&Plan> {
        let [only] = &self.parts[..] else { return None };
        (self.censuses.is_empty() && self.pooling == Pooling::default()).then_some(only)
    }
}

// A paid question is known by its plan's digest, so one part is written as that plan alone.
impl Encode for JointPlan {
    fn version(&self) -> u8 {
        self.only_plan().map_or(SEVERAL, Plan::version)
    }

    fn write_fields(&self, writer: &mut Writer) {
        if let Some(only) = self.only_plan() {
            return only.write_fields(writer);
        }
        for plans in [&self.parts, &self.censuses] {
            writer.put(&plans.iter().map(|plan| plan.encode()).collect::<Vec<Vec<u8>>>());
        }
        writer.put(&self.pooling);
    }
}

impl Decode<'_> for JointPlan {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<JointPlan, DecodeError> {
        let mut plans = || -> Result<Vec<Arc<Plan>>, DecodeError> {
            reader.get::<Vec<&[u8]>>()?.into_iter().map(|plan| Plan::decode(plan).map(Arc::new)).collect()
        };
        let joint = if version == SEVERAL {
            JointPlan { parts: plans()?, censuses: plans()?, pooling: reader.get()? }
        } else {
            let parts = vec![Arc::new(Plan::read_fields(reader, version)?)];
            JointPlan { parts, censuses: Vec::new(), pooling: Pooling::default() }
        };
        require(joint.version() == version, "number of parts")?;
        joint.check().map(|()| joint)
    }
}

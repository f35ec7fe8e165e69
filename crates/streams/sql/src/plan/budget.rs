//! The limits on the planner's time and memory, since servers plan whatever an analyst sends.

use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_protocol::{CellChecks, CountThresholds};
use veilsum_task::Task;

use super::leaves::{MAX_LEAVES, MAX_SEARCH_STEPS};
use super::weights::MAX_WEIGHTS;
use crate::expr::Expr;
use crate::size::Sizer;

/// The most stretches of time that the planner looks at in one pass.
const MAX_STEPS: u64 = 1 << 22;

/// The most parts of expressions that it evaluates over all of them.
const MAX_EVALUATIONS: u64 = 1 << 26;

/// The most bytes in the values that tell a request's groups and profiles apart.
const MAX_KEPT_BYTES: u64 = 1 << 29;

/// A request may take this many times what one `SELECT` may, so that a `ROLLUP` of a large query still runs.
const SELECTS: u64 = 4;

/// What planning uses up.
#[derive(Clone, Copy, Debug)]
pub(super) enum Resource {
    TimeSteps,
    SearchSteps,
    Evaluations,
    KeptBytes,
    Nodes,
    Weights,
    Cases,
    Checks,
}

impl Resource {
    const COUNT: usize = Resource::Checks as usize + 1;

    fn limit(self) -> u64 {
        match self {
            Resource::TimeSteps => SELECTS * MAX_STEPS,
            Resource::SearchSteps => SELECTS * MAX_SEARCH_STEPS as u64,
            Resource::Evaluations => SELECTS * MAX_EVALUATIONS,
            Resource::KeptBytes => MAX_KEPT_BYTES,
            Resource::Nodes => SELECTS * MAX_LEAVES as u64,
            Resource::Weights => SELECTS * MAX_WEIGHTS as u64,
            Resource::Cases => SELECTS * CellChecks::MAX_CASES,
            Resource::Checks => SELECTS * CountThresholds::LIMIT,
        }
    }

    fn refusal(self) -> Error {
        let (what, fix) = match self {
            Resource::TimeSteps => ("steps through time", "use wider time buckets"),
            Resource::SearchSteps => ("steps through attributes", "group by wider bands"),
            Resource::Evaluations => {
                ("evaluations of parts of expressions", "use shorter expressions, text and numbers")
            }
            Resource::KeptBytes => {
                ("bytes for the values that tell its groups apart", "group by fewer or shorter values")
            }
            Resource::Nodes => ("nodes", "group by wider bands"),
            Resource::Weights => ("weights", "use fewer cases inside aggregates"),
            Resource::Cases => ("cases of attributes and time", "use fewer different factors inside aggregates"),
            Resource::Checks => ("checks against `min_streams`", "group by less"),
        };
        Error::new(
            format!("planning the request takes more than {} {what}", thousands(self.limit())),
            format!("{fix}, narrow WHERE, or use fewer groupings"),
        )
    }
}

/// What all the parts of one request have used.
#[derive(Clone, Debug, Default)]
pub(crate) struct Budget {
    used: [u64; Resource::COUNT],
    exhausted: Option<Resource>,
}

impl Budget {
    pub(super) fn spend(&mut self, resource: Resource, amount: u64) -> Result<(), Error> {
        let used = &mut self.used[resource as usize];
        *used = used.saturating_add(amount);
        if *used > resource.limit() {
            self.exhausted.get_or_insert(resource);
        }
        self.check()
    }

    /// Pays for this many evaluations, each of this much [work](Sizer::work).
    pub(super) fn evaluate(&mut self, times: usize, work: u64) -> Result<(), Error> {
        self.spend(Resource::Evaluations, work.saturating_mul(times as u64))
    }

    /// Refuses once any limit is passed. Code that tries several ways to plan calls this, so that a budget never decides which
    /// plan a question gets.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.exhausted.map_or(Ok(()), |resource| Err(resource.refusal()))
    }
}

/// One pass through time, which has a limit of its own.
pub(super) struct Pass {
    steps: u64,
    limit: u64,
    work: u64,
}

impl Pass {
    /// A pass whose every step evaluates `exprs`.
    pub(super) fn evaluating<'a>(task: &Task, exprs: impl IntoIterator<Item = &'a Expr>) -> Pass {
        let work = Sizer::new(task).work(exprs);
        Pass { steps: 0, limit: MAX_STEPS.min(MAX_EVALUATIONS / work.max(1)), work }
    }

    pub(super) fn step(&mut self, budget: &mut Budget) -> Result<(), Error> {
        self.steps += 1;
        if self.steps <= self.limit {
            budget.spend(Resource::TimeSteps, 1)?;
            return budget.evaluate(1, self.work);
        }
        let cause = format!(
            "the query cuts time into more than {} pieces, the limit for one of its length",
            thousands(self.limit)
        );
        Err(Error::new(cause, "bound `time` in WHERE, use wider time buckets, or name fewer times"))
    }
}

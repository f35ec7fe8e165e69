//! The limit on stepping through time, since servers plan whatever an analyst sends.

use veilsum_common::Error;
use veilsum_common::text::thousands;

use crate::expr::Expr;

/// The most stretches of time that the planner looks at.
const MAX_STEPS: u64 = 1 << 22;

/// The most parts of expressions that it evaluates over all of them.
const MAX_EVALUATIONS: u64 = 1 << 26;

pub(super) struct Budget {
    steps: u64,
    limit: u64,
}

impl Budget {
    /// A budget of steps, each of which evaluates `exprs`.
    pub(super) fn for_evaluating<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Budget {
        let parts = exprs.into_iter().flat_map(Expr::parts).count() as u64;
        Budget { steps: 0, limit: MAX_STEPS.min(MAX_EVALUATIONS / parts.max(1)) }
    }

    pub(super) fn step(&mut self) -> Result<(), Error> {
        self.steps += 1;
        if self.steps <= self.limit {
            return Ok(());
        }
        let cause = format!(
            "the query cuts time into more than {} pieces, the limit for one of its length",
            thousands(self.limit)
        );
        Err(Error::new(cause, "bound `time` in WHERE, use wider time buckets, or name fewer times"))
    }
}

//! One `SELECT` of a request.

use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_common::time::Instant;
use veilsum_protocol::{Coverage, Inquiry};
use veilsum_task::Task;

use crate::bind;
use crate::companion::{self, Derived};
use crate::plan::window::whole_window;
use crate::plan::{Budget, Leaves, MAX_LEAVES, Planned};
use crate::select::Select;
use crate::spending::Spending;

/// The most parts of a request, with their companions.
const MAX_PARTS: usize = 256;

/// A `SELECT` that can be answered over a task.
#[derive(Debug)]
pub(crate) struct QueryPart<'a> {
    pub(crate) task: &'a Task,
    pub(crate) select: Select,
    pub(crate) leaves: Leaves,
    pub(crate) spending: Option<Spending>,
    /// The aggregates that come from its companions, which are the parts that follow it.
    pub(crate) derived: Vec<Derived>,
    pub(crate) is_companion: bool,
}

/// A `SELECT` with its plan.
#[derive(Debug)]
pub(crate) struct PreparedPart<'a> {
    pub(crate) query: &'a QueryPart<'a>,
    pub(crate) coverage: Coverage,
    pub(crate) planned: Planned,
    /// The position of its plan among those that the servers get. Equal plans share one, and an empty one needs none.
    pub(crate) place: Option<usize>,
}

impl<'a> QueryPart<'a> {
    /// Reads `sql`, which is one of the inquiry's statements. Any companions come after it.
    pub(crate) fn parse(
        task: &'a Task,
        sql: &str,
        inquiry: &Inquiry,
        now: Instant,
        is_joint: bool,
        budget: &mut Budget,
    ) -> Result<Vec<Self>, Error> {
        let bind = |task: &Task| bind::part(task, sql, now, is_joint);
        let mut select = bind(task)?;
        // A paid question is known by its plan, so an amendment after its window must leave the plan as it was.
        if task.budget().is_some() && task.version() > 0 {
            let last = whole_window(task, &select.filter.time, budget)?.rounds.hull().map(|rounds| rounds.end - 1);
            for version in last.map_or(task.version(), |last| task.version_of(last))..task.version() {
                let earlier = task.as_of(version);
                let part = bind(earlier).and_then(|own| QueryPart::new(earlier, own, inquiry, budget));
                budget.check()?;
                if let Some(part) = part.ok().filter(|part| part.select.notes == select.notes) {
                    return Ok(vec![part]);
                }
            }
        }
        let (derived, companions) = companion::split_off(task, &mut select)?;
        let mut parts = vec![QueryPart { derived, ..QueryPart::new(task, select, inquiry, budget)? }];
        for companion in companions {
            let select = companion.select(bind(task)?);
            parts.push(QueryPart { is_companion: true, ..QueryPart::new(task, select, inquiry, budget)? });
            check_size(&parts)?;
        }
        Ok(parts)
    }

    fn new(task: &'a Task, select: Select, inquiry: &Inquiry, budget: &mut Budget) -> Result<Self, Error> {
        let spending = Spending::of(task, &select, inquiry, budget)?;
        let leaves = Leaves::select(task, &select, crate::request(task, inquiry.request.as_deref())?, budget)?;
        Ok(QueryPart { task, select, leaves, spending, derived: Vec::new(), is_companion: false })
    }
}

/// The parts of a request share the limit on nodes that each has alone.
pub(crate) fn check_size(parts: &[QueryPart<'_>]) -> Result<(), Error> {
    if parts.len() > MAX_PARTS {
        let cause = format!(
            "the request takes more than {MAX_PARTS} groupings, with those for COUNT(DISTINCT ...), min and max"
        );
        return Err(Error::new(cause, "use fewer of those, or fewer groupings"));
    }
    if parts.iter().map(|part| part.leaves.leaves.len() as u128).sum::<u128>() > MAX_LEAVES {
        let cause = format!("the request visits more than {} nodes for each stream", thousands(MAX_LEAVES));
        return Err(Error::new(cause, "use fewer groupings, filter on more attributes, or group by wider bands"));
    }
    Ok(())
}

//! What a task in dp mode asks of a query.

use veilsum_common::Error;
use veilsum_protocol::{Inquiry, Split};
use veilsum_sfss::RoundSet;
use veilsum_task::{Budget, Cost, Epsilon, Task};

use crate::expr::Expr;
use crate::plan::{self, window::whole_window};
use crate::select::Select;
use crate::value::Value;

/// A query's terms in dp mode.
#[derive(Debug)]
pub(crate) struct Spending {
    pub(crate) epsilon: Epsilon,
    pub(crate) split: Split,
    pub(crate) is_first_release: bool,
    /// The rounds between the query's own bounds. Its rows come from these, whoever reported.
    pub(crate) rounds: RoundSet,
}

impl Spending {
    pub(crate) fn of(
        task: &Task,
        select: &Select,
        inquiry: &Inquiry,
        planning: &mut plan::Budget,
    ) -> Result<Option<Spending>, Error> {
        let (budget, epsilon) = match (task.budget(), inquiry.epsilon) {
            (None, None) if inquiry.split == Split::default() => return Ok(None),
            (Some(budget), Some(epsilon)) => (budget, epsilon),
            (None, _) => return Err(no_noise()),
            (Some(budget), None) => {
                return Err(Error::new(
                    "the task is in dp mode, so a query must say how much of the budget to spend",
                    format!(
                        "add --epsilon, of the {} that each period has, or --error, such as 2%; EXPLAIN shows what it buys",
                        budget.epsilon()
                    ),
                ));
            }
        };
        if epsilon > budget.epsilon() {
            let cause = format!("epsilon {epsilon} is more than a period's whole budget of {}", budget.epsilon());
            return Err(Error::new(cause, "lower --epsilon"));
        }
        // A condition that is never true has taken the bounds with it.
        let is_never = matches!(&select.filter.attributes, Expr::Const(truth) if *truth != Value::TRUE);
        let window =
            whole_window(task, if is_never { &select.filter.attributes } else { &select.filter.time }, planning)?;
        if window.is_open_at_start || window.is_open_at_end {
            return Err(Error::new(
                "in dp mode a query needs a start and an end, as its rows and its cost cannot come from the data",
                "bound `time` on both sides, as in WHERE time >= '2026-01-01' AND time < '2026-02-01'",
            ));
        }
        // With no row to give, there is nothing to pay for.
        let rounds = if select.limit == 0 { RoundSet::default() } else { window.rounds };
        Ok(Some(Spending { epsilon, split: inquiry.split.clone(), is_first_release: inquiry.is_first_release, rounds }))
    }

    pub(crate) fn cost(&self, budget: &Budget) -> Cost {
        let accounting = budget.accounting();
        if self.is_first_release { accounting.first_release_cost(self.epsilon) } else { accounting.cost(self.epsilon) }
    }
}

pub(crate) fn no_noise() -> Error {
    let fix = "leave out --epsilon, --error and --split; for noisy answers, give the task mode = \"dp\" in [privacy]";
    Error::new("the task is not in dp mode, so its answers have no noise", fix)
}

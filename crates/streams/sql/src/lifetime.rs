//! What a stream loses over all periods, in words.

use veilsum_common::text::counted;
use veilsum_task::{Accounting, Budget, Cost, Epsilon};

/// A loss as an epsilon. With δ it is seldom a round one, and is then given to three digits.
pub(crate) fn as_epsilon(accounting: &Accounting, cost: Cost) -> Epsilon {
    let epsilon = accounting.affordable(cost);
    if accounting.delta().is_some() { epsilon.rounded_up() } else { epsilon }
}

/// How many further periods `left` pays for at `rate` each, in words.
pub(crate) fn lasts(left: Cost, rate: Cost) -> String {
    counted(u64::try_from(left / rate.max(1)).unwrap_or(u64::MAX), "more period")
}

/// How long the lifetime lasts once `lost` has gone from it, if it has a `cap`.
pub(crate) fn outlook(budget: &Budget, cap: Option<Cost>, lost: Cost) -> String {
    let accounting = budget.accounting();
    let Some(cap) = cap else {
        return "the task has no `lifetime`, so this grows without end; `veilsum amend` can add one".into();
    };
    let (lifetime, periods) =
        (accounting.affordable(cap), lasts(cap.saturating_sub(lost), accounting.cost(budget.epsilon())));
    format!("the lifetime of {lifetime} lasts for {periods} if each spends its whole {}", budget.epsilon())
}

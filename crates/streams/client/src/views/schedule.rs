//! The questions of a view: its buckets, and each one's share of epsilon.
//!
//! A question is charged in full to each period that it touches. So a bucket gets the view's cost for a period, divided by
//! the most buckets that touch any of its periods, and no period's buckets add up to more than that cost. The share follows
//! from the calendar alone. A bucket's question is therefore the same on every try, and the servers charge for it once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_sql::{Inquiry, Series};
use veilsum_task::{Budget, Cost, Epsilon, Period, Round, Task};

use super::file::Definition;

/// Each bucket is a question in the servers' logs, and with this many each would be nearly all noise.
const MAX_BUCKETS_IN_PERIOD: usize = 10_000;

pub(super) struct Schedule<'a> {
    pub(super) definition: &'a Definition,
    series: Series<'a>,
    /// In dp mode, the budget and what the view may take from each period.
    allowance: Option<(&'a Budget, Cost)>,
    buckets_in: RefCell<HashMap<Period, usize>>,
    /// By the number of buckets that share. Each takes a search.
    shares: RefCell<HashMap<usize, Share>>,
}

/// What one bucket spends.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub(super) epsilon: Epsilon,
    pub(super) cost: Cost,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(task: &'a Task, definition: &'a Definition) -> Result<Schedule<'a>, Error> {
        let allowance = task.budget().zip(definition.epsilon()?);
        Ok(Schedule {
            definition,
            series: Series::parse(task, &definition.sql)?,
            allowance: allowance.map(|(budget, epsilon)| (budget, budget.accounting().cost(epsilon))),
            buckets_in: RefCell::default(),
            shares: RefCell::default(),
        })
    }

    /// The view's buckets from the one that holds `round`. The view's bounds may cut its first and its last one short.
    pub(super) fn buckets_from(&self, round: Round) -> impl Iterator<Item = Range<Round>> {
        let Range { start, end } = self.definition.rounds;
        let at = move |round: Round| {
            (round < end).then(|| self.series.bucket_of(round)).map(|whole| whole.start.max(start)..whole.end.min(end))
        };
        std::iter::successors(at(round.max(start)), move |bucket| at(bucket.end))
    }

    /// Where a view that is done up to `next` goes on, if anywhere. What a purge leaves of a bucket would pass for all of it.
    pub(super) fn first_kept(&self, next: Round, available: &Range<Round>) -> Option<Round> {
        self.buckets_from(next.max(available.start)).map(|bucket| bucket.start).find(|&start| start >= available.start)
    }

    pub(super) fn question(&self, bucket: &Range<Round>) -> Result<Inquiry, Error> {
        let epsilon = self.share(bucket)?.map(|share| share.epsilon);
        if epsilon > self.allowance.map(|(budget, _)| budget.epsilon()) {
            let cause = "an amendment has lowered a period's budget to less than one of its buckets spends";
            return Err(Error::new(cause, "add a view with a lower --epsilon, from where this one stopped"));
        }
        self.definition.inquiry(&self.series.sql_for(bucket), epsilon)
    }

    /// What a bucket spends, in dp mode.
    pub(super) fn share(&self, bucket: &Range<Round>) -> Result<Option<Share>, Error> {
        let Some((budget, cost)) = self.allowance else { return Ok(None) };
        // A period between these two has no other bucket.
        let [first, last] = [bucket.start, bucket.end - 1].map(|round| self.count(budget, budget.period_of(round)));
        let count = first.max(last);
        if count > MAX_BUCKETS_IN_PERIOD {
            let cause = format!("the view has over {} buckets in a period", thousands(MAX_BUCKETS_IN_PERIOD as u64));
            return Err(Error::new(cause, "group by a wider bucket of time"));
        }
        let share = *self.shares.borrow_mut().entry(count).or_insert_with(|| {
            let epsilon = budget.accounting().affordable(cost / count as Cost);
            Share { epsilon, cost: budget.accounting().cost(epsilon) }
        });
        if share.epsilon.is_zero() {
            let cause = format!("the view's epsilon is too small to share among a period's {count} buckets");
            return Err(Error::new(cause, "raise --epsilon, or group by a wider bucket of time"));
        }
        Ok(Some(share))
    }

    /// The buckets that touch a period. Those outside the view's bounds count too, so that its rows have much the same noise.
    fn count(&self, budget: &Budget, period: Period) -> usize {
        *self.buckets_in.borrow_mut().entry(period).or_insert_with(|| {
            let rounds = budget.rounds_of(period);
            let starts = std::iter::successors(Some(rounds.start), |&round| Some(self.series.bucket_of(round).end));
            starts.take_while(|&start| start < rounds.end).take(MAX_BUCKETS_IN_PERIOD + 1).count()
        })
    }
}

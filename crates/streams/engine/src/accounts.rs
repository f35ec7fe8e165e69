//! dp mode: what each period has spent, and which questions are paid for.

use std::collections::{BTreeMap, HashMap, HashSet};

use veilsum_common::{Digest, Error, Reason};
use veilsum_protocol::{Answered, BudgetStatus, Charge, Spending};
use veilsum_task::{Cost, Period, Task};

/// One server's record of the privacy budget.
#[derive(Clone, Debug)]
pub struct Accounts {
    task: Task,
    spent: BTreeMap<Period, Cost>,
    /// For each [`Charge::question`], its last payment that bought an answer.
    paid: HashMap<Digest, Payment>,
    /// The question and the data of every charge that counts, even if its data was lost with both servers' logs.
    taken: HashSet<(Digest, Digest)>,
}

/// What a question was answered on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Payment {
    pub(crate) data: Digest,
    pub(crate) answered: Option<Answered>,
}

/// Shows that a question is paid for. Nothing else lets a noisy share out.
#[derive(Debug)]
pub struct Paid {
    pub(crate) question: Digest,
    pub(crate) data: Digest,
}

impl Accounts {
    /// Accounts with nothing spent. A task that is not in dp mode has nothing to spend.
    pub fn new(task: &Task) -> Accounts {
        Accounts { task: task.clone(), spent: BTreeMap::new(), paid: HashMap::new(), taken: HashSet::new() }
    }

    /// Takes up an amended task's budget. What is spent stays spent.
    pub(crate) fn amend(&mut self, task: &Task) {
        self.task = task.clone();
    }

    /// How a question stands with the budget, on data that never changes.
    pub fn status(&self, charge: &Charge) -> BudgetStatus {
        self.status_if(charge, self.payment(&charge.question()).is_some())
    }

    /// How a question stands with the budget, if it `is_repeat` and so gets an earlier answer, or else.
    pub(crate) fn status_if(&self, charge: &Charge, is_repeat: bool) -> BudgetStatus {
        let limit = self.task.budget().map_or(0, |budget| budget.accounting().cost(budget.epsilon()));
        let left = self.fullest(charge).map_or(limit, |(_, spent)| limit.saturating_sub(spent));
        BudgetStatus { periods: charge.price.periods.count(), left, due: if is_repeat { 0 } else { charge.price.cost } }
    }

    /// Checks that a question on data that never changes is paid for, or can be.
    pub fn check(&self, charge: &Charge) -> Result<(), Error> {
        if self.payment(&charge.question()).is_some() { Ok(()) } else { self.check_affordable(charge) }
    }

    /// Checks that every period has the price left.
    pub(crate) fn check_affordable(&self, charge: &Charge) -> Result<(), Error> {
        let BudgetStatus { left, due, .. } = self.status_if(charge, false);
        if due <= left {
            return Ok(());
        }
        let first = charge.price.periods.hull().map(|periods| (periods.start, 0));
        let (budget, (period, _)) = self.task.budget().zip(self.fullest(charge).or(first)).ok_or(Reason::Overspent)?;
        let [left, due] = [left, due].map(|cost| budget.accounting().affordable(cost));
        let period = self.task.calendar().describe(&budget.rounds_of(period).into()).unwrap_or_default();
        let cause = format!("the query needs epsilon {due}, and the period {period} has {left} left");
        let refusal = Error::refused(Reason::Overspent, cause);
        Err(if left.is_zero() {
            refusal.with_fix("leave the period out; questions that were answered before are still free")
        } else {
            refusal
        })
    }

    /// Takes the price from each period, unless the question is paid for already. The data must never change.
    pub fn pay(&mut self, charge: &Charge) -> Result<Paid, Error> {
        self.check(charge)?;
        let question = charge.question();
        if let Some(Payment { data, .. }) = self.payment(&question) {
            return Ok(Paid { question, data });
        }
        self.record(charge);
        Ok(Paid { question, data: charge.data })
    }

    /// Adds a charge that has been checked, and is new.
    pub(crate) fn record(&mut self, charge: &Charge) {
        self.paid.insert(charge.question(), Payment { data: charge.data, answered: charge.answered });
        self.forfeit(charge);
    }

    /// Whether this very charge has been taken.
    pub(crate) fn has(&self, charge: &Charge) -> bool {
        self.taken.contains(&(charge.question(), charge.data))
    }

    /// Takes the price of a new charge without making its question free: the same noise on other data would show the
    /// difference exactly.
    pub(crate) fn forfeit(&mut self, charge: &Charge) {
        self.taken.insert((charge.question(), charge.data));
        for period in charge.price.periods.ranges().flatten() {
            let spent = self.spent.entry(period).or_default();
            *spent = spent.saturating_add(charge.price.cost);
        }
    }

    pub(crate) fn payment(&self, question: &Digest) -> Option<Payment> {
        self.paid.get(question).copied()
    }

    pub(crate) fn spending(&self) -> Spending {
        Spending(self.spent.iter().map(|(&period, &spent)| (period, spent)).collect())
    }

    /// The first of the charge's periods that has spent most, if any has spent at all.
    fn fullest(&self, charge: &Charge) -> Option<(Period, Cost)> {
        let charged = charge.price.periods.ranges().flat_map(|periods| self.spent.range(periods));
        charged.map(|(&period, &spent)| (period, spent)).min_by_key(|&(_, spent)| std::cmp::Reverse(spent))
    }
}

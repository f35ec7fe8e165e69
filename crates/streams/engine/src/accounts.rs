//! dp mode: what each period has spent, and which questions are paid for.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use veilsum_common::{Digest, Error, Reason};
use veilsum_party::PublicKey;
use veilsum_protocol::{Answered, BudgetStatus, Charge, Purchase, Spending};
use veilsum_task::{Cost, Period, Task};

/// One server's record of the privacy budget.
#[derive(Clone, Debug)]
pub struct Accounts {
    task: Task,
    spent: BTreeMap<Period, Cost>,
    /// What a stream has lost over all periods.
    lost: Cost,
    /// The latest charges, for analysts to see.
    recent: VecDeque<Charge>,
    has_first_release: bool,
    /// For each [`Charge::question`], its last payment that bought an answer.
    paid: HashMap<Digest, Payment>,
    /// The question and the data of every charge that counts, even if its data was lost with both servers' logs.
    taken: HashSet<(Digest, Digest)>,
}

/// What a question was answered on.
#[derive(Clone, Debug)]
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
        let (spent, recent, paid, taken) = Default::default();
        Accounts { task: task.clone(), spent, lost: 0, recent, has_first_release: false, paid, taken }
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
        let (due, lifetime_due) = if is_repeat { (0, 0) } else { (charge.price.cost, self.lifetime_cost(charge)) };
        let cap = self.task.budget().and_then(|budget| Some(budget.accounting().cost(budget.lifetime()?)));
        BudgetStatus { periods: charge.price.periods.count(), left, due, lost: self.lost, lifetime_due, cap }
    }

    fn lifetime_cost(&self, charge: &Charge) -> Cost {
        self.task.budget().map_or(0, |budget| charge.lifetime_cost(budget.accounting()))
    }

    /// Whether release 0.1.0 has answered any question.
    pub(crate) fn has_first_release(&self) -> bool {
        self.has_first_release
    }

    /// Checks that a question on data that never changes is paid for, or can be.
    pub fn check(&self, charge: &Charge) -> Result<(), Error> {
        if self.payment(&charge.question()).is_some() { Ok(()) } else { self.check_affordable(charge) }
    }

    /// Checks that every period, and the lifetime, has the price left.
    pub(crate) fn check_affordable(&self, charge: &Charge) -> Result<(), Error> {
        let status @ BudgetStatus { left, due, .. } = self.status_if(charge, false);
        if due <= left {
            return self.check_lifetime(&status);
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

    fn check_lifetime(&self, status: &BudgetStatus) -> Result<(), Error> {
        let Some((budget, cap)) = self.task.budget().zip(status.cap).filter(|_| !status.is_within_cap()) else {
            return Ok(());
        };
        let [due, left] =
            [status.lifetime_due, cap.saturating_sub(status.lost)].map(|cost| budget.accounting().affordable(cost));
        let cause =
            format!("over its whole window the query loses epsilon {due}, and the task's lifetime has {left} left");
        Err(Error::refused(Reason::Overspent, cause).with_fix(if left.is_zero() {
            "the deployment answers no new question; those that were answered before, and views, are still free"
        } else {
            "lower --epsilon, or shorten the window; `veilsum budget` shows what has been spent"
        }))
    }

    /// Takes the price from each period, unless the question is paid for already. The data must never change.
    pub fn pay(&mut self, charge: &Charge) -> Result<Paid, Error> {
        self.check(charge)?;
        let question = charge.question();
        if let Some(&Payment { data, .. }) = self.payment(&question) {
            return Ok(Paid { question, data });
        }
        self.record(charge);
        Ok(Paid { question, data: charge.data })
    }

    /// Adds a charge that has been checked, and is new.
    pub(crate) fn record(&mut self, charge: &Charge) {
        self.paid.insert(charge.question(), Payment { data: charge.data, answered: charge.answered.clone() });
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
        self.lost = self.lost.saturating_add(self.lifetime_cost(charge));
        self.has_first_release |= charge.lifetime.is_none();
        self.recent.push_back(charge.clone());
        if self.recent.len() > Spending::MAX_PURCHASES {
            self.recent.pop_front();
        }
        for period in charge.price.periods.ranges().flatten() {
            let spent = self.spent.entry(period).or_default();
            *spent = spent.saturating_add(charge.price.cost);
        }
    }

    pub(crate) fn payment(&self, question: &Digest) -> Option<&Payment> {
        self.paid.get(question)
    }

    /// `name_of` gives the name on an analyst's card.
    pub(crate) fn spending(&self, name_of: impl Fn(&PublicKey) -> Option<String>) -> Spending {
        let purchase = |charge: &Charge| {
            let answered = charge.answered.as_ref();
            Purchase {
                price: charge.price.clone(),
                lifetime: self.lifetime_cost(charge),
                time: answered.map(|own| own.time),
                analyst: answered.and_then(|own| name_of(&own.analyst)).unwrap_or_default(),
                sql: answered.map(|own| own.sql.clone()).unwrap_or_default(),
            }
        };
        Spending {
            periods: self.spent.iter().map(|(&period, &spent)| (period, spent)).collect(),
            lifetime: self.lost,
            purchases: self.recent.iter().map(purchase).collect(),
            unlisted: self.taken.len().saturating_sub(self.recent.len()) as u64,
        }
    }

    /// The first of the charge's periods that has spent most, if any has spent at all.
    fn fullest(&self, charge: &Charge) -> Option<(Period, Cost)> {
        let charged = charge.price.periods.ranges().flat_map(|periods| self.spent.range(periods));
        charged.map(|(&period, &spent)| (period, spent)).min_by_key(|&(_, spent)| std::cmp::Reverse(spent))
    }
}

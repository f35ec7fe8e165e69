//! Telling when a budget will not pay for the buckets that views have yet to ask for. A view reserves nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use veilsum_common::text::quote_list;
use veilsum_common::{Error, Transport};
use veilsum_protocol::Charge;
use veilsum_sfss::RoundSet;
use veilsum_task::{Budget, Cost, Period, Round};

use super::Views;
use super::file::Definition;
use super::schedule::Schedule;
use crate::Preview;

/// How many periods after the current one the lifetime is checked for, before a query and otherwise.
const PERIODS_AHEAD_OF_QUERY: Period = 1;
const PERIODS_AHEAD: Period = 12;

/// Bounds the work for one view's future.
const MAX_BUCKETS_AHEAD: usize = 100_000;

/// A view that has buckets to come.
struct Pending<'a> {
    name: &'a str,
    schedule: Schedule<'a>,
    /// The first round that it can still ask for.
    next: Round,
}

impl Views {
    /// Notes on the periods, and the lifetime, that cannot pay for what the views have yet to ask. Views in other
    /// analysts' folders are not known here.
    pub fn warnings(&self, leader: &dyn Transport) -> Vec<String> {
        self.starvation(leader, None).unwrap_or_else(unknown)
    }

    /// [`Views::warnings`] as they would be after a query, for the budgets that it takes from.
    pub fn warnings_for(&self, leader: &dyn Transport, query: &Preview<'_>) -> Vec<String> {
        let Some(charge) = query.charge() else { return Vec::new() };
        self.starvation(leader, Some((&charge, query.available()))).unwrap_or_else(unknown)
    }

    fn starvation(&self, leader: &dyn Transport, query: Option<(&Charge, Range<Round>)>) -> Result<Vec<String>, Error> {
        let files = self.names()?.into_iter().filter_map(|name| Some((self.file(&name).ok()?, name)));
        let files =
            files.filter(|(file, _)| file.definition.epsilon.is_some() && file.next < file.definition.rounds.end);
        let views: Vec<(String, Definition, Round)> =
            files.map(|(file, name)| (name, file.definition, file.next)).collect();
        let Some((_, any, _)) = views.first() else { return Ok(Vec::new()) };
        let (charge, available) = match query {
            Some((charge, available)) => (Some(charge), available),
            None => (None, self.available(leader, any.request.as_deref())?),
        };
        let spending = self.analyst.spending(leader)?;
        let task = self.analyst.task();
        let Some(budget) = task.budget() else { return Ok(Vec::new()) };
        let mut pending = Vec::new();
        for (name, definition, next) in &views {
            let schedule = Schedule::new(task, definition)?;
            pending.extend(schedule.first_kept(*next, &available).map(|next| Pending { name, schedule, next }));
        }

        let (mut spent, mut lost) = (BTreeMap::from_iter(spending.periods), spending.lifetime);
        let (now, mut periods) = (budget.period_of(available.end), BTreeSet::new());
        if let Some(charge) = charge {
            periods.extend(charge.price.periods.ranges().flatten());
            for &period in &periods {
                *spent.entry(period).or_default() += charge.price.cost;
            }
            lost += charge.lifetime_cost(budget.accounting());
        } else {
            // Where nothing is spent the views can only crowd out each other, which shows once the last has begun.
            let starts = pending.iter().map(|view| budget.period_of(view.next)).chain([now]);
            periods.extend(starts.flat_map(|period| [period, period + 1]).chain(spent.keys().copied()));
        }

        let (when, ahead) = charge.map_or(("", PERIODS_AHEAD), |_| ("after this query, ", PERIODS_AHEAD_OF_QUERY));
        let mut notes = Vec::new();
        let (rounds, names) = short_periods(budget, &pending, &periods, &spent)?;
        if let Some(rounds) = task.calendar().describe(&rounds) {
            let views = views_called(&names);
            notes.push(format!(
                "{when}the budget {rounds} has too little left for {views}, so buckets will be left out"
            ));
        }
        if let Some((round, names)) = end_of_lifetime(budget, &pending, lost, budget.rounds_of(now + ahead).end)? {
            let (views, time) = (views_called(&names), task.calendar().format(round));
            notes.push(format!("{when}the task's lifetime pays for {views} only until about {time}"));
        }
        Ok(notes)
    }
}

fn unknown(problem: Error) -> Vec<String> {
    vec![format!("it is not known whether the budget can pay for the views: {}", problem.cause())]
}

fn views_called(names: &BTreeSet<&str>) -> String {
    format!("the view{} {}", if names.len() == 1 { "" } else { "s" }, quote_list(names))
}

/// The rounds of those `periods` that have less left than the views need, and those views.
fn short_periods<'a>(
    budget: &Budget,
    views: &[Pending<'a>],
    periods: &BTreeSet<Period>,
    spent: &BTreeMap<Period, Cost>,
) -> Result<(RoundSet, BTreeSet<&'a str>), Error> {
    let (whole, mut short, mut starved) =
        (budget.accounting().cost(budget.epsilon()), RoundSet::default(), BTreeSet::new());
    for period in periods {
        let (rounds, mut needed, mut names) = (budget.rounds_of(*period), 0, BTreeSet::new());
        for view in views.iter().filter(|view| view.next < rounds.end) {
            let buckets = view.schedule.buckets_from(view.next.max(rounds.start));
            for bucket in buckets.take_while(|bucket| bucket.start < rounds.end) {
                needed += view.schedule.share(&bucket)?.map_or(0, |share| share.cost);
                names.insert(view.name);
            }
        }
        if needed > whole.saturating_sub(spent.get(period).copied().unwrap_or(0)) {
            short.cover(rounds);
            starved.append(&mut names);
        }
    }
    Ok((short, starved))
}

/// The start of the first bucket that the lifetime cannot pay for, if that is before `horizon`, and the views that go on from there.
fn end_of_lifetime<'a>(
    budget: &Budget,
    views: &[Pending<'a>],
    mut lost: Cost,
    horizon: Round,
) -> Result<Option<(Round, BTreeSet<&'a str>)>, Error> {
    let Some(cap) = budget.lifetime().map(|lifetime| budget.accounting().cost(lifetime)) else { return Ok(None) };
    let mut buckets = Vec::new();
    for view in views {
        let own = view.schedule.buckets_from(view.next).take_while(|bucket| bucket.start < horizon);
        buckets.extend(own.take(MAX_BUCKETS_AHEAD).map(|bucket| (bucket, view)));
    }
    buckets.sort_by_key(|(bucket, _)| bucket.end);
    for (position, (bucket, view)) in buckets.iter().enumerate() {
        let cost = view.schedule.share(bucket)?.map_or(0, |share| share.cost);
        lost = lost.saturating_add(over_all_periods(budget, bucket, cost));
        if lost > cap {
            return Ok(Some((bucket.start, buckets[position..].iter().map(|(_, view)| view.name).collect())));
        }
    }
    Ok(None)
}

/// What a plain sum over `bucket` takes from the lifetime. Its noise is for its rounds in one period, and a stream has all of them.
fn over_all_periods(budget: &Budget, bucket: &Range<Round>, cost: Cost) -> Cost {
    let within = |period: Period| {
        let rounds = budget.rounds_of(period);
        rounds.end.min(bucket.end).abs_diff(rounds.start.max(bucket.start))
    };
    let periods = budget.period_of(bucket.start)..=budget.period_of(bucket.end - 1);
    let (most, all) =
        (Cost::from(periods.map(within).max().unwrap_or(1)), Cost::from(bucket.end.abs_diff(bucket.start)));
    let scale = |cost: Cost| cost.saturating_mul(all).div_ceil(most);
    if budget.accounting().delta().is_some() { scale(scale(cost)) } else { scale(cost) }
}

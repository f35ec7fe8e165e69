//! A request's parts as one plan, under one protection.

use std::collections::BTreeMap;
use std::sync::Arc;

use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_core::codec::Encode;
use veilsum_protocol::{Coverage, JointPlan, Pooling};

use super::{Budget, Calibration, Planned, gates, overflow, pooling};
use crate::Query;
use crate::part::PreparedPart;

/// The most stretches of time in all parts, which is as many as one can have.
const MAX_SEGMENTS: usize = 1 << 22;

pub(crate) fn plan<'a>(query: &'a Query<'_>, whole: &Coverage) -> Result<(Vec<PreparedPart<'a>>, JointPlan), Error> {
    let planning = &mut query.planning.clone();
    let mut parts = unprotected(query, whole, planning)?;
    if let Some(least) = query.task.min_streams() {
        let is_joint = parts.iter().filter(|part| !part.planned.plan.totals.is_empty()).count() > 1;
        for PreparedPart { query, coverage, planned, .. } in &mut parts {
            let (plan, is_grouped) = (Arc::make_mut(&mut planned.plan), !query.select.keys.is_empty());
            planned.cell_checks =
                gates::add(query.task, plan, least, (is_grouped, is_joint), &mut planned.recipes, coverage, planning)?;
        }
    }
    place(&mut parts);
    if let Some((budget, spending)) = query.spending() {
        let (calibration, cost) = (Calibration::new((budget, spending), &parts)?, spending.cost(budget));
        for part in &mut parts {
            Arc::make_mut(&mut part.planned.plan).protection = calibration.protection(part.place, cost)?;
        }
    }
    for PreparedPart { query, coverage, planned, .. } in &parts {
        overflow::check(query.task, &query.select, &planned.plan, &planned.recipes, coverage)?;
    }

    let plans = distinct(&parts).map(|part| Arc::clone(&part.planned.plan)).collect();
    let mut joint = JointPlan { parts: plans, censuses: Vec::new(), pooling: Pooling::default() };
    if query.task.min_streams().is_some() && joint.parts.len() > 1 {
        gates::check_count(query.task, checks(&parts, &joint), whole)?;
        (joint.censuses, joint.pooling) = pooling::of(query, &Vec::from_iter(distinct(&parts)), planning)?;
        gates::check_count(query.task, checks(&parts, &joint), whole)?;
    }
    Ok((parts, joint))
}

/// The first part in each place, in the order of the places.
pub(crate) fn distinct<'p, 'a>(parts: &'p [PreparedPart<'a>]) -> impl Iterator<Item = &'p PreparedPart<'a>> {
    (0..).map_while(|place| parts.iter().find(|part| part.place == Some(place)))
}

/// How many checks against `min_streams` the servers make.
pub(crate) fn checks(parts: &[PreparedPart<'_>], joint: &JointPlan) -> usize {
    let own = |Planned { plan, cell_checks, .. }: &Planned| plan.rows() * plan.gates() + cell_checks.count();
    distinct(parts).map(|part| own(&part.planned)).sum::<usize>() + 2 * joint.blocks()
}

fn unprotected<'a>(
    query: &'a Query<'_>,
    whole: &Coverage,
    budget: &mut Budget,
) -> Result<Vec<PreparedPart<'a>>, Error> {
    let (mut parts, mut segments) = (Vec::new(), 0);
    for (position, part) in query.parts.iter().enumerate() {
        let rounds = match &part.spending {
            Some(spending) => spending.rounds.clone(),
            None if query.parts.len() == 1 => whole.rounds.clone(),
            None => whole.rounds.shared_with(&query.rounds_of(position)),
        };
        let coverage = Coverage { rounds, ..*whole };
        let planned = Planned::unprotected(part, &coverage, budget)?;
        segments += planned.plan.segments.len();
        if segments > MAX_SEGMENTS {
            let cause = format!("the request cuts time into more than {} pieces", thousands(MAX_SEGMENTS as u64));
            return Err(Error::new(cause, "bound `time` in WHERE, use wider time buckets, or use fewer groupings"));
        }
        parts.push(PreparedPart { query: part, coverage, planned, place: None });
    }
    Ok(parts)
}

/// Places go by the plans alone, so a request whose parts are repeated or put in another order is the same question.
fn place(parts: &mut [PreparedPart<'_>]) {
    let mut alike = BTreeMap::<Vec<u8>, Vec<usize>>::new();
    if parts.len() > 1 {
        for (position, part) in parts.iter().enumerate().filter(|(_, part)| part.planned.plan.words() > 0) {
            alike.entry(part.planned.plan.encode()).or_default().push(position);
        }
    }
    if alike.is_empty() {
        parts[0].place = Some(0);
    }
    for (place, positions) in alike.into_values().enumerate() {
        for position in positions {
            parts[position].place = Some(place);
        }
    }
}

//! The rounds that `WHERE` lets through, in stretches that the query treats alike.
//!
//! Expressions are evaluated only where their values can change, so ten years of ten-second rounds
//! by month take a few thousand steps and not thirty million.

use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_protocol::{Coverage, Segment};
use veilsum_task::Task;

use super::budget::{Budget, Pass};
use super::changes::Changes;
use super::classes::{Classes, Classifier};
use super::gates;
use crate::eval::Scope;
use crate::expr::{Expr, Op, Side};
use crate::select::Select;

pub(crate) fn select(
    task: &Task,
    select: &Select,
    leaf_groups: usize,
    coverage: &Coverage,
    budget: &mut Budget,
) -> Result<(Vec<Segment>, Classes<Instant>), Error> {
    let (calendar, filter) = (task.calendar(), &select.filter.time);
    let mut classifier = Classifier::new(select, Side::Time);
    let class_changes = Changes::of(classifier.exprs());
    // While any one condition fails, nothing else matters.
    let conditions =
        if let Expr::Apply(Op::And, conditions) = filter { conditions } else { std::slice::from_ref(filter) };
    let conditions: Vec<(&Expr, Changes)> =
        conditions.iter().map(|condition| (condition, Changes::of([condition]))).collect();

    let mut segments: Vec<Segment> = Vec::new();
    let mut pass = Pass::evaluating(task, classifier.exprs().chain([filter]));
    for reported in coverage.rounds.ranges() {
        let mut round = reported.start;
        while round < reported.end {
            pass.step(budget)?;
            let time = calendar.start(round);
            let scope = Scope { time, ..Scope::new(task) };
            let next = |changes: &Changes| changes.after(calendar.zone(), time);
            let failing = conditions.iter().filter(|(condition, _)| !scope.holds(condition));
            let excluded_until = failing.map(|(_, changes)| next(changes)).max();
            let until = excluded_until.unwrap_or_else(|| {
                conditions.iter().map(|(_, changes)| next(changes)).fold(next(&class_changes), Instant::min)
            });
            let end = (calendar.round_of(until - 1) + 1).clamp(round + 1, reported.end);

            if excluded_until.is_none() {
                let class = classifier.class_of(&scope, || time, budget)?;
                if task.min_streams().is_some() {
                    gates::check_count(task, leaf_groups.saturating_mul(classifier.groups()), coverage)?;
                }
                match segments.last_mut() {
                    Some(last) if (last.rounds.end, last.class) == (round, class) => last.rounds.end = end,
                    _ => segments.push(Segment { rounds: round..end, class }),
                }
            }
            round = end;
        }
    }
    Ok((segments, classifier.finish()))
}

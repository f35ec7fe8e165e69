//! The rounds that `WHERE` lets through, in stretches that the query treats alike.
//!
//! Expressions are evaluated only where their values can change, so ten years of ten-second rounds
//! by month take a few thousand steps and not thirty million.

use veilsum_protocol::{Coverage, Segment};
use veilsum_task::text::thousands;
use veilsum_task::time::{DAY, Instant, Zone};
use veilsum_task::{Problem, Task};

use super::classes::{Classes, Classifier};
use crate::eval::Scope;
use crate::expr::{Expr, Op, Side};
use crate::select::Select;
use crate::temporal::{Unit, Width};
use crate::value::Value;

/// The most stretches of time that the planner looks at.
const MAX_STEPS: u32 = 1 << 22;

pub(super) fn select(
    task: &Task,
    select: &Select,
    coverage: &Coverage,
) -> Result<(Vec<Segment>, Classes<Instant>), Problem> {
    let (calendar, filter) = (task.calendar(), &select.filter.time);
    let mut classifier = Classifier::new(select, Side::Time);
    let class_changes = Changes::of(classifier.keys.iter().chain(&classifier.weight_parts));
    // While any one condition fails, nothing else matters.
    let conditions =
        if let Expr::Apply(Op::And, conditions) = filter { conditions } else { std::slice::from_ref(filter) };
    let conditions: Vec<(&Expr, Changes)> =
        conditions.iter().map(|condition| (condition, Changes::of([condition]))).collect();

    let mut segments: Vec<Segment> = Vec::new();
    let mut steps = 0;
    for reported in &coverage.rounds {
        let mut round = reported.start;
        while round < reported.end {
            steps += 1;
            if steps > MAX_STEPS {
                let cause = format!("the query cuts time into more than {} pieces", thousands(MAX_STEPS));
                return Err(Problem::new(cause, "bound `time` in WHERE, or use wider time buckets"));
            }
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
                let class = classifier.class_of(&scope, || time);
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

/// The moments at which some expressions over time may change their values. It may name too many,
/// and never too few.
#[derive(Default)]
struct Changes {
    /// In order.
    instants: Vec<Instant>,
    /// Whenever the wall clock reaches a multiple of this, or is reset.
    clock: Option<i64>,
    /// At the edges of buckets of these lengths.
    buckets: Vec<i64>,
    always: bool,
}

impl Changes {
    fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Changes {
        let mut changes = Changes::default();
        exprs.into_iter().for_each(|expr| changes.include(expr));
        changes.instants.sort_unstable();
        changes
    }

    fn include(&mut self, expr: &Expr) {
        let Expr::Apply(op, operands) = expr else {
            self.always |= *expr == Expr::Time;
            return;
        };
        let steady_for = match (op, &operands[..]) {
            (Op::Compare(_), [Expr::Time, Expr::Const(Value::Time(edge))]) => {
                return self.instants.extend([*edge, edge + 1]);
            }
            (Op::Bucket(Width::Elapsed(length)), [Expr::Time]) => return self.buckets.push(*length),
            (Op::Truncate(Unit::Clock(length)), [Expr::Time]) => DAY.min(*length),
            (Op::Truncate(_) | Op::Bucket(_) | Op::ToDate, [Expr::Time]) => DAY,
            (Op::Extract(field), [Expr::Time]) => field.steady_for(),
            _ => return operands.iter().for_each(|operand| self.include(operand)),
        };
        // Each of these lengths divides the longer ones.
        self.clock = Some(self.clock.map_or(steady_for, |length| length.min(steady_for)));
    }

    /// The first change after `time`.
    fn after(&self, zone: &Zone, time: Instant) -> Instant {
        if self.always {
            return time + 1;
        }
        let instant = self.instants.get(self.instants.partition_point(|&instant| instant <= time)).copied();
        let tick = self.clock.map(|length| time + length - zone.wall(time).rem_euclid(length));
        let reset = self.clock.and_then(|_| zone.next_change(time));
        let edges = self.buckets.iter().map(|&length| Width::Elapsed(length).bucket(zone, time) + length);
        edges.chain(instant).chain(tick).chain(reset).min().unwrap_or(Instant::MAX)
    }
}

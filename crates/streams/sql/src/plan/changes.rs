//! When expressions over time can change their values.

use std::sync::Arc;

use veilsum_common::time::{DAY, Instant, Zone};

use crate::expr::{Expr, Op, Steps};
use crate::temporal::{Unit, Width};
use crate::value::Value;

/// The moments at which some expressions over time may change their values. It may name too many,
/// and never too few.
#[derive(Default)]
pub(super) struct Changes {
    /// The instants at which a value may change, in order.
    instants: Vec<Instant>,
    /// At the edges of these tables, which are instants.
    lookups: Vec<Arc<Steps>>,
    /// Whenever the wall clock reaches a multiple of this, or is reset.
    clock: Option<i64>,
    /// At the edges of buckets of these lengths.
    buckets: Vec<i64>,
    always: bool,
}

impl Changes {
    pub(super) fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Changes {
        let mut changes = Changes::default();
        for expr in exprs {
            changes.include(expr);
        }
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
            (Op::Lookup, [Expr::Time, Expr::Steps(steps)]) => return self.lookups.push(Arc::clone(steps)),
            (Op::Bucket(Width::Elapsed(length)), [Expr::Time]) => return self.buckets.push(*length),
            (Op::Truncate(Unit::Clock(length)), [Expr::Time]) => DAY.min(*length),
            (Op::Truncate(_) | Op::Bucket(_) | Op::ToDate, [Expr::Time]) => DAY,
            (Op::Extract(field), [Expr::Time]) => field.steady_for(),
            _ => return operands.iter().for_each(|operand| self.include(operand)),
        };
        // Each of these lengths divides the longer ones.
        self.clock = Some(self.clock.map_or(steady_for, |length| length.min(steady_for)));
    }

    /// Whether, single moments aside, nothing changes within a day.
    pub(super) fn are_daily_at_most(&self) -> bool {
        !self.always && self.clock.iter().chain(&self.buckets).all(|&length| length >= DAY)
    }

    /// The first change after `time`.
    pub(super) fn after(&self, zone: &Zone, time: Instant) -> Instant {
        if self.always {
            return time + 1;
        }
        let instant = self.instants.get(self.instants.partition_point(|&instant| instant <= time)).copied();
        let tick = self.clock.map(|length| time + length - zone.wall(time).rem_euclid(length));
        let reset = self.clock.and_then(|_| zone.next_change(time));
        let edges = self.buckets.iter().map(|&length| Width::Elapsed(length).bucket(zone, time) + length);
        let steps =
            self.lookups.iter().filter_map(|steps| match steps.edges().get(steps.edges_up_to(&Value::Time(time))) {
                Some(Value::Time(edge)) => Some(*edge),
                _ => None,
            });
        edges.chain(steps).chain(instant).chain(tick).chain(reset).min().unwrap_or(Instant::MAX)
    }
}

//! When expressions over time can change their values.

use std::sync::Arc;

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};
use veilsum_common::time::{DAY, Instant, LATEST, SECOND, Wall, Zone};

use crate::eval::Math;
use crate::expr::{Expr, Op, Steps};
use crate::temporal::{Unit, Width, format};
use crate::value::Value;

/// The moments at which some expressions over time may change their values. It may name too many,
/// and never too few.
#[derive(Default)]
pub(super) struct Changes {
    /// The instants at which a value may change, in order.
    instants: Vec<Instant>,
    /// When the wall clock reaches one of these, which are in order, or is reset.
    walls: Vec<Wall>,
    /// At the ticks of these, and just after each.
    ticks: Vec<Ticks>,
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
        changes.walls.sort_unstable();
        changes
    }

    fn include(&mut self, expr: &Expr) {
        let Expr::Apply(op, operands) = expr else {
            self.always |= *expr == Expr::Time;
            return;
        };
        if let Some(ticks) = Ticks::of_rounding(*op, operands) {
            return self.ticks.push(ticks);
        }
        let steady_for = match (op, &operands[..]) {
            (Op::Compare(_), [Expr::Time, Expr::Const(Value::Time(edge))]) => {
                return self.instants.extend([*edge, edge + 1]);
            }
            (Op::Compare(_), [clock, Expr::Const(Value::Wall(edge))]) if is_clock(clock) => {
                return self.walls.extend([*edge, edge + 1]);
            }
            (Op::Lookup, [Expr::Time, Expr::Steps(steps)]) => return self.lookups.push(Arc::clone(steps)),
            (Op::Bucket(Width::Elapsed(length)), [Expr::Time]) => return self.buckets.push(*length),
            (Op::Truncate(Unit::Clock(length)), [time]) if is_clock(time) => DAY.min(*length),
            (Op::Truncate(_) | Op::Bucket(Width::Calendar(_)) | Op::ToDate, [time]) if is_clock(time) => DAY,
            (Op::Extract(field), [time]) if is_clock(time) => field.steady_for(),
            (Op::Format, [time, Expr::Const(Value::Text(pattern))]) if is_clock(time) => format::steady_for(pattern),
            _ => return operands.iter().for_each(|operand| self.include(operand)),
        };
        // Each of these lengths divides the longer ones.
        self.clock = Some(self.clock.map_or(steady_for, |length| length.min(steady_for)));
    }

    /// Whether, single moments aside, nothing changes within a day.
    pub(super) fn are_daily_at_most(&self) -> bool {
        let mut lengths = self.clock.iter().chain(&self.buckets).chain(self.ticks.iter().map(|ticks| &ticks.period));
        !self.always && lengths.all(|&length| length >= DAY)
    }

    /// The first change after `time`.
    pub(super) fn after(&self, zone: &Zone, time: Instant) -> Instant {
        if self.always {
            return time + 1;
        }
        let instant = self.instants.get(self.instants.partition_point(|&instant| instant <= time)).copied();
        let tick = self.clock.map(|length| time + length - zone.wall(time).rem_euclid(length));
        let wall = self.walls.last().and_then(|_| {
            let shown = zone.wall(time);
            Some(time + (self.walls.get(self.walls.partition_point(|&wall| wall <= shown))? - shown))
        });
        let reset = (self.clock.is_some() || !self.walls.is_empty()).then(|| zone.next_change(time)).flatten();
        let ticks = self.ticks.iter().map(|ticks| ticks.after(time));
        let edges = self.buckets.iter().map(|&length| Width::Elapsed(length).bucket(zone, time) + length);
        let steps =
            self.lookups.iter().filter_map(|steps| match steps.edges().get(steps.edges_up_to(&Value::Time(time))) {
                Some(Value::Time(edge)) => Some(*edge),
                _ => None,
            });
        edges
            .chain(steps)
            .chain(ticks)
            .chain(wall)
            .chain(instant)
            .chain(tick)
            .chain(reset)
            .min()
            .unwrap_or(Instant::MAX)
    }
}

/// Whether `expr` is the time, with or without its zone.
pub(super) fn is_clock(expr: &Expr) -> bool {
    *expr == Expr::Time || matches!(expr, Expr::Apply(Op::ToWall, operands) if *operands == [Expr::Time])
}

/// Evenly spaced instants, such as those at which `floor(epoch(time) / 86400)` goes up.
struct Ticks {
    period: i64,
    /// One of them.
    phase: Instant,
}

impl Ticks {
    /// Where the operand of a rounding is a whole number, if it is linear in time and that happens at whole microseconds.
    fn of_rounding(op: Op, operands: &[Expr]) -> Option<Ticks> {
        let [slope, offset] = match op {
            Op::Floor | Op::Ceiling | Op::Math(Math::Truncate(0)) => linear(&operands[0])?,
            Op::Quotient => linear_result(Op::Divide, operands)?,
            _ => return None,
        };
        let whole = |micros: BigRational| micros.to_i64().filter(|_| micros.is_integer());
        let period = Some(slope.abs()).filter(|slope| !slope.is_zero()).and_then(|slope| whole(slope.recip()))?;
        Some(Ticks { period, phase: whole(-offset.fract() / slope)? }).filter(|_| period <= LATEST)
    }

    /// A value that is rounded up changes just after a tick, and one that is rounded down changes at it.
    fn after(&self, time: Instant) -> Instant {
        match (time - self.phase).rem_euclid(self.period) {
            0 => time + 1,
            since => time - since + self.period,
        }
    }
}

/// `expr` as a slope for each microsecond of time and an offset, if it is linear in `epoch(time)`.
fn linear(expr: &Expr) -> Option<[BigRational; 2]> {
    match expr {
        Expr::Const(Value::Number(number)) => Some([BigRational::zero(), number.clone()]),
        Expr::Apply(op, operands) => linear_result(*op, operands),
        _ => None,
    }
}

fn linear_result(op: Op, operands: &[Expr]) -> Option<[BigRational; 2]> {
    let ([slope, offset], [other_slope, other_offset]) = match (op, operands) {
        (Op::Epoch, [Expr::Time]) => return Some([BigRational::new(1.into(), SECOND.into()), BigRational::zero()]),
        (Op::Add | Op::Subtract | Op::Multiply | Op::Divide, [left, right]) => (linear(left)?, linear(right)?),
        _ => return None,
    };
    match op {
        Op::Add => Some([slope + other_slope, offset + other_offset]),
        Op::Subtract => Some([slope - other_slope, offset - other_offset]),
        Op::Multiply if slope.is_zero() || other_slope.is_zero() => {
            Some([slope * &other_offset + other_slope * &offset, offset * other_offset])
        }
        Op::Divide if other_slope.is_zero() && !other_offset.is_zero() => {
            Some([slope / &other_offset, offset / other_offset])
        }
        _ => None,
    }
}

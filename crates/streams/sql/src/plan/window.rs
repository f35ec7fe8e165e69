//! The rounds that a query is about, whether or not anyone has reported in them.
//!
//! A window may hold more rounds than `WHERE` lets through, and never fewer. It is found without
//! stepping through seven centuries: far from every date that the query names, a comparison with
//! a date no longer changes, and any other condition is assumed to hold.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use num_traits::ToPrimitive;
use veilsum_common::Error;
use veilsum_common::time::{self, DAY, Instant};
use veilsum_protocol::Question;
use veilsum_sfss::RoundSet;
use veilsum_task::{Round, Task};

use super::budget::{Budget, Pass};
use super::changes::{Changes, is_clock};
use crate::eval::Scope;
use crate::expr::{Expr, Op};
use crate::temporal::Field;
use crate::value::Value;

/// Longer than any unit that a time can be truncated to.
const MARGIN: i64 = 400 * DAY;

/// The rounds that a query covers, among those that are available.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The rounds.
    pub rounds: RoundSet,
    /// Whether the query sets no start, so that the window starts with the available rounds.
    pub is_open_at_start: bool,
    /// Whether the query sets no end, so that the window ends with them.
    pub is_open_at_end: bool,
    /// Whether the query reaches past them, with or without an end.
    pub is_cut_at_end: bool,
}

/// Why a query has no window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoWindow {
    /// It names a round before the available ones.
    Before,
    /// The query names only rounds after the available ones.
    After,
    /// Finding it would take too long.
    TooIntricate(Error),
}

/// The window among all the rounds that there can be.
pub(crate) fn whole_window(task: &Task, filter: &Expr, budget: &mut Budget) -> Result<Window, Error> {
    let span = task.calendar().span();
    let mut named = sweep(task, filter, &span, false, budget)?;
    let (mut is_open_at_start, mut is_open_at_end) = (false, false);
    if let Some(hull) = named.hull() {
        (is_open_at_start, is_open_at_end) = (hull.start == span.start, hull.end == span.end);
        if !is_open_at_start && !is_open_at_end {
            named = sweep(task, filter, &hull, true, budget)?;
        }
    }
    Ok(Window { rounds: named, is_open_at_start, is_open_at_end, is_cut_at_end: false })
}

/// The part of a [`whole_window`] that is `available`.
pub(crate) fn window(task: &Task, whole: &Window, available: &Range<Round>) -> Result<Window, NoWindow> {
    let (span, hull) = (task.calendar().span(), whole.rounds.hull());
    if hull.as_ref().is_some_and(|rounds| rounds.start >= available.end) {
        return Err(NoWindow::After);
    }
    for rounds in whole.rounds.ranges() {
        if rounds.end <= available.start || (rounds.start < available.start && rounds.start != span.start) {
            return Err(NoWindow::Before);
        }
    }
    let mut rounds = whole.rounds.within(available);
    if rounds.runs().len() > Question::MAX_PIECES {
        rounds = rounds.hull().into_iter().collect();
    }
    Ok(Window { rounds, is_cut_at_end: hull.is_some_and(|named| named.end > available.end), ..*whole })
}

/// Those of `rounds` in which `filter` may hold, going by its comparisons with dates, and if
/// `by_day` also by every other condition that holds for whole days.
fn sweep(
    task: &Task,
    filter: &Expr,
    rounds: &Range<Round>,
    by_day: bool,
    budget: &mut Budget,
) -> Result<RoundSet, Error> {
    let calendar = task.calendar();
    let is_exact = |atom: &Expr| {
        named_time(atom).is_some() || ((by_day || only_looks_up(atom)) && Changes::of([atom]).are_daily_at_most())
    };
    let formula = Formula::of(filter, &is_exact);
    let mut atoms = Vec::new();
    formula.collect_atoms(&mut atoms);
    let changes = Changes::of(atoms.iter().copied());
    let mut named: Vec<Instant> = atoms.iter().filter_map(|atom| named_time(atom)).collect();
    let tables = atoms.iter().flat_map(|atom| atom.parts()).filter_map(|part| match part {
        Expr::Steps(steps) => Some((Arc::as_ptr(steps), steps.edges())),
        _ => None,
    });
    for edge in BTreeMap::from_iter(tables).into_values().flatten() {
        if let Value::Time(edge) | Value::Wall(edge) = edge {
            named.push(*edge);
        }
    }
    named.sort_unstable();

    let (mut selected, mut pass) = (RoundSet::default(), Pass::evaluating(task, [filter]));
    let mut round = rounds.start;
    while round < rounds.end {
        pass.step(budget)?;
        let time = calendar.start(round);
        let until = match named.get(named.partition_point(|&named| named + MARGIN < time)) {
            None if !by_day => Instant::MAX,
            Some(&next) if !by_day && time < next - MARGIN => next - MARGIN,
            _ => changes.after(calendar.zone(), time),
        };
        let end = (calendar.round_of(until - 1) + 1).clamp(round + 1, rounds.end);
        if formula.may_be(true, &Scope { time, ..Scope::new(task) }) {
            selected.cover(round..end);
        }
        round = end;
    }
    Ok(selected)
}

/// Whether `expr` is the time, or follows it within the margin.
fn is_rising(expr: &Expr) -> bool {
    match expr {
        Expr::Apply(Op::ToDate | Op::ToTime | Op::ToWall, operands) => operands.iter().all(is_rising),
        // One inside another could lag by more than the margin.
        Expr::Apply(Op::Truncate(_), operands) => is_clock(&operands[0]),
        other => *other == Expr::Time,
    }
}

/// Whether `expr` uses the time only as the key of lookups, and so changes only near their edges.
fn only_looks_up(expr: &Expr) -> bool {
    match expr {
        Expr::Apply(Op::Lookup, operands) if is_rising(&operands[0]) => true,
        other => *other != Expr::Time && other.operands().iter().all(only_looks_up),
    }
}

/// The time near which `atom` changes, if it compares the time, its date or its year with a constant.
fn named_time(atom: &Expr) -> Option<Instant> {
    let Expr::Apply(Op::Compare(_), operands) = atom else { return None };
    let named = match &operands[..] {
        [rising, Expr::Const(Value::Time(named) | Value::Wall(named))] if is_rising(rising) => *named,
        [Expr::Apply(Op::Extract(Field::Year), of), Expr::Const(Value::Number(year))] if is_clock(&of[0]) => {
            time::month_start((i64::from(year.ceil().to_integer().to_i16()?) - 2000) * 12)
        }
        _ => return None,
    };
    Some(named).filter(|_| Changes::of([atom]).are_daily_at_most())
}

/// A condition, with the parts that are not worth following left open.
enum Formula<'a> {
    Exact(&'a Expr),
    Unknown,
    Not(Box<Formula<'a>>),
    /// `AND` if the flag is set, and otherwise `OR`.
    Joined(bool, Vec<Formula<'a>>),
}

impl<'a> Formula<'a> {
    fn of(expr: &'a Expr, is_exact: &dyn Fn(&Expr) -> bool) -> Formula<'a> {
        match expr {
            Expr::Apply(Op::Not, operands) => Formula::Not(Box::new(Formula::of(&operands[0], is_exact))),
            Expr::Apply(op @ (Op::And | Op::Or), parts) => {
                Formula::Joined(*op == Op::And, parts.iter().map(|part| Formula::of(part, is_exact)).collect())
            }
            atom if matches!(atom, Expr::Const(_)) || is_exact(atom) => Formula::Exact(atom),
            _ => Formula::Unknown,
        }
    }

    fn collect_atoms(&self, atoms: &mut Vec<&'a Expr>) {
        match self {
            Formula::Exact(atom) => atoms.push(atom),
            Formula::Unknown => {}
            Formula::Not(inner) => inner.collect_atoms(atoms),
            Formula::Joined(_, parts) => parts.iter().for_each(|part| part.collect_atoms(atoms)),
        }
    }

    fn may_be(&self, truth: bool, scope: &Scope<'_>) -> bool {
        match self {
            Formula::Exact(atom) => scope.eval(atom) == Value::Bool(truth),
            Formula::Unknown => true,
            Formula::Not(inner) => inner.may_be(!truth, scope),
            Formula::Joined(is_and, parts) if *is_and == truth => parts.iter().all(|part| part.may_be(truth, scope)),
            Formula::Joined(_, parts) => parts.iter().any(|part| part.may_be(truth, scope)),
        }
    }
}

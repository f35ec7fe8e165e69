//! Expressions after names are resolved and types are checked.

mod steps;

use std::cmp::Ordering;
use std::sync::Arc;

pub(crate) use steps::Steps;

use crate::eval::{Math, Text};
use crate::temporal::{Field, Interval, Unit, Width};
use crate::value::{Type, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Expr {
    Const(Value),
    /// An attribute, by its position in the task.
    Attribute(usize),
    /// A dimension, by its position in the task.
    Dimension(usize),
    /// The start of the round.
    Time,
    /// A measure, by its first position in the task.
    Measure(u16),
    /// An aggregate, by its position in the statement.
    Aggregate(usize),
    /// The table of an [`Op::Lookup`], which is its second operand and is found nowhere else.
    Steps(Arc<Steps>),
    Apply(Op, Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Not,
    And,
    Or,
    IsNull,
    /// Equality under which NULL equals NULL.
    Same,
    Compare(Comparison),
    Like {
        ignore_case: bool,
        escape: Option<char>,
    },
    /// Conditions and results in turn, and then the `ELSE` result.
    Case,
    Lookup,
    /// An aggregate's copy for each band of a measure's buckets. A band picks its own before anything is evaluated.
    ByBand,
    Coalesce,
    Least,
    Greatest,
    Add,
    Subtract,
    Multiply,
    Divide,
    Quotient,
    Remainder,
    Round(i32),
    Floor,
    Ceiling,
    Abs,
    Math(Math),
    Text(Text),
    /// A cast to text, from this type.
    Spell(Type),
    Lower,
    Upper,
    Concat,
    Truncate(Unit),
    Bucket(Width),
    Extract(Field),
    AddInterval(Interval),
    ToDate,
    ToTime,
    /// What the task's clocks show at an instant.
    ToWall,
    /// The seconds since 1970.
    Epoch,
    /// Its inverse, which gives an instant or else a time in UTC without its zone.
    FromEpoch {
        is_zoned: bool,
    },
    MakeDate,
    /// `strftime`, with a constant format.
    Format,
}

/// A comparison, as the orderings for which it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Comparison {
    pub(crate) less: bool,
    pub(crate) equal: bool,
    pub(crate) greater: bool,
}

impl Comparison {
    pub(crate) const EQUAL: Comparison = Comparison { less: false, equal: true, greater: false };
    pub(crate) const AT_LEAST: Comparison = Comparison { less: false, equal: true, greater: true };
    pub(crate) const AT_MOST: Comparison = Comparison { less: true, equal: true, greater: false };

    pub(crate) fn holds(self, ordering: Ordering) -> bool {
        match ordering {
            Ordering::Less => self.less,
            Ordering::Equal => self.equal,
            Ordering::Greater => self.greater,
        }
    }

    pub(crate) fn negated(self) -> Comparison {
        Comparison { less: !self.less, equal: !self.equal, greater: !self.greater }
    }

    /// The same comparison with its operands swapped.
    pub(crate) fn mirrored(self) -> Comparison {
        Comparison { less: self.greater, equal: self.equal, greater: self.less }
    }
}

/// What an expression's value depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// Attributes alone, or nothing.
    Attributes,
    Time,
    Dimensions,
    Mixed,
}

impl Expr {
    pub(crate) const TRUE: Expr = Expr::Const(Value::TRUE);
    pub(crate) const NULL: Expr = Expr::Const(Value::Null);

    pub(crate) fn operands(&self) -> &[Expr] {
        match self {
            Expr::Apply(_, operands) => operands,
            _ => &[],
        }
    }

    pub(crate) fn is_constant(&self) -> bool {
        matches!(self, Expr::Const(_) | Expr::Steps(_))
    }

    /// This expression and all that it contains, parents first.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|part| pending.extend(part.operands().iter().rev())))
    }

    pub(crate) fn measures(&self) -> impl Iterator<Item = u16> {
        self.parts().filter_map(|part| match part {
            Expr::Measure(measure) => Some(*measure),
            _ => None,
        })
    }

    pub(crate) fn aggregates(&self) -> impl Iterator<Item = usize> {
        self.parts().filter_map(|part| if let Expr::Aggregate(position) = part { Some(*position) } else { None })
    }

    pub(crate) fn has_aggregate(&self) -> bool {
        self.aggregates().next().is_some()
    }

    pub(crate) fn has_dimension(&self) -> bool {
        self.parts().any(|part| matches!(part, Expr::Dimension(_)))
    }

    pub(crate) fn side(&self) -> Side {
        let mut found = None;
        for part in self.parts() {
            let side = match part {
                Expr::Attribute(_) => Side::Attributes,
                Expr::Time => Side::Time,
                Expr::Dimension(_) => Side::Dimensions,
                Expr::Measure(_) | Expr::Aggregate(_) => return Side::Mixed,
                Expr::Const(_) | Expr::Steps(_) | Expr::Apply(..) => continue,
            };
            if *found.get_or_insert(side) != side {
                return Side::Mixed;
            }
        }
        found.unwrap_or(Side::Attributes)
    }

    /// Collects the largest parts that depend on `side` alone, leaving out constants.
    pub(crate) fn parts_on(&self, side: Side, found: &mut Vec<Expr>) {
        match self.side() {
            Side::Mixed => self.operands().iter().for_each(|operand| operand.parts_on(side, found)),
            own if own == side && !self.is_constant() && !found.contains(self) => found.push(self.clone()),
            _ => {}
        }
    }
}

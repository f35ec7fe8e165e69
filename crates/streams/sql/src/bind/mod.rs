//! From SQL text to a [`Select`]: names, types, and refusals of what cannot be answered.

mod aggregate;
mod bands;
mod buckets;
mod calendar;
mod cast;
mod clauses;
mod describe;
mod expression;
mod function;
mod literal;
mod lookup;
mod math;
mod operators;
mod outer;
mod splice;
mod syntax;
mod text;
mod typing;

use std::collections::HashSet;
use std::sync::Arc;

pub(crate) use buckets::edge_text;
pub(crate) use function::Call;
pub(crate) use splice::Splice;
pub(crate) use syntax::MAX_BYTES;

use crate::eval::Scope;
use crate::expr::{Expr, Op, Steps};
use crate::select::{Aggregate, Select};
use crate::size::{Size, Sizer};
use crate::value::{Type, Value};
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_common::time::Instant;
use veilsum_task::Task;

/// The most parts that a statement's expressions may have once aliases and `IN` are written out.
const MAX_PARTS: usize = 50_000;

/// A long constant counts as one more part for each so many bytes.
const BYTES_PER_PART: usize = 256;

/// The deepest that an expression may nest.
const MAX_DEPTH: usize = 100;

pub(crate) fn statement(task: &Task, sql: &str, now: Instant) -> Result<Select, Error> {
    part(task, sql, now, false)
}

/// A statement of a request, which `is_joint` if it has others.
pub(crate) fn part(task: &Task, sql: &str, now: Instant, is_joint: bool) -> Result<Select, Error> {
    bind(task, &syntax::parse(sql)?, now, is_joint)
}

fn bind(task: &Task, statement: &syntax::Statement, now: Instant, is_joint: bool) -> Result<Select, Error> {
    let mut binder = Binder {
        task,
        sizer: Sizer::new(task),
        now,
        is_joint,
        reads_clock: false,
        table: statement.table_name.clone(),
        aliases: Vec::new(),
        aggregates: Vec::new(),
        tables: HashSet::new(),
        is_grouped: statement.is_grouped(),
        per_row: false,
        parts: 0,
        searching: 0,
        depth: 0,
        notes: Vec::new(),
    };
    binder.select(statement)
}

/// An expression with its type.
#[derive(Clone, Debug)]
pub(crate) struct Typed {
    pub(crate) expr: Expr,
    pub(crate) ty: Type,
}

impl Typed {
    fn constant(value: Value, ty: Type) -> Typed {
        Typed { expr: Expr::Const(value), ty }
    }

    pub(crate) fn one() -> Typed {
        Typed::integer(1)
    }

    fn integer(integer: i64) -> Typed {
        Typed::constant(Value::integer(integer), Type::INTEGER)
    }

    fn text(&self) -> Option<&str> {
        match &self.expr {
            Expr::Const(Value::Text(text)) => Some(text),
            _ => None,
        }
    }
}

pub(crate) struct Binder<'a> {
    task: &'a Task,
    sizer: Sizer<'a>,
    now: Instant,
    is_joint: bool,
    reads_clock: bool,
    /// What may stand before a dot.
    table: String,
    aliases: Vec<(String, Typed)>,
    aggregates: Vec<Aggregate>,
    /// The tables of the lookups so far.
    tables: HashSet<Arc<Steps>>,
    /// Whether the statement has `GROUP BY` or an aggregate, so that a window in it would run over groups.
    is_grouped: bool,
    /// Whether names stand for one row's cells: in `WHERE`, `GROUP BY` or an aggregate.
    per_row: bool,
    parts: usize,
    /// The work that the patterns so far take to match once.
    searching: u64,
    depth: usize,
    notes: Vec<String>,
}

impl Binder<'_> {
    pub(crate) fn apply(&self, op: Op, operands: impl IntoIterator<Item = Typed>, ty: Type) -> Typed {
        let operands = operands.into_iter().map(|operand| operand.expr).collect();
        Typed { expr: Scope::new(self.task).fold(op, operands), ty }
    }

    fn size(&self, expr: &Expr) -> Size {
        self.sizer.size(expr, &self.aggregates)
    }

    /// A second use of `typed`. Copies of copies grow exponentially, so they are counted.
    fn copy(&mut self, typed: &Typed) -> Result<Typed, Error> {
        let parts = |part: &Expr| match part {
            Expr::Const(value) => 1 + value.bytes() as usize / BYTES_PER_PART,
            _ => 1,
        };
        self.parts += typed.expr.parts().map(parts).sum::<usize>();
        if self.parts > MAX_PARTS || self.depth + depth(&typed.expr) > 4 * MAX_DEPTH {
            return Err(too_complex());
        }
        Ok(typed.clone())
    }
}

fn depth(expr: &Expr) -> usize {
    1 + expr.operands().iter().map(depth).max().unwrap_or(0)
}

fn too_complex() -> Error {
    Error::new("the query is too long or nests too deeply", "simplify it, or split it into several queries")
}

fn unsupported(what: impl std::fmt::Display, fix: &str) -> Error {
    Error::new(format!("{what} is not supported"), fix)
}

/// A piece of SQL, for a message.
pub(crate) fn excerpt(sql: impl ToString) -> String {
    quote(&sql.to_string())
}

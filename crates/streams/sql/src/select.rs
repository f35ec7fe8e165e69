//! A statement after binding: what the planner and the combiner work from.

use veilsum_task::{Measure, Task};

use crate::aggregate::{Function, Needs};
use crate::expr::Expr;
use crate::value::Type;

#[derive(Debug)]
pub(crate) struct Select {
    pub(crate) explain: bool,
    /// Whether it uses `now()` or the like.
    pub(crate) reads_clock: bool,
    pub(crate) outputs: Vec<Output>,
    /// `WHERE`, split into its conditions on attributes, on time and on dimensions. One that mixes a dimension with
    /// the others is part of each aggregate's term instead.
    pub(crate) filter: BySide<Expr>,
    /// The `GROUP BY` expressions, in the order written.
    pub(crate) keys: Vec<Expr>,
    /// With `GROUP BY`, the position of the `COUNT(*)` that tells which groups have rows. Where small groups are
    /// hidden a gate tells that instead, unless the task has dimensions. In dp mode every group has a row.
    pub(crate) row_count: Option<usize>,
    pub(crate) aggregates: Vec<Aggregate>,
    pub(crate) having: Expr,
    pub(crate) order: Vec<SortKey>,
    pub(crate) offset: usize,
    pub(crate) limit: usize,
    pub(crate) notes: Vec<String>,
}

impl Select {
    /// Whether it tells any categories of a dimension apart.
    pub(crate) fn uses_dimensions(&self) -> bool {
        let terms = self.aggregates.iter().map(|aggregate| &aggregate.term);
        terms.chain(&self.keys).chain([&self.filter.dimensions]).any(Expr::has_dimension)
    }
}

#[derive(Debug, Default)]
pub(crate) struct BySide<T> {
    pub(crate) attributes: T,
    pub(crate) time: T,
    pub(crate) dimensions: T,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) name: String,
    pub(crate) expr: Expr,
    pub(crate) ty: Type,
    /// If it counts a bucket, the position of its histogram among the items of `SELECT`.
    pub(crate) histogram: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct SortKey {
    pub(crate) expr: Expr,
    pub(crate) descending: bool,
    pub(crate) nulls_first: bool,
}

#[derive(Debug)]
pub(crate) struct Aggregate {
    pub(crate) function: Box<dyn Function>,
    /// The argument, made NULL wherever the `FILTER` does not hold. For any attributes, categories and time it
    /// is `a × measure + b`, or NULL, where the measure has a value, and a constant where not.
    pub(crate) term: Expr,
    /// The one measure that the term uses, if any.
    pub(crate) measure: Option<u16>,
    /// Whether the term grows with the measure's value.
    pub(crate) is_linear: bool,
    /// Whether the term is instead a constant within each of the measure's buckets.
    pub(crate) is_stepped: bool,
    /// The term's decimals.
    pub(crate) decimals: u32,
    /// The aggregate as it was written, for messages.
    pub(crate) text: String,
}

impl Aggregate {
    pub(crate) fn measure_in<'t>(&self, task: &'t Task) -> Option<&'t Measure> {
        self.measure.map(|position| &task.measures()[usize::from(position)])
    }

    /// How many of its measure's buckets the aggregate tells apart, which may be none.
    pub(crate) fn buckets(&self, task: &Task) -> usize {
        let uses_buckets = self.is_stepped || self.function.needs() == Needs::Buckets;
        self.measure_in(task).filter(|_| uses_buckets).map_or(0, |measure| measure.edges.len() + 1)
    }
}

//! A statement after binding: what the planner and the combiner work from.

use veilsum_common::Error;
use veilsum_common::text::{printable, quote};
use veilsum_task::{Measure, Task};

use crate::aggregate::{Function, Needs};
use crate::expr::{Expr, Op};
use crate::size::Size;
use crate::table::Column;
use crate::value::{Type, Value};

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
    /// hidden a gate tells that instead, unless the task has dimensions or there are bands. In dp mode every group has a row.
    pub(crate) row_count: Option<usize>,
    pub(crate) aggregates: Vec<Aggregate>,
    /// If `GROUP BY` or `WHERE` tests a measure, the groups of its buckets. Each row of totals then gives a row for each,
    /// and each has as many of the aggregates, in turn.
    pub(crate) bands: Vec<Band>,
    pub(crate) having: Expr,
    /// Whether `DISTINCT` may have rows to remove, which `GROUP BY` has not merged.
    pub(crate) is_distinct: bool,
    pub(crate) order: Vec<SortKey>,
    pub(crate) offset: usize,
    pub(crate) limit: usize,
    pub(crate) notes: Vec<String>,
}

impl Select {
    /// The columns of its answer.
    pub(crate) fn columns(&self, task: &Task) -> Vec<Column> {
        let mut columns: Vec<Column> = self.outputs.iter().map(Column::new).collect();
        for (position, output) in self.outputs.iter().enumerate() {
            if task.budget().is_some() && output.expr.has_aggregate() && matches!(output.ty, Type::Number(_)) {
                Column::add_interval(&mut columns, position);
            }
        }
        columns
    }

    /// Whether it tells any categories of a dimension apart.
    pub(crate) fn uses_dimensions(&self) -> bool {
        let terms = self.aggregates.iter().map(|aggregate| &aggregate.term);
        terms.chain(&self.keys).chain([&self.filter.dimensions]).any(Expr::has_dimension)
    }
}

/// The buckets of a measure in which the `GROUP BY` keys have the same values.
#[derive(Debug)]
pub(crate) struct Band {
    /// A value of the measure in one of them.
    pub(crate) example: Value,
    /// Its position among the bands.
    pub(crate) number: usize,
}

impl Band {
    /// The one band of a statement that is not grouped by a measure.
    pub(crate) const WHOLE: Band = Band { example: Value::Null, number: 0 };

    /// One of the statement's expressions, as it is in this band.
    pub(crate) fn own(&self, expr: &Expr) -> Expr {
        match expr {
            Expr::Measure(_) => Expr::Const(self.example.clone()),
            Expr::Apply(Op::ByBand, copies) => copies[self.number].clone(),
            Expr::Apply(op, operands) => Expr::Apply(*op, operands.iter().map(|operand| self.own(operand)).collect()),
            other => other.clone(),
        }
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
    /// Whether the term is instead a polynomial of the second degree in that value.
    pub(crate) is_quadratic: bool,
    /// Whether the term is instead a constant within each of the measure's buckets.
    pub(crate) is_stepped: bool,
    /// The term's decimals.
    pub(crate) decimals: u32,
    /// A bound on its value.
    pub(crate) size: Size,
    /// Whether it was written with a `lookup`.
    pub(crate) has_lookup: bool,
    /// What messages call it: the aggregate as it was written, or if a program probably wrote it, its alias.
    pub(crate) text: String,
}

impl Aggregate {
    pub(crate) fn measure_in<'t>(&self, task: &'t Task) -> Option<&'t Measure> {
        self.measure.map(|position| &task.measures()[usize::from(position)])
    }

    /// Two functions are the same if their `Debug` forms are.
    pub(crate) fn is(&self, function: &dyn Function) -> bool {
        format!("{:?}", self.function) == format!("{function:?}")
    }

    /// Refuses the aggregate unless devices send its measure's squares.
    pub(crate) fn check_squares(&self, task: &Task) -> Result<(), Error> {
        let Some(measure) = self.measure_in(task).filter(|measure| !measure.has_squares) else { return Ok(()) };
        Err(Error::new(
            format!("{} cannot be answered, as devices do not send the squares of {}", self.text, quote(&measure.name)),
            format!("give [measures.{}] in the task variance = true", printable(&measure.name)),
        ))
    }

    /// How many of its measure's buckets the aggregate tells apart, which may be none.
    pub(crate) fn buckets(&self, task: &Task) -> usize {
        let uses_buckets = self.is_stepped || self.function.needs() == Needs::Buckets;
        self.measure_in(task).filter(|_| uses_buckets).map_or(0, |measure| measure.edges.len() + 1)
    }
}

/// A value in each of a measure's buckets, in units. A measure without edges has one bucket.
pub(crate) fn bucket_examples(measure: &Measure) -> impl Iterator<Item = i64> {
    let first = measure.edges.first().map_or(*measure.range.start(), |edge| edge - 1);
    [first].into_iter().chain(measure.edges.iter().copied())
}

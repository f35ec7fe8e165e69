//! The combinations of attributes that `WHERE` lets through.
//!
//! Each attribute's codes are halved until the filter no longer depends on which of them it is.
//! So `income = 5` on a 32-bit attribute takes 64 steps, and a selection that is too large is
//! counted without being listed.

use std::cmp::Ordering;
use std::ops::Range;

use veilsum_protocol::Leaf;
use veilsum_task::text::thousands;
use veilsum_task::{Code, Domain, Problem, Task};

use super::classes::{Classes, Classifier};
use crate::eval::{Scope, attribute_value};
use crate::expr::{Expr, Op, Side};
use crate::select::Select;
use crate::value::Value;

/// The most leaves that a query may visit.
const MAX_LEAVES: u128 = 1 << 22;

/// The most parts of the filter that the search may look at, in all.
const MAX_STEPS: usize = 1 << 25;

const FIX: &str = "filter attributes with =, IN, < or BETWEEN, or declare fewer values in the task";

#[derive(Debug)]
pub(crate) struct Leaves {
    pub(crate) leaves: Vec<Leaf>,
    pub(crate) classes: Classes<Vec<Code>>,
}

impl Leaves {
    pub(crate) fn select(task: &Task, select: &Select) -> Result<Leaves, Problem> {
        let mut search = Search { task, chosen: Vec::new(), blocks: Vec::new(), count: 0, steps: 0 };
        search.next_attribute(&select.filter.attributes)?;
        if search.count > MAX_LEAVES {
            let (count, limit) = (thousands(search.count), thousands(MAX_LEAVES));
            return Err(Problem::new(
                format!("the query visits {count} combinations of attributes, and the limit is {limit}"),
                FIX,
            ));
        }

        let mut classifier = Classifier::new(select, Side::Attributes);
        let mut leaves = Vec::with_capacity(search.count as usize);
        for block in &search.blocks {
            let mut codes: Vec<Code> = block.iter().map(|codes| codes.start).collect();
            loop {
                let class = classifier.class_of(&Scope { codes: &codes, ..Scope::new(task) }, || codes.clone());
                leaves.extend(task.point(&codes).map(|point| Leaf { point, class }));
                if !advance(&mut codes, block) {
                    break;
                }
            }
        }
        leaves.sort_unstable_by_key(|leaf| leaf.point);
        Ok(Leaves { leaves, classes: classifier.finish() })
    }
}

/// Counts up like an odometer. Returns false after the block's last combination.
fn advance(codes: &mut [Code], block: &[Range<Code>]) -> bool {
    for (code, range) in codes.iter_mut().zip(block).rev() {
        *code += 1;
        if *code < range.end {
            return true;
        }
        *code = range.start;
    }
    false
}

struct Search<'a> {
    task: &'a Task,
    /// The codes of the attributes settled so far.
    chosen: Vec<Range<Code>>,
    /// Ranges of codes, one for each attribute, whose every combination passes the filter.
    blocks: Vec<Vec<Range<Code>>>,
    count: u128,
    steps: usize,
}

impl Search<'_> {
    /// `filter` is what is left to decide for the codes chosen so far.
    fn next_attribute(&mut self, filter: &Expr) -> Result<(), Problem> {
        if matches!(filter, Expr::Const(value) if *value != Value::TRUE) {
            return Ok(());
        }
        let position = self.chosen.len();
        let Some(attribute) = self.task.attributes().get(position) else {
            let sizes = self.chosen.iter().map(|codes| u128::from(codes.end - codes.start));
            self.count = self.count.saturating_add(sizes.fold(1, u128::saturating_mul));
            if self.count <= MAX_LEAVES {
                self.blocks.push(self.chosen.clone());
            }
            return Ok(());
        };
        self.split(filter, 0..attribute.null_code() + 1)
    }

    fn split(&mut self, filter: &Expr, codes: Range<Code>) -> Result<(), Problem> {
        let position = self.chosen.len();
        if !filter.parts().any(|part| *part == Expr::Attribute(position)) {
            self.chosen.push(codes);
            self.next_attribute(filter)?;
            self.chosen.pop();
            return Ok(());
        }
        // NULL comes off first, as it does not sit in order with the other values.
        let null = self.task.attributes()[position].null_code();
        let middle = if codes.end > null { null } else { codes.start.midpoint(codes.end) };
        for half in [codes.start..middle, middle..codes.end] {
            let rest = self.restrict(filter, position, &half);
            if self.steps > MAX_STEPS {
                return Err(Problem::new("the filter must be tried on too many combinations of attributes", FIX));
            }
            self.split(&rest, half)?;
        }
        Ok(())
    }

    /// `expr`, simplified by knowing that the attribute at `position` has one of `codes`.
    fn restrict(&mut self, expr: &Expr, position: usize, codes: &Range<Code>) -> Expr {
        self.steps += 1;
        let attribute = &self.task.attributes()[position];
        let is_single = codes.end - codes.start == 1;
        let Expr::Apply(op, operands) = expr else {
            let is_known = is_single && *expr == Expr::Attribute(position);
            return if is_known { Expr::Const(attribute_value(attribute, codes.start)) } else { expr.clone() };
        };
        match (op, &operands[..], &attribute.domain) {
            (_, [subject, ..], _) if is_single || *subject != Expr::Attribute(position) => {}
            (Op::IsNull, ..) => return Expr::Const(Value::Bool(false)),
            (Op::Compare(comparison), [_, Expr::Const(bound @ Value::Number(_))], Domain::Integers(_)) => {
                let [low, high] = [codes.start, codes.end - 1].map(|code| attribute_value(attribute, code).cmp(bound));
                let orderings = [Ordering::Less, Ordering::Equal, Ordering::Greater];
                let mut possible = orderings.into_iter().filter(|ordering| (low..=high).contains(ordering));
                if possible.all(|ordering| comparison.holds(ordering) == comparison.holds(low)) {
                    return Expr::Const(Value::Bool(comparison.holds(low)));
                }
            }
            _ => {}
        }
        let operands = operands.iter().map(|operand| self.restrict(operand, position, codes)).collect();
        Scope::new(self.task).fold(*op, operands)
    }
}

//! The table of a `lookup`, which is a step function.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::size::Size;
use crate::value::Value;

/// Rising edges, and the value that holds from each one up to the next.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Steps {
    /// Comes first, so that different tables compare as different at once.
    fingerprint: u64,
    largest: Size,
    edges: Vec<Value>,
    values: Vec<Value>,
}

impl Steps {
    /// `edges` rise strictly, and each has a value. An edge that does not change the value is dropped.
    pub(crate) fn new(edges: Vec<Value>, values: Vec<Value>) -> Steps {
        let mut steps = Steps { fingerprint: 0, largest: Size::default(), edges: Vec::new(), values: Vec::new() };
        for (edge, value) in edges.into_iter().zip(values) {
            if *steps.values.last().unwrap_or(&Value::Null) != value {
                steps.largest = steps.largest.or(Size::of(&value));
                steps.edges.push(edge);
                steps.values.push(value);
            }
        }
        let mut hasher = DefaultHasher::new();
        steps.hash(&mut hasher);
        Steps { fingerprint: hasher.finish(), ..steps }
    }

    pub(crate) fn edges(&self) -> &[Value] {
        &self.edges
    }

    /// A bound on its values.
    pub(crate) fn largest(&self) -> Size {
        self.largest
    }

    /// How many edges are at or below `key`.
    pub(crate) fn edges_up_to(&self, key: &Value) -> usize {
        self.edges.partition_point(|edge| edge <= key)
    }

    pub(crate) fn at(&self, key: &Value) -> Value {
        let step = self.edges_up_to(key).checked_sub(1).filter(|_| *key != Value::Null);
        step.map_or(Value::Null, |step| self.values[step].clone())
    }
}

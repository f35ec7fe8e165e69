//! Attributes: a stream's secret, fixed properties.

use std::ops::RangeInclusive;

/// The number of an attribute's value: its position in the domain, with NULL after the last.
pub type Code = u64;

/// The values that an attribute can take, besides NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Named categories.
    Categories(Vec<String>),
    /// Integers; at most 2^32 of them.
    Integers(RangeInclusive<i64>),
}

/// One attribute of a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attribute {
    /// The attribute's name in SQL.
    pub name: String,
    /// The attribute's header in the files.
    pub column: String,
    /// The attribute's values.
    pub domain: Domain,
    /// Whether it asks for lanes, so that a range of it takes few nodes. An index gives them to one attribute.
    pub has_lanes: bool,
}

impl Attribute {
    /// The code of NULL, which is also the number of other values.
    pub fn null_code(&self) -> Code {
        match &self.domain {
            Domain::Categories(values) => values.len() as Code,
            Domain::Integers(range) => range.end().abs_diff(*range.start()) + 1,
        }
    }

    /// The levels of the tree that this attribute takes.
    pub fn bits(&self) -> u32 {
        Code::BITS - self.null_code().leading_zeros()
    }
}
